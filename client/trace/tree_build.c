/* Builds a tree, in the passes that are listed at the end. */
#include "client/trace/background.h"
#include "client/trace/parents.h"
#include "client/trace/parties.h"
#include "client/trace/script.h"

enum {
    STEP_SPANS = 8192,
};

struct tree_builder {
    struct store_scan scan;
    struct wanted_ids wanted;
    ARRAY_OF(uint64_t) job_ids;                     /* of tree->jobs */
    ARRAY_OF(uint32_t) running_waits, running_jobs; /* of shells */
    uint64_t plain_fields[256]; /* keys of recent ones that had neither `background` nor `waited` */
    uint32_t pass, next, stacked;
};

void tree_begin(struct tree *tree, const struct store *store, struct tree_scope scope)
{
    /* A child from any time may have to be moved into the range. */
    bool may_move = store->host_names.count > 1 && store->has_unbounded_spans;

    *tree = (struct tree){.store = store, .scope = scope, .oldest = store->first};
    tree->builder = must_calloc(1, sizeof *tree->builder);
    tree->builder->scan =
        store_scan_all(store, may_move ? ALL_TIME : tree_scope_range(&scope, store));
    /* Growing would hold a large array twice. */
    if (tree->builder->scan.range.start == TIME_MIN && !scope.trace_of)
        tree->spans.items =
            must_realloc(NULL, tree->spans.capacity = store->count, sizeof *tree->spans.items);
}

static void drop_builder(struct tree *tree)
{
    if (tree->builder) {
        free(tree->builder->wanted.slots);
        free(tree->builder->job_ids.items);
        free(tree->builder->running_waits.items);
        free(tree->builder->running_jobs.items);
    }
    free(tree->builder);
    tree->builder = NULL;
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
    drop_builder(tree);
    *tree = (struct tree){0};
}

static void note_jobs(struct tree *tree, uint32_t span, struct text waited)
{
    char *ids = text_dup(waited), *at = ids;

    for (uint64_t id; (id = strtoull(at, &at, 16));) {
        *ARRAY_PUSH(tree->jobs) = (struct awaited_job){span, NO_SPAN};
        *ARRAY_PUSH(tree->builder->job_ids) = id;
    }
    tree->spans.items[span].has_waited = true;
    free(ids);
}

static void read_script_fields(struct tree *tree, uint32_t span)
{
    struct tree_span *own = &tree->spans.items[span];
    uint64_t key = store_fields_key(tree->store, own->ref);
    uint64_t *plain = &tree->builder->plain_fields[key % COUNT_OF(tree->builder->plain_fields)];

    if (*plain == key)
        return;

    struct script_span script = script_span_of(tree->store, own->ref);
    own->is_background = script.is_background;
    tree->has_cpu_times |= script.cpu >= 0;
    if (script.waited.length)
        note_jobs(tree, span, script.waited);
    else if (!script.is_background)
        *plain = key;
}

static void collect(void *context, record_ref ref)
{
    struct tree *tree = context;
    const struct store *store = tree->store;
    const struct tree_scope *scope = &tree->scope;
    const struct store_record *record = store_record(store, ref);

    if (record->type != EVENT_SPAN)
        return;

    const struct source_traits *traits = store_traits(store, ref);
    if ((scope->skips_system && traits->is_system) ||
        (scope->trace_of &&
         !text_equal(store_trace(store, ref), store_trace(store, scope->trace_of))))
        return;

    struct time_range extent = tree_scope_extent(scope, store, ref);
    if (record->is_state && is_wait(store, ref))
        *ARRAY_PUSH(tree->waits) =
            (struct tree_wait){.range = extent, .ref = ref, .other = NO_SPAN};
    if (record->is_state || !ranges_meet(extent, tree->builder->scan.range))
        return;

    uint32_t span = tree->spans.count;
    uint64_t parent_id = store_parent_id(store, ref);
    bool has_marker_fields = record->fields && store_is_marker(store, ref);
    *ARRAY_PUSH(tree->spans) =
        (struct tree_span){extent.start, time_clamp(extent.end), ref, .parent = NO_SPAN};
    parents_meet(&tree->builder->wanted, tree, span, record->id, parent_id);
    if (record->has_failed)
        tree->has_failures = true;
    if (has_marker_fields)
        tree->has_marker_fields = true;
    if (traits->is_process)
        tree->has_programs = tree->has_cpu_times = true;
    if (traits->is_system)
        tree->has_system_spans = true;
    if (traits->is_script) {
        tree->has_scripts = true;
        read_script_fields(tree, span);
        if (record->is_open && tree->spans.items[span].is_background)
            *ARRAY_PUSH(tree->builder->running_jobs) = span;
        else if (record->is_open && text_equal(store_name(store, ref), TEXT("wait")))
            *ARRAY_PUSH(tree->builder->running_waits) = span;
    }
}

