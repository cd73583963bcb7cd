/* How the fields of one kind of record are read. Private to metrics/tracepoint/. */
#pragma once

#include "metrics/tracepoint/tracepoint.h"

#include <event-parse.h>

enum shape {
    SHAPE_NUMBER,
    SHAPE_BOOL,
    SHAPE_WORDS, /* a number that the kernel prints as text */
    SHAPE_ADDRESS,
    SHAPE_STRING,
    SHAPE_LINE, /* a string that may end in a newline */
    SHAPE_BYTES,
    SHAPE_INTERNET,
    SHAPE_NUMBERS
};

enum {
    WORD_ARGUMENTS_MAX = 4,
    REMEMBERED_WORDS = 16
};

/* The arguments of the print format that spell one field. */
struct printed_value {
    const struct tep_print_arg *arguments[WORD_ARGUMENTS_MAX];
    size_t count;
    struct remembered {
        uint64_t value;
        bool known, named;
        struct buffer text;
    } remembered[REMEMBERED_WORDS];
};

struct tracepoint_field {
    const struct tep_format_field *field;
    const struct tep_format_field *length; /* of a string, or NULL */
    struct text key;
    enum shape shape;
    int width; /* of a number's type, in bytes: a system call's int is stored in eight */
    bool is_signed;
    struct printed_value *words;
};

struct tracepoint {
    struct tep_event *format;
    char *name;
    unsigned show;
    bool swapped, has_cpu, has_process;
    const struct tep_format_field *thread;
    const struct tep_format_field *flags; /* of a wake-up only */
    struct tracepoint_field *members;
    size_t member_count;
    struct buffer scratch;
};

/* Unsigned numbers from here up may be addresses in the kernel, whatever their type says. */
#define KERNEL_ADDRESS_MIN UINT64_C(0xff00000000000000)
#define KERNEL_ADDRESS_MAX UINT64_C(0xffffffffffff0000)

/* What the print format does with a field. */
struct field_usage {
    struct printed_value words; /* count is 0 unless they say all that the format does */
    struct text pointer;        /* what follows %p, as in "pI4"; empty if it is not printed so */
    bool as_string;
};

struct field_usage usage_of(const struct tep_event *format, const struct tep_format_field *field);

/* False if the kernel has no word for the value. The text lasts until the next call. */
bool words_spell(struct printed_value *words, uint64_t value, struct text *text);
void words_free(struct printed_value *words);

/* For words that are one plain table: the only number that is spelled `text`. */
bool words_find(const struct printed_value *words, struct text text, int64_t *value);
