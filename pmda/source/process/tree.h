/*
 * The processes that are watched: who started whom, which programs each ran, and what it used.
 * No I/O. The process source and the ring source both change it, each within a batch of the sink,
 * so the agent's lock guards it. Only the process source removes a process.
 */
#pragma once

#include "metrics/event/event.h"
#include "metrics/util/hash_table.h"
#include "pmda/source/process/perf/task_tracer.h"
#include "pmda/source/process/usage.h"

enum program_state {
    PROGRAM_NEW,         /* a shell may yet turn out to have made its span */
    PROGRAM_REFERRED_TO, /* another span names it as its parent, so it must have its own */
    PROGRAM_RUNNING,     /* its span has been started */
    PROGRAM_OF_SHELL,    /* `id` is that of a shell's span */
};

/* A process runs one program after another. Each is a span, inside that of the one before. */
struct program {
    uint64_t id;
    int64_t start, first_child; /* the birth of the first process that it started, or INT64_MAX */
    char *name, *command;       /* either may be NULL */
    enum program_state state;
    bool is_forked; /* it is still its parent's program */
    /* What the process had used at the last look before it, and the peak memory seen since. */
    int64_t before[USAGE_COUNT], own_cpu_before, peak;
};

/* What is known of whether the last bash that a process ran is traced. */
struct bash_run {
    int64_t start;     /* 0 if there is none, or none to judge */
    int64_t last_sign; /* of tracing: a script's span, the builtin or the helper */
    bool has_run_programs;
    bool is_cut_off; /* a look found it so */
    bool was_reported;
};

struct process {
    struct hash_link link;
    struct process *younger;
    struct process *parent; /* may be NULL; it stays for as long as it has children */
    struct process *youngest_child, *elder_sibling, **sibling_link;
    int holds; /* shell spans of its parent that stand for it */
    uint64_t serial;
    uint32_t uid;
    int32_t pid;
    int64_t birth, end;  /* `end` is 0 until it is certain */
    int64_t found_at;    /* when its pid was known to be its own */
    int64_t resumed_at;  /* its script has turned tracing on again; or 0 */
    int64_t last_record; /* when perf saw its last thread exit; or 0 */
    int threads;         /* that perf follows */
    bool has_status;
    int wait_status;

    bool is_exact;         /* perf gives its forks, execs and end */
    bool is_of_job;        /* it is watched on request, and not just for a script's sake */
    bool is_attached;      /* it was running before it was watched, so `birth` is not its own */
    bool is_shell;         /* its executable can make spans of its own */
    bool is_born_of_shell; /* its parent's could, at its birth */
    bool is_adopted;       /* it was found as an orphan, so `parent` is a guess */
    bool is_privileged;    /* so perf has let go of it */
    bool is_command;       /* a traced shell has run it as one */
    bool is_elsewhere;     /* it is, or is under, a script that another agent watches */
    bool awaits_map;       /* the next code that it maps is its executable */
    bool awaits_report;    /* a recorder will tell how it ended */
    bool was_missed;       /* it ended before the first look, and without perf */
    bool has_ended_spans;
    uint8_t trace[TRACE_ID_SIZE];
    uint64_t job_span; /* the span that the job's TRACEPARENT names */
    uint64_t
        parent_span; /* where that is not the parent's program: a shell's span, or a caller's */
    ARRAY_OF(struct program) programs;
    char *real_name; /* of the last program, where a shell's span stands for the process */
    ARRAY_OF(struct shell_span *) shell_spans; /* that are running, outermost first */

    struct bash_run bash;

    struct process_usage own, baseline;
    int64_t system_cpu, minor_faults; /* its own, at the last look */
    int64_t traced_cpu, unseen_cpu; /* of its ended threads, and of children that were never seen */
    int64_t descendants[USAGE_COUNT];

    struct process_sampler *sampler; /* the source's own */
    char *counters;                  /* likewise: its instance of weave.process.* */
};

/* All zeros is empty. */
struct process_tree {
    struct process *eldest, *youngest;
    struct hash_table by_pid;
    struct perf_reader tracer;
    int64_t read_until;    /* of perf's records */
    int64_t lost, lost_at; /* likewise, for the source to report and clear; `lost` may be 0 */
    uint32_t traced_uid;
    bool sh_is_bash;
    bool has_refused; /* a script of `refused_uid`, for lack of room; likewise */
    uint32_t refused_uid;
};

uint64_t new_span_id(void);

/* The process that had the pid at `time`, or was the next to have it. */
struct process *tree_find(const struct process_tree *tree, uint32_t uid, int32_t pid, int64_t time);

/* `parent` may be NULL. */
struct process *tree_add(struct process_tree *tree, struct process *parent, uint32_t uid,
                         int32_t pid, int64_t birth);
/* `older` is the process before it in the list, or NULL. */
void tree_remove(struct process_tree *tree, struct process *older, struct process *process);

/* Takes in all that perf has recorded so far. */
void tree_catch_up(struct process_tree *tree);

void process_set_parent(struct process *process, struct process *parent);
void process_exec(struct process *process, int64_t time, const char *name);
/* Drops the programs from the `first` on. */
void process_drop_programs(struct process *process, size_t first);
/* `name` has been read in full, and may be the one that perf gave cut short. */
bool process_complete_name(struct process *process, const char *name);
/* Likewise for a script that has given way to its interpreter, as with `#!/usr/bin/env`. */
void process_complete_script_name(struct process *process, const char *name);

static inline struct program *process_program(const struct process *process)
{
    return &ARRAY_LAST(process->programs);
}

struct program *process_program_at(const struct process *process, int64_t time);
/* Without perf, a birth may be guessed too early and an end seen late. The span would then lie
 * around its parent, which began at `time`. */
void process_start_after(struct process *process, int64_t time);

/* Whether it is the one that writes the spans of a shell without the builtin. */
bool process_is_helper(const struct process *process);

/* Only ever raises it. */
void process_set_usage(struct process *process, enum usage_kind kind, int64_t value);
/* The program that ran at `time`, or a descendant, had that much memory. */
void process_see_peak(struct process *process, int64_t time, int64_t bytes);
/* The CPU time of all its descendants is at least this; what none accounts for was unseen ones'. */
void process_set_children_cpu(struct process *process, int64_t total);

/* What wait4() gave for it: its own time and its descendants'. */
void process_set_total_cpu(struct process *process, int64_t total);

/* Adds the fields that tell what it used from its `first` program on. */
void process_describe_usage(const struct process *process, size_t first, struct buffer *fields);

/* As a shell gives it: 128 and the number of a signal that killed it. */
int process_status(const struct process *process);
