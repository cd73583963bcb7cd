/* The keys that [log] and [journal] sections share. */
#pragma once

#include "metrics/log/format.h"

#define LOG_SHARED_KEYS "name", "start", "readers", LOG_CONTENT_KEYS

struct log_settings {
    char *instance; /* of weave.log.* */
    char *event_name;
    uint64_t key; /* names the section in bookmarks */
    uint32_t audience;
    bool from_beginning;
    struct log_format format;
};

/* The caller clears `settings` whether or not this succeeds. */
bool log_settings_read(struct log_settings *settings, const struct config *config,
                       const struct config_section *section, struct error *error);
void log_settings_clear(struct log_settings *settings);
