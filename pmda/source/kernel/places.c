#include "pmda/source/kernel/places.h"

#include "pmda/source/kernel/processes.h"

#include <unistd.h>

#define BUFFER_DEFAULT (8 * MEBIBYTE)
#define ALL_BUFFERS_DEFAULT (128 * MEBIBYTE)
#define SIDE_BUFFER (512 * KIBIBYTE)

/* For the caller to free; NULL if there are none. */
static char *read_followed(const struct places *places)
{
    return tracefs_instance_file_read(places->instances[PLACE_MAIN].handle, "set_event_pid", NULL);
}

/* A new instance takes over the threads that the main one follows by now. */
static bool follow_like_main(const struct places *places, struct instance *instance,
                             struct error *error)
{
    char *tids = read_followed(places);
    bool follows = tids ? instance_follow(instance, text_of(tids), error)
                        : error_set(error, "the processes to follow have ended");

    free(tids);
    return follows;
}

bool places_open(struct places *places, enum place place, struct error *error)
{
    static const char *const suffixes[PLACE_COUNT] = {"_tasks", "", "_anywhere"};
    struct instance *instance = &places->instances[place];
    size_t cpus = (size_t)max_i64(1, sysconf(_SC_NPROCESSORS_ONLN));
    size_t size = places->settings->buffer ?: min_size(BUFFER_DEFAULT, ALL_BUFFERS_DEFAULT / cpus);

    if (instance->handle)
        return true;
    char *name = must_format("%s%s", places->name, suffixes[place]);
    bool is_open =
        instance_create(instance, name, place == PLACE_TASKS ? SIDE_BUFFER : size, error) &&
        (place != PLACE_TASKS || !places->is_following ||
         follow_like_main(places, instance, error)) &&
        reader_add(places->flow->reader, instance->handle, (int)place, error);
    if (!is_open)
        instance_destroy(instance);
    free(name);
    return is_open;
}

void places_switch(struct places *places, bool on)
{
    for (size_t i = 0; i < PLACE_COUNT; i++)
        if (places->instances[i].handle)
            (on ? tracefs_trace_on : tracefs_trace_off)(places->instances[i].handle);
}

void places_close(struct places *places)
{
    for (size_t i = PLACE_COUNT; i-- > 0;)
        instance_destroy(&places->instances[i]);
    free(places->followed.items);
}

static void tell_flow(const struct places *places, const char *tids)
{
    char *end;

    for (long tid; tids && (tid = strtol(tids, &end, 10)) > 0; tids = end)
        tasks_follow(places->flow->tasks, (int32_t)tid);
}

static bool follow_family(struct places *places, int32_t pid, struct error *error)
{
    struct buffer tids = {0};
    bool follows = processes_list_family(pid, &tids) ||
                   error_set(error, "there is no process %d to follow", pid);

    for (size_t i = 0; i < PLACE_ANYWHERE; i++)
        if (follows && places->instances[i].handle)
            follows = instance_follow(&places->instances[i], buffer_text(&tids), error);
    if (follows)
        tell_flow(places, buffer_string(&tids));
    buffer_free(&tids);
    return follows;
}

bool places_follow(struct places *places, int32_t pid, struct error *error)
{
    struct error has_ended;

    if (!processes_have_kernel_ids())
        return error_set(error, "processes cannot be followed from inside a PID namespace, whose "
                                "ids the kernel's tracer does not know");
    for (size_t i = 0; i < places->followed.count; i++)
        if (places->followed.items[i] == pid)
            return true;
    if (!follow_family(places, pid, error))
        return false;
    /* Again, for what it started before the kernel had the list. */
    follow_family(places, pid, &has_ended);
    *ARRAY_PUSH(places->followed) = pid;
    return places->is_following = true;
}

void places_recall_followed(struct places *places)
{
    char *tids = places->is_following ? read_followed(places) : NULL;

    tell_flow(places, tids);
    free(tids);
}
