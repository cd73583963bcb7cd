#include "metrics/util/search.h"

#include <endian.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum {
    WIDTH = 16,
    FALSE_ALARMS_MAX = 16
};

typedef char bytes __attribute__((vector_size(WIDTH)));

/* A bit for each byte that is set, the first lowest. */
static inline unsigned bits_of(bytes flags)
{
#ifdef __SSE2__
    return (unsigned)_mm_movemask_epi8((__m128i)flags);
#else
    const uint64_t gather = UINT64_C(0x0102040810204080);
    uint64_t halves[2];
    memcpy(halves, &flags, WIDTH);
    return (unsigned)((le64toh(halves[0]) & EVERY_BYTE(1)) * gather >> 56 |
                      (le64toh(halves[1]) & EVERY_BYTE(1)) * gather >> 56 << 8);
#endif
}

/* The places among the WIDTH from `at` on where the needle's first, middle and last bytes fit. */
static inline unsigned likely_places(const char *at, struct text needle)
{
    size_t middle = needle.length / 2, last = needle.length - 1;
    bytes firsts, middles, lasts;
    memcpy(&firsts, at, WIDTH);
    memcpy(&middles, at + middle, WIDTH);
    memcpy(&lasts, at + last, WIDTH);
    return bits_of((bytes)((firsts == needle.data[0]) & (middles == needle.data[middle]) &
                           (lasts == needle.data[last])));
}

/* The first WIDTH places that have a likely one, or NULL. `last` starts the last WIDTH of all. */
static inline const char *skip_unlikely(const char *at, const char *last, struct text needle)
{
    for (; at < last; at += WIDTH)
        if (likely_places(at, needle))
            return at;
    return likely_places(last, needle) ? last : NULL;
}

static __attribute__((noinline)) const char *examine(const char *at, const char *last,
                                                     struct text needle)
{
    for (int alarms = 0; at; at = at < last ? skip_unlikely(at + WIDTH, last, needle) : NULL) {
        for (unsigned places = likely_places(at, needle); places; places &= places - 1) {
            const char *place = at + __builtin_ctz(places);
            if (memcmp(place, needle.data, needle.length) == 0)
                return place;
            if (++alarms == FALSE_ALARMS_MAX)
                return memmem(place, (size_t)(last - place + WIDTH - 1) + needle.length,
                              needle.data, needle.length);
        }
    }
    return NULL;
}

const char *text_search(struct text haystack, struct text needle)
{
    if (needle.length == 0 || haystack.length < needle.length)
        return needle.length == 0 ? haystack.data : NULL;
    size_t places = haystack.length - needle.length + 1;
    if (places < WIDTH)
        return memmem(haystack.data, haystack.length, needle.data, needle.length);
    const char *last = haystack.data + places - WIDTH;
    const char *likely = skip_unlikely(haystack.data, last, needle);
    return likely ? examine(likely, last, needle) : NULL;
}
