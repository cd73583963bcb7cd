/* Reads one foreign trace, on a thread of its own, once for each window. */
#pragma once

#include "client/feed/hub/hub.h"
#include "client/feed/file/stored.h"

/* Takes over `stored`, fills in `status` and starts the thread, which waits for a request. */
void foreign_start(struct hub *hub, size_t host, const struct stored *stored,
                   struct feed_host *status);
