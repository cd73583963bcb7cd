/* pcp_trace as a builtin of bash: what pcp.sh and auto.bash load. */
#include "shell/builtin/commands.h"
#include "shell/builtin/environment.h"
#include "shell/builtin/hooks.h"
#include "shell/builtin/interpreter.h"
#include "shell/builtin/tracer.h"

#include <stdio.h>
#include <stdlib.h>

#include "shell/builtin/bash.h"

#define EXPORTED __attribute__((visibility("default")))

/* What auto.bash would otherwise leave changed for the script. */
static struct {
    char *last_argument;
    int last_argument_attributes;
    int xtrace;
} before_start;

/* bash fills these in when it first reads a file, which it would not have done yet. */
static void empty_argument_stack(void)
{
    if (debugging_mode || login_shell)
        return;
    for (int i = 0; i < 2; i++) {
        SHELL_VAR *stack = find_variable(i ? "BASH_ARGC" : "BASH_ARGV");
        if (stack && array_p(stack))
            array_flush(array_cell(stack));
    }
    bash_argv_initialized = 0;
}

static void restore_variables(void)
{
    SHELL_VAR *last_argument = bind_variable("_", before_start.last_argument, 0);

    /* As they are before any command has run. */
    if (last_argument && !bash_variable("BASH_ENV")) {
        VSETATTR(last_argument, before_start.last_argument_attributes & att_exported);
        unbind_variable("PIPESTATUS");
        empty_argument_stack();
    }
    free(before_start.last_argument);
    before_start.last_argument = NULL;
}

static void run_users_bash_env(const char *value)
{
    char *path = expand_string_unsplit_to_string((char *)value, Q_DOUBLE_QUOTES);

    if (path && *path)
        maybe_execute_file(path, 1);
    free(path);
}

/* The rest of auto.bash: puts the user's BASH_ENV back, runs it, and starts tracing. */
static void start_unedited(void)
{
    const char *chained = bash_variable(CHAINED_VARIABLE);
    char *users = chained && *chained && !bash_env_is_ours(chained) ? strdup(chained) : NULL;

    if (users)
        bind_variable("BASH_ENV", users, 0);
    else
        unbind_variable("BASH_ENV");
    unbind_variable(CHAINED_VARIABLE);
    echo_command_at_execute = before_start.xtrace;
    tracer_on();
    unbind_variable(SCRIPT_VARIABLE);
    unbind_variable(LITERAL_VARIABLE);
    unbind_variable(SINCE_VARIABLE);
    array_needs_making = 1;

    if (users) {
        bind_variable("_", before_start.last_argument, 0);
        run_users_bash_env(users);
        free(before_start.last_argument);
        before_start.last_argument = strdup(bash_variable("_") ?: "");
    }
    free(users);
    hooks_after_builtin(restore_variables);
}

/* ssh and sudo are the helper's work, which is run as `command` would run it. */
static int run_helper(WORD_LIST *words)
{
    WORD_DESC helper = {.word = (char *)installed_file("pcp_trace_helper")};
    WORD_LIST command = {.next = words, .word = &helper};

    commands_delegate(true);
    int status = command_builtin(&command);
    commands_delegate(false);
    return status;
}

static void print_context(void)
{
    struct traceparent context;
    char text[EMIT_TRACEPARENT_SIZE];

    if (tracer_context(&context)) {
        traceparent_write(text, &context);
        puts(text);
    }
}

static void run_call(const struct trace_call *call)
{
    switch (call->verb) {
    case VERB_ON:
        tracer_on();
        break;
    case VERB_OFF:
        tracer_off();
        break;
    case VERB_BEGIN:
        tracer_begin(call);
        break;
    case VERB_END:
        tracer_end(call);
        break;
    case VERB_MARK:
        tracer_mark(call);
        break;
    case VERB_VALUE:
        tracer_value(call);
        break;
    case VERB_CONTEXT:
        print_context();
        break;
    default:
        break;
    }
}

static int pcp_trace_builtin(WORD_LIST *words)
{
    if (before_start.last_argument && !words) {
        start_unedited();
        return 0;
    }

    struct trace_call call;
    char **arguments = strvec_from_word_list(words, 0, 0, NULL);
    int status = call_parse(arguments, &call);

    run_call(&call);
    free(arguments);
    return call.verb == VERB_SSH || call.verb == VERB_SUDO ? run_helper(words) : status;
}

EXPORTED int pcp_trace_builtin_load(char *name);

/* `enable` fails if this returns 0. */
int pcp_trace_builtin_load(char *name)
{
    (void)name;
    if (!bash_is_as_compiled_for())
        return 0;

    SHELL_VAR *last_argument = find_variable("_");
    if (bash_env_is_ours(bash_file())) {
        before_start.last_argument = strdup(bash_variable("_") ?: "");
        before_start.last_argument_attributes = last_argument ? last_argument->attributes : 0;
        before_start.xtrace = echo_command_at_execute;
    }
    if (!hooks_install())
        return 0;
    emit_expect_plain_forks();
    if (before_start.last_argument)
        echo_command_at_execute = 0;
    return 1;
}

static char *const documentation[] = {
    "Record what a script does, for Performance Co-Pilot.",
    "",
    "See pcp_trace(1).",
    NULL,
};

EXPORTED struct builtin pcp_trace_struct = {
    .name = "pcp_trace",
    .function = pcp_trace_builtin,
    .flags = BUILTIN_ENABLED,
    .long_doc = documentation,
    .short_doc = "pcp_trace on|off|begin|end|mark|value|context|ssh|sudo [arg ...]",
};