static void want_other_ids(struct tree *tree)
{
    struct tree_builder *builder = tree->builder;

    for (size_t i = 0; i < builder->job_ids.count; i++)
        parents_want(&builder->wanted, builder->job_ids.items[i]);
    for (size_t i = 0; i < tree->waits.count; i++)
        parents_want(&builder->wanted, store_parent_id(tree->store, tree->waits.items[i].ref));
}

static void offer_id(struct tree *tree, uint32_t span)
{
    parents_offer(&tree->builder->wanted, tree, span);
}

static int by_waiting_span(const void *left, const void *right)
{
    const struct awaited_job *a = left, *b = right;

    return ORDER(a->span, b->span) ?: ORDER(a->awaited, b->awaited);
}

/* `wait` names its jobs only when it ends. Until then, they are among those that still run. */
static void link_running_jobs(struct tree *tree)
{
    const struct tree_builder *builder = tree->builder;

    for (size_t i = 0; i < builder->running_waits.count; i++) {
        uint32_t wait = builder->running_waits.items[i];
        for (size_t j = 0; j < builder->running_jobs.count; j++) {
            uint32_t job = builder->running_jobs.items[j], parent = tree->spans.items[job].parent;
            if (parent == NO_SPAN || !tree_is_same_process(tree, parent, wait))
                continue;
            *ARRAY_PUSH(tree->jobs) = (struct awaited_job){wait, job};
            tree->spans.items[wait].has_waited = true;
        }
    }
    if (builder->running_waits.count)
        ARRAY_SORT(tree->jobs, by_waiting_span);
}

