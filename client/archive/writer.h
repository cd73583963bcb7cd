/*
 * Writes a standard PCP archive of version 3, for its owner alone. libpcp_import cannot: it
 * refuses event records. One thread at a time.
 *
 * Each record is in the file when the call returns. A record that cannot be written leaves no
 * trace, and neither do the descriptions that were given since the record before.
 */
#pragma once

#include "metrics/util/text.h"

#include <pcp/pmapi.h>

struct archive_writer;

/* `zone` is a value for TZ, and `domain` that of the weave metrics. It never replaces a file. */
struct archive_writer *archive_writer_open(const char *base, const char *host, const char *zone,
                                           int64_t start, int domain, struct error *error);
/* Frees the writer. An archive should have a record by then. */
bool archive_writer_close(struct archive_writer *writer, struct error *error);

/* Whether the files that it has open have been neither removed nor renamed. */
bool archive_writer_is_in_place(const struct archive_writer *writer);

/* Of the records that it has written. */
uint64_t archive_writer_size(const struct archive_writer *writer);

/* A new writer has none. */
struct archive_limits {
    off_t volume_size; /* or 0 */
    /* Unless NULL, it is asked before the files grow by `bytes`. */
    bool (*allow)(void *context, size_t bytes, struct error *error);
    void *context;
};

void archive_writer_limit(struct archive_writer *writer, struct archive_limits limits);

/* Once for each metric, before its first value. The texts may be NULL. */
void archive_writer_describe(struct archive_writer *writer, const pmDesc *desc, const char *name,
                             const char *summary, const char *description);

/* Describes weave.events now, and not with its first batch. */
void archive_writer_describe_events(struct archive_writer *writer);

struct archive_instance {
    int number;
    char *name;
};

/* Each instance once, before its first value. The array is sorted. */
void archive_writer_add_instances(struct archive_writer *writer, pmInDom indom, int64_t time,
                                  struct archive_instance *instances, size_t count);

/*
 * Adds a record; its time is raised, if need be, to that of the one before. `batch`, which is from
 * batch_finish() or NULL, becomes the value of weave.events or weave.packed["all"], and needs no
 * describing. With no batch and no sets the record is a mark.
 */
bool archive_writer_put(struct archive_writer *writer, int64_t time, const pmValueBlock *batch,
                        const pmValueSet *const *sets, size_t count, struct error *error);
