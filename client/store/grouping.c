#include "client/store/grouping.h"

#include "metrics/json.h"

enum {
    LEVEL_MAX = 12,    /* deeper processes are listed beside their parents */
    SIBLINGS_MAX = 32, /* lanes for one name and parent; then processes are stacked in them */
    VALUE_MAX = 120
};

void grouping_init(struct grouping *grouping, const struct store *store, const char *field)
{
    *grouping = (struct grouping){
        .store = store,
        .field = field ? must_strdup(field) : NULL,
        .lanes.value_size = sizeof(struct lane),
        .orphans_checked = store->end,
    };
}

void grouping_clear(struct grouping *grouping)
{
    for (uint32_t i = 0; i < table_limit(&grouping->lanes); i++)
        lane_clear(table_value(&grouping->lanes, i));
    table_clear(&grouping->lanes);
    free(grouping->seats.items);
    free(grouping->field);
    buffer_free(&grouping->path);
    buffer_free(&grouping->value);
}

/* A lane's key is its host and then its path. */
static void start_key(struct buffer *key, uint32_t host, const char *path)
{
    key->length = 0;
    buffer_add(key, &host, sizeof host);
    buffer_add_text(key, text_of(path));
}

struct lane *grouping_find(const struct grouping *grouping, uint32_t host, const char *path)
{
    struct buffer key = {0};

    start_key(&key, host, path);
    uint32_t id = table_find(&grouping->lanes, buffer_text(&key));
    buffer_free(&key);
    return table_value(&grouping->lanes, id);
}

static void set_name(struct lane *lane, struct text name)
{
    free(lane->name);
    lane->name = text_dup(name);
}

static void set_parent(struct lane *lane, struct lane *parent)
{
    lane->parent = parent;
    lane->level = parent ? parent->level + 1 : 0;
}

/* The lane that the scratch path names, which is made if it is new. */
static struct lane *lane_at_path(struct grouping *grouping, enum lane_kind kind, struct text name,
                                 struct lane *parent)
{
    uint32_t id = table_find(&grouping->lanes, buffer_text(&grouping->path)), host;
    bool added;

    if (id != TABLE_NONE)
        return table_value(&grouping->lanes, id);
    memcpy(&host, grouping->path.data, sizeof host);
    if (grouping->lanes.count >= LANES_MAX && kind != LANE_LOSS) {
        start_key(&grouping->path, host, "others");
        name = TEXT("(others)");
        parent = NULL;
    }
    id = table_add(&grouping->lanes, buffer_text(&grouping->path), &added);

    struct lane *lane = table_value(&grouping->lanes, id);
    if (added) {
        *lane = (struct lane){.kind = kind, .host = host, .number = id, .thread = TABLE_NONE};
        lane->path = table_key(&grouping->lanes, id).data + sizeof host;
        set_name(lane, name);
        set_parent(lane, parent);
    }
    return lane;
}

static struct lane *named_lane(struct grouping *grouping, enum lane_kind kind, uint32_t host,
                               const char *prefix, struct text name, struct lane *parent)
{
    const char *nul = name.length ? memchr(name.data, '\0', name.length) : NULL;

    name = text_cut(name, nul ? min_size(nul - name.data, VALUE_MAX) : VALUE_MAX);
    start_key(&grouping->path, host, prefix);
    buffer_add_text(&grouping->path, name);
    return lane_at_path(grouping, kind, name, parent);
}

static record_ref find_parent(struct grouping *grouping, const struct thread *thread,
                              record_ref near)
{
    size_t slot = thread->parent % PARENT_CACHE_SIZE;
    record_ref *cached = &grouping->parents[slot].ref;

    if (grouping->parents[slot].id == thread->parent &&
        (*cached == NO_RECORD || store_holds(grouping->store, *cached)))
        return *cached;
    grouping->parents[slot].id = thread->parent;
    *cached = store_find(grouping->store, thread->parent, near);
    if (*cached == NO_RECORD) {
        size_t orphan = grouping->orphan_count++ % ORPHANS_MAX;
        grouping->orphans[orphan].id = thread->parent;
        grouping->orphans[orphan].host = thread->host;
    }
    return *cached;
}

