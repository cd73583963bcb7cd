#include "shell/builtin/interpreter.h"

#include "shell/builtin/hot.h"
#include "metrics/shell/syntax.h"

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
         entry = entry->next) {
        const char *rest = entry->khash == hash ? text_past(entry->key, name) : NULL;
        if (rest && !*rest)
            return entry->data;
    }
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

static SHELL_VAR *variable_named(const char *name, unsigned hash)
{
    SHELL_VAR *variable = look_up(temporary_env, name, hash);

    for (const VAR_CONTEXT *scope = shell_variables; scope && !variable; scope = scope->down)
        variable = look_up(scope->table, name, hash);
    return variable;
}

static const char *value_of(const SHELL_VAR *variable)
{
    if (!variable || invisible_p(variable) || assoc_p(variable) || nameref_p(variable))
        return NULL;
    return array_p(variable) ? first_element(variable) : value_cell(variable);
}

const char *bash_variable(const char *name)
{
    return value_of(variable_named(name, hash_string(name)));
}

const char *const setting_names[SETTING_COUNT] = {"WEAVE_DIR", "PCP_TRACE_MASK",
                                                  "PCP_TRACE_EXPAND"};

const char *bash_setting(enum shell_setting setting)
{
    static unsigned hashes[SETTING_COUNT] HOT;

    if (!hashes[setting])
        for (int i = 0; i < SETTING_COUNT; i++)
            hashes[i] = hash_string(setting_names[i]);
    return value_of(variable_named(setting_names[setting], hashes[setting]));
}

/* A function that `bash -c` defines has $0 for its file, and $0 is then any argument. */
const char *bash_file(void)
{
    const char *file = bash_variable("BASH_SOURCE");

    return file && command_execution_string && strcmp(file, dollar_vars[0] ?: "") == 0 &&
                   access(file, F_OK) < 0
               ? NULL
               : file;
}

const char *bash_script_file(void)
{
    return shell_script_filename;
}

const char *bash_command_string(void)
{
    return command_execution_string;
}

bool bash_is_interactive(void)
{
    return interactive_shell;
}

int bash_line(void)
{
    return line_number;
}

const char *bash_script(void)
{
    return shell_script_filename && dollar_vars[0] ? dollar_vars[0] : "bash";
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
    SHELL_VAR *variable = variable_named("PIPESTATUS", hash_string("PIPESTATUS"));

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

bool bash_can_run(const char *word)
{
    char name[PATH_MAX], *out = name;

    for (const char *at = word, *end = word_end(word, 0); at < end && out < name + PATH_MAX - 1;
         at++)
        if (!strchr("\"'\\", *at))
            *out++ = *at;
    *out = '\0';
    /* The first four are syntax or variables, and no values. */
    if ((name[0] && strchr("$~([", name[0])) || bash_has_builtin(name) || bash_has_function(name) ||
        look_up(hashed_filenames, name, hash_string(name)))
        return true;
    if (strchr(name, '/'))
        return executable_file(name);
    char *path = find_user_command(name);
    bool is_found = path != NULL;
    free(path);
    return is_found;
}

static bool script_has_text(const char *text)
{
    FILE *file = shell_script_filename && is_own_script(shell_script_filename, INT64_MAX)
                     ? fopen(shell_script_filename, "re")
                     : NULL;
    char *script = NULL;
    size_t size;
    bool is_found = file && getdelim(&script, &size, '\0', file) > 0 && strstr(script, text);

    if (file)
        fclose(file);
    free(script);
    return is_found;
}

bool bash_has_expanded_trap(void)
{
    /* bash marks the traps that are not commands with small numbers and with this function. */
    for (int i = 0; i <= RETURN_TRAP; i++)
        if ((uintptr_t)trap_list[i] > 1 && trap_list[i] != (char *)initialize_traps &&
            !script_has_text(trap_list[i]))
            return true;
    return false;
}

bool bash_alias_mentions(const char *word)
{
    for (int i = 0; word && aliases && i < aliases->nbuckets; i++)
        for (BUCKET_CONTENTS *entry = aliases->bucket_array[i]; entry; entry = entry->next) {
            const char *value = ((const alias_t *)entry->data)->value;
            if (memmem(value, strlen(value), word, word_end(word, 0) - word))
                return true;
        }
    return false;
}

/* bash uses neither of these attributes. */
enum {
    FUNCTION_IS_MARKED = 1 << 29,
    FUNCTION_HAS_VALUES = 1 << 30
};

static int marked_count HOT;

bool bash_has_new_functions(void)
{
    return shell_functions && shell_functions->nentries != marked_count;
}

void bash_mark_new_functions(bool has_values)
{
    for (int i = 0; i < shell_functions->nbuckets; i++) {
        for (BUCKET_CONTENTS *entry = shell_functions->bucket_array[i]; entry;
             entry = entry->next) {
            SHELL_VAR *function = entry->data;
            if (!(function->attributes & FUNCTION_IS_MARKED))
                function->attributes |=
                    FUNCTION_IS_MARKED |
                    (has_values || imported_p(function) ? FUNCTION_HAS_VALUES : 0);
        }
    }
    marked_count = shell_functions->nentries;
}

bool bash_function_has_values(const char *name)
{
    const SHELL_VAR *function = look_up(shell_functions, name, hash_string(name));

    return !function || (function->attributes & FUNCTION_HAS_VALUES);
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
