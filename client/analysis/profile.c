#include "client/analysis/profile.h"

#include "client/analysis/failures.h"
#include "client/analysis/self_time.h"
#include "client/trace/script.h"

enum {
    STEP_SPANS = 4096,
    RECENT_SITES = 1024,
    LINE_DISTANCE_MAX = 256,
};

/* On the times of the records, and so of the host's counters. */
struct host_stretch {
    int64_t from, to;
    uint32_t host, span;
};

/* An entry's outermost span, and the self time of all the entry's spans in it so far. */
struct entry_instance {
    struct profile_entry *entry;
    enum ranking_kind kind;
    record_ref ref, line_span;
    uint32_t host;
    struct time_range extent;
    size_t depth;
    bool is_in_order; /* that of by_host_and_last_first() */
    int64_t length;   /* that it has added to the entry's total */
    ARRAY_OF(struct host_stretch) stretches;
};

/* What the events with one name, fields, host and outcome share. Most come from loops, so the
 * recent ones are kept. */
struct event_site {
    struct site_key {
        uint64_t fields;
        uint32_t name, host, status;
        record_ref line_span; /* of a program */
        uint32_t source;
        uint8_t has_failed, is_fatal;
        uint16_t is_detached;
    } key;
    uint32_t name, file, line; /* the real name and the file are numbers that stand for them */
    bool is_grouping, is_container;
    unsigned rankings; /* a bit for each that has a place for them; 0 in a site that is unused */
    struct profile_entry *entries[RANKING_COUNT]; /* NULL until they are needed */
};

struct profile_ancestor {
    uint32_t span : 31;
    bool is_grouping : 1;
};

/* A span or a point that is being counted. */
struct counted_event {
    struct profile *profile;
    record_ref ref, line_span;
    struct event_site *site;
    struct time_range extent, part; /* as recorded: all of it, and what is within the scope */
};

void profile_begin(struct profile *profile, const struct store *store,
                   struct profile_options options)
{
    *profile = (struct profile){.range = NO_RANGE, .system_range = NO_RANGE, .options = options};
    profile->sites = must_calloc(RECENT_SITES, sizeof *profile->sites);
    tree_begin(&profile->tree, store, options.scope);
    profile->reader.tree = &profile->tree;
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
        for (uint32_t id = 0; id < table_limit(&profile->rankings[kind].table); id++) {
            struct profile_entry *entry = table_value(&profile->rankings[kind].table, id);
            spread_free(entry->spread);
            free(entry->details);
        }
        free(profile->rankings[kind].entries.items);
        table_clear(&profile->rankings[kind].table);
    }
    for (size_t i = 0; i < profile->instances.count; i++) {
        free(profile->instances.items[i]->stretches.items);
        free(profile->instances.items[i]);
    }
    free(profile->instances.items);
    free(profile->ancestors.items);
    free(profile->sites);
    free(profile->fatal);
    activity_reader_clear(&profile->reader);
    table_clear(&profile->texts);
    causes_clear(&profile->causes);
    tree_clear(&profile->tree);
    *profile = (struct profile){0};
}

/* A container's key includes the NUL that follows its name. */
static struct text name_key(struct text name, bool is_container)
{
    return (struct text){name.data, name.length + is_container};
}

const struct name_entry *profile_find_name(const struct profile *profile, const char *name,
                                           bool is_container)
{
    const struct table *names = &profile->rankings[BY_NAME].table;

    return table_value(names, table_find(names, name_key(text_of(name), is_container)));
}

const struct entry_details *entry_details(const struct profile_entry *entry)
{
    static const struct entry_details none;

    return entry->details ?: &none;
}

const char *entry_verdict(const struct profile_entry *entry, enum ranking_kind kind)
{
    if (entry->details)
        return activity_verdict(&entry->details->activity);
    return entry->self > 0 || kind == BY_PATH ? cause_why_name(WHY_UNKNOWN) : NULL;
}

static struct entry_details *make_details(struct profile_entry *entry)
{
    return entry->details ?: (entry->details = must_calloc(1, sizeof *entry->details));
}

static void add_time(int64_t *sum, int64_t length)
{
    if (__builtin_add_overflow(*sum, length, sum))
        *sum = TIME_MAX;
}

static struct time_range range_within(struct time_range range, struct time_range limits)
{
    return (struct time_range){max_i64(range.start, limits.start), min_i64(range.end, limits.end)};
}

