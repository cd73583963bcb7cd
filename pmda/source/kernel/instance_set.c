#include "pmda/source/kernel/instance_set.h"

#include "pmda/source/kernel/processes.h"

#include <unistd.h>

#define BUFFER_DEFAULT (8 * MEBIBYTE)
#define ALL_BUFFERS_DEFAULT (128 * MEBIBYTE)
#define SIDE_BUFFER (512 * KIBIBYTE)

/* For the caller to free; NULL if there are none. */
static char *read_followed(const struct instance_set *set)
{
    return tracefs_instance_file_read(set->instances[INSTANCE_MAIN].handle, "set_event_pid", NULL);
}

/* A new instance takes over the threads that the main one follows by now. */
static bool follow_like_main(const struct instance_set *set, struct instance *instance,
                             struct error *error)
{
    char *tids = read_followed(set);
    bool follows = tids ? instance_follow(instance, text_of(tids), error)
                        : error_set(error, "the processes to follow have ended");

    free(tids);
    return follows;
}

bool instance_set_open(struct instance_set *set, enum instance_role role, struct error *error)
{
    static const char *const suffixes[INSTANCE_COUNT] = {"_tasks", "", "_anywhere"};
    struct instance *instance = &set->instances[role];
    size_t cpus = (size_t)max_i64(1, sysconf(_SC_NPROCESSORS_ONLN));
    size_t size = set->settings->buffer ?: min_size(BUFFER_DEFAULT, ALL_BUFFERS_DEFAULT / cpus);

    if (instance->handle)
        return true;
    char *name = must_format("%s%s", set->name, suffixes[role]);
    bool is_open =
        instance_create(instance, name, role == INSTANCE_TASKS ? SIDE_BUFFER : size, error) &&
        (role != INSTANCE_TASKS || !set->is_following || follow_like_main(set, instance, error)) &&
        reader_add(set->flow->reader, instance->handle, (int)role, error);
    if (!is_open)
        instance_destroy(instance);
    free(name);
    return is_open;
}

void instance_set_switch(struct instance_set *set, bool on)
{
    for (size_t i = 0; i < INSTANCE_COUNT; i++)
        if (set->instances[i].handle)
            (on ? tracefs_trace_on : tracefs_trace_off)(set->instances[i].handle);
}

void instance_set_close(struct instance_set *set)
{
    for (size_t i = INSTANCE_COUNT; i-- > 0;)
        instance_destroy(&set->instances[i]);
    free(set->followed.items);
}

static void tell_flow(const struct instance_set *set, const char *tids)
{
    char *end;

    for (long tid; tids && (tid = strtol(tids, &end, 10)) > 0; tids = end)
        tasks_follow(set->flow->tasks, (int32_t)tid);
}

static bool follow_family(struct instance_set *set, int32_t pid, struct error *error)
{
    struct buffer tids = {0};
    bool follows = processes_list_family(pid, &tids) ||
                   error_set(error, "there is no process %d to follow", pid);

    for (size_t i = 0; i < INSTANCE_ANYWHERE; i++)
        if (follows && set->instances[i].handle)
            follows = instance_follow(&set->instances[i], buffer_text(&tids), error);
    if (follows)
        tell_flow(set, buffer_string(&tids));
    buffer_free(&tids);
    return follows;
}

bool instance_set_follow(struct instance_set *set, int32_t pid, struct error *error)
{
    struct error has_ended;

    if (!processes_have_kernel_ids())
        return error_set(error, "processes cannot be followed from inside a PID namespace, whose "
                                "ids the kernel's tracer does not know");
    for (size_t i = 0; i < set->followed.count; i++)
        if (set->followed.items[i] == pid)
            return true;
    if (!follow_family(set, pid, error))
        return false;
    /* Again, for what it started before the kernel had the list. */
    follow_family(set, pid, &has_ended);
    *ARRAY_PUSH(set->followed) = pid;
    return set->is_following = true;
}

void instance_set_recall_followed(struct instance_set *set)
{
    char *tids = set->is_following ? read_followed(set) : NULL;

    tell_flow(set, tids);
    free(tids);
}
