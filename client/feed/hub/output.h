/*
 * Where a host's thread puts what it has read. Times are put on the axis, what is
 * outside the window or fails the filter is left out, and the rest goes to the hub in chunks.
 */
#pragma once

#include "client/feed/clock/agent_clock.h"
#include "client/feed/clock/correction.h"
#include "client/feed/fold/folder.h"
#include "client/feed/hub/hub.h"
#include "metrics/util/table.h"

struct host_output {
    struct hub *hub;
    size_t host;
    struct read_request request;
    struct feed_host status;  /* goes with every chunk */
    struct correction probes; /* for the thread to add to */

    struct offline_correction offline;
    struct filter *filter;
    struct folder *folder; /* NULL unless a summary is asked for */
    struct item_chunk *chunk;
    int64_t status_time;
    struct table notices; /* those that were given */
};

/* The caller goes on to fill in status.range, and status.live if so. */
void output_init(struct host_output *output, struct hub *hub, size_t host, const char *source,
                 const char *name, const char *zone);
void output_free(struct host_output *output);

/* Returns whether times are now placed differently. */
bool output_take_request(struct host_output *output);
/* Whether reading a file should stop, because the feed is closed or there is a new request. */
bool output_is_cancelled(const struct host_output *output);

/* Puts `stamp` on the axis. */
struct stamp output_place(struct host_output *output, struct stamp stamp);

/* Whether a finished event with this head lies in the window. */
bool output_wants(struct host_output *output, const struct event_head *head);

/* These two change the time and the tag that they are given. */
void output_put_event(struct host_output *output, struct event *event);
void output_put_sample(struct host_output *output, struct sample *sample);
/* A fold of more than one event is only for a summary without a filter. */
void output_put_fold(struct host_output *output, struct fold fold);
void output_put_probes(struct host_output *output, const struct probe_burst *burst);
/* The host's name goes before the message, unless that is of damage and so names a file. A notice
 * is given once for each request. */
void output_notice(struct host_output *output, enum notice_kind kind, const char *subject,
                   const char *format, ...) PRINTF_LIKE(4);

/* Gives a notice if the values that made `after` of `before` tell of a step of a clock. */
void output_tell_of_step(struct host_output *output, const struct agent_clock *before,
                         const struct agent_clock *after);

/* The host has been read up to `stamp`. */
void output_advance(struct host_output *output, struct stamp stamp);
/* `now` is a live host's present. */
void output_set_now(struct host_output *output, struct stamp now, int64_t local);
/* A change is passed on at once. `problem` is NULL for a state that is well. */
void output_set_state(struct host_output *output, enum host_state state,
                      const struct error *problem);
/* For the status: a printable copy that lasts as long as the feed, or `old` if that is equal. */
const char *output_keep_name(struct host_output *output, const char *old, const char *name);

void output_flush(struct host_output *output);
/* The host has no more. A state that is well becomes HOST_ENDED. */
void output_end(struct host_output *output);
