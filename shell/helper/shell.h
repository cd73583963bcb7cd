/* One shell process, as its notes show it: its open commands, those that have just ended, and its
 * jobs. */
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

struct noted_shell {
    struct noted_shell *next;
    pid_t pid, parent_pid;
    bool is_zsh, is_gone, is_ended, withholds;
    bool may_write_secret; /* a subshell, since no note says where its output goes */
    int tainted_line;      /* whose commands may show values or make a secret */
    bool skips_first_note; /* which repeats the call that it was forked for */

    struct traceparent root;
    struct noted_command *own;  /* its script's or subshell's span, if it must end that */
    struct noted_command *open; /* innermost first */
    struct noted_command *jobs; /* in the background, each with its pid */

    /*
     * bash announces a pipeline's stages like commands that follow each other, and only the note
     * after the last stage tells them apart. So the latest ends are held back, the newest first.
     */
    struct noted_command *recent;

    struct manual_span manual[MANUAL_MAX];
    size_t manual_count, manual_excess;

    struct spool_note last;       /* without its strings */
    struct span_outcome moved_on; /* when and how its parent was first seen to go on without it */
    bool shows_status;            /* its status becomes its parent's $? */
    char waited[JOBS_WAITED_MAX * WAITED_ID_LENGTH + 1];
};

/* Where a span that opens now at `depth` belongs. */
struct traceparent shell_context(const struct noted_shell *shell, int depth);

/* Among its open, recent and background commands; NULL if it is not there. */
struct noted_command *shell_find_command(const struct noted_shell *shell, uint64_t id);

/* Ends what `note` shows to be over. */
void shell_advance(struct noted_shell *shell, const struct spool_note *note);

/* Opens the command that `note` announces. */
void shell_announce(struct noted_shell *shell, const struct spool_note *note);

/* A subshell of `process` has shown itself, and ran after the command `after`. */
void shell_note_subshell(struct noted_shell *shell, uint64_t after, const struct spool_note *note);

/* The next `wait` is taken to have waited for this job. */
void shell_note_job_end(struct noted_shell *shell, uint64_t id);

/* Starts the spans that have run for a while, and ends the jobs that have gone. */
void shell_settle(struct noted_shell *shell);

/* Ends all but its background jobs. */
void shell_end(struct noted_shell *shell, const struct span_outcome *outcome);

/* False for a zombie. */
bool process_lives(pid_t pid);
