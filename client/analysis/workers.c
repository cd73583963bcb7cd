#include "client/analysis/workers.h"

#include "client/analysis/edges.h"
#include "client/base/bisect.h"

/* Threads that end with their process are seen to do so within this time of it. */
#define EXIT_LENGTH (6 * MILLISECOND)

/* A wait for a child is cut short if its process ends, but the child is not. */
static bool awaits_child_beyond(const struct tree *tree, const struct tree_wait *wait,
                                int64_t recorded)
{
    if (wait->kind != WAITS_CHILD || wait->other == NO_SPAN ||
        store_record(tree->store, wait->ref)->is_open)
        return false;

    const struct tree_span *child = &tree->spans.items[wait->other];
    return child->end - tree_shift(tree, wait->other) - recorded > JUST_ENDED ||
           (child->parent != NO_SPAN && child->end > tree->spans.items[child->parent].end &&
            child->is_background);
}

bool place_is_bystanders(struct place_finder *finder, uint32_t child, const struct tree_wait *wait)
{
    const struct tree *tree = finder->reader->tree;
    const struct store_origin *origin = store_origin(tree->store, wait->ref);
    struct time_range life =
        tree_scope_extent(&tree->scope, tree->store, tree->spans.items[child].ref);
    int32_t tids[WORKERS_MAX];
    int64_t last_end = TIME_EARLIEST, end = wait->range.end;
    size_t count =
        threads_alive(&finder->threads, process_key(origin), end, tids, WORKERS_MAX, &last_end);

    for (size_t i = 0; i < count; i++) {
        uint64_t thread = key_on_host(origin->host, tids[i]);
        struct wait_list waits = tree_waits_of(tree, thread, life);
        const struct tree_wait *then =
            tree_waits_of(tree, thread, (struct time_range){end - 1, end}).first;
        for (; then && waits.first != waits.end; waits.first++)
            if (waits.first->other == child)
                return awaits_child_beyond(tree, then, end);
    }
    return false;
}

/* Higher for a thread that is likelier to be the one that was waited for; 0 for one that is not. */
static int rank_worker(struct place_finder *finder, const struct place *worker, int64_t time,
                       int64_t *from)
{
    const struct tree *tree = finder->reader->tree;
    uint64_t thread = place_thread(tree, worker);
    int64_t recorded = wrapping_sub(time, tree_shift(tree, worker->span));
    struct activity_slice slice = activity_before(finder->reader, worker->span, thread, time);
    const struct tree_wait *wait = slice.wait;

    *from = max_i64(*from, slice.from);
    if (!wait || wait->kind == WAITS_STARVED || wait->share < 0.5)
        return slice.is_blocked ? 0 : 2;
    /* A wait that goes on for long afterwards, as a timer thread's does, held up nobody. */
    return !wait_is_for_thread(wait) && !awaits_child_beyond(tree, wait, recorded) &&
           (wait->range.end - recorded < SAMPLED_END_ERROR ||
            store_record(tree->store, wait->ref)->is_open) &&
           (wait->kind != WAITS_SLEEP || wait->share > 0.999F);
}

/* A futex leads nowhere, unless a marker says that it is a mutex, whose holder is then known. The
 * worker must have got the mutex by the time that the waiter went on. */
static bool awaits_mutex(struct place_finder *finder, const struct place *worker,
                         const struct place *waiter, int64_t time, int64_t *from)
{
    const struct tree *tree = finder->reader->tree;
    int64_t shift = tree_shift(tree, waiter->span);
    uint32_t root = thread_root_before(&finder->threads, place_thread(tree, worker), time);

    if (root == NO_SPAN || edge_awaited_by(tree, root) != EDGE_MUTEX)
        return false;
    if (tree->spans.items[root].end < time) {
        *from = max_i64(*from, tree->spans.items[root].end);
        return false;
    }

    const struct tree_wait *wait =
        activity_before(finder->reader, waiter->span, place_thread(tree, waiter), time).wait;
    return wait && tree->spans.items[root].end - shift - wait->range.end < SAMPLED_END_ERROR;
}

