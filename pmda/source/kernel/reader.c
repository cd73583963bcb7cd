#include "pmda/source/kernel/reader.h"

#include "pmda/clock/clock.h"
#include "pmda/ring/system.h"

#include <errno.h>
#include <kbuffer.h>
#include <stdlib.h>
#include <tracefs.h>
#include <unistd.h>

enum {
    RECORDS_BETWEEN_LOOKS_AT_THE_CLOCK = 1024
};

/* One CPU's buffer of one instance. */
struct cursor {
    struct raw_record next; /* `data` is NULL if there is none; `time` is then the last one's */
    struct tracefs_instance *instance;
    struct kbuffer *parser;
    void *page;
    int descriptor, tag;
    int64_t reported; /* of the overruns */
};

struct reader {
    struct reader_client *client;
    struct cursor *cursors;
    struct cursor **heap;
    size_t count, page_size;
    int64_t shift; /* the kernel's stamps ignore time namespaces */
};

struct reader *reader_new(struct reader_client *client)
{
    struct reader *reader = must_calloc(1, sizeof *reader);

    reader->client = client;
    reader->page_size = (size_t)getpagesize();
    reader->shift = system_time_shift();
    return reader;
}

void reader_free(struct reader *reader)
{
    for (size_t i = 0; i < reader->count; i++) {
        close(reader->cursors[i].descriptor);
        kbuffer_free(reader->cursors[i].parser);
        free(reader->cursors[i].page);
    }
    free(reader->cursors);
    free(reader->heap);
    free(reader);
}

bool reader_add(struct reader *reader, struct tracefs_instance *instance, int tag,
                struct error *error)
{
    /* There is a directory for each CPU that may ever come online. */
    for (int cpu = 0;; cpu++) {
        char file[64];
        snprintf(file, sizeof file, "per_cpu/cpu%d/trace_pipe_raw", cpu);
        int descriptor =
            tracefs_instance_file_open(instance, file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (descriptor < 0)
            return (errno == ENOENT && cpu > 0) ||
                   error_set(error, "cannot open the trace instance's %s: %s", file,
                             strerror(errno));
        reader->count++;
        reader->cursors = must_realloc(reader->cursors, reader->count, sizeof *reader->cursors);
        reader->heap = must_realloc(reader->heap, reader->count, sizeof *reader->heap);
        reader->cursors[reader->count - 1] = (struct cursor){
            .next = {.cpu = cpu, .time = clock_raw_now()},
            .instance = instance,
            .parser = kbuffer_alloc(KBUFFER_LSIZE_SAME_AS_HOST, KBUFFER_ENDIAN_SAME_AS_HOST),
            .page = must_calloc(1, reader->page_size),
            .descriptor = descriptor,
            .tag = tag,
        };
    }
}

/* All that the CPU's buffer has lost so far, or COUNT_UNKNOWN. */
static int64_t total_lost(const struct cursor *cursor)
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
static void report_loss(struct reader *reader, struct cursor *cursor, int64_t stated)
{
    int64_t total = total_lost(cursor), count = stated;

    if (total != COUNT_UNKNOWN)
        count = min_i64(total - cursor->reported, stated < 0 ? INT64_MAX : stated);
    cursor->reported += max_i64(count, 0);
    cursor->next.follows_loss = true;
    reader->client->lose(reader->client->context, cursor->tag, count, cursor->next.time,
                         (int64_t)kbuffer_timestamp(cursor->parser) + reader->shift);
}

static bool load_page(struct reader *reader, struct cursor *cursor)
{
    if (read(cursor->descriptor, cursor->page, reader->page_size) <= 0 ||
        kbuffer_load_subbuffer(cursor->parser, cursor->page) != 0)
        return false;
    int missed = kbuffer_missed_events(cursor->parser);
    if (missed)
        report_loss(reader, cursor, missed);
    return true;
}

/* Counts records from `data` on, up to one that has to be handed over. */
static bool scan_page(struct reader *reader, struct cursor *cursor, const void *data,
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
static bool fill(struct reader *reader, struct cursor *cursor, int64_t horizon)
{
    unsigned long long time = 0;

    while (!cursor->next.data && cursor->next.time <= horizon && load_page(reader, cursor)) {
        const void *first = kbuffer_read_event(cursor->parser, &time);
        scan_page(reader, cursor, first, time);
    }
    return cursor->next.data && cursor->next.time <= horizon;
}

static bool advance(struct reader *reader, struct cursor *cursor, int64_t horizon)
{
    unsigned long long time = 0;
    const void *data = kbuffer_next_event(cursor->parser, &time);

    cursor->next.follows_loss = false;
    scan_page(reader, cursor, data, time);
    return fill(reader, cursor, horizon);
}

static bool is_before(const struct cursor *a, const struct cursor *b)
{
    return a->next.time != b->next.time ? a->next.time < b->next.time : a->tag < b->tag;
}

static void sift_down(struct cursor **heap, size_t count, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_before(heap[child + 1], heap[child]);
        if (!is_before(heap[child], heap[at]))
            return;
        struct cursor *later = heap[at];
        heap[at] = heap[child];
        heap[child] = later;
    }
}

/* A record's cause was committed before the record was stamped. So by holding back what is later
 * than the horizon, no effect is handed over before its cause, whichever CPU is read first. */
bool reader_drain(struct reader *reader, int64_t horizon, int64_t deadline)
{
    struct cursor **heap = reader->heap;
    size_t count = 0;

    for (size_t i = 0; i < reader->count; i++)
        if (fill(reader, &reader->cursors[i], horizon))
            heap[count++] = &reader->cursors[i];
    for (size_t i = count / 2; i-- > 0;)
        sift_down(heap, count, i);
    for (size_t taken = 1; count > 0; taken++) {
        reader->client->take(reader->client->context, &heap[0]->next);
        if (!advance(reader, heap[0], horizon))
            heap[0] = heap[--count];
        sift_down(heap, count, 0);
        if (taken % RECORDS_BETWEEN_LOOKS_AT_THE_CLOCK == 0 && clock_raw_now() > deadline)
            break;
    }
    return count == 0;
}
