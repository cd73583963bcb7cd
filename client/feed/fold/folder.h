/*
 * Folds short events: those of one kind that end in one stretch of time become a struct fold.
 * Losses, running spans and spans longer than a stretch stay as they are, as folds of one.
 * Stretches are aligned, and 2^shift ns long. For one thread.
 */
#pragma once

#include "client/feed/types/item.h"
#include "metrics/event/outcome.h"

enum {
    FOLD_SHIFT_MAX = 62
};

struct folder;

/* With a `ratio` other than 0, the stretches double whenever there is more than about one fold for
 * that many things added, beside two of each kind. */
struct folder *folder_new(unsigned shift, size_t ratio);
void folder_free(struct folder *folder);

/* Events whose `apart` differs are of different kinds. */
void folder_add_event(struct folder *folder, const struct event *event, uint64_t apart);
/* It must come from stretches that are no longer than this folder's. */
void folder_add_fold(struct folder *folder, const struct fold *fold);

unsigned folder_shift(const struct folder *folder);
size_t folder_count(const struct folder *folder);
size_t folder_bytes(const struct folder *folder);
/* In the order in which they were begun. The text lasts until the folder next changes. */
struct fold folder_get(const struct folder *folder, size_t index);
void folder_clear(struct folder *folder, unsigned shift);

static inline struct time_range fold_extent_of(const struct event_head *head)
{
    int64_t end;

    if (__builtin_add_overflow(head->time, max_i64(head->duration, 0), &end))
        end = TIME_MAX;
    return (struct time_range){head->time, end};
}

static inline struct fold_sums fold_sums_of(const struct event *event)
{
    return (struct fold_sums){fold_extent_of(&event->head), 1, max_i64(event->head.duration, 0),
                              MIXED_NOTHING, event_has_failed(event)};
}

/* The longest stretches that are no longer than `resolution`. */
static inline unsigned fold_shift_for(int64_t resolution)
{
    return 63 - (unsigned)__builtin_clzll((uint64_t)max_i64(resolution, 1));
}