static bool is_idling(const struct tree_wait *wait)
{
    return wait_is_for_thread(wait) && wait->share > 0.9F;
}

/* How well it is shown that a thread ended another's wait, the weakest first. */
enum waking {
    WAKING_NONE,
    WAKING_POLLING,  /* it kept sleeping and waking, and then ended */
    WAKING_AT_EXIT,  /* it was at work until the process ended, as it may be if nobody needs it */
    WAKING_FINISHED, /* it ended, or ran out of work */
    WAKING_WOKEN,    /* it came out of a wait of its own */
};

struct waker {
    struct place place;
    enum waking waking;
    int rank;       /* as rank_worker() gives it */
    int64_t until;  /* when it did that, on the times of the records */
    int64_t start;  /* of its work, on the tree's times */
    int64_t period; /* if it kept sleeping and waking; or 0 */
    bool is_tied;   /* with another thread */
};

/* What the thread did within `near`, which is on the times of the records, as is `exit`. */
static struct waker judge_waker(struct place_finder *finder, struct place place,
                                struct time_range near, int64_t exit)
{
    const struct tree *tree = finder->reader->tree;
    uint64_t thread = place_thread(tree, &place);
    struct wait_list waits = tree_waits_of(tree, thread, near);
    struct waker waker = {place, .until = thread_life(&finder->threads, thread).end};

    for (const struct tree_wait *wait = waits.first; wait != waits.end; wait++) {
        bool is_blocked = wait->kind != WAITS_STARVED && wait->share >= 0.5;
        if (is_idling(wait) && wait->range.start < near.start)
            return (struct waker){0};
        if (is_idling(wait) && wait->range.end >= min_i64(near.end, exit)) {
            waker.until = wait->range.start;
            break;
        }
        if (wait_is_polling(wait))
            waker.period = 1 + (wait->range.end - wait->range.start) /
                                   max_i64(1, number_field(store_fields(tree->store, wait->ref),
                                                           TEXT("timers")));
        if (is_blocked && !wait_is_for_thread(wait) &&
            (wait->kind != WAITS_SLEEP || wait->has_expired) && wait->range.end <= near.end &&
            wait->range.start < near.start && (wait->has_expired || wait->range.end < exit) &&
            !awaits_child_beyond(tree, wait, wait->range.end))
            return (struct waker){place, WAKING_WOKEN, 1, .until = wait->range.end};
    }
    if (waker.until < near.start || waker.until > near.end)
        return (struct waker){0};

    int64_t unused = TIME_EARLIEST;
    waker.rank = rank_worker(finder, &place, wrapping_add(near.start, tree_shift(tree, place.span)),
                             &unused);
    if (waker.until < exit && waker.rank && !waker.period)
        waker.waking = WAKING_FINISHED;
    else if (waker.period)
        waker.waking = WAKING_POLLING;
    else if (waker.rank)
        waker.waking = WAKING_AT_EXIT;
    return waker;
}

/* When the waker was born, or last came out of idleness before `recorded`; on the tree's times. */
static int64_t work_start(const struct tree *tree, const struct waker *waker, int64_t recorded)
{
    struct wait_list waits = tree_waits_of(tree, place_thread(tree, &waker->place),
                                           (struct time_range){TIME_MIN, recorded});

    for (const struct tree_wait *wait = waits.end; wait != waits.first;)
        if (is_idling(--wait))
            return wrapping_add(wait->range.end, tree_shift(tree, waker->place.span));
    return waker->place.birth;
}

/* Of the other threads of `process` whose work began before `limit`, the one that ended a wait at
 * `recorded`. A thread's end is seen late, but not much earlier than its waiter's waking. */
