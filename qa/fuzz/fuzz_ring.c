/* The input is a list of patches to a small, sound ring, which the agent then reads. */
#include "qa/fuzz/fuzz.h"

#include "pmda/clock/clock.h"
#include "pmda/intake/core.h"
#include "pmda/source/ring/drain.h"
#include "pmda/source/ring/markers.h"

#include <sys/mman.h>
#include <unistd.h>

static char state[] = "/tmp/weave-fuzz.XXXXXX";
static struct core *core;
static struct sink *sink;
static struct reaper *reaper;
static struct drainer *drainer;
static struct rule_store rules = {.edition = 1};

/* The core has its files mapped, and needs their names no longer. */
static void remove_state(void)
{
    DIR *directory = opendir(state);
    for (const struct dirent *entry; directory && (entry = readdir(directory));)
        unlinkat(dirfd(directory), entry->d_name, 0);
    if (directory)
        closedir(directory);
    rmdir(state);
}

static void set_up(void)
{
    if (!mkdtemp(state))
        abort();
    struct clock *clock = clock_new(NULL);
    static struct core_settings settings = {.recent = 60 * SECOND};
    core = core_open(state, 16 * MEBIBYTE, clock, "fuzz");
    core->settings = &settings;
    sink = core_add_sink(core, "ring");
    remove_state();
    reaper = reaper_new(&(struct source_context){.sink = sink, .clock = clock});
    drainer = drainer_new(sink, reaper, 0);
    buffer_format(&rules.text, "count 0 a*\n");
}

static void add_record(struct ring_chunk *chunk, uint8_t kind, uint8_t definition, const void *body,
                       size_t size)
{
    struct ring_record head = {kind, definition, sizeof head + ring_align(size), chunk->written};
    memcpy(chunk->data + chunk->written, &head, sizeof head);
    memcpy(chunk->data + chunk->written + sizeof head, body, size);
    chunk->written += head.size;
}

static void fill_chunk(struct ring_chunk *chunk, uint8_t span_kind)
{
    static const char plain[] = "\1\1\2\0\0\0\0\0n\1\1a\5\1b";
    static const char formatted[] = "\1\1\2\1\14\0\0\0f%-5ld %.2s%%\1\0\5\0";
    static const char numbers[] = "\1\1\2\0\0\0\0\0i\1\1a\2\1b";
    static const char values[] = "\1\0\0\0\0\0\0\0\3\0abc";
    static const uint64_t words[6] = {1};
    add_record(chunk, KIND_ANCHOR, 0, words, sizeof(struct ring_anchor) - 8);
    add_record(chunk, KIND_CONTEXT, 0, words + 1, sizeof(struct ring_context) - 8);
    add_record(chunk, KIND_DEFINITION, 0, plain, sizeof plain);
    add_record(chunk, KIND_DEFINITION, 1, formatted, sizeof formatted);
    add_record(chunk, KIND_POINT, 1, values, sizeof values);
    add_record(chunk, KIND_POINT, 0, values, sizeof values);
    add_record(chunk, span_kind, 0, words, sizeof words);
    /* Enough for a bundle. */
    add_record(chunk, KIND_DEFINITION, 2, numbers, sizeof numbers);
    for (int i = 0; i < 40; i++)
        add_record(chunk, KIND_POINT, 2, words, 2 * sizeof *words);
}

static void fill_ring(struct ring_header *header)
{
    header->magic = RING_MAGIC;
    header->id = clock_raw_now();
    header->capacity = header->allocated = RING_CHUNKS_MIN;
    header->slots_used = 2;
    for (uint32_t i = 0; i < 2; i++) {
        header->claims[i] = ring_claim(i + 1, i);
        header->slots[i].current = ring_place(i + 1, 0, i + 1);
        fill_chunk(ring_chunk_at(header, i), i ? KIND_START : KIND_END);
    }
    header->table = (struct ring_table){1, 1, ring_marker_size(2), 1, 1, "", ""};
    *(struct ring_marker *)header->markers =
        (struct ring_marker){.hits = 1, .counter = 1, .name_length = 2};
}

/* A patch is a byte that picks a part of the ring, two of offset, one of length, and the bytes. */
static void patch(struct ring_header *header, const uint8_t *data, size_t size)
{
    void *const parts[] = {header,
                           header->claims,
                           header->losses,
                           &header->table,
                           ring_chunk_at(header, 0),
                           header->slots,
                           ring_chunk_at(header, 1),
                           header->markers};
    while (size > 4) {
        size_t length = min_size(data[3] % 32 + 1, size - 4);
        memcpy((char *)parts[data[0] % COUNT_OF(parts)] + data[1] + data[2] % 2 * 256, data + 4,
               length);
        data += 4 + length;
        size -= 4 + length;
    }
}

/* Whatever the ring held, each bundle that was made of it can be read. */
static void check_bundles(uint64_t from)
{
    static struct bundle_cursor cursor;
    while (from < core->history.head) {
        const struct history_record *record = history_at(&core->history, from);
        for (uint64_t index = record->index;
             record->kind == RECORD_BUNDLE && index < record_next_index(record); index++)
            if (bundle_cursor_at(&cursor, record, index)->head.type == EVENT_LOSS)
                abort();
        from += record->size;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!sink)
        set_up();
    size_t length = ring_file_size(RING_CHUNKS_MIN);
    int fd = memfd_create("ring", 0);
    if (fd < 0 || ftruncate(fd, (off_t)length) != 0)
        abort();
    struct ring_header *header = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    fill_ring(header);
    patch(header, data, size);
    munmap(header, length);

    const struct ring_name name = {"fuzz", 1000, RING_PRIVATE, false, size % 5 != 0};
    struct ring_file *ring = ring_file_new(&name, fd);
    struct ring_user user = {.uid = name.uid};
    TAILQ_INIT(&user.rings);
    TAILQ_INSERT_TAIL(&user.rings, ring, of_user);
    ring->is_abandoned = size % 2;
    ring_file_check(ring, sink, true);
    if (ring->allocated) {
        uint64_t from = core->history.head;
        /* An end with no start is dropped only in a second pass. */
        drainer_pass(drainer, &user, true);
        drainer_pass(drainer, &user, true);
        check_bundles(from);
        losses_report_ring(ring, sink, 0);
        markers_update(&user, ring, &rules, sink, &(int64_t){1});
    }
    if (reaper_mark(reaper))
        reaper_end_marked(reaper, NULL);
    markers_forget(&user, ring);
    ring_file_free(ring);
    return 0;
}
