/*
 * The instance names by which a client asks weave.filtered or weave.packed for a stream:
 *
 *   ?FILTER               what passes FILTER, from the first fetch on
 *   @recent?FILTER        the same, from the oldest event in the agent's history
 *   @since=NS?FILTER      as @recent, after a report of loss if the history has dropped records
 *                         that came at or after NS, a time on the agent's corrected clock
 *   @EPOCH.INDEX?FILTER   the same, from a batch's resume position (both in hexadecimal)
 *
 * FILTER may be empty, and %XX in it is decoded.
 */
#pragma once

#include "metrics/batch/batch.h"

enum request_start {
    START_NOW,
    START_RECENT,
    START_SINCE,
    START_AT
};

struct request {
    enum request_start start;
    struct position position; /* for START_AT */
    char *filter;
    int64_t since; /* for START_SINCE; not negative */
};

/* Whether `name` is meant as a request, and not as the name of a configured subscription. */
bool request_is(const char *name);

/* The name, for the caller to free. It is one word, and safe in pmlogger's configuration. */
char *request_format(const struct request *request);

/* On success the caller frees request->filter. */
bool request_parse(const char *name, struct request *request, struct error *error);
