#include "metrics/pairing/tasks.h"

#include "metrics/util/table.h"

#include <sched.h>
#include <stdlib.h>

enum {
    /* A thread's last events come after its exit, so it is kept for some thousands of exits more.
     */
    EXITS_KEPT = 4096,
    STRANGERS_KEPT = 4096
};

struct tasks {
    struct hash_table by_tid; /* the id is the hash */
    struct table running;     /* the thread on each CPU, where events do not name it */
    task_finder *find;
    void *context;
    bool following;
    size_t sifted_count; /* of `by_tid`, when strangers were last forgotten */
    int32_t exits[EXITS_KEPT];
    size_t exit_count;
};

struct tasks *tasks_new(task_finder *find, void *context)
{
    struct tasks *tasks = must_calloc(1, sizeof *tasks);

    tasks->running.value_size = sizeof(int32_t);
    tasks->find = find;
    tasks->context = context;
    return tasks;
}

static bool keep_if_followed(void *task, void *keeps_any)
{
    if (*(bool *)keeps_any && ((struct task *)task)->followed)
        return true;
    free(task);
    return false;
}

static struct task *find_task(const struct tasks *tasks, int32_t tid)
{
    return hash_table_find(&tasks->by_tid, (uint32_t)tid, NULL);
}

static int32_t *thread_on(struct tasks *tasks, int cpu)
{
    return table_value(&tasks->running, table_add(&tasks->running, KEY_OF(cpu), NULL));
}

void tasks_free(struct tasks *tasks)
{
    if (!tasks)
        return;
    hash_table_sift(&tasks->by_tid, keep_if_followed, &(bool){false});
    hash_table_free(&tasks->by_tid);
    table_clear(&tasks->running);
    free(tasks);
}

/* Thread ids are used again, so this may be a known one. */
static struct task *new_task(struct tasks *tasks, int32_t tid)
{
    struct task *task = find_task(tasks, tid);

    if (!task) {
        task = must_calloc(1, sizeof *task);
        hash_table_insert(&tasks->by_tid, &task->link, (uint32_t)tid);
    }
    *task = (struct task){.link = task->link, .tid = tid, .pid = tid};
    return task;
}

struct task *tasks_get(struct tasks *tasks, int32_t tid)
{
    struct task *task = find_task(tasks, tid);

    if (task)
        return task;
    task = new_task(tasks, tid);
    if (tasks->find && tid > 0)
        tasks->find(tasks->context, task);
    return task;
}

void task_set_name(struct task *task, struct text name)
{
    name = text_cut(name, TASK_NAME_SIZE - 1);
    if (name.length)
        memmove(task->name, name.data, name.length);
    task->name[name.length] = '\0';
}

void tasks_follow(struct tasks *tasks, int32_t tid)
{
    struct task *task = tasks_get(tasks, tid);

    tasks->following = task->followed = true;
    task->is_gone = false;
}

bool tasks_is_of_interest(struct tasks *tasks, int32_t tid)
{
    if (!tasks->following)
        return true;
    const struct task *task = find_task(tasks, tid);
    return task && task->followed && !task->is_gone;
}

/* Events name threads that are not followed, but their exits are not traced. */
static void forget_strangers(struct tasks *tasks)
{
    if (!tasks->following || tasks->by_tid.count < 2 * tasks->sifted_count + STRANGERS_KEPT)
        return;
    hash_table_sift(&tasks->by_tid, keep_if_followed, &(bool){true});
    tasks->sifted_count = tasks->by_tid.count;
}

static int64_t number_in(const struct event *point, struct text key, int64_t otherwise)
{
    struct field field;

    return fields_find(point->fields, key, &field) && field.type == FIELD_INT ? field.integer
                                                                              : otherwise;
}

/* LTTng says "tid" where ftrace says "pid" for a thread. */
static int32_t thread_in(const struct event *point, struct text lttng, struct text ftrace)
{
    return (int32_t)number_in(point, lttng, number_in(point, ftrace, point->head.tid));
}

static void name_from(struct task *task, const struct event *point, struct text key)
{
    struct field field;

    if (task->tid != 0 && fields_find(point->fields, key, &field) && field.type == FIELD_STRING)
        task_set_name(task, field.string);
}

static void learn_switch(struct tasks *tasks, struct event *point, int32_t *running)
{
    int32_t previous = thread_in(point, TEXT("prev_tid"), TEXT("prev_pid"));
    int32_t next = thread_in(point, TEXT("next_tid"), TEXT("next_pid"));

    point->head.tid = previous;
    if (running)
        *running = next;
    struct task *leaving = tasks_get(tasks, previous);
    struct field state;
    if (leaving->exited && fields_find(point->fields, TEXT("prev_state"), &state) &&
        state.type == FIELD_STRING &&
        (text_equal(state.string, TEXT("Z")) || text_equal(state.string, TEXT("X"))))
        leaving->is_gone = true;
    name_from(leaving, point, TEXT("prev_comm"));
    name_from(tasks_get(tasks, next), point, TEXT("next_comm"));
}

