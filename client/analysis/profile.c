#include "client/analysis/profile.h"

#include "client/analysis/critical_path.h"
#include "client/analysis/self_time.h"
#include "client/trace/script.h"

enum {
    STEP_SPANS = 4096
};

/* On the times of the records, and so of the host's counters. */
struct host_stretch {
    int64_t from, to;
    double own_cpu; /* below 0 if it is not known */
    uint32_t host;
};

/* An entry's outermost span, and the self time of all the entry's spans in it so far. */
struct entry_instance {
    struct profile_entry *entry;
    enum ranking_kind kind;
    record_ref ref;
    size_t depth;
    ARRAY_OF(struct host_stretch) stretches;
};

/* A span or a point that is being counted. */
struct counted_event {
    struct profile *profile;
    record_ref ref;
    uint32_t host;
    struct script_span script;
    uint32_t file; /* in profile->files */
    struct profile_entry *entries[RANKING_COUNT];
};

void profile_begin(struct profile *profile, const struct store *store,
                   struct profile_options options)
{
    *profile = (struct profile){.range = NO_RANGE, .options = options};
    tree_begin(&profile->tree, store, options.scope);
    if (options.rankings & 1 << BY_NAME)
        profile->scan = store_scan_all(store, tree_scope_range(&options.scope, store));
    for (enum ranking_kind kind = 0; kind < RANKING_COUNT; kind++)
        profile->rankings[kind].table.value_size =
            kind == BY_NAME ? sizeof(struct name_entry) : sizeof(struct profile_entry);
}

void profile_clear(struct profile *profile)
{
    for (size_t i = 0; i < profile->rankings[BY_NAME].entries.count; i++)
        histogram_clear(
            &((struct name_entry *)profile->rankings[BY_NAME].entries.items[i])->lengths);
    for (enum ranking_kind kind = 0; kind < RANKING_COUNT; kind++) {
        free(profile->rankings[kind].entries.items);
        table_clear(&profile->rankings[kind].table);
    }
    for (size_t i = 0; i < profile->instances.count; i++) {
        free(profile->instances.items[i]->stretches.items);
        free(profile->instances.items[i]);
    }
    free(profile->instances.items);
    free(profile->ancestors.items);
    table_clear(&profile->files);
    tree_clear(&profile->tree);
    *profile = (struct profile){0};
}

const struct name_entry *profile_find_name(const struct profile *profile, struct text name)
{
    const struct table *names = &profile->rankings[BY_NAME].table;

    return table_value(names, table_find(names, name));
}

static void add_time(int64_t *sum, int64_t length)
{
    if (__builtin_add_overflow(*sum, length, sum))
        *sum = TIME_MAX;
}

static struct time_range within_scope(const struct profile *profile, uint32_t host,
                                      struct time_range range)
{
    struct time_range scope = profile->options.scope.hosts[host].range;

    return (struct time_range){max_i64(range.start, scope.start), min_i64(range.end, scope.end)};
}

static struct time_range extent_of(const struct profile *profile, record_ref ref)
{
    return tree_scope_extent(&profile->options.scope, profile->tree.store, ref);
}

static bool belongs_in(enum ranking_kind kind, const struct script_span *script, bool has_failed)
{
    switch (kind) {
    case BY_LINE:
        return script->line > 0;
    case BY_COMMAND:
        return !script->is_container && !script->is_grouping;
    case BY_FUNCTION:
        return script->is_container;
    case BY_FAILURE:
        return has_failed;
    default:
        return true;
    }
}

static struct profile_entry *entry_for(const struct counted_event *event, enum ranking_kind kind)
{
    const struct store *store = event->profile->tree.store;
    struct ranking *ranking = &event->profile->rankings[kind];
    /* Each kind's key is a run of these. The number of a name may change, so BY_NAME has its text.
     */
    const uint32_t parts[] = {event->file, event->script.line,
                              store_record(store, event->ref)->name, event->host,
                              store_origin(store, event->ref)->status};
    static const uint8_t runs[RANKING_COUNT][2] = {
        [BY_LINE] = {0, 2},    [BY_COMMAND] = {2, 1}, [BY_FUNCTION] = {2, 1},
        [BY_FAILURE] = {0, 5}, [BY_PATH] = {0, 4},
    };
    struct text key = {(const char *)&parts[runs[kind][0]], runs[kind][1] * sizeof *parts};
    bool added;
    uint32_t id =
        table_add(&ranking->table, kind == BY_NAME ? store_name(store, event->ref) : key, &added);
    struct profile_entry *entry = table_value(&ranking->table, id);

