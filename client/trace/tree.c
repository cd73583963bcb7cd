#include "client/trace/tree.h"

#include "client/base/bisect.h"
#include "client/trace/script.h"
#include "client/trace/wait.h"

enum {
    STEP_SPANS = 8192,
    PREFETCH_SPANS = 16,
};

struct awaited_job {
    uint32_t span, awaited;
};

struct time_range tree_scope_range(const struct tree_scope *scope, const struct store *store)
{
    struct time_range range = NO_RANGE;

    for (size_t host = 0; host < store->host_names.count; host++)
        range = range_union(range, scope->hosts[host].range);
    return range;
}

void tree_begin(struct tree *tree, const struct store *store, struct tree_scope scope)
{
    /* A child from any time may have to be moved into the range. */
    bool may_move = store->host_names.count > 1 && store->has_unbounded_spans;

    *tree = (struct tree){
        .store = store,
        .scope = scope,
        .scan = store_scan_all(store, may_move ? ALL_TIME : tree_scope_range(&scope, store)),
        .oldest = store->first,
    };
}

void tree_clear(struct tree *tree)
{
    free(tree->scope.hosts);
    free(tree->spans.items);
    free(tree->top_down);
    free(tree->children);
    free(tree->first_child);
    free(tree->jobs.items);
    free(tree->waits.items);
    free(tree->by_id);
    *tree = (struct tree){0};
}

static void collect(void *context, record_ref ref)
{
    struct tree *tree = context;
    const struct store *store = tree->store;
    const struct tree_scope *scope = &tree->scope;

    if (store_record(store, ref)->type != EVENT_SPAN ||
        (scope->skips_system && store_traits(store, ref)->is_system) ||
        (scope->trace_of &&
         !text_equal(store_trace(store, ref), store_trace(store, scope->trace_of))))
        return;

    struct time_range extent = tree_scope_extent(scope, store, ref);
    if (is_wait(store, ref))
        *ARRAY_PUSH(tree->waits) = (struct tree_wait){.range = extent, .ref = ref};
    else if (!store_record(store, ref)->is_state && ranges_meet(extent, tree->scan.range))
        *ARRAY_PUSH(tree->spans) = (struct tree_span){extent.start, extent.end, .ref = ref};
}

static inline uint64_t parent_id_of(const struct tree *tree, uint32_t span)
{
    return store_parent_id(tree->store, tree->spans.items[span].ref);
}

/*
 * The index by id is an open-addressed array, because a hash_table would take four times the memory
 * and miss the cache at each link. Under `id_mask` a slot has a span's number plus 1, or 0 if it is
 * free; above that it has part of the id's hash.
 */
static uint32_t *home_slot(const struct tree *tree, uint64_t id)
{
    return &tree->by_id[hash_of_id(id) >> 32 & tree->id_mask];
}

static uint32_t hash_part(const struct tree *tree, uint64_t id)
{
    return (uint32_t)hash_of_id(id) & ~tree->id_mask;
}

/* The slot that has the id, or else the free one where it belongs. */
static uint32_t *slot_for(const struct tree *tree, uint64_t id)
{
    for (uint32_t at = home_slot(tree, id) - tree->by_id;; at++) {
        uint32_t *slot = &tree->by_id[at & tree->id_mask];
        if (!*slot || ((*slot & ~tree->id_mask) == hash_part(tree, id) &&
                       tree_id(tree, (*slot & tree->id_mask) - 1) == id))
            return slot;
    }
}

static uint32_t find_span(const struct tree *tree, uint64_t id)
{
    return id ? ((*slot_for(tree, id) & tree->id_mask) - 1) & NO_SPAN : NO_SPAN;
}

static void index_id(struct tree *tree, uint32_t span)
{
    uint64_t id = tree_id(tree, span);

    if (span + PREFETCH_SPANS < tree->spans.count)
        __builtin_prefetch(home_slot(tree, tree_id(tree, span + PREFETCH_SPANS)));
    *slot_for(tree, id) = hash_part(tree, id) | (span + 1);
}

static void link_jobs(struct tree *tree, uint32_t span, struct text waited)
{
    char *ids = text_dup(waited), *at = ids;

    for (uint64_t id; (id = strtoull(at, &at, 16));) {
        struct awaited_job wait = {span, find_span(tree, id)};
        if (wait.awaited != NO_SPAN)
            *ARRAY_PUSH(tree->jobs) = wait;
    }
    tree->spans.items[span].has_waited = true;
    free(ids);
}

static void link_span(struct tree *tree, uint32_t span)
{
    struct tree_span *own = &tree->spans.items[span];
    uint64_t key = store_fields_key(tree->store, own->ref);
    uint64_t *plain = &tree->plain_fields[key % COUNT_OF(tree->plain_fields)];

    if (span + PREFETCH_SPANS < tree->spans.count)
        __builtin_prefetch(home_slot(tree, parent_id_of(tree, span + PREFETCH_SPANS)));
    own->parent = find_span(tree, parent_id_of(tree, span));
    tree->has_programs |= store_traits(tree->store, own->ref)->is_process;
    if (*plain == key || !store_traits(tree->store, own->ref)->is_script)
        return;

    struct script_span script = script_span_of(tree->store, own->ref);
    own->is_background = script.is_background;
    if (script.waited.length)
        link_jobs(tree, span, script.waited);
    else if (!script.is_background)
        *plain = key;
}

