/* The system call in which a thread sleeps, and the descriptors that it waits on. */
#pragma once

#include "metrics/util/procfs.h"
#include "pmda/source/process/wait/timer.h"

enum call_kind {
    CALL_OTHER,
    CALL_TRANSFER, /* it reads, writes or syncs the descriptors */
    CALL_POLL,     /* any one of the descriptors would end it */
    CALL_LOCK,
    CALL_OPEN,
    CALL_CHILD,
    CALL_SIGNAL,
    CALL_SLEEP,
    CALL_FUTEX,
    CALL_RESTART, /* it goes on with the call that a stop interrupted */
    CALL_NONE,    /* the thread has woken meanwhile */
};

enum {
    CALL_DESCRIPTORS_MAX = 64
};

struct awaited_descriptor {
    int number;
    bool is_writing;
    struct file_identity file;
};

struct blocked_call {
    enum call_kind kind;
    uint64_t address; /* of a futex */
    char path[256];   /* of CALL_OPEN */
    bool has_timeout; /* of CALL_POLL */
    struct call_timer timer;
    size_t count;
    struct awaited_descriptor descriptors[CALL_DESCRIPTORS_MAX];
};

/* Where the right to ptrace is missing, as under Yama, the kind comes from the kernel function in
 * which the thread sleeps, and the descriptors are all those of the process that fit it. */
void blocked_call_read(int32_t pid, int32_t tid, struct blocked_call *call);
