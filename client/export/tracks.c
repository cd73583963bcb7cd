#include "client/export/tracks.h"

#include <stdlib.h>

static bool try_track(struct track *track, struct time_range span)
{
    if (span.start < track->latest_start)
        return false;
    while (track->depth > 0 && track->stack[track->depth - 1].end <= span.start)
        track->depth--;
    /* Of two that start together, the inner one may have come first. */
    size_t at = track->depth;
    while (at > 0 && track->stack[at - 1].start == span.start &&
           track->stack[at - 1].end < span.end)
        at--;
    track->latest_start = span.start;
    if (at > 0 && track->stack[at - 1].end < span.end)
        return false;
    if (track->depth == track->capacity) {
        track->capacity = 2 * track->capacity + 1;
        track->stack = must_realloc(track->stack, track->capacity, sizeof span);
    }
    memmove(track->stack + at + 1, track->stack + at, (track->depth++ - at) * sizeof span);
    track->stack[at] = span;
    return true;
}

static struct track *track_at(struct tracks *tracks, size_t index)
{
    if (index == tracks->count) {
        tracks->items = must_realloc(tracks->items, ++tracks->count, sizeof *tracks->items);
        tracks->items[index] = (struct track){.latest_start = TIME_MIN};
    }
    return &tracks->items[index];
}

struct track *tracks_place(struct tracks *tracks, int64_t start, int64_t end)
{
    size_t index = 0;

    while (!try_track(track_at(tracks, index), (struct time_range){start, end}))
        index++;
    return &tracks->items[index];
}

struct track *tracks_first(struct tracks *tracks)
{
    return track_at(tracks, 0);
}

void tracks_free(struct tracks *tracks)
{
    for (size_t i = 0; i < tracks->count; i++)
        free(tracks->items[i].stack);
    free(tracks->items);
    *tracks = (struct tracks){0};
}
