#include "pmda/intake/core_settings.h"

#define MEMORY_MIN (4 * MEBIBYTE)
#define MEMORY_DEFAULT (64 * MEBIBYTE)
#define MEMORY_MAX (16384 * MEBIBYTE)

static bool read_agent(struct core_settings *settings, const struct config_section *section,
                       struct error *error)
{
    static const char *const keys[] = {"memory", "wait", "recent", NULL};
    const struct config_entry *entry = config_find(section, "memory");
    const struct config_entry *recent = config_find(section, "recent");
    size_t *memory = &settings->memory;

    return config_check_keys(section, keys, error) &&
           config_get_bool(config_find(section, "wait"), &settings->sources_wait, error) &&
           config_get_duration(recent, &settings->recent, error) &&
           (settings->recent >= SECOND ||
            config_entry_error(recent, error, "recent must be at least 1s")) &&
           config_get_size(entry, memory, error) &&
           ((*memory >= MEMORY_MIN && *memory <= MEMORY_MAX) ||
            config_entry_error(entry, error, "memory must be from %zuM to %zuG", MEMORY_MIN >> 20,
                               MEMORY_MAX >> 30));
}

static bool read_section(struct core_settings *settings, const struct config_section *section,
                         struct error *error)
{
    bool is_agent = strcmp(section->kind, "agent") == 0;

    if (strcmp(section->kind, "subscription") == 0)
        return named_read(&settings->named, section, error);
    if (!is_agent && strcmp(section->kind, "access") != 0)
        return true;
    if (*section->name)
        return config_section_error(section, error, "[%s] takes no name", section->kind);
    return is_agent ? read_agent(settings, section, error)
                    : policy_read(&settings->policy, section, error);
}

struct core_settings *core_settings_read(const struct config *config, struct special_users special,
                                         struct error *error)
{
    struct core_settings *settings = must_calloc(1, sizeof *settings);
    bool valid = true;

    settings->policy.special = special;
    settings->memory = MEMORY_DEFAULT;
    settings->recent = 300 * SECOND;
    for (size_t i = 0; valid && i < config->section_count; i++)
        valid = read_section(settings, &config->sections[i], error);
    if (valid && readers_read(&settings->policy.readers, config, error))
        return settings;
    core_settings_free(settings);
    return NULL;
}

void core_settings_free(struct core_settings *settings)
{
    if (!settings)
        return;
    named_free(&settings->named);
    policy_free(&settings->policy);
    free(settings);
}