static struct waker find_waker(struct place_finder *finder, uint32_t process, int32_t waiter,
                               int64_t recorded, int64_t limit)
{
    const struct tree *tree = finder->reader->tree;
    struct time_range near = {recorded - SAMPLED_END_ERROR / 4, recorded + SAMPLED_END_ERROR};
    int64_t shift = tree_shift(tree, process), unused = TIME_EARLIEST;
    int64_t exit = tree->spans.items[process].end - shift - EXIT_LENGTH;
    int32_t tids[WORKERS_MAX];
    size_t count = threads_alive(&finder->threads, process_key(tree_origin(tree, process)),
                                 near.start, tids, WORKERS_MAX, &unused);
    struct waker best = {0};

    for (size_t i = 0; i < count; i++) {
        if (tids[i] == waiter)
            continue;
        struct waker waker = judge_waker(
            finder, place_beside(finder, process, tids[i], wrapping_add(near.start, shift)), near,
            exit);
        int order = ORDER(waker.waking, best.waking) ?: ORDER(waker.rank, best.rank);
        if (!waker.waking || order < 0 ||
            (waker.start = work_start(tree, &waker, near.start)) >= limit)
            continue;
        if (order > 0)
            best = waker;
        else
            best.is_tied = true;
    }
    return best;
}

static uint32_t process_of(const struct tree *tree, const struct place *place, int64_t time)
{
    uint32_t span = tree_process_at(tree, process_key(tree_origin(tree, place->span)),
                                    wrapping_sub(time, tree_shift(tree, place->span)) - 1);

    return tree_span_covers(tree, span, time) ? span : NO_SPAN;
}

/* After a short wait, what the waiter did before matters about as much. A thread that ends at its
 * next turn may have been told to stop, as a progress meter is. */
static bool was_needed_earlier(const struct waker *waker, int64_t waited)
{
    return waited >= SAMPLED_END_ERROR &&
           (waker->period ? waited > waker->period + waker->period / 2 : !waker->is_tied);
}

/* A thread that does I/O for others is blocked on its descriptors while it is idle. So its work
 * before `wait` counts only from the end of its last such wait; on the tree's times. */
static int64_t last_transfer(const struct tree *tree, const struct waker *waker,
                             const struct tree_wait *wait)
{
    int64_t shift = tree_shift(tree, waker->place.span);
    struct wait_list waits =
        tree_waits_of(tree, place_thread(tree, &waker->place),
                      (struct time_range){wrapping_sub(waker->start, shift), wait->range.start});

    for (const struct tree_wait *own = waits.end; own != waits.first;)
        if ((--own)->kind == WAITS_SOCKET || own->kind == WAITS_PIPE || own->kind == WAITS_INPUT)
            return wrapping_add(min_i64(own->range.end, wait->range.start), shift);
    return TIME_EARLIEST;
}

/* A poller learns of a thread's end only at its next turn. */
static int64_t end_of_polled_work(struct place_finder *finder, const struct tree_wait *wait)
{
    int64_t end = wait->range.end, last_end = TIME_EARLIEST;
    int32_t tids[WORKERS_MAX];

    threads_alive(&finder->threads,
                  process_key(store_origin(finder->reader->tree->store, wait->ref)), end, tids,
                  WORKERS_MAX, &last_end);
    return last_end > end - min_i64(SECOND, (end - wait->range.start) / 4) ? last_end : end;
}

