/*
 * The private host that traces a recorded command, in a scratch directory. For the main thread,
 * with whose end its processes end.
 */
#pragma once

#include "client/host/host.h"
#include "client/record/options.h"

/* All zeros has nothing to stop. */
struct command_host {
    char *scratch, *rings;
    struct private_host host;
    struct buffer config;
    int64_t lost_since, restart_delay, quiet_since;
    bool has_told_of_removal, has_told_of_failure;
};

/* Makes the directories. */
bool command_host_prepare(struct command_host *own, struct error *error);
/* Returns once all that the command may do is being traced. */
bool command_host_start(struct command_host *own, const struct record_options *options,
                        pid_t command, struct error *error);

/* Call it several times a second. It makes again what has been removed or has died, and says so.
 * `is_lost` while the host gives no events. Returns false once restarts keep failing. */
bool command_host_repair(struct command_host *own, bool is_lost);

/* Also after a failure. It leaves no file behind. */
void command_host_stop(struct command_host *own);
