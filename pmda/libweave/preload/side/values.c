/* Each function returns false for what it does not recognise, and the event is then given up. */
#include "pmda/libweave/preload/side/values.h"

#include <string.h>

/* NOLINTBEGIN(misc-no-recursion): the writer's depth is limited, and a cut ends every loop. */

static bool add_argument(struct object_writer *out, const struct side_type *type,
                         const struct side_argument *argument);

static const struct side_type any_dynamic = {.label = LABEL_DYNAMIC};

/* A scalar, wherever its type and its bytes are kept. */
struct scalar_value {
    enum scalar_kind {
        SCALAR_NONE,
        SCALAR_BOOL,
        SCALAR_INTEGER,
        SCALAR_BYTE,
        SCALAR_POINTER,
        SCALAR_FLOAT,
        SCALAR_STRING
    } kind; /* in the order of the gathered and the dynamic labels */
    const union side_scalar *type;
    const char *bytes;
    unsigned first_bit;
};

static const char *pointer_at(const char *place)
{
    const char *pointer;

    memcpy(&pointer, place, sizeof pointer);
    return pointer;
}

static const char *reach(const char *base, uint64_t offset, bool is_indirect)
{
    return !base ? NULL : is_indirect ? pointer_at(base + offset) : base + offset;
}

static struct scalar_value copied_scalar(const struct side_type *type,
                                         const struct side_argument *argument)
{
    enum side_label label = type->label;
    enum scalar_kind kind = label != argument->label || label >= LABEL_STRUCT ? SCALAR_NONE
                            : label >= LABEL_FIRST_STRING                     ? SCALAR_STRING
                            : label >= LABEL_FIRST_FLOAT                      ? SCALAR_FLOAT
                            : label == LABEL_BYTE                             ? SCALAR_BYTE
                            : label >= LABEL_FIRST_INTEGER                    ? SCALAR_INTEGER
                            : label == LABEL_BOOL                             ? SCALAR_BOOL
                                                                              : SCALAR_NONE;

    return (struct scalar_value){kind, &type->scalar,
                                 kind == SCALAR_STRING ? argument->pointer : argument->bytes, 0};
}

static struct scalar_value dynamic_scalar(const struct side_argument *argument)
{
    static const uint8_t type_sizes[] = {
        [SCALAR_BOOL] = sizeof(struct side_boolean), [SCALAR_INTEGER] = sizeof(struct side_integer),
        [SCALAR_BYTE] = sizeof(struct side_list),    [SCALAR_POINTER] = sizeof(struct side_integer),
        [SCALAR_FLOAT] = sizeof(struct side_float),  [SCALAR_STRING] = sizeof(struct side_string)};
    enum scalar_kind kind = argument->label - LABEL_DYNAMIC_NULL;
    const char *bytes = argument->bytes + type_sizes[kind];
    uint64_t address;

    memcpy(&address, bytes, sizeof address);
    return (struct scalar_value){
        kind, &argument->type, kind == SCALAR_STRING ? (const char *)(uintptr_t)address : bytes, 0};
}

static bool is_gathered_by_bits(const struct side_type *type)
{
    return type->label == LABEL_GATHER_BOOL || type->label == LABEL_GATHER_INTEGER ||
           type->label == LABEL_GATHER_POINTER;
}

static struct scalar_value gathered_scalar(const struct side_type *type, const char *base)
{
    enum scalar_kind kind = type->label - LABEL_GATHER_BOOL + SCALAR_BOOL;

    if (type->label < LABEL_GATHER_BOOL || type->label > LABEL_GATHER_STRING)
        return (struct scalar_value){SCALAR_NONE};
    if (is_gathered_by_bits(type))
        return (struct scalar_value){
            kind, &type->gather_bits.scalar,
            reach(base, type->gather_bits.offset, type->gather_bits.is_indirect),
            type->gather_bits.first_bit};
    return (struct scalar_value){kind, &type->gather.scalar,
                                 reach(base, type->gather.offset, type->gather.is_indirect), 0};
}

/* Of a string, its unit. 0 for a size that no scalar has. */
static size_t size_of(struct scalar_value value)
{
    size_t size = value.kind == SCALAR_NONE     ? 0
                  : value.kind == SCALAR_BYTE   ? 1
                  : value.kind == SCALAR_STRING ? value.type->string.unit
                                                : value.type->integer.size; /* of all the others */

    return size > 16 || (size & (size - 1)) || (value.kind == SCALAR_FLOAT && size == 1) ? 0 : size;
}

static bool is_signed(struct scalar_value value)
{
    return value.kind == SCALAR_INTEGER && value.type->integer.is_signed;
}

static bool load_integer(struct scalar_value value, struct wide_integer *number)
{
    size_t size = size_of(value);

    if (!size || value.kind > SCALAR_POINTER || !value.bytes)
        return false;
    size_t bits = (value.kind == SCALAR_BYTE ? 0 : value.type->integer.bits) ?: 8 * size;
    if (value.first_bit + bits > 8 * size || (size == 16 && bits != 128))
        return false;
    *number = wide_load(value.bytes, size,
                        value.kind == SCALAR_BOOL
                            ? value.type->boolean.is_big_endian
                            : value.kind != SCALAR_BYTE && value.type->integer.is_big_endian);
    if (size < 16) {
        uint64_t top = number->low << (64 - bits - value.first_bit);
        number->low =
            is_signed(value) ? (uint64_t)((int64_t)top >> (64 - bits)) : top >> (64 - bits);
        number->high = is_signed(value) && top >> 63 ? UINT64_MAX : 0;
    }
    return true;
}