    if (!added)
        return entry;
    *entry = (struct profile_entry){.example = event->ref, .example_self = -1, .first = TIME_MAX};
    *ARRAY_PUSH(ranking->entries) = entry;
    if (kind == BY_NAME)
        ((struct name_entry *)entry)->name = table_key(&ranking->table, id);
    return entry;
}

/* Finds the event's entries in those `rankings`. False if the event is not to be counted. */
static bool find_entries(struct counted_event *event, struct profile *profile, record_ref ref,
                         unsigned rankings)
{
    const struct store *store = profile->tree.store;
    uint32_t host = store_origin(store, ref)->host;

    if (range_is_empty(within_scope(profile, host, extent_of(profile, ref))) ||
        !record_filter_passes(&profile->options.filter, store, ref))
        return false;
    *event = (struct counted_event){profile, ref, host, script_span_of(store, ref), .file = 0};
    event->file = table_add(&profile->files, event->script.file, NULL);
    for (enum ranking_kind kind = 0; kind < RANKING_COUNT; kind++)
        if (rankings & 1 << kind &&
            belongs_in(kind, &event->script, store_record(store, ref)->has_failed))
            event->entries[kind] = entry_for(event, kind);
    return true;
}

static void count_event(const struct counted_event *event, enum ranking_kind kind)
{
    const struct store_record *record = store_record(event->profile->tree.store, event->ref);
    struct profile_entry *entry = event->entries[kind];

    entry->count++;
    entry->failures += record->has_failed;
    if (kind != BY_NAME || record->type != EVENT_SPAN)
        return;

    struct histogram *lengths = &((struct name_entry *)entry)->lengths;
    struct time_range extent = extent_of(event->profile, event->ref);
    if (lengths->count == 0 || (uint64_t)(extent.end - extent.start) > lengths->longest)
        entry->example = event->ref;
    histogram_add(lengths, extent.end - extent.start);
}

/* Counts by name what the walk of the tree will not come to. */
static void count_outside_tree(void *context, record_ref ref)
{
    struct profile *profile = context;
    enum event_type type = store_record(profile->tree.store, ref)->type;
    struct counted_event event;

    if ((type == EVENT_POINT || (type == EVENT_SPAN && profile->options.skips_times)) &&
        find_entries(&event, profile, ref, 1 << BY_NAME))
        count_event(&event, BY_NAME);
}

/* It is empty if it lies outside the scope. */
static struct host_stretch stretch_of(const struct counted_event *event, uint32_t span,
                                      int64_t from, int64_t to)
{
    const struct tree *tree = &event->profile->tree;
    int64_t shift = tree_shift(tree, span);
    int64_t length = tree->spans.items[span].end - tree->spans.items[span].start;
    struct time_range range = within_scope(
        event->profile, event->host, (struct time_range){from - shift, wrapping_sub(to, shift)});
    /* With children, there is no telling whose the CPU time was. */
    bool cpu_is_own = event->script.cpu >= 0 && tree_children(tree, span).count == 0;

    return (struct host_stretch){range.start, max_i64(range.start, range.end),
                                 cpu_is_own ? (double)event->script.cpu / (double)length : -1,
                                 event->host};
}

/* What comes after `new_to` has been counted for another span that ran beside this one. */
static void add_usage(struct profile *profile, struct profile_entry *entry,
                      struct host_stretch stretch, int64_t new_to)
{
    struct usage *usage = &entry->usage;

