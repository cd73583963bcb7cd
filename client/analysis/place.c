#include "client/analysis/place.h"

#include "client/base/bisect.h"
#include "client/trace/parties.h"

void place_finder_clear(struct place_finder *finder)
{
    for (uint32_t id = 0; id < table_limit(&finder->earliest); id++)
        free(*(int64_t **)table_value(&finder->earliest, id));
    table_clear(&finder->earliest);
    thread_map_clear(&finder->threads);
}

static struct place place_from_below(uint32_t span)
{
    return (struct place){.span = span};
}

static int32_t tid_of(const struct tree *tree, uint32_t span)
{
    return tree_origin(tree, span)->tid ?: tree_origin(tree, span)->pid;
}

struct place place_between(const struct tree *tree, uint32_t span, int64_t birth)
{
    /* A thread that has no id is still followed. */
    return (struct place){span, tid_of(tree, span) ?: -1, .is_between = true, .birth = birth};
}

uint64_t place_thread(const struct tree *tree, const struct place *place)
{
    const struct store_origin *origin = tree_origin(tree, place->span);

    if (place->is_between || (!place->tid && thread_key(origin) != process_key(origin)))
        return thread_key(origin);
    return place->tid ? key_on_host(origin->host, place->tid) : 0;
}

/* Without a process's span, a thread is known as far back as it has markers or states. */
static bool is_known_before(struct place_finder *finder, uint32_t span, int64_t time)
{
    uint64_t thread = thread_key(tree_origin(finder->reader->tree, span));

    return span_index_before(activity_states(finder->reader), thread, time) ||
           thread_root_before(&finder->threads, thread, time) != NO_SPAN;
}

int64_t place_start(struct place_finder *finder, const struct place *place, int64_t time)
{
    if (!place->tid)
        return finder->reader->tree->spans.items[place->span].start;
    if (place->is_between && place->birth == TIME_MIN &&
        !is_known_before(finder, place->span, time))
        return time;
    return place->birth;
}

struct place place_beside(struct place_finder *finder, uint32_t process, int32_t tid, int64_t time)
{
    const struct tree *tree = finder->reader->tree;
    uint64_t thread = key_on_host(tree_origin(tree, process)->host, tid);
    int64_t birth = thread_life(&finder->threads, thread).start;
    uint32_t root = thread_root_before(&finder->threads, thread, time);

    birth = birth == TIME_MAX ? time : wrapping_add(birth, tree_shift(tree, process));
    if (root != NO_SPAN)
        birth = min_i64(birth, tree->spans.items[root].start);
    return (struct place){process, tid, .birth = max_i64(birth, tree->spans.items[process].start)};
}

/* The place of the span's thread within the span of its process, if there is one. */
static struct place place_in_process(struct place_finder *finder, uint32_t span, int64_t time)
{
    const struct tree *tree = finder->reader->tree;
    const struct store_origin *origin = tree_origin(tree, span);
    int64_t recorded = wrapping_sub(time, tree_shift(tree, span)) - 1;
    bool is_first = thread_key(origin) == process_key(origin);
    uint32_t process = (is_first ? party_at : tree_process_at)(tree, process_key(origin), recorded);

    if (!tree_span_covers(tree, process, time))
        return NOWHERE;

    struct place place =
        is_first ? place_in(process) : place_beside(finder, process, origin->tid, time);
    return place_start(finder, &place, time) < time ? place : place_in(process);
}

struct place place_of_thread(struct place_finder *finder, uint32_t span, int64_t time)
{
    const struct tree *tree = finder->reader->tree;
    const struct tree_span *own = &tree->spans.items[span];

    if (!store_is_marker(tree->store, own->ref) && tree_span_covers(tree, span, time))
        return place_in(span);

    uint32_t root = thread_root_before(&finder->threads, thread_key(tree_origin(tree, span)), time);
    struct place place =
        tree_span_covers(tree, root, time) ? place_in(root) : place_in_process(finder, span, time);
    if (place.span != NO_SPAN)
        return place;
    if (tree_span_covers(tree, span, time))
        return place_in(span);
    if (root != NO_SPAN)
        return place_between(tree, span, TIME_MIN);
    return tree_span_covers(tree, own->parent, time) ? place_from_below(own->parent) : NOWHERE;
}

static int32_t waker_of(const struct tree *tree, uint32_t state)
{
    return (int32_t)number_field(store_fields(tree->store, tree->spans.items[state].ref),
                                 TEXT("waker"));
}

