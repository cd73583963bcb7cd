/*
 * What a thread was doing at a time, by the evidence about that very thread: the kernel's states
 * first, then its waits, and between those its process's CPU time. The causes and `doing` both come
 * from here.
 */
#pragma once

#include "client/trace/script.h"
#include "client/trace/tree.h"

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
    EVIDENCE_COUNT
};

/* The words of the interface. */
const char *cause_why_name(enum cause_why why);
const char *cause_evidence_name(enum cause_evidence evidence);

/* A stretch over which the evidence is the same. It ends at the time that was asked for. */
struct activity_slice {
    int64_t from;               /* on the tree's times; it may be before the span's start */
    float cpu, starved, memory; /* shares of it: on a CPU, waiting for one, and in page faults */
    enum cause_why why;         /* of the rest */
    enum cause_evidence evidence;
    float measured_cpus;          /* that the process kept busy; below 0 if it is not known */
    float most_awake;             /* in ns, if the shares come from its process's totals; or 0 */
    const struct tree_wait *wait; /* or NULL */
    uint32_t state;               /* the kernel's span thread:*, or NO_SPAN */
    bool is_blocked;              /* by that span */
};

static inline float slice_awake(const struct activity_slice *slice)
{
    return slice->cpu + slice->starved + slice->memory;
}

void slice_shares(const struct activity_slice *slice, float shares[static WHY_COUNT]);

/* Set `tree`, and the rest to zero. It remembers what it has worked out. */
struct activity_reader {
    const struct tree *tree;

    /* Private. */
    bool has_states;
    struct span_index states;
    uint32_t *owners;
    struct table uses;
    struct cached_script *scripts;
};

void activity_reader_clear(struct activity_reader *reader);

/* What a thread was doing just before `time`, in the self time of `span`. The thread is a
 * thread_key(), or 0 for the span's own. */
struct activity_slice activity_before(struct activity_reader *reader, uint32_t span,
                                      uint64_t thread, int64_t time);

/* If not, all that a thread did is WHY_UNKNOWN. */
static inline bool activity_may_be_known(const struct tree *tree)
{
    return tree->has_system_spans || tree->waits.count || tree->has_cpu_times;
}

/* The kernel's states, by thread_key() and start. */
const struct span_index *activity_states(struct activity_reader *reader);
/* The span that has the figures of the span's process, or NO_SPAN. */
uint32_t activity_owner(struct activity_reader *reader, uint32_t span);
/* As script_span_of(). It is valid until the reader's next use. */
const struct script_span *activity_script(struct activity_reader *reader, uint32_t span);

/* Sums of stretches, in seconds. All zeros is nothing. */
struct activity {
    double seconds[WHY_COUNT];
};

/* Adds a stretch of the span's self time, on the tree's times. Returns the CPU seconds that were
 * measured in it, or less than 0 if there was no measure. */
double activity_add(struct activity *activity, struct activity_reader *reader, uint32_t span,
                    int64_t from, int64_t to);

/* Adds the span's waits for others of its trace, which are no part of its self time. They count for
 * so little that they decide only where nothing else was done. */
void activity_add_waits_for_others(struct activity *activity, const struct tree *tree,
                                   uint32_t span);

/* The name of what took most of the time; NULL if there was none. */
const char *activity_verdict(const struct activity *activity);
