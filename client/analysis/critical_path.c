#include "client/analysis/critical_path.h"

#include "client/analysis/workers.h"
#include "client/trace/run_roots.h"

#include <math.h>

enum {
    CHAIN_MAX = 256
};

/* A thread that waits for less of its time is the one that others wait for. */
#define LEAST_WAITING 0.1F
/* Processes that are awake for less between them are not taking turns. */
#define LEAST_AWAKE 0.05F

/* Where the path comes back to, from a party that only served a request. */
struct way_back {
    struct place waiter;
    int64_t since; /* the start of the wait, or of one further out if that is later */
    enum edge_kind kind;
};

/* A waiter that the walk has left at the present time. */
struct chain_link {
    struct place place;
    struct path_step step; /* what it would have been charged */
    size_t ways_back;
};

struct path_walk {
    struct place_finder finder;
    const struct tree *tree;
    struct run_roots run;
    struct wait_edges edges;
    int64_t time;
    struct place place; /* its span is NO_SPAN between two roots */
    enum edge_kind edge;
    struct text lock; /* the last that was crossed, and when the wait for it began */
    int64_t lock_since;
    ARRAY_OF(struct way_back) ways_back;
    ARRAY_OF(struct chain_link) chain;
};

struct path_walk *path_walk_new(struct activity_reader *reader, uint32_t member,
                                struct time_range *whole, struct time_range *range)
{
    struct path_walk *walk = must_calloc(1, sizeof *walk);

    walk->tree = reader->tree;
    walk->finder = (struct place_finder){reader, .threads.tree = reader->tree};
    walk->place.span = NO_SPAN;
    if (walk->tree->spans.count) {
        walk->run = run_roots_choose(walk->tree, member, activity_states(reader)->count > 0);
        edges_find(walk->tree, &walk->edges);
    }
    *whole = walk->run.range;
    /* The tree lacks what happened outside its scope. */
    if (walk->tree->spans.count) {
        struct time_range scope = tree_scope_range(&walk->tree->scope, walk->tree->store);
        walk->run.range = (struct time_range){clamp_i64(scope.start, whole->start, whole->end),
                                              clamp_i64(scope.end, whole->start, whole->end)};
    }
    walk->finder.follows_threads = walk->edges.count > 0;
    walk->time = walk->run.range.end;
    *range = walk->run.range;
    return walk;
}

void path_walk_free(struct path_walk *walk)
{
    if (!walk)
        return;
    place_finder_clear(&walk->finder);
    free(walk->edges.items);
    free(walk->ways_back.items);
    free(walk->chain.items);
    free(walk);
}

/* Of the moves between two steps, a crossing tells most. */
static void move(struct path_walk *walk, struct place place, enum edge_kind kind)
{
    walk->place = place;
    if (walk->edge <= EDGE_START)
        walk->edge = kind;
}

static struct chain_link *find_in_chain(const struct path_walk *walk)
{
    for (struct chain_link *link = walk->chain.items; link < walk->chain.items + walk->chain.count;
         link++)
        if (link->place.span == walk->place.span && link->place.tid == walk->place.tid)
            return link;
    return NULL;
}

/* Each waiter is left once at one time, so the walk ends whatever the evidence says. */
static bool cross(struct path_walk *walk, const struct path_step *step, struct place party,
                  enum edge_kind kind, bool comes_back)
{
    if (party.span == NO_SPAN || walk->chain.count == CHAIN_MAX || find_in_chain(walk))
        return false;
    *ARRAY_PUSH(walk->chain) = (struct chain_link){walk->place, *step, walk->ways_back.count};
    if (comes_back)
        *ARRAY_PUSH(walk->ways_back) = (struct way_back){walk->place, step->from, kind};
    if (!party.tid)
        party.avoided = tree_branch_to(walk->tree, party.span, walk->place.span);
    move(walk, party, kind);
    return true;
}

static void note_lock(struct path_walk *walk, struct text lock, int64_t since)
{
    walk->lock = lock;
    walk->lock_since = since;
}

