#include "client/import/recorder.h"

#include "client/archive/archive.h"
#include "client/archive/writer.h"
#include "client/base/files.h"
#include "client/feed/index/follower.h"
#include "metrics/catalog/catalog.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

/* PCP's own tools unpack a batch in quadratic time, and seek by the time of its record. */
#define BATCH_SIZE (128 * KIBIBYTE)
#define BATCH_PERIOD SECOND

static const char *const endings[] = {"0", "index", "meta"};

struct recorder {
    char *base, *scratch; /* the directory in which the archive grows */
    struct archive_writer *archive;
    struct index_follower *follower;
    struct batch_writer *batch;
    struct batch_header header;
    uint64_t count;
    int64_t batch_start;
};

bool recorder_name_is_free(const char *base, struct error *error)
{
    char **files = archive_list_files(base);
    bool is_free =
        !files[0] ||
        error_set(error, "%s exists; remove that archive or choose another name", files[0]);

    for (char **file = files; *file; file++)
        free(*file);
    free(files);
    return is_free;
}

static bool write_batch(struct recorder *recorder, struct error *error)
{
    recorder->header.resume.index = recorder->count;
    pmValueBlock *value = batch_finish(recorder->batch, &recorder->header);
    bool ok = archive_writer_put(recorder->archive, recorder->header.time, value, NULL, 0, error);

    free(value);
    follower_notify(recorder->follower, archive_writer_size(recorder->archive));
    recorder->header.sequence = recorder->count;
    return ok;
}

void recorder_abandon(struct recorder *recorder)
{
    struct error unused;

    if (recorder->archive)
        archive_writer_close(recorder->archive, &unused);
    if (recorder->follower)
        follower_finish(recorder->follower, UINT64_MAX, 0);
    directory_remove(recorder->scratch);
    batch_writer_free(recorder->batch);
    free(recorder->scratch);
    free(recorder->base);
    free(recorder);
}

struct recorder *recorder_open(const char *base, const char *host, int64_t start,
                               enum batch_format format, struct error *error)
{
    char *scratch = must_format("%s.XXXXXX", base);

    if (!mkdtemp(scratch)) {
        error_set(error, "cannot make %s: %s", base, strerror(errno));
        free(scratch);
        return NULL;
    }
    struct recorder *recorder = must_calloc(1, sizeof *recorder);
    char *growing = must_format("%s/new", scratch), *identity = must_format("%s %s", host, base);
    uint64_t stream = (text_hash(text_of(identity)) ^ (uint64_t)start) | 1;

    *recorder = (struct recorder){
        .base = must_strdup(base),
        .scratch = scratch,
        .archive = archive_writer_open(growing, host, "", start, WEAVE_DEFAULT_DOMAIN, error),
        .follower = follower_new(growing, WEAVE_DEFAULT_DOMAIN),
        .batch = batch_writer_new(format, WEAVE_DEFAULT_DOMAIN),
        .header = {.stream = stream, .resume.epoch = stream, .time = start},
        .batch_start = start,
    };
    free(growing);
    free(identity);
    /* An archive's first record is where PCP's tools take it to start. */
    if (recorder->archive && write_batch(recorder, error))
        return recorder;
    recorder_abandon(recorder);
    return NULL;
}

bool recorder_add(struct recorder *recorder, const struct event *event, struct error *error)
{
    int64_t end = wrapping_add(event->head.time, event->head.duration);
    bool is_due = batch_size(recorder->batch) >= BATCH_SIZE ||
                  wrapping_sub(end, recorder->batch_start) >= BATCH_PERIOD;

    if (is_due && recorder->count > recorder->header.sequence && !write_batch(recorder, error))
        return false;
    recorder->header.time = max_i64(recorder->header.time, end);
    if (recorder->count++ == recorder->header.sequence)
        recorder->batch_start = recorder->header.time;
    batch_write(recorder->batch, event, false);
    return true;
}

/* A file that has appeared meanwhile stays. Not every file system knows RENAME_NOREPLACE. */
static bool move_file(const char *from, const char *to)
{
    return renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0 ||
           (errno == EINVAL && link(from, to) == 0);
}

static bool publish(const struct recorder *recorder, struct error *error)
{
    char *targets[COUNT_OF(endings)] = {0};
    size_t moved = 0;
    bool ok = true;

    for (size_t i = 0; ok && i < COUNT_OF(endings); i++) {
        char *from = must_format("%s/new.%s", recorder->scratch, endings[i]);
        targets[i] = must_format("%s.%s", recorder->base, endings[i]);
        ok = move_file(from, targets[i]) ||
             error_set(error, "cannot make %s: %s", targets[i], strerror(errno));
        moved += ok;
        free(from);
    }
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (!ok && i < moved)
            unlink(targets[i]);
        free(targets[i]);
    }
    return ok;
}

/* An index that cannot be moved is made again when it is needed. */
static void publish_index(const struct recorder *recorder)
{
    char *from = must_format("%s/new" TIME_INDEX_ENDING, recorder->scratch);
    char *to = must_format("%s" TIME_INDEX_ENDING, recorder->base);

    rename(from, to);
    free(from);
    free(to);
}

bool recorder_commit(struct recorder *recorder, struct error *error)
{
    bool ok = write_batch(recorder, error);

    if (ok) {
        ok = archive_writer_close(recorder->archive, error);
        follower_finish(recorder->follower, recorder->count, ok ? UINT64_MAX : 0);
        recorder->archive = NULL;
        recorder->follower = NULL;
    }
    ok = ok && publish(recorder, error);
    if (ok)
        publish_index(recorder);
    recorder_abandon(recorder);
    return ok;
}