struct awaited_work place_of_awaited(struct place_finder *finder, const struct place *place,
                                     const struct tree_wait *wait, int64_t time)
{
    const struct tree *tree = finder->reader->tree;
    uint32_t process = process_of(tree, place, time);
    int64_t shift = tree_shift(tree, place->span);
    bool is_polling = wait_is_polling(wait);
    int64_t end = is_polling ? end_of_polled_work(finder, wait) : wait->range.end;

    if (process == NO_SPAN)
        return (struct awaited_work){NOWHERE, NO_RANGE};

    /* Work that began later was handed over by work that ended now, or that went on beside it. */
    struct waker waker = find_waker(finder, process, place->tid, end, TIME_MAX);
    if (!is_polling && (!waker.waking || waker.start >= time))
        waker = find_waker(finder, process, place->tid, wrapping_sub(time, shift), time);
    if (!waker.waking || waker.start >= time)
        waker = find_waker(finder, process, place->tid, end, time);
    if (!waker.waking || (is_polling && waker.waking == WAKING_POLLING))
        return (struct awaited_work){NOWHERE, NO_RANGE};
    if (!is_polling && !was_needed_earlier(&waker, wait->range.end - wait->range.start))
        waker.start = max_i64(waker.start, wrapping_add(wait->range.start, shift));
    waker.start = max_i64(waker.start, last_transfer(tree, &waker, wait));
    return (struct awaited_work){waker.place, {waker.start, wrapping_add(waker.until, shift)}};
}

struct place place_of_worker(struct place_finder *finder, const struct place *place, int64_t time,
                             int64_t *from, float *cpus)
{
    const struct tree *tree = finder->reader->tree;
    int64_t recorded = wrapping_sub(time, tree_shift(tree, place->span));
    uint32_t span = process_of(tree, place, time);
    int32_t tids[WORKERS_MAX];
    int64_t last_end = TIME_EARLIEST;
    size_t count = span == NO_SPAN
                       ? 0
                       : threads_alive(&finder->threads, process_key(tree_origin(tree, span)),
                                       recorded, tids, WORKERS_MAX, &last_end);
    struct place best = NOWHERE;
    int64_t changed = *from;
    int best_rank = 0;

    *cpus = count ? 0 : 1;
    for (size_t i = 0; i < count; i++) {
        struct place worker = place_beside(finder, span, tids[i], time);
        if (tids[i] == place->tid || worker.birth >= time)
            continue;
        int rank = rank_worker(finder, &worker, time, &changed)
                       ?: awaits_mutex(finder, &worker, place, time, &changed);
        *cpus += activity_before(finder->reader, span, place_thread(tree, &worker), time).cpu;
        if (rank > best_rank) {
            best = worker;
            best_rank = rank;
        }
    }
    if (best.span == NO_SPAN)
        *from = max_i64(changed, wrapping_add(last_end, time - recorded));
    return best;
}

struct place place_of_copy(struct place_finder *finder, uint32_t span, int64_t time, int64_t *from)
{
    const struct tree *tree = finder->reader->tree;
    const struct tree_span *spans = tree->spans.items;
    bool is_copy =
        activity_script(finder->reader, span)->is_forked && spans[span].parent != NO_SPAN;
    struct span_list pool = tree_children(tree, is_copy ? spans[span].parent : span);
    size_t ended = COUNT_LEADING(pool.count, i, spans[pool.items[i]].end < time);
    struct place best = NOWHERE;
    int64_t changed = *from;
    int best_rank = 0;

    if (ended && activity_script(finder->reader, pool.items[ended - 1])->is_forked)
        changed = max_i64(changed, spans[pool.items[ended - 1]].end);
    for (size_t i = ended; i < min_size(pool.count, ended + WORKERS_MAX); i++) {
        struct place copy = place_in(pool.items[i]);
        if (copy.span == span || spans[copy.span].start >= time ||
            !activity_script(finder->reader, copy.span)->is_forked)
            continue;
        int rank = rank_worker(finder, &copy, time, &changed);
        const struct tree_wait *wait = activity_before(finder->reader, copy.span, 0, time).wait;
        /* An idle one waits on a pipe for its next task. */
        if (rank > best_rank && !(wait && wait->kind == WAITS_PIPE)) {
            best = copy;
            best_rank = rank;
        }
    }
    if (best.span == NO_SPAN)
        *from = changed;
    return best;
}