/* Its name if it has one; or else its address, or the place of the call that waited for it. */
static struct text name_of_mutex(const struct tree *tree, uint32_t waiter)
{
    record_ref ref = tree->spans.items[waiter].ref;
    struct text fields = store_fields(tree->store, ref), name = string_field(fields, TEXT("lock"));
    struct wait_list waits =
        tree_waits(tree, waiter, tree_scope_extent(&tree->scope, tree->store, ref));

    for (; !name.length && waits.first != waits.end; waits.first++)
        if (waits.first->kind == WAITS_FUTEX)
            name = wait_details_of(tree->store, waits.first->ref).object;
    return name.length ? name : string_field(fields, TEXT("site"));
}

static void scale_awake(struct activity_slice *slice, float scale)
{
    slice->cpu *= scale;
    slice->starved *= scale;
    slice->memory *= scale;
}

/* Of processes that all slept, each waiting for the next, something else woke one. That one was in
 * a poll, and is most likely the parent of the others. NULL if nothing sets one apart. */
static const struct chain_link *first_to_wake(const struct path_walk *walk,
                                              const struct chain_link *first)
{
    const struct chain_link *best = first;
    int best_rank = -1;

    for (const struct chain_link *link = first; link < walk->chain.items + walk->chain.count;
         link++) {
        if (!link->step.slice.wait)
            continue;
        struct wait_details wait = wait_details_of(walk->tree->store, link->step.slice.wait->ref);
        int rank = wait.has_timeout ? 2 : wait.has_others;
        if (rank > best_rank ||
            (rank == best_rank &&
             tree_branch_to(walk->tree, link->place.span, best->place.span) != NO_SPAN)) {
            best = link;
            best_rank = rank;
        }
    }
    return best_rank > 0 || best != first ? best : NULL;
}

/* Processes that keep waiting for each other in turn: the one that is awake most sets the pace, and
 * between them they are awake for the sum of their shares. */
static void settle_cycle(struct path_walk *walk, struct chain_link *first, struct path_step *step)
{
    const struct chain_link *end = walk->chain.items + walk->chain.count, *busiest = first;
    int64_t from = step->from;
    float awake = 0;

    for (const struct chain_link *link = first; link < end; link++) {
        if (slice_awake(&link->step.slice) > slice_awake(&busiest->step.slice))
            busiest = link;
        awake += slice_awake(&link->step.slice);
        from = max_i64(from, link->step.from);
    }

    const struct chain_link *woken = awake < LEAST_AWAKE ? first_to_wake(walk, first) : NULL;
    busiest = woken ?: busiest;
    *step = busiest->step;
    step->from = from;
    walk->place = busiest->place;
    walk->ways_back.count = min_size(walk->ways_back.count, busiest->ways_back);

    scale_awake(&step->slice,
                slice_awake(&step->slice) > 0 ? fminf(awake, 1) / slice_awake(&step->slice) : 0);
    if (woken && step->slice.wait) {
        step->slice.why = wait_details_of(walk->tree->store, step->slice.wait->ref).has_timeout
                              ? WHY_SLEEP
                              : WHY_UNKNOWN;
        step->slice.evidence = EVIDENCE_INFERRED;
        step->slice.wait = NULL;
    }
    if (step->slice.wait && step->slice.wait->is_inferred)
        step->slice.why = WHY_UNKNOWN;
}

static void blame_exactly(struct path_step *step, enum cause_why why)
{
    step->slice = (struct activity_slice){step->slice.from, .why = why, .evidence = EVIDENCE_EXACT,
                                          .measured_cpus = -1, .state = NO_SPAN};
}

/* Each of the functions that follow either moves the walk and returns true, or cuts the step short
 * where it may have to move. */