/* A program has the line of the nearest script's span above it. One that was left running is
 * detached: its time is not that line's. */
static void find_line(const struct tree *tree, uint32_t span, struct site_key *key)
{
    const struct tree_span *spans = tree->spans.items;

    for (int up = 0; up < LINE_DISTANCE_MAX && span != NO_SPAN; up++, span = spans[span].parent) {
        if (store_traits(tree->store, spans[span].ref)->is_script) {
            key->line_span = spans[span].ref;
            return;
        }
        key->is_detached |= spans[span].is_background;
    }
}

record_ref profile_line_span(const struct profile *profile, uint32_t span)
{
    struct site_key key = {.line_span = profile->tree.spans.items[span].ref};

    if (store_traits(profile->tree.store, key.line_span)->is_process)
        find_line(&profile->tree, span, &key);
    return key.line_span;
}

/* The number of an equal name in the store, or else one that no name has. */
static uint32_t number_of_program(struct profile *profile, struct text program)
{
    uint32_t name = table_find(&profile->tree.store->names, program);

    return name != TABLE_NONE ? name : ~table_add(&profile->texts, program, NULL);
}

__attribute__((noinline)) static void fill_site(struct profile *profile, struct event_site *site,
                                                struct site_key key, record_ref ref, uint32_t span)
{
    const struct store *store = profile->tree.store;
    struct script_span script = script_span_of(store, ref);
    struct script_span place = key.line_span ? script_span_of(store, key.line_span) : script;
    if (script.is_container && span != NO_SPAN)
        script.is_container = tree_is_container(&profile->tree, span);
    profile->is_sampled |=
        script.is_sampled && span != NO_SPAN && profile->tree.spans.items[span].parent == NO_SPAN;
    *site = (struct event_site){
        .key = key,
        .name = script.program.length ? number_of_program(profile, script.program) : key.name,
        .file = table_add(&profile->texts, place.file, NULL),
        .line = place.line,
        .is_grouping = script.is_grouping,
        .is_container = script.is_container,
        .rankings = (place.line > 0 && !key.is_detached) << BY_LINE |
                    !(script.is_container || script.is_grouping) << BY_COMMAND |
                    script.is_container << BY_FUNCTION |
                    key.has_failed << (key.is_fatal ? BY_FAILURE : BY_OTHER_FAILURE),
    };
    if (source_traits(key.source)->is_system)
        site->rankings = 1 << BY_SYSTEM;
    site->rankings = (site->rankings | 1 << BY_NAME | 1 << BY_PATH) & profile->options.rankings;
}

/* Member by member: one that has just been made in pieces is slow to compare as bytes. */
static bool is_same_site(const struct site_key *a, const struct site_key *b)
{
    return !((a->fields ^ b->fields) | (a->name ^ b->name) | (a->host ^ b->host) |
             (a->status ^ b->status) | (a->line_span ^ b->line_span) | (a->source ^ b->source) |
             (a->has_failed ^ b->has_failed) | (a->is_fatal ^ b->is_fatal) |
             (a->is_detached ^ b->is_detached));
}

static struct event_site *site_of(struct profile *profile, record_ref ref, uint32_t span)
{
    const struct store *store = profile->tree.store;
    const struct store_record *record = store_record(store, ref);
    const struct store_origin *origin = store_origin(store, ref);
    struct site_key key = {store_fields_key(store, ref),
                           record->name,
                           origin->host,
                           origin->status,
                           .source = origin->source,
                           .has_failed = record->has_failed,
                           .is_fatal = profile->fatal && span != NO_SPAN && profile->fatal[span]};
    struct event_site *site =
        &profile->sites[(key.fields + UINT64_C(31) * key.name) % RECENT_SITES];

    if (source_traits(origin->source)->is_process)
        find_line(&profile->tree, span, &key);
    if (!site->rankings || !is_same_site(&site->key, &key))
        fill_site(profile, site, key, ref, span);
    return site;
}

