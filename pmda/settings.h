/* weave.conf, read and checked by the core and by every source. It may block, on any thread. */
#pragma once

#include "pmda/intake/core_settings.h"

struct agent_settings {
    struct config *config;
    struct core_settings *core;
    void **of_sources; /* one for each source type */
};

/* A `path` of NULL gives the defaults. So does a missing file, if it is `optional`. */
bool settings_read(struct agent_settings *settings, const char *path, bool optional,
                   struct special_users special, struct error *error);
void settings_free(struct agent_settings *settings);
