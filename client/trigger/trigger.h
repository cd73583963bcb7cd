/* `pmweave record --trigger`: a flight recorder for live hosts. */
#pragma once

#include "client/trigger/options.h"

/* Returns the exit status. */
int trigger_run(const struct record_options *recording, const struct trigger_options *options);
