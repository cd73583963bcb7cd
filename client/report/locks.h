/* `pmweave report --locks`: holds, waits and contention by resource, and holds that clash. */
#pragma once

#include "client/feed/feed.h"

/* Opens the feed, reads it to its end, prints the report and returns the exit status. Live hosts
 * give their history, unless `sources` has an end. For the main thread. */
int report_locks(const struct feed_options *sources, bool as_json);
