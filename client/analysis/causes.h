/*
 * Why a run took as long as it did: the stretches of its critical path, grouped and ranked.
 * weave-causes(7) gives the method.
 */
#pragma once

#include "client/analysis/activity.h"
#include "client/analysis/edges.h"

struct path_stretch {
    int64_t from, to; /* on the tree's times: less tree_shift(), they are on the records' */
    uint32_t span;
    uint32_t cause;  /* its place in `ranked` */
    record_ref wait; /* the wait or thread state that covers it, or NO_RECORD */
    uint8_t edge;    /* enum edge_kind: how the next stretch in time depended on this one */
    bool is_between; /* the thread had no span of its own, and `span` is another of that thread's */
};

/* A function or script that was called, and the line that called it. */
struct cause_caller {
    struct text name, file;
    int32_t line;
};

/* The texts are borrowed from the store, and are empty where they are not known. */
struct cause {
    int64_t critical;
    enum cause_why why;
    enum cause_evidence evidence;
    uint32_t host;
    uint32_t span; /* that of its longest stretch, which `command` and `callers` are of */
    struct text name, command, file, object, holder, function;
    struct text held_up;      /* a lock that another part of the run waited for meanwhile */
    int32_t line, holder_pid; /* or 0 */
    int32_t rank;             /* or -1 */
    int64_t max_rss;          /* in bytes, or 0 */
    ARRAY_OF(struct cause_caller) callers; /* the innermost first */
    ARRAY_OF(uint32_t) stretches;          /* their places in `path`, in order of time */
};

/* All zeros is empty. */
struct causes {
    struct time_range whole; /* of the run */
    struct time_range
        range; /* its part in the scope; `path` covers it, and `ranked` adds up to it */
    ARRAY_OF(struct path_stretch) path; /* in order of time */
    ARRAY_OF(struct cause) ranked; /* the largest first; past 1,000 the rest are one, "(others)" */
    struct cause_search *search;   /* private */
};

struct causes_options {
    /* The run is the trace of the root above this span. With NO_SPAN it is that of the longest
     * root, and one that is still running comes first. */
    uint32_t member;
    bool skips_short; /* `path` leaves out what is under 1/50,000 of the run, to save memory */
    /* Sees every stretch, the last first, before its `cause` is known. It may be NULL. */
    void (*visit)(void *context, const struct path_stretch *stretch, enum cause_why why);
    void *context;
};

/* The tree must be finished, and must stay as it is. The kernel's evidence is used if the tree has
 * it, so its scope should set neither `skips_system` nor `trace_of`. */
void causes_begin(struct causes *causes, const struct tree *tree, struct causes_options options);
/* Takes about a millisecond. Call it until it returns false; but not once tree_is_stale(). */
bool causes_advance(struct causes *causes);
void causes_clear(struct causes *causes);

/* Whether the event, or its fields, may be evidence. The fields of other spans may be left out. */
bool causes_need(const struct event *event);