static bool follow_edge(struct path_walk *walk, struct path_step *step)
{
    const struct wait_edge *edge = edge_at(&walk->edges, step->span, walk->time);
    enum edge_kind kind = edge && edge->kind != EDGE_COLLECTIVE
                              ? edge->kind
                              : edge_awaited_by(walk->tree, step->span);

    if (kind != EDGE_NONE)
        blame_exactly(step, kind == EDGE_MUTEX ? WHY_LOCK : WHY_MESSAGE);
    if (!edge)
        return false;
    if (edge->time < walk->time) {
        step->from = max_i64(step->from, edge->time);
        return false;
    }
    step->from = max_i64(step->from, step->slice.from);
    if (edge->kind == EDGE_MUTEX)
        note_lock(walk, name_of_mutex(walk->tree, step->span),
                  walk->tree->spans.items[step->span].start);
    return cross(walk, step, place_of_thread(&walk->finder, edge->other, walk->time), edge->kind,
                 !tree_is_same_trace(walk->tree, step->span, edge->other));
}

static bool follow_wake_up(struct path_walk *walk, struct path_step *step)
{
    const struct tree_wait *wait = step->slice.wait;
    bool is_bystander;

    if (!step->slice.is_blocked ||
        (step->woken = place_woken(&walk->finder, &walk->place, walk->time)) == NO_SPAN)
        return false;

    struct place party =
        place_of_waker(&walk->finder, step->woken, step->span, walk->time, &is_bystander);
    if (party.span != NO_SPAN && wait && wait->kind == WAITS_LOCK)
        note_lock(walk, wait_details_of(walk->tree->store, wait->ref).object, step->from);
    return cross(walk, step, party, EDGE_WAKE_UP,
                 is_bystander || (wait && wait->kind != WAITS_PIPE && wait->kind != WAITS_CHILD));
}

/* What a pipe's writer or a lock's one-time holder did before the wait began held up the waiter
 * too. What a server did before the request came did not. */
static bool follow_party(struct path_walk *walk, struct path_step *step)
{
    const struct tree_wait *wait = step->slice.wait;

    if (!wait || wait->other == NO_SPAN || wait->share < LEAST_WAITING)
        return false;

    const struct tree_span *other = &walk->tree->spans.items[wait->other];
    if (other->end < walk->time) {
        step->from = max_i64(step->from, other->end);
        return false;
    }
    if (other->start >= walk->time)
        return false;

    enum edge_kind kind = wait->kind == WAITS_PIPE    ? EDGE_PIPE
                          : wait->kind == WAITS_LOCK  ? EDGE_LOCK
                          : wait->kind == WAITS_CHILD ? EDGE_CHILD
                                                      : EDGE_SOCKET;
    bool lives_on =
        other->end - tree_shift(walk->tree, wait->other) - wait->range.end > SAMPLED_END_ERROR;
    struct chain_link *link = find_in_chain(walk);
    if (link) {
        settle_cycle(walk, link, step);
        return false;
    }
    if (kind == EDGE_LOCK)
        note_lock(walk, wait_details_of(walk->tree->store, wait->ref).object, step->from);
    return cross(walk, step, place_in(wait->other), kind,
                 kind == EDGE_SOCKET || (kind == EDGE_LOCK && lives_on));
}

/* As with a child, what a thread had done before the wait for it began counts too. */
static bool follow_work(struct path_walk *walk, struct path_step *step, struct awaited_work work)
{
    int64_t earliest =
        walk->ways_back.count ? ARRAY_LAST(walk->ways_back).since : walk->run.range.start;

    if (work.range.end < walk->time) {
        step->from = max_i64(step->from, work.range.end);
        return false;
    }
    if (!cross(walk, step, work.place, EDGE_MUTEX, true))
        return false;
    ARRAY_LAST(walk->ways_back).since = max_i64(work.range.start, earliest);
    return true;
}

/* A wait that tells only that some other thread or copy of the process is at work: in a futex, or
 * in a server's main loop while it has a request. */
