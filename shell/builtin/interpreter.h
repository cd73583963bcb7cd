/* What the tracer needs to know of the bash that it runs in. A script sees no effect of these. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* If not, nothing else here may be called. */
bool bash_is_as_compiled_for(void);

/* The functions and builtins (eval, source) that are under way. A command that runs within
 * another is deeper than it. */
int bash_depth(void);
int bash_function_depth(void);
int bash_source_depth(void);

/* Where the current command stands. The file may be NULL. */
const char *bash_file(void);
int bash_line(void);

/* What the shell was started to run: a file, the string of -c, or if both are NULL its input. */
const char *bash_script_file(void);
const char *bash_command_string(void);
bool bash_is_interactive(void);

/* $0, or "bash" if there is no script file and $0 may be any value. */
const char *bash_script(void);

/* The function that is running, or NULL. */
const char *bash_function(void);

/* Directly within ${ ...; } or ${| ...; }, which came with bash 5.3. */
bool bash_in_unforked_substitution(void);

/* NULL if it is not set. */
const char *bash_variable(const char *name);

/* The variables that are passed on to programs, exported or not. */
enum shell_setting {
    SETTING_DIRECTORY,
    SETTING_MASK,
    SETTING_EXPAND,
    SETTING_COUNT
};
extern const char *const setting_names[SETTING_COUNT];

/* As bash_variable(), but after the first call it runs no code of bash's, which would cost a forked
 * child a page fault. */
const char *bash_setting(enum shell_setting setting);

/* The last simple command's status, before any `!` or `if` has had its way with $?. */
int bash_status(void);
/* If not, bash_status() is $?, which is set a little later. */
bool bash_keeps_statuses(void);

/* $? */
int bash_exit_status(void);

/* A number for the trap that is running, or 0. */
int bash_trap(void);
/* What $? was when the trap began. */
int bash_status_before_trap(void);

bool bash_has_function(const char *name);
bool bash_has_builtin(const char *name);
/* Whether a command word names something that exists. */
bool bash_can_run(const char *word);
/* Whether the text of any alias has this command word, which may be NULL. */
bool bash_alias_mentions(const char *word);
/* Whether a trap is set whose text is not in the script's file. */
bool bash_has_expanded_trap(void);
bool bash_has_pipefail(void);

/* Each function is marked, soon after its first definition, with whether that text held values. */
bool bash_has_new_functions(void);
void bash_mark_new_functions(bool has_values);
bool bash_function_has_values(const char *name);

/* Whether a forked child is a background job or a process substitution. */
bool bash_forked_in_background(pid_t child);
/* Whether this process is, or is within, a background job. */
bool bash_in_background(void);

/* The positional parameters, up to a NULL, for the caller to free; the strings are bash's. */
char **bash_parameters(void);

/* Within `wait`: calls `visit` with each process that it names, and says whether it names any. */
bool bash_visit_wait_operands(void (*visit)(pid_t pid));
