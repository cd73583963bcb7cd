#include "client/dashboard/model/query.h"

#include "metrics/event/json.h"

void pattern_set(struct search_pattern *pattern, const char *text)
{
    pattern->text.length = 0;
    buffer_add_text(&pattern->text, text_of(text));
    pattern->key_length = strcspn(text, "=");
    pattern->has_key = text[pattern->key_length] == '=';
    pattern->attribute = attribute_named((struct text){pattern->text.data, pattern->key_length});
    pattern->may_be_number = !text[strspn(text, "0123456789abcdefx+-.")];
    pattern->ignores_case = true;
    for (; *text; text++)
        if (*text >= 'A' && *text <= 'Z')
            pattern->ignores_case = false;
}

void pattern_clear(struct search_pattern *pattern)
{
    buffer_free(&pattern->text);
    buffer_free(&pattern->scratch);
    buffer_free(&pattern->members);
}

static bool is_in(const struct search_pattern *pattern, struct text text)
{
    const char *wanted = pattern->text.data;
    size_t length = pattern->text.length;

    if (text.length < length || length == 0)
        return false;
    if (!pattern->ignores_case)
        return memmem(text.data, text.length, wanted, length) != NULL;
    for (size_t at = 0; at + length <= text.length; at++) {
        size_t same = 0;
        for (; same < length; same++) {
            char c = text.data[at + same];
            if ((c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c) != wanted[same])
                break;
        }
        if (same == length)
            return true;
    }
    return false;
}

static bool is_in_value(struct search_pattern *pattern, const struct field *field)
{
    if (field->type == FIELD_STRING || field->type == FIELD_JSON)
        return is_in(pattern, field->string);
    if (!pattern->may_be_number)
        return false;

    /* An address is found in either base. */
    pattern->scratch.length = 0;
    buffer_add_value(&pattern->scratch, field);
    buffer_add_char(&pattern->scratch, '\0');
    json_add_value(&pattern->scratch, field);
    return is_in(pattern, buffer_text(&pattern->scratch));
}

static bool is_in_pair(struct search_pattern *pattern, struct text key, const struct field *field)
{
    struct buffer *pair = &pattern->scratch;

    pair->length = 0;
    for (int spelling = 0; spelling < 1 + (field->type == FIELD_INT); spelling++) {
        buffer_add_text(pair, key);
        buffer_add_char(pair, '=');
        (spelling ? json_add_value : buffer_add_value)(pair, field);
        buffer_add_char(pair, '\0');
    }
    return is_in(pattern, buffer_text(pair));
}

static bool is_in_texts(struct search_pattern *pattern, struct text name, struct text fields)
{
    struct field field;

    if (is_in(pattern, name))
        return true;
    while (fields_next(&fields, &field))
        if (pattern->has_key ? is_in_pair(pattern, field.key, &field)
                             : is_in_value(pattern, &field))
            return true;
    return false;
}

bool search_matches_event(struct search_pattern *pattern, const struct event *event,
                          struct text host)
{
    struct text key = {pattern->text.data, pattern->key_length};
    struct field field;

    return is_in_texts(pattern, event->name, event->fields) ||
           (pattern->has_key &&
            attribute_read(pattern->attribute, event, host, &field, &pattern->members) &&
            is_in_pair(pattern, key, &field));
}

bool search_matches(struct search_pattern *pattern, const struct store *store, record_ref ref)
{
    struct event event;

    if (pattern->text.length == 0)
        return false;
    /* Only a built-in attribute or a nested field needs the whole event. */
    if (!pattern->has_key || (pattern->attribute.id == ATTRIBUTE_FIELD &&
                              !memchr(pattern->text.data, '.', pattern->key_length)))
        return is_in_texts(pattern, store_name(store, ref), store_fields(store, ref));
    store_event(store, ref, &event);
    return search_matches_event(pattern, &event,
                                text_of(store_host_name(store, store_origin(store, ref)->host)));
}

bool event_filter_passes(const struct record_filter *filter, const struct event *event,
                         struct text host)
{
    const struct table *hidden = filter->hidden_names;

    return event->head.type == EVENT_LOSS ||
           (!(hidden && hidden->count && table_has(hidden, event->name)) &&
            (!filter->filter || filter_passes(filter->filter, event, host)));
}

struct query_results {
    const struct store *store;
    const struct event_query *query;
    struct event_place where;
    struct event_place *places;
    size_t count, limit;
    struct time_range starts; /* narrows once there are enough */
};

/* Whether an event comes before `other` in the direction of the query. */
static bool query_is_nearer(const struct event_query *query, int64_t start, record_ref ref,
                            const struct row_entry *other)
{
    if (start != other->start)
        return (start < other->start) != query->backwards;
    return ref != other->ref && store_is_older(ref, other->ref) != query->backwards;
}

/* Whether the event lies in that direction at all. */
static bool query_reaches(const struct event_query *query, const struct row_entry *entry)
{
    if (query->past)
        return query_is_nearer(query, query->time, query->past, entry);
    return query->backwards ? entry->start <= query->time : entry->start >= query->time;
}

