/* Binary search. */
#pragma once

#include <stddef.h>

/* How many of `count` items pass `test`, an expression in their index `at`. All that pass must come
 * before all that do not. */
#define COUNT_LEADING(count, at, test) \
    ({ \
        size_t low_ = 0; \
        for (size_t high_ = (count); low_ < high_;) { \
            size_t at = low_ + (high_ - low_) / 2; \
            if (test) \
                low_ = (at) + 1; \
            else \
                high_ = (at); \
        } \
        low_; \
    })
