#include "client/dashboard/model/grouping.h"

#include "client/analysis/stacking.h"
#include "client/trace/search.h"
#include "client/trace/wait.h"

enum {
    LEVEL_MAX = 12,    /* deeper processes are listed beside their parents */
    SIBLINGS_MAX = 32, /* lanes for one name and parent; then processes are stacked in them */
    VALUE_MAX = 120
};

/* Quotes may hold commas and spaces. */
static size_t name_length(const char *list)
{
    size_t start = strlen("fields.");
    bool is_quoted =
        !strncmp(list, "fields.", start) && (list[start] == '"' || list[start] == '\'');

    for (const char *end = list + start * is_quoted;
         is_quoted && (end = strchr(end + 1, list[start]));)
        if (strchr(",", end[1 + strspn(end + 1, " \t")]))
            return end + 1 - list;
    return strcspn(list, ", \t");
}

size_t attributes_named(const char *list, struct attribute attributes[static GROUP_FIELDS_MAX])
{
    for (size_t count = 0; count < GROUP_FIELDS_MAX;) {
        list += strspn(list, " \t");

        size_t length = name_length(list);
        attributes[count++] = attribute_named((struct text){list, length});
        list += length + strspn(list + length, " \t");
        if (length == 0 || *list++ != ',')
            return length && !list[-1] ? count : 0;
    }
    return 0;
}

void grouping_init(struct grouping *grouping, const struct store *store, const char *field)
{
    *grouping = (struct grouping){
        .store = store,
        .field = field ? must_strdup(field) : NULL,
        .is_flow = field && !strcmp(field, GROUP_BY_FLOW),
        .lanes.value_size = sizeof(struct lane),
        .orphans_checked = store->end,
    };
    if (field)
        grouping->attribute_count = attributes_named(grouping->field, grouping->attributes);
}

