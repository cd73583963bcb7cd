#include "client/trace/parties.h"

#include "client/base/bisect.h"
#include "client/trace/background.h"
#include "client/trace/script.h"

enum {
    CLIMB_MAX = 64
};

/* Two waits that end within this time may have been ended by one release. */
#define SAME_RELEASE (20 * MILLISECOND)
/* Of a stage's time between the waits that were seen. Less may be the error of its counters. */
#define LEAST_HIDDEN_SHARE 0.15

static bool is_pipeline(const struct tree *tree, uint32_t span)
{
    return script_span_of(tree->store, tree->spans.items[span].ref).is_pipeline;
}

static struct time_range recorded_extent(const struct tree *tree, uint32_t span)
{
    return tree_scope_extent(&tree->scope, tree->store, tree->spans.items[span].ref);
}

uint32_t party_at(const struct tree *tree, uint64_t process, int64_t time)
{
    uint32_t span = tree_process_at(tree, process, time);

    if (span == NO_SPAN || process_key(tree_origin(tree, span)) != process)
        return span;
    if (is_pipeline(tree, span)) {
        struct span_list stages = tree_children(tree, span);
        for (uint32_t i = 0; i < stages.count; i++)
            if (tree_is_same_process(tree, stages.items[i], span))
                return stages.items[i];
        return NO_SPAN;
    }
    for (int up = 0; up < CLIMB_MAX; up++) {
        uint32_t parent = tree->spans.items[span].parent;
        if (parent == NO_SPAN || !tree_is_same_process(tree, span, parent) ||
            is_pipeline(tree, parent))
            break;
        span = parent;
    }
    return span;
}

/* The child of `party` that ended as the wait did, or NO_SPAN. */
static uint32_t child_ending_with(const struct tree *tree, const struct tree_wait *wait,
                                  uint32_t party)
{
    struct span_list children = tree_children(tree, party);
    size_t ended = COUNT_LEADING(children.count, i,
                                 recorded_extent(tree, children.items[i]).end <
                                     wait->range.end + SAMPLED_END_ERROR);
    uint32_t child = ended ? children.items[ended - 1] : NO_SPAN;

    return child != NO_SPAN && child != wait->span &&
                   tree_branch_to(tree, child, wait->span) == NO_SPAN &&
                   recorded_extent(tree, child).end >= wait->range.end - SAMPLED_END_ERROR
               ? child
               : NO_SPAN;
}

/* A pipe's end is inherited. If the process that was named has gone, it left that end to a child,
 * or had it from one that goes on. */
static uint32_t heir_of(const struct tree *tree, const struct tree_wait *wait, uint32_t party)
{
    for (int up = 0; up < CLIMB_MAX; up++) {
        uint32_t parent = tree->spans.items[party].parent;
        if (recorded_extent(tree, party).end >= wait->range.end - SAMPLED_END_ERROR)
            break;

        uint32_t child = child_ending_with(tree, wait, party);
        if (child != NO_SPAN)
            return child;
        if (parent == NO_SPAN || parent == wait->span ||
            tree_branch_to(tree, parent, wait->span) != NO_SPAN)
            break;
        party = parent;
    }
    return party;
}

static uint32_t named_party(const struct tree *tree, const struct tree_wait *wait)
{
    const struct store_origin *origin = store_origin(tree->store, wait->ref);
    int32_t holder = wait_details_of(tree->store, wait->ref).holder_pid;

    if (!holder || holder == origin->pid || wait->kind == WAITS_STARVED)
        return NO_SPAN;

    uint32_t party = party_at(tree, key_on_host(origin->host, holder), wait->range.end);
    if (party == NO_SPAN || party == wait->span || !tree_is_same_trace(tree, party, wait->span) ||
        recorded_extent(tree, party).end < wait->range.start - SAMPLED_END_ERROR)
        return NO_SPAN;
    return wait->kind == WAITS_PIPE ? heir_of(tree, wait, party) : party;
}

static uint64_t object_key(const struct tree *tree, const struct tree_wait *wait)
{
    return text_hash(wait_details_of(tree->store, wait->ref).object) +
           store_origin(tree->store, wait->ref)->host;
}

static bool ends_with_party(const struct tree *tree, const struct tree_wait *wait)
{
    return wait->other != NO_SPAN &&
           llabs(recorded_extent(tree, wait->other).end - wait->range.end) < SAME_RELEASE;
}

/* A wait names the holder that it found first. One that stood in line before it has had the lock
 * since. */