__attribute__((noinline)) static struct profile_entry *find_entry(const struct counted_event *event,
                                                                  enum ranking_kind kind)
{
    /* Each kind's key is a run of these parts. */
    static const struct {
        uint8_t first, count;
    } runs[RANKING_COUNT] = {
        [BY_LINE] = {0, 2},          [BY_COMMAND] = {2, 1}, [BY_FUNCTION] = {2, 1},
        [BY_FAILURE] = {0, 5},       [BY_PATH] = {0, 4},    [BY_SYSTEM] = {2, 1},
        [BY_OTHER_FAILURE] = {0, 5},
    };
    const struct event_site *site = event->site;
    const uint32_t parts[] = {site->file, site->line, site->name, site->key.host, site->key.status};
    struct text key = {(const char *)&parts[runs[kind].first], runs[kind].count * sizeof *parts};
    struct ranking *ranking = &event->profile->rankings[kind];
    bool added;

    /* The dashboard keeps these, and eviction may give a name's number to another. */
    if (kind == BY_NAME)
        key = name_key(store_name(event->profile->tree.store, event->ref), site->is_container);

    uint32_t id = table_add(&ranking->table, key, &added);
    struct profile_entry *entry = table_value(&ranking->table, id);
    if (!added)
        return entry;
    entry->example = event->ref;
    entry->line_span = event->line_span;
    entry->example_self = -1;
    entry->first = TIME_MAX;
    *ARRAY_PUSH(ranking->entries) = entry;
    if (kind == BY_NAME) {
        ((struct name_entry *)entry)->name = text_of(table_key(&ranking->table, id).data);
        ((struct name_entry *)entry)->is_container = site->is_container;
    }
    return entry;
}

static struct profile_entry *entry_of(const struct counted_event *event, enum ranking_kind kind)
{
    struct profile_entry **entry = &event->site->entries[kind];

    return *entry ? *entry : (*entry = find_entry(event, kind));
}

/* Takes the first kind off a set of them. */
static enum ranking_kind next_kind(unsigned *rankings)
{
    enum ranking_kind kind = __builtin_ctz(*rankings);

    *rankings &= *rankings - 1;
    return kind;
}

/* False if the event is not to be counted. `span` is its number in the tree, or NO_SPAN. */
static bool look_up(struct counted_event *event, struct profile *profile, record_ref ref,
                    uint32_t span)
{
    const struct profile_options *options = &profile->options;
    const struct store *store = profile->tree.store;
    struct time_range extent = tree_scope_extent(&options->scope, store, ref);
    struct time_range part =
        range_within(extent, options->scope.hosts[store_origin(store, ref)->host].range);

    if (range_is_empty(part) || ((options->filter.filter || options->filter.hidden_names) &&
                                 !record_filter_passes(&options->filter, store, ref)))
        return false;

    struct event_site *site = site_of(profile, ref, span);
    *event = (struct counted_event){profile, ref, site->key.line_span ?: ref, site, extent, part};
    return true;
}

static void count_event(const struct counted_event *event, enum ranking_kind kind)
{
    struct profile_entry *entry = entry_of(event, kind);
    uint64_t length = event->extent.end - event->extent.start;

    entry->count++;
    entry->failures += event->site->key.has_failed;
    if (kind != BY_NAME || store_record(event->profile->tree.store, event->ref)->type != EVENT_SPAN)
        return;

    struct histogram *lengths = &((struct name_entry *)entry)->lengths;
    if (lengths->count == 0 || length > lengths->longest)
        entry->example = event->ref;
    histogram_add(lengths, length);
}

/* Counts by name what the walk of the tree will not come to. */
static void count_outside_tree(void *context, record_ref ref)
{
    struct profile *profile = context;
    enum event_type type = store_record(profile->tree.store, ref)->type;
    struct counted_event event;

    if ((type == EVENT_POINT || (type == EVENT_SPAN && profile->options.skips_times)) &&
        !store_record(profile->tree.store, ref)->is_state && look_up(&event, profile, ref, NO_SPAN))
        count_event(&event, BY_NAME);
}

/* It is empty if it lies outside the scope. */
static struct host_stretch stretch_of(const struct counted_event *event, uint32_t span,
                                      int64_t from, int64_t to)
{
    const struct tree *tree = &event->profile->tree;
    int64_t shift = tree->spans.items[span].start - event->extent.start;
    struct time_range range =
        range_within((struct time_range){from - shift, wrapping_sub(to, shift)},
                     event->profile->options.scope.hosts[event->site->key.host].range);

    return (struct host_stretch){range.start, max_i64(range.start, range.end),
                                 event->site->key.host, span};
}

