#include "client/query/event_tables.h"

#include "client/analysis/self_time.h"
#include "client/base/spill.h"
#include "client/query/narrow_rows.h"
#include "metrics/event/attribute.h"
#include "metrics/event/json.h"

/* The ids of the other columns are those of their attributes. */
enum {
    EVENT_TIME_TEXT = ATTRIBUTE_FIELD + 1,
    EVENT_FIELDS,
    EVENT_SELF
};

#define KIND_COLUMNS \
    COLUMN("type", TEXT, FEW, ATTRIBUTE_TYPE, .is_of_class = true), \
        COLUMN("host", TEXT, FEW, ATTRIBUTE_HOST, .is_of_class = true), \
        COLUMN("source", TEXT, FEW, ATTRIBUTE_SOURCE, .is_of_class = true), \
        COLUMN("name", TEXT, SOME, ATTRIBUTE_NAME, .is_of_class = true)
#define TIME_COLUMNS \
    COLUMN("time", TEXT, MANY, EVENT_TIME_TEXT), COLUMN("time_ns", INTEGER, MANY, ATTRIBUTE_TIME)
#define CLOCK_COLUMNS \
    COLUMN("bound_ns", INTEGER, SOME, ATTRIBUTE_BOUND), COLUMN("clock", TEXT, FEW, ATTRIBUTE_CLOCK)
#define TRACE_COLUMNS \
    COLUMN("id", TEXT, MANY, ATTRIBUTE_ID), COLUMN("parent", TEXT, MANY, ATTRIBUTE_PARENT), \
        COLUMN("trace", TEXT, MANY, ATTRIBUTE_TRACE)
#define OWNER_COLUMNS \
    COLUMN("pid", INTEGER, SOME, ATTRIBUTE_PID), COLUMN("tid", INTEGER, SOME, ATTRIBUTE_TID), \
        COLUMN("uid", INTEGER, FEW, ATTRIBUTE_UID)

static const struct query_column span_columns[] = {
    KIND_COLUMNS,
    TIME_COLUMNS,
    COLUMN("duration_ns", INTEGER, MANY, ATTRIBUTE_DURATION),
    COLUMN("self_ns", INTEGER, MANY, EVENT_SELF, .is_derived = true),
    CLOCK_COLUMNS,
    TRACE_COLUMNS,
    OWNER_COLUMNS,
    COLUMN("status", INTEGER, FEW, ATTRIBUTE_STATUS),
    COLUMN("state", TEXT, FEW, ATTRIBUTE_STATE, .is_of_class = true),
    COLUMN("fields", JSON, MANY, EVENT_FIELDS),
};

static const struct query_column point_columns[] = {
    KIND_COLUMNS,
    TIME_COLUMNS,
    CLOCK_COLUMNS,
    TRACE_COLUMNS,
    OWNER_COLUMNS,
    COLUMN("status", INTEGER, FEW, ATTRIBUTE_STATUS),
    COLUMN("fields", JSON, MANY, EVENT_FIELDS),
};

static const struct query_column loss_columns[] = {
    KIND_COLUMNS,
    COLUMN("count", INTEGER, SOME, ATTRIBUTE_LOST_COUNT),
    COLUMN("cause", TEXT, FEW, ATTRIBUTE_LOST_CAUSE),
    TIME_COLUMNS,
    COLUMN("duration_ns", INTEGER, MANY, ATTRIBUTE_DURATION),
    CLOCK_COLUMNS,
    OWNER_COLUMNS,
    COLUMN("fields", JSON, MANY, EVENT_FIELDS),
};

/* Unless its rows are narrow, a row is a record_ref. */
struct event_table {
    struct query_table table;
    struct event_tables *all;
    bool keeps_fields, keeps_links;
};

struct event_tables {
    struct event_table of_type[EVENT_LOSS + 1];
    struct store *store;
    ARRAY_OF(struct host_scope) hosts;
    struct loss_total lost;
    bool needs_tree, has_full_table;
    int64_t *self_times; /* for each record of the store; -1 for none */
    struct time_cache time_cache;
    struct buffer scratch;
};

struct event_candidate {
    struct event_tables *tables;
    const struct event *event;
    size_t host;
};

static bool read_event(const struct event_candidate *candidate, int id, struct field *value,
                       struct buffer *scratch)
{
    const struct event *event = candidate->event;
    const char *host = store_host_name(candidate->tables->store, candidate->host);

