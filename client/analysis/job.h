/* The spans of a run, from any number of hosts, linked into trees. For one thread. */
#pragma once

#include "metrics/util/table.h"
#include "metrics/event/event.h"

#define NO_SPAN UINT32_MAX

/* There may be millions, so it holds only what is needed of the event. */
struct job_span {
    int64_t start, end; /* the event's, plus `shift` */
    uint64_t id, parent_id;
    int64_t cpu; /* ns that its process and their descendants used, or -1 */
    uint32_t host;
    uint32_t name, command, file, waited; /* for job_text() */
    uint32_t trace;                       /* equal within one trace; TABLE_NONE for none */
    int32_t line, pid, tid, status;
    uint8_t source, state;
    bool has_status : 1;
    bool is_bounded : 1; /* its clock */
    bool background : 1;
    bool is_container : 1; /* a function, a script, a sourced file, or between begin and end */
    bool is_grouping : 1;  /* a pipeline, a subshell or a substitution */

    /* From job_link(). */
    uint32_t parent;
    uint32_t first_child, child_count; /* in job->children, in order of their ends */
    int64_t shift;
};

static inline int64_t job_span_length(const struct job_span *span)
{
    return wrapping_sub(span->end, span->start);
}

/* All zeros is empty. */
struct job {
    ARRAY_OF(struct job_span) spans;
    uint32_t *children; /* the roots come first */
    uint32_t root_count;
    uint32_t *top_down; /* every span, each followed by all that is below it */

    /* Private. */
    struct table texts;
    struct id_slot *by_id;
    int id_bits; /* there are 2 to this power of them */
};

/* Takes each span once, in any order, and ignores all other events and the kernel's. */
void job_add(struct job *job, size_t host, const struct event *event);

/* Call it once, after the last job_add(). Where hosts' clocks have no bound, a span that runs in
 * the foreground of a parent on another host is moved inside it, with its descendants. */
void job_link(struct job *job);
void job_free(struct job *job);

const char *job_text(const struct job *job, uint32_t text);

/* Of the background jobs that the span waited for and that started before `limit`, the last to end;
 * or NO_SPAN. */
uint32_t job_awaited(const struct job *job, const struct job_span *span, int64_t limit);

/* Shows each stretch in which the span had no child running in its foreground, and was not waiting
 * for a background job, the last first. The times are those of job_span.start and .end. */
typedef void job_stretch_visitor(void *context, uint32_t span, int64_t from, int64_t to);
void job_visit_self(const struct job *job, uint32_t span, job_stretch_visitor *visit,
                    void *context);

/*
 * Shows the critical path, last stretch first: the chain of work that decided when the run ended.
 * The run is the trace of the root above `span`, or of the longest root if `span` is NO_SPAN.
 */
void job_visit_critical_path(const struct job *job, uint32_t span, job_stretch_visitor *visit,
                             void *context);

/* NO_SPAN if there is none. */
uint32_t job_find(const struct job *job, uint64_t id);