static void keep(struct query_results *found, const struct row_entry *entry)
{
    size_t at = found->count;

    while (at > 0 &&
           query_is_nearer(found->query, entry->start, entry->ref, &found->places[at - 1].entry))
        at--;
    if (at == found->limit)
        return;
    found->count = min_size(found->count + 1, found->limit);
    memmove(&found->places[at + 1], &found->places[at],
            (found->count - 1 - at) * sizeof *found->places);
    found->places[at] = found->where;
    found->places[at].entry = *entry;
    if (found->count == found->limit)
        *(found->query->backwards ? &found->starts.start : &found->starts.end) =
            found->places[found->count - 1].entry.start;
}

static bool collect(struct row_walk *walk, const struct row_entry *entry)
{
    struct query_results *found = walk->context;
    const struct event_query *query = found->query;

    if (query->backwards ? entry->start < found->starts.start : entry->start > found->starts.end)
        return false;
    if (query->timeout && --*query->timeout < 0)
        return false;
    if (query_reaches(query, entry) &&
        (!query->pattern || search_matches(query->pattern, found->store, entry->ref)))
        keep(found, entry);
    return true;
}

static void collect_row(const struct lane_layout *layout, struct query_results *found,
                        const struct lane *lane, int number)
{
    const struct row *row = lane_row(lane, number);
    struct row_walk walk = {found->starts, found->query->backwards, found->query->only_failures,
                            collect, found};

    found->where = (struct event_place){.lane = lane, .row = row_line(number)};
    if (row)
        row_walk(row, &layout->timebase, &walk);
}

size_t query_run(const struct lane_layout *layout, const struct event_query *query,
                 struct event_place *places, size_t limit)
{
    struct query_results found = {layout->timebase.store, query, .places = places, .limit = limit};

    found.starts = query->backwards ? (struct time_range){TIME_MIN, query->time}
                                    : (struct time_range){query->time, TIME_MAX};
    if (limit == 0)
        return 0;
    if (query->lane) {
        for (int number = ROW_FIRST; number <= query->row; number++)
            if (row_line(number) == query->row)
                collect_row(layout, &found, query->lane, number);
        return found.count;
    }
    for (uint32_t i = 0; i < layout_lane_count(layout); i++) {
        const struct lane *lane = layout_lane(layout, i);
        for (int number = ROW_FIRST; number < lane_depth(lane); number++)
            collect_row(layout, &found, lane, number);
    }
    return found.count;
}

static bool is_another(struct row_walk *walk, const struct row_entry *entry)
{
    return entry->ref != *(const record_ref *)walk->context;
}

bool query_locate(const struct lane_layout *layout, record_ref ref, struct event_place *place)
{
    struct row_entry entry = row_entry_of(&layout->timebase, ref);
    struct row_walk walk = {{entry.start, entry.start}, .visit = is_another, .context = &ref};
    uint32_t host = store_origin(layout->timebase.store, ref)->host;

    for (uint32_t i = 0; i < layout_lane_count(layout); i++) {
        const struct lane *lane = layout_lane(layout, i);
        if (lane->host != host)
            continue;
        for (int number = ROW_FIRST; number < lane_depth(lane); number++) {
            if (!row_walk(lane_row(lane, number), &layout->timebase, &walk)) {
                *place = (struct event_place){entry, lane, row_line(number)};
                return true;
            }
        }
    }
    return false;
}

struct match_step {
    struct match_count *count;
    const struct timebase *timebase;
    const struct grouping *grouping;
    const struct record_filter *filter;
    struct search_pattern *pattern;
};

static void keep_nearer(const struct event_query *query, struct row_entry *best,
                        const struct row_entry *entry)
{
    if (!best->ref || query_is_nearer(query, entry->start, entry->ref, best))
        *best = *entry;
}

static void count_match(void *context, record_ref ref)
{
    const struct match_step *step = context;
    struct match_count *count = step->count;
    const struct store_record *record = store_record(step->timebase->store, ref);

    if (!search_matches(step->pattern, step->timebase->store, ref) ||
        !grouping_shows(step->grouping, record->type, record->is_state) ||
        !record_filter_passes(step->filter, step->timebase->store, ref))
        return;

    struct row_entry entry = row_entry_of(step->timebase, ref);
    keep_nearer(&count->query, &count->outermost, &entry);
    if (query_reaches(&count->query, &entry))
        keep_nearer(&count->query, &count->nearest, &entry);
    count->matches++;
    count->rank += entry.start < count->until.start ||
                   (entry.start == count->until.start && !store_is_older(count->until.ref, ref));
}

static void count_if_finished(void *context, record_ref ref)
{
    if (!store_record(((const struct match_step *)context)->timebase->store, ref)->is_open)
        count_match(context, ref);
}

/* A running span will come again when it ends, so those are counted anew each time. */
bool match_count_advance(struct match_count *count, const struct lane_layout *layout,
                         const struct record_filter *filter, struct search_pattern *pattern)
{
    const struct store *store = layout->timebase.store;
    struct match_step step = {count, &layout->timebase, &layout->grouping, filter, pattern};

    count->matches = count->finished_matches;
    count->rank = count->finished_rank;
    count->scan.end = store->end;

    bool has_more = store_scan_step(store, &count->scan, count_if_finished, &step);
    count->finished_matches = count->matches;
    count->finished_rank = count->rank;
    for (uint32_t id = 0; !has_more && id < table_limit(&store->open); id++)
        if (table_value(&store->open, id))
            count_match(&step, *(const record_ref *)table_value(&store->open, id));
    return has_more;
}
