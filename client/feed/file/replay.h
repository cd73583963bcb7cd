/*
 * Reads one host's archives, on a thread of its own, once for each window.
 *
 * The archive's index has the times of fetches, but a record may hold a span that began long
 * before it, one that never ends, or a log line of any date. So the first reading looks at the time
 * of every event, and notes what each segment of records covers; later ones skip the segments that
 * lie outside their window.
 */
#pragma once

#include "client/feed/hub/hub.h"
#include "client/feed/file/stored.h"

/* Takes over `stored`, fills in `status` and starts the thread, which waits for a request. */
void replay_start(struct hub *hub, size_t host, const struct stored *stored, bool raw,
                  struct feed_host *status);
