#include "client/trace/script.h"

/* A few instructions, where text_equal() would go byte by byte. */
#define IS(text, word) \
    ((text).length == sizeof(word) - 1 && !memcmp((text).data, word, sizeof(word) - 1))

static void take_string(struct script_span *span, struct text key, struct text value)
{
    if (IS(key, "command")) {
        span->command = value;
    } else if (IS(key, "file")) {
        span->file = value;
    } else if (IS(key, "waited")) {
        span->waited = value;
    } else if (IS(key, "program")) {
        span->program = value;
    } else if (IS(key, "level")) {
        span->is_sampled |= IS(value, "sampled");
    } else if (IS(key, "kind")) {
        span->is_container = IS(value, "function") || IS(value, "script") || IS(value, "source") ||
                             IS(value, "span");
        span->is_pipeline = IS(value, "pipeline");
        span->is_grouping = span->is_pipeline || IS(value, "subshell") || IS(value, "substitution");
    }
}

struct script_span script_span_of(const struct store *store, record_ref ref)
{
    bool is_program = store_is_program(store, ref);
    struct script_span span = {
        TEXT(""), TEXT(""), TEXT(""), TEXT(""), .cpu = -1, .own_cpu = -1, .is_watched = is_program};
    struct text rest =
        is_program || store_traits(store, ref)->is_script ? store_fields(store, ref) : TEXT("");
    struct field field;

    while (fields_next(&rest, &field)) {
        if (field.type == FIELD_STRING)
            take_string(&span, field.key, field.string);
        else if (field.type == FIELD_INT && IS(field.key, "line"))
            span.line = (int32_t)field.integer;
        else if (field.type == FIELD_INT && IS(field.key, "cpu_ns"))
            span.cpu = field.integer;
        else if (field.type == FIELD_BOOL && IS(field.key, "background"))
            span.is_background = field.boolean;
        else if (field.type == FIELD_INT && IS(field.key, "own_cpu_ns"))
            span.own_cpu = field.integer;
        else if (field.type == FIELD_BOOL && IS(field.key, "sampled"))
            span.is_sampled = field.boolean;
        else if (field.type == FIELD_BOOL && IS(field.key, "forked"))
            span.is_forked = field.boolean;
        else if (field.type == FIELD_INT && IS(field.key, "signal"))
            span.signal = (int32_t)field.integer;
        else if (field.type == FIELD_INT && IS(field.key, "runnable_ns"))
            span.runnable = field.integer, span.is_watched = true;
    }
    /* The shell's own span covers more than the program that ended it. */
    if (span.is_container || span.is_grouping)
        span.program = TEXT("");
    return span;
}

bool event_is_container(const struct event *event)
{
    struct script_span span = {0};

    if (source_traits(event->head.source)->is_script)
        take_string(&span, TEXT("kind"), string_field(event->fields, TEXT("kind")));
    return span.is_container;
}

struct text span_real_name(const struct store *store, record_ref ref)
{
    struct text program = script_span_of(store, ref).program;

    return program.length ? program : store_name(store, ref);
}
