#include "pmda/source/kernel/privilege.h"

#include <errno.h>
#include <limits.h>
#include <linux/capability.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <tracefs.h>
#include <unistd.h>

/* For other users' logs and rings, the ring directory's mode, asking whether a log has a writer,
 * and the clock's port. */
#define KEPT_CAPABILITIES \
    (1U << CAP_DAC_OVERRIDE | 1U << CAP_DAC_READ_SEARCH | 1U << CAP_FOWNER | 1U << CAP_FSETID | \
     1U << CAP_LEASE | 1U << CAP_NET_BIND_SERVICE)

/* Only the process source's thread makes these effective: to take a user's rights before it looks
 * at their processes, and to look at root's. */
#define WATCHING_CAPABILITIES (1U << CAP_SETUID | 1U << CAP_SETGID | 1U << CAP_SYS_PTRACE)

static char directory[PATH_MAX];
static int failure;

/* A mount that is attached nowhere, and lasts as long as the process. */
static int mount_unseen(void)
{
    int context = fsopen("tracefs", FSOPEN_CLOEXEC), root = -1;

    if (context < 0)
        return -1;
    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
        root = fsmount(context, FSMOUNT_CLOEXEC,
                       MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
    int cause = errno;
    close(context);
    errno = cause;
    return root;
}

static void find_tracefs(void)
{
    const char *mounted = NULL;
    int root;

    tep_set_loglevel(TEP_LOG_NONE);
    tracefs_set_loglevel(TEP_LOG_NONE);
    if (tracefs_tracing_dir_is_mounted(false, &mounted) == 1)
        snprintf(directory, sizeof directory, "%s", mounted);
    else if ((root = mount_unseen()) >= 0)
        snprintf(directory, sizeof directory, "/proc/self/fd/%d", root);
    else
        failure = errno;
    /* Else the library would mount one where everybody sees it. */
    if (!failure)
        tracefs_set_tracing_dir(directory);
}

const char *privilege_tracefs(struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    char instances[sizeof directory + sizeof "/instances"];

    pthread_once(&once, find_tracefs);
    snprintf(instances, sizeof instances, "%s/instances", directory);
    if (!failure && faccessat(AT_FDCWD, instances, W_OK, AT_EACCESS) == 0)
        return directory;
    int cause = failure ? failure : errno;
    if (geteuid() != 0 && (cause == EPERM || cause == EACCES))
        error_set(error, "kernel events need root: this user may not use tracefs");
    else if (failure)
        error_set(error, "kernel events need tracefs, which is not mounted and cannot be: %s",
                  strerror(cause));
    else
        error_set(error, "kernel events need tracefs: %s: %s", instances, strerror(cause));
    return NULL;
}

void privilege_reduce(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {0};
    struct error unused;

    privilege_tracefs(&unused);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    for (unsigned long number = 0; prctl(PR_CAPBSET_READ, number, 0, 0, 0) >= 0; number++)
        if (number >= 32 || !(KEPT_CAPABILITIES >> number & 1))
            prctl(PR_CAPBSET_DROP, number, 0, 0, 0);
    if (syscall(SYS_capget, &header, held) != 0)
        return;
    struct __user_cap_data_struct kept[_LINUX_CAPABILITY_U32S_3] = {
        {
            .effective = held[0].effective & KEPT_CAPABILITIES,
            .permitted = held[0].permitted & (KEPT_CAPABILITIES | WATCHING_CAPABILITIES),
        },
        {.permitted = held[1].permitted & CAP_TO_MASK(CAP_PERFMON)}};
    syscall(SYS_capset, &header, kept);
}
