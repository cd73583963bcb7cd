/*
 * Inherited perf events of one kind, with a buffer for each CPU, read in order of time.
 * One thread at a time. Reading is from memory, and never blocks.
 */
#pragma once

#include "metrics/util/array.h"
#include "metrics/util/merge.h"
#include "metrics/util/text.h"

#include <linux/perf_event.h>

/* Set `buffer_size`, and the rest to zero. */
struct perf_reader {
    size_t buffer_size; /* a power of two; halved, down to 128 KiB, if the user may not lock it */
    bool was_full;      /* a buffer had no room even for a record that is no sample */
    size_t sample_time_offset;
    ARRAY_OF(struct perf_cpu_buffer) buffers;
    ARRAY_OF(struct perf_open_event) events;
    struct merge merge;
    struct buffer wrapped;
};

/* Follows one thread, and all that it starts from now on, in user mode. Of what precedes the time
 * in a sample, `attributes` may ask only for PERF_SAMPLE_TID. A buffer that is half full makes
 * `epoll` readable, unless that is -1. False, with errno, if the kernel refuses; EMFILE if
 * too many are followed. `group` is for perf_reader_forget(). */
bool perf_reader_follow(struct perf_reader *reader, struct perf_event_attr attributes, int32_t tid,
                        int32_t group, int epoll);
void perf_reader_forget(struct perf_reader *reader, int32_t group);

/* Whether a buffer is a quarter full. The thread that follows may ask while another reads. */
bool perf_reader_is_filling(const struct perf_reader *reader);

/* Gives the records up to `until`, on CLOCK_MONOTONIC_RAW. Each is valid during its call. */
void perf_reader_read(struct perf_reader *reader, int64_t until,
                      void (*take)(void *context, const void *record, int64_t time), void *context);

/* Leaves it all zeros. */
void perf_reader_close(struct perf_reader *reader);
