/* Reads the per-CPU buffers of some instances as one stream, in order of time. For one thread. */
#pragma once

#include "metrics/util/text.h"

struct kernel_reader;
struct tracefs_instance;

enum {
    EVENT_ID_COUNT = 1 << 16
};

/* Times are CLOCK_MONOTONIC_RAW as the agent sees it. */
struct raw_record {
    const void *data;
    size_t size;
    int64_t time;
    int cpu;
    uint16_t id;
    bool follows_loss;
};

struct reader_client {
    void (*take)(void *context, const struct raw_record *record);
    /* `tag` is as given to reader_add(). A count of 0 means that an earlier call included them. */
    void (*lose)(void *context, int tag, int64_t count, int64_t from, int64_t until);
    void *context;
    /* Records with such ids are only counted, which needs no order and is several times faster. */
    bool only_counted[EVENT_ID_COUNT];
    uint64_t counts[EVENT_ID_COUNT];
    uint64_t records; /* of all kinds */
};

/* `client` must outlive it. */
struct kernel_reader *reader_new(struct reader_client *client);
void reader_free(struct kernel_reader *reader);

/* Of records with the same time, those with the lower `tag` come first. On failure nothing of
 * the instance is kept. */
bool reader_add(struct kernel_reader *reader, struct tracefs_instance *instance, int tag,
                struct error *error);

/* Hands over what was written up to `horizon`. False if `deadline` came first. */
bool reader_drain(struct kernel_reader *reader, int64_t horizon, int64_t deadline);
