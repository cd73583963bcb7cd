#include "client/import/tracedat/symbols.h"

#include <event-parse.h>
#include <stdio.h>

static bool is_tracers_own(const struct tep_event *format)
{
    return format->system && !strcmp(format->system, "ftrace");
}

bool symbols_are_used(const struct tep_event *format)
{
    const char *print = format->print_fmt.format ?: "";

    return is_tracers_own(format) || strcasestr(print, "%ps") || strcasestr(print, "%pf");
}

static void add_if_new(struct buffer *fields, struct text key, struct text value)
{
    struct field found;

    if (!fields_find(buffer_text(fields), key, &found))
        fields_add_string(fields, key, value);
}

static void add_symbol(struct tep_format_field *field, const struct tep_record *record,
                       struct buffer *fields)
{
    struct tep_handle *formats = field->event->tep;
    unsigned long long address;
    char key[FIELD_KEY_MAX + 1];

    if (field->size != tep_get_long_size(formats) ||
        (field->flags & (TEP_FIELD_IS_ARRAY | TEP_FIELD_IS_SIGNED)) || field->offset < 0 ||
        field->offset > record->size - field->size ||
        tep_read_number_field(field, record->data, &address) != 0)
        return;
    /* Variables of each CPU have symbols too, at small numbers. */
    const char *name =
        address >> (8 * field->size - 2) ? tep_find_function(formats, address) : NULL;
    if (!name)
        return;
    snprintf(key, sizeof key, "%s_symbol", field->name);
    add_if_new(fields, text_of(key), text_of(name));
}

static void add_message(struct tep_handle *formats, struct tep_record *record,
                        struct buffer *fields)
{
    struct trace_seq printed;

    trace_seq_init(&printed);
    tep_print_event(formats, &printed, record, "%s", TEP_PRINT_INFO);
    struct text message = {printed.buffer, printed.len};
    while (message.length > 0 && message.data[message.length - 1] == '\n')
        message.length--;
    add_if_new(fields, TEXT("message"), message);
    trace_seq_destroy(&printed);
}

void symbols_add(struct tep_event *format, struct tep_record *record, struct buffer *fields)
{
    static const char *const printed[] = {"bprint", "bputs", "kernel_stack"};

    for (struct tep_format_field *field = format->format.fields; field; field = field->next)
        add_symbol(field, record, fields);
    for (size_t i = 0; is_tracers_own(format) && i < COUNT_OF(printed); i++)
        if (!strcmp(format->name, printed[i]))
            add_message(format->tep, record, fields);
}
