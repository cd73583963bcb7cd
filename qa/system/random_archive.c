/*
 * random_archive ARCHIVE SEED: writes 400 events of every kind, the same for each seed, as the host
 * ARCHIVE. An odd seed gives packed blocks. Times are in the first hour of 1970, which jq's
 * numbers hold exactly.
 */
#include "client/import/recorder.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    EVENTS = 400
};

static unsigned seed;

static unsigned draw(unsigned limit)
{
    return (unsigned)rand_r(&seed) / 7 % limit;
}

static void draw_fields(struct buffer *fields)
{
    static const char *const texts[] = {"", "=1+1", "it's \"so\"", "a\nb\033[2J", "日本", "007"};

    fields->length = 0;
    if (draw(2))
        fields_add_int(fields, TEXT("rows"), (int)draw(9) - 2);
    if (draw(2))
        fields_add_string(fields, TEXT("note"), text_of(texts[draw(COUNT_OF(texts))]));
    if (draw(4) == 0)
        fields_add_double(fields, TEXT("share"), draw(100) / 8.0);
    if (draw(4) == 0)
        fields_add_json(fields, TEXT("http"), TEXT("{\"status\":404,\"tags\":[true,null]}"));
}

static struct event_head draw_head(uint64_t id)
{
    struct event_head head = {.time = SECOND + draw(3000) * MILLISECOND};

    head.type = draw(40) == 0 ? EVENT_LOSS : draw(4) ? EVENT_SPAN : EVENT_POINT;
    head.source = SOURCE_SHELL + draw(SOURCE_LOG);
    head.pid = (int32_t)draw(3);
    head.uid = draw(2) ? 1000 : UID_UNKNOWN;
    if (draw(2))
        head.clock = (struct clock_tag){.bound = 4000, .quality = CLOCK_LOCKED};
    if (head.type == EVENT_LOSS) {
        head.count = (int)draw(5) ?: COUNT_UNKNOWN;
        head.cause = draw(LOSS_GAP);
        return head;
    }
    head.parent = draw(2) ? id - 1 - draw(5) : 0;
    head.trace[3] = draw(4);
    if (head.type == EVENT_SPAN) {
        head.id = id;
        head.duration = draw(1000) * draw(1000) * MICROSECOND;
        head.state = draw(8) ? SPAN_DONE : SPAN_RUNNING + draw(2);
        head.has_status = head.state == SPAN_DONE && draw(4);
        head.status = head.has_status ? (int32_t)draw(3) : 0;
    }
    return head;
}

int main(int argc, char **argv)
{
    static const char *const names[] = {"load", "Load", "load table", "it's", "-x", "7", "é"};
    struct error error = {"usage: random_archive ARCHIVE SEED"};
    struct buffer fields = {0};
    uint64_t first_id = seed = argc == 3 ? (unsigned)strtoul(argv[2], NULL, 10) : 0;
    enum batch_format format = seed % 2 ? BATCH_PACKED : BATCH_RECORDS;
    struct recorder *recorder =
        argc == 3 ? recorder_open(argv[1], argv[1], SECOND, format, &error) : NULL;
    bool is_well = recorder != NULL;

    for (int i = 0; is_well && i < EVENTS; i++) {
        struct event event = {.head = draw_head((first_id << 56) + 10 + i)};
        event.name = text_of(names[draw(COUNT_OF(names))]);
        draw_fields(&fields);
        event.fields = buffer_text(&fields);
        is_well = recorder_add(recorder, &event, &error);
    }
    buffer_free(&fields);
    if (is_well && recorder_commit(recorder, &error))
        return EXIT_SUCCESS;
    fprintf(stderr, "%s\n", error.message);
    return EXIT_FAILURE;
}
