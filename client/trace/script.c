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
    } else if (IS(key, "kind")) {
        span->is_container = IS(value, "function") || IS(value, "script") || IS(value, "source") ||
                             IS(value, "span");
        span->is_grouping =
            IS(value, "pipeline") || IS(value, "subshell") || IS(value, "substitution");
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
        else if (field.type == FIELD_INT && IS(field.key, "line"))
            span.line = (int32_t)field.integer;
        else if (field.type == FIELD_INT && IS(field.key, "cpu_ns"))
            span.cpu = field.integer;
        else if (field.type == FIELD_BOOL && IS(field.key, "background"))
            span.is_background = field.boolean;
    }
    return span;
}
