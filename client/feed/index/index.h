/*
 * An archive's index by time, as a file: beside the archive or in the cache. Blobs are only ever
 * added to it. Its header is written last, and points to the root, which says what is covered.
 * One thread at a time.
 */
#pragma once

#include "client/feed/clock/first_clock.h"
#include "client/feed/index/node.h"

enum index_flags {
    INDEX_REACHED_END = 1 << 0,
    INDEX_IS_FINAL = 1 << 1, /* nor was the archive then growing, or lacking volumes */
    INDEX_HAS_OLD_UNTIL = 1 << 2,
    INDEX_OVERRULES = 1 << 3, /* the one beside the archive is damaged */
};

struct index_head {
    struct archive_label label;
    struct archive_position end; /* of what is covered */
    uint64_t tail_hash;          /* of the bytes before that */
    int64_t end_time;
    int64_t old_until; /* a span that began by then may be running in an earlier archive */
    struct first_clock first;
    int32_t domain;
    uint32_t flags;
};

struct indexed_volume {
    int32_t number, is_compressed;
    struct file_identity file;
    int64_t size;
};

struct index_root {
    struct index_head head;
    ARRAY_OF(struct indexed_volume) volumes;
    node_list trees;
};

struct archive_index {
    struct index_root root;
    bool is_whole; /* the archive has no more than this covers */

    int file; /* or -1: it is in `memory` */
    struct buffer memory;
    uint64_t size;
    int64_t modified;
    bool is_cached, has_failed;
    struct buffer bytes, plain;
    struct ZSTD_CCtx_s *compressor;
    struct ZSTD_DCtx_s *decompressor;
};

/* For an archive from archive_list(): fills in the rest without opening any of its files, if it is
 * finished and has not changed since it was indexed. */
bool index_recall(struct archive *archive);

/* The one that covers most of the archive as it is now, or NULL. */
struct archive_index *index_open(const struct archive *archive);
void index_close(struct archive_index *index);

/* Takes one from index_open() or NULL, and gives one that covers the same and can be added to: in
 * the cache, or else in memory. NULL if somebody else is adding to it. */
struct archive_index *index_open_to_extend(struct archive_index *index,
                                           const struct archive *archive, int domain);
/* The same for the one beside the archive, which only its writer may use. */
struct archive_index *index_open_beside(const struct archive *archive, int domain);
/* Has the next index_open() give one that covers nothing. */
void index_discard(const struct archive *archive, int domain);

/* The bytes last until the next call. False for damage. */
bool index_read(struct archive_index *index, struct index_blob blob, struct text *bytes);
/* They are to be cleared on failure too. */
bool index_read_details(struct archive_index *index, const struct index_node *node,
                        struct node_details *details);

/* After a failure, nothing more is written. */
struct index_blob index_add(struct archive_index *index, struct text bytes);
/* Makes the root, and all that it points to, known to readers. */
void index_commit(struct archive_index *index, const struct archive *archive, bool has_reached_end);

void index_root_encode(struct buffer *to, const struct index_root *root);
/* It is to be freed on failure too. */
bool index_root_decode(struct text from, struct index_root *root);
void index_root_free(struct index_root *root);
