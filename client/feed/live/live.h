/* Follows one live host, on a thread of its own, through lost connections and restarts. */
#pragma once

#include "client/feed/hub/hub.h"

/* Fills in `status` as it is before the host answers, and starts the thread. */
void live_start(struct hub *hub, size_t host, const char *address, struct feed_host *status);
