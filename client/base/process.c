#include "client/base/process.h"

#include "client/base/files.h"
#include "metrics/util/format.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

bool process_read_file(pid_t pid, const char *name, struct buffer *contents)
{
    struct error ignored;

    contents->length = 0;
    bool ok = file_read(format_short("/proc/%d/%s", pid, name).text, contents, &ignored);
    buffer_string(contents);
    return ok;
}

bool process_read(pid_t pid, struct process_status *status)
{
    enum {
        STATE,
        PARENT,
        GROUP,
        STARTED = 19
    };
    struct buffer line = {0};
    char *at = process_read_file(pid, "stat", &line) ? strrchr(line.data, ')') : NULL;
    bool lives = at && !strchr("ZX", at[2]);

    *status = (struct process_status){.is_stopped = lives && at[2] == 'T'};
    for (int field = STATE; lives && field <= STARTED && (at = strchr(at + 1, ' ')); field++) {
        if (field == PARENT || field == GROUP)
            *(field == PARENT ? &status->parent : &status->group) = (pid_t)strtol(at, NULL, 10);
        else if (field == STARTED)
            status->started = strtoull(at, NULL, 10);
    }
    buffer_free(&line);
    return lives;
}

static struct pid_list list_numbers(const char *directory)
{
    DIR *entries = opendir(directory);
    struct pid_list list = {0};

    for (struct dirent *entry; entries && (entry = readdir(entries));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0)
            *ARRAY_PUSH(list) = pid;
    }
    if (entries)
        closedir(entries);
    return list;
}

struct pid_list process_list_all(void)
{
    return list_numbers("/proc");
}

void process_add_children(pid_t pid, struct pid_list *list)
{
    struct pid_list threads = list_numbers(format_short("/proc/%d/task", pid).text);
    struct buffer children = {0};

    for (size_t i = 0; i < threads.count; i++) {
        process_read_file(pid, format_short("task/%d/children", threads.items[i]).text, &children);
        char *at = children.data;
        for (pid_t child; (child = (pid_t)strtol(at, &at, 10)) > 0;)
            *ARRAY_PUSH(*list) = child;
    }
    buffer_free(&children);
    free(threads.items);
}

bool process_is_walking(pid_t pid, const char *top)
{
    struct pid_list descriptors = list_numbers(format_short("/proc/%d/fd", pid).text);
    size_t length = strlen(top);
    bool found = false;

    for (size_t i = 0; i < descriptors.count && !found; i++) {
        char *link = must_format("/proc/%d/fd/%d", pid, descriptors.items[i]), path[PATH_MAX] = "";
        struct stat status;
        found = readlink(link, path, sizeof path - 1) > 0 && !strncmp(path, top, length) &&
                (!path[length] || path[length] == '/') && stat(link, &status) == 0 &&
                S_ISDIR(status.st_mode);
        free(link);
    }
    free(descriptors.items);
    return found;
}
