/* A Bloom filter for some thousands of ids, in which each touches one word. All zeros is empty. */
#pragma once

#include "metrics/util/base.h"

enum {
    BLOOM_WORDS = 1024
};

struct bloom {
    uint64_t words[BLOOM_WORDS];
};

static inline uint64_t bloom_bits(uint64_t key, size_t *word)
{
    uint64_t hash = (key ^ key >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    uint64_t bits = 0;

    *word = (hash >> 48) % BLOOM_WORDS;
    for (int shift = 24; shift < 48; shift += 6)
        bits |= UINT64_C(1) << (hash >> shift & 63);
    return bits;
}

static inline void bloom_add(struct bloom *bloom, uint64_t key)
{
    size_t word;
    uint64_t bits = bloom_bits(key, &word);

    bloom->words[word] |= bits;
}

static inline bool bloom_may_have(const struct bloom *bloom, uint64_t key)
{
    size_t word;
    uint64_t bits = bloom_bits(key, &word);

    return (bloom->words[word] & bits) == bits;
}
