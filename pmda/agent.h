/* The running agent: its core, its sources and its configuration. For the main thread. */
#pragma once

#include "pmda/runner.h"
#include "pmda/settings.h"

struct agent_options {
    const char *config, *ring_directory, *state_directory, *host;
    struct trust trust;
};

struct agent {
    struct agent_options options;
    struct clock *clock;
    struct core *core;
    struct policy *policy;
    struct runners *runners;

    /* The file is read on a thread of its own, which then makes this descriptor readable. */
    int reload_descriptor;

    /* Private. */
    int state_lock;
    pthread_t reloader;
    bool reloading, reload_again;
    struct settings reloaded;
    struct error reload_error;
    int64_t reloads;
};

/* A bad configuration is logged, and the defaults stand in for it. */
bool agent_start(struct agent *agent, const struct agent_options *options, struct error *error);
void agent_stop(struct agent *agent);

void agent_begin_reload(struct agent *agent);
void agent_finish_reload(struct agent *agent);
