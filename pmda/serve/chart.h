/* Fetches of weave.chart: one subscription, dealt out to the lanes. */
#pragma once

#include "pmda/serve/clients.h"
#include "pmda/serve/reply.h"

void reply_with_chart(struct reply *reply, struct client *client, int domain, int64_t deadline);

void chart_list_lanes(instance_visitor *visit, void *context);
