/*
 * What is known of one host's threads. A kernel event names only the thread that was running, or
 * with LTTng only the CPU; the process and its name have to be gathered from other events.
 * It belongs to one thread.
 */
#pragma once

#include "metrics/event/event.h"
#include "metrics/util/hash_table.h"

enum {
    TASK_NAME_SIZE = 16
};

struct task {
    struct hash_link link; /* private */
    int32_t tid;
    int32_t pid;               /* the same as `tid` unless it is known to differ */
    char name[TASK_NAME_SIZE]; /* "" if unknown */
    bool followed;             /* see tasks_follow() */
    bool exited;
    bool is_gone; /* after its last moment on a CPU, its id may go to any process */
};

struct tasks;

/* Fills in the pid and name of a thread that no event has introduced, if it can. */
typedef void task_finder(void *context, struct task *task);

/* `find` may be NULL. */
struct tasks *tasks_new(task_finder *find, void *context);
void tasks_free(struct tasks *tasks);

/* Never NULL, and valid until the next tasks_learn(). */
struct task *tasks_get(struct tasks *tasks, int32_t tid);
void task_set_name(struct task *task, struct text name);

/* From the first call on, only such threads and those that they start are of interest. */
void tasks_follow(struct tasks *tasks, int32_t tid);
bool tasks_is_of_interest(struct tasks *tasks, int32_t tid);

/*
 * Call it for each point, in order of time. It learns from the scheduler's events, and fills in
 * the point's pid, and for an event without a SYSTEM: its tid, where they are 0. Returns the name
 * of the point's thread, for the field `process`; it may be empty.
 */
struct text tasks_learn(struct tasks *tasks, struct event *point, int cpu);
