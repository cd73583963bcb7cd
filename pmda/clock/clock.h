/*
 * The agent's clock: it places the stamps of sources on the reference host's wall clock.
 * Probing registers itself as a source, and steers the clock from its own thread. Every function
 * here may be called from any thread, and none blocks.
 */
#pragma once

#include "pmda/clock/discipline.h"
#include "pmda/clock/gaps.h"

struct clock;

struct placed_time {
    int64_t time;
    struct clock_tag tag;
};

/* CLOCK_MONOTONIC_RAW, in ns. */
int64_t clock_raw_now(void);

/* The clock may keep what it needs across restarts in `state_directory`. */
struct clock *clock_new(const char *state_directory);
void clock_free(struct clock *clock);

/* These run for every event. The stamp may be old, or come from a hostile producer. */
struct placed_time clock_place_raw(struct clock *clock, int64_t raw);
struct placed_time clock_place_wall(struct clock *clock, int64_t wall);

/* Places the first of these raw stamps, and as many more as have its tag, where they are. Returns
 * how many: at least one. */
size_t clock_place_many(struct clock *clock, int64_t *times, size_t count, struct clock_tag *tag);

/* For events that were placed earlier, and are about to be sent. */
struct clock_gaps clock_gaps(struct clock *clock);

/* The rest is for the clock's own source, on its thread. */

/* A random number that the state directory keeps for good. */
uint64_t clock_identity(const struct clock *clock);

/* See discipline_recall(). */
bool clock_recall(struct clock *clock, const struct clock_line *to_local,
                  struct host_status *status);

/* See discipline_steer(); returns the discipline as it is afterwards. `wall_error` is applied to
 * the readings that clock_place_wall() is given from now on. */
struct discipline clock_steer(struct clock *clock, const struct clock_line *to_local,
                              const struct clock_line *wall_error, const struct host_status *status,
                              bool stepped);
