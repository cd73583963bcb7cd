#include "pmda/source/kernel/reader.h"

#include "metrics/util/array.h"
#include "metrics/util/merge.h"
#include "pmda/clock/clock.h"
#include "pmda/ring/system.h"

#include <errno.h>
#include <kbuffer.h>
#include <stdlib.h>
#include <tracefs.h>
#include <unistd.h>

/* A page starts with its time and a word that holds these and the length of its records. */
#define PAGE_FOLLOWS_LOSS (UINT64_C(1) << 31)
#define PAGE_COUNTS_LOSS (UINT64_C(1) << 30) /* in a word after the records */
#define PAGE_LENGTH_MASK ((UINT64_C(1) << 27) - 1)

enum {
    RECORDS_BETWEEN_LOOKS_AT_THE_CLOCK = 1024
};

/* One CPU's buffer of one instance. */
struct cpu_cursor {
    struct raw_record next; /* `data` is NULL if there is none; `time` is then the last one's */
    struct tracefs_instance *instance;
    struct kbuffer *parser;
    char *page;
    int descriptor, tag;
    int64_t reported; /* of the overruns */
};

struct kernel_reader {
    struct reader_client *client;
    ARRAY_OF(struct cpu_cursor) cursors; /* in the order of their tags */
    struct merge merge;
    size_t page_size;
    int64_t shift; /* the kernel's stamps ignore time namespaces */
};

struct kernel_reader *reader_new(struct reader_client *client)
{
    struct kernel_reader *reader = must_calloc(1, sizeof *reader);

    reader->client = client;
    reader->page_size = (size_t)getpagesize();
    reader->shift = system_time_shift();
    return reader;
}

static void close_cursors(struct kernel_reader *reader, size_t kept)
{
    for (; reader->cursors.count > kept; reader->cursors.count--) {
        struct cpu_cursor *cursor = &ARRAY_LAST(reader->cursors);
        close(cursor->descriptor);
        kbuffer_free(cursor->parser);
        free(cursor->page);
    }
}

void reader_free(struct kernel_reader *reader)
{
    close_cursors(reader, 0);
    free(reader->cursors.items);
    merge_free(&reader->merge);
    free(reader);
}

/* False with errno. A new instance has sub-buffers of one page, whatever the top level has. */
static bool open_cursor(struct kernel_reader *reader, struct tracefs_instance *instance, int tag,
                        int cpu)
{
    char file[64];

    snprintf(file, sizeof file, "per_cpu/cpu%d/trace_pipe_raw", cpu);
    int descriptor = tracefs_instance_file_open(instance, file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    *ARRAY_PUSH(reader->cursors) = (struct cpu_cursor){
        .next = {.cpu = cpu, .time = clock_raw_now()},
        .instance = instance,
        .parser = kbuffer_alloc(KBUFFER_LSIZE_SAME_AS_HOST, KBUFFER_ENDIAN_SAME_AS_HOST),
        .page = must_calloc(1, reader->page_size),
        .descriptor = descriptor,
        .tag = tag,
    };
    return true;
}

static int by_tag(const void *first, const void *second)
{
    const struct cpu_cursor *a = first, *b = second;

    return ORDER(a->tag, b->tag) ?: ORDER(a->next.cpu, b->next.cpu);
}

bool reader_add(struct kernel_reader *reader, struct tracefs_instance *instance, int tag,
                struct error *error)
{
    size_t before = reader->cursors.count;
    int cpu = 0;

    /* There is a directory for each CPU that may ever come online. */
    while (open_cursor(reader, instance, tag, cpu))
        cpu++;
    if (errno == ENOENT && cpu > 0) {
        ARRAY_SORT(reader->cursors, by_tag);
        return true;
    }
    error_set(error, "cannot open the trace instance's buffer for cpu%d: %s", cpu, strerror(errno));
    close_cursors(reader, before);
    return false;
}

/* All that the CPU's buffer has lost so far, or COUNT_UNKNOWN. */
static int64_t total_lost(const struct cpu_cursor *cursor)
{
    static const char *const labels[] = {"\noverrun:", "\ncommit overrun:", "\ndropped events:"};
    char file[64];
    int64_t total = 0;

    snprintf(file, sizeof file, "per_cpu/cpu%d/stats", cursor->next.cpu);
    char *stats = tracefs_instance_file_read(cursor->instance, file, NULL);
    if (!stats)
        return COUNT_UNKNOWN;
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        const char *line = strstr(stats, labels[i]);
        total += line ? strtoll(line + strlen(labels[i]), NULL, 10) : 0;
    }
    free(stats);
    return total;
}

