#include "shell/common/span.h"

#include "metrics/shell/mask.h"

#include <signal.h>
#include <sys/wait.h>

enum {
    FIELDS_MAX = 10
};

static const char *const kind_names[] = {
    [KIND_COMMAND] = "command",   [KIND_FUNCTION] = "function",
    [KIND_SOURCE] = "source",     [KIND_SCRIPT] = "script",
    [KIND_SUBSHELL] = "subshell", [KIND_SUBSTITUTION] = "substitution",
    [KIND_PIPELINE] = "pipeline", [KIND_SPAN] = "span",
};

static void copy_string(char *to, size_t size, const char *from)
{
    *(char *)mempcpy(to, from, strnlen(from, size - 1)) = '\0';
}

void span_init(struct shell_span *span, enum span_kind kind, const char *file, int line)
{
    memset(span, 0, offsetof(struct shell_span, name));
    span->id = emit_new_id();
    span->start = emit_now();
    span->kind = kind;
    span->line = line;
    copy_string(span->file, sizeof span->file, file ?: "");
    copy_string(span->command, sizeof span->file, kind == KIND_SCRIPT ? span->file : "");
    span_set_name(span, kind == KIND_SCRIPT ? file_name(span->file) : kind_names[kind]);
}

void span_set_name(struct shell_span *span, const char *name)
{
    copy_string(span->name, sizeof span->name, name);
}

static bool is_loop(const char *text)
{
    return word_is(text, "while") || word_is(text, "until") || word_is(text, "for");
}

void span_set_command(struct shell_span *span, const char *text, bool withheld)
{
    struct masking masking = mask_text(text, span->command, sizeof span->command);
    const char *word = command_word(text);

    if (span->kind != KIND_SUBSHELL || is_loop(text))
        name_of_command(span->command, span->name);
    span->cut = masking.cut && !withheld;
    span->makes_secret = masking.hid_substitution;
    span->name_may_be_value = withheld && word && span->kind != KIND_SUBSHELL;
    if (word && word - text >= 2 && word[-2] == '=' && strcmp(span->name, MASK) == 0) {
        name_of_command(text, span->name); /* PASSWORD= word */
        span->name_may_be_value = true;
    }
    if (withheld && strcmp(span->command, span->name) != 0)
        strcpy(stpcpy(span->command, span->name), " " MASK); /* NOLINT(*strcpy): a name is short */
    if (span->kind == KIND_COMMAND && (word_is(word, ".") || word_is(word, "source")))
        span->kind = KIND_SOURCE;
    /* A value in base64 looks like an assignment. */
    if (withheld && !word && *text && strchr(text, '\0')[-1] == '=')
        span_hide_name(span);
}

void span_mask_written_words(struct shell_span *span)
{
    char masked[SPAN_COMMAND_SIZE];

    if (mask_written_words(span->command, masked, sizeof masked))
        copy_string(span->command, sizeof span->command, masked);
}

void span_hide_name(struct shell_span *span)
{
    if (strncmp(span->command, span->name, strlen(span->name)) == 0)
        copy_string(span->command, sizeof span->command, MASK);
    span_set_name(span, MASK);
}

static struct emit_event start_event(const struct shell_span *span, struct weave_field *fields)
{
    size_t count = 0;

    fields[count++] = emit_string("kind", kind_names[span->kind]);
    if (span->command[0])
        fields[count++] = emit_string("command", span->command);
    if (span->file[0])
        fields[count++] = emit_string("file", span->file);
    if (span->line > 0)
        fields[count++] = emit_int("line", span->line);
    if (span->background)
        fields[count++] = emit_bool("background", true);
    if (span->cut)
        fields[count++] = emit_bool("cut", true);
    return (struct emit_event){
        .source = EMIT_SHELL,
        .name = span->name,
        .id = span->id,
        .parent = span->context.span,
        .trace = span->context.trace,
        .pid = span->pid,
        .time = span->start,
        .parent_may_end = span->parent_may_end,
        .fields = fields,
        .field_count = count,
    };
}

static bool is_interruption(int signal)
{
    return signal == SIGINT || signal == SIGQUIT || signal == SIGTERM || signal == SIGHUP;
}

static struct emit_end end_event(const struct span_outcome *outcome, struct weave_field *fields)
{
    size_t count = 0;

    if (outcome->signal)
        fields[count++] = emit_int("signal", outcome->signal);
    if (is_interruption(outcome->signal))
        fields[count++] = emit_bool("interrupted", true);
    if (outcome->cpu)
        fields[count++] = emit_int("cpu_ns", outcome->cpu);
    if (outcome->inferred)
        fields[count++] = emit_bool("inferred", true);
    if (outcome->background)
        fields[count++] = emit_bool("background", true);
    if (outcome->kind != KIND_COMMAND)
        fields[count++] = emit_string("kind", kind_names[outcome->kind]);
    if (outcome->command && *outcome->command)
        fields[count++] = emit_string("command", outcome->command);
    if (outcome->waited && *outcome->waited)
        fields[count++] = emit_string("waited", outcome->waited);
    if (outcome->arguments && *outcome->arguments)
        fields[count++] = emit_string("arguments", outcome->arguments);
    return (struct emit_end){
        .time = outcome->time,
        .has_status = outcome->status != NO_STATUS,
        .status = outcome->status,
        .unfinished = outcome->unfinished,
        .fields = fields,
        .field_count = count,
    };
}

bool span_start(const struct shell_span *span)
{
    struct weave_field fields[FIELDS_MAX];
    struct emit_event event = start_event(span, fields);

    return emit_start(&event);
}

void span_end(uint64_t id, const struct span_outcome *outcome)
{
    struct weave_field fields[FIELDS_MAX];
    struct emit_end end = end_event(outcome, fields);

    emit_end(id, &end);
}

void span_whole(const struct shell_span *span, const struct span_outcome *outcome)
{
    struct weave_field start_fields[FIELDS_MAX], end_fields[FIELDS_MAX];
    struct emit_event event = start_event(span, start_fields);
    struct emit_end end = end_event(outcome, end_fields);

    emit_span(&event, &end);
}

struct span_outcome outcome_of_process(int wait_status)
{
    int signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;

    return (struct span_outcome){.status = signal ? 128 + signal : WEXITSTATUS(wait_status),
                                 .signal = signal};
}

struct traceparent context_from(const char *traceparent)
{
    struct traceparent context = {.flags = TRACE_IS_SAMPLED};

    if (!traceparent_read(traceparent, &context))
        emit_new_trace(context.trace);
    return context;
}
