/* What the user must be told about how a log is read. Each kind is said once. */
#pragma once

#include "metrics/util/text.h"

enum log_doubt {
    DOUBT_DATE_ORDER,
    DOUBT_DATE, /* or year, which the lines lack */
    DOUBT_AMBIGUOUS_ZONE,
    DOUBT_UNKNOWN_ZONE,
    DOUBT_COLUMN,
    DOUBT_STAMP_PART,
    DOUBT_MATCH, /* the first that is not about times */
    DOUBT_COUNT
};

struct log_notices {
    unsigned given, pending; /* a bit for each kind */
    struct error notices[DOUBT_COUNT];
};

/* The rest are as for printf(). */
#define LOG_NOTICE_ONCE(all, kind, ...) \
    do { \
        if (!((all)->given & 1U << (kind))) { \
            error_set(&(all)->notices[kind], __VA_ARGS__); \
            (all)->given |= 1U << (kind); \
            (all)->pending |= 1U << (kind); \
        } \
    } while (0)