    if (profile->options.usage)
        usage_add_stretch(usage, profile->options.usage, stretch.host, stretch.from, new_to);
    profile->has_counters |= usage->seconds[RESOURCE_CPU] > 0;
    if (stretch.own_cpu < 0)
        return;
    usage->amount[RESOURCE_OWN_CPU] +=
        stretch.own_cpu * (double)(stretch.to - stretch.from) / SECOND;
    usage->seconds[RESOURCE_OWN_CPU] += (double)(new_to - stretch.from) / SECOND;
}

static void add_self(void *context, uint32_t span, int64_t from, int64_t to)
{
    const struct counted_event *event = context;
    struct host_stretch stretch = stretch_of(event, span, from, to);

    for (enum ranking_kind kind = 0; kind < BY_PATH && stretch.to > stretch.from; kind++)
        if (event->entries[kind])
            *ARRAY_PUSH(event->entries[kind]->instance->stretches) = stretch;
}

static void add_states(struct profile_entry *entry, const struct counted_event *event,
                       int64_t length)
{
    struct breakdown *const *breakdowns = event->profile->options.breakdowns;
    int64_t times[THREAD_STATE_COUNT] = {[THREAD_UNKNOWN] = length};

    if (breakdowns && breakdowns[event->host]) {
        struct event span;
        store_event(event->profile->tree.store, event->ref, &span);
        span.head.duration = length;
        entry->has_states |= breakdown_split(breakdowns[event->host], &span.head, times);
    }
    for (enum thread_state state = 0; state < THREAD_STATE_COUNT; state++)
        add_time(&entry->states[state], times[state]);
}

static void begin_instance(const struct counted_event *event, enum ranking_kind kind,
                           const struct tree_span *span)
{
    struct profile *profile = event->profile;
    struct profile_entry *entry = event->entries[kind];
    struct time_range part = within_scope(profile, event->host, extent_of(profile, event->ref));

    if (profile->instances_used == profile->instances.count)
        *ARRAY_PUSH(profile->instances) = must_calloc(1, sizeof *entry->instance);
    entry->instance = profile->instances.items[profile->instances_used++];
    *entry->instance = (struct entry_instance){entry, kind, event->ref, profile->ancestors.count,
                                               entry->instance->stretches};
    entry->instance->stretches.count = 0;
    add_time(&entry->total, part.end - part.start);
    entry->longest = max_i64(entry->longest, span->end - span->start);
    entry->first = min_i64(entry->first, span->start);
    add_states(entry, event, span->end - span->start);
}

/* As self_time_visit() gives them. */
static int by_host_and_last_first(const void *left, const void *right)
{
    const struct host_stretch *a = left, *b = right;

    return ORDER(a->host, b->host) ?: ORDER(b->to, a->to);
}

static void end_instance(struct profile *profile, struct entry_instance *instance)
{
    struct profile_entry *entry = instance->entry;
    struct host_stretch counted = {.host = UINT32_MAX};
    int64_t self = 0;

    ARRAY_SORT(instance->stretches, by_host_and_last_first);
    for (size_t i = 0; i < instance->stretches.count; i++) {
        struct host_stretch stretch = instance->stretches.items[i];
        int64_t new_to = stretch.host == counted.host
                             ? clamp_i64(counted.from, stretch.from, stretch.to)
                             : stretch.to;
        add_time(&self, new_to - stretch.from);
        add_usage(profile, entry, stretch, new_to);
        if (new_to > stretch.from)
            counted = stretch;
    }
    add_time(&entry->self, self);
    if (self > entry->example_self && instance->kind != BY_NAME) {
        entry->example = instance->ref;
        entry->example_self = self;
    }
    entry->instance = NULL;
}

/* Ends the instances of the spans that the walk has left, on its way to a child of `parent`. */
static void return_to(struct profile *profile, uint32_t parent)
{
    while (profile->ancestors.count > 0 && ARRAY_LAST(profile->ancestors) != parent)
        profile->ancestors.count--;
    while (profile->instances_used > 0 &&
           profile->instances.items[profile->instances_used - 1]->depth >= profile->ancestors.count)
        end_instance(profile, profile->instances.items[--profile->instances_used]);
}