static bool follow_other_thread(struct path_walk *walk, struct path_step *step)
{
    const struct tree_wait *wait = step->slice.wait;
    const struct way_back *way = walk->ways_back.count ? &ARRAY_LAST(walk->ways_back) : NULL;

    if (!wait || wait->other != NO_SPAN)
        return false;

    bool is_idle = wait_is_for_thread(wait);
    if (wait->kind == WAITS_SOCKET || wait->kind == WAITS_PIPE) {
        int32_t holder = wait_details_of(walk->tree->store, wait->ref).holder_pid;
        is_idle = holder == store_origin(walk->tree->store, wait->ref)->pid ||
                  (!holder && way && way->kind == EDGE_SOCKET);
    }
    if (!is_idle && !wait_is_polling(wait))
        return false;

    struct place worker = NOWHERE;
    float cpus = 1;
    if (wait->kind == WAITS_FUTEX)
        worker = place_of_copy(&walk->finder, step->span, walk->time, &step->from);
    if (worker.span == NO_SPAN && (wait_is_for_thread(wait) || !is_idle)) {
        struct awaited_work work = place_of_awaited(&walk->finder, &walk->place, wait, walk->time);
        if (work.place.span != NO_SPAN)
            return follow_work(walk, step, work);
        if (!is_idle)
            return false;
    }
    if (worker.span == NO_SPAN)
        worker = place_of_worker(&walk->finder, &walk->place, walk->time, &step->from, &cpus);
    if (cross(walk, step, worker, EDGE_MUTEX, true))
        return true;
    /* The process's totals may say that its threads worked, but they did so at another time. */
    if (walk->time - step->from > SAMPLED_END_ERROR)
        step->slice.cpu = fminf(step->slice.cpu, wait->cpu + cpus);
    /* A party that slept through the request explains nothing, so its client's wait stands. */
    if (way && way->kind == EDGE_SOCKET && walk->chain.count &&
        step->slice.from < way->since - SAMPLED_END_ERROR) {
        const struct chain_link *client = walk->chain.items;
        int64_t from = max_i64(step->from, client->step.from);
        *step = client->step;
        step->from = from;
        walk->place = client->place;
        walk->ways_back.count = min_size(walk->ways_back.count, client->ways_back);
    }
    return false;
}

/* No wait was seen, because the pipeline was short or was not watched. */
static bool follow_busy_stage(struct path_walk *walk, struct path_step *step)
{
    if (step->slice.wait || step->slice.state != NO_SPAN || step->slice.measured_cpus < 0 ||
        slice_awake(&step->slice) >= 0.5)
        return false;

    struct place stage = place_of_busy_stage(&walk->finder, step->span, walk->time);
    if (stage.span == NO_SPAN)
        return false;

    int64_t end = walk->tree->spans.items[stage.span].end;
    if (end >= walk->time)
        return cross(walk, step, stage, EDGE_PIPE, false);
    /* A stage that went on for long by itself may never have waited. */
    if (walk->time - end < JUST_ENDED)
        step->from = max_i64(step->from, end);
    return false;
}

static bool follow_job(struct path_walk *walk, struct path_step *step, bool *has_job)
{
    const struct tree_span *spans = walk->tree->spans.items;
    uint32_t job = walk->place.tid ? NO_SPAN : tree_awaited(walk->tree, step->span, walk->time);

    *has_job = job != NO_SPAN && spans[job].end > spans[step->span].start;
    if (*has_job && spans[job].end >= walk->time)
        return *has_job = cross(walk, step, place_in(job), EDGE_CHILD, false);
    if (*has_job)
        step->from = max_i64(step->from, spans[job].end);
    return false;
}

/* In the middle of a futex, the walk has come from another child, and so stays with the children.
 */
static bool is_of_bystander(struct path_walk *walk, const struct path_step *step, uint32_t child)
{
    const struct tree_wait *wait = step->slice.wait;

    return wait && wait->kind == WAITS_FUTEX && !walk->place.tid &&
           wait->range.end - (walk->time - tree_shift(walk->tree, step->span)) < JUST_ENDED &&
           place_is_bystanders(&walk->finder, child, wait);
}