/* A page says how many records were lost before it only if it has room to. The buffer's total is
 * always known, but may include later losses, which are then not counted again. */
static void report_loss(struct kernel_reader *reader, struct cpu_cursor *cursor, int64_t stated)
{
    int64_t total = total_lost(cursor), count = stated;

    /* The total starts again when the buffer is emptied, as when a traced module is removed. */
    if (total != COUNT_UNKNOWN && total < cursor->reported)
        cursor->reported = 0;
    if (total != COUNT_UNKNOWN)
        count = min_i64(total - cursor->reported, stated < 0 ? INT64_MAX : stated);
    cursor->reported += max_i64(count, 0);
    cursor->next.follows_loss = true;
    reader->client->lose(reader->client->context, cursor->tag, count, cursor->next.time,
                         (int64_t)kbuffer_timestamp(cursor->parser) + reader->shift);
}

static bool load_page(struct kernel_reader *reader, struct cpu_cursor *cursor)
{
    if (read(cursor->descriptor, cursor->page, reader->page_size) <= 0 ||
        kbuffer_load_subbuffer(cursor->parser, cursor->page) != 0)
        return false;
    /* kbuffer_missed_events() overlooks the loss before a page that starts with a time stamp. */
    const char *records = cursor->page + 2 * sizeof(uint64_t);
    uint64_t word = word_at(cursor->page + sizeof(uint64_t));
    if (word & PAGE_FOLLOWS_LOSS)
        report_loss(reader, cursor,
                    word & PAGE_COUNTS_LOSS ? (int64_t)word_at(records + (word & PAGE_LENGTH_MASK))
                                            : COUNT_UNKNOWN);
    return true;
}

/* Counts records from `data` on, up to one that has to be handed over. */
static bool scan_page(struct kernel_reader *reader, struct cpu_cursor *cursor, const void *data,
                      unsigned long long time)
{
    struct reader_client *client = reader->client;
    struct raw_record *next = &cursor->next;

    for (; data; data = kbuffer_next_event(cursor->parser, &time)) {
        memcpy(&next->id, data, sizeof next->id);
        next->time = (int64_t)time + reader->shift;
        client->records++;
        if (!client->only_counted[next->id]) {
            next->size = (size_t)kbuffer_event_size(cursor->parser);
            break;
        }
        client->counts[next->id]++;
    }
    return (next->data = data);
}

/* Whether the cursor has a record for the client by `horizon`. */
static bool fill(struct kernel_reader *reader, struct cpu_cursor *cursor, int64_t horizon)
{
    unsigned long long time = 0;

    while (!cursor->next.data && cursor->next.time <= horizon && load_page(reader, cursor)) {
        const void *first = kbuffer_read_event(cursor->parser, &time);
        scan_page(reader, cursor, first, time);
    }
    return cursor->next.data && cursor->next.time <= horizon;
}

static bool advance(struct kernel_reader *reader, struct cpu_cursor *cursor, int64_t horizon)
{
    unsigned long long time = 0;
    const void *data = kbuffer_next_event(cursor->parser, &time);

    cursor->next.follows_loss = false;
    scan_page(reader, cursor, data, time);
    return fill(reader, cursor, horizon);
}

/* A record's cause was committed before the record was stamped. So by holding back what is later
 * than the horizon, no effect is handed over before its cause, whichever CPU is read first. */
bool reader_drain(struct kernel_reader *reader, int64_t horizon, int64_t deadline)
{
    struct cpu_cursor *cursors = reader->cursors.items;
    struct merge *merge = &reader->merge;

    merge->count = 0;
    for (size_t i = 0; i < reader->cursors.count; i++)
        if (fill(reader, &cursors[i], horizon))
            merge_add(merge, i, cursors[i].next.time);
    for (size_t taken = 1; merge->count > 0; taken++) {
        struct cpu_cursor *cursor = &cursors[merge->entries[0].stream];
        reader->client->take(reader->client->context, &cursor->next);
        if (advance(reader, cursor, horizon))
            merge_advance(merge, cursor->next.time);
        else
            merge_drop(merge);
        if (taken % RECORDS_BETWEEN_LOOKS_AT_THE_CLOCK == 0 && clock_raw_now() > deadline)
            break;
    }
    return merge->count == 0;
}
