/* A connection to one pmcd, and the stream of events that it asks the agent for. For one thread. */
#pragma once

#include "client/feed/types/item.h"
#include "metrics/batch/request.h"

struct connection {
    int context;       /* current on the thread; negative if there is no connection */
    char *host, *zone; /* as pmcd gives them */
    pmID pmcd_metric;  /* one that pmcd itself serves */
    bool has_agent;
    int domain;  /* the agent's, or else the default */
    pmID events; /* PM_ID_NULL without a stream */
};

/* These return PCP's error codes. */
int connection_open(struct connection *connection, const char *address);
int connection_subscribe(struct connection *connection, const struct request *request);
void connection_close(struct connection *connection);

/* Without what may be a password, for the caller to free. */
char *connection_shown_address(const char *address);

/* Whether the error is the end of the connection, and not an answer. */
bool connection_is_broken_by(int code);

/* Each gives one line that says what to do. */
void connection_explain_loss(const char *name, int code, bool had_answered, struct error *problem);
enum host_state connection_explain_refusal(const struct connection *connection, const char *name,
                                           int code, struct error *problem);