    if (id < ATTRIBUTE_FIELD)
        return attribute_read((struct attribute){.id = id}, event,
                              id == ATTRIBUTE_HOST ? text_of(host) : TEXT(""), value, scratch);
    if (id == EVENT_TIME_TEXT)
        return give_time(value, event->head.time, &candidate->tables->time_cache, scratch);
    scratch->length = 0;
    json_add_fields(scratch, event->fields);
    return event->fields.length > 0 && give_string(value, buffer_string(scratch));
}

static bool read_candidate(void *context, int id, struct field *value)
{
    const struct event_candidate *candidate = context;

    if (id == ATTRIBUTE_DURATION && candidate->event->head.type == EVENT_SPAN) {
        value->type = FIELD_INT;
        value->integer = candidate->event->head.duration;
        return true;
    }
    return read_event(candidate, id, value, &candidate->tables->scratch);
}

static __attribute__((noinline)) bool read_whole(struct event_tables *tables, record_ref ref,
                                                 int id, struct field *value,
                                                 struct buffer *scratch)
{
    struct event event;

    store_event(tables->store, ref, &event);
    return read_event(
        &(struct event_candidate){tables, &event, store_origin(tables->store, ref)->host}, id,
        value, scratch);
}

/* The commonest columns are read without putting the event together. */
static bool read_row(struct query_table *table, uint32_t ref, int id, struct field *value,
                     struct buffer *scratch)
{
    struct event_tables *tables = ((struct event_table *)table)->all;
    const struct store_record *record = store_record(tables->store, ref);

    value->type = FIELD_INT;
    if (id == ATTRIBUTE_NAME && record->type != EVENT_LOSS) {
        value->type = FIELD_STRING;
        value->string = store_name(tables->store, ref);
    } else if (id == ATTRIBUTE_DURATION && record->type == EVENT_SPAN) {
        value->integer = record->duration;
    } else if (id == ATTRIBUTE_TIME) {
        value->integer = record->time;
    } else if (id == EVENT_SELF) {
        value->integer = tables->self_times[ref - tables->store->first];
        return value->integer >= 0;
    } else {
        return read_whole(tables, ref, id, value, scratch);
    }
    return true;
}

/* With the name, this is an event's class. */
static uint32_t kind_of(size_t host, enum event_source source, unsigned state)
{
    return (uint32_t)host << 12 | source << 8 | state;
}

static uint64_t class_of(const struct query_table *table, uint32_t ref)
{
    const struct store *store = ((const struct event_table *)table)->all->store;
    const struct store_record *record = store_record(store, ref);
    const struct store_origin *origin = store_origin(store, ref);

    return (uint64_t)record->name << 32 | kind_of(origin->host, origin->source, record->state);
}

struct event_tables *event_tables_new(void)
{
    static const struct query_table kinds[] = {
        [EVENT_SPAN] = QUERY_TABLE("spans", span_columns, read_row, class_of),
        [EVENT_POINT] = QUERY_TABLE("points", point_columns, read_row, class_of),
        [EVENT_LOSS] = QUERY_TABLE("losses", loss_columns, read_row, class_of),
    };
    struct event_tables *tables = must_calloc(1, sizeof *tables);

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        tables->of_type[i] = (struct event_table){.table = kinds[i], .all = tables};
    tables->store = store_new();
    return tables;
}

void event_tables_free(struct event_tables *tables)
{
    for (size_t i = 0; i < COUNT_OF(tables->of_type); i++) {
        narrow_rows_free(&tables->of_type[i].table);
        query_table_clear(&tables->of_type[i].table);
    }
    store_free(tables->store);
    buffer_free(&tables->scratch);
    free(tables->hosts.items);
    free(tables->self_times);
    free(tables);
}

struct query_table *event_tables_get(struct event_tables *tables, enum event_type type)
{
    return &tables->of_type[type].table;
}

bool event_tables_begin(struct event_tables *tables, bool has_early_spans)
{
    bool needs_fields = false;

    tables->needs_tree = table_uses(&tables->of_type[EVENT_SPAN].table, EVENT_SELF);
    for (enum event_type type = 0; type < COUNT_OF(tables->of_type); type++) {
        struct event_table *own = &tables->of_type[type];
        bool is_in_tree = type == EVENT_SPAN && tables->needs_tree;
        own->table.demand.wants_all |= is_in_tree;
        own->keeps_fields = table_uses(&own->table, EVENT_FIELDS);
        own->keeps_links = is_in_tree || table_uses(&own->table, ATTRIBUTE_PARENT) ||
                           table_uses(&own->table, ATTRIBUTE_TRACE);
        if (!is_in_tree && !has_early_spans && narrow_rows_suffice(&own->table))
            narrow_rows_begin(&own->table);
        needs_fields |= own->keeps_fields || is_in_tree;
    }
    return needs_fields;
}

