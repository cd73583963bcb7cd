/*
 * Reads the records of an archive's data volumes. One thread at a time.
 *
 * libpcp serves the metadata, but not the records: it converts event arrays without checking
 * their bounds, stops at the first damage, and silently skips records after a clock is set back.
 */
#pragma once

#include "client/archive/volumes.h"

/* As a pmResult. One without values is a mark: the logger was away. */
struct archive_record {
    int64_t time;
    pmValueSet *const *sets;
    size_t count;
    bool is_torn; /* it has a damaged event array, on which libpcp would crash */
};

struct archive_reader;

/* The archive must outlive it. */
struct archive_reader *archive_reader_new(const struct archive *archive);
void archive_reader_free(struct archive_reader *reader);

/* 1: a record, valid until the next call. 0: the end. -1: damage was passed over; read on. */
int archive_reader_next(struct archive_reader *reader, struct archive_record *record,
                        struct error *error);

/* Of the next record. */
struct archive_position archive_reader_tell(const struct archive_reader *reader);
void archive_reader_seek(struct archive_reader *reader, struct archive_position position);

/* The bytes of all volumes before `position`, and from it on. */
off_t archive_bytes_before(const struct archive *archive, struct archive_position position);
off_t archive_bytes_after(const struct archive *archive, struct archive_position position);
