/* What was logged during a run's largest causes. No I/O. */
#pragma once

#include "client/analysis/causes.h"
#include "metrics/event/level.h"

enum {
    LOGGED_CAUSES = 3,
    LOG_LINES_KEPT = 8,
};

struct log_line {
    int64_t time;
    size_t host;
    enum level level;
    char *log;
    struct buffer message;
};

/* Warnings and worse; during a wait on a socket, any line, since its peer may be what logged it. */
struct cause_log {
    ARRAY_OF(struct log_line) lines; /* the gravest, and of those the first; in order of time */
    uint64_t count;                  /* of all, kept or not */
};

/* All zeros is empty. */
struct cause_logs {
    struct cause_log of[LOGGED_CAUSES]; /* as the causes are ranked */

    /* Private. */
    int64_t *shifts; /* by host: see tree_shift() */
};

static inline bool is_log_line(const struct event_head *head)
{
    return head->type == EVENT_POINT && source_traits(head->source)->is_text;
}

/* Takes any event, in any order. */
void cause_logs_add(struct cause_logs *logs, const struct tree *tree, const struct causes *causes,
                    size_t host, const struct event *event);
void cause_logs_clear(struct cause_logs *logs);
