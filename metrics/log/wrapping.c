#include "metrics/log/wrapping.h"

#include "metrics/event/json.h"
#include "metrics/log/logfmt.h"
#include "metrics/log/prefix.h"

/* The line is a member of a JSON object, whose other members but the time are fields. */
static bool read_members(struct log_unwrapper *unwrapper, struct text line, struct text key,
                         struct wrapped_part *part)
{
    unwrapper->members.length = 0;
    if (!json_to_fields(line, &unwrapper->members))
        return false;
    struct text rest = buffer_text(&unwrapper->members);
    bool has_line = false;
    for (struct field field; fields_next(&rest, &field);) {
        if (text_equal(field.key, key) && field.type == FIELD_STRING) {
            part->text = field.string;
            has_line = true;
        } else if (!text_equal(field.key, TEXT("time"))) {
            fields_add(&unwrapper->fields, &field);
        }
    }
    return has_line;
}

static bool read_part(struct log_unwrapper *unwrapper, const struct known_format *format,
                      const struct known_pattern *pattern, struct text line,
                      struct wrapped_part *part)
{
    const struct known_format *timing =
        format->time_formats.count ? format : &unwrapper->times.format->known.any;
    struct text value;
    struct field field;
    unwrapper->fields.length = 0;
    *part = (struct wrapped_part){.has_more = known_group(pattern, GROUP_MORE, &value)};
    if ((!known_group(pattern, GROUP_PAYLOAD, &part->text) &&
         !read_members(unwrapper, line, text_of(format->wraps), part)) ||
        (known_group(pattern, GROUP_TIME, &value) &&
         timestamp_read(&unwrapper->times, &timing->time_formats, value, &part->time) == 0 &&
         timestamp_read_count(&unwrapper->times, value, &part->time) == 0))
        return false;
    while (!part->has_more && part->text.length > 0 &&
           (part->text.data[part->text.length - 1] == '\n' ||
            part->text.data[part->text.length - 1] == '\r'))
        part->text.length--;

    for (size_t i = 0; i < pattern->fields.count; i++) {
        size_t group = pattern->fields.items[i].number;
        struct text name = pattern->fields.items[i].name;
        if (regex_group(pattern->regex, group, &value) &&
            !fields_find(buffer_text(&unwrapper->fields), name, &field))
            log_add_value(&unwrapper->fields, name, value);
    }
    part->fields = buffer_text(&unwrapper->fields);
    bool is_stderr = fields_find(part->fields, TEXT("stream"), &field) &&
                     field.type == FIELD_STRING && text_equal(field.string, TEXT("stderr"));
    part->stream = is_stderr ? 2 : 1;
    return true;
}

bool log_unwrap(struct log_unwrapper *unwrapper, struct text line, struct wrapped_part *part)
{
    const struct known_formats *known = &unwrapper->times.format->known;
    for (size_t i = 0; i < known->formats.count; i++) {
        const struct known_format *format = &known->formats.items[i];
        for (size_t k = 0; format->wraps && k < format->patterns.count; k++)
            if (log_matches(unwrapper->times.notices, format->patterns.items[k].regex, line) &&
                read_part(unwrapper, format, &format->patterns.items[k], line, part))
                return true;
    }
    return false;
}

void log_unwrapper_clear(struct log_unwrapper *unwrapper)
{
    timestamp_reader_clear(&unwrapper->times);
    buffer_free(&unwrapper->members);
    buffer_free(&unwrapper->fields);
}
