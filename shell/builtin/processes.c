#include "shell/builtin/processes.h"

#include "shell/builtin/children.h"
#include "shell/builtin/commands.h"
#include "shell/builtin/frames.h"
#include "shell/builtin/hot.h"
#include "shell/builtin/interpreter.h"
#include "shell/builtin/legacy.h"
#include "shell/builtin/tracer.h"
#include "shell/common/mask.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

/* The fork that is under way. */
static struct {
    struct span *span;
    bool is_traced, is_started, is_current_command;
    struct scope scope; /* the child's outermost */
    pid_t parent;
} birth HOT;

void processes_before_fork(enum fork_purpose purpose, const char *text)
{
    birth.is_traced = birth.is_started = birth.is_current_command = false;
    birth.span = frames_scratch();
    birth.scope = *frames_scope();
    if (!tracer.is_on)
        return;

    if (purpose == FORK_SUBSHELL || purpose == FORK_SUBSTITUTION) {
        enum span_kind kind = purpose == FORK_SUBSHELL ? KIND_SUBSHELL : KIND_SUBSTITUTION;
        birth.scope = scope_of_shell(commands_describe_subshell(birth.span, kind, text));
    } else if (frames_held() || frames_command_at(bash_depth())) {
        birth.is_current_command = true;
        birth.is_started = !frames_held();
        birth.span->id = frames_command(0);
    } else {
        return;
    }
    birth.is_traced = true;
    birth.parent = getpid();
    legacy_prepare();
}

void processes_in_child(void)
{
    struct context context = frames_context();

    if (birth.is_traced)
        context.parent = birth.span->id;
    frames_reset(&context, birth.scope);
    children_forget();
    tracer.own_span = birth.is_traced ? birth.span->id : 0;
    tracer.reaper = birth.is_traced ? birth.parent : 0;
    tracer.is_subshell = true;
}

void processes_forked(pid_t child, bool is_stage)
{
    struct span *span = birth.span;

    if (!birth.is_traced)
        return;
    if (birth.is_current_command)
        frames_hand_over();
    span->background = bash_forked_in_background(child);
    if (span->kind == KIND_SUBSTITUTION && !birth.is_started) {
        /* Within a background job, bash marks command substitutions as asynchronous too. */
        span->background &= !bash_in_background();
        is_stage = false;
    }
    is_stage &= !birth.is_started && !word_is(span->command, "coproc");
    children_add(child, span, birth.is_started, is_stage);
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
static void bequeath_spans(struct legacy *legacy)
{
    bool has_heir = tracer.is_subshell && tracer.reaper;
    uint64_t id;

    if (frames_held())
        frames_held()->parent_may_end = has_heir;
    frames_start_held();
    for (size_t nth = 0; (id = frames_command(nth)); nth++) {
        if (has_heir && nth < LEGACY_SPANS)
            legacy->spans[nth] = id;
        emit_infer(id);
    }
    if (tracer.own_span && !tracer.reaper)
        emit_infer(tracer.own_span);
    if (has_heir && (legacy->spans[0] || legacy->is_script || legacy->arguments[0]))
        legacy_leave(tracer.own_span, legacy);
    children_abandon();
}

bool processes_before_exec(const char *path, char *const arguments[], char *const original[],
                           struct environment *traced)
{
    struct bequest bequest = {.context = frames_context(),
                              .inherited = tracer.inherited,
                              .traces_commands = tracer.is_on};
    struct legacy legacy = {0};
    const struct scope *scope = frames_scope();

    if (!tracer.is_open || !bequest.context.parent)
        return false;
    bequest.has_values = tracer.is_on && (scope->has_values || scope->origin.is_secret);
    if (tracer.is_on && !children_know_program(scope->name_hash) &&
        scope->name_hash == name_hash(file_name(path)) && is_script_file(path)) {
        legacy.is_script = true;
        bequest.script = file_name(path);
        bequest.reaper = tracer.is_subshell ? tracer.reaper : 0;
    }
    if (tracer.is_on && commands_want_arguments(scope->origin))
        mask_words(arguments[0], arguments + 1, legacy.arguments, sizeof legacy.arguments);
    bequeath_spans(&legacy);
    return original && environment_build(traced, original, &bequest);
}

void processes_exec_failed(bool is_script)
{
    struct context context = frames_context();
    struct legacy legacy = {.is_script = is_script};

    for (size_t nth = 0; is_script && nth < LEGACY_SPANS; nth++)
        legacy.spans[nth] = frames_command(nth);
    if (tracer.is_subshell && tracer.reaper)
        legacy_leave(tracer.own_span, &legacy);
    if (is_script)
        frames_reset(&context, scope_of_shell((struct origin){0}));
}

void processes_exit(int status, int signal)
{
    struct outcome outcome = {.status = status, .signal = signal};
    uint64_t id;

    if (!tracer.is_open)
        return;
    frames_close_from(INT_MIN, &outcome);
    while ((id = frames_pop_manual()))
        span_end(id, &(struct outcome){.status = NO_STATUS, .signal = signal, .unfinished = true});
    children_abandon();
    if (tracer.own_span && (!tracer.reaper || tracer.reaper != getppid())) {
        outcome.kind = tracer.is_subshell ? KIND_COMMAND : KIND_SCRIPT;
        span_end(tracer.own_span, &outcome);
    }
    tracer.is_open = tracer.is_on = false;
}
