#include "client/base/spill.h"
#include "metrics/util/array.h"
#include "qa/unit/unit.h"

enum {
    BLOCKS = 200
};

struct filled {
    unsigned char *bytes;
    size_t size;
};

static bool is_all(const unsigned char *bytes, size_t size, unsigned char value)
{
    return size == 0 || (bytes[0] == value && !memcmp(bytes, bytes + 1, size - 1));
}

/* Frees, replaces or resizes it. */
static void change(struct filled *block, unsigned char value, unsigned *seed)
{
    size_t size = (size_t)rand_r(seed) % ((size_t)2 << rand_r(seed) % 22);

    spill_allow(rand_r(seed) % 4 > 0);
    ck_assert(is_all(block->bytes, block->size, value));
    if (rand_r(seed) % 2) {
        free(block->bytes);
        block->bytes = must_calloc(size, 1);
        ck_assert(is_all(block->bytes, size, 0));
    } else {
        block->bytes = must_realloc(block->bytes, size, 1);
        ck_assert(is_all(block->bytes, min_size(size, block->size), value));
    }
    memset(block->bytes, value, block->size = size);
}

START_TEST(blocks_keep_their_bytes_wherever_they_lie)
{
    unsigned seed = 1;

    for (size_t limit = 0; limit <= 64 * MEBIBYTE; limit += 32 * MEBIBYTE) {
        struct filled blocks[BLOCKS] = {0};
        spill_set_limit(limit);
        for (int i = 0; i < 8 * BLOCKS; i++) {
            int which = rand_r(&seed) % BLOCKS;
            change(&blocks[which], (unsigned char)(which + 1), &seed);
        }
        spill_allow(false);
        ck_assert_uint_gt(spill_file_bytes(), 0);
        for (int i = 0; i < BLOCKS; i++)
            free(blocks[i].bytes);
        ck_assert_uint_eq(spill_file_bytes(), 0);
    }
}

struct keyed {
    int key, place;
};

static int by_key(const void *left, const void *right)
{
    return ORDER(((const struct keyed *)left)->key, ((const struct keyed *)right)->key);
}

START_TEST(a_large_array_is_sorted_in_pieces_and_equals_keep_their_order)
{
    unsigned seed = 2;

    for (int disorder = 1; disorder <= 1000000; disorder *= 1000) {
        ARRAY_OF(struct keyed) all = {0};
        int64_t places = 0, misplaced = 0;
        for (int i = 0; i < 300001; i++)
            *ARRAY_PUSH(all) = (struct keyed){(i + rand_r(&seed) % disorder) / 4, i};
        ARRAY_SORT(all, by_key);
        for (const struct keyed *at = all.items; at < all.items + all.count; at++) {
            places += at->place;
            misplaced += at > all.items && (by_key(at - 1, at) ?: at[-1].place - at->place) >= 0;
        }
        ck_assert_int_eq(misplaced, 0);
        ck_assert_int_eq(places, INT64_C(300001) * 150000);
        free(all.items);
    }
}

UNIT_SUITE("spill", blocks_keep_their_bytes_wherever_they_lie,
           a_large_array_is_sorted_in_pieces_and_equals_keep_their_order)