bool grouping_check(struct grouping *grouping)
{
    const struct store *store = grouping->store;

    if (grouping->orphans_checked == store->end)
        return grouping->is_stale;
    for (size_t i = 0; i < min_size(grouping->orphan_count, ORPHANS_MAX); i++) {
        record_ref found =
            store_find_since(store, grouping->orphans[i].id, grouping->orphans_checked);
        if (found && store_origin(store, found)->host == grouping->orphans[i].host)
            grouping->is_stale = true;
    }
    grouping->orphans_checked = store->end;
    return grouping->is_stale;
}

static struct lane *thread_lane(struct grouping *grouping, uint32_t number, record_ref near,
                                int reach);

/* `reach` ends the climb, where parents form a loop or a very long chain. */
static struct lane *parent_lane(struct grouping *grouping, const struct thread *thread,
                                record_ref near, int reach)
{
    const struct store *store = grouping->store;
    uint32_t number = TABLE_NONE;

    if (thread->tid != thread->pid)
        number = threads_leader(&store->threads, thread);
    if (number == TABLE_NONE && thread->parent) {
        record_ref parent = find_parent(grouping, thread, near);
        if (parent && store_origin(store, parent)->host == thread->host)
            number = store_origin(store, parent)->thread;
    }
    if (number == TABLE_NONE || store_thread(store, number) == thread || reach == 0)
        return NULL;

    struct lane *lane = thread_lane(grouping, number, near, reach - 1);
    return lane->level < LEVEL_MAX ? lane : lane->parent;
}

static bool is_vacant(const struct grouping *grouping, const struct lane *lane,
                      const struct thread *thread)
{
    const struct thread *last = store_thread(grouping->store, lane->thread);

    return !last || last == thread || !last->is_shell || last->root.end <= thread->root.start ||
           thread->root.end <= lane_digest(lane).extent.start;
}

/* A shell forks thousands of short processes, which would each have a lane that is all but empty.
 */
static struct lane *shared_lane(struct grouping *grouping, const struct thread *thread,
                                struct lane *parent)
{
    for (unsigned sibling = 0;; sibling++) {
        unsigned slot = sibling < SIBLINGS_MAX ? sibling : (unsigned)thread->pid % SIBLINGS_MAX;
        start_key(&grouping->path, thread->host, parent ? parent->path : "shell");
        buffer_format(&grouping->path, "/%s#%u", thread->name, slot);
        struct lane *lane = lane_at_path(grouping, LANE_THREAD, text_of(thread->name), parent);
        if (sibling == SIBLINGS_MAX || is_vacant(grouping, lane, thread))
            return lane;
    }
}

static bool is_within(const struct lane *lane, const struct lane *ancestor)
{
    while (lane && lane != ancestor)
        lane = lane->parent;
    return lane != NULL;
}

static struct lane *own_lane(struct grouping *grouping, const struct thread *thread,
                             struct lane *parent)
{
    start_key(&grouping->path, thread->host, "");
    buffer_format(&grouping->path, "thread/%d/%d", thread->pid, thread->tid);

    struct lane *lane = lane_at_path(grouping, LANE_THREAD, TEXT(""), parent);
    if (strcmp(lane->path, "others") != 0) {
        set_name(lane, text_of(thread->name));
        if (!is_within(parent, lane))
            set_parent(lane, parent);
        lane->thread_count = 0;
    }
    return lane;
}

static struct lane *thread_lane(struct grouping *grouping, uint32_t number, record_ref near,
                                int reach)
{
    const struct thread *thread = store_thread(grouping->store, number);

    while (grouping->seats.count <= number)
        *ARRAY_PUSH(grouping->seats) = (struct seat){0};
    if (grouping->seats.items[number].serial == thread->serial)
        return grouping->seats.items[number].lane;

    struct lane *parent = parent_lane(grouping, thread, near, reach);
    struct seat *seat = &grouping->seats.items[number];
    struct lane *lane = thread->is_shell ? shared_lane(grouping, thread, parent)
                                         : own_lane(grouping, thread, parent);
    /* A number that eviction has freed comes back with another serial too. */
    if (seat->lane && seat->lane != lane && seat->pid == thread->pid)
        grouping->is_stale = true;
    *seat = (struct seat){lane, thread->serial, thread->pid};
    lane->thread_count += lane->thread_count == 0 || lane->pid != thread->pid;
    lane->thread = number;
    lane->pid = thread->pid;
    lane->tid = thread->tid;
    return lane;
}

