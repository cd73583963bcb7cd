/*
 * An archive, read through the feed. The input is a list of changes to a sound one, so that it
 * reaches past the framing. Reading again must give as many events. Changed metadata goes only as
 * far as our check of it, since libpcp leaks memory when it refuses a file.
 */
#include "client/archive/metadata.h"
#include "client/archive/writer.h"
#include "client/base/files.h"
#include "client/feed/clock/probe_record.h"
#include "client/feed/feed.h"
#include "metrics/batch/batch.h"
#include "metrics/catalog/catalog.h"
#include "qa/fuzz/fuzz.h"

#include <fcntl.h>

#define START (1800000000 * SECOND)

enum {
    DOMAIN = WEAVE_DEFAULT_DOMAIN,
    META = 2,       /* in `files` */
    CHANGE_SIZE = 7 /* a byte of kind, two of place and four of data */
};

static char *directory, *base;

static struct file {
    const char *ending;
    struct buffer sound, changed;
    int descriptor;
} files[] = {{.ending = "0"}, {.ending = "index"}, {.ending = "meta"}};

static void require(bool condition)
{
    if (!condition)
        abort();
}

static pmValueBlock *make_batch(int second)
{
    enum batch_format format = second % 2 ? BATCH_RECORDS : BATCH_PACKED;
    struct batch_writer *writer = batch_writer_new(format, DOMAIN);
    struct buffer fields = {0};

    fields_add_int(&fields, TEXT("n"), second);
    for (int i = 0; i < 2; i++)
        batch_write(writer,
                    &(struct event){.head = {.time = START + second * SECOND,
                                             .duration = MILLISECOND,
                                             .id = second + i,
                                             .clock = {.bound = 9, .quality = CLOCK_LOCKED},
                                             .type = EVENT_SPAN,
                                             .state = i ? SPAN_RUNNING : SPAN_DONE},
                                    .name = TEXT("step"),
                                    .fields = buffer_text(&fields)},
                    false);
    pmValueBlock *batch = batch_finish(writer, &(struct batch_header){.stream = 1 + format,
                                                                      .sequence = second / 2,
                                                                      .resume = {1, second}});
    buffer_free(&fields);
    batch_writer_free(writer);
    return batch;
}

static void put_probes(struct archive_writer *writer, int64_t time)
{
    struct probe_burst burst = {{{time, time + 5, time + 20}, {time + 30, time + 45, time + 50}},
                                0};
    struct probe_record record;
    struct error error;

    probe_record_make(&record, DOMAIN, &burst);
    require(archive_writer_put(writer, time, NULL, record.sets, PROBE_METRICS, &error));
}

static void write_sound_archive(void)
{
    const pmDesc descs[] = {catalog_describe(&catalog_metrics[METRIC_CLOCK_NOW], DOMAIN),
                            {60 << 22 | 1, PM_TYPE_U64, 60 << 22, PM_SEM_COUNTER, {.dimTime = 1}},
                            {60 << 22 | 2, PM_TYPE_FLOAT, PM_INDOM_NULL, PM_SEM_INSTANT, {0}},
                            {60 << 22 | 3, PM_TYPE_STRING, PM_INDOM_NULL, PM_SEM_INSTANT, {0}}};
    const char *const names[] = {"weave.clock.now", "test.busy", "test.load", "test.word"};
    struct error error;
    struct archive_writer *writer = archive_writer_open(base, "web1", "UTC", START, DOMAIN, &error);

    require(writer);
    for (size_t i = 0; i < COUNT_OF(descs); i++)
        archive_writer_describe(writer, &descs[i], names[i], NULL, NULL);
    archive_writer_add_instances(writer, descs[1].indom, START,
                                 &(struct archive_instance){(int)PM_IN_NULL, "cpu0"}, 1);
    for (int second = 0; second < 4; second++) {
        int64_t time = START + (second + 1) * SECOND;
        uint32_t blocks[COUNT_OF(descs)][3];
        pmValueSet values[COUNT_OF(descs)];
        const pmValueSet *sets[COUNT_OF(descs)];
        for (size_t i = 0; i < COUNT_OF(descs); i++) {
            pmValueBlock head = {.vtype = descs[i].type,
                                 .vlen = descs[i].type == PM_TYPE_FLOAT ? 8 : sizeof *blocks};
            memcpy(mempcpy(blocks[i], &head, PM_VAL_HDR_SIZE), &time, sizeof time);
            values[i] = (pmValueSet){
                descs[i].pmid, 1, PM_VAL_DPTR, {{PM_IN_NULL, {.pval = (pmValueBlock *)blocks[i]}}}};
            sets[i] = &values[i];
        }
        pmValueBlock *batch = make_batch(second);
        put_probes(writer, time);
        require(archive_writer_put(writer, time, batch, sets, COUNT_OF(sets), &error));
        free(batch);
    }
    require(archive_writer_close(writer, &error));
}

