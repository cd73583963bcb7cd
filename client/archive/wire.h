/* The bytes of a PCP archive, as LOGARCHIVE(5) lays them out. Pure functions, for any thread. */
#pragma once

#include "metrics/util/text.h"

#include <arpa/inet.h>
#include <pcp/pmapi.h>

enum {
    WORD = 4,
    FRAME_SIZE = 2 * WORD, /* a record has its length before and after it */
    LABEL_NAME_SIZE = 256,
    LABEL_V2_SIZE = FRAME_SIZE + 124,
    LABEL_V3_SIZE = FRAME_SIZE + 32 + 3 * LABEL_NAME_SIZE,
    /* A value's offset counts from three words before the payload, where a PDU has its header. */
    VALUE_OFFSET_BASE = 3,
    VOLUME_META = -1,
    VOLUME_INDEX = -2,
};

/* The kinds of record in a .meta file. */
enum {
    TAG_DESC = 1,
    TAG_INDOM_V2,
    TAG_LABELS_V2,
    TAG_TEXT,
    TAG_INDOM,
    TAG_INDOM_DELTA,
    TAG_LABELS,
};

struct archive_label {
    int version; /* 2 or 3 */
    size_t size; /* in the file */
    int64_t start;
    char host[LABEL_NAME_SIZE], zone[LABEL_NAME_SIZE];
};

static inline uint32_t wire_word(const char *bytes)
{
    uint32_t word;

    memcpy(&word, bytes, sizeof word);
    return ntohl(word);
}

static inline size_t wire_padded(size_t size)
{
    return (size + WORD - 1) & ~(size_t)(WORD - 1);
}

static inline size_t wire_time_size(int version)
{
    return version == 2 ? 2 * WORD : 3 * WORD;
}

/* -1 if the bytes are no time. */
int64_t wire_time(const char *bytes, int version);

/* False unless `bytes` begin with a whole label. */
bool wire_read_label(struct text bytes, struct archive_label *label);

/* These write version 3. */
void wire_add_word(struct buffer *buffer, uint32_t word);
void wire_add_time(struct buffer *buffer, int64_t time);
void wire_add_label(struct buffer *buffer, const struct archive_label *label, int volume);

/*
 * Converts the value at `block`, which is aligned to a word and has `room` bytes, in place.
 * False if it does not fit. Of a damaged event array the intact records are converted, and
 * `*is_torn` is set.
 */
bool wire_swap_value(char *block, size_t room, bool to_host, bool *is_torn);
