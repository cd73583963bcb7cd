#include "shell/builtin/processes.h"

#include "shell/builtin/children.h"
#include "shell/builtin/commands.h"
#include "shell/builtin/frames.h"
#include "shell/builtin/hot.h"
#include "shell/builtin/interpreter.h"
#include "shell/builtin/handover.h"
#include "shell/builtin/tracer.h"
#include "metrics/shell/mask.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

/* The fork that is under way. */
static struct {
    struct shell_span *span;
    bool is_traced, is_started, is_current_command;
    struct text_scope scope; /* the child's outermost */
    pid_t parent;            /* this process, or 0 until that is asked for */
} forking HOT;

void processes_before_fork(enum fork_purpose purpose, const char *text, bool is_piped)
{
    forking.is_traced = forking.is_started = forking.is_current_command = false;
    forking.span = frames_scratch();
    forking.scope = *frames_scope();
    if (!tracer.is_on)
        return;

    if (purpose == FORK_SUBSHELL || purpose == FORK_SUBSTITUTION) {
        enum span_kind kind = purpose == FORK_SUBSHELL ? KIND_SUBSHELL : KIND_SUBSTITUTION;
        forking.scope =
            scope_of_shell(commands_describe_subshell(forking.span, kind, text, is_piped));
    } else if (frames_held() || frames_command_at(bash_depth())) {
        forking.is_current_command = true;
        forking.is_started = !frames_held();
        forking.span->id = frames_command(0);
    } else {
        return;
    }
    forking.is_traced = true;
    forking.parent = forking.parent ?: getpid();
    handover_prepare();
}

void processes_in_child(void)
{
    struct traceparent context = frames_context();

    if (forking.is_traced)
        context.span = forking.span->id;
    frames_reset(&context, forking.scope);
    children_forget();
    tracer.own_span = forking.is_traced ? forking.span->id : 0;
    tracer.reaper = forking.is_traced ? forking.parent : 0;
    tracer.is_subshell = true;
    forking.parent = 0;
}

void processes_forked(pid_t child, bool is_stage)
{
    struct shell_span *span = forking.span;

    if (!forking.is_traced)
        return;
    if (forking.is_current_command)
        frames_release();
    span->background = bash_forked_in_background(child);
    if (span->kind == KIND_SUBSTITUTION && !forking.is_started) {
        /* Within a background job, bash marks command substitutions as asynchronous too. */
        span->background &= !bash_in_background();
        is_stage = false;
    }
    is_stage &= !forking.is_started && !word_is(span->command, "coproc");
    children_add(child, span, forking.is_started, is_stage);
}

static bool is_script_file(const char *path)
{
    char start[2];
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

    if (file < 0)
        return false;
    bool is_script = pread(file, start, sizeof start, 0) == 2 && memcmp(start, "#!", 2) == 0;
    close(file);
    return is_script;
}

/* The reaper will end what is open here, with the program's status. Without one, the agent can
 * only tell when the process has gone. */
static void hand_over_spans(struct handover *handover)
{
    bool has_reaper = tracer.is_subshell && tracer.reaper;
    uint64_t id;

    if (frames_held())
        frames_held()->parent_may_end = has_reaper;
    frames_start_held();
    for (size_t nth = 0; (id = frames_command(nth)); nth++) {
        if (has_reaper && nth < HANDOVER_SPANS)
            handover->spans[nth] = id;
        emit_infer(id);
    }
    if (tracer.own_span && !tracer.reaper)
        emit_infer(tracer.own_span);
    if (has_reaper && (handover->spans[0] || handover->is_script || handover->arguments))
        handover_leave(tracer.own_span, handover);
    children_abandon();
}

/* Where other words are expanded, the string still counts if the recorded text shows it whole. */
static const char *literal_string(char *const arguments[], const struct text_scope *scope)
{
    const char *string = command_string_in((const char *const *)arguments);

    if (!string || scope->origin.is_secret)
        return NULL;
    return !scope->has_values || strstr(frames_scratch()->command, string) ? string : NULL;
}

bool processes_before_exec(const char *path, char *const arguments[], char *const original[],
                           struct exec_environment *traced)
{
    struct exec_context exec = {.context = frames_context(),
                                .inherited = tracer.inherited,
                                .traces_commands = tracer.is_on};
    struct handover handover = {0};
    const struct text_scope *scope = frames_scope();

    if (!tracer.is_open || !exec.context.span)
        return false;
    exec.literal = tracer.is_on ? literal_string(arguments, scope) : NULL;
    if (tracer.is_on && !children_know_program(scope->name_hash) &&
        scope->name_hash == name_hash(file_name(path)) && is_script_file(path)) {
        handover.is_script = true;
        exec.script = file_name(path);
        exec.reaper = tracer.is_subshell ? tracer.reaper : 0;
    }
    if (tracer.is_on && commands_want_arguments(scope->origin)) {
        static char masked[HANDOVER_ARGUMENTS_SIZE];
        mask_words(arguments[0], arguments + 1, masked, sizeof masked);
        handover.arguments = masked;
    }
    hand_over_spans(&handover);
    return original && environment_build(traced, original, &exec);
}

void processes_exec_failed(const char *path, bool is_script)
{
    struct traceparent context = frames_context();
    struct handover handover = {.is_script = is_script};

    for (size_t nth = 0; is_script && nth < HANDOVER_SPANS; nth++)
        handover.spans[nth] = frames_command(nth);
    if (tracer.is_subshell && tracer.reaper)
        handover_leave(tracer.own_span, &handover);
    if (is_script)
        frames_reset(&context, scope_of_script(path));
}

void processes_exit(int status, int signal)
{
    struct span_outcome outcome = {.status = status, .signal = signal};
    uint64_t id;

    if (!tracer.is_open)
        return;
    frames_close_from(INT_MIN, &outcome);
    while ((id = frames_pop_manual()))
        span_end(id,
                 &(struct span_outcome){.status = NO_STATUS, .signal = signal, .unfinished = true});
    children_abandon();
    if (tracer.own_span && (!tracer.reaper || tracer.reaper != getppid())) {
        outcome.kind = tracer.is_subshell ? KIND_COMMAND : KIND_SCRIPT;
        span_end(tracer.own_span, &outcome);
    }
    tracer.is_open = tracer.is_on = false;
}
