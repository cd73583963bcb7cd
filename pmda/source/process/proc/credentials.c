#include "pmda/source/process/proc/credentials.h"

#include <linux/capability.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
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

bool credentials_assume(uint32_t uid, uint32_t gid)
{
    static _Thread_local uint32_t current_uid = UINT32_MAX, current_gid;

    if (uid == current_uid && (gid == current_gid || uid == geteuid()))
        return true;
    if (geteuid() != 0)
        return uid == geteuid() && (current_uid = uid, true);
    current_uid = UINT32_MAX;
    use_capabilities(true);
    setfsgid(gid);
    setfsuid(uid);
    if ((uint32_t)setfsuid(-1) != uid || !use_capabilities(uid == 0))
        return false;
    current_uid = uid;
    current_gid = gid;
    return true;
}

uint32_t credentials_group_of(uint32_t uid, int32_t pid)
{
    char path[32];
    struct stat status;

    if (uid == geteuid())
        return getegid();
    snprintf(path, sizeof path, "/proc/%d", pid);
    return credentials_assume(0, 0) && stat(path, &status) == 0 && status.st_uid == uid
               ? status.st_gid
               : NO_GROUP;
}