/* A waiter is a thread, by its host and id. Or it is a span, by its number: a shell may make one
 * with its own pid for a child. */
static uint64_t thread_of(const struct tree *tree, record_ref ref)
{
    const struct store_origin *origin = store_origin(tree->store, ref);

    return ((uint64_t)origin->host + 1) << 32 | (uint32_t)(origin->tid ?: origin->pid);
}

static int by_waiter(const void *left, const void *right)
{
    const struct tree_wait *a = left, *b = right;

    return ORDER(a->waiter, b->waiter) ?: ORDER(a->range.start, b->range.start);
}

static void link_waits(struct tree *tree)
{
    for (size_t i = 0; i < tree->waits.count; i++) {
        struct tree_wait *wait = &tree->waits.items[i];
        const struct store_origin *origin = store_origin(tree->store, wait->ref);
        uint32_t span = find_span(tree, store_parent_id(tree->store, wait->ref));
        bool is_proxy = span != NO_SPAN && origin->tid == origin->pid &&
                        store_origin(tree->store, tree->spans.items[span].ref)->pid != origin->pid;
        wait->waiter = is_proxy ? span : thread_of(tree, wait->ref);
    }
    ARRAY_SORT(tree->waits, by_waiter);
}

static struct wait_list waits_of(const struct tree *tree, uint64_t waiter, struct time_range range)
{
    const struct tree_wait *waits = tree->waits.items;
    size_t first = COUNT_LEADING(tree->waits.count, i,
                                 waits[i].waiter < waiter || (waits[i].waiter == waiter &&
                                                              waits[i].range.end <= range.start));
    size_t end = first;

    while (end < tree->waits.count && waits[end].waiter == waiter &&
           waits[end].range.start < range.end)
        end++;
    return end > first ? (struct wait_list){waits + first, waits + end} : (struct wait_list){0};
}

struct wait_list tree_waits(const struct tree *tree, uint32_t span, struct time_range range)
{
    struct wait_list waits = waits_of(tree, span, range);

    return waits.first ? waits
                       : waits_of(tree, thread_of(tree, tree->spans.items[span].ref), range);
}

/* Ids are their producers' choice, so a span may claim to be its own ancestor. The lowest id of
 * such a cycle becomes a root. Until it is filled, `top_down` says whence each span was reached. */
static void break_cycle(struct tree *tree, uint32_t first)
{
    struct tree_span *spans = tree->spans.items;
    uint32_t *reached_from = tree->top_down, at = first;

    for (; at != NO_SPAN && !reached_from[at]; at = spans[at].parent)
        reached_from[at] = first + 1;
    if (at == NO_SPAN || reached_from[at] != first + 1)
        return;

    uint32_t lowest = at;
    for (uint32_t member = spans[at].parent; member != at; member = spans[member].parent)
        lowest = tree_id(tree, member) < tree_id(tree, lowest) ? member : lowest;
    spans[lowest].parent = NO_SPAN;
}

/* The next three passes are a counting sort by parent. This is where a span's siblings go next. */
static uint32_t *sibling_place(const struct tree *tree, uint32_t span)
{
    return &tree->first_child[((tree->spans.items[span].parent + 1) & NO_SPAN) + 1];
}

static void count_sibling(struct tree *tree, uint32_t span)
{
    sibling_place(tree, span)[1]++;
}

static void sum_counts(struct tree *tree, uint32_t span)
{
    tree->first_child[span + 2] += tree->first_child[span + 1];
}

static void place_sibling(struct tree *tree, uint32_t span)
{
    tree->children[(*sibling_place(tree, span))++] = span;
}

static bool is_bounded(const struct tree *tree, const struct tree_span *span)
{
    struct clock_tag tag = store_clock(tree->store, span->ref);

    return clock_tag_is_bounded(&tag);
}

static int64_t shift_into_parent(const struct tree *tree, const struct tree_span *span)
{
    const struct tree_span *parent = &tree->spans.items[span->parent];

    if (store_origin(tree->store, span->ref)->host == store_origin(tree->store, parent->ref)->host)
        return tree_shift(tree, span->parent);
    if (span->is_background || span->end - span->start > parent->end - parent->start ||
        (is_bounded(tree, span) && is_bounded(tree, parent)))
        return 0;
    return span->start < parent->start ? parent->start - span->start
                                       : min_i64(0, parent->end - span->end);
}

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
        struct wait_details details = wait_details_of(tree->store, wait->ref);
        if (details.kind == WAITS_STARVED)
            busy += details.share * (double)wait_overlap(wait, life);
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

/* A shell says which of its children are in the background. For a program it must be inferred. */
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
    return is_program && has_worked_beside(tree, child->parent, child);
}

/* Private hosts share a machine. A script may send its spans to one of them, while the host of its
 * parent sees the same commands as programs. */