/* What comes after `new_to` has been counted for another span that ran beside this one. */
static void add_usage(struct profile *profile, struct usage *usage, struct activity *activity,
                      struct host_stretch stretch, int64_t new_to)
{
    int64_t shift = tree_shift(&profile->tree, stretch.span);

    usage_add_stretch(usage, profile->options.usage, stretch.host, stretch.from, new_to);
    profile->has_counters |= usage->seconds[RESOURCE_CPU] > 0;

    double cpu = activity_add(activity, &profile->reader, stretch.span,
                              wrapping_add(stretch.from, shift), wrapping_add(stretch.to, shift));
    if (cpu < 0)
        return;
    usage->amount[RESOURCE_OWN_CPU] += cpu;
    usage->seconds[RESOURCE_OWN_CPU] += (double)(new_to - stretch.from) / SECOND;
}

/* As self_time_visit() gives them. */
static int by_host_and_last_first(const void *left, const void *right)
{
    const struct host_stretch *a = left, *b = right;

    return ORDER(a->host, b->host) ?: ORDER(b->to, a->to);
}

__attribute__((flatten)) static void add_self(void *context, uint32_t span, int64_t from,
                                              int64_t to)
{
    const struct counted_event *event = context;
    struct host_stretch stretch = stretch_of(event, span, from, to);

    for (unsigned left = event->site->rankings & ~(1U << BY_PATH);
         left && stretch.to > stretch.from;) {
        struct entry_instance *instance = event->site->entries[next_kind(&left)]->instance;
        if (instance->stretches.count &&
            by_host_and_last_first(&ARRAY_LAST(instance->stretches), &stretch) > 0)
            instance->is_in_order = false;
        *ARRAY_PUSH(instance->stretches) = stretch;
    }
}

static void add_states(struct profile_entry *entry, const struct counted_event *event,
                       uint32_t shell)
{
    struct breakdown *breakdown = event->profile->options.breakdowns[event->site->key.host];
    int64_t length = event->extent.end - event->extent.start;
    int64_t times[THREAD_STATE_COUNT] = {[THREAD_UNKNOWN] = length};

    if (breakdown) {
        struct event span;
        store_event(event->profile->tree.store, event->ref, &span);
        span.head.duration = length;
        /* A pipeline has the pid of its first stage, but all its stages descend from the shell. */
        if (shell != NO_SPAN && script_span_of(event->profile->tree.store, event->ref).is_pipeline)
            span.head.pid = span.head.tid = tree_origin(&event->profile->tree, shell)->pid;
        make_details(entry)->has_states |= breakdown_split(breakdown, &span.head, times);
    }
    for (enum thread_state state = 0; state < THREAD_STATE_COUNT; state++)
        add_time(&make_details(entry)->states[state], times[state]);
}

static void begin_instance(const struct counted_event *event, enum ranking_kind kind,
                           const struct tree_span *span)
{
    struct profile *profile = event->profile;
    struct profile_entry *entry = entry_of(event, kind);

    if (profile->instances_used == profile->instances.count)
        *ARRAY_PUSH(profile->instances) = must_calloc(1, sizeof *entry->instance);

    struct entry_instance *instance = profile->instances.items[profile->instances_used++];
    instance->entry = entry;
    instance->kind = kind;
    instance->ref = event->ref;
    instance->line_span = event->line_span;
    instance->host = event->site->key.host;
    instance->extent = event->extent;
    instance->depth = profile->ancestors.count;
    instance->is_in_order = true;
    instance->length = event->part.end - event->part.start;
    instance->stretches.count = 0;
    entry->instance = instance;
    add_time(&entry->total, instance->length);
    entry->longest = max_i64(entry->longest, span->end - span->start);
    entry->first = min_i64(entry->first, span->start);
    if (profile->options.breakdowns && kind != BY_SYSTEM)
        add_states(entry, event, span->parent);
}

static struct timed_instance timed(const struct profile *profile, record_ref ref, int64_t self)
{
    const struct store *store = profile->tree.store;
    struct time_range extent = tree_scope_extent(&profile->options.scope, store, ref);

    return (struct timed_instance){ref, store_origin(store, ref)->host, extent.start,
                                   extent.end - extent.start, self};
}

