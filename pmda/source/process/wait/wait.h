/* What a thread is waiting for. */
#pragma once

#include "pmda/source/process/wait/timer.h"

enum wait_reason {
    WAIT_UNKNOWN,
    WAIT_CHILD,
    WAIT_DISK,
    WAIT_FUTEX,
    WAIT_INPUT,
    WAIT_LOCK,
    WAIT_MEMORY,
    WAIT_PIPE,
    WAIT_SLEEP,
    WAIT_SOCKET,
    WAIT_STARVED,
    WAIT_STOPPED,
};

struct wait {
    uint64_t key; /* equal for two looks at the same wait */
    enum wait_reason reason;
    bool is_writing;         /* to a pipe or a socket that is full */
    bool has_timeout;        /* it is a poll that a timer would end too */
    bool is_incomplete;      /* a later look may yet find the other party */
    bool is_of_shell;        /* its process was running a shell */
    int others;              /* further descriptors that would end it too */
    int32_t holder_pid;      /* 0 if unknown */
    int64_t holder_settles;  /* 0, or when a new holder is worth another look */
    bool is_timed;           /* only its call's timer, or another thread, is known to end it */
    struct call_timer timer; /* if it `is_timed` */
    char holder[64], object[256];
};
