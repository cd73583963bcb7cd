/*
 * Reads one host's archives, on a thread of its own, once for each window.
 *
 * PCP's index has the times of fetches, but a record may hold a span that began long before it, one
 * that never ends, or a log line of any date. So an archive is read whole until it has an index of
 * ours, which its first reading makes.
 */
#pragma once

#include "client/feed/hub/hub.h"
#include "client/feed/file/stored.h"

struct replay;

/* Takes over `stored`, fills in `status` and starts the thread, which waits for a request. What is
 * returned lasts until the hub is closed. */
const struct replay *replay_start(struct hub *hub, size_t host, const struct stored *stored,
                                  bool raw, struct feed_host *status);

/* Any thread. As feed_estimate_events(), for a host whose archives begin at `start` on the axis. */
int64_t replay_estimate(const struct replay *replay, int64_t start, struct time_range range);