void grouping_clear(struct grouping *grouping)
{
    for (uint32_t i = 0; i < table_limit(&grouping->lanes); i++)
        lane_clear(table_value(&grouping->lanes, i));
    table_clear(&grouping->lanes);
    free(grouping->by_thread.items);
    free(grouping->finder.far.items);
    free(grouping->field);
    buffer_free(&grouping->path);
    buffer_free(&grouping->value);
    buffer_free(&grouping->scratch);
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
    if (lane->is_traced)
        lane_note_traced(parent);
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

static record_ref find_parent(struct grouping *grouping, const struct thread_info *thread,
                              record_ref near)
{
    size_t slot = thread->parent % PARENT_CACHE_SIZE;
    record_ref *cached = &grouping->parents[slot].ref;

    if (grouping->parents[slot].id == thread->parent &&
        (*cached == NO_RECORD || store_holds(grouping->store, *cached)))
        return *cached;
    grouping->parents[slot].id = thread->parent;
    *cached = store_find_often(grouping->store, &grouping->finder, thread->parent, near,
                               thread->root.start);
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

/* A search for a thread's lane. `reach` ends it, where parents form a loop or a very long chain. */
struct lane_search {
    uint32_t thread;
    bool for_shell; /* the lane is for a shell's span or a program */
    record_ref near;
    int reach;
};

static struct lane *thread_lane(struct grouping *grouping, struct lane_search search);

static bool is_shell_or_program(const struct store *store, record_ref ref)
{
    return store_traits(store, ref)->is_script || store_is_program(store, ref);
}

/* The search for what started the thread, on the same host. Its thread may be TABLE_NONE. */
static struct lane_search origin_of(struct grouping *grouping, struct lane_search search)
{
    const struct store *store = grouping->store;
    const struct thread_info *thread = store_thread(store, search.thread);
    struct lane_search up = {TABLE_NONE, false, search.near, search.reach - 1};

    if (thread->tid != thread->pid)
        up.thread = threads_leader(&store->threads, thread->host, thread->pid);
    if (up.thread == TABLE_NONE && thread->parent && !grouping->is_flow) {
        record_ref parent = find_parent(grouping, thread, search.near);
        if (parent && store_origin(store, parent)->host == thread->host) {
            up.thread = store_origin(store, parent)->thread;
            up.for_shell = is_shell_or_program(store, parent);
        }
    }
    if (up.thread == TABLE_NONE && thread->ppid)
        up.thread = threads_leader(&store->threads, thread->host, thread->ppid);
    if (up.thread == search.thread || search.reach == 0)
        up.thread = TABLE_NONE;
    return up;
}

static bool is_vacant(const struct grouping *grouping, const struct lane *lane,
                      const struct thread_info *thread)
{
    const struct thread_info *last = store_thread(grouping->store, lane->thread);
    struct time_range lifetime = thread_lifetime(thread);

    return !last || last == thread || last->pid != lane->pid ||
           thread_lifetime(last).end <= lifetime.start || !lane_starts_before(lane, lifetime.end);
}

/* A shell forks thousands of short processes, whose own lanes would be all but empty. */
static struct lane *shared_lane(struct grouping *grouping, const struct thread_info *thread,
                                struct lane *parent, bool is_beside)
{
    for (unsigned sibling = 0;; sibling++) {
        unsigned slot = sibling < SIBLINGS_MAX ? sibling : (unsigned)thread->pid % SIBLINGS_MAX;
        start_key(&grouping->path, thread->host, parent ? parent->path : "shell");
        buffer_add_char(&grouping->path, '/');
        buffer_add_text(&grouping->path, text_of(thread->name));
        buffer_add_char(&grouping->path, is_beside ? '&' : '#');
        buffer_add_uint(&grouping->path, slot);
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

static struct lane *own_lane(struct grouping *grouping, const struct thread_info *thread,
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

static struct lane *take_lane(struct grouping *grouping, struct lane_search search)
{
    const struct thread_info *thread = store_thread(grouping->store, search.thread);
    struct lane *parent = thread_lane(grouping, origin_of(grouping, search));

    if (parent && parent->level >= LEVEL_MAX)
        parent = parent->parent;

    struct lane *lane = range_is_empty(thread_lifetime(thread)) || grouping->is_flow
                            ? own_lane(grouping, thread, parent)
                            : shared_lane(grouping, thread, parent,
                                          grouping->by_thread.items[search.thread].is_beside);
    lane->thread_count += lane->thread_count == 0 || lane->pid != thread->pid;
    lane->thread = search.thread;
    lane->pid = thread->pid;
    lane->tid = thread->tid;
    return lane;
}

/* Programs that run side by side cannot both be inline, or their children would be mixed up. */
static bool take_turn(struct grouping *grouping, uint32_t child, uint32_t parent)
{
    uint32_t *last = &grouping->by_thread.items[parent].inline_child;
    const struct thread_info *thread = store_thread(grouping->store, child);
    const struct thread_info *sibling = store_thread(grouping->store, *last - 1);

    if (!thread->is_program)
        return true;
    if (sibling && sibling != thread && span_fit(thread->root, sibling->root) != FIT_FREE) {
        grouping->by_thread.items[child].is_beside = true;
        return false;
    }
    *last = child + 1;
    return true;
}

static struct lane *find_lane(struct grouping *grouping, struct lane_search search)
{
    if (!search.for_shell)
        return take_lane(grouping, search);
    if (store_thread(grouping->store, search.thread)->is_inline) {
        struct lane_search up = origin_of(grouping, search);
        struct lane *lane = thread_lane(grouping, up);
        if (lane && take_turn(grouping, search.thread, up.thread))
            return lane;
    }
    search.for_shell = false;
    return thread_lane(grouping, search);
}

static struct lane *thread_lane(struct grouping *grouping, struct lane_search search)
{
    const struct thread_info *thread = store_thread(grouping->store, search.thread);

    if (search.thread == TABLE_NONE)
        return NULL;
    while (grouping->by_thread.count <= search.thread)
        *ARRAY_PUSH(grouping->by_thread) = (struct thread_lanes){0};

    struct thread_lanes *lanes = &grouping->by_thread.items[search.thread], old = *lanes;
    struct lane *was = search.for_shell ? old.shell_lane : old.lane;
    if (old.serial == thread->serial && was)
        return was;
    if (old.serial != thread->serial)
        *lanes = (struct thread_lanes){.serial = thread->serial, .pid = thread->pid};

    struct lane *lane = find_lane(grouping, search);
    lanes = &grouping->by_thread.items[search.thread];
    *(search.for_shell ? &lanes->shell_lane : &lanes->lane) = lane;
    /* Its earlier events are elsewhere, unless eviction has given the number to another thread. */
    if (old.serial != thread->serial && old.pid == thread->pid &&
        ((old.lane && old.lane != lane) || (old.shell_lane && old.shell_lane != lane)))
        grouping->is_stale = true;
    return lane;
}

struct text record_value(const struct store *store, record_ref ref, struct attribute attribute,
                         struct buffer *value, struct buffer *scratch)
{
    const char *host = store_host_name(store, store_origin(store, ref)->host);
    struct event event;
    struct field field;

    value->length = 0;
    store_event(store, ref, &event);
    if (!attribute_read(attribute, &event, text_of(host), &field, scratch))
        return NO_VALUE;
    if (field.type == FIELD_STRING)
        buffer_add_printable(value, text_cut(field.string, VALUE_MAX));
    else
        buffer_add_value(value, &field);
    return text_cut(buffer_text(value), VALUE_MAX);
}

/* Slashes part the values in a path, so those in a value are escaped. */
static struct lane *lane_below(struct grouping *grouping, struct lane *group, uint32_t host,
                               struct text value)
{
    start_key(&grouping->path, host, group ? group->path : "value");
    buffer_add_char(&grouping->path, '/');
    for (size_t i = 0; i < value.length; i++) {
        if (grouping->attribute_count > 1 && (value.data[i] == '/' || value.data[i] == '\\'))
            buffer_add_char(&grouping->path, '\\');
        buffer_add_char(&grouping->path, value.data[i]);
    }
    if (group)
        group->is_group = true;
    return lane_at_path(grouping, LANE_VALUE, value, group);
}

/* A lane with events is one host's. Among several, the host comes last if the list lacks it. */
static struct lane *value_lane(struct grouping *grouping, record_ref ref, uint32_t host)
{
    const struct store *store = grouping->store;
    uint32_t owner = store->host_names.count > 1 ? NO_HOST : host;
    struct lane *lane = NULL;
    bool was_missing = false;

    for (size_t i = 0; i < grouping->attribute_count; i++) {
        struct attribute attribute = grouping->attributes[i];
        struct text value =
            record_value(store, ref, attribute, &grouping->value, &grouping->scratch);
        bool is_missing = text_equal(value, NO_VALUE);
        if (attribute.id == ATTRIBUTE_HOST)
            owner = host;
        /* A host that comes first is its own heading. */
        if (!(is_missing && was_missing) &&
            !(attribute.id == ATTRIBUTE_HOST && i == 0 && grouping->attribute_count > 1))
            lane = lane_below(grouping, lane, owner, value);
        was_missing = is_missing;
    }
    if (!lane || owner == host)
        return lane;
    lane->is_group = true;
    start_key(&grouping->path, host, lane->path);
    return lane_at_path(grouping, LANE_VALUE, text_of(store_host_name(store, host)), lane);
}

/* Pairing rules give each of these kinds of span a lane for every thread; here they share its own.
 */
static bool is_threads_own(struct text lane)
{
    static const char *const kinds[] = {"thread ",      "process ", "syscall ",
                                        "raw_syscall ", "uprobe ",  "usdt "};

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (text_starts_with(lane, text_of(kinds[i])))
            return true;
    return false;
}

/* Sets `*row` for a thread's state, and returns a lane only for a span that is no thread's. */
static struct lane *kernel_lane(struct grouping *grouping, record_ref ref, int *row)
{
    struct event event;
    struct field lane;

    store_event(grouping->store, ref, &event);
    if (thread_state_of(&event) != THREAD_UNKNOWN || is_process_life(&event)) {
        *row = ROW_STATES - thread_state_of(&event);
        return NULL;
    }
    if (grouping->is_flow || !fields_find(event.fields, TEXT("lane"), &lane) ||
        lane.type != FIELD_STRING || (is_threads_own(lane.string) && event.head.tid))
        return NULL;
    return named_lane(grouping, LANE_KERNEL, store_origin(grouping->store, ref)->host, "kernel/",
                      lane.string, NULL);
}

/* A stack has no place of its own. A child that has no span shares that of its shell's command. */
static struct lane *state_lane(struct grouping *grouping, record_ref ref, int *row)
{
    const struct store *store = grouping->store;
    struct lane_search search = {store_origin(store, ref)->thread, false, ref, 2 * LEVEL_MAX};
    const struct thread_info *thread = store_thread(store, search.thread);

    if (store_record(store, ref)->type != EVENT_SPAN)
        return NULL;
    *row = is_wait(store, ref) ? ROW_WAITS : 0;
    if (thread->tid == thread->pid && !thread->root_id) {
        record_ref parent = store_find(store, store_parent_id(store, ref), ref,
                                       record_extent(store_record(store, ref)));
        search.thread = parent ? store_origin(store, parent)->thread : search.thread;
    }
    return thread_lane(grouping, search);
}

const struct lane *grouping_wait_lane(const struct grouping *grouping, uint32_t thread)
{
    return thread < grouping->by_thread.count ? grouping->by_thread.items[thread].lane : NULL;
}

struct lane *grouping_lane_for(struct grouping *grouping, record_ref ref, int *row)
{
    const struct store *store = grouping->store;
    const struct store_origin *origin = store_origin(store, ref);
    const struct source_traits *traits = source_traits(origin->source);
    enum event_type type = store_record(store, ref)->type;
    struct lane *lane;

    *row = type == EVENT_SPAN ? 0 : ROW_POINTS;
    if (type == EVENT_LOSS)
        return named_lane(grouping, LANE_LOSS, origin->host, "", TEXT("loss"), NULL);
    if (grouping->field && !grouping->is_flow)
        return value_lane(grouping, ref, origin->host);
    if (traits->is_system && (lane = kernel_lane(grouping, ref, row)))
        return lane;
    if (grouping->is_flow && *row > ROW_STATES)
        return NULL;
    if (store_record(store, ref)->is_state)
        return state_lane(grouping, ref, row);
    if (traits->is_text)
        return named_lane(grouping, LANE_LOG, origin->host, "log/", store_name(store, ref), NULL);
    if (!origin->pid && !origin->tid)
        return named_lane(grouping, LANE_KERNEL, origin->host, "source/", text_of(traits->name),
                          NULL);
    return thread_lane(
        grouping,
        (struct lane_search){origin->thread, is_shell_or_program(store, ref), ref, 2 * LEVEL_MAX});
}
