#include "metrics/pairing/template.h"

#include "metrics/event/json.h"

#include <stdio.h>
#include <stdlib.h>

enum origin {
    FROM_TEXT,
    FROM_FIELD,
    FROM_OPEN_FIELD,
    FROM_OPEN_TID,
    FROM_CPU,
    FROM_TID,
    FROM_PID,
    FROM_PROCESS,
    FROM_INTERRUPT,
    FROM_OWN_TID,
    FROM_OWN_PROCESS,
    FROM_KEY,
    FROM_STAR,
    ORIGIN_COUNT
};

static const char *const origin_words[ORIGIN_COUNT] = {
    [FROM_OPEN_TID] = "open.tid",
    [FROM_CPU] = "cpu",
    [FROM_TID] = "tid",
    [FROM_PID] = "pid",
    [FROM_PROCESS] = "process",
    [FROM_KEY] = "key",
    [FROM_STAR] = "*",
    [FROM_INTERRUPT] = "interrupt",
    [FROM_OWN_TID] = "own.tid",
    [FROM_OWN_PROCESS] = "own.process",
};

enum style {
    STYLE_PLAIN,
    STYLE_ERRNO,
    STYLE_DEVICE,
    STYLE_TEXT,
    STYLE_HEX,
    STYLE_COUNT
};

static const char *const style_words[STYLE_COUNT] = {NULL, "errno", "device", "text", "hex"};

enum {
    ERRNO_MAX = 4095,
    MINOR_BITS = 20,
    SPELLED_MAX = 128
};

struct part {
    enum origin origin;
    enum style style;
    struct text text;     /* the literal, or a field's key */
    bool has_alternative; /* the next part stands in if this one has no value */
};

struct template
{
    char *source;
    struct part *parts;
    size_t count;
    bool is_one_reference;
};

/* 0 if `word` is not among them. */
static size_t index_of(const char *const *words, size_t count, struct text word)
{
    while (--count > 0 && !(words[count] && text_equal(text_of(words[count]), word)))
        continue;
    return count;
}

static bool take_prefix(struct text *word, struct text prefix)
{
    if (word->length <= prefix.length || memcmp(word->data, prefix.data, prefix.length) != 0)
        return false;
    *word = text_after(*word, prefix.length);
    return true;
}

static bool parse_reference(struct text word, struct part *part, struct error *error)
{
    const char *colon = memchr(word.data, ':', word.length);

    if (colon) {
        struct text style = text_after(word, colon + 1 - word.data);
        word.length -= style.length + 1;
        if (!(part->style = index_of(style_words, STYLE_COUNT, style)))
            return error_set(error, "unknown style ':%.*s'; expected errno, device, text or hex",
                             TEXT_ARGS(style));
    }
    if (word.length == 0)
        return error_set(error, "expected a field's name after { or |");
    if (!(part->origin = index_of(origin_words, ORIGIN_COUNT, word)))
        part->origin = take_prefix(&word, TEXT("open.")) ? FROM_OPEN_FIELD : FROM_FIELD;
    take_prefix(&word, TEXT("fields."));
    part->text = word;
    return true;
}

static bool parse_parts(struct template *template, struct error *error)
{
    size_t references = 0, literals = 0;

    for (const char *at = template->source; *at;) {
        struct part *part = &template->parts[template->count++];
        bool is_alternative = template->count > 1 && part[-1].has_alternative;
        if (*at != '{' && !is_alternative) {
            part->text = (struct text){at, strcspn(at, "{")};
            at += part->text.length;
            literals++;
            continue;
        }
        struct text word = {at + 1, strcspn(at + 1, "|}{ ")};
        at = word.data + word.length;
        if (*at != '|' && *at != '}')
            return error_set(error, "a { has no } in '%s'", template->source);
        if (!parse_reference(word, part, error))
            return false;
        part->has_alternative = *at == '|';
        at += !part->has_alternative;
        references += !part->has_alternative;
    }
    template->is_one_reference = references == 1 && literals == 0;
    return true;
}

struct template *template_parse(struct text source, struct error *error)
{
    struct template *template = must_calloc(1, sizeof *template);

    template->source = text_dup(source);
    template->parts = must_calloc(source.length + 1, sizeof *template->parts);
    if (parse_parts(template, error))
        return template;
    template_free(template);
    return NULL;
}

void template_free(struct template *template)
{
    if (!template)
        return;
    free(template->source);
    free(template->parts);
    free(template);
}

static bool give_number(struct field *value, int64_t number)
{
    *value = (struct field){.type = FIELD_INT, .integer = number};
    return true;
}

