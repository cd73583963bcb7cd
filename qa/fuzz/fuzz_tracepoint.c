/*
 * A format and a record, as a damaged trace.dat may have them. The input chooses among well-formed
 * pieces of a format, since libtraceevent's own parser is not ours to mend.
 */
#include "metrics/tracepoint/pushdown.h"
#include "qa/fuzz/fuzz.h"
#include "qa/fuzz/round_trip.h"

#include <event-parse.h>
#include <stdlib.h>

#define CHOOSE(input, choices) ((choices)[take_byte(input) % COUNT_OF(choices)])

/* In these, @ stands for a field's name. */
static const char *const declarations[] = {
    "int @",
    "bool @",
    "unsigned long @",
    "void * @",
    "umode_t @",
    "long @",
    "char @[16]",
    "char @[]",
    "u8 @[4]",
    "u8 @[16]",
    "s16 @[3]",
    "u64 @[6]",
    "u32 @[0]",
    "void * @[2]",
    "struct s @",
    "u16 @[SIZE]",
    "const int @",
    "__data_loc char[] @",
    "__data_loc u8[] @",
    "__rel_loc char[] @",
};
static const char *const prints[][2] = {
    {"%d", "REC->@"},
    {"%pI4", "REC->@"},
    {"%ps", "(void *)REC->@"},
    {"%*d", "3, REC->@"},
    {"%s", "__get_str(@)"},
    {"%s", "REC->@ ? \"on\" : \"off\""},
    {"%s", "__print_symbolic(REC->@, { 1, \"one\" }, { 2, \"two\" }, { -1, \"none\" })"},
    {"%s", "__print_symbolic(REC->@ >> 70, { UNRESOLVED, \"x\" })"},
    {"%s", "__print_flags(REC->@ & ~8, \"|\", { 1, \"A\" }, { 6, \"B\" }, { 0, \"Z\" })"},
    {"%", "REC->@ / 0"},
};
static const char *const names[] = {"a",       "b",       "cpu",      "process",   "buf",
                                    "message", "__a_val", "res_name", "__probe_ip"};

static uint8_t take_byte(struct text *input)
{
    if (input->length == 0)
        return 0;
    uint8_t byte = (uint8_t)*input->data;

    *input = text_after(*input, 1);
    return byte;
}

static void add_with_name(struct buffer *text, const char *pattern, const char *name)
{
    for (; *pattern; pattern++)
        buffer_add_text(text, *pattern == '@' ? text_of(name) : (struct text){pattern, 1});
}

static void add_field(struct buffer *text, struct text *input, const char *declaration,
                      const char *name)
{
    static const int numbers[] = {0, 1, 2, 3, 4, 8, 12, 16, 24, 33, 48, INT32_MAX, INT32_MIN, -1};
    int offset = CHOOSE(input, numbers), size = CHOOSE(input, numbers);

    buffer_format(text, "\tfield:");
    add_with_name(text, declaration, name);
    buffer_format(text, ";\toffset:%u;\tsize:%u;\tsigned:%d;\n", offset, size,
                  take_byte(input) & 1);
}

static void write_format(struct buffer *text, struct text *input)
{
    struct buffer conversions = {0}, arguments = {0};

    buffer_format(text, "name: print\nID: 1\nformat:\n");
    add_field(text, input, "int @", "common_pid");
    buffer_add_char(text, '\n');
    for (int count = take_byte(input) % 8; count > 0; count--) {
        const char *name = CHOOSE(input, names), *const *print = CHOOSE(input, prints);

        add_field(text, input, CHOOSE(input, declarations), name);
        buffer_format(&conversions, "%s", print[0]);
        buffer_format(&arguments, ", ");
        add_with_name(&arguments, print[1], name);
    }
    buffer_format(text, "\nprint fmt: \"%s\"%s\n", buffer_string(&conversions),
                  buffer_string(&arguments));
    buffer_free(&conversions);
    buffer_free(&arguments);
}

static void check_record(struct tracepoint *tracepoint, struct text record)
{
    struct buffer fields = {0};
    struct event point = {0};

    tracepoint_decode(tracepoint, record.data, record.length, 1, &fields, &point);
    tracepoint_add_process(tracepoint, TEXT("sh"), &fields, &point);
    check_round_trip(point.fields);
    buffer_free(&fields);
}

static void push_down(const struct tracepoint *tracepoint)
{
    static struct filter *filter;
    struct buffer expression = {0};
    struct error error;

    if (!filter &&
        !(filter = filter_compile("a == \"one\" || !(a < -1 || b == true) && b ~ \"x*\"", &error)))
        abort();
    tracepoint_push_down(tracepoint, filter, &(struct pushdown_constants){TEXT("host"), 0},
                         &expression);
    buffer_free(&expression);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const systems[] = {"sched", "syscalls", "ftrace"};
    struct text input = {(const char *)data, size};
    struct tep_handle *formats = tep_alloc();
    struct tep_event *format = NULL;
    struct buffer text = {0};
    uint8_t options = take_byte(&input);

    tep_set_loglevel(TEP_LOG_NONE);
    tep_set_long_size(formats, options & 4 ? 4 : 8);
    tep_set_file_bigendian(formats, options & 8 ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
    write_format(&text, &input);
    tep_parse_format(formats, &format, text.data, text.length, CHOOSE(&input, systems));
    if (format) {
        struct tracepoint *tracepoint =
            tracepoint_new(format, NULL, options & (SHOW_POINTERS | SHOW_BUFFERS));

        check_record(tracepoint, input);
        push_down(tracepoint);
        tracepoint_free(tracepoint);
    }
    tep_free(formats);
    buffer_free(&text);
    return 0;
}
