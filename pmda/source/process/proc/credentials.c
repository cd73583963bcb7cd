#include "pmda/source/process/proc/credentials.h"

#include "metrics/util/procfs.h"

#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    NO_GROUP = 65534
};

static bool use_capabilities(bool all)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    if (syscall(SYS_capget, &header, sets) != 0)
        return false;
    for (int i = 0; i < _LINUX_CAPABILITY_U32S_3; i++)
        sets[i].effective = all ? sets[i].permitted : 0;
    return syscall(SYS_capset, &header, sets) == 0;
}

uint32_t credentials_own_uid(void)
{
    static _Thread_local uint32_t uid = UINT32_MAX;

    return uid != UINT32_MAX ? uid : (uid = geteuid());
}

bool credentials_assume(uint32_t uid, uint32_t gid)
{
    static _Thread_local uint32_t current_uid = UINT32_MAX, current_gid;

    if (uid == current_uid && (gid == current_gid || uid == credentials_own_uid()))
        return true;
    if (credentials_own_uid() != 0)
        return uid == credentials_own_uid() && (current_uid = uid, true);
    current_uid = UINT32_MAX;
    use_capabilities(true);
    /* Root's group sees through hidepid. libc would change the groups of every thread. */
    syscall(SYS_setgroups, 0, NULL);
    setfsgid(gid);
    setfsuid(uid);
    if ((uint32_t)setfsuid(-1) != uid ||
        (uid != 0 && ((uint32_t)setfsgid(-1) != gid || getgroups(0, NULL) != 0)) ||
        !use_capabilities(uid == 0))
        return false;
    current_uid = uid;
    current_gid = gid;
    return true;
}

uint32_t credentials_group_of(uint32_t uid, int32_t pid)
{
    struct buffer text = {0};

    if (uid == credentials_own_uid())
        return getegid();
    const char *status = credentials_assume(0, 0) ? proc_read(&text, "/proc/%d/status", pid) : NULL;
    uint32_t gid = proc_value(status, "\nUid:") == uid ? proc_value(status, "\nGid:") : NO_GROUP;
    buffer_free(&text);
    return gid;
}
