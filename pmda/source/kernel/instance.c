#include "pmda/source/kernel/instance.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#define MARKER_DIRECTORY "ftrace/print"

enum {
    CREATE_TRIES = 5
};

/* The library's own functions would truncate, which to some of these files is a command. */
static bool put(struct instance *instance, const char *file, struct text text)
{
    int descriptor = tracefs_instance_file_open(instance->handle, file, O_WRONLY | O_CLOEXEC);

    if (descriptor < 0)
        return false;
    ssize_t written = write(descriptor, text.data, text.length);
    int cause = errno;
    close(descriptor);
    errno = cause;
    return written == (ssize_t)text.length;
}

static bool set(struct instance *instance, const char *file, const char *value, struct error *error)
{
    return put(instance, file, text_of(value)) ||
           error_set(error, "cannot set the trace instance's %s to %s: %s", file, value,
                     strerror(errno));
}

/* An instance inherits the options of the top level, which may be anything. */
static bool prepare(struct instance *instance, size_t size, struct error *error)
{
    static const char *const where_known[] = {"nostacktrace", "nouserstacktrace", "norecord-cmd",
                                              "norecord-tgid", "disable_on_free"};
    char kibibytes[24];

    for (size_t i = 0; i < COUNT_OF(where_known); i++)
        put(instance, "trace_options", text_of(where_known[i]));
    snprintf(kibibytes, sizeof kibibytes, "%zu", size / KIBIBYTE);
    return set(instance, "tracing_on", "0", error) &&
           set(instance, "options/markers", "0", error) &&
           set(instance, "options/overwrite", "1", error) &&
           set(instance, "options/event-fork", "1", error) &&
           set(instance, "trace_clock", "mono_raw", error) &&
           set(instance, "buffer_size_kb", kibibytes, error);
}

bool instance_create(struct instance *instance, const char *name, size_t size, struct error *error)
{
    /* Until a file in it is open, another agent may take it for a leftover. */
    for (int i = 0; i < CREATE_TRIES && (instance->handle = tracefs_instance_create(name)); i++) {
        instance->hold =
            tracefs_instance_file_open(instance->handle, "free_buffer", O_WRONLY | O_CLOEXEC);
        if (instance->hold >= 0 && prepare(instance, size, error))
            return true;
        bool was_held = instance->hold >= 0;
        instance_destroy(instance);
        if (was_held)
            return false;
    }
    return error_set(error, "cannot make a trace instance: %s", strerror(errno));
}

void instance_destroy(struct instance *instance)
{
    if (!instance->handle)
        return;
    if (instance->hold >= 0)
        close(instance->hold);
    tracefs_instance_destroy(instance->handle);
    tracefs_instance_free(instance->handle);
    instance->handle = NULL;
}

bool instance_follow(struct instance *instance, struct text tids, struct error *error)
{
    return put(instance, "set_event_pid", tids) ||
           error_set(error, "cannot limit tracing to some processes: %s", strerror(errno));
}

static bool set_event_file(struct instance *instance, const char *event, const char *file,
                           const char *value)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "events/%s/%s", event, file);
    return put(instance, path, text_of(value));
}

bool instance_enable(struct instance *instance, const char *event, bool on)
{
    struct text value = text_of(on ? "1" : "0");

    if (strcmp(event, MARKER_DIRECTORY) != 0)
        return set_event_file(instance, event, "enable", value.data);
    /* Since Linux 6.17 an instance can be given a copy of what is written at the top level. */
    put(instance, "options/copy_trace_marker", value);
    return put(instance, "options/markers", value);
}

bool instance_is_enabled(const struct instance *instance, const char *event)
{
    char *path = strcmp(event, MARKER_DIRECTORY) == 0 ? must_strdup("options/markers")
                                                      : must_format("events/%s/enable", event);
    char *value = tracefs_instance_file_read(instance->handle, path, NULL);
    bool is_enabled = value && *value == '1';

    free(value);
    free(path);
    return is_enabled;
}

size_t instance_count_enabled(const struct instance *instance)
{
    char *list =
        instance->handle ? tracefs_instance_file_read(instance->handle, "set_event", NULL) : NULL;
    size_t count = 0;

    for (const char *at = list; at && (at = strchr(at, '\n')); at++)
        count++;
    free(list);
    return count;
}

bool instance_filter(struct instance *instance, const char *event, const char *filter)
{
    return set_event_file(instance, event, "filter", *filter ? filter : "0");
}
