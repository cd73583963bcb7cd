/* The running agent: its core, its sources and its configuration. For the main thread. */
#pragma once

#include "pmda/settings.h"
#include "pmda/source/runner.h"

struct agent_options {
    const char *config, *ring_directory, *state_directory, *host;
    struct special_users special;
};

struct agent {
    struct agent_options options;
    struct clock *clock;
    struct core *core;
    struct runners *runners;

    /* The file is read on a thread of its own, which then makes this descriptor readable. */
    int reload_descriptor;

    /* Private. */
    int state_lock;
    pthread_t reloader;
    struct config *config; /* the one in force */
    bool reloading, reload_again, only_groups;
    struct agent_settings reloaded;
    struct error reload_error;
    int64_t reloads;
};

/* A bad configuration is logged, and the defaults are used instead. */
bool agent_start(struct agent *agent, const struct agent_options *options, struct error *error);
void agent_stop(struct agent *agent);

void agent_begin_reload(struct agent *agent);
void agent_finish_reload(struct agent *agent);

/* Gives up on clients that have not come back, and looks up the readers' groups again. */
void agent_do_housekeeping(struct agent *agent);