/* Adds nothing if the word is not a built-in one, or the event has no such value. */
static bool add_built_in(struct buffer *value, const char *word, const struct event *event,
                         const char *host)
{
    const struct event_head *head = &event->head;

    if (!strcmp(word, "name"))
        buffer_add_text(value, event->name);
    else if (!strcmp(word, "host"))
        buffer_add_text(value, text_of(host));
    else if (!strcmp(word, "source"))
        buffer_add_text(value, text_of(event_source_name(head->source)));
    else if (!strcmp(word, "trace") && event_has_trace(head))
        buffer_add_hex(value, head->trace, sizeof head->trace);
    else if (!strcmp(word, "pid") && head->pid)
        buffer_add_int(value, head->pid);
    else if (!strcmp(word, "tid") && head->tid)
        buffer_add_int(value, head->tid);
    else if (!strcmp(word, "uid") && head->uid != UID_UNKNOWN)
        buffer_add_uint(value, head->uid);
    else if (!strcmp(word, "status") && head->has_status)
        buffer_add_int(value, head->status);
    else
        return false;
    return true;
}

static struct lane *value_lane(struct grouping *grouping, record_ref ref, uint32_t host)
{
    static const char own[] = "fields.";
    const char *word = grouping->field, *host_name = store_host_name(grouping->store, host);
    struct buffer *value = &grouping->value;
    struct event event;
    struct field field;

    value->length = 0;
    store_event(grouping->store, ref, &event);
    if (!add_built_in(value, word, &event, host_name)) {
        if (!strncmp(word, own, sizeof own - 1))
            word += sizeof own - 1;
        if (!fields_find(event.fields, text_of(word), &field))
            buffer_add_text(value, TEXT("(none)"));
        else if (field.type == FIELD_STRING)
            buffer_add_printable(value, text_cut(field.string, VALUE_MAX));
        else
            json_add_value(value, &field);
    }
    if (grouping->store->host_names.count < 2)
        return named_lane(grouping, LANE_VALUE, host, "value/", buffer_text(value), NULL);

    struct lane *group =
        named_lane(grouping, LANE_VALUE, NO_HOST, "value/", buffer_text(value), NULL);
    start_key(&grouping->path, host, group->path);
    return lane_at_path(grouping, LANE_VALUE, text_of(host_name), group);
}

struct lane *grouping_lane_for(struct grouping *grouping, record_ref ref, bool *is_state)
{
    const struct store *store = grouping->store;
    const struct origin *origin = store_origin(store, ref);
    struct field lane;

    *is_state = false;
    if (store_record(store, ref)->type == EVENT_LOSS)
        return named_lane(grouping, LANE_LOSS, origin->host, "", TEXT("loss"), NULL);
    if (grouping->field)
        return value_lane(grouping, ref, origin->host);
    if (origin->source == SOURCE_LOG)
        return named_lane(grouping, LANE_LOG, origin->host, "log/", store_name(store, ref), NULL);
    if (origin->source == SOURCE_KERNEL &&
        fields_find(store_fields(store, ref), TEXT("lane"), &lane) && lane.type == FIELD_STRING)
        return named_lane(grouping, LANE_KERNEL, origin->host, "kernel/", lane.string, NULL);
    if (!origin->has_pid && !origin->has_tid)
        return named_lane(grouping, LANE_KERNEL, origin->host, "source/",
                          text_of(event_source_name(origin->source)), NULL);
    return thread_lane(grouping, origin->thread, ref, 2 * LEVEL_MAX);
}
