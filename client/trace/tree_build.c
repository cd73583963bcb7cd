/* Builds a tree, in the passes that are listed at the end. */
#include "client/trace/background.h"
#include "client/trace/parties.h"
#include "client/trace/script.h"

enum {
    STEP_SPANS = 8192,
    PREFETCH_SPANS = 16,
};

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
    free(tree->processes.items);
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
        *ARRAY_PUSH(tree->waits) =
            (struct tree_wait){.range = extent, .ref = ref, .other = NO_SPAN};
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
    const struct source_traits *traits = store_traits(tree->store, own->ref);
    uint64_t key = store_fields_key(tree->store, own->ref);
    uint64_t *plain = &tree->plain_fields[key % COUNT_OF(tree->plain_fields)];

    if (span + PREFETCH_SPANS < tree->spans.count)
        __builtin_prefetch(home_slot(tree, parent_id_of(tree, span + PREFETCH_SPANS)));
    own->parent = find_span(tree, parent_id_of(tree, span));
    tree->has_programs |= traits->is_process;
    tree->has_cpu_times |= traits->is_process;
    tree->has_scripts |= traits->is_script;
    tree->has_system_spans |= traits->is_system;
    if (*plain == key || !traits->is_script)
        return;

    struct script_span script = script_span_of(tree->store, own->ref);
    own->is_background = script.is_background;
    tree->has_cpu_times |= script.cpu >= 0;
    if (script.waited.length)
        link_jobs(tree, span, script.waited);
    else if (!script.is_background)
        *plain = key;
}

static void add_process(struct tree *tree, uint32_t span, record_ref ref)
{
    *ARRAY_PUSH(tree->processes) = (struct indexed_span){
        process_key(store_origin(tree->store, ref)), tree->spans.items[span].start, span};
}

static void index_process(struct tree *tree, uint32_t span)
{
    const struct tree_span *own = &tree->spans.items[span];

    if (store_is_program(tree->store, own->ref) ||
        (store_traits(tree->store, own->ref)->is_script &&
         (own->parent == NO_SPAN || !tree_is_same_process(tree, span, own->parent))))
        add_process(tree, span, own->ref);
}

static int by_waiter(const void *left, const void *right)
{
    const struct tree_wait *a = left, *b = right;

    return ORDER(a->waiter, b->waiter) ?: ORDER(a->range.start, b->range.start);
}

/* A shell may make a span with its own pid for a child. Only the child's waits tell of that. */
static void link_waits(struct tree *tree)
{
    for (size_t i = 0; i < tree->waits.count; i++) {
        struct tree_wait *wait = &tree->waits.items[i];
        const struct store_origin *origin = store_origin(tree->store, wait->ref);
        struct wait_details details = wait_details_of(tree->store, wait->ref);
        uint32_t span = find_span(tree, store_parent_id(tree->store, wait->ref));
        bool is_proxy = span != NO_SPAN && origin->tid == origin->pid &&
                        tree_origin(tree, span)->pid != origin->pid;
        wait->waiter = is_proxy ? span : thread_key(origin);
        wait->span = span;
        wait->kind = details.kind;
        wait->share = (float)details.share;
        wait->cpu = (float)details.cpu;
        if (is_proxy)
            add_process(tree, span, wait->ref);
    }
    ARRAY_SORT(tree->waits, by_waiter);
    span_index_sort(&tree->processes);
}

/* A marker knows the span that its trace came from, but not the programs in between. */
static void adopt_marker(struct tree *tree, uint32_t span)
{
    struct tree_span *own = &tree->spans.items[span];
    const struct store_origin *origin = tree_origin(tree, span);

    if (!tree->processes.count || !store_is_marker(tree->store, own->ref) ||
        (own->parent != NO_SPAN && tree_is_same_process(tree, span, own->parent)))
        return;

    uint32_t process = tree_process_at(tree, process_key(origin), own->start);
    if (process == NO_SPAN || tree->spans.items[process].end < own->start)
        return;
    if (own->parent == NO_SPAN ? !store_parent_id(tree->store, own->ref)
                               : tree_branch_to(tree, own->parent, process) != NO_SPAN)
        own->parent = process;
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
        if (parent != NO_SPAN)
            child->is_background |= child->is_repeat || runs_in_background(tree, children.items[i]);
        is_sorted &= i == 0 || by_end(&children.items[i - 1], &children.items[i], tree) <= 0;
    }
    if (!is_sorted)
        array_sort_with((void *)children.items, children.count, sizeof *children.items, by_end,
                        tree);
    if (tree->has_programs && parent != NO_SPAN)
        find_dismissed_helpers(tree, parent);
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
    index_id,      link_span,  index_process, adopt_marker,  break_cycle,
    count_sibling, sum_counts, place_sibling, list_top_down,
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
    if (passes[tree->pass] == list_top_down)
        find_parties(tree);
    if (passes[tree->pass++] == index_process) {
        link_waits(tree);
        free(tree->by_id);
        tree->by_id = NULL;
    }
    tree->next = 0;
    return true;
}