/* Many entries have only the one instance, and so need no spread. */
static void add_to_spread(const struct profile *profile, struct profile_entry *entry,
                          const struct entry_instance *instance, int64_t self)
{
    if (!profile->options.keeps_spread || entry->example_self < 0)
        return;
    if (!entry->spread)
        entry->spread = spread_new(timed(profile, entry->example, entry->example_self));
    spread_add(entry->spread,
               &(struct timed_instance){instance->ref, instance->host, instance->extent.start,
                                        instance->extent.end - instance->extent.start, self});
}

static void end_instance(struct profile *profile, struct entry_instance *instance)
{
    struct profile_entry *entry = instance->entry;
    struct host_stretch counted = {.host = UINT32_MAX};
    int64_t self = 0;

    if (!instance->is_in_order)
        ARRAY_SORT(instance->stretches, by_host_and_last_first);
    for (size_t i = 0; i < instance->stretches.count; i++) {
        struct host_stretch stretch = instance->stretches.items[i];
        int64_t new_to = stretch.host == counted.host
                             ? clamp_i64(counted.from, stretch.from, stretch.to)
                             : stretch.to;
        add_time(&self, new_to - stretch.from);
        if (profile->has_details)
            add_usage(profile, &make_details(entry)->usage, &make_details(entry)->activity, stretch,
                      new_to);
        if (new_to > stretch.from)
            counted = stretch;
    }
    add_time(&entry->self, self);
    /* A line's programs may be seen to start before it, or to end after it. */
    if (instance->kind == BY_LINE && self > instance->length)
        add_time(&entry->total, self - instance->length);
    if (instance->kind < BY_FAILURE)
        add_to_spread(profile, entry, instance, self);
    if (self > entry->example_self && instance->kind != BY_NAME) {
        entry->example = instance->ref;
        entry->line_span = instance->line_span;
        entry->example_self = self;
    }
    entry->instance = NULL;
}

/* Ends the instances of the spans that the walk has left, on its way to a child of `parent`. */
static void return_to(struct profile *profile, uint32_t parent)
{
    while (profile->ancestors.count > 0 && ARRAY_LAST(profile->ancestors).span != parent)
        profile->ancestors.count--;
    while (profile->instances_used > 0 &&
           profile->instances.items[profile->instances_used - 1]->depth >= profile->ancestors.count)
        end_instance(profile, profile->instances.items[--profile->instances_used]);
}

/* A line runs once, though its pipeline or subshell, their commands and programs are several spans.
 */
static bool is_part_of_line(const struct counted_event *event)
{
    return entry_of(event, BY_LINE)->instance &&
           (event->site->is_grouping || event->site->key.line_span ||
            ARRAY_LAST(event->profile->ancestors).is_grouping);
}

__attribute__((flatten)) static void count_span(struct profile *profile, uint32_t number)
{
    const struct tree_span *span = &profile->tree.spans.items[number];
    struct counted_event event;
    bool is_counted = !span->is_repeat && look_up(&event, profile, span->ref, number);

    return_to(profile, span->parent);
    if (is_counted) {
        for (unsigned left = event.site->rankings & ~(1U << BY_PATH); left;) {
            enum ranking_kind kind = next_kind(&left);
            if (kind != BY_LINE || !is_part_of_line(&event))
                count_event(&event, kind);
            if (!entry_of(&event, kind)->instance)
                begin_instance(&event, kind, span);
            if (profile->options.usage && profile->tree.waits.count)
                activity_add_waits_for_others(&make_details(entry_of(&event, kind))->activity,
                                              &profile->tree, number);
        }
        /* A probe is often put on a wait, to measure it. */
        if (!profile->tree.waits.count || source_traits(event.site->key.source)->is_system)
            childless_time_visit(&profile->tree, number, add_self, &event);
        else
            self_time_visit(&profile->tree, number, add_self, &event);
        struct time_range *range =
            event.site->rankings & 1 << BY_SYSTEM ? &profile->system_range : &profile->range;
        *range = range_union(*range, (struct time_range){span->start, span->end});
    }
    *ARRAY_PUSH(profile->ancestors) =
        (struct profile_ancestor){number, is_counted && event.site->is_grouping};
}

__attribute__((flatten)) static void add_critical(void *context, const struct path_stretch *path,
                                                  enum cause_why why)
{
    struct profile *profile = context;
    uint32_t span = path->span;
    struct counted_event event;

    if (path->is_between || !look_up(&event, profile, profile->tree.spans.items[span].ref, span))
        return;

