/* The two kinds of recording, and what they share. They print their own messages. */
#pragma once

#include "client/feed/feed.h"

struct recording {
    const char *output;
    bool quiet, replaces, packed;
    struct feed_options sources; /* the filter and the interval, and for hosts all the rest */
    struct string_list metrics;  /* beyond the usual */

    const char *const *command; /* up to a NULL */
    struct string_list logs, kernel_events, preloads;
};

/* These return the exit status. */
int record_command(const struct recording *recording);
int record_hosts(const struct recording *recording);

/* What is logged beside the events, where the host has it. */
extern const struct string_list record_counters;  /* CPU, memory, disk and network */
extern const struct string_list record_summaries; /* the agent's own, which change slowly */
