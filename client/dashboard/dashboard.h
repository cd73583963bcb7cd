/* Runs the dashboard, for `pmweave` itself and for subcommands that end in it. Main thread only. */
#pragma once

#include "client/dashboard/options.h"

/*
 * Returns an exit status, having printed the cause of a failure. It also returns, with the
 * terminal and the signal handlers as they were, on SIGINT, SIGTERM or SIGHUP, or a lost terminal.
 */
int dashboard_run(const struct dashboard_options *options);
