/* Reading /proc. Any of it may block, and a process may go at any moment. */
#pragma once

#include "metrics/util/array.h"
#include "metrics/util/text.h"

#include <sys/types.h>

typedef ARRAY_OF(int32_t) id_list;

enum {
    COMM_LENGTH = 15 /* the kernel cuts a task's name to this */
};

struct proc_stat {
    char name[COMM_LENGTH + 1];
    char state;
    bool is_forked;  /* it has run no program of its own yet */
    bool is_loading; /* it is in an exec, past the point of no return */
    bool is_exiting;
    int32_t parent, group;
    int threads, wait_status;
    int64_t start_ticks; /* with the pid, it tells one process from all others */
    int64_t birth;       /* on the raw clock; up to 10 ms early */
    int64_t cpu, system_cpu, children_cpu, minor_faults, major_faults, rss;
    uint64_t stack; /* changes at an exec; 0 if the process's memory is not ours to read */
};

/* A process whose first thread has ended shows as a zombie too. */
static inline bool proc_has_ended(const struct proc_stat *stat)
{
    return (stat->state == 'Z' || stat->state == 'X') && stat->threads <= 1;
}

/* False if /proc is that of another PID namespace, so that its numbers mean other processes. */
bool proc_is_ours(void);
/* The kernel lets a process see all of itself, whoever's rights it has taken on. */
bool proc_is_own_thread(int32_t tid);

bool proc_parse_stat(const char *text, struct proc_stat *stat);
/* `tid` is 0 for the whole process. */
bool proc_read_stat(int32_t pid, int32_t tid, struct proc_stat *stat);

/* Likewise of the whole process, but false if it has ended. */
bool proc_read_living(int32_t pid, struct proc_stat *stat);

/* What all its threads have used, in ns, or -1. It costs a small part of reading any file, and
 * hidepid does not cover it. */
int64_t proc_cpu_time(int32_t pid);

/* `pid`, or another of its threads if the first has ended: /proc then shows the process's memory
 * and files only under that one's id. */
int32_t proc_living_thread(int32_t pid);

/* Each replaces the contents of `text`, and returns them with a NUL after them, or NULL. */
const char *proc_read(struct buffer *text, const char *path, ...) PRINTF_LIKE(2);
const char *proc_read_link(struct buffer *text, const char *path, ...) PRINTF_LIKE(2);
const char *proc_read_again(struct buffer *text, int descriptor);
/* Returns the number of bytes read. */
size_t proc_read_memory(int32_t pid, uint64_t address, void *data, size_t size);

int proc_open(const char *path, ...) PRINTF_LIKE(1);

/* Adds the entries of a directory that are numbers. */
void proc_list(id_list *ids, const char *path, ...) PRINTF_LIKE(2);
/* Adds the children that one thread has started; with a `tid` of 0, that any has. */
void proc_list_children(id_list *ids, int32_t pid, int32_t tid);

/* The number after `key` in `text`, which may be NULL; -1 if there is none. */
int64_t proc_value(const char *text, const char *key);

struct file_identity {
    uint64_t inode, device;
    mode_t mode;
};

/* Follows links, and asks no file server. */
bool proc_identify(struct file_identity *file, const char *path, ...) PRINTF_LIKE(2);
