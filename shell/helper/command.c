#include "shell/helper/command.h"

#include <stdlib.h>

enum {
    NOT_FOUND = 127,
    SECRET_MAKERS_MAX = 1024
};

static uint64_t secret_makers[SECRET_MAKERS_MAX]; /* the latest */
static size_t secret_maker_count;

bool command_made_secret(uint64_t id)
{
    for (size_t i = 0; i < secret_maker_count && i < SECRET_MAKERS_MAX; i++)
        if (secret_makers[i] == id)
            return true;
    return false;
}

bool is_compound_head(const char *text)
{
    static const char *const heads[] = {"for", "while",  "until",  "if",       "case",
                                        "{",   "select", "repeat", "function", "foreach"};

    for (size_t i = 0; i < sizeof heads / sizeof *heads; i++)
        if (word_is(text, heads[i]))
            return true;
    return strncmp(text + strcspn(text, " "), " () ", 4) == 0 || strncmp(text, "() ", 3) == 0;
}

static int count_substitutions(const char *text)
{
    int opened = 0, backquotes = 0;

    for (const char *at = text; *at; at++) {
        opened += strchr("$<>", *at) && at[1] == '(' && at[2] != '(';
        backquotes += *at == '`';
    }
    return opened + backquotes / 2;
}

/* The first |, |&, || or && that is not quoted or bracketed, or NULL. */
static const char *next_operator(const char *at)
{
    bool is_in_test = false;

    while (*at && *at != '\n') {
        is_in_test = word_is(at, "[[") || (is_in_test && !word_is(at, "]]"));
        if (!is_in_test && (at[0] == '|' || (at[0] == '&' && at[1] == '&')))
            return at;
        const char *end = word_end(at, 0);
        at = end > at ? end : at + 1 + (at[0] == '>' && at[1] == '|');
    }
    return NULL;
}

struct noted_command *command_new(const struct spool_note *note, struct traceparent context,
                                  bool withheld)
{
    struct noted_command *command = calloc(1, sizeof *command);
    bool is_subshell = note->text[0] == '(' && note->text[1] != '(';

    if (!command) {
        emit_loss(EMIT_SHELL, 1);
        return NULL;
    }
    struct shell_span *span = &command->span;
    span_init(span, is_subshell ? KIND_SUBSHELL : KIND_COMMAND, note->file, note->line);
    span_set_command(span, note->text, withheld);
    span->cut |= note->is_cut && !withheld;
    /* The status of `a || b` does not show whether `a` was found. */
    if (span->name_may_be_value && next_operator(note->text))
        span_hide_name(span);
    if (span->makes_secret)
        secret_makers[secret_maker_count++ % SECRET_MAKERS_MAX] = note->id;
    span->id = note->id;
    span->context = context;
    span->start = note->time;
    span->pid = note->pid;
    command->depth = note->depth;
    command->text_hash = name_hash(note->text);
    command->substitutions = is_subshell ? 0 : count_substitutions(note->text);
    return command;
}

static const char *after_operator(const char *operator)
{
    return operator+ strspn(operator, "|& ");
}

void command_name_list(struct noted_command *command)
{
    struct shell_span *span = &command->span;
    bool is_pipeline = true;
    const char *at = next_operator(span->command);

    if (!at)
        return;
    for (; at; at = next_operator(after_operator(at))) {
        char name[COMMAND_NAME_SIZE];
        size_t length = strlen(span->name);
        int width = at[0] == at[1] ? 2 : 1;

        is_pipeline &= width == 1;
        name_of_command(after_operator(at), name);
        snprintf(span->name + length, sizeof span->name - length, " %.*s %.32s", width, at, name);
    }
    span->kind = is_pipeline ? KIND_PIPELINE : KIND_COMMAND;
    if (is_pipeline)
        span_set_name(span, "pipeline");
}

bool command_is_announced_by(const struct noted_command *command, const struct spool_note *note)
{
    return !command->is_entered && note->depth == command->depth + 1 &&
           name_hash(note->text) == command->text_hash;
}

int command_stated_status(const struct noted_command *command)
{
    const char *word = command_word(command->span.command);
    const char *operand = word_is(word, "exit") || word_is(word, "return") ? next_word(word) : NULL;
    char *end;

    if (!operand)
        return NO_STATUS;
    long status = strtol(operand, &end, 10);
    return end > operand && !*end ? (int)(status & 0xff) : NO_STATUS;
}

void command_start(struct noted_command *command)
{
    if (!command->is_started && !command->is_placeholder)
        span_start(&command->span);
    command->is_started = true;
}

void command_write_stages(const struct noted_command *command, const struct spool_note *next)
{
    static struct shell_span stage;
    const struct shell_span *pipeline = &command->span;
    const char *at = pipeline->command;

    for (int i = 0; at && i < next->stage_count; i++) {
        const char *end = next_operator(at);
        char text[SPAN_COMMAND_SIZE];

        snprintf(text, sizeof text, "%.*s", (int)(end ? end - 1 - at : (int)strlen(at)), at);
        span_init(&stage, KIND_COMMAND, pipeline->file, pipeline->line);
        span_set_command(&stage, text, false);
        stage.context = pipeline->context;
        stage.context.span = pipeline->id;
        stage.start = pipeline->start;
        stage.pid = pipeline->pid;
        span_whole(&stage, &(struct span_outcome){
                               .time = next->time, .status = next->stages[i], .inferred = true});
        at = end ? after_operator(end) : NULL;
    }
}

void command_finish(struct noted_command *command)
{
    int status = command->outcome.status;

    if (command->span.name_may_be_value && (status == NOT_FOUND || status == NO_STATUS))
        span_hide_name(&command->span);
    command->outcome.kind = command->is_started ? command->span.kind : KIND_COMMAND;
    if (command->is_started && !command->is_placeholder)
        span_end(command->span.id, &command->outcome);
    else if (!command->is_placeholder)
        span_whole(&command->span, &command->outcome);
    free(command);
}
