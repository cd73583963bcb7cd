#include "shell/builtin/tracer.h"

#include "shell/builtin/children.h"
#include "shell/builtin/environment.h"
#include "shell/builtin/frames.h"
#include "shell/builtin/hot.h"
#include "shell/builtin/interpreter.h"
#include "shell/builtin/legacy.h"
#include "shell/common/mask.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

static struct {
    bool is_open; /* there is a ring directory */
    bool is_on;
    char *inherited;        /* the TRACEPARENT that was taken up */
    struct context outside; /* what it names */

    /* The span that stands for this whole process, and ends with it. */
    uint64_t own_span;
    char own_name[COMMAND_NAME_SIZE];
    bool is_subshell; /* forked by a traced shell, and not since replaced by an exec */
    pid_t reaper;     /* the parent that will end the span, or 0 */
    bool withholds;   /* its output is a secret */
    bool traps_have_values, string_has_values; /* the string of bash -c, or standard input */
} self HOT;

/* The command that was opened last. */
static struct {
    int function_depth;
    struct origin origin; /* of its own text */
    bool in_trap;
    bool is_waiting, is_delegating;
    bool waits_for_any, makes_secret, has_values;
    char name[COMMAND_NAME_SIZE];
} current HOT;

/* The fork that is under way. */
static struct {
    struct span *span;
    bool is_traced, is_started, is_current_command, withholds;
    struct origin origin;
    pid_t parent;
} birth HOT;

/* The script's calls */

static bool open_ring(void)
{
    if (self.is_open)
        return true;
    self.is_open = emit_open(bash_variable("WEAVE_DIR") ?: "");
    if (!self.is_open)
        return false;

    const char *traceparent = bash_variable("TRACEPARENT");
    self.inherited = traceparent ? strdup(traceparent) : NULL;
    self.outside = context_from(traceparent);
    frames_reset(&self.outside, (struct origin){0});
    self.string_has_values = strcmp(bash_variable(VALUES_VARIABLE) ?: "", "1") == 0;
    environment_prepare();
    return true;
}

static void start_script(void)
{
    static struct span span;
    const char *script = bash_script();

    if (self.outside.parent && environment_names_script(script, &self.reaper)) {
        self.own_span = self.outside.parent;
        self.outside.parent = 0; /* so that it is not taken up twice */
        return;
    }
    span_init(&span, KIND_SCRIPT, script, 0);
    span.context = frames_context();
    span_start(&span);
    self.own_span = span.id;
    frames_set_root(span.id);
}

void tracer_on(void)
{
    if (self.is_on || !open_ring())
        return;
    self.is_on = true;
    use_mask_patterns(bash_variable("PCP_TRACE_MASK"));
    if (!self.own_span)
        start_script();
}

void tracer_off(void)
{
    bool started_it = self.own_span && !self.is_subshell && !self.reaper;

    self.is_on = false;
    if (started_it && !frames_command(0)) {
        span_end(self.own_span, &(struct outcome){.status = 0});
        self.own_span = 0;
        frames_set_root(self.outside.parent);
    }
}

static struct call_site call_site(void)
{
    use_mask_patterns(bash_variable("PCP_TRACE_MASK"));
    return (struct call_site){
        .context = frames_context(), .file = bash_file(), .line = bash_line()};
}

void tracer_begin(const struct call *call)
{
    bool is_open = open_ring();
    struct call_site site = call_site();
    uint64_t id = emit_new_id();

    if (frames_push_manual(id) && is_open)
        call_begin(call, &site, id);
}

void tracer_end(const struct call *call)
{
    struct call_site site = call_site();
    uint64_t id = frames_pop_manual();

    if (!id)
        complain("end: no span has been begun in this shell");
    else if (self.is_open)
        call_end(call, &site, id);
}

void tracer_mark(const struct call *call)
{
    if (open_ring()) {
        struct call_site site = call_site();
        call_mark(call, &site);
    }
}

void tracer_value(const struct call *call)
{
    if (open_ring())
        emit_value(call->name, call->value);
}

bool tracer_context(struct context *context)
{
    if (!open_ring())
        return false;
    *context = frames_context();
    return context->parent != 0;
}

void tracer_delegate(bool is_delegating)
{
    current.is_delegating = is_delegating;
}

/* Commands */

static bool wants_arguments(void)
{
    const char *setting = bash_variable("PCP_TRACE_EXPAND");

    return setting && strcmp(setting, "1") == 0 && !self.withholds;
}

/* Where the text of a command that starts now comes from. */
static struct origin origin_of_text(void)
{
    struct origin origin = *frames_origin();

    if (bash_in_trap() && !origin.in_trap)
        origin = (struct origin){.in_trap = true, .has_values = self.traps_have_values};
    origin.has_values |= self.string_has_values && !bash_reads_a_file();
    return origin;
}