/* Returns false once `step` is the next one. */
static bool look_further(struct path_walk *walk, struct path_step *step)
{
    const struct tree_span *spans = walk->tree->spans.items;
    struct place *place = &walk->place;
    int64_t start = place_start(&walk->finder, place, walk->time);
    bool has_job;

    if (start >= walk->time) {
        move(walk, place_above(&walk->finder, place, walk->time), EDGE_START);
        return true;
    }
    *step =
        (struct path_step){max_i64(start, walk->ways_back.count ? ARRAY_LAST(walk->ways_back).since
                                                                : walk->run.range.start),
                           walk->time, place->span, place->is_between, .woken = NO_SPAN};
    step->thread = place_thread(walk->tree, place);
    step->slice = activity_before(walk->finder.reader, place->span, step->thread, walk->time);
    step->thread = step->thread ?: thread_key(tree_origin(walk->tree, place->span));
    if (follow_job(walk, step, &has_job))
        return true;

    uint32_t child = has_job ? NO_SPAN
                             : place_child(&walk->finder, place, walk->time,
                                           max_i64(step->from, step->slice.from - JUST_ENDED));
    if (child != NO_SPAN && is_of_bystander(walk, step, child))
        child = NO_SPAN;

    int64_t child_end = child == NO_SPAN ? TIME_EARLIEST : spans[child].end;
    if (child_end >= walk->time) {
        move(walk, place_in(child), EDGE_CHILD);
        return true;
    }
    step->from = max_i64(step->from, child_end);
    if (!place->is_between && follow_edge(walk, step))
        return true;
    step->from = max_i64(step->from, step->slice.from);
    return follow_wake_up(walk, step) || follow_busy_stage(walk, step) ||
           (walk->time - child_end > JUST_ENDED &&
            (follow_other_thread(walk, step) || follow_party(walk, step)));
}

/* Returns false if `step` is a gap before the root that the walk has left. */
static bool enter_root(struct path_walk *walk, struct path_step *step)
{
    uint32_t root = run_root_before(&walk->run, walk->tree, walk->time);
    int64_t end = walk->tree->spans.items[root].end;

    if (walk->run.is_thread) {
        move(walk, place_between(walk->tree, root, walk->run.range.start), EDGE_CHILD);
    } else if (end >= walk->time) {
        move(walk, place_in(root), EDGE_CHILD);
    } else {
        *step = (struct path_step){
            end, walk->time, root, true, .slice.state = NO_SPAN, .woken = NO_SPAN};
        return false;
    }
    return true;
}

/* The totals of a process tell of its self time only. The walk may be in it at other times, too. */
static void keep_to_totals(struct path_step *step)
{
    float awake = slice_awake(&step->slice) * (float)(step->to - step->from);

    if (step->slice.most_awake > 0 && awake > step->slice.most_awake) {
        scale_awake(&step->slice, step->slice.most_awake / 2 / awake);
        step->slice.evidence = EVIDENCE_INFERRED;
    }
}

bool path_walk_next(struct path_walk *walk, struct path_step *step)
{
    if (walk->time <= walk->run.range.start)
        return false;
    while (walk->ways_back.count && ARRAY_LAST(walk->ways_back).since >= walk->time) {
        const struct way_back *way = &walk->ways_back.items[--walk->ways_back.count];
        move(walk, way->waiter, way->kind);
    }
    walk->chain.count = 0;
    for (bool goes_on = true; goes_on;) {
        if (walk->place.span == NO_SPAN && walk->ways_back.count)
            walk->place = walk->ways_back.items[--walk->ways_back.count].waiter;
        goes_on = walk->place.span == NO_SPAN ? enter_root(walk, step) : look_further(walk, step);
    }
    keep_to_totals(step);
    if (step->from + (step->to - step->from) / 2 >= walk->lock_since)
        step->held_up = walk->lock;
    if (step->is_between && step->slice.state != NO_SPAN)
        step->span = step->slice.state;
    step->edge = walk->time == walk->run.range.end ? EDGE_NONE : walk->edge;
    walk->edge = EDGE_NONE;
    walk->time = step->from;
    return true;
}