/* A line runs once, though its pipeline or subshell and the commands in them are several spans. */
static bool is_part_of_line(const struct counted_event *event, const struct tree_span *span)
{
    const struct tree *tree = &event->profile->tree;

    return event->entries[BY_LINE]->instance &&
           (event->script.is_grouping ||
            script_span_of(tree->store, tree->spans.items[span->parent].ref).is_grouping);
}

static void count_span(struct profile *profile, uint32_t number)
{
    const struct tree_span *span = &profile->tree.spans.items[number];
    struct counted_event event;

    return_to(profile, span->parent);
    if (find_entries(&event, profile, span->ref, profile->options.rankings & ~(1U << BY_PATH))) {
        for (enum ranking_kind kind = 0; kind < BY_PATH; kind++) {
            if (event.entries[kind] && !(kind == BY_LINE && is_part_of_line(&event, span)))
                count_event(&event, kind);
            if (event.entries[kind] && !event.entries[kind]->instance)
                begin_instance(&event, kind, span);
        }
        self_time_visit(&profile->tree, number, add_self, &event);
        profile->range = range_union(profile->range, (struct time_range){span->start, span->end});
    }
    *ARRAY_PUSH(profile->ancestors) = number;
}

static void add_critical(void *context, uint32_t span, int64_t from, int64_t to)
{
    struct profile *profile = context;
    struct counted_event event;

    profile->path_length += to - from;
    if (!find_entries(&event, profile, profile->tree.spans.items[span].ref,
                      profile->options.rankings))
        return;
    for (enum ranking_kind kind = 0; kind < RANKING_COUNT; kind++)
        if (event.entries[kind])
            event.entries[kind]->critical += to - from;

    struct host_stretch stretch = stretch_of(&event, span, from, to);
    event.entries[BY_PATH]->first = from;
    add_usage(profile, event.entries[BY_PATH], stretch, stretch.to);
}

static int by_time(const void *left, const void *right)
{
    return ORDER((*(struct profile_entry *const *)left)->first,
                 (*(struct profile_entry *const *)right)->first);
}

static int by_self(const void *left, const void *right)
{
    const struct profile_entry *const *a = left, *const *b = right;

    return ORDER((*b)->self, (*a)->self) ?: by_time(left, right);
}

static int by_total(const void *left, const void *right)
{
    const struct profile_entry *const *a = left, *const *b = right;

    return ORDER((*b)->total, (*a)->total) ?: by_time(left, right);
}

/* Points have no times, and a live list should keep its order. */
static int by_total_and_name(const void *left, const void *right)
{
    const struct name_entry *a = *(struct name_entry *const *)left;
    const struct name_entry *b = *(struct name_entry *const *)right;

    return ORDER(b->entry.total, a->entry.total) ?: ORDER(b->entry.count, a->entry.count) ?: strcmp(a->name.data, b->name.data);
}

static void finish(struct profile *profile)
{
    static int (*const orders[RANKING_COUNT])(const void *, const void *) = {
        [BY_LINE] = by_self,     [BY_COMMAND] = by_self,        [BY_FUNCTION] = by_total,
        [BY_FAILURE] = by_total, [BY_NAME] = by_total_and_name, [BY_PATH] = by_time,
    };

    return_to(profile, NO_SPAN);
    if (range_is_empty(profile->range))
        profile->range = (struct time_range){0, 0};
    if (profile->options.rankings & 1 << BY_PATH)
        critical_path_visit(&profile->tree, NO_SPAN, add_critical, profile);
    for (enum ranking_kind kind = 0; kind < RANKING_COUNT; kind++)
        ARRAY_SORT(profile->rankings[kind].entries, orders[kind]);
}

bool profile_advance(struct profile *profile)
{
    struct tree *tree = &profile->tree;

    if (profile->scan.next != profile->scan.end &&
        store_scan_step(tree->store, &profile->scan, count_outside_tree, profile))
        return true;
    if (!profile->options.skips_times && tree_advance(tree))
        return true;
    for (size_t end = min_size(profile->next + STEP_SPANS, tree->spans.count); profile->next < end;)
        count_span(profile, tree->top_down[profile->next++]);
    if (profile->next < tree->spans.count)
        return true;
    finish(profile);
    return false;
}
