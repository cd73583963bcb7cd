#include "client/trace/script.h"

static void take_string(struct script_span *span, struct text key, struct text value)
{
    if (text_equal(key, TEXT("command"))) {
        span->command = value;
    } else if (text_equal(key, TEXT("file"))) {
        span->file = value;
    } else if (text_equal(key, TEXT("waited"))) {
        span->waited = value;
    } else if (text_equal(key, TEXT("kind"))) {
        span->is_container = text_equal(value, TEXT("function")) ||
                             text_equal(value, TEXT("script")) ||
                             text_equal(value, TEXT("source")) || text_equal(value, TEXT("span"));
        span->is_grouping = text_equal(value, TEXT("pipeline")) ||
                            text_equal(value, TEXT("subshell")) ||
                            text_equal(value, TEXT("substitution"));
    }
}

struct script_span script_span_of(const struct store *store, record_ref ref)
{
    struct script_span span = {TEXT(""), TEXT(""), TEXT(""), .cpu = -1};
    struct text rest = store_traits(store, ref)->is_script ? store_fields(store, ref) : TEXT("");
    struct field field;

    while (fields_next(&rest, &field)) {
        if (field.type == FIELD_STRING)
            take_string(&span, field.key, field.string);
        else if (field.type == FIELD_INT && text_equal(field.key, TEXT("line")))
            span.line = (int32_t)field.integer;
        else if (field.type == FIELD_INT && text_equal(field.key, TEXT("cpu_ns")))
            span.cpu = field.integer;
        else if (field.type == FIELD_BOOL && text_equal(field.key, TEXT("background")))
            span.is_background = field.boolean;
    }
    return span;
}
