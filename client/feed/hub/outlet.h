/*
 * The outlet: where a host's thread puts what it has read. Times are put on the axis, what is
 * outside the window or fails the filter is left out, and the rest goes to the hub in chunks.
 */
#pragma once

#include "client/feed/clock/correction.h"
#include "client/feed/hub/hub.h"
#include "metrics/util/table.h"

/* A time as its host's agent gave it. */
struct stamp {
    int64_t time;
    struct clock_tag tag;
};

struct outlet {
    struct hub *hub;
    size_t host;
    struct orders orders;
    struct feed_host status;  /* goes with every chunk */
    struct correction probes; /* for the thread to add to */
    struct time_range extent; /* of all that was put, wanted or not; the thread may reset it */

    struct offline_correction offline;
    struct filter *filter;
    struct chunk *chunk;
    int64_t status_time;
    struct table notices; /* those that were given */
};

/* The caller goes on to fill in status.range, and status.live if so. */
void outlet_init(struct outlet *outlet, struct hub *hub, size_t host, const char *source,
                 const char *name, const char *zone);
void outlet_free(struct outlet *outlet);

/* Returns whether times are now placed differently. */
bool outlet_take_orders(struct outlet *outlet);
/* Whether reading a file should stop, because the feed is closed or there are new orders. */
bool outlet_is_recalled(const struct outlet *outlet);

/* Puts `stamp` on the axis. */
struct stamp outlet_place(struct outlet *outlet, struct stamp stamp);

/* Whether a finished event with this head lies in the window. One that does not has counted for
 * `extent`, and need not be put. */
bool outlet_wants(struct outlet *outlet, const struct event_head *head);

/* These two change the time and the tag that they are given. */
void outlet_put_event(struct outlet *outlet, struct event *event);
void outlet_put_sample(struct outlet *outlet, struct sample *sample);
void outlet_put_probes(struct outlet *outlet, const struct probe_burst *burst);
/* The host's name goes before the message, unless that is of damage and so names a file. A notice
 * is given once for each set of orders. */
void outlet_notice(struct outlet *outlet, enum notice_kind kind, const char *subject,
                   const char *format, ...) PRINTF_LIKE(4);

/* The host has been read up to `stamp`. */
void outlet_advance(struct outlet *outlet, struct stamp stamp);
/* `now` is a live host's present. */
void outlet_set_now(struct outlet *outlet, struct stamp now, int64_t local);
/* A change is passed on at once. `problem` is NULL for a state that is well. */
void outlet_set_state(struct outlet *outlet, enum host_state state, const struct error *problem);
/* For the status: a printable copy that lasts as long as the feed, or `old` if that is equal. */
const char *outlet_keep_name(struct outlet *outlet, const char *old, const char *name);

void outlet_flush(struct outlet *outlet);
/* The host has no more. A state that is well becomes HOST_ENDED. */
void outlet_end(struct outlet *outlet);
