#include "pmda/source/kernel/cleanup.h"

#include "pmda/source/kernel/plan.h"

#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <tracefs.h>
#include <unistd.h>

/* A shell rather than a fork, so that it holds none of the agent's memory and is not taken for the
 * agent. The pipe may close a moment before the instances' files do. */
static const char cleanup_script[] =
    "PATH=/usr/bin:/bin; read -r nothing\n"
    "for instance in instances/\"$1\"*; do tries=0\n"
    "  while [ -d \"$instance\" ] && ! rmdir \"$instance\" && [ $((tries += 1)) -lt 100 ]; do\n"
    "    sleep 0.1; done\n"
    "done\n"
    "for probe in $(sed -n \"s|^.:\\($1/[^ ]*\\) .*|\\1|p\" uprobe_events); do\n"
    "  echo \"-:$probe\" >>uprobe_events; done\n";

static char *instance_path(const char *name)
{
    return must_format("%s/instances/%s", tracefs_tracing_dir(), name);
}

/* tracefs_instance_exists() looks only where tracefs is mounted for all to see. */
static bool instance_is_gone(const char *name)
{
    char *path = instance_path(name);
    bool is_gone = access(path, F_OK) != 0 && errno == ENOENT;

    free(path);
    return is_gone;
}

/* With a NULL `group`, those of any agent whose instance is gone. */
void cleanup_remove_uprobes(const char *group)
{
    char *list = tracefs_instance_file_read(NULL, "uprobe_events", NULL), *rest = list;

    for (char *line; (line = strsep(&rest, "\n"));) {
        char its[64], event[64];
        if (sscanf(line, "%*c:%63[^/]/%63s", its, event) != 2 || !after_prefix(its, OWN_PREFIX) ||
            (group ? strcmp(its, group) != 0 : !instance_is_gone(its)))
            continue;
        char *command = must_format("-:%s/%s\n", its, event);
        tracefs_instance_file_append(NULL, "uprobe_events", command);
        free(command);
    }
    free(list);
}

static int remove_if_left(const char *name, void *unused)
{
    (void)unused;
    if (after_prefix(name, OWN_PREFIX)) {
        char *path = instance_path(name);
        rmdir(path);
        free(path);
    }
    return 0;
}

void cleanup_sweep(void)
{
    tracefs_instances_walk(remove_if_left, NULL);
    cleanup_remove_uprobes(NULL);
}

static int spawn_cleanup(pid_t *pid, int input, const char *tracefs, const char *name)
{
    const char *arguments[] = {"sh", "-c", cleanup_script, "weave-cleanup", name, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, tracefs);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawnattr_init(&attributes);
    /* Out of the way of signals to the agent's group, but in the session, which
     * `pmweave host stop` waits for: pmcd kills an agent that takes long to end. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    int failure = posix_spawn(pid, "/bin/sh", &actions, &attributes, (char **)arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

bool cleanup_start(struct cleanup *cleanup, const char *tracefs, const char *name,
                   struct error *error)
{
    int ends[2];

    *cleanup = (struct cleanup){0};
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_set(error, "cannot make a pipe: %s", strerror(errno));
    int failure = spawn_cleanup(&cleanup->pid, ends[0], tracefs, name);
    close(ends[0]);
    cleanup->lifeline = ends[1];
    if (!failure)
        return true;
    close(ends[1]);
    cleanup->pid = 0;
    return error_set(error, "cannot start /bin/sh, which would clean up after a crash: %s",
                     strerror(failure));
}

void cleanup_dismiss(struct cleanup *cleanup)
{
    if (!cleanup->pid)
        return;
    close(cleanup->lifeline);
    TEMP_FAILURE_RETRY(waitpid(cleanup->pid, NULL, 0));
    cleanup->pid = 0;
}
