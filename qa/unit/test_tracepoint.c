#include "metrics/event/json.h"
#include "metrics/tracepoint/pushdown.h"
#include "qa/unit/unit.h"

#include <event-parse.h>
#include <stdlib.h>

#define FIELD(declaration, offset, size, is_signed) \
    "\tfield:" declaration ";\toffset:" #offset ";\tsize:" #size ";\tsigned:" #is_signed ";\n"

/* A record begins with its id, two bytes of flags, and the thread. */
#define THREAD_7 "0100000007000000"

static struct tep_handle *formats;
static struct tracepoint *tracepoint;
static struct buffer result;

static void forget(void)
{
    tracepoint_free(tracepoint);
    tep_free(formats);
    buffer_free(&result);
    tracepoint = NULL;
    formats = NULL;
}

static void define(const char *system, const char *fields, const char *print, unsigned show)
{
    char *text =
        must_format("name: e\nID: 1\nformat:\n" FIELD("unsigned short common_type", 0, 2, 0)
                        FIELD("int common_pid", 4, 4, 1) "\n%s\nprint fmt: %s\n",
                    fields, print);
    struct tep_event *format = NULL;

    forget();
    tep_set_loglevel(TEP_LOG_NONE);
    formats = tep_alloc();
    tep_set_long_size(formats, 8);
    tep_parse_format(formats, &format, text, strlen(text), system);
    ck_assert_ptr_nonnull(format);
    tracepoint = tracepoint_new(format, NULL, show);
    free(text);
}

/* The record is exactly as long as its digits say, so that the sanitizer sees any excess. */
static const char *decode(const char *digits)
{
    size_t size = strlen(digits) / 2;
    char *record = must_calloc(size, 1);
    struct buffer fields = {0};
    struct event point = {0};

    ck_assert(text_decode_hex(text_of(digits), record, size));
    tracepoint_decode(tracepoint, record, size, 3, &fields, &point);
    result.length = 0;
    buffer_format(&result, "%d ", point.head.tid);
    json_add_fields(&result, point.fields);
    for (char *quote; (quote = memchr(result.data, '"', result.length));)
        *quote = '\'';
    buffer_free(&fields);
    free(record);
    return buffer_string(&result);
}

START_TEST(numbers_have_their_size_and_sign)
{
    define("s",
           FIELD("short a", 8, 2, 1) FIELD("u8 b", 10, 1, 0) FIELD("bool c", 11, 1, 0)
               FIELD("int cpu", 12, 4, 1) FIELD("u64 d", 16, 8, 0) FIELD("s16 e[2]", 24, 4, 1),
           "\"\"", 0);
    ck_assert_str_eq(decode(THREAD_7 "feffff0109000000ffffffffffffffff0100ffff"),
                     "7 {'a':-2,'b':255,'c':true,'cpu':9,'d':18446744073709551615,'e':[1,-1]}");
    ck_assert_str_eq(decode(THREAD_7 "feff"), "7 {'a':-2}");
    ck_assert_str_eq(decode("01"), "0 {}");
    forget();
}
END_TEST

START_TEST(arguments_of_system_calls_have_their_declared_type)
{
    define("syscalls",
           FIELD("int __syscall_nr", 8, 4, 1) FIELD("int dfd", 12, 8, 0)
               FIELD("const char * name", 20, 8, 0) FIELD("__data_loc char[] __name_val", 28, 4, 0)
                   FIELD("__data_loc char[] __buf_val", 32, 4, 0),
           "\"%s\", __get_str(__name_val)", 0);
    ck_assert_str_eq(
        decode(THREAD_7 "010000009cffffff000000001122334455660000240003002400020061e900"),
        "7 {'dfd':-100,'name':'a\\\\xe9','cpu':3}");
    /* A string that is said to lie beyond the record. */
    ck_assert_str_eq(
        decode(THREAD_7 "010000009cffffff000000001122334455660000240004002400020061e900"),
        "7 {'dfd':-100,'cpu':3}");
    forget();
}
END_TEST

START_TEST(values_are_spelled_as_the_kernel_prints_them)
{
    define(
        "s",
        FIELD("s8 mode", 8, 1, 1) FIELD("u8 flags", 9, 1, 0) FIELD("u8 state", 10, 1, 0)
            FIELD("u8 mixed", 11, 1, 0),
        "\"%s %s %s%s %s,%d\", __print_symbolic(REC->mode, {(-1), \"IV\"}, {5, \"EX\"}), "
        "__print_flags(REC->flags, \"|\", {1, \"A\"}, {(1 << 1), \"B\"}), "
        "(REC->state & 3) ? __print_flags(REC->state & 3, \"|\", {1, \"S\"}, {2, \"D\"}) : \"R\", "
        "REC->state & (1 << 4) ? \"+\" : \"\", "
        "__print_symbolic(REC->mixed >> 4, {1, \"rt\"}), REC->mixed & 15",
        0);
    ck_assert_str_eq(decode(THREAD_7 "05031012"),
                     "7 {'mode':'EX','flags':'A|B','state':'R+','mixed':18,'cpu':3}");
    ck_assert_str_eq(decode(THREAD_7 "ff420200"),
                     "7 {'mode':'IV','flags':'B|0x40','state':'D','mixed':0,'cpu':3}");
    ck_assert_str_eq(decode(THREAD_7 "09000000"),
                     "7 {'mode':9,'flags':'','state':'R','mixed':0,'cpu':3}");
    forget();
}
END_TEST