static void follow_lock_queues(struct tree *tree)
{
    struct tree_wait *waits = tree->waits.items;
    struct span_index ends = {0}; /* of waits, by their numbers */

    for (uint32_t i = 0; i < tree->waits.count; i++)
        if (waits[i].kind == WAITS_LOCK && waits[i].span != NO_SPAN &&
            wait_details_of(tree->store, waits[i].ref).object.length)
            *ARRAY_PUSH(ends) =
                (struct indexed_span){object_key(tree, &waits[i]), waits[i].range.end, i};
    span_index_sort(&ends);
    for (size_t i = 0; i < ends.count; i++) {
        struct tree_wait *wait = &waits[ends.items[i].span];
        const struct indexed_span *ahead =
            span_index_before(&ends, ends.items[i].key, wait->range.end - SAME_RELEASE);
        if (!ahead || ahead->time <= wait->range.start || ends_with_party(tree, wait))
            continue;
        uint32_t holder = waits[ahead->span].span;
        if (holder != wait->span && tree_is_same_trace(tree, holder, wait->span))
            wait->other = holder;
    }
    free(ends.items);
}

static void disown(const struct tree *tree, struct tree_wait *wait)
{
    wait->kind = wait_details_of(tree->store, wait->ref).has_timeout ? WAITS_SLEEP : WAITS_UNKNOWN;
    wait->other = NO_SPAN;
    wait->is_misnamed = true;
}

/* Until a named pipe has been opened at both ends, nobody has it open. */
static bool is_for_opener(const struct tree *tree, const struct tree_wait *wait)
{
    if (wait->kind != WAITS_PIPE || wait->span == NO_SPAN ||
        wait->range.end - wait->range.start < SAMPLED_END_ERROR ||
        store_record(tree->store, wait->ref)->is_open)
        return false;

    struct wait_details details = wait_details_of(tree->store, wait->ref);
    return !details.holder_pid && details.object.length &&
           !text_starts_with(details.object, TEXT("pipe:["));
}

/* When processes got on by themselves: they ended, or came out of a wait for nobody in the run. */
static void index_progress(const struct tree *tree, struct span_index *progress)
{
    for (size_t i = 0; i < tree->waits.count; i++) {
        const struct tree_wait *wait = &tree->waits.items[i];
        if (wait->span != NO_SPAN && wait->other == NO_SPAN && wait->kind != WAITS_STARVED &&
            wait->kind != WAITS_CHILD && wait->kind != WAITS_PIPE && wait->kind != WAITS_FUTEX)
            *ARRAY_PUSH(*progress) = (struct indexed_span){tree_origin(tree, wait->span)->host,
                                                           wait->range.end, wait->span};
    }
    for (size_t i = 0; i < tree->processes.count; i++) {
        uint32_t span = tree->processes.items[i].span;
        int64_t end = recorded_extent(tree, span).end;
        struct wait_list last =
            tree_waits(tree, span, (struct time_range){end - SAMPLED_END_ERROR, end});
        if (!last.first || last.first->kind == WAITS_STARVED)
            *ARRAY_PUSH(*progress) =
                (struct indexed_span){tree_origin(tree, span)->host, end, span};
    }
    span_index_sort(progress);
}

static bool is_within(const struct tree *tree, uint32_t span, uint32_t ancestor)
{
    return span == ancestor || tree_branch_to(tree, ancestor, span) != NO_SPAN;
}

/* The other end was opened by, or just after, the one process that got on as the wait ended. If
 * there are several, there is no telling which. */
static void find_opener(const struct tree *tree, const struct span_index *progress,
                        struct tree_wait *wait)
{
    uint32_t host = tree_origin(tree, wait->span)->host;
    int64_t from = wait->range.end - SAMPLED_END_ERROR / 2;

    for (const struct indexed_span *at = span_index_from(progress, host, from);
         at && at < progress->items + progress->count && at->key == host &&
         at->time < from + SAMPLED_END_ERROR;
         at++) {
        if (recorded_extent(tree, at->span).start >= from ||
            is_within(tree, wait->span, at->span) ||
            !tree_is_same_trace(tree, at->span, wait->span))
            continue;
        if (wait->other == NO_SPAN || is_within(tree, at->span, wait->other)) {
            wait->other = at->span;
        } else if (!is_within(tree, wait->other, at->span)) {
            disown(tree, wait);
            return;
        }
    }
}

static void find_openers(struct tree *tree)
{
    struct span_index progress = {0};
    bool is_indexed = false;

    for (size_t i = 0; i < tree->waits.count; i++) {
        if (!is_for_opener(tree, &tree->waits.items[i]))
            continue;
        if (!is_indexed)
            index_progress(tree, &progress);
        is_indexed = true;
        find_opener(tree, &progress, &tree->waits.items[i]);
    }
    free(progress.items);
}

