/*
 * Our text search and JSON reader beside the libraries that could take their place. Prints the CPU
 * time of one call in ns: text_search(), memmem(), json_to_fields() and the same through yajl.
 */
#include "metrics/event/json.h"
#include "metrics/util/search.h"

#include <stdio.h>
#include <stdlib.h>
#include <yajl/yajl_parse.h>

enum {
    LINES = 1000,
    ROUNDS = 500
};

static struct text lines[LINES];
static struct buffer fields, key;

static bool search_with_ours(struct text line)
{
    return text_search(line, TEXT("timed out"));
}

static bool search_with_libc(struct text line)
{
    return memmem(line.data, line.length, "timed out", strlen("timed out"));
}

static bool parse_with_ours(struct text line)
{
    fields.length = 0;
    return json_to_fields(line, &fields);
}

static int take_key(void *unused, const unsigned char *text, size_t length)
{
    (void)unused;
    key.length = 0;
    buffer_add(&key, text, length);
    return 1;
}

static int take_integer(void *unused, long long value)
{
    (void)unused;
    fields_add_int(&fields, buffer_text(&key), value);
    return 1;
}

static int take_string(void *unused, const unsigned char *text, size_t length)
{
    (void)unused;
    fields_add_string(&fields, buffer_text(&key), (struct text){(const char *)text, length});
    return 1;
}

/* yajl at its best: it builds no tree, one parser serves all lines, and nothing is checked twice.
 */
static bool parse_with_yajl(struct text line)
{
    static const yajl_callbacks callbacks = {
        .yajl_integer = take_integer, .yajl_string = take_string, .yajl_map_key = take_key};
    static yajl_handle parser;

    if (!parser) {
        parser = yajl_alloc(&callbacks, NULL, NULL);
        yajl_config(parser, yajl_allow_multiple_values, 1);
        yajl_config(parser, yajl_dont_validate_strings, 1);
    }
    fields.length = 0;
    return yajl_parse(parser, (const unsigned char *)line.data, line.length) == yajl_status_ok;
}

static void measure(bool (*call)(struct text), int expected)
{
    int64_t start = clock_read(CLOCK_THREAD_CPUTIME_ID);
    int successes = 0;

    for (int i = 0; i < ROUNDS * LINES; i++)
        successes += call(lines[i % LINES]);
    if (successes != ROUNDS * expected)
        exit(EXIT_FAILURE);
    printf("%.1f ", (double)(clock_read(CLOCK_THREAD_CPUTIME_ID) - start) / (ROUNDS * LINES));
}

int main(void)
{
    for (int i = 0; i < LINES; i++)
        lines[i] =
            text_of(must_format("{\"level\":\"info\",\"message\":\"request %d to the "
                                "database %s\",\"file\":\"load.sh\",\"line\":%d,\"rows\":%d}",
                                i * 7919, i % 100 ? "was answered" : "timed out", i % 90, i * 31));
    measure(search_with_ours, LINES / 100);
    measure(search_with_libc, LINES / 100);
    measure(parse_with_ours, LINES);
    measure(parse_with_yajl, LINES);
    putchar('\n');
    return 0;
}