static void learn_new_task(struct tasks *tasks, const struct event *point)
{
    struct task parent = *tasks_get(tasks, point->head.tid);
    struct task *child = new_task(tasks, thread_in(point, TEXT("tid"), TEXT("pid")));

    if (number_in(point, TEXT("clone_flags"), 0) & CLONE_THREAD)
        child->pid = parent.pid;
    child->followed = parent.followed;
    name_from(child, point, TEXT("comm"));
}

/* It comes after task_newtask, where that is traced, and must not undo what that has said. */
static void learn_fork(struct tasks *tasks, struct event *point)
{
    int32_t tid = thread_in(point, TEXT("child_tid"), TEXT("child_pid"));
    struct task *child = find_task(tasks, tid);

    point->head.tid = thread_in(point, TEXT("parent_tid"), TEXT("parent_pid"));
    if (!child || child->exited)
        child = new_task(tasks, tid);
    if (number_in(point, TEXT("child_tid"), 0))
        child->pid = (int32_t)number_in(point, TEXT("child_pid"), tid);
    child->followed |= tasks_get(tasks, point->head.tid)->followed;
    name_from(child, point, TEXT("child_comm"));
}

/* When another thread calls exec, the first one exits and the caller takes over its id. */
static void revive(struct task *task)
{
    task->exited = task->is_gone = false;
}

/* Of the events that an exec gives, this is the one that is always traced. */
static void learn_rename(struct tasks *tasks, const struct event *point)
{
    struct task *task = tasks_get(tasks, thread_in(point, TEXT("tid"), TEXT("pid")));

    if (task->tid == point->head.tid)
        revive(task);
    name_from(task, point, TEXT("newcomm"));
}

static void learn_exec(struct tasks *tasks, struct event *point)
{
    struct task *task = tasks_get(tasks, thread_in(point, TEXT("tid"), TEXT("pid")));
    struct field file;

    point->head.tid = task->pid = task->tid;
    revive(task);
    if (!fields_find(point->fields, TEXT("filename"), &file) || file.type != FIELD_STRING)
        return;
    const char *slash = memrchr(file.string.data, '/', file.string.length);
    task_set_name(task, text_after(file.string, slash ? slash + 1 - file.string.data : 0));
}

static void learn_exit(struct tasks *tasks, struct event *point)
{
    int32_t *oldest = &tasks->exits[tasks->exit_count++ % EXITS_KEPT];
    struct task *task = find_task(tasks, *oldest);

    if (task && task->exited) {
        hash_table_remove(&tasks->by_tid, &task->link);
        free(task);
    }
    *oldest = point->head.tid = thread_in(point, TEXT("tid"), TEXT("pid"));
    task = tasks_get(tasks, *oldest);
    task->exited = true;
    name_from(task, point, TEXT("comm"));
}

static void learn_state_dump(struct tasks *tasks, const struct event *point)
{
    struct task *task = tasks_get(tasks, (int32_t)number_in(point, TEXT("tid"), 0));

    task->pid = (int32_t)number_in(point, TEXT("pid"), task->tid);
    name_from(task, point, TEXT("name"));
}

struct text tasks_learn(struct tasks *tasks, struct event *point, int cpu)
{
    struct text name = point->name;
    const char *colon = name.length ? memchr(name.data, ':', name.length) : NULL;
    int32_t *running = colon ? NULL : thread_on(tasks, cpu);

    forget_strangers(tasks);
    if (colon)
        name = text_after(name, colon + 1 - name.data);
    else if (point->head.tid == 0)
        point->head.tid = *running;

    if (text_equal(name, TEXT("sched_switch")))
        learn_switch(tasks, point, running);
    else if (text_equal(name, TEXT("task_newtask")))
        learn_new_task(tasks, point);
    else if (text_equal(name, TEXT("task_rename")))
        learn_rename(tasks, point);
    else if (text_equal(name, TEXT("sched_process_fork")))
        learn_fork(tasks, point);
    else if (text_equal(name, TEXT("sched_process_exec")))
        learn_exec(tasks, point);
    else if (text_equal(name, TEXT("sched_process_exit")))
        learn_exit(tasks, point);
    else if (text_equal(name, TEXT("lttng_statedump_process_state")))
        learn_state_dump(tasks, point);

    struct task *task = tasks_get(tasks, point->head.tid);
    if (point->head.pid == 0)
        point->head.pid = task->pid;
    else if (task->tid != 0)
        task->pid = point->head.pid;
    return text_of(task->name);
}
