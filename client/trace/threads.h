/* What the events so far tell of each thread: its name, its parent and its lifetime. */
#pragma once

#include "metrics/event/outcome.h"
#include "metrics/util/time_range.h"
#include "metrics/util/table.h"

enum {
    THREAD_NAME_SIZE = 40
};

struct thread_info {
    uint32_t host;
    int32_t pid, tid;
    uint32_t reuses;             /* of the pid, by later processes; kept in the first */
    char name[THREAD_NAME_SIZE]; /* or "" */
    uint64_t serial;  /* changes when the name or the parent does, and is never used again */
    uint64_t root_id; /* its outermost span */
    uint64_t parent;  /* that span's parent */
    struct time_range root;
    struct time_range life; /* of a process, by the kernel's account; or NO_RANGE */
    int32_t ppid;           /* likewise; or 0 */
    uint32_t newest;        /* the last record that is its */
    bool is_whole;   /* the root is a shell's span or a program, so it is the thread's life */
    bool is_program; /* the root is a program */
    bool has_ended, has_several_roots;
    bool is_inline; /* a program, or a shell's foreground process that is no script of its own */
};

struct threads {
    struct table table;
    uint64_t serials;
    uint32_t last; /* the number that was given last */
};

void threads_init(struct threads *threads);

/* Learns from an event that lasts for `extent` and will be `record`. Returns its thread's number.
 */
uint32_t threads_note(struct threads *threads, size_t host, const struct event *event,
                      struct time_range extent, uint32_t record);

/* The number of a process's first thread, or TABLE_NONE. */
uint32_t threads_leader(const struct threads *threads, uint32_t host, int32_t pid);

/* The process with that pid whose outermost span meets `range`, or NULL. */
const struct thread_info *threads_process_during(const struct threads *threads, uint32_t host,
                                                 int32_t pid, struct time_range range);

/* When it began and ended; NO_RANGE if that cannot be told. */
static inline struct time_range thread_lifetime(const struct thread_info *thread)
{
    return thread->is_whole ? thread->root : thread->life;
}

/* Whether it is the kernel's span for the life of a process. */
bool is_process_life(const struct event *event);
/* Empty if there is no such field, or it is no string. */
struct text string_field(struct text fields, struct text key);
/* 0 if there is no such field, or it is no integer. */
int64_t number_field(struct text fields, struct text key);
/* A path without its directories. */
struct text path_last_part(struct text path);
