#include "metrics/util/glob.h"
#include "metrics/util/hash_table.h"
#include "metrics/util/table.h"
#include "qa/unit/unit.h"

#include <fnmatch.h>
#include <stdlib.h>

static const char *choose_text(struct buffer *text, const char *const *pieces, size_t count)
{
    text->length = 0;
    for (long left = random() % 6; left > 0; left--)
        buffer_add_text(text, text_of(pieces[random() % count]));
    return buffer_string(text);
}

START_TEST(globs_agree_with_fnmatch)
{
    static const char *const elements[] = {"*",     "*",    "?",   "a",           "b",
                                           "ab",    "[ab]", "\\*", "[!a]",        "[a-c1]",
                                           "[]a-]", "\\[",  "]",   "[[:digit:]*]"};
    static const char *const characters[] = {"a", "a", "b", "ab", "1", "*", "[", "]", "-"};
    struct buffer glob = {0}, subject = {0};
    int matches = 0;

    srandom(1);
    for (int round = 0; round < 200000; round++) {
        bool expected = fnmatch(choose_text(&glob, elements, COUNT_OF(elements)),
                                choose_text(&subject, characters, COUNT_OF(characters)), 0) == 0;
        matches += expected;
        if (glob_match(buffer_text(&glob), buffer_text(&subject)) != expected)
            ck_abort_msg("%s against %s", glob.data, subject.data);
    }
    ck_assert_int_gt(matches, 10000);
    buffer_free(&glob);
    buffer_free(&subject);
}
END_TEST

START_TEST(a_glob_takes_whole_characters)
{
    ck_assert(glob_match(TEXT("caf?"), TEXT("café")));
    ck_assert(glob_match(TEXT("*[à-ü]"), TEXT("café")));
    ck_assert(!glob_match(TEXT("*??"), TEXT("é")));
    ck_assert(glob_match(TEXT("[a"), TEXT("[a")));
}
END_TEST

START_TEST(only_a_glob_with_more_than_stars_runs_out_of_steps)
{
    static char subject[60000];
    struct text all = {memset(subject, 'a', sizeof subject), sizeof subject};
    struct text stars = TEXT("*aaaa*aaab*"), wild = TEXT("*????????b");
    int64_t steps = 2 * (int64_t)stars.length;

    ck_assert(!glob_match_within(stars, all, &steps));
    ck_assert_int_ge(steps, 0);
    steps = 10000;
    ck_assert(!glob_match_within(wild, all, &steps));
    ck_assert_int_lt(steps, 0);
}
END_TEST

static bool keep_even(void *entry, void *first)
{
    return ((struct hash_link *)entry - (struct hash_link *)first) % 2 == 0;
}

START_TEST(entries_with_one_hash_stay_newest_first)
{
    enum {
        HASHES = 37
    };
    static struct hash_link links[100 * HASHES];
    struct hash_table table = {0};

    for (size_t i = 0; i < COUNT_OF(links); i++)
        hash_table_insert(&table, &links[i], i % HASHES * 24);
    hash_table_sift(&table, keep_even, links);
    ck_assert_uint_eq(table.count, COUNT_OF(links) / 2);

    const struct hash_link *found[HASHES] = {0};
    for (size_t i = COUNT_OF(links); i >= 2; i -= 2) {
        size_t hash = (i - 2) % HASHES;
        found[hash] = hash_table_find(&table, hash * 24, found[hash]);
        ck_assert_ptr_eq(found[hash], &links[i - 2]);
    }
    hash_table_free(&table);
}
END_TEST

START_TEST(a_table_finds_what_was_added_and_not_removed)
{
    struct table table = {.value_size = sizeof(int)};
    bool is_there[500] = {0};
    unsigned seed = 1;
    int wrong = 0;

    for (int i = 0; i < 100000; i++) {
        int key = rand_r(&seed) % (int)min_size(1 + (size_t)i / 50, COUNT_OF(is_there));
        const int *value = table_value(&table, table_find(&table, KEY_OF(key)));
        wrong += is_there[key] ? !value || *value != key : value != NULL;
        if ((is_there[key] = table_toggle(&table, KEY_OF(key))))
            *(int *)table_value(&table, table_find(&table, KEY_OF(key))) = key;
    }
    ck_assert_int_eq(wrong, 0);
    ck_assert_uint_le(table_limit(&table), COUNT_OF(is_there));
    table_clear(&table);
}

UNIT_SUITE("util", a_table_finds_what_was_added_and_not_removed, globs_agree_with_fnmatch,
           a_glob_takes_whole_characters, only_a_glob_with_more_than_stars_runs_out_of_steps,
           entries_with_one_hash_stay_newest_first)
