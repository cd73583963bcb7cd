/*
 * The hand-over at exec. A forked child leaves for its parent the spans that it can no longer end,
 * and what it has learnt of the program, in memory that all subshells share. If two children meet
 * in one slot, one hand-over is lost, and the ends of its spans are inferred.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    HANDOVER_SPANS = 8,
    HANDOVER_ARGUMENTS_SIZE = 936,
};

struct handover {
    uint64_t spans[HANDOVER_SPANS]; /* innermost first, up to a 0 */
    bool is_script;        /* these two are of the innermost span, or else the child's own */
    const char *arguments; /* or NULL */
};

/* Before the first fork. */
void handover_prepare(void);

/* In the child, whose span is `id`. An empty handover takes back an earlier one. */
void handover_leave(uint64_t id, const struct handover *handover);

/* In the parent, once `child` has gone; also in a signal handler. False if it left none. The
 * arguments are valid until the next call. */
bool handover_take(pid_t child, uint64_t id, struct handover *handover);
