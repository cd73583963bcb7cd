/* One replayed shell process: its open commands, those that have just ended, and its jobs. */
#pragma once

#include "shell/helper/command.h"

enum {
    MANUAL_MAX = 64,
    JOBS_WAITED_MAX = 256,
    WAITED_ID_LENGTH = 17,
};

/* One of pcp_trace begin. */
struct manual_span {
    uint64_t id;
    int64_t start;
};

struct process {
    struct process *next;
    pid_t pid, parent_pid;
    bool is_zsh, is_gone, is_ended, withholds;
    int tainted_line;      /* whose commands may show values or make a secret */
    bool skips_first_note; /* which repeats the call that it was forked for */

    struct context root;
    struct command *own;  /* its script's or subshell's span, if it must end that */
    struct command *open; /* innermost first */
    struct command *jobs; /* in the background, each with its pid */

    /*
     * bash announces a pipeline's stages like commands that follow each other, and only the note
     * after the last stage tells them apart. So the latest ends are held back, the newest first.
     */
    struct command *recent;

    struct manual_span manual[MANUAL_MAX];
    size_t manual_count, manual_excess;

    struct note last;        /* without its strings */
    struct outcome moved_on; /* when and how its parent was first seen to go on without it */
    bool shows_status;       /* its status becomes its parent's $? */
    char waited[JOBS_WAITED_MAX * WAITED_ID_LENGTH + 1];
};

/* Where a span that opens now at `depth` belongs. */
struct context process_context(const struct process *process, int depth);

/* Among its open, recent and background commands; NULL if it is not there. */
struct command *process_find_command(const struct process *process, uint64_t id);

/* Ends what `note` shows to be over. */
void process_advance(struct process *process, const struct note *note);

/* Opens the command that `note` announces. */
void process_announce(struct process *process, const struct note *note);

/* A subshell of `process` has shown itself, and ran after the command `after`. */
void process_note_subshell(struct process *process, uint64_t after, const struct note *note);

/* The next `wait` is taken to have waited for this job. */
void process_note_job_end(struct process *process, uint64_t id);

/* Starts the spans that have run for a while, and ends the jobs that have gone. */
void process_settle(struct process *process);

/* Ends all but its background jobs. */
void process_end(struct process *process, const struct outcome *outcome);
