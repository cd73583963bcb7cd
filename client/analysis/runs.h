/*
 * The runs among some events. A run is a trace, and its root is its outermost span. A list keeps
 * one summary for each, so it can be made of any number of events. No I/O: client/runs reads them.
 */
#pragma once

#include "client/trace/losses.h"
#include "metrics/event/event.h"
#include "metrics/util/table.h"
#include "metrics/util/time_range.h"

enum {
    RUN_ID_LENGTH = 2 * TRACE_ID_SIZE,
    RUN_ID_SHORT = 8, /* digits that are shown, unless more are needed to tell runs apart */
};

struct run_summary {
    /* Several roots, as of a script that only has begin and end, make one: it has the name of the
     * first and the status of the last, and lasts as long as they all do. */
    struct event root;
    struct time_range extent; /* of all its events, on all hosts */
    uint32_t source;          /* of the root: the number that came with it */
    int64_t usual;            /* the median length of the runs of its name: see run_is_sound() */
    uint32_t peers;           /* how many runs that is the median of; 0 if there is none */
    const struct run_summary *previous; /* of its name, or NULL */

    /* Private. */
    struct buffer texts;
};

/* All zeros is empty. */
struct run_list {
    ARRAY_OF(struct run_summary *) runs; /* oldest first, from run_list_finish() on */
    struct loss_total lost;

    /* Private. */
    struct table by_trace;
    struct run_summary *recent;
};

/* `source` tells hosts or files apart. A span may come as running, and again when it is final. */
void run_list_add(struct run_list *list, uint32_t source, const struct event *event);
/* Adds what another list says of a run, and returns the run. */
const struct run_summary *run_list_merge(struct run_list *list, uint32_t source,
                                         const struct event *root, struct time_range extent);
/* Call it before reading `runs`. More may be added later. */
void run_list_finish(struct run_list *list);
void run_list_clear(struct run_list *list);

/* NULL if there is none. */
const struct run_summary *run_list_find(const struct run_list *list, const uint8_t *trace);

/*
 * Fills `peers` with up to `limit` runs to compare `run` with, the latest first, and returns how
 * many. They are the sound runs of its name that started before it; failing those, any others of
 * its name; and failing those, the list's only run. `run` may be of another list.
 */
size_t run_list_find_peers(const struct run_list *list, const struct run_summary *run,
                           const struct run_summary **peers, size_t limit);

/* Whether `choice` is "last", "slowest", "failed", or could start an id. */
bool run_choice_is_valid(const char *choice);
/* NULL, with `error`, if no run fits, or if several ids start so. */
const struct run_summary *run_list_choose(const struct run_list *list, const char *choice,
                                          struct error *error);

struct run_id {
    char text[RUN_ID_LENGTH + 1];
};

/* The trace's id in hexadecimal. */
struct run_id run_id_of(const uint8_t *trace);

/* It has ended and did not fail. Only such runs say what is usual. */
bool run_is_sound(const struct run_summary *run);

/* These reorder the values, of which there is at least one. The least has rank 0. */
int64_t value_of_rank(int64_t *values, size_t count, size_t rank);
/* Of an even count it is the mean of the middle two. */
int64_t median_of(int64_t *values, size_t count);