void event_tables_hear_of(struct event_tables *tables, size_t host, const char *name, int64_t time)
{
    while (tables->hosts.count <= host)
        *ARRAY_PUSH(tables->hosts) = (struct host_scope){ALL_TIME, TIME_EARLIEST};
    if (tables->hosts.items[host].now == TIME_EARLIEST)
        store_name_host(tables->store, host, name);
    tables->hosts.items[host].now = max_i64(tables->hosts.items[host].now, time_clamp(time));
}

bool event_tables_have_heard(const struct event_tables *tables)
{
    return tables->hosts.count > 0;
}

bool event_tables_are_full(const struct event_tables *tables)
{
    return store_is_full(tables->store) || tables->has_full_table;
}

static void add_to_store(const struct event_table *own, size_t host, struct event event)
{
    const struct source_traits *traits = source_traits(event.head.source);

    if (!own->keeps_fields && !(own->all->needs_tree && (traits->is_script || traits->is_process)))
        event.fields = TEXT("");
    if (!own->keeps_links) {
        event.head.parent = 0;
        memset(event.head.trace, 0, sizeof event.head.trace);
    }
    store_add(own->all->store, host, &event);
}

void event_tables_add(struct event_tables *tables, size_t host, const char *name,
                      const struct event *event)
{
    struct event_table *own = &tables->of_type[event->head.type];
    struct event_candidate candidate = {tables, event, host};

    event_tables_hear_of(tables, host, name, event_extent(&event->head).end);
    if (event->head.type == EVENT_LOSS)
        loss_total_add(&tables->lost, event->head.count);
    /* The end of a span replaces its start, whether or not it is wanted itself. */
    if (!own->table.demand.wants_all &&
        !row_demand_wants(&own->table.demand, read_candidate, &candidate) &&
        !store_awaits(tables->store, host, event))
        return;
    if (own->table.narrow)
        tables->has_full_table |= !narrow_rows_add(
            &own->table, event->name, kind_of(host, event->head.source, event->head.state),
            read_candidate, &candidate);
    else
        add_to_store(own, host, *event);
}

static void add_row(void *context, record_ref ref)
{
    struct event_tables *tables = context;

    *ARRAY_PUSH(tables->of_type[store_record(tables->store, ref)->type].table.rows) = ref;
}

struct self_sum {
    const struct tree *tree;
    struct time_range window;
    int64_t total;
};

static void add_stretch(void *context, uint32_t span, int64_t from, int64_t to)
{
    struct self_sum *sum = context;
    int64_t shift = tree_shift(sum->tree, span);

    from = max_i64(from - shift, time_clamp(sum->window.start));
    sum->total += max_i64(0, min_i64(to - shift, time_clamp(sum->window.end)) - from);
}

static void find_self_times(struct event_tables *tables, struct time_range window)
{
    const struct store *store = tables->store;
    size_t count = store->end - store->first;
    struct tree tree;

    tables->self_times = must_calloc(count + 1, sizeof *tables->self_times);
    memset(tables->self_times, -1, count * sizeof *tables->self_times);
    tree_begin(&tree, store,
               (struct tree_scope){.hosts = tables->hosts.items, .skips_system = true});
    tables->hosts.items = NULL;
    while (tree_advance(&tree))
        continue;
    for (uint32_t span = 0; span < tree.spans.count; span++) {
        struct self_sum sum = {&tree, window, 0};
        if (!tree.spans.items[span].is_repeat)
            self_time_visit(&tree, span, add_stretch, &sum);
        tables->self_times[tree.spans.items[span].ref - store->first] = sum.total;
    }
    tree_clear(&tree);
}

struct loss_total event_tables_finish(struct event_tables *tables, struct time_range window)
{
    MAY_SPILL();
    struct store_scan scan = store_scan_all(tables->store, ALL_TIME);

    while (store_scan_step(tables->store, &scan, add_row, tables))
        continue;
    if (tables->needs_tree)
        find_self_times(tables, window);
    return tables->lost;
}
