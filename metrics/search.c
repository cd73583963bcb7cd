#include "metrics/search.h"

enum {
    WIDTH = 16,
    FALSE_ALARMS_MAX = 8
};

typedef char bytes __attribute__((vector_size(WIDTH)));

/* Whether the needle's first and last bytes both fit at any of WIDTH places from `at` on. */
static bool may_be_near(const char *at, struct text needle)
{
    bytes firsts, lasts;
    uint64_t hits[WIDTH / sizeof(uint64_t)];
    memcpy(&firsts, at, WIDTH);
    memcpy(&lasts, at + needle.length - 1, WIDTH);
    bytes both = (bytes)((firsts == needle.data[0]) & (lasts == needle.data[needle.length - 1]));
    memcpy(hits, &both, WIDTH);
    return (hits[0] | hits[1]) != 0;
}

const char *text_search(struct text haystack, struct text needle)
{
    if (needle.length == 0 || haystack.length < needle.length)
        return needle.length == 0 ? haystack.data : NULL;
    size_t places = haystack.length - needle.length + 1, done = 0;
    for (int alarms = 0; places >= WIDTH && alarms < FALSE_ALARMS_MAX; done += WIDTH) {
        if (done >= places)
            return NULL;
        const char *at = haystack.data + min_size(done, places - WIDTH);
        if (!may_be_near(at, needle))
            continue;
        for (const char *end = at + WIDTH; at < end; at++)
            if (*at == needle.data[0] && memcmp(at, needle.data, needle.length) == 0)
                return at;
        alarms++;
    }
    haystack = text_after(haystack, min_size(done, places));
    return memmem(haystack.data, haystack.length, needle.data, needle.length);
}
