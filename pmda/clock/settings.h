/* The [clock] section of weave.conf. */
#pragma once

#include "metrics/config/config.h"
#include "pmda/clock/address.h"
#include "pmda/clock/host_clock.h"
#include "pmda/clock/node.h"

enum {
    LISTENERS_MAX = 8
};

struct clock_settings {
    struct node_settings node;
    struct endpoint peers[NODE_PEERS_MAX]; /* as node.peers */
    struct endpoint listeners[LISTENERS_MAX];
    size_t listener_count;
    struct simulation simulation;
    struct error warning; /* about the key; empty if there is none */
};

/* Reads the key file too. With no section, nothing listens and nothing is probed. NULL, with
 * `error`, if the section is wrong. */
struct clock_settings *clock_settings_read(const struct config *config, struct error *error);
void clock_settings_free(struct clock_settings *settings);
