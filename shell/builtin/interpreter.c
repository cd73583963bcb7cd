#include "shell/builtin/interpreter.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "shell/builtin/bash.h"

static bool exports(const char *name)
{
    return dlsym(RTLD_DEFAULT, name) != NULL;
}

bool bash_is_as_compiled_for(void)
{
#ifdef ALT_ARRAY_IMPLEMENTATION
    bool has_our_arrays = exports("array_alloc");
#else
    bool has_our_arrays = !exports("array_alloc");
#endif

    /* bash's own malloc blocks and unblocks signals, which would mislead the hooks. */
    return strcmp(dist_version, DISTVERSION) == 0 && has_our_arrays && !exports("sh_malloc");
}

int bash_depth(void)
{
    return variable_context + executing_builtin;
}

int bash_function_depth(void)
{
    return variable_context;
}

int bash_source_depth(void)
{
    return sourcelevel;
}

/* bash's own lookup counts each hit in the entry, which costs a page fault (see hot.h). */
static void *look_up(const HASH_TABLE *table, const char *name, unsigned hash)
{
    if (!table || !table->nentries)
        return NULL;
    for (BUCKET_CONTENTS *entry = table->bucket_array[hash & (table->nbuckets - 1)]; entry;
         entry = entry->next)
        if (entry->khash == hash && strcmp(entry->key, name) == 0)
            return entry->data;
    return NULL;
}

/* Likewise, array_reference() notes the element that it found. */
static const char *first_element(const SHELL_VAR *variable)
{
    const ARRAY *array = array_cell(variable);

    if (!array || array_empty(array))
        return NULL;
#ifdef ALT_ARRAY_IMPLEMENTATION
    return array->elements[0] ? element_value(array->elements[0]) : NULL;
#else
    return element_index(array->head->next) == 0 ? element_value(array->head->next) : NULL;
#endif
}

static SHELL_VAR *variable_named(const char *name)
{
    unsigned hash = hash_string(name);
    SHELL_VAR *variable = look_up(temporary_env, name, hash);

    for (const VAR_CONTEXT *scope = shell_variables; scope && !variable; scope = scope->down)
        variable = look_up(scope->table, name, hash);
    return variable;
}

const char *bash_variable(const char *name)
{
    SHELL_VAR *variable = variable_named(name);

    if (!variable || invisible_p(variable) || assoc_p(variable) || nameref_p(variable))
        return NULL;
    return array_p(variable) ? first_element(variable) : value_cell(variable);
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

/* this_shell_function would do, but dangles once the function has unset itself. */
static const char *running_function(void)
{
    const VAR_CONTEXT *scope = shell_variables;

    while (scope && !vc_isfuncenv(scope))
        scope = scope->down;
    return scope ? scope->name : NULL;
}

const char *bash_function(void)
{
    return bash_in_unforked_substitution() ? NULL : running_function();
}

bool bash_in_unforked_substitution(void)
{
    const char *function = running_function();

    return function && strcmp(function, ".bash.lambda") == 0;
}

/* A script may have made it a plain variable, and bash itself can lose the array. */
static const char *first_of_pipestatus(void)
{
    SHELL_VAR *variable = variable_named("PIPESTATUS");

    return variable && array_p(variable) ? first_element(variable) : NULL;
}

bool bash_keeps_statuses(void)
{
    return first_of_pipestatus() != NULL;
}

int bash_status(void)
{
    const char *status = first_of_pipestatus();

    return status ? (int)strtol(status, NULL, 10) : last_command_exit_value;
}

int bash_exit_status(void)
{
    return last_command_exit_value;
}

int bash_trap(void)
{
    return running_trap;
}

int bash_status_before_trap(void)
{
    return trap_saved_exit_value;
}

bool bash_has_function(const char *name)
{
    return look_up(shell_functions, name, hash_string(name)) != NULL;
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
