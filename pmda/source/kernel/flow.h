/*
 * The way from the kernel's buffers to the output: decoding, pairing, the filter and counting.
 * For the source's thread.
 */
#pragma once

#include "metrics/pairing/tasks.h"
#include "metrics/tracepoint/tracepoint.h"
#include "pmda/source/kernel/output.h"
#include "pmda/source/kernel/plan.h"
#include "pmda/source/kernel/reader.h"

/* A session has up to one instance for each. */
enum instance_role {
    /* Events that only keep track of threads: their overruns are no loss of anything asked for. */
    INSTANCE_TASKS,
    INSTANCE_MAIN,
    /* Events that end the spans of followed threads while some other thread is running. */
    INSTANCE_ANYWHERE,
    INSTANCE_COUNT
};

/* What becomes of one kind of record. */
struct treatment {
    enum use use;
    uint64_t rules;
    enum instance_role role;
    bool needs_filter, tracks_tasks;
    bool may_be_foreign; /* the kernel does not limit it to the followed threads */
};

/* One kind of record. */
struct kernel_channel {
    struct kernel_channel *next;
    struct tep_handle *format;
    struct tracepoint *tracepoint;
    char *name;
    char *event; /* the kernel's SYSTEM/EVENT */
    uint16_t id;
    bool enabled, is_filtered;
    struct treatment treatment;

    /* The kernel takes 60 ms to switch off an event of uprobes, however many sites it has. So many
     * of them are enabled through one event, a bundle, whose records say whose they are. */
    struct kernel_channel *bundle;
    ARRAY_OF(struct kernel_channel *) members;
    size_t member_offset; /* of the last field */
};

struct flow {
    struct kernel_reader *reader;
    struct tasks *tasks;
    struct pairing *pairing;
    struct kernel_channel *channels;
    bool has_lost; /* set here, for the caller to clear */

    /* Private. */
    struct output *output;
    struct filter *filter;
    struct text host;
    unsigned show;
    struct buffer fields;
    size_t running;
    int64_t horizon, noted;
    struct kernel_channel *by_id[EVENT_ID_COUNT];
    struct reader_client client;
};

/* All three must outlive it. */
struct flow *flow_new(struct output *output, const struct kernel_settings *settings,
                      const char *host);
/* Ends open spans as unfinished. */
void flow_free(struct flow *flow);

/* The channel for that event, which is made if need be; NULL if its format cannot be read. */
struct kernel_channel *flow_channel(struct flow *flow, const char *name, const char *event);
void flow_treat(struct flow *flow, struct kernel_channel *channel,
                const struct treatment *treatment);
/* Frees the channels that are not enabled: a module's events get new ids each time it is loaded. */
void flow_drop_disabled(struct flow *flow);

/* Reports that an unknown number of records are missing between `since` and now. */
void flow_lose(struct flow *flow, int64_t since);

/* Moves what has happened until now into the sink. False if there was no time for all of it. */
bool flow_drain(struct flow *flow, bool flush, int64_t timeout);
