/* What changed between a run and the median of some earlier ones. No I/O. */
#pragma once

#include "client/report/run.h"

enum change_kind {
    CHANGED_CAUSE,
    CHANGED_LINE,
    CHANGED_COMMAND,
    CHANGED_FUNCTION,
    CHANGE_KIND_COUNT
};

static inline enum ranking_kind compared_ranking(enum change_kind kind)
{
    return kind == CHANGED_COMMAND ? BY_COMMAND : kind == CHANGED_FUNCTION ? BY_FUNCTION : BY_LINE;
}

/* All zeros where a run lacks the entry. */
struct change_figures {
    int64_t count, total, self;
    int64_t measure;   /* what is compared: self time; of a function total, of a cause critical */
    int64_t elsewhere; /* the part of that on other hosts than the subject's */
};

struct entry_change {
    struct subject subject;            /* as it is now, or else as it last was */
    struct cause cause;                /* likewise; of CHANGED_CAUSE, and without its lists */
    struct change_figures now, before; /* the latter are medians */
    int64_t growth, spread;
    bool is_noise;
    bool is_on_several_hosts; /* so that the subject's alone would mislead */

    /* Private. */
    ARRAY_OF(struct change_figures) earlier;
};

struct change_list {
    ARRAY_OF(struct entry_change) all; /* the largest either way first, and the noise last */
    size_t beyond_noise;               /* how many of them are not noise */

    /* Private. */
    size_t current;    /* how many the run itself has */
    struct table gone; /* the places in `all` of those that it lacks */
};

/* One of the earlier runs, in a few figures. */
struct earlier_run {
    int64_t time, length;
    size_t spans;
};

struct comparison {
    struct change_list changes[CHANGE_KIND_COUNT];
    ARRAY_OF(struct earlier_run) runs; /* as they were added */
    int64_t usual, spread;             /* of their lengths */
    struct table hosts;                /* the names of all theirs */
    struct loss_total lost;
    bool is_sampled;

    /* Private. */
    struct table texts;
    int64_t length; /* of the run itself */
};

/* It borrows from `now`. */
void comparison_begin(struct comparison *comparison, const struct profiled_run *now);
/* It copies what it needs, so that only one earlier run need be in memory at a time. */
void comparison_add(struct comparison *comparison, const struct profiled_run *earlier,
                    int64_t length);
/* After at least one has been added. */
void comparison_finish(struct comparison *comparison);
void comparison_free(struct comparison *comparison);
