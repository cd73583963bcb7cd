#include "client/trace/background.h"

#include "client/trace/script.h"

#include <signal.h>

/* The parent computed, or wanted to, for half of the child's life, and was hardly blocked towards
 * its end. Waits are sampled, so this can be told only of a long child. */
static bool has_worked_beside(const struct tree *tree, uint32_t parent,
                              const struct tree_span *child)
{
    struct time_range life = {child->start - tree_shift(tree, parent),
                              child->end - tree_shift(tree, parent)};
    int64_t length = life.end - life.start, blocked = 0;
    double busy = length < 2 * SAMPLED_END_ERROR
                      ? 0
                      : (double)script_span_of(tree->store, tree->spans.items[parent].ref).own_cpu;

    if (busy <= (double)length / 20)
        return false;

    struct wait_list waits = tree_waits(tree, parent, life);
    for (const struct tree_wait *wait = waits.first; wait != waits.end; wait++) {
        if (wait->kind == WAITS_STARVED)
            busy += wait->share * (double)wait_overlap(wait, life);
        else
            blocked +=
                wait_overlap(wait, (struct time_range){life.end - SAMPLED_END_ERROR, life.end});
    }
    return busy >= (double)length / 2 && blocked < SAMPLED_END_ERROR / 2;
}

static bool has_ended(const struct tree *tree, const struct tree_span *span)
{
    return store_record(tree->store, span->ref)->state == SPAN_DONE;
}

/* The one wait that the span's thread was in for all of `range`, or NULL. */
static const struct tree_wait *wait_throughout(const struct tree *tree, uint32_t span,
                                               struct time_range range)
{
    int64_t shift = tree_shift(tree, span);
    const struct tree_wait *wait =
        tree_waits(tree, span, (struct time_range){range.start - shift, range.start - shift + 1})
            .first;

    return wait && wait->range.end >= range.end - shift ? wait : NULL;
}

/* Whether the span's process was in one long wait throughout `range`, that no child could have
 * ended. */
static bool waits_for_something_else(const struct tree *tree, uint32_t span,
                                     struct time_range range)
{
    const struct tree_wait *wait = wait_throughout(tree, span, range);

    if (!wait || wait->share < 0.9999F)
        return false;
    return wait->kind == WAITS_SLEEP || wait->kind == WAITS_LOCK || wait->kind == WAITS_DISK ||
           wait->kind == WAITS_INPUT ||
           (wait->kind == WAITS_SOCKET && !wait_details_of(tree->store, wait->ref).has_others);
}

static bool is_left_running(const struct tree *tree, uint32_t span)
{
    const struct store *store = tree->store;
    const struct tree_span *child = &tree->spans.items[span],
                           *parent = &tree->spans.items[child->parent];
    bool is_program = store_is_program(store, child->ref);

    if ((!is_program && !store_is_program(store, parent->ref)) ||
        store_origin(store, child->ref)->host != store_origin(store, parent->ref)->host ||
        tree_is_same_process(tree, span, child->parent))
        return false;
    if (child->end > parent->end) {
        bool is_exact = is_program && !script_span_of(store, child->ref).is_sampled;
        if (is_exact || child->end - parent->end > SAMPLED_END_ERROR ||
            (has_ended(tree, parent) && !has_ended(tree, child)))
            return true;
    }
    return is_program &&
           (has_worked_beside(tree, child->parent, child) ||
            waits_for_something_else(tree, child->parent,
                                     (struct time_range){child->end - SAMPLED_END_ERROR / 2,
                                                         child->end + SAMPLED_END_ERROR}));
}

/* A hold of a lock covers the work that was done meanwhile, and is none itself. */
bool is_lock_hold(const struct store *store, record_ref ref)
{
    struct text name = store_name(store, ref), end = TEXT("_hold");

    return text_starts_with(name, TEXT("pthread.")) &&
           text_equal(text_after(name, name.length - end.length), end);
}

bool runs_in_background(const struct tree *tree, uint32_t span)
{
    const struct tree_span *child = &tree->spans.items[span];
    const struct store_origin *origin = tree_origin(tree, span);

    if (store_is_marker(tree->store, child->ref)) {
        record_ref parent = tree->spans.items[child->parent].ref;
        if (is_lock_hold(tree->store, child->ref))
            return true;
        if (thread_key(origin) != process_key(origin) && !store_is_marker(tree->store, parent) &&
            tree_is_same_process(tree, span, child->parent))
            return script_span_of(tree->store, parent).is_watched;
    }
    return tree->has_programs && is_left_running(tree, span);
}

