/*
 * span_archive ARCHIVE SPANS: writes a packed archive of a made-up server, the same every time.
 * Eight threads serve requests from 2026-12-25 12:00 UTC on, 80,000 spans a second in all. Each
 * request is a trace of five spans, three deep, and its span has the field `request`, from 0.
 */
#include "client/import/recorder.h"

#include <stdio.h>
#include <stdlib.h>

#define START (INT64_C(1798200000) * SECOND)
#define PERIOD (500 * MICROSECOND)

enum {
    THREADS = 8,
    SPANS_A_REQUEST = 5
};

/* In the order in which they finish; times are in hundredths of the request's length. */
static const struct {
    const char *name;
    int start, end, parent;
} steps[SPANS_A_REQUEST] = {
    {"parse", 2, 15, 4},  {"disk.read", 30, 60, 2}, {"db.query", 20, 70, 4},
    {"reply", 75, 98, 4}, {"request", 0, 100, -1},
};

static uint64_t scramble(uint64_t number)
{
    number = (number + 1) * UINT64_C(0x9e3779b97f4a7c15);
    number = (number ^ number >> 31) * UINT64_C(0xbf58476d1ce4e5b9);
    return number ^ number >> 29;
}

static bool add_request(struct recorder *recorder, int64_t number, struct buffer *fields,
                        struct error *error)
{
    int64_t length = PERIOD / 4 + scramble(number) % (PERIOD * 3 / 4);
    int64_t start = START + PERIOD + number * PERIOD / THREADS - length;
    uint64_t trace[2] = {scramble(number), scramble(~number)}, first = number * SPANS_A_REQUEST;

    fields->length = 0;
    fields_add_int(fields, TEXT("request"), number);
    for (int i = 0; i < SPANS_A_REQUEST; i++) {
        bool is_root = steps[i].parent < 0;
        struct event event = {
            .head = {.time = start + length * steps[i].start / 100,
                     .duration = length * (steps[i].end - steps[i].start) / 100,
                     .id = scramble(first + i),
                     .parent = is_root ? 0 : scramble(first + steps[i].parent),
                     .pid = 1000,
                     .tid = 1000 + number % THREADS,
                     .type = EVENT_SPAN,
                     .source = SOURCE_MARKER},
            .name = text_of(steps[i].name),
            .fields = is_root ? buffer_text(fields) : TEXT(""),
        };
        memcpy(event.head.trace, trace, sizeof trace);
        if (!recorder_add(recorder, &event, error))
            return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    struct error error = {"usage: span_archive ARCHIVE SPANS"};
    struct recorder *recorder =
        argc == 3 ? recorder_open(argv[1], "server", START, BATCH_PACKED, &error) : NULL;
    int64_t requests = recorder ? strtoll(argv[2], NULL, 10) / SPANS_A_REQUEST : 0;
    struct buffer fields = {0};
    bool is_well = recorder != NULL;

    for (int64_t i = 0; is_well && i < requests; i++)
        is_well = add_request(recorder, i, &fields, &error);
    buffer_free(&fields);
    if (is_well && recorder_commit(recorder, &error))
        return EXIT_SUCCESS;
    fprintf(stderr, "%s\n", error.message);
    return EXIT_FAILURE;
}