static bool must_withhold(struct origin origin)
{
    return self.withholds || (origin.has_values && !wants_arguments());
}

/* Something is about to run within the held command, which shows what kind of command it is. */
static void start_enclosing(void)
{
    struct span *span = frames_held();

    if (span && bash_function_depth() > current.function_depth && bash_function()) {
        span->kind = KIND_FUNCTION;
        span_set_name(span, bash_function());
        if (wants_arguments()) {
            char **parameters = bash_parameters();
            char *arguments = parameters ? malloc(SPAN_COMMAND_SIZE) : NULL;
            if (arguments)
                mask_words(span->name, parameters, arguments, SPAN_COMMAND_SIZE);
            frames_set_arguments(arguments);
            free(parameters);
        }
    } else if (span && span->kind == KIND_SOURCE && bash_file() &&
               strcmp(bash_file(), span->file) != 0) {
        span_set_name(span, file_name(bash_file()));
    }
    frames_start_held();
}

static int last_status(void)
{
    /* An ERR trap runs before bash has noted the status of [[ ]] or (( )), and `exit` never does.
     */
    if (bash_in_trap() && !current.in_trap)
        return bash_status_before_trap();
    return strcmp(current.name, "exit") == 0 ? bash_exit_status() : bash_status();
}

static void close_from(int depth)
{
    if (frames_any_from(depth))
        frames_close_from(
            depth, &(struct outcome){.status = last_status(), .waited = children_finish_wait()});
}

/* Our own commands are left out, but for those that run a program. */
static bool is_worth_a_span(const char *word, const char *file)
{
    if (is_auto_start(file) || (file && strcmp(file_name(file), "pcp.sh") == 0))
        return false;
    if (!word_is(word, "pcp_trace"))
        return true;
    word = next_word(word);
    return word_is(word, "ssh") || word_is(word, "sudo");
}

static bool has_option(const char *word, char letter)
{
    while ((word = next_word(word)) && *word == '-')
        if (memchr(word, letter, word_end(word, 0) - word))
            return true;
    return false;
}

/* Values that a command puts into a string would show in the text of that string's commands. */
static void note_values(const char *text, const char *word, struct origin origin)
{
    if (word_is(word, "builtin") || word_is(word, "command"))
        word = next_word(word);
    current.origin = origin;
    current.has_values = origin.has_values || has_expansion(text);
    self.traps_have_values |= current.has_values && word_is(word, "trap");
    *frames_origin() = (struct origin){.in_trap = bash_in_trap(),
                                       .has_values = current.has_values && word_is(word, "eval")};
}

void tracer_command(const char *text)
{
    if (!self.is_open)
        return;
    if (current.is_delegating) {
        current.is_delegating = false;
        return;
    }

    int depth = bash_depth();
    const char *word = command_word(text), *file = bash_file();
    close_from(depth);
    start_enclosing();
    if (!self.is_on || !is_worth_a_span(word, file))
        return;

    struct origin origin = origin_of_text();
    struct span *span = frames_open(depth, KIND_COMMAND, file, bash_line());
    if (!span)
        return;
    use_mask_patterns(bash_variable("PCP_TRACE_MASK"));
    span_set_command(span, text, must_withhold(origin));
    note_values(text, word, origin);
    if (word_is(word, "pcp_trace"))
        command_name(next_word(word), span->name);
    else if (span->kind == KIND_COMMAND && bash_has_function(span->name) &&
             word_is(word, span->name))
        span->kind = KIND_FUNCTION;

    current.function_depth = bash_function_depth();
    current.in_trap = bash_in_trap();
    current.is_waiting = false;
    current.waits_for_any = word_is(word, "wait") && has_option(word, 'n');
    current.makes_secret = span->makes_secret;
    memcpy(current.name, span->name, sizeof current.name);
}

/* Whether it may keep this process waiting, or kill it, without a fork or an inner command. */
static bool may_block(const struct span *span)
{
    static const char *const builtins[] = {"read", "mapfile", "readarray", "wait",   "echo",
                                           "kill", "printf",  "fg",        "suspend"};

    for (size_t i = 0; i < sizeof builtins / sizeof *builtins; i++)
        if (span->name[0] == builtins[i][0] && strcmp(span->name, builtins[i]) == 0)
            return true;
    return strpbrk(span->command, "<>") &&
           (span->kind == KIND_FUNCTION || bash_has_builtin(span->name));
}

void tracer_expanding(void)
{
    const struct span *span = frames_held();

    if (span && may_block(span))
        frames_start_held();
}

void tracer_command_done(void)
{
    close_from(bash_depth());
}

