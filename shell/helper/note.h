/*
 * A line of the spool, as hook.bash and hook.zsh write it: the members below in their order, with
 * NOTE_SEPARATOR between them and NOTE_NEWLINE for each newline. No I/O.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define NOTE_SEPARATOR "\x1f"
#define NOTE_NEWLINE '\x1e'

enum note_type {
    NOTE_BASH = 'b', /* a script starts: `file` is its name and `text` its TRACEPARENT */
    NOTE_ZSH = 'z',
    NOTE_COMMAND = 'c',
    NOTE_CALL = 'v', /* of pcp_trace: `text` has the arguments, each before a NOTE_SEPARATOR */
    NOTE_MASK = 'm', /* PCP_TRACE_MASK is now `text` */
    NOTE_EXIT = 'x',
    NOTE_GIVE_UP = 'g', /* the script needs what the hook was using */
};

enum {
    NOTE_STAGES_MAX = 16,
    NOTE_TEXT_MAX = 2000, /* the hooks cut there, so that a line is one write */
};

/* It points into the line. */
struct spool_note {
    enum note_type type;
    int64_t time; /* written as EPOCHREALTIME */
    pid_t pid;
    uint64_t id;          /* for the command's span */
    pid_t previous_pid;   /* the writer of the note before, as this process remembers it: */
    uint64_t previous_id; /* in a new subshell, that is its parent's */
    int depth;            /* of functions and sourced files */
    int line;
    int status; /* $? */
    int stage_count;
    int stages[NOTE_STAGES_MAX]; /* PIPESTATUS */
    pid_t last_background;       /* $! */
    const char *options;         /* $- */
    const char *function;
    const char *directory; /* $PWD */
    const char *file;
    char *text;
    bool is_cut; /* not in the line: the text was longer */
};

/* Takes `line` apart in place. `clock_offset` leads from the wall clock to emit_now()'s. */
bool note_parse(char *line, int64_t clock_offset, struct spool_note *note);