uint32_t place_woken(struct place_finder *finder, const struct place *place, int64_t time)
{
    const struct tree *tree = finder->reader->tree;
    const struct span_index *states = activity_states(finder->reader);
    const struct store_origin *origin = tree_origin(tree, place->span);
    const struct indexed_span *woken =
        span_index_from(states, place_thread(tree, place) ?: thread_key(origin),
                        wrapping_sub(time, tree_shift(tree, place->span)));

    return woken && waker_of(tree, woken->span) ? woken->span : NO_SPAN;
}

struct place place_of_waker(struct place_finder *finder, uint32_t woken, uint32_t waiter,
                            int64_t time, bool *is_bystander)
{
    const struct tree *tree = finder->reader->tree;
    const struct indexed_span *state =
        span_index_before(activity_states(finder->reader),
                          key_on_host(tree_origin(tree, woken)->host, waker_of(tree, woken)),
                          tree->spans.items[woken].start + 1);

    *is_bystander = false;
    if (!state)
        return NOWHERE;

    uint32_t waker = state->span;
    struct place place = place_in_process(finder, waker, time);
    if (place.span != NO_SPAN)
        return !store_trace(tree->store, tree->spans.items[waiter].ref).length ||
                       tree_is_same_trace(tree, place.span, waiter)
                   ? place
                   : NOWHERE;
    if (tree->has_programs || !is_known_before(finder, waker, time))
        return NOWHERE;
    *is_bystander =
        kernel_life_of(&finder->threads, process_key(tree_origin(tree, waker)), time) == NO_SPAN;
    return place_between(tree, waker, TIME_MIN);
}

static struct place place_above_thread(struct place_finder *finder, const struct place *place,
                                       int64_t time)
{
    const struct tree *tree = finder->reader->tree;
    const struct tree_span *own = &tree->spans.items[place->span];
    uint32_t woken = place_woken(finder, place, time);
    bool is_bystander;

    if (!place->is_between)
        return place_from_below(place->span);
    if (woken != NO_SPAN) {
        struct place parent = place_of_waker(finder, woken, place->span, time, &is_bystander);
        parent.is_from_above = parent.is_between;
        return parent;
    }
    return store_is_marker(tree->store, own->ref) ? place_from_below(own->parent) : NOWHERE;
}

struct place place_above(struct place_finder *finder, const struct place *place, int64_t time)
{
    const struct tree *tree = finder->reader->tree;
    const struct tree_span *own = &tree->spans.items[place->span];
    bool is_marker = store_is_marker(tree->store, own->ref);

    if (place->tid)
        return place_above_thread(finder, place, time);
    if (own->parent == NO_SPAN && is_uprobe(tree->store, own->ref))
        return place_between(tree, place->span, TIME_MIN);
    if (is_marker && own->parent != NO_SPAN &&
        tree_is_same_process(tree, place->span, own->parent)) {
        bool is_beside =
            own->is_background && tid_of(tree, place->span) != tid_of(tree, own->parent);
        return is_beside ? place_beside(finder, own->parent, tid_of(tree, place->span), time)
                         : place_from_below(own->parent);
    }
    if (is_marker && finder->follows_threads && is_known_before(finder, place->span, time))
        return place_between(tree, place->span, TIME_MIN);
    return place_from_below(own->parent);
}

/* A sampled program is seen to start early and to end late, so it may seem to overlap the one
 * before or after it. Counts the first child that has not `ended` if it may be such a one, and is
 * nearer in time than the last that has. */
static size_t count_late_end(struct place_finder *finder, uint32_t parent, size_t ended,
                             int64_t time)
{
    const struct tree_span *spans = finder->reader->tree->spans.items;
    struct span_list children = tree_children(finder->reader->tree, parent);
    bool is_sampled = activity_script(finder->reader, parent)->is_sampled;
    size_t last = ended;

    while (last > 0 && spans[children.items[last - 1]].is_background &&
           time - spans[children.items[last - 1]].end < SAMPLED_END_ERROR)
        last--;

    int64_t gap = last ? time - spans[children.items[last - 1]].end : TIME_MAX;
    for (size_t i = ended; i < children.count; i++) {
        const struct tree_span *child = &spans[children.items[i]];
        if (child->end - time > min_i64(gap, SAMPLED_END_ERROR) ||
            !(is_sampled || activity_script(finder->reader, children.items[i])->is_sampled))
            break;
        if (child->start < time && !child->is_background)
            return i + 1;
    }
    return ended;
}