void tracer_waiting(void)
{
    if (self.is_on && !current.is_waiting) {
        current.is_waiting = true;
        children_start_wait(current.waits_for_any);
    }
}

/* Processes */

static void describe_subshell(enum fork_purpose purpose, const char *text)
{
    bool is_substitution = purpose == FORK_SUBSTITUTION;
    bool is_within_command = is_substitution && frames_command_at(bash_depth());

    if (!is_substitution)
        close_from(bash_depth());
    start_enclosing();
    span_init(birth.span, is_substitution ? KIND_SUBSTITUTION : KIND_SUBSHELL, bash_file(),
              bash_line());
    birth.span->context = frames_context();
    birth.origin = is_within_command ? current.origin : origin_of_text();
    if (!is_substitution)
        span_set_command(birth.span, text, must_withhold(birth.origin));
    birth.withholds |= is_within_command && current.makes_secret;
}

void tracer_before_fork(enum fork_purpose purpose, const char *text)
{
    birth.is_traced = birth.is_started = birth.is_current_command = false;
    birth.span = frames_scratch();
    birth.withholds = self.withholds;
    birth.origin = *frames_origin();
    if (!self.is_on)
        return;

    if (purpose == FORK_SUBSHELL || purpose == FORK_SUBSTITUTION) {
        describe_subshell(purpose, text);
    } else if (frames_held() || frames_command_at(bash_depth())) {
        /* Either way, the innermost command is the one that was opened last. */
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

void tracer_in_child(void)
{
    struct context context = frames_context();

    if (birth.is_traced)
        context.parent = birth.span->id;
    frames_reset(&context, birth.origin);
    children_forget();
    self.own_span = birth.is_traced ? birth.span->id : 0;
    self.reaper = birth.is_traced ? birth.parent : 0;
    self.is_subshell = true;
    self.withholds = birth.withholds;
    if (birth.is_current_command)
        memcpy(self.own_name, current.name, sizeof self.own_name);
    else
        self.own_name[0] = '\0';
}

void tracer_forked(pid_t child, bool is_stage)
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
    bool has_heir = self.is_subshell && self.reaper;
    uint64_t id;

    if (frames_held())
        frames_held()->parent_may_end = has_heir;
    frames_start_held();
    for (size_t nth = 0; (id = frames_command(nth)); nth++) {
        if (has_heir && nth < LEGACY_SPANS)
            legacy->spans[nth] = id;
        emit_infer(id);
    }
    if (self.own_span && !self.reaper)
        emit_infer(self.own_span);
    if (has_heir && (legacy->spans[0] || legacy->is_script || legacy->arguments[0]))
        legacy_leave(self.own_span, legacy);
    children_abandon();
}

bool tracer_before_exec(const char *path, char *const arguments[], char *const original[],
                        struct environment *traced)
{
    struct bequest bequest = {
        .context = frames_context(), .inherited = self.inherited, .traces_commands = self.is_on};
    struct legacy legacy = {0};

    bequest.has_values = self.is_on && (current.has_values || self.withholds);
    if (!self.is_open || !bequest.context.parent)
        return false;
    const char *name = frames_command(0) ? current.name : self.own_name;
    if (self.is_on && !children_know_program(name) && strcmp(name, file_name(path)) == 0 &&
        is_script_file(path)) {
        legacy.is_script = true;
        bequest.script = name;
        bequest.reaper = self.is_subshell ? self.reaper : 0;
    }
    if (self.is_on && wants_arguments())
        mask_words(arguments[0], arguments + 1, legacy.arguments, sizeof legacy.arguments);
    bequeath_spans(&legacy);
    return original && environment_build(traced, original, &bequest);
}

void tracer_exec_failed(bool is_script)
{
    struct context context = frames_context();
    struct legacy legacy = {.is_script = is_script};

    for (size_t nth = 0; is_script && nth < LEGACY_SPANS; nth++)
        legacy.spans[nth] = frames_command(nth);
    if (self.is_subshell && self.reaper)
        legacy_leave(self.own_span, &legacy);
    if (is_script)
        frames_reset(&context, (struct origin){0});
}

void tracer_exit(int status, int signal)
{
    struct outcome outcome = {.status = status, .signal = signal};
    uint64_t id;

    if (!self.is_open)
        return;
    frames_close_from(INT_MIN, &outcome);
    while ((id = frames_pop_manual()))
        span_end(id, &(struct outcome){.status = NO_STATUS, .signal = signal, .unfinished = true});
    children_abandon();
    if (self.own_span && (!self.reaper || self.reaper != getppid())) {
        outcome.kind = self.is_subshell ? KIND_COMMAND : KIND_SCRIPT;
        span_end(self.own_span, &outcome);
    }
    self.is_open = self.is_on = false;
}