static void link_parents_and_jobs(struct tree *tree)
{
    struct tree_builder *builder = tree->builder;

    parents_settle(&builder->wanted, tree);
    tree->jobs.count = 0;
    for (size_t i = 0; i < builder->job_ids.count; i++) {
        struct awaited_job job = {tree->jobs.items[i].span,
                                  parents_find(&builder->wanted, builder->job_ids.items[i])};
        if (job.awaited != NO_SPAN)
            tree->jobs.items[tree->jobs.count++] = job;
    }
    link_running_jobs(tree);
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
        uint32_t span =
            parents_find(&tree->builder->wanted, store_parent_id(tree->store, wait->ref));
        bool is_proxy = span != NO_SPAN && origin->tid == origin->pid &&
                        tree_origin(tree, span)->pid != origin->pid;
        wait->waiter = is_proxy ? span : thread_key(origin);
        wait->span = span;
        wait->kind = details.kind;
        wait->has_expired = details.has_expired;
        wait->was_woken = details.was_woken;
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

    if (!store_is_marker(tree->store, own->ref) ||
        (own->parent != NO_SPAN && tree_is_same_process(tree, span, own->parent)))
        return;

    uint32_t process = tree_process_at(tree, process_key(origin), own->start);
    if (process == NO_SPAN || tree->spans.items[process].end < own->start)
        return;
    if (own->parent == NO_SPAN ? !store_parent_id(tree->store, own->ref)
                               : tree_branch_to(tree, own->parent, process) != NO_SPAN) {
        own->parent = process;
        tree->builder->wanted.may_have_cycles = true;
    }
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

static void move_children(struct tree *tree, uint32_t parent)
{
    struct span_list children = tree_children(tree, parent);
    bool has_repeats = tree->has_programs &&
                       (tree->spans.items[parent].is_repeat || goes_on_elsewhere(tree, parent));

    for (uint32_t i = 0; i < children.count; i++) {
        struct tree_span *child = &tree->spans.items[children.items[i]];
        int64_t shift = shift_into_parent(tree, child);
        child->start = time_clamp(wrapping_add(child->start, shift));
        child->end = clamp_i64(wrapping_add(child->end, shift), child->start, TIME_LATEST);
        child->is_repeat = has_repeats && store_is_program(tree->store, child->ref) &&
                           store_origin(tree->store, child->ref)->host ==
                               store_origin(tree->store, tree->spans.items[parent].ref)->host;
    }
}

/* Gives the children their final times and order, and stacks them at the end of `top_down`. */
static void stack_children(struct tree *tree, uint32_t parent, struct span_list children)
{
    struct tree_span *spans = tree->spans.items;
    bool may_be_background = parent != NO_SPAN && (tree->has_programs || tree->has_scripts ||
                                                   tree->store->has_pthread_names);
    uint32_t in_order = 1;

    if (parent != NO_SPAN && tree->store->host_names.count > 1)
        move_children(tree, parent);
    for (uint32_t i = 0; may_be_background && i < children.count; i++)
        if (spans[children.items[i]].is_repeat || runs_in_background(tree, children.items[i]))
            spans[children.items[i]].is_background = true;
    while (in_order < children.count &&
           spans[children.items[in_order - 1]].end < spans[children.items[in_order]].end)
        in_order++;
    if (in_order < children.count)
        array_sort_with((void *)children.items, children.count, sizeof *children.items, by_end,
                        tree);
    if (tree->has_programs && parent != NO_SPAN)
        find_dismissed_helpers(tree, parent);

    uint32_t *top = &tree->top_down[tree->spans.count - tree->builder->stacked];
    for (uint32_t i = 0; i < children.count; i++)
        *--top = children.items[i];
    tree->builder->stacked += children.count;
}

static inline void list_top_down(struct tree *tree, uint32_t place)
{
    if (place == 0)
        stack_children(tree, NO_SPAN, tree_children(tree, NO_SPAN));

    uint32_t span = tree->top_down[tree->spans.count - tree->builder->stacked--];
    struct span_list children = tree_children(tree, span);
    tree->top_down[place] = span;
    if (children.count)
        stack_children(tree, span, children);
}

static void make_room(struct tree *tree)
{
    size_t count = tree->spans.count;

    tree->top_down = must_calloc(count + 1, sizeof *tree->top_down);
    tree->children = must_calloc(count + 1, sizeof *tree->children);
    tree->first_child = must_calloc(count + 3, sizeof *tree->first_child);
}

/* Calls `visit` with the next numbers below that of the spans. Returns whether more are left. */
static inline __attribute__((always_inline)) bool
visit_some(struct tree *tree, void (*visit)(struct tree *tree, uint32_t number))
{
    uint32_t next = tree->builder->next;

    for (size_t end = min_size(next + STEP_SPANS, tree->spans.count); next < end; next++)
        visit(tree, next);
    tree->builder->next = next < tree->spans.count ? next : 0;
    return next < tree->spans.count;
}

enum tree_pass {
    COLLECTING,
    LINKING,
    INDEXING_PROCESSES,
    ADOPTING_MARKERS,
    BREAKING_CYCLES,
    COUNTING_SIBLINGS,
    SUMMING_COUNTS,
    PLACING_SIBLINGS,
    LISTING,
    FINISHED
};

/* Returns whether the pass has more to do. */
static bool advance_pass(struct tree *tree)
{
    struct tree_builder *builder = tree->builder;

    switch ((enum tree_pass)builder->pass) {
    case COLLECTING:
        if (tree->spans.count == 0 && !tree->scope.trace_of)
            tree->oldest = builder->scan.next;
        if (store_scan_step(tree->store, &builder->scan, collect, tree))
            return true;
        want_other_ids(tree);
        make_room(tree);
        break;
    case LINKING:
        if (builder->wanted.count && visit_some(tree, offer_id))
            return true;
        link_parents_and_jobs(tree);
        break;
    case INDEXING_PROCESSES:
        if ((tree->has_programs || tree->has_scripts) && visit_some(tree, index_process))
            return true;
        link_waits(tree);
        break;
    case ADOPTING_MARKERS:
        return tree->processes.count && visit_some(tree, adopt_marker);
    case BREAKING_CYCLES:
        return builder->wanted.may_have_cycles && visit_some(tree, break_cycle);
    case COUNTING_SIBLINGS:
        return visit_some(tree, count_sibling);
    case SUMMING_COUNTS:
        return visit_some(tree, sum_counts);
    case PLACING_SIBLINGS:
        return visit_some(tree, place_sibling);
    case LISTING:
        return visit_some(tree, list_top_down);
    case FINISHED:
        find_parties(tree);
        break;
    }
    return false;
}

bool tree_advance(struct tree *tree)
{
    if (!tree->builder)
        return false;
    if (!advance_pass(tree) && tree->builder->pass++ == FINISHED)
        drop_builder(tree);
    return true;
}
