/*
 * Viewers take a track to be a call stack, and cut or drop a span that crosses another. So each
 * thread, kernel lane and log has a track, and further ones for its spans that do not nest.
 */
#pragma once

#include "metrics/event/event.h"
#include "metrics/util/table.h"

/* All zeros has none. */
struct export_tracks {
    struct table stacks; /* of struct span_stacks, by host and label */
    uint32_t count;
    struct buffer key;
};

struct export_track {
    uint32_t number; /* 0, 1, 2... */
    /* Only where the track is new, and until the next call: */
    struct text name;
    bool is_thread;
};

/* Events come in order of time. */
struct export_track export_tracks_place(struct export_tracks *tracks, size_t host,
                                        const struct event *event);
/* The same among the events of one `group`, which is not empty, whatever their threads. */
struct export_track export_tracks_place_in(struct export_tracks *tracks, struct text group,
                                           const struct event *event);
void export_tracks_free(struct export_tracks *tracks);