START_TEST(pointers_and_data_are_left_out_unless_asked_for)
{
    static const char *const expected[] = {
        "7 {'saddr':'127.0.0.1','cpu':3}",
        "7 {'p':'0x10','ip':'0x20','disguised':18446612682070032384,'saddr':'127.0.0.1','cpu':3}",
        "7 {'saddr':'127.0.0.1','data':'abcd','cpu':3}",
    };

    for (unsigned show = 0; show < COUNT_OF(expected); show++) {
        define("s",
               FIELD("void * p", 8, 8, 0) FIELD("unsigned long ip", 16, 8, 0)
                   FIELD("unsigned long disguised", 24, 8, 0) FIELD("__u8 saddr[4]", 32, 4, 0)
                       FIELD("__data_loc u8[] data", 36, 4, 0),
               "\"%p %pS %lx %pI4\", REC->p, (void *)REC->ip, REC->disguised, REC->saddr", show);
        ck_assert_str_eq(decode(THREAD_7 "10000000000000002000000000000000000000008088ffff"
                                         "7f00000128000200abcd"),
                         expected[show]);
    }
    forget();
}
END_TEST

START_TEST(filters_are_pushed_down_as_far_as_they_can_be)
{
    static const char *const words[] = {"none", "all", "exact", "partly"};
    static const char *const cases[][2] = {
        {"", "all "},
        {"n == 3 && !(comm != 'sh')", "exact (n == 3 && !(comm != \"sh\"))"},
        {"source == 'log' || n < -1", "exact n < -1"},
        {"name ~ 's:*' && host =~ '^web' && uid == 0", "all "},
        {"name == 's:f' && n == 1", "none "},
        {"absent != 1 || duration > 0 || status == 0", "none "},
        {"!(absent == 1)", "all "},
        {"small == 256", "none "},
        {"small > -1 && n < 5000000000", "all "},
        {"mode == 'EX' && flag == false", "exact (mode == 5 && flag == 0)"},
        {"mode == 5", "partly "},
        {"tid != 7 && cpu == 1", "exact ((common_pid != 7 && common_pid != 0) && CPU == 1)"},
        {"n == 1 && comm =~ 'a+'", "partly n == 1"},
        {"n == 1 || comm =~ 'a+'", "partly "},
        {"!(n == 1 && pid == 5)", "partly "},
        {"!(n == 1 || pid == 5)", "partly !(n == 1)"},
        {"comm ~ '*9x'", "partly (comm ~ \"*[9]x\" || comm ~ \"*[! -~]*\")"},
        {"comm == 'a\" || n == 1'", "partly "},
        {"big == 1", "partly (big == 1 || big >= 18374686479671623680)"},
        {"n == 1.5 || n == '3'", "partly "},
        {"p != 0", "none "},
    };
    struct buffer expression = {0};

    define("s",
           FIELD("int n", 8, 4, 1) FIELD("u8 small", 12, 1, 0) FIELD("u8 mode", 13, 1, 0)
               FIELD("bool flag", 14, 1, 0) FIELD("u64 big", 16, 8, 0) FIELD("void * p", 24, 8, 0)
                   FIELD("char comm[16]", 32, 16, 0),
           "\"%s\", __print_symbolic(REC->mode, {5, \"EX\"})", 0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        struct filter *filter = filter_compile(cases[i][0], &error);
        ck_assert_msg(filter, "%s: %s", cases[i][0], error.message);
        enum pushdown pushed = tracepoint_push_down(
            tracepoint, filter, &(struct pushdown_constants){TEXT("web1"), 0}, &expression);
        result.length = 0;
        buffer_format(&result, "%s %s", words[pushed], buffer_string(&expression));
        ck_assert_str_eq(buffer_string(&result), cases[i][1]);
        filter_free(filter);
    }
    buffer_free(&expression);
    forget();
}
END_TEST

UNIT_SUITE("tracepoint", numbers_have_their_size_and_sign,
           arguments_of_system_calls_have_their_declared_type,
           values_are_spelled_as_the_kernel_prints_them,
           pointers_and_data_are_left_out_unless_asked_for,
           filters_are_pushed_down_as_far_as_they_can_be)
