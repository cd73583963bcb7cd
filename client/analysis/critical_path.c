/*
 * The walk goes back in time from the end of the run. Within a span it steps into the child that
 * ended last, and from a `wait` into the job that kept it waiting. From a span's start it goes on
 * in the parent, so a background job leads back to the command that started it.
 */
#include "client/analysis/job.h"

struct walk {
    const struct job *job;
    job_stretch_visitor *visit;
    void *context;
    int64_t time;
    bool *entered;
};

static void go_back_to(struct walk *walk, uint32_t span, int64_t time)
{
    if (time >= walk->time)
        return;
    walk->visit(walk->context, span, time, walk->time);
    walk->time = time;
}

/* How many of `spans`, which are in order of their ends, end by `time`. */
static size_t count_ended(const struct job *job, const uint32_t *spans, size_t count, int64_t time)
{
    size_t low = 0;

    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (job->spans.items[spans[middle]].end <= time)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

static uint32_t previous_child(const struct walk *walk, const struct job_span *span)
{
    const uint32_t *children = walk->job->children + span->first_child;
    /* By the error of a clock or of an inferred end, a child may seem to outlast its parent. */
    size_t count = walk->time >= span->end
                       ? span->child_count
                       : count_ended(walk->job, children, span->child_count, walk->time);

    while (count-- > 0) {
        const struct job_span *child = &walk->job->spans.items[children[count]];
        if (child->end <= span->start)
            break;
        if (!child->background && !walk->entered[children[count]] && child->start < walk->time)
            return children[count];
    }
    return NO_SPAN;
}

static uint32_t next_to_enter(const struct walk *walk, const struct job_span *span)
{
    uint32_t awaited = job_awaited(walk->job, span, walk->time);

    if (awaited != NO_SPAN && !walk->entered[awaited] &&
        walk->job->spans.items[awaited].end > span->start)
        return awaited;
    return previous_child(walk, span);
}

static void walk_tree(struct walk *walk, uint32_t at)
{
    walk->time = min_i64(walk->time, walk->job->spans.items[at].end);
    while (at != NO_SPAN) {
        const struct job_span *span = &walk->job->spans.items[at];
        uint32_t next = next_to_enter(walk, span);
        walk->entered[at] = true;
        go_back_to(walk, at, next == NO_SPAN ? span->start : walk->job->spans.items[next].end);
        at = next == NO_SPAN ? span->parent : next;
    }
}

static uint32_t chosen_root(const struct job *job, uint32_t span)
{
    if (span != NO_SPAN) {
        while (job->spans.items[span].parent != NO_SPAN)
            span = job->spans.items[span].parent;
        return span;
    }
    uint32_t longest = job->children[0];
    for (uint32_t i = 1; i < job->root_count; i++)
        if (job_span_length(&job->spans.items[job->children[i]]) >
            job_span_length(&job->spans.items[longest]))
            longest = job->children[i];
    return longest;
}

void job_visit_critical_path(const struct job *job, uint32_t span, job_stretch_visitor *visit,
                             void *context)
{
    if (job->root_count == 0)
        return;
    struct walk walk = {job, visit, context, INT64_MAX,
                        must_calloc(job->spans.count, sizeof(bool))};
    const struct job_span *chosen = &job->spans.items[chosen_root(job, span)];

    /* A script that only uses begin and end has many roots, one after the other. */
    for (uint32_t i = job->root_count; i-- > 0;) {
        const struct job_span *root = &job->spans.items[job->children[i]];
        bool same_trace = root->trace != TABLE_NONE && root->trace == chosen->trace;
        bool apart = root->end <= chosen->start || root->start >= chosen->end;
        if (root == chosen || (same_trace && apart && root->end <= walk.time))
            walk_tree(&walk, job->children[i]);
    }
    free(walk.entered);
}
