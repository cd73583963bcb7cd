/*
 * Follows where text comes from. bash shows the commands of an expanded string, a pipe or a file
 * that the job wrote as it shows any source text, and so would give away the values in them.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Of a command's text. */
struct text_origin {
    int trap;        /* bash_trap() */
    int piped_depth; /* 1 + bash_depth() in a group whose output may be a secret, or 0 */
    bool has_values; /* it is not known to be a script's own */
    bool is_secret;  /* its output is */
};

/* An open command, or else the shell itself, as it bears on what runs within it. */
struct text_scope {
    int depth, function_depth, source_depth; /* bash's, where it stands */
    uint32_t name_hash;                      /* or 0 */
    struct text_origin origin;
    bool has_values;      /* in its words, once they are expanded */
    bool makes_secret;    /* of its substitutions */
    bool file_has_values; /* of the file that it sources, */
    int file_depth;       /* as found when bash_source_depth() was this */
};

/* Of the command that starts now. */
struct text_scope scope_of_command(const char *text, struct text_origin origin);

/* Once: when the job began. */
void scope_set_job_start(int64_t since);

/* Of a shell that runs the file at `path`, or if that is NULL its string of -c or its input. */
struct text_scope scope_of_script(const char *path);

/* Of a subshell that starts now, with text of that origin. */
struct text_scope scope_of_shell(struct text_origin origin);

/* Of text that starts to run now, directly within `scope`. With `is_substitution`, it is about to
 * be forked as one. */
struct text_origin scope_origin_within(struct text_scope *scope, bool is_substitution);

/* Whether the command has turned out to call a function, which is now running. */
bool scope_is_call(const struct text_scope *scope);