/* `names` is an enumeration's, or NULL. */
static bool add_scalar(struct object_writer *out, struct scalar_value value,
                       const struct side_list *names)
{
    size_t size = size_of(value);
    struct wide_integer number;

    if (!size)
        return false;
    if (!value.bytes) {
        object_word(out, "null");
    } else if (value.kind == SCALAR_STRING) {
        object_text(out, (struct unit_text){value.bytes, size, value.type->string.is_big_endian});
    } else if (value.kind == SCALAR_FLOAT) {
        object_float(out, wide_load(value.bytes, size, value.type->real.is_big_endian), size);
    } else if (!load_integer(value, &number)) {
        return false;
    } else if (value.kind == SCALAR_BOOL) {
        object_word(out, number.low ? "true" : "false");
    } else {
        for (uint32_t i = 0; names && i < names->count; i++) {
            const struct side_named_range *range =
                (const struct side_named_range *)names->items + i;
            if (range->first <= (int64_t)number.low && (int64_t)number.low <= range->last) {
                object_text(out,
                            (struct unit_text){range->name, range->unit, range->is_big_endian});
                return true;
            }
        }
        object_integer(out, number, is_signed(value));
    }
    return true;
}

/* Gathered values. Each sets `step` to how far the next element of an array lies. */

static bool add_gathered(struct object_writer *out, const struct side_type *type, const char *base,
                         const char *length_base, size_t *step);

static bool add_gathered_scalar(struct object_writer *out, const struct side_type *type,
                                const char *base, const struct side_list *names, size_t *step)
{
    struct scalar_value value = gathered_scalar(type, base);

    if (!add_scalar(out, value, names))
        return false;
    size_t size = *step = size_of(value);
    if (is_gathered_by_bits(type) ? type->gather_bits.is_indirect : type->gather.is_indirect)
        *step = sizeof(void *);
    else if (value.kind == SCALAR_STRING && value.bytes)
        while (wide_load(value.bytes + *step - size, size, false).low)
            *step += size;
    return true;
}

static bool add_gathered_struct(struct object_writer *out, const struct side_type *type,
                                const char *base, size_t *step)
{
    const struct side_list *list = type->gather_struct.fields;
    const struct side_field *fields = list->items;
    const char *start = reach(base, type->gather_struct.offset, type->gather_struct.is_indirect);
    bool ok = true;

    object_open(out, '{');
    for (uint32_t i = 0; ok && !out->is_cut && i < list->count; i++) {
        object_key(out, fields[i].name);
        ok = add_gathered(out, &fields[i].type, start, start, step);
    }
    object_close(out);
    *step = type->gather_struct.is_indirect ? sizeof(void *) : type->gather_struct.size;
    return ok;
}

static bool add_gathered_array(struct object_writer *out, const struct side_type *type,
                               const char *base, const char *length_base, size_t *step)
{
    const char *start = reach(base, type->gather.offset, type->gather.is_indirect);
    struct wide_integer count = {0, type->gather.array.count};
    size_t size = 0;
    bool ok = type->label == LABEL_GATHER_ARRAY || !start ||
              (load_integer(gathered_scalar(type->gather.sequence.length, length_base), &count) &&
               !count.high);

    object_open(out, '[');
    for (uint64_t i = 0; ok && start && !out->is_cut && i < count.low; i++) {
        ok = add_gathered(out, type->gather.array.element, start + size, start + size, step);
        size += *step;
    }
    object_close(out);
    *step = type->gather.is_indirect ? sizeof(void *) : size;
    return ok;
}

static bool add_gathered(struct object_writer *out, const struct side_type *type, const char *base,
                         const char *length_base, size_t *step)
{
    switch (type->label) {
    case LABEL_GATHER_STRUCT:
        return add_gathered_struct(out, type, base, step);
    case LABEL_GATHER_ARRAY:
    case LABEL_GATHER_VLA:
        return add_gathered_array(out, type, base, length_base, step);
    case LABEL_GATHER_ENUM:
        return add_gathered_scalar(out, type->element, base, type->details, step);
    default:
        return add_gathered_scalar(out, type, base, NULL, step);
    }
}

/* Lists of arguments. Without a type for its elements, a list is of dynamic fields. */

struct item_taker {
    struct side_taker taker;
    struct object_writer *out;
    const struct side_type *element;
    bool ok;
};

/* A visitor is never told to stop, since a program need not expect that. */
static int take_item(const struct side_taker *taker, const void *item)
{
    struct item_taker *own = (struct item_taker *)taker;
    const struct side_dynamic_field *field = item;

    if (!own->ok || own->out->is_cut)
        return 0;
    if (!own->element)
        object_key(own->out, field->name);
    own->ok = own->element ? add_argument(own->out, own->element, item)
                           : add_argument(own->out, &any_dynamic, &field->value);
    return 0;
}

