/* What a trace.dat says of its clocks, its losses and its host. libtracecmd reads the same options,
 * but keeps most of them to itself. No I/O. */
#pragma once

#include "metrics/util/array.h"
#include "metrics/util/text.h"

struct dat_buffer {
    struct text name, clock; /* each may be empty */
    uint32_t page_size;
    uint64_t offset;
};

/* The kernel's counts for one CPU of one buffer. */
struct dat_statistics {
    struct text buffer;
    int cpu;
    int64_t overwritten;
    int64_t dropped; /* for which no page has a mark */
};

/* Its texts point into the file. */
struct dat_header {
    ARRAY_OF(struct dat_buffer) buffers; /* the top one is first */
    ARRAY_OF(struct dat_statistics) statistics;
    struct text uname;
    int64_t date, offset; /* in ns; the library adds both to every stamp */
    bool has_tsc_rate;    /* the library turns every stamp into ns */
    uint64_t id, peer;    /* of this trace, and of the one whose clock it was put on; or 0 */
    bool is_interpolated; /* between its offsets to the peer */
};

/* Reads as far as the file is intact. */
struct dat_header dat_header_read(struct text file);
void dat_header_free(struct dat_header *header);

/* The top buffer, unless another has that name. */
const struct dat_buffer *dat_header_buffer(const struct dat_header *header, struct text name);
