/* What /proc tells of other processes. For any thread. */
#pragma once

#include "metrics/util/array.h"
#include "metrics/util/text.h"

#include <sys/types.h>

struct process_status {
    bool is_stopped;
    pid_t parent, group;
    unsigned long long started; /* in ticks since the boot */
};

/* False if it has ended. */
bool process_read(pid_t pid, struct process_status *status);

/* Replaces `contents` with those of /proc/PID/NAME, and a NUL after them. */
bool process_read_file(pid_t pid, const char *name, struct buffer *contents);

/* The caller frees `items`. */
struct pid_list {
    pid_t *items;
    size_t count, capacity;
};

struct pid_list process_list_all(void);
void process_add_children(pid_t pid, struct pid_list *list);
/* Whether it has `top`, or a directory below that, open. */
bool process_is_walking(pid_t pid, const char *top);
