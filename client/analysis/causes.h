/*
 * Why a run took as long as it did: the stretches of its critical path, grouped and ranked.
 * weave-causes(7) gives the method.
 */
#pragma once

#include "client/analysis/edges.h"

enum cause_why {
    WHY_UNKNOWN,
    WHY_CPU,
    WHY_STARVED,
    WHY_LOCK,
    WHY_PIPE,
    WHY_SOCKET,
    WHY_DISK,
    WHY_MEMORY,
    WHY_SLEEP,
    WHY_STOPPED,
    WHY_INPUT,
    WHY_MESSAGE,
    WHY_COUNT
};

/* The weakest first. */
enum cause_evidence {
    EVIDENCE_INFERRED,
    EVIDENCE_SAMPLED,
    EVIDENCE_EXACT,
};

struct path_stretch {
    int64_t from, to; /* on the tree's times: less tree_shift(), they are on the records' */
    uint32_t span;
    uint32_t cause;  /* its place in `ranked` */
    record_ref wait; /* the wait or thread state that covers it, or NO_RECORD */
    uint8_t edge;    /* enum edge_kind: how the next stretch in time depended on this one */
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
    int32_t line, holder_pid;              /* or 0 */
    int32_t rank;                          /* or -1 */
    int64_t max_rss;                       /* in bytes, or 0 */
    ARRAY_OF(struct cause_caller) callers; /* the innermost first */
    ARRAY_OF(uint32_t) stretches;          /* their places in `path`, in order of time */
};

/* All zeros is empty. */
struct causes {
    struct time_range range; /* of the run; `path` covers it, and `ranked` adds up to its length */
    ARRAY_OF(struct path_stretch) path; /* in order of time */
    ARRAY_OF(struct cause) ranked;      /* the largest first */
};

/*
 * The run is the trace of the root above `member`. With NO_SPAN it is that of the longest root, and
 * one that is still running comes first. Leave `skips_system` off in the tree's scope, and keep in
 * the store the events that causes_need(), with their fields.
 */
void causes_find(struct causes *causes, const struct tree *tree, uint32_t member);
void causes_clear(struct causes *causes);

/* Whether the event, or its fields, may be evidence. The fields of other spans may be left out. */
bool causes_need(const struct event *event);

/* The words of the interface. */
const char *cause_why_name(enum cause_why why);
const char *cause_evidence_name(enum cause_evidence evidence);