static bool give_text(struct field *value, struct text text)
{
    *value = (struct field){.type = FIELD_STRING, .string = text};
    return text.length > 0;
}

static bool look_up(const struct part *part, const struct template_scope *scope,
                    struct field *value)
{
    switch (part->origin) {
    case FROM_FIELD:
        return fields_find(scope->point->fields, part->text, value);
    case FROM_OPEN_FIELD:
        return scope->open && fields_find(scope->open->fields, part->text, value);
    case FROM_OPEN_TID:
        return scope->open && give_number(value, scope->open->head.tid);
    case FROM_CPU:
        return give_number(value, scope->cpu);
    case FROM_TID:
        return give_number(value, scope->point->head.tid);
    case FROM_PID:
        return give_number(value, scope->point->head.pid);
    case FROM_PROCESS:
        return give_text(value, scope->process);
    case FROM_INTERRUPT:
        return give_text(value, interrupt_of(scope->interrupts, scope->point, scope->cpu));
    case FROM_OWN_TID:
        return is_threads_own(scope->interrupts, scope->point, scope->cpu) &&
               give_number(value, scope->point->head.tid);
    case FROM_OWN_PROCESS:
        return is_threads_own(scope->interrupts, scope->point, scope->cpu) &&
               give_text(value, scope->process);
    case FROM_KEY:
        return give_text(value, scope->key);
    case FROM_STAR:
        return give_text(value, scope->star);
    default:
        return give_text(value, part->text);
    }
}

/* A value that the style does not suit stays as it is. */
static void restyle(enum style style, struct field *value, char spelled[static SPELLED_MAX])
{
    if (style == STYLE_ERRNO && value->type == FIELD_INT) {
        give_number(value,
                    value->integer < 0 && value->integer >= -ERRNO_MAX ? -value->integer : 0);
    } else if (style == STYLE_DEVICE && value->type == FIELD_INT) {
        uint32_t device = (uint32_t)value->integer;
        snprintf(spelled, SPELLED_MAX, "%u,%u", device >> MINOR_BITS, device % (1U << MINOR_BITS));
        give_text(value, text_of(spelled));
    } else if (style == STYLE_HEX && (value->type == FIELD_INT || value->type == FIELD_UINT)) {
        snprintf(spelled, SPELLED_MAX, "0x%jx", (uintmax_t)value->unsigned_integer);
        give_text(value, text_of(spelled));
    } else if (style == STYLE_TEXT && value->type == FIELD_STRING) {
        struct text decoded = {spelled, value->string.length / 2};
        if (decoded.length > SPELLED_MAX ||
            !text_decode_hex(value->string, spelled, decoded.length))
            return;
        /* Some programs count the NUL of a name. */
        if (decoded.length > 1 && spelled[decoded.length - 1] == '\0')
            decoded.length--;
        if (text_is_plain(decoded))
            give_text(value, decoded);
    }
}

/* Takes a part and its alternatives off `*next`. */
static bool take_value(const struct part **next, const struct template_scope *scope,
                       struct field *value, char spelled[static SPELLED_MAX])
{
    const struct part *part;
    bool found = false;

    do {
        part = (*next)++;
        if (!found && (found = look_up(part, scope, value)))
            restyle(part->style, value, spelled);
    } while (part->has_alternative);
    return found;
}

bool template_expand(const struct template *template, const struct template_scope *scope,
                     struct buffer *text)
{
    bool complete = true;

    for (const struct part *next = template->parts; next < template->parts + template->count;) {
        char spelled[SPELLED_MAX];
        struct field value;
        if (!take_value(&next, scope, &value, spelled))
            complete = false;
        else if (value.type == FIELD_STRING)
            buffer_add_text(text, value.string);
        else
            json_add_value(text, &value);
    }
    return complete;
}

bool template_value(const struct template *template, const struct template_scope *scope,
                    struct buffer *scratch, struct field *value)
{
    const struct part *first = template->parts;

    scratch->length = 0;
    if (template->is_one_reference && first->origin != FROM_KEY)
        return take_value(&first, scope, value, buffer_reserve(scratch, SPELLED_MAX));
    if (!template_expand(template, scope, scratch))
        return false;
    struct text text = buffer_text(scratch);
    if (text_equal(text, TEXT("yes")) || text_equal(text, TEXT("no")))
        *value = (struct field){.type = FIELD_BOOL, .boolean = text.data[0] == 'y'};
    else if (text.length == 0 || json_read_number(text, value) != text.length)
        give_text(value, text);
    return true;
}
