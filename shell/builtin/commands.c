#include "shell/builtin/commands.h"

#include "shell/builtin/children.h"
#include "shell/builtin/frames.h"
#include "shell/builtin/hot.h"
#include "shell/builtin/interpreter.h"
#include "shell/builtin/tracer.h"
#include "metrics/shell/mask.h"

#include <stdlib.h>

/* The command that was announced last. */
static struct {
    bool in_trap, is_exit;
    bool is_waiting, waits_for_any;
    bool is_delegating;
    bool is_unseen_secret; /* it has no span, and its substitutions make a secret */
} last HOT;

void commands_delegate(bool is_delegating)
{
    last.is_delegating = is_delegating;
}

bool commands_want_arguments(struct text_origin origin)
{
    const char *setting = bash_setting(SETTING_EXPAND);

    return setting && strcmp(setting, "1") == 0 && !origin.is_secret;
}

/* Where the text of a command or substitution that starts now comes from. */
static struct text_origin origin_of_text(bool is_substitution)
{
    struct text_origin origin = scope_origin_within(frames_scope(), is_substitution);

    if (bash_trap() && bash_trap() != origin.trap)
        origin.has_values = tracer.traps_have_values;
    origin.trap = bash_trap();
    origin.is_secret |=
        last.is_unseen_secret && (is_substitution || bash_in_unforked_substitution());
    return origin;
}

static bool must_withhold(struct text_origin origin)
{
    return origin.is_secret || (origin.has_values && !commands_want_arguments(origin));
}

static void keep_parameters(const char *function)
{
    char **parameters = bash_parameters();
    char *arguments = parameters ? malloc(SPAN_COMMAND_SIZE) : NULL;

    if (arguments)
        mask_words(function, parameters, arguments, SPAN_COMMAND_SIZE);
    frames_set_arguments(arguments);
    free(parameters);
}

/* Something is about to run within the held command, which shows what kind of command it is. */
static void start_enclosing(void)
{
    struct shell_span *span = frames_held();

    if (span && scope_is_call(frames_scope())) {
        span->kind = KIND_FUNCTION;
        span_set_name(span, bash_function());
        if (commands_want_arguments(frames_scope()->origin))
            keep_parameters(span->name);
    } else if (span && span->kind == KIND_SOURCE && bash_file() &&
               strcmp(bash_file(), span->file) != 0) {
        span_set_name(span, file_name(bash_file()));
    }
    frames_start_held();
}

static int last_status(void)
{
    /* PIPESTATUS lacks the status of `exit`, and in an ERR trap that of [[ ]] and (( )). */
    if (bash_trap() && !last.in_trap)
        return bash_status_before_trap();
    return last.is_exit ? bash_exit_status() : bash_status();
}

static void close_from(int depth)
{
    if (frames_any_from(depth))
        frames_close_from(depth, &(struct span_outcome){.status = last_status(),
                                                        .waited = children_finish_wait()});
}

/* Our own commands are left out, but for those that run a program. */
static bool is_worth_a_span(const char *word, const char *file)
{
    if (bash_env_is_ours(file) || (file && strcmp(file_name(file), "pcp.sh") == 0))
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

static void open_command(const char *text, const char *word, const char *file)
{
    struct text_origin origin = origin_of_text(false);

    origin.has_values |= tracer.aliases_have_values && bash_alias_mentions(word);
    struct text_scope scope = scope_of_command(text, origin);
    struct shell_span *span = frames_open(&scope, file, bash_line());

    if (!span)
        return;
    use_mask_patterns(bash_setting(SETTING_MASK));
    span_set_command(span, text, must_withhold(scope.origin));
    if (origin.piped_depth == scope.depth + 1)
        span_mask_written_words(span);
    if (span->name_may_be_value && !bash_can_run(word))
        span_hide_name(span);
    if (word_is(word, "pcp_trace"))
        name_of_command(next_word(word), span->name);
    else if (span->kind == KIND_COMMAND && bash_has_function(span->name) &&
             word_is(word, span->name))
        span->kind = KIND_FUNCTION;
    frames_scope()->name_hash = name_hash(span->name);
    frames_scope()->makes_secret = span->makes_secret;

    if (scope.has_values && runs_builtin(word, "trap"))
        tracer.traps_have_values = true;
    if (scope.has_values && word_is(word, "alias"))
        tracer.aliases_have_values = true;
    last.in_trap = bash_trap();
    last.is_exit = strcmp(span->name, "exit") == 0;
    last.is_waiting = false;
    last.waits_for_any = word_is(word, "wait") && has_option(word, 'n');
}

static bool makes_secret(const char *text)
{
    struct shell_span *span = frames_scratch();

    return mask_text(text, span->command, sizeof span->command).hid_substitution;
}

void commands_announce(const char *text)
{
    if (!tracer.is_open)
        return;
    if (last.is_delegating) {
        last.is_delegating = false;
        return;
    }

    const char *word = command_word(text), *file = bash_file();
    close_from(bash_depth());
    if (bash_has_new_functions())
        bash_mark_new_functions(origin_of_text(false).has_values);
    start_enclosing();
    if (!tracer.is_on)
        return;
    if (is_worth_a_span(word, file))
        open_command(text, word, file);
    else
        last.is_unseen_secret = makes_secret(text);
}

/* Whether it may keep this process waiting, or kill it, without a fork or an inner command. */
static bool may_block(const struct shell_span *span)
{
    static const char *const builtins[] = {"read", "mapfile", "readarray", "wait",   "echo",
                                           "kill", "printf",  "fg",        "suspend"};

    for (size_t i = 0; i < sizeof builtins / sizeof *builtins; i++)
        if (span->name[0] == builtins[i][0] && strcmp(span->name, builtins[i]) == 0)
            return true;
    /* Not strpbrk(), whose code and table would cost a forked shell two page faults. */
    return (strchr(span->command, '<') || strchr(span->command, '>')) &&
           (span->kind == KIND_FUNCTION || bash_has_builtin(span->name));
}

void commands_expanding(void)
{
    const struct shell_span *span = frames_held();

    if (span && may_block(span))
        frames_start_held();
}

void commands_done(bool has_set_status)
{
    if (has_set_status || bash_keeps_statuses())
        close_from(bash_depth());
    /* Those of a script's own text can wait for its next command, and are then marked together. */
    if (tracer.is_open && bash_has_new_functions() && origin_of_text(false).has_values)
        bash_mark_new_functions(true);
    last.is_unseen_secret &= bash_in_unforked_substitution();
}

void commands_waiting(void)
{
    if (tracer.is_on && !last.is_waiting) {
        last.is_waiting = true;
        children_start_wait(last.waits_for_any);
    }
}

struct text_origin commands_describe_subshell(struct shell_span *span, enum span_kind kind,
                                              const char *text, bool is_piped)
{
    if (kind == KIND_SUBSHELL)
        close_from(bash_depth());
    start_enclosing();
    span_init(span, kind, bash_file(), bash_line());
    span->context = frames_context();

    struct text_origin origin = origin_of_text(kind == KIND_SUBSTITUTION);
    if (kind != KIND_SUBSHELL)
        return origin;
    span_set_command(span, text, must_withhold(origin));
    if (origin.piped_depth == bash_depth() + 1)
        span_mask_written_words(span);
    /* The child runs before the next stage is known. */
    if (is_piped || strstr(span->command, MASK))
        origin.piped_depth = bash_depth() + 1;
    return origin;
}
