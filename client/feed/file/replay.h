/*
 * Reads one host's archives, on a thread of its own, once for each window.
 *
 * A record may hold a span that began long before it, or a log line of any age, so only reading
 * tells which records a window needs. The first reading notes the times that each stretch of
 * records covers, and later ones skip the stretches that lie outside their window.
 */
#pragma once

#include "client/feed/hub/hub.h"
#include "client/feed/file/stored.h"

/* Takes over `stored`, fills in `status` and starts the thread, which waits for orders. */
void replay_start(struct hub *hub, size_t host, const struct stored *stored, bool raw,
                  struct feed_host *status);
