/* What `pmweave record` was asked to do. */
#pragma once

#include "client/feed/types/options.h"

#include <sys/types.h>

struct record_options {
    const char *output; /* an archive; with hosts, a directory */
    bool quiet, replaces, packed, always_runs, skips_processes;
    pid_t pid;                   /* of a running process that takes the place of a command, or 0 */
    size_t max_size;             /* of all archives together, or 0 */
    struct feed_options sources; /* without hosts, only the filter and the interval */
    struct string_list metrics;  /* beyond the usual */

    const char *const *command; /* up to a NULL; with hosts it may be empty */
    struct string_list logs, kernel_events, preloads;
};

static inline bool records_hosts(const struct record_options *options)
{
    return options->sources.hosts.count > 0;
}