static bool was_killed(const struct tree *tree, uint32_t span)
{
    int signal = script_span_of(tree->store, tree->spans.items[span].ref).signal;

    return signal == SIGTERM || signal == SIGKILL || signal == SIGINT || signal == SIGHUP;
}

/* The time before its end, less the error of the waits' ends. */
static struct time_range last_moments(const struct tree_span *span)
{
    return (struct time_range){span->end - 2 * SAMPLED_END_ERROR, span->end - SAMPLED_END_ERROR};
}

/* One that was stuck on a lock, a disk or a peer may have been killed for taking too long. */
static bool was_killed_while_idle(const struct tree *tree, uint32_t span)
{
    const struct tree_wait *wait =
        was_killed(tree, span) ? wait_throughout(tree, span, last_moments(&tree->spans.items[span]))
                               : NULL;

    return wait && wait->share > 0.5 &&
           (wait->kind == WAITS_SLEEP || wait->kind == WAITS_FUTEX || wait->kind == WAITS_UNKNOWN);
}

static bool is_poll(const struct tree *tree, const struct tree_wait *wait)
{
    struct wait_details details = wait_details_of(tree->store, wait->ref);

    return details.has_others || details.has_timeout;
}

/* A child's death ends no futex, and a poll may have ended in other ways. So the parent woke first,
 * and then killed it. */
static bool was_killed_on_waking(const struct tree *tree, uint32_t parent, uint32_t child)
{
    const struct tree_wait *wait =
        was_killed(tree, child)
            ? wait_throughout(tree, parent, last_moments(&tree->spans.items[child]))
            : NULL;

    return wait && (wait->kind == WAITS_FUTEX ||
                    (is_poll(tree, wait) && was_killed_while_idle(tree, child)));
}

bool names_dismissed_helper(const struct tree *tree, const struct tree_wait *wait)
{
    if (wait->other == NO_SPAN)
        return false;

    const struct tree_span *helper = &tree->spans.items[wait->other];
    return helper->is_background && helper->parent != NO_SPAN &&
           tree_is_same_process(tree, helper->parent, wait->span) &&
           wait->range.end > last_moments(helper).end - tree_shift(tree, wait->other) &&
           is_poll(tree, wait) && was_killed_while_idle(tree, wait->other);
}

/* It was killed, or it ended while it was idle, as a server does when it is told to. */
static bool may_have_been_dismissed(const struct tree *tree, uint32_t span)
{
    const struct tree_span *own = &tree->spans.items[span];
    int64_t end = own->end - tree_shift(tree, span);
    const struct tree_wait *last =
        tree_waits(tree, span,
                   (struct time_range){end - SAMPLED_END_ERROR, end - SAMPLED_END_ERROR + 1})
            .first;

    if (script_span_of(tree->store, own->ref).signal)
        return was_killed(tree, span);
    return last && last->kind == WAITS_SOCKET &&
           !wait_details_of(tree->store, last->ref).holder_pid;
}

/* The order of ends that one look has seen says nothing. */
static bool ends_with_the_next(const struct tree *tree, struct span_list children, uint32_t index)
{
    const struct tree_span *spans = tree->spans.items;
    uint32_t next = index + 1 < children.count ? children.items[index + 1] : NO_SPAN;

    return next != NO_SPAN && !spans[next].is_background && !was_killed(tree, next) &&
           was_killed(tree, children.items[index]) &&
           spans[next].end - spans[children.items[index]].end <= MILLISECOND;
}

void find_dismissed_helpers(struct tree *tree, uint32_t parent)
{
    struct span_list children = tree_children(tree, parent);
    const struct tree_span *before = NULL;

    for (uint32_t i = 0; i < children.count; i++) {
        struct tree_span *child = &tree->spans.items[children.items[i]];
        if (child->is_background)
            continue;
        struct time_range last = {child->end - 2 * SAMPLED_END_ERROR,
                                  child->end - SAMPLED_END_ERROR / 2};
        if (store_is_program(tree->store, child->ref) && child->start < last.start &&
            !tree_is_same_process(tree, children.items[i], parent) &&
            ((before && child->end - before->end < SAMPLED_END_ERROR) ||
             ends_with_the_next(tree, children, i) ||
             waits_for_something_else(tree, parent, last) ||
             was_killed_on_waking(tree, parent, children.items[i])))
            child->is_background = may_have_been_dismissed(tree, children.items[i]);
        if (!child->is_background)
            before = child;
    }
}
