#include "pmda/source/kernel/processes.h"

#include "pmda/ring/system.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

#define FIRST_PID_NAMESPACE UINT64_C(0xeffffffc)

bool processes_have_kernel_ids(void)
{
    uint64_t space = system_pid_namespace();

    return space == FIRST_PID_NAMESPACE || space == 0;
}

void processes_find(void *unused, struct task *task)
{
    static const char name[] = "Name:\t", group[] = "\nTgid:";
    char path[32], status[512];

    (void)unused;
    snprintf(path, sizeof path, "/proc/%d/status", task->tid);
    system_read_file(path, status, sizeof status);
    const char *line = strstr(status, group);
    if (!line || strncmp(status, name, strlen(name)) != 0)
        return;
    task_set_name(task, (struct text){status + strlen(name), strcspn(status + strlen(name), "\n")});
    task->pid = (int32_t)strtol(line + strlen(group), NULL, 10);
}

static void list_children(int32_t pid, const char *tid, struct buffer *tids)
{
    char *path = must_format("/proc/%d/task/%s/children", pid, tid), *word = NULL;
    FILE *children = fopen(path, "re");
    size_t size = 0;

    while (children && getdelim(&word, &size, ' ', children) > 0)
        processes_list_family((int32_t)strtol(word, NULL, 10), tids);
    if (children)
        fclose(children);
    free(word);
    free(path);
}

bool processes_list_family(int32_t pid, struct buffer *tids)
{
    char path[32];
    size_t before = tids->length;

    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *threads = opendir(path);
    if (!threads)
        return false;
    for (const struct dirent *thread; (thread = readdir(threads));) {
        if (thread->d_name[0] == '.')
            continue;
        buffer_format(tids, "%s ", thread->d_name);
        list_children(pid, thread->d_name, tids);
    }
    closedir(threads);
    return tids->length > before;
}
