/* The stock pmlogger that records a private host. The host's context must be current. */
#pragma once

#include "client/archive/archive.h"
#include "client/host/host.h"
#include "client/record/record.h"

/* The subscription that weave.conf must have, unless the events are weave.events itself. */
#define LOGGER_SUBSCRIPTION "all"
bool logger_needs_subscription(const struct recording *recording);

struct logger {
    pid_t pid; /* 0 once it has ended */
    const struct private_host *host;
    char *data_file;
    pmID events;
};

/* Returns once the first events and counters are in the archive. */
bool logger_start(struct logger *logger, const struct private_host *host,
                  const struct recording *recording, struct error *error);

/* Logs every event that the agent has now, and the counters once more. */
bool logger_catch_up(struct logger *logger, struct error *error);

/* Also after a failure. */
void logger_stop(struct logger *logger);
