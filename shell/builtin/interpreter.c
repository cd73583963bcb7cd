#include "shell/builtin/interpreter.h"

#include <stdlib.h>

#include "shell/builtin/bash.h"

int bash_depth(void)
{
    return variable_context + executing_builtin;
}

int bash_function_depth(void)
{
    return variable_context;
}

const char *bash_variable(const char *name)
{
    SHELL_VAR *variable = find_variable_noref(name);

    if (!variable || invisible_p(variable) || assoc_p(variable) || nameref_p(variable))
        return NULL;
    return array_p(variable) ? array_reference(array_cell(variable), 0) : value_cell(variable);
}

const char *bash_file(void)
{
    return bash_variable("BASH_SOURCE");
}

bool bash_reads_a_file(void)
{
    const char *file = bash_file();

    /* These are what bash calls the place of a function that no file defined. */
    return shell_script_filename || (file && *file && strcmp(file, "environment") != 0 &&
                                     strcmp(file, "main") != 0 && strcmp(file, bash_script()) != 0);
}

int bash_line(void)
{
    return line_number;
}

const char *bash_script(void)
{
    return dollar_vars[0] ?: "bash";
}

const char *bash_function(void)
{
    return this_shell_function ? this_shell_function->name : NULL;
}

int bash_status(void)
{
    const char *status = bash_variable("PIPESTATUS");

    return status ? (int)strtol(status, NULL, 10) : last_command_exit_value;
}

int bash_exit_status(void)
{
    return last_command_exit_value;
}

bool bash_in_trap(void)
{
    return running_trap != 0;
}

int bash_status_before_trap(void)
{
    return trap_saved_exit_value;
}

bool bash_has_function(const char *name)
{
    return find_function(name) != NULL;
}

bool bash_has_builtin(const char *name)
{
    return find_shell_builtin((char *)name) != NULL;
}

bool bash_has_pipefail(void)
{
    return pipefail_opt;
}

bool bash_forked_in_background(pid_t child)
{
    return last_asynchronous_pid == child;
}

bool bash_in_background(void)
{
    return subshell_environment & SUBSHELL_ASYNC;
}

char **bash_parameters(void)
{
    size_t count = 0, fixed = 0;

    while (fixed < 9 && dollar_vars[fixed + 1])
        fixed++;
    for (WORD_LIST *word = rest_of_args; word; word = word->next)
        count++;
    char **parameters = calloc(fixed + count + 1, sizeof *parameters);
    if (!parameters)
        return NULL;
    memcpy(parameters, dollar_vars + 1, fixed * sizeof *parameters);
    for (WORD_LIST *word = rest_of_args; word; word = word->next)
        parameters[fixed++] = word->word->word;
    return parameters;
}

/* A process of the job that %N, %%, %+ or %- names; 0 for the other ways to name one. */
static pid_t job_process(const char *job)
{
    long index = *job == '-'                           ? js.j_previous
                 : !*job || *job == '%' || *job == '+' ? js.j_current
                                                       : strtol(job, NULL, 10) - 1;

    return INVALID_JOB(index) || !jobs[index]->pipe ? 0 : jobs[index]->pipe->pid;
}

bool bash_visit_wait_operands(void (*visit)(pid_t pid))
{
    for (WORD_LIST *operand = loptend; operand; operand = operand->next) {
        const char *word = operand->word->word;
        visit(*word == '%' ? job_process(word + 1) : (pid_t)strtol(word, NULL, 10));
    }
    return loptend != NULL;
}