static bool goes_on_elsewhere(const struct tree *tree, uint32_t span)
{
    struct span_list children = tree_children(tree, span);
    const struct store_origin *own = store_origin(tree->store, tree->spans.items[span].ref);

    for (uint32_t i = 0; i < children.count; i++) {
        const struct store_origin *child =
            store_origin(tree->store, tree->spans.items[children.items[i]].ref);
        if (child->pid == own->pid && child->host != own->host &&
            source_traits(child->source)->is_script && source_traits(own->source)->is_script)
            return true;
    }
    return false;
}

/* Ids decide a tie, so that the order in which spans came makes no difference. */
static int by_end(const void *left, const void *right, void *context)
{
    const struct tree *tree = context;
    uint32_t first = *(const uint32_t *)left, second = *(const uint32_t *)right;
    const struct tree_span *a = &tree->spans.items[first], *b = &tree->spans.items[second];

    return ORDER(a->end, b->end) ?: ORDER(b->start, a->start) ?: ORDER(tree_id(tree, first), tree_id(tree, second));
}

/* Gives the children their final times and order, and stacks them at the end of `top_down`. */
static void stack_children(struct tree *tree, uint32_t parent)
{
    struct span_list children = tree_children(tree, parent);
    bool may_move = parent != NO_SPAN && tree->store->host_names.count > 1, is_sorted = true;
    bool has_repeats = may_move && tree->has_programs &&
                       (tree->spans.items[parent].is_repeat || goes_on_elsewhere(tree, parent));

    for (uint32_t i = 0; i < children.count; i++) {
        struct tree_span *child = &tree->spans.items[children.items[i]];
        int64_t shift = may_move ? shift_into_parent(tree, child) : 0;
        child->start = time_clamp(wrapping_add(child->start, shift));
        child->end = clamp_i64(wrapping_add(child->end, shift), child->start, TIME_LATEST);
        child->is_repeat = has_repeats && store_is_program(tree->store, child->ref) &&
                           store_origin(tree->store, child->ref)->host ==
                               store_origin(tree->store, tree->spans.items[parent].ref)->host;
        if (tree->has_programs && parent != NO_SPAN)
            child->is_background |= child->is_repeat || is_left_running(tree, children.items[i]);
        is_sorted &= i == 0 || by_end(&children.items[i - 1], &children.items[i], tree) <= 0;
    }
    if (!is_sorted)
        qsort_r((void *)children.items, children.count, sizeof *children.items, by_end, tree);
    for (uint32_t i = 0; i < children.count; i++)
        tree->top_down[tree->spans.count - ++tree->stacked] = children.items[i];
}

static void list_top_down(struct tree *tree, uint32_t place)
{
    if (place == 0)
        stack_children(tree, NO_SPAN);
    tree->top_down[place] = tree->top_down[tree->spans.count - tree->stacked--];
    stack_children(tree, tree->top_down[place]);
}

/* Each is called with every number below that of the spans, before the next one is. */
static void (*const passes[])(struct tree *tree, uint32_t number) = {
    index_id, link_span, break_cycle, count_sibling, sum_counts, place_sibling, list_top_down,
};

static void make_room(struct tree *tree)
{
    size_t count = tree->spans.count;

    while (tree->id_mask <= count + count / 2)
        tree->id_mask = 2 * tree->id_mask + 1;
    tree->by_id = must_calloc((size_t)tree->id_mask + 1, sizeof *tree->by_id);
    tree->top_down = must_calloc(count + 1, sizeof *tree->top_down);
    tree->children = must_calloc(count + 1, sizeof *tree->children);
    tree->first_child = must_calloc(count + 3, sizeof *tree->first_child);
}

bool tree_advance(struct tree *tree)
{
    if (!tree->top_down) {
        if (tree->spans.count == 0 && !tree->scope.trace_of)
            tree->oldest = tree->scan.next;
        if (!store_scan_step(tree->store, &tree->scan, collect, tree))
            make_room(tree);
        return true;
    }
    if (tree->pass == COUNT_OF(passes))
        return false;
    for (size_t end = min_size(tree->next + STEP_SPANS, tree->spans.count); tree->next < end;)
        passes[tree->pass](tree, tree->next++);
    if (tree->next < tree->spans.count)
        return true;
    if (passes[tree->pass++] == link_span) {
        link_waits(tree);
        free(tree->by_id);
        tree->by_id = NULL;
    }
    tree->next = 0;
    return true;
}

uint32_t tree_awaited(const struct tree *tree, uint32_t span, int64_t limit)
{
    const struct tree_span *spans = tree->spans.items;
    const struct awaited_job *waits = tree->jobs.items;
    uint32_t last = NO_SPAN;

    if (!spans[span].has_waited)
        return NO_SPAN;
    for (size_t at = COUNT_LEADING(tree->jobs.count, i, waits[i].span < span);
         at < tree->jobs.count && waits[at].span == span; at++) {
        const struct tree_span *job = &spans[waits[at].awaited];
        if (job->start < limit && (last == NO_SPAN || job->end > spans[last].end))
            last = waits[at].awaited;
    }
    return last;
}