/* How many children there are up to the last in the foreground that starts before `time`. */
static size_t count_started(struct place_finder *finder, uint32_t span, int64_t time)
{
    const struct tree *tree = finder->reader->tree;
    struct span_list children = tree_children(tree, span);
    bool added;

    if (children.count < 16 || time >= tree->spans.items[span].end)
        return children.count;
    finder->earliest.value_size = sizeof(int64_t *);

    /* For each child, the earliest start of those from it on. */
    int64_t **earliest =
        table_value(&finder->earliest, table_add(&finder->earliest, KEY_OF(span), &added));
    if (added) {
        *earliest = must_calloc(children.count, sizeof **earliest);
        int64_t start = TIME_MAX;
        for (size_t i = children.count; i-- > 0; (*earliest)[i] = start)
            if (!tree->spans.items[children.items[i]].is_background)
                start = min_i64(start, tree->spans.items[children.items[i]].start);
    }
    return COUNT_LEADING(children.count, i, (*earliest)[i] < time);
}

static uint32_t last_child_among(const struct tree *tree, struct span_list children, size_t count,
                                 int64_t time, int64_t limit, uint32_t avoided)
{
    while (count-- > 0) {
        const struct tree_span *child = &tree->spans.items[children.items[count]];
        if (child->end <= limit)
            break;
        if (!child->is_background && child->start < time && children.items[count] != avoided)
            return children.items[count];
    }
    return NO_SPAN;
}

/* The walk goes back in small steps, so the answer is mostly the last one or just below it. */
static size_t count_ended(struct place_finder *finder, uint32_t span, struct span_list children,
                          int64_t time)
{
    const struct tree_span *spans = finder->reader->tree->spans.items;
    uint32_t *last = &finder->ended[span % COUNT_OF(finder->ended)];

    for (uint32_t count = *last; count > 0 && count < children.count && *last - count < 4; count--)
        if (spans[children.items[count - 1]].end <= time && time < spans[children.items[count]].end)
            return *last = count;

    size_t ended = COUNT_LEADING(children.count, i, spans[children.items[i]].end <= time);
    if (children.count > 16)
        *last = ended;
    return ended;
}

uint32_t place_child(struct place_finder *finder, const struct place *place, int64_t time,
                     int64_t limit)
{
    const struct tree *tree = finder->reader->tree;
    const struct tree_span *spans = tree->spans.items;

    if (place->tid) {
        uint32_t root = thread_root_before(&finder->threads, place_thread(tree, place), time);
        return root != NO_SPAN && spans[root].end > limit ? root : NO_SPAN;
    }

    struct span_list children = tree_children(tree, place->span);
    if (children.count == 0)
        return NO_SPAN;

    uint32_t avoided = place->is_from_above ? place->avoided : NO_SPAN;
    /* By the error of a clock or of an inferred end, a child may seem to outlast its parent. */
    if (place->is_from_above || time >= spans[place->span].end) {
        uint32_t child = last_child_among(tree, children, count_started(finder, place->span, time),
                                          time, limit, NO_SPAN);
        if (child != avoided || child == NO_SPAN)
            return child;
    }

    size_t ended = count_ended(finder, place->span, children, time);
    if (tree->has_programs && !place->is_from_above)
        ended = count_late_end(finder, place->span, ended, time);
    return last_child_among(tree, children, ended, time, limit, avoided);
}

struct place place_of_busy_stage(struct place_finder *finder, uint32_t span, int64_t time)
{
    const struct tree *tree = finder->reader->tree;
    const struct tree_span *spans = tree->spans.items;
    uint32_t pipeline = spans[span].parent;
    int64_t own = activity_script(finder->reader, span)->cpu;
    int64_t most =
        max_i64(4 * clamp_i64(own, 0, TIME_LATEST / 4), (spans[span].end - spans[span].start) / 10);
    struct place best = NOWHERE;

    if (own < 0 || pipeline == NO_SPAN || !activity_script(finder->reader, pipeline)->is_pipeline ||
        tree_waits(tree, span,
                   (struct time_range){spans[span].start - tree_shift(tree, span),
                                       spans[span].end - tree_shift(tree, span)})
            .first)
        return best;

    struct span_list stages = tree_children(tree, pipeline);
    for (size_t i = 0; i < min_size(stages.count, WORKERS_MAX); i++) {
        int64_t cpu = activity_script(finder->reader, stages.items[i])->cpu;
        if (cpu > most && spans[stages.items[i]].start < time) {
            best = place_in(stages.items[i]);
            most = cpu;
        }
    }
    return best;
}
