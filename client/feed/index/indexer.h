/* Extends an index with the records that follow what it covers. One thread at a time. */
#pragma once

#include "client/feed/index/index.h"

enum {
    LEAF_SIZE = 256 * 1024 /* bytes of records */
};

struct indexer;

struct indexer *indexer_new(void);
void indexer_free(struct indexer *indexer);

/* Both must last until indexer_finish(). False if the index is damaged. */
bool indexer_start(struct indexer *indexer, struct archive_index *index,
                   const struct archive *archive);
/* Commits the index. The indexer may then be started again, on the same archive. */
void indexer_finish(struct indexer *indexer, bool has_reached_end);

/* For each record, in this order. The tap is to be shown all the record's batches. */
const struct batch_tap *indexer_begin_record(struct indexer *indexer,
                                             const struct archive_record *record);
void indexer_end_record(struct indexer *indexer, const struct archive_record *record,
                        struct archive_position next);
/* In place of a record. */
void indexer_add_gap(struct indexer *indexer, struct archive_position next);

/* Does all that for a record that nobody else reads. */
void indexer_read_record(struct indexer *indexer, const struct archive_record *record,
                         struct archive_position next);