    struct host_stretch stretch = stretch_of(&event, span, path->from, path->to);
    int64_t length = stretch.to - stretch.from;
    if (length == 0)
        return;
    profile->path_length += length;
    for (unsigned left = event.site->rankings; left;)
        entry_of(&event, next_kind(&left))->critical += length;

    struct profile_entry *entry = entry_of(&event, BY_PATH);
    entry->first = stretch.from + tree_shift(&profile->tree, span);
    if (!entry->details && !profile->has_details && why == WHY_UNKNOWN)
        return;
    if (!entry->details)
        make_details(entry)->activity.seconds[WHY_UNKNOWN] =
            (double)(entry->critical - length) / SECOND;
    entry->details->activity.seconds[why] += (double)length / SECOND;
    if (profile->has_details)
        add_usage(profile, &entry->details->usage, &(struct activity){0}, stretch, stretch.to);
}

/* Points have no times, and a live list should keep its order. */
static int by_total_and_name(const void *left, const void *right)
{
    const struct name_entry *a = *(struct name_entry *const *)left;
    const struct name_entry *b = *(struct name_entry *const *)right;

    return ORDER(b->entry.total, a->entry.total) ?: ORDER(b->entry.count, a->entry.count) ?: strcmp(a->name.data, b->name.data);
}

struct ranked_entry {
    int64_t measure, first;
    size_t found;
    struct profile_entry *entry;
};

static int by_measure_and_time(const void *left, const void *right)
{
    const struct ranked_entry *a = left, *b = right;

    return ORDER(b->measure, a->measure) ?: ORDER(a->first, b->first) ?: ORDER(a->found, b->found);
}

/* It sorts copies of the keys, since many entries would not stay in the cache. The walks meet the
 * last entry first, so reversed they are often in order. */
static void rank(struct ranking *ranking, enum ranking_kind kind)
{
    size_t count = ranking->entries.count;
    struct ranked_entry *ranked = must_calloc(count, sizeof *ranked);

    for (size_t i = 0; i < count; i++) {
        struct profile_entry *entry = ranking->entries.items[count - 1 - i];
        ranked[i] = (struct ranked_entry){kind == BY_LINE || kind == BY_COMMAND ? entry->self
                                                                                : entry->total,
                                          entry->first, count - 1 - i, entry};
    }
    array_sort(ranked, count, sizeof *ranked, by_measure_and_time);
    for (size_t i = 0; i < count; i++)
        ranking->entries.items[i] = ranked[i].entry;
    free(ranked);
}

static void finish(struct profile *profile)
{
    return_to(profile, NO_SPAN);
    if (range_is_empty(profile->range))
        profile->range = profile->system_range;
    if (range_is_empty(profile->range))
        profile->range = (struct time_range){0, 0};
    if (profile->options.rankings & 1 << BY_PATH)
        causes_begin(&profile->causes, &profile->tree,
                     (struct causes_options){NO_SPAN, .skips_short = true, add_critical, profile});
    while (causes_advance(&profile->causes))
        continue;
    for (enum ranking_kind kind = 0; kind < RANKING_COUNT; kind++)
        if (kind == BY_NAME)
            ARRAY_SORT(profile->rankings[kind].entries, by_total_and_name);
        else
            rank(&profile->rankings[kind], kind);
}

bool profile_advance(struct profile *profile)
{
    struct tree *tree = &profile->tree;

    if (profile->scan.next != profile->scan.end &&
        store_scan_step(tree->store, &profile->scan, count_outside_tree, profile))
        return true;
    if (!profile->options.skips_times && tree_advance(tree))
        return true;
    if (profile->next == 0 && tree->spans.count > 0 && profile->options.rankings & 1 << BY_FAILURE)
        profile->fatal = failures_find_fatal(tree);
    profile->has_details =
        profile->options.usage && (profile->options.usage->hosts.count ||
                                   profile->options.breakdowns || activity_may_be_known(tree));
    for (size_t end = min_size(profile->next + STEP_SPANS, tree->spans.count);
         profile->next < end;) {
        tree_prefetch(tree, (struct span_list){tree->top_down, tree->spans.count}, profile->next);
        count_span(profile, tree->top_down[profile->next++]);
    }
    if (profile->next < tree->spans.count)
        return true;
    finish(profile);
    return false;
}
