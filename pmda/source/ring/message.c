#include "pmda/source/ring/message.h"

#include "pmda/ring/conversion.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    AMOUNT_MAX = 1024, /* of a width, or a number's precision */
    FLAGS_MAX = 8
};

struct arguments {
    const struct stored_value *next, *end;
};

static const struct stored_value *take(struct arguments *arguments, bool is_text)
{
    if (arguments->next == arguments->end || (arguments->next->type >= RING_STRING) != is_text)
        return NULL;
    return arguments->next++;
}

static bool take_amount(struct arguments *arguments, int *amount)
{
    int64_t value = *amount;
    if (*amount == AMOUNT_FROM_ARGUMENT) {
        const struct stored_value *argument = take(arguments, false);
        if (!argument)
            return false;
        value = argument->integer;
    }
    *amount = (int)max_i64(min_i64(value, AMOUNT_MAX), -AMOUNT_MAX);
    return true;
}

/* The producer has applied the precision already. */
static void add_padded(struct buffer *message, const struct conversion *conversion,
                       struct text text)
{
    bool to_left = conversion->width < 0 || memchr(conversion->flags, '-', conversion->flag_count);
    int padding = (int)max_i64(abs(conversion->width) - (int64_t)text.length, 0);
    if (padding && !to_left)
        buffer_format(message, "%*s", padding, "");
    buffer_add_text(message, text);
    if (padding && to_left)
        buffer_format(message, "%*s", padding, "");
}

static int64_t narrowed(const struct conversion *conversion, int64_t value, bool is_signed)
{
    int bits = conversion->shorts > 1             ? 8
               : conversion->shorts               ? 16
               : conversion->type == ARGUMENT_INT ? 32
                                                  : 64;
    uint64_t shifted = (uint64_t)value << (64 - bits);
    return is_signed ? (int64_t)shifted >> (64 - bits) : (int64_t)(shifted >> (64 - bits));
}

static void add_number(struct buffer *message, const struct conversion *conversion,
                       const struct stored_value *argument)
{
    bool is_signed = conversion->letter == 'd' || conversion->letter == 'i';
    bool is_real = conversion->type == ARGUMENT_DOUBLE;
    int64_t integer = narrowed(conversion, argument->integer, is_signed);
    if (is_signed && !conversion->flag_count && !conversion->width && conversion->precision < 0) {
        buffer_add_int(message, integer);
        return;
    }
    char format[FLAGS_MAX + 16];
    snprintf(format, sizeof format, "%%%.*s*.*%s%c",
             (int)min_size(conversion->flag_count, FLAGS_MAX), conversion->flags,
             is_real ? "" : "ll", conversion->letter);
    if (is_real)
        buffer_format(message, format, conversion->width, conversion->precision, argument->real);
    else
        buffer_format(message, format, conversion->width, conversion->precision,
                      (long long)integer);
}

static bool add_conversion(struct buffer *message, struct conversion *conversion,
                           struct arguments *arguments)
{
    if (conversion->type == ARGUMENT_NONE) {
        buffer_add_char(message, '%');
        return true;
    }
    if (conversion->width == AMOUNT_NONE)
        conversion->width = 0;
    if (conversion->type == ARGUMENT_UNSUPPORTED || !take_amount(arguments, &conversion->width) ||
        !take_amount(arguments, &conversion->precision))
        return false;
    const struct stored_value *argument = take(arguments, conversion->type == ARGUMENT_STRING);
    if (!argument)
        return false;

    char text[128];
    if (conversion->type == ARGUMENT_STRING) {
        add_padded(message, conversion, argument->text);
    } else if (conversion->type == ARGUMENT_ERRNO) {
        add_padded(message, conversion,
                   text_of(strerror_r((int)argument->integer, text, sizeof text)));
    } else if (conversion->type == ARGUMENT_POINTER) {
        snprintf(text, sizeof text, "%p", (void *)(uintptr_t)argument->integer);
        add_padded(message, conversion, text_of(text));
    } else if (conversion->letter == 'c') {
        text[0] = (char)argument->integer;
        add_padded(message, conversion, (struct text){text, 1});
    } else {
        add_number(message, conversion, argument);
    }
    return true;
}

void message_format(struct buffer *message, struct text format,
                    const struct stored_value *arguments, size_t count)
{
    struct arguments rest = {arguments, arguments + count};
    const char *at = format.data, *end = at + format.length;
    for (struct conversion conversion; conversion_find(at, end, &conversion); at = conversion.end) {
        buffer_add(message, at, conversion.start - at);
        if (!add_conversion(message, &conversion, &rest))
            buffer_add(message, conversion.start, conversion.end - conversion.start);
    }
    buffer_add(message, at, end - at);
}
