#include "client/trace/threads.h"

struct thread_key {
    uint32_t host;
    int32_t pid, tid;
    uint32_t reuse;
};

void threads_init(struct threads *threads)
{
    *threads = (struct threads){.table.value_size = sizeof(struct thread_info), .last = TABLE_NONE};
}

static uint32_t intern(struct threads *threads, struct thread_key key)
{
    bool added;
    uint32_t id = table_add(&threads->table, KEY_OF(key), &added);

    if (added)
        *(struct thread_info *)table_value(&threads->table, id) = (struct thread_info){
            .host = key.host,
            .pid = key.pid,
            .tid = key.tid,
            .serial = ++threads->serials,
            .root = NO_RANGE,
            .life = NO_RANGE,
        };
    return id;
}

/* Well after a shell has ended, its pid is another process's. */
static bool has_pid_been_reused(const struct thread_info *thread, int64_t time)
{
    return thread->has_ended && time - SECOND > thread->root.end;
}

static uint32_t find(struct threads *threads, struct thread_key key, int64_t time)
{
    const struct thread_info *last = table_value(&threads->table, threads->last);

    if (last && last->host == key.host && last->pid == key.pid && last->tid == key.tid &&
        !has_pid_been_reused(last, time))
        return threads->last;

    uint32_t id = intern(threads, key);
    struct thread_info *first = table_value(&threads->table, id);
    key.reuse = first->reuses;
    if (key.reuse)
        id = intern(threads, key);
    if (has_pid_been_reused(table_value(&threads->table, id), time)) {
        key.reuse = ++first->reuses;
        id = intern(threads, key);
    }
    return id;
}

static void set_name(struct threads *threads, struct thread_info *thread, struct text name)
{
    name = text_cut(name, sizeof thread->name - 1);
    if (name.length == 0 || text_equal(name, text_of(thread->name)))
        return;
    memcpy(thread->name, name.data, name.length);
    thread->name[name.length] = '\0';
    thread->serial = ++threads->serials;
}

struct text string_field(struct text fields, struct text key)
{
    struct field field;

    return fields_find(fields, key, &field) && field.type == FIELD_STRING ? field.string : TEXT("");
}

int64_t number_field(struct text fields, struct text key)
{
    struct field field;

    return fields_find(fields, key, &field) && field.type == FIELD_INT ? field.integer : 0;
}

bool is_process_life(const struct event *event)
{
    return source_traits(event->head.source)->is_system && event->head.type == EVENT_SPAN &&
           text_equal(event->name, TEXT("process:life"));
}

static void set_life(struct threads *threads, struct thread_info *thread, const struct event *event,
                     struct time_range extent)
{
    struct field ppid;

    if (range_is_empty(thread->life))
        thread->serial = ++threads->serials;
    thread->life = extent;
    if (fields_find(event->fields, TEXT("ppid"), &ppid) && ppid.type == FIELD_INT)
        thread->ppid = ppid.integer;
}

struct text path_last_part(struct text path)
{
    const char *slash = path.length ? memrchr(path.data, '/', path.length) : NULL;
    size_t skipped = slash ? (size_t)(slash + 1 - path.data) : 0;

    return skipped < path.length ? (struct text){path.data + skipped, path.length - skipped} : path;
}

static bool is_new_root(const struct thread_info *thread, const struct event_head *head,
                        struct time_range extent)
{
    const struct source_traits *traits = source_traits(head->source);
    bool is_whole = traits->is_script || traits->is_process;

    if (head->type != EVENT_SPAN || traits->is_system || event_is_state(head))
        return false;
    if (is_whole != thread->is_whole)
        return is_whole;
    if (head->id && head->id == thread->root_id)
        return true;
    return extent.start < thread->root.start ||
           (extent.start == thread->root.start && extent.end >= thread->root.end &&
            head->parent != thread->root_id);
}

static void name_by_file(struct threads *threads, struct thread_info *thread,
                         const struct event *event)
{
    struct text file = string_field(event->fields, TEXT("file"));

    set_name(threads, thread, file.length ? path_last_part(file) : TEXT("shell"));
}

static void set_root(struct threads *threads, struct thread_info *thread, const struct event *event,
                     struct time_range extent)
{
    if (thread->parent != event->head.parent)
        thread->serial = ++threads->serials;
    thread->parent = event->head.parent;
    thread->root_id = event->head.id;
    thread->root = extent;
    thread->is_program = source_traits(event->head.source)->is_process;
    if (!thread->is_program && !source_traits(event->head.source)->is_script)
        return;

    struct field unused;
    struct text kind = string_field(event->fields, TEXT("kind"));
    bool is_script = text_equal(kind, TEXT("script"));
    bool is_job = fields_find(event->fields, TEXT("background"), &unused);
    bool is_inline = thread->is_program || (kind.length && !is_script && !is_job);
    if (is_inline != thread->is_inline || !thread->is_whole)
        thread->serial = ++threads->serials;
    thread->is_whole = true;
    thread->is_inline = is_inline;
    thread->has_several_roots = false;
    thread->has_ended = extent.end != TIME_OPEN && (is_script || is_job || thread->is_program);

    if (text_equal(kind, TEXT("span")) && !is_job)
        name_by_file(threads, thread, event);
    else
        set_name(threads, thread, path_last_part(event->name));
}

/* A span beside the root: the script's own span is on another host, or there is none. */
static void extend_root(struct threads *threads, struct thread_info *thread,
                        const struct event *event, struct time_range extent)
{
    if (!thread->has_several_roots)
        name_by_file(threads, thread, event);
    thread->has_several_roots = true;
    thread->root.end = extent.end;
}

uint32_t threads_note(struct threads *threads, size_t host, const struct event *event,
                      struct time_range extent, uint32_t record)
{
    const struct event_head *head = &event->head;
    const struct source_traits *traits = source_traits(head->source);
    struct thread_key key = {host, head->pid ? head->pid : head->tid,
                             head->tid ? head->tid : head->pid, 0};

    threads->last = find(threads, key, extent.start);
    struct thread_info *thread = table_value(&threads->table, threads->last);
    thread->newest = record;
    if (is_new_root(thread, head, extent))
        set_root(threads, thread, event, extent);
    else if (traits->is_script && head->type == EVENT_SPAN && thread->is_whole &&
             head->parent == thread->parent)
        extend_root(threads, thread, event, extent);
    if (is_process_life(event))
        set_life(threads, thread, event, extent);
    if (event_is_state(head) && head->tid != head->pid)
        set_name(threads, thread, string_field(event->fields, TEXT("thread")));
    if (!thread->is_whole && (!thread->name[0] || traits->is_system))
        set_name(threads, thread, string_field(event->fields, TEXT("process")));
    return threads->last;
}

uint32_t threads_leader(const struct threads *threads, uint32_t host, int32_t pid)
{
    struct thread_key key = {host, pid, pid, 0};

    return table_find(&threads->table, KEY_OF(key));
}

const struct thread_info *threads_process_during(const struct threads *threads, uint32_t host,
                                                 int32_t pid, struct time_range range)
{
    const struct thread_info *first =
        table_value(&threads->table, threads_leader(threads, host, pid));

    for (struct thread_key key = {host, pid, pid, 0}; first && key.reuse <= first->reuses;
         key.reuse++) {
        const struct thread_info *thread =
            table_value(&threads->table, table_find(&threads->table, KEY_OF(key)));
        if (thread && ranges_meet(thread->root, range))
            return thread;
    }
    return NULL;
}
