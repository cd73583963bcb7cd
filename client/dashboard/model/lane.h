/* A lane: the spans of one thread or group, stacked so that none hides another, and its points. */
#pragma once

#include "client/dashboard/model/row.h"
#include "metrics/pairing/breakdown.h"

enum {
    LANE_DEPTH_MAX = 64 /* in the last row, spans may overlap */
};

#define NO_HOST UINT32_MAX

enum lane_kind {
    LANE_LOSS,
    LANE_THREAD,
    LANE_LOG,
    LANE_KERNEL, /* named by a pairing rule */
    LANE_VALUE,  /* of the field that lanes are grouped by */
};

struct lane {
    enum lane_kind kind;
    uint32_t host;    /* NO_HOST for a value that has a lane for each host below it */
    const char *path; /* names it within its host, in every layout of the same events */
    char *name;
    struct lane *parent;
    uint32_t number; /* in its layout */
    int level;       /* how many lanes are above it */
    bool is_group;   /* of a value, with all its events in the lanes below it */
    bool is_traced;  /* it, or a lane below it, has more than the system's events */

    /* Processes of one name and parent share a lane where they follow each other. */
    uint32_t thread_count;
    uint32_t thread; /* the latest */
    int32_t pid, tid;

    ARRAY_OF(struct row) rows; /* the outermost spans first */
    struct row points;
    struct row
        waits; /* of its own threads; they are drawn along those threads' spans, in any lane */
    struct row states[THREAD_STATE_COUNT]; /* of a thread; THREAD_UNKNOWN has processes' lives */
};

void lane_clear(struct lane *lane);

static inline void lane_note_traced(struct lane *lane)
{
    for (; lane && !lane->is_traced; lane = lane->parent)
        lane->is_traced = true;
}

/* Whether it is in a tree of threads that only the kernel has told of. */
bool lane_is_bystander(const struct lane *lane);

/* Spans may come in any order, but it is quickest with parents first. */
void lane_add_span(struct lane *lane, const struct timebase *timebase,
                   const struct row_entry *span);
/* Puts it in that row, whatever it overlaps there. */
void lane_put_span(struct lane *lane, const struct timebase *timebase, const struct row_entry *span,
                   size_t depth);
void lane_remove_span(struct lane *lane, const struct timebase *timebase,
                      const struct row_entry *span);

/* Rows keep these numbers as the lane deepens. Those of spans count from 0. */
enum {
    ROW_POINTS = -1,
    ROW_WAITS = -2,
    ROW_STATES = -3, /* less the state; they are drawn as one */
    ROW_FIRST = ROW_STATES - THREAD_UNKNOWN
};

/* The row on whose line that one is drawn. */
static inline int row_line(int number)
{
    return number < ROW_STATES ? ROW_STATES : number;
}

/* NULL if there is no such row. */
struct row *lane_row(const struct lane *lane, int number);

/* Its rows are numbered from ROW_FIRST to just below this. */
static inline int lane_depth(const struct lane *lane)
{
    return lane->rows.count;
}

/* The sum of its rows, with `busy` from the outermost, or the time on a CPU if that is more. */
struct row_summary lane_summary(const struct lane *lane);
bool lane_starts_before(const struct lane *lane, int64_t time);
