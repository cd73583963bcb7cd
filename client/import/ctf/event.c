#include "client/import/ctf/event.h"

#include "metrics/event/json.h"

#include <math.h>

static bool is_a(bt_field_class_type type, bt_field_class_type kind)
{
    return bt_field_class_type_is(type, kind);
}

/* What a variant or an option holds; NULL for nothing. */
static const bt_field *unwrap(const bt_field *field)
{
    while (field) {
        bt_field_class_type type = bt_field_get_class_type(field);
        if (is_a(type, BT_FIELD_CLASS_TYPE_VARIANT))
            field = bt_field_variant_borrow_selected_option_field_const(field);
        else if (is_a(type, BT_FIELD_CLASS_TYPE_OPTION))
            field = bt_field_option_borrow_field_const(field);
        else
            break;
    }
    return field;
}

/* An enumeration's value is its label, unless it has none or several. */
static bool read_label(const bt_field *field, struct field *value)
{
    bt_field_class_type type = bt_field_get_class_type(field);
    bt_field_class_enumeration_mapping_label_array labels;
    uint64_t count = 0;

    if (type == BT_FIELD_CLASS_TYPE_UNSIGNED_ENUMERATION)
        bt_field_enumeration_unsigned_get_mapping_labels(field, &labels, &count);
    else if (type == BT_FIELD_CLASS_TYPE_SIGNED_ENUMERATION)
        bt_field_enumeration_signed_get_mapping_labels(field, &labels, &count);
    if (count != 1)
        return false;
    value->type = FIELD_STRING;
    value->string = text_of(labels[0]);
    return true;
}

static void set_unsigned(struct field *value, uint64_t number)
{
    value->type = number > INT64_MAX ? FIELD_UINT : FIELD_INT;
    value->unsigned_integer = number;
}

static void set_real(struct field *value, double number)
{
    value->type = isfinite(number) ? FIELD_DOUBLE : FIELD_STRING;
    if (isfinite(number))
        value->real = number;
    else
        value->string = text_of(isnan(number) ? "nan" : number < 0 ? "-inf" : "inf");
}

/* False for what has parts. A string may not be valid UTF-8 yet. */
static bool read_scalar(const bt_field *field, struct field *value)
{
    bt_field_class_type type = bt_field_get_class_type(field);

    if (is_a(type, BT_FIELD_CLASS_TYPE_UNSIGNED_INTEGER)) {
        set_unsigned(value, bt_field_integer_unsigned_get_value(field));
    } else if (is_a(type, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER)) {
        value->type = FIELD_INT;
        value->integer = bt_field_integer_signed_get_value(field);
    } else if (type == BT_FIELD_CLASS_TYPE_STRING) {
        value->type = FIELD_STRING;
        /* Up to release 2.0.4, an empty string's value is what the field held before. */
        value->string =
            (struct text){bt_field_string_get_value(field), bt_field_string_get_length(field)};
    } else if (type == BT_FIELD_CLASS_TYPE_DOUBLE_PRECISION_REAL) {
        set_real(value, bt_field_real_double_precision_get_value(field));
    } else if (type == BT_FIELD_CLASS_TYPE_SINGLE_PRECISION_REAL) {
        set_real(value, bt_field_real_single_precision_get_value(field));
    } else if (type == BT_FIELD_CLASS_TYPE_BOOL) {
        value->type = FIELD_BOOL;
        value->boolean = bt_field_bool_get_value(field);
    } else if (type == BT_FIELD_CLASS_TYPE_BIT_ARRAY) {
        set_unsigned(value, bt_field_bit_array_get_value_as_integer(field));
    } else {
        return false;
    }
    return true;
}

static bool read_blob(const bt_field *field, struct text *bytes)
{
#ifdef HAVE_CTF2
    if (is_a(bt_field_get_class_type(field), BT_FIELD_CLASS_TYPE_BLOB)) {
        *bytes = (struct text){(const char *)bt_field_blob_get_data_const(field),
                               bt_field_blob_get_length(field)};
        return true;
    }
#endif
    (void)field, (void)bytes;
    return false;
}

static uint64_t member_count(const bt_field *structure)
{
    return structure
               ? bt_field_class_structure_get_member_count(bt_field_borrow_class_const(structure))
               : 0;
}

static struct text member_name(const bt_field *structure, uint64_t index)
{
    return text_of(bt_field_class_structure_member_get_name(
        bt_field_class_structure_borrow_member_by_index_const(
            bt_field_borrow_class_const(structure), index)));
}

static const bt_field *member_value(const bt_field *structure, uint64_t index)
{
    return unwrap(bt_field_structure_borrow_member_field_by_index_const(structure, index));
}

static void add_json(struct buffer *json, const bt_field *field);

static void add_json_object(struct buffer *json, const bt_field *structure)
{
    buffer_add_char(json, '{');
    for (uint64_t i = 0, count = member_count(structure); i < count; i++) {
        if (i > 0)
            buffer_add_char(json, ',');
        json_add_string(json, member_name(structure, i));
        buffer_add_char(json, ':');
        add_json(json, member_value(structure, i));
    }
    buffer_add_char(json, '}');
}