static bool add_items(struct object_writer *out, const struct side_type *element,
                      const struct side_list *list)
{
    struct item_taker taker = {.out = out, .element = element, .ok = true};
    size_t size = element ? sizeof(struct side_argument) : sizeof(struct side_dynamic_field);

    for (uint32_t i = 0; i < list->count; i++)
        take_item(&taker.taker, (const char *)list->items + i * size);
    return taker.ok;
}

/* With `visit`, `source` is its context and not a list. */
static bool add_list(struct object_writer *out, const struct side_type *element, side_visit *visit,
                     const void *source)
{
    struct item_taker taker = {{take_item, NULL}, out, element, true};

    object_open(out, element ? '[' : '{');
    bool ok = visit ? visit(&taker.taker, (void *)source) == 0 && taker.ok
                    : add_items(out, element, source);
    object_close(out);
    return ok;
}

static bool add_dynamic(struct object_writer *out, const struct side_argument *argument)
{
    const struct side_visitor *visitor = argument->pointer;
    const struct side_type *element = argument->label >= LABEL_DYNAMIC_VLA ? &any_dynamic : NULL;

    switch (argument->label) {
    case LABEL_DYNAMIC_NULL:
        object_word(out, "null");
        return true;
    case LABEL_DYNAMIC_BOOL ... LABEL_DYNAMIC_STRING:
        return add_scalar(out, dynamic_scalar(argument), NULL);
    case LABEL_DYNAMIC_STRUCT:
    case LABEL_DYNAMIC_VLA:
        return add_list(out, element, NULL, argument->pointer);
    case LABEL_DYNAMIC_STRUCT_VISITOR:
    case LABEL_DYNAMIC_VLA_VISITOR:
        return add_list(out, element, visitor->visit, visitor->context);
    default:
        return false;
    }
}

/* `arguments` are the selector and the value. */
static bool add_variant(struct object_writer *out, const struct side_variant *variant,
                        const struct side_argument *arguments)
{
    const struct side_choice *choices = variant->choices.items;
    struct wide_integer selector;

    if (!load_integer(copied_scalar(&variant->selector, &arguments[0]), &selector))
        return false;
    for (uint32_t i = 0; i < variant->choices.count; i++)
        if (choices[i].first <= (int64_t)selector.low && (int64_t)selector.low <= choices[i].last)
            return add_argument(out, &choices[i].type, &arguments[1]);
    return false;
}

static bool add_compound(struct object_writer *out, const struct side_type *type, const void *value)
{
    const struct side_sequence *sequence = type->details;
    const struct side_optional_argument *optional = value;

    switch (type->label) {
    case LABEL_STRUCT: {
        object_open(out, '{');
        bool ok = side_add_fields(out, type->details, value, NULL);
        object_close(out);
        return ok;
    }
    case LABEL_VARIANT:
        return add_variant(out, type->details, value);
    case LABEL_OPTIONAL:
        if (optional->is_present)
            return add_argument(out, sequence->element, &optional->value);
        object_word(out, "null");
        return true;
    case LABEL_VLA_VISITOR: /* the argument starts with the context, as a list does with items */
        return add_list(out, sequence->element,
                        ((const struct side_visited_sequence *)sequence)->visit,
                        ((const struct side_list *)value)->items);
    default:
        return add_list(out, sequence->element, NULL, value);
    }
}

static bool add_argument(struct object_writer *out, const struct side_type *type,
                         const struct side_argument *argument)
{
    size_t step;

    if (argument->is_incomplete)
        return false;
    switch (type->label) {
    case LABEL_NULL:
        object_word(out, "null");
        return true;
    case LABEL_STRUCT ... LABEL_VLA_VISITOR:
        return argument->label == type->label && add_compound(out, type, argument->pointer);
    case LABEL_ENUM:
        return add_scalar(out, copied_scalar(type->element, argument), type->details);
    case LABEL_BITMAP:
        return add_argument(out, type->element, argument);
    case LABEL_DYNAMIC:
        return add_dynamic(out, argument);
    case LABEL_GATHER_BOOL ... LABEL_GATHER_ENUM:
        return argument->label ==
                   (type->label == LABEL_GATHER_ENUM ? type->element : type)->label &&
               add_gathered(out, type, argument->pointer, argument->length, &step);
    default:
        return add_scalar(out, copied_scalar(type, argument), NULL);
    }
}

bool side_add_fields(struct object_writer *out, const struct side_list *fields,
                     const struct side_list *arguments, const struct side_list *more)
{
    bool ok = fields->count == arguments->count;

    for (uint32_t i = 0; ok && !out->is_cut && i < fields->count; i++) {
        const struct side_field *field = (const struct side_field *)fields->items + i;
        object_key(out, field->name);
        ok = add_argument(out, &field->type, (const struct side_argument *)arguments->items + i);
    }
    return ok && (!more || add_items(out, NULL, more));
}

/* NOLINTEND(misc-no-recursion) */
