/*
 * shape_archive ARCHIVE SHAPE SPANS: writes a packed archive of one script whose spans have an
 * awkward shape. Span 0 is the script's own, and comes last.
 */
#include "client/import/recorder.h"

#include <stdio.h>
#include <stdlib.h>

#define START (INT64_C(1798200000) * SECOND)
#define STEP (10 * MICROSECOND)

/* Times are in steps. Spans are made from 1 to `count` - 1, in the order in which they finish. */
struct sketch {
    int64_t start, end, parent, name, process;
    bool is_background;
};

static struct sketch flat(int64_t n, int64_t count)
{
    (void)count;
    return (struct sketch){.start = 2 * n, .end = 2 * n + 1};
}

static struct sketch names(int64_t n, int64_t count)
{
    struct sketch span = flat(n, count);

    span.name = n;
    return span;
}

static struct sketch deep(int64_t n, int64_t count)
{
    return (struct sketch){.start = count - n, .end = count + n, .parent = (n + 1) % count};
}

/* Background jobs that all run at once. */
static struct sketch jobs(int64_t n, int64_t count)
{
    return (struct sketch){.start = n, .end = count + n, .process = n, .is_background = true};
}

/* Processes whose parents are not in the archive. */
static struct sketch orphans(int64_t n, int64_t count)
{
    return (struct sketch){.start = 2 * n, .end = 2 * n + 1, .parent = count + n, .process = n};
}

static const struct shape {
    const char *name;
    struct sketch (*span)(int64_t n, int64_t count);
} shapes[] = {
    {"flat", flat}, {"names", names}, {"deep", deep}, {"jobs", jobs}, {"orphans", orphans}};

static uint64_t id_of(int64_t n)
{
    uint64_t mixed = (uint64_t)(n + 1) * UINT64_C(0x9e3779b97f4a7c15);

    return mixed ^ mixed >> 31;
}

static bool add(struct recorder *recorder, int64_t n, struct sketch span, struct error *error)
{
    struct buffer fields = {0};
    char *name = must_format("step%lld", (long long)span.name);

    fields_add_string(&fields, TEXT("kind"), n ? TEXT("command") : TEXT("script"));
    fields_add_string(&fields, TEXT("file"), TEXT("job.sh"));
    fields_add_int(&fields, TEXT("line"), 1 + span.name);
    if (span.is_background)
        fields_add_bool(&fields, TEXT("background"), true);

    struct event event = {
        .head = {.time = START + span.start * STEP,
                 .duration = (span.end - span.start) * STEP,
                 .id = id_of(n),
                 .parent = n ? id_of(span.parent) : 0,
                 .trace = {1},
                 .pid = (int32_t)(1000 + span.process),
                 .type = EVENT_SPAN,
                 .source = SOURCE_SHELL},
        .name = text_of(name),
        .fields = buffer_text(&fields),
    };
    bool is_added = recorder_add(recorder, &event, error);
    buffer_free(&fields);
    free(name);
    return is_added;
}

static bool write_archive(const char *path, const struct shape *shape, int64_t count,
                          struct error *error)
{
    struct recorder *recorder = recorder_open(path, path, START, BATCH_PACKED, error);
    bool is_well = recorder != NULL;

    for (int64_t n = 1; is_well && n < count; n++)
        is_well = add(recorder, n, shape->span(n, count), error);
    return is_well && add(recorder, 0, (struct sketch){.end = 2 * count}, error) &&
           recorder_commit(recorder, error);
}

int main(int argc, char **argv)
{
    struct error error = {"usage: shape_archive ARCHIVE flat|names|deep|jobs|orphans SPANS"};

    for (size_t i = 0; argc == 4 && i < COUNT_OF(shapes); i++)
        if (!strcmp(argv[2], shapes[i].name) &&
            write_archive(argv[1], &shapes[i], strtoll(argv[3], NULL, 10), &error))
            return EXIT_SUCCESS;
    fprintf(stderr, "%s\n", error.message);
    return EXIT_FAILURE;
}
