/* dump_archive BASE SPANS records|packed: writes an archive of spans like a shell script's. */
#include "client/archive/writer.h"
#include "metrics/batch/batch.h"
#include "metrics/catalog/catalog.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    BATCH_SPANS = 1000, /* few enough that pmevent's unpacking, which is quadratic, stays quick */
    FAMILY = 10         /* a parent ends after its children, so the spans need sorting */
};

#define START (1800000000 * SECOND)
#define SPACING (10 * MICROSECOND)

static void add_span(struct batch_writer *batch, struct buffer *fields, uint64_t number)
{
    static const char *const names[] = {"grep", "awk", "sort", "psql", "load_table"};
    bool is_parent = number % FAMILY == FAMILY - 1;
    uint64_t first = number - number % FAMILY;
    struct event span = {
        .head = {.time = START + (int64_t)(is_parent ? first : number + 1) * SPACING,
                 .duration = is_parent ? FAMILY * SPACING : 1000 + (int64_t)(number * 7919 % 8000),
                 .id = (UINT64_C(0x9f3c) << 48) + number,
                 .parent = is_parent ? 0 : (UINT64_C(0x9f3c) << 48) + first + FAMILY - 1,
                 .pid = 812,
                 .uid = 1000,
                 .type = EVENT_SPAN,
                 .source = SOURCE_SHELL,
                 .has_status = true},
        .name = text_of(names[number % COUNT_OF(names)])};

    fields->length = 0;
    fields_add_string(fields, TEXT("command"), TEXT("grep -c \"$pattern\" \"$file\""));
    fields_add_string(fields, TEXT("file"), TEXT("import.sh"));
    fields_add_int(fields, TEXT("line"), (int64_t)(number % 97));
    span.fields = buffer_text(fields);
    batch_write(batch, &span, false);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    uint64_t total = strtoull(argv[2], NULL, 10);
    struct batch_writer *batch = batch_writer_new(
        strcmp(argv[3], "packed") ? BATCH_RECORDS : BATCH_PACKED, WEAVE_DEFAULT_DOMAIN);
    struct buffer fields = {0};
    struct error error;
    struct archive_writer *writer =
        archive_writer_open(argv[1], "web1", "UTC", START, WEAVE_DEFAULT_DOMAIN, &error);

    for (uint64_t done = 0; writer && done < total; done += BATCH_SPANS) {
        struct batch_header header = {
            .stream = 1, .sequence = done, .resume = {1, done + BATCH_SPANS}};
        for (uint64_t number = done; number < done + BATCH_SPANS; number++)
            add_span(batch, &fields, number);
        pmValueBlock *value = batch_finish(batch, &header);
        archive_writer_put(writer, START + (int64_t)(done + BATCH_SPANS) * SPACING, value, NULL, 0,
                           &error);
        free(value);
    }
    buffer_free(&fields);
    batch_writer_free(batch);
    if (writer && archive_writer_close(writer, &error))
        return 0;
    fprintf(stderr, "%s\n", error.message);
    return 1;
}
