/* Fetches of the event metrics. Records are copied out under the lock, and encoded outside it. */
#pragma once

#include "pmda/serve/clients.h"
#include "pmda/serve/reply.h"

void reply_with_events(struct reply *reply, struct client *client, enum stream_kind kind,
                       int domain, int64_t deadline);