static void clean_up(void)
{
    directory_remove(directory);
}

static void set_up(void)
{
    struct error error;

    setenv("PCP_DERIVED_CONFIG", "", 1); /* libpcp would bind them in every context */
    require((directory = directory_make_scratch(&error)));
    atexit(clean_up);
    setenv("XDG_CACHE_HOME", directory, 1);
    base = must_format("%s/a", directory);
    write_sound_archive();
    for (struct file *file = files; file < files + COUNT_OF(files); file++) {
        char *path = must_format("%s.%s", base, file->ending);
        require(file_read(path, &file->sound, &error));
        file->descriptor = open(path, O_WRONLY);
        free(path);
    }
}

static void apply(const uint8_t *change)
{
    struct buffer *bytes = &files[max_i64(0, change[0] % 8 - 5)].changed;
    size_t words = bytes->length / 4, kind = change[0] / 8;

    if (words == 0)
        return;
    size_t at = (change[1] << 8 | change[2]) % words * 4;
    if (kind == 30) {
        bytes->length = at + change[3] % 4;
    } else if (kind == 31) {
        size_t cut = min_size(change[3], bytes->length - at);
        memmove(bytes->data + at, bytes->data + at + cut, (bytes->length -= cut) - at);
    } else if (kind < 16) {
        bytes->data[at + kind % 4] = (char)(bytes->data[at + kind % 4] ^ change[3]);
    } else {
        memcpy(bytes->data + at, change + 3, 4);
    }
}

static void store(const struct file *file, const struct buffer *bytes)
{
    require(pwrite(file->descriptor, bytes->data, bytes->length, 0) >= 0 &&
            ftruncate(file->descriptor, (off_t)bytes->length) == 0);
}

static size_t count_events(struct feed *feed)
{
    struct feed_item item;
    size_t count = 0;

    while (feed_next(feed, &item, WAIT_FOREVER) == FEED_ITEM)
        count += item.type == FEED_EVENT;
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct instance_names names = {0};
    enum feed_failure failure;
    struct error error;

    if (!base)
        set_up();
    for (struct file *file = files; file < files + COUNT_OF(files); file++) {
        file->changed.length = 0;
        buffer_add_text(&file->changed, buffer_text(&file->sound));
    }
    for (; size >= CHANGE_SIZE; data += CHANGE_SIZE, size -= CHANGE_SIZE)
        apply(data);
    for (struct file *file = files; file < files + COUNT_OF(files); file++)
        store(file, &file->changed);
    metadata_read(&(struct archive){.base = base, .label.size = LABEL_V3_SIZE}, &names);
    instance_names_clear(&names);
    store(&files[META], &files[META].sound);

    struct feed *feed = feed_open(&(struct feed_options){.archives = {(const char *[]){base}, 1},
                                                         .metrics = {(const char *[]){"test"}, 1},
                                                         .sorted = true},
                                  &failure, &error);
    if (!feed)
        return 0;
    size_t count = count_events(feed);
    feed_read_window(feed, (struct time_range){TIME_MIN, TIME_MAX});
    require(count_events(feed) == count);
    feed_close(feed);
    return 0;
}
