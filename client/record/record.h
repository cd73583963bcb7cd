/* Records a command on a private host, or live hosts, into archives. It prints its own messages. */
#pragma once

#include "client/record/options.h"

/* Returns the exit status. */
int record_run(const struct record_options *options);
