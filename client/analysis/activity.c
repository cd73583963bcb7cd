#include "client/analysis/activity.h"

#include "client/analysis/self_time.h"
#include "client/trace/script.h"

#include <math.h>

enum {
    EXECS_MAX = 16 /* ends the search where a program keeps replacing itself */
};

void activity_add_waits(struct activity *activity, const struct tree *tree, uint32_t span,
                        struct time_range range)
{
    struct wait_list waits = tree_waits(tree, span, range);

    for (const struct tree_wait *wait = waits.first; wait != waits.end; wait++) {
        struct wait_details details = wait_details_of(tree->store, wait->ref);
        activity->waits[details.kind] += details.share * (double)wait_overlap(wait, range) / SECOND;
    }
}

static struct script_span fields_of(const struct tree *tree, uint32_t span)
{
    return script_span_of(tree->store, tree->spans.items[span].ref);
}

/* The child that took the span's place by an exec, or NO_SPAN. Both give the figures of one
 * process. */
static uint32_t successor_of(const struct tree *tree, uint32_t span)
{
    struct span_list children = tree_children(tree, span);
    uint32_t i = children.count;

    while (i > 0 && !tree_is_same_process(tree, children.items[i - 1], span))
        i--;
    if (i == 0)
        return NO_SPAN;

    double inner = (double)fields_of(tree, children.items[i - 1]).cpu,
           outer = (double)fields_of(tree, span).cpu;
    return outer >= 0 && outer <= 1.1 * inner ? children.items[i - 1] : NO_SPAN;
}

static bool is_successor(const struct tree *tree, uint32_t span)
{
    uint32_t parent = tree->spans.items[span].parent;

    return parent != NO_SPAN && tree_is_same_process(tree, span, parent) &&
           successor_of(tree, parent) == span;
}

double activity_own_cpu(const struct tree *tree, uint32_t span)
{
    const struct tree_span *spans = tree->spans.items;
    struct script_span fields = fields_of(tree, span);
    int64_t self = 0;

    /* A shell's CPU time is spread over its commands, and there is no telling how. */
    if (tree_children(tree, span).count > 0 &&
        (fields.is_container || fields.is_grouping || !fields.is_watched))
        return -1;
    for (int execs = 0; execs < EXECS_MAX && successor_of(tree, span) != NO_SPAN; execs++)
        span = successor_of(tree, span);
    for (int execs = 0;; execs++, span = spans[span].parent) {
        self = wrapping_add(self, self_time_of(tree, span));
        if (execs == EXECS_MAX || !is_successor(tree, span))
            break;
    }

    /* Some of it may have been used beside its children, and so outside its self time. */
    double cpu = (double)(fields.own_cpu >= 0 ? fields.own_cpu : fields.cpu);
    return fmin(cpu / (double)self, fmax(1, cpu / (double)(spans[span].end - spans[span].start)));
}

/* Where several processes wait, those that wait for each other tell less. */
static double weight_of(const struct activity *activity, enum wait_kind kind)
{
    return activity->waits[kind] * (kind == WAITS_PIPE || kind == WAITS_CHILD ? 0.1 : 1);
}

const char *activity_verdict(const struct activity *activity, const struct usage *usage)
{
    enum wait_kind most = WAITS_UNKNOWN;
    double cpu;

    for (enum wait_kind kind = 0; kind < WAIT_KIND_COUNT; kind++)
        most = weight_of(activity, kind) > weight_of(activity, most) ? kind : most;
    usage_mean(usage, RESOURCE_OWN_CPU, &cpu);

    double waited = activity->length > 0 ? activity->waits[most] / activity->length : 0;
    if (cpu < 0.5 && waited >= fmax(cpu, 0.25))
        return wait_kind_name(most);
    if (activity->watched <= activity->length / 2)
        return usage_verdict(usage);
    return cpu >= 0.1 ? "cpu" : wait_kind_name(WAITS_UNKNOWN);
}