static bool is_for_neighbour(const struct tree_wait *wait)
{
    return wait->kind == WAITS_PIPE && wait->other != NO_SPAN;
}

/* What a program's counters leave for the time between its waits. Its `share` is 0 if they do not
 * tell, as when they include its children's. */
static struct tree_wait hidden_wait_of(const struct tree *tree, struct wait_list seen)
{
    struct script_span program =
        script_span_of(tree->store, tree->spans.items[seen.first->span].ref);
    struct time_range life = recorded_extent(tree, seen.first->span);
    double rest = (double)(life.end - life.start), cpu = (double)program.cpu,
           awake = cpu + (double)program.runnable;

    for (const struct tree_wait *wait = seen.first; wait != seen.end; wait++) {
        double length = (double)wait_overlap(wait, life);
        rest -= length;
        cpu -= wait->cpu * length;
        awake -= (wait->kind == WAITS_STARVED ? 1 : 1 - wait->share) * length;
    }
    if (program.cpu < 0 || program.own_cpu >= 0 || 2 * (rest - awake) < SAMPLED_END_ERROR ||
        cpu < 0 || awake < cpu)
        return (struct tree_wait){0};
    return (struct tree_wait){
        .range = life, .share = (float)(1 - awake / rest), .cpu = (float)(cpu / rest)};
}

typedef ARRAY_OF(struct tree_wait) wait_array;

static void add_hidden_wait(wait_array *all, const struct tree *tree, const struct tree_wait *like,
                            const struct tree_wait *hidden, struct time_range gap)
{
    struct time_range other = recorded_extent(tree, like->other);
    struct tree_wait wait = *like;

    wait.range = (struct time_range){max_i64(gap.start, other.start), min_i64(gap.end, other.end)};
    wait.share = hidden->share;
    wait.cpu = hidden->cpu;
    wait.is_inferred = true;
    if (wait.range.start < wait.range.end)
        *ARRAY_PUSH(*all) = wait;
}

/* A stage that is fed in small pieces waits too briefly for most of its waits to be seen. Its
 * counters tell how much is missing, and the waits that were seen tell for whom. */
static void add_with_hidden_waits(wait_array *all, const struct tree *tree, struct wait_list seen)
{
    const struct tree_wait *like = NULL;
    int64_t for_neighbour = 0, for_others = 0;

    for (const struct tree_wait *wait = seen.first; wait != seen.end; wait++) {
        int64_t length = wait->kind == WAITS_STARVED ? 0 : wait->range.end - wait->range.start;
        *(is_for_neighbour(wait) ? &for_neighbour : &for_others) += length;
        if (is_for_neighbour(wait) && (!like || length > like->range.end - like->range.start))
            like = wait;
    }

    const struct store_origin *origin = store_origin(tree->store, seen.first->ref);
    struct tree_wait hidden = like && for_neighbour > for_others && origin->tid == origin->pid
                                  ? hidden_wait_of(tree, seen)
                                  : (struct tree_wait){0};
    bool has_hidden = like && hidden.share >= LEAST_HIDDEN_SHARE;
    for (const struct tree_wait *wait = seen.first; wait != seen.end; wait++) {
        if (has_hidden)
            add_hidden_wait(all, tree, like, &hidden,
                            (struct time_range){hidden.range.start, wait->range.start});
        hidden.range.start = wait->range.end;
        *ARRAY_PUSH(*all) = *wait;
    }
    if (has_hidden)
        add_hidden_wait(all, tree, like, &hidden, hidden.range);
}

void find_parties(struct tree *tree)
{
    struct tree_wait *waits = tree->waits.items;
    wait_array all = {0};

    for (size_t i = 0; i < tree->waits.count; i++) {
        if (waits[i].span == NO_SPAN)
            continue;
        waits[i].other = named_party(tree, &waits[i]);
        if (names_dismissed_helper(tree, &waits[i]))
            disown(tree, &waits[i]);
    }
    follow_lock_queues(tree);
    find_openers(tree);
    for (size_t first = 0, end = 1; first < tree->waits.count; first = end++) {
        while (end < tree->waits.count && waits[end].waiter == waits[first].waiter &&
               waits[end].span == waits[first].span)
            end++;
        add_with_hidden_waits(&all, tree, (struct wait_list){waits + first, waits + end});
    }
    free(waits);
    tree->waits.items = all.items;
    tree->waits.count = all.count;
    tree->waits.capacity = all.capacity;
}
