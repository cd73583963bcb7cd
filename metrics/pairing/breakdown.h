/*
 * Splits the length of a span into time on a CPU, waiting for one and blocked, from the spans
 * thread:running, thread:runnable, thread:blocked and process:life of the same host.
 * A breakdown belongs to one thread.
 */
#pragma once

#include "metrics/event/event.h"

/* In order of precedence, where several threads work for one span. */
enum thread_state {
    THREAD_RUNNING,
    THREAD_RUNNABLE,
    THREAD_BLOCKED,
    THREAD_UNKNOWN, /* not traced, or lost */
    THREAD_STATE_COUNT
};

/* THREAD_UNKNOWN for any event that is not one of the three kinds of span. */
enum thread_state thread_state_of(const struct event *event);
/* "on CPU", "waiting for a CPU", "blocked" or "not traced". */
const char *thread_state_label(enum thread_state state);

struct breakdown;

struct breakdown *breakdown_new(void);
void breakdown_free(struct breakdown *breakdown);

/* Takes any event, in any order, and keeps 24 bytes of those that it needs. A running span lasts
 * until its final record replaces it. */
void breakdown_add(struct breakdown *breakdown, const struct event *event);

/* Drops what ended before `time`. */
void breakdown_forget(struct breakdown *breakdown, int64_t time);

/*
 * Fills `times` with parts that add up to the span's duration, and returns whether any is known.
 * A shell span covers its process and the processes that descend from it and start within the
 * span: it is on a CPU while any of their threads is. Any other span covers its own thread.
 */
bool breakdown_split(struct breakdown *breakdown, const struct event_head *span,
                     int64_t times[static THREAD_STATE_COUNT]);