static void add_json_array(struct buffer *json, const bt_field *array)
{
    buffer_add_char(json, '[');
    for (uint64_t i = 0, count = bt_field_array_get_length(array); i < count; i++) {
        if (i > 0)
            buffer_add_char(json, ',');
        add_json(json, unwrap(bt_field_array_borrow_element_field_by_index_const(array, i)));
    }
    buffer_add_char(json, ']');
}

static void add_json(struct buffer *json, const bt_field *field)
{
    struct field value;
    struct text bytes;

    if (!field) {
        buffer_add_text(json, TEXT("null"));
    } else if (read_label(field, &value) || read_scalar(field, &value)) {
        json_add_value(json, &value);
    } else if (read_blob(field, &bytes)) {
        buffer_add_char(json, '"');
        buffer_add_hex(json, bytes.data, bytes.length);
        buffer_add_char(json, '"');
    } else if (bt_field_get_class_type(field) == BT_FIELD_CLASS_TYPE_STRUCTURE) {
        add_json_object(json, field);
    } else {
        add_json_array(json, field);
    }
}

static void add_field(struct ctf_converter *converter, struct text key, const bt_field *field)
{
    struct field value = {.key = key};
    struct text bytes;

    if (!field)
        return;
    if ((converter->uses_labels && read_label(field, &value)) || read_scalar(field, &value)) {
        if (value.type == FIELD_STRING)
            fields_add_string(&converter->fields, key, value.string);
        else
            fields_add(&converter->fields, &value);
    } else if (read_blob(field, &bytes)) {
        fields_add_bytes(&converter->fields, key, bytes.data, bytes.length);
    } else {
        converter->json.length = 0;
        add_json(&converter->json, field);
        fields_add_json(&converter->fields, key, buffer_text(&converter->json));
    }
}

static bool has_field(const struct ctf_converter *converter, struct text key)
{
    struct field found;

    return fields_find(buffer_text(&converter->fields), key, &found);
}

/* One that the payload hides is kept as context.KEY. */
static void add_context_field(struct ctf_converter *converter, struct text key,
                              const bt_field *field)
{
    struct buffer longer = {0};

    if (has_field(converter, key)) {
        buffer_format(&longer, "context.%.*s", TEXT_ARGS(key));
        key = buffer_text(&longer);
    }
    if (!longer.data || !has_field(converter, key))
        add_field(converter, key, field);
    buffer_free(&longer);
}

/* LTTng's vpid and vtid are as seen in a PID namespace, and count where there is nothing else. */
static bool take_identity(struct text key, const bt_field *field, struct text name, int32_t *id)
{
    bool is_virtual = key.length > 0 && key.data[0] == 'v';
    struct field value;

    if (!field || !text_equal(text_after(key, is_virtual), name) || !read_scalar(field, &value) ||
        value.type != FIELD_INT)
        return false;
    if (!is_virtual || *id == 0)
        *id = (int32_t)value.integer;
    return !is_virtual;
}

static void add_context(struct ctf_converter *converter, const bt_field *context,
                        struct event_head *head)
{
    for (uint64_t i = 0, count = member_count(context); i < count; i++) {
        struct text key = member_name(context, i);
        const bt_field *field = member_value(context, i);

        if (text_equal(key, TEXT("procname")))
            key = TEXT("process");
        else if (text_equal(key, TEXT("cpu_id")))
            key = TEXT("cpu");
        if (!take_identity(key, field, TEXT("pid"), &head->pid) &&
            !take_identity(key, field, TEXT("tid"), &head->tid))
            add_context_field(converter, key, field);
    }
}

void ctf_convert(struct ctf_converter *converter, const bt_event *source, struct event *event)
{
    const bt_event_class *class = bt_event_borrow_class_const(source);
    const bt_field *payload = bt_event_borrow_payload_field_const(source);
    const char *name = bt_event_class_get_name(class);

    event->name = name && *name ? text_of(name) : TEXT("unnamed");
    converter->fields.length = 0;
    /* The pairing rules test the kernel's numbers, whatever a tracer's release calls them. */
    converter->uses_labels = event->head.source != SOURCE_KERNEL;
    for (uint64_t i = 0, count = member_count(payload); i < count; i++)
        add_field(converter, member_name(payload, i), member_value(payload, i));
    if (bt_stream_class_supports_packets(bt_event_class_borrow_stream_class_const(class)))
        add_context(converter,
                    bt_packet_borrow_context_field_const(bt_event_borrow_packet_const(source)),
                    &event->head);
    add_context(converter, bt_event_borrow_common_context_field_const(source), &event->head);
    add_context(converter, bt_event_borrow_specific_context_field_const(source), &event->head);
    event->fields = buffer_text(&converter->fields);
}

void ctf_converter_free(struct ctf_converter *converter)
{
    buffer_free(&converter->fields);
    buffer_free(&converter->json);
}
