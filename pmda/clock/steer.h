/* What the clock's own source may do to it, from the source's thread. */
#pragma once

#include "pmda/clock/clock.h"
#include "pmda/clock/discipline.h"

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
