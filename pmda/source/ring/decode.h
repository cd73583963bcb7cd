/* Reads the records of one chunk, whatever its bytes are. Free of I/O. */
#pragma once

#include "metrics/batch/bundle.h"
#include "pmda/ring/format.h"

/* What a chunk's definition says. */
struct parsed_definition {
    size_t offset; /* of its record, + 1; 0 for none */
    bool is_parsed, has_format, has_only_integers;
    uint8_t source, field_count;
    uint64_t hidden; /* a bit for each field whose key comes again */
    struct text name, format;
    const char *keys;
    uint64_t unsigned_ones; /* a bit for each field */
    struct buffer integers; /* with `has_only_integers`: the fields of its last record */
};

enum {
    REPEATS_MAX = 256 /* at one go */
};

/* Set the first two members and zero the rest; free with decoder_free(). */
struct chunk_decoder {
    uint64_t tsc_period; /* ns a tick, times 2^32 */
    bool wants_wall;     /* times on the wall clock, instead of raw */

    const char *data;
    size_t position, size;
    size_t last; /* where the record that was given last starts */
    struct ring_anchor anchor;
    struct ring_context context;
    struct event_head blank; /* a point in that context; copying it is faster than clearing one */
    struct parsed_definition definitions[RING_DEFINITIONS];
    struct buffer fields, message;
    int64_t times[REPEATS_MAX];
};

struct decoded_record {
    enum ring_kind kind;
    int64_t written;    /* when the record was, whatever time it gives */
    struct event event; /* all but its uid; an end has only id, time, status and fields */
    uint32_t flags;     /* enum ring_span_flag */
    double value;       /* of a gauge */
};

enum decode_result {
    DECODE_RECORD,
    DECODE_END,
    DECODE_DAMAGED
};

/* Gets ready to read `data`, which must not change meanwhile, from `position` on. */
void decoder_start(struct chunk_decoder *decoder, const char *data, size_t size, size_t position);

/* The record is valid until the next call. `position` is then just past it. */
enum decode_result decoder_next(struct chunk_decoder *decoder, struct decoded_record *record);

/* The records that come next and repeat the last, which was a point with a raw time. `shift` is
 * added to their times. None of them is read until decoder_pass_over(). */
struct repeated_points decoder_find_repeats(struct chunk_decoder *decoder, int64_t shift);
/* Returns when the last of those `count` was written. */
int64_t decoder_pass_over(struct chunk_decoder *decoder, const struct repeated_points *repeats,
                          size_t count);

void decoder_free(struct chunk_decoder *decoder);
