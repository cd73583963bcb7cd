/* What a span `wait:WHY` says: one stretch in which a thread could not go on. */
#pragma once

#include "client/trace/store.h"

enum wait_kind {
    WAITS_UNKNOWN,
    WAITS_CHILD,
    WAITS_DISK,
    WAITS_FUTEX,
    WAITS_INPUT,
    WAITS_LOCK,
    WAITS_MEMORY,
    WAITS_PIPE,
    WAITS_SLEEP,
    WAITS_SOCKET,
    WAITS_STARVED,
    WAITS_STOPPED,
    WAIT_KIND_COUNT
};

/* The texts are borrowed from the store, and may be empty. */
struct wait_details {
    enum wait_kind kind;
    struct text object, holder;
    int32_t holder_pid; /* or 0 */
    double share;       /* of its length that was spent waiting, since it may include short turns */
    double cpu;         /* and the share that was spent on a CPU */
    bool has_others;    /* other descriptors could have ended it too */
    bool has_timeout;   /* and so could a timer */
    bool has_expired;   /* it is known to have lasted until its timer ended it */
    bool was_woken;     /* a sleep that is known to have ended before that */
};

bool is_wait(const struct store *store, record_ref ref);
struct wait_details wait_details_of(const struct store *store, record_ref ref);
/* The WHY of the span's name, or "waiting". */
const char *wait_kind_name(enum wait_kind kind);
