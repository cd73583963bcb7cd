#include "pmda/access/policy.h"

#include "pmda/counters/registry.h"
#include "pmda/intake/core.h"
#include "pmda/access/readers.h"

#include <stdlib.h>
#include <strings.h>

enum {
    SUBSCRIPTION_NAME_MAX = 64
};

const char *const policy_sections[] = {"agent", "access", "subscription", NULL};

static bool read_filter(const struct config_entry *entry, struct filter **filter,
                        struct error *error)
{
    *filter = filter_compile(entry->value, error);
    return *filter || config_entry_error(entry, error, "%s: %s", entry->key, error->message);
}

static bool read_rule(const struct config_entry *entry, struct access_rule *rule,
                      struct error *error)
{
    if (!entry || strcasecmp(entry->value, "none") == 0)
        return true;
    /* As a filter, nothing at all would let everything through. */
    if (!entry->value[strspn(entry->value, " \t\r\n")])
        return config_entry_error(entry, error, "%s: expected none, all or a filter", entry->key);
    rule->sight = strcasecmp(entry->value, "all") == 0 ? SEES_ALL : SEES_SOME;
    return rule->sight == SEES_ALL || read_filter(entry, &rule->filter, error);
}

static bool check_nameless(const struct config_section *section, struct error *error)
{
    return !*section->name ||
           config_section_error(section, error, "[%s] takes no name", section->kind);
}

static bool read_access(struct policy *policy, const struct config_section *section,
                        struct error *error)
{
    static const char *const keys[] = {"remote", "pcp", NULL};

    return check_nameless(section, error) && config_check_keys(section, keys, error) &&
           read_rule(config_find(section, "remote"), &policy->remote, error) &&
           read_rule(config_find(section, "pcp"), &policy->pcp, error);
}

static bool read_agent(struct policy *policy, const struct config_section *section,
                       struct error *error)
{
    static const char *const keys[] = {"memory", NULL};
    const struct config_entry *memory = config_find(section, "memory");

    if (!check_nameless(section, error) || !config_check_keys(section, keys, error) ||
        !config_get_size(memory, &policy->memory, error))
        return false;
    return (policy->memory >= MEMORY_MIN && policy->memory <= MEMORY_MAX) ||
           config_entry_error(memory, error, "memory must be from %zuM to %lluG",
                              MEMORY_MIN / MEBIBYTE, (unsigned long long)MEMORY_MAX >> 30);
}

/* PCP's tools know an instance by its first word, and pmlogger's configuration by its quotes. */
static bool check_name(const struct policy *policy, const struct config_section *section,
                       struct error *error)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
    size_t length = strlen(section->name);

    if (length == 0 || length > SUBSCRIPTION_NAME_MAX || strspn(section->name, allowed) != length)
        return config_section_error(section, error,
                                    "expected [subscription NAME], where NAME is up to %d letters, "
                                    "digits, '_', '-' and '.'",
                                    SUBSCRIPTION_NAME_MAX);
    if (policy->named_count == NAMED_SUBSCRIPTIONS_MAX)
        return config_section_error(section, error, "there may be only %d subscriptions",
                                    NAMED_SUBSCRIPTIONS_MAX);
    for (size_t i = 0; i < policy->named_count; i++)
        if (policy->named[i].instance == instance_number(section->name))
            return config_section_error(section, error,
                                        "this name has the same hash as '%s'; rename either",
                                        policy->named[i].name);
    return true;
}

static bool read_subscription(struct policy *policy, const struct config_section *section,
                              struct error *error)
{
    static const char *const keys[] = {"filter", "durable", NULL};
    const struct config_entry *filter = config_find(section, "filter");

    if (!check_name(policy, section, error) || !config_check_keys(section, keys, error))
        return false;
    struct named_subscription *named = &policy->named[policy->named_count++];
    named->name = must_strdup(section->name);
    named->instance = instance_number(section->name);
    return config_get_bool(config_find(section, "durable"), &named->durable, error) &&
           (!filter || read_filter(filter, &named->filter, error));
}

struct policy *policy_read(const struct config *config, struct trust trust, struct error *error)
{
    struct policy *policy = must_calloc(1, sizeof *policy);
    bool valid = true;

    policy->trust = trust;
    policy->memory = MEMORY_DEFAULT;
    for (size_t i = 0; valid && i < config->section_count; i++) {
        const struct config_section *section = &config->sections[i];
        if (strcmp(section->kind, "agent") == 0)
            valid = read_agent(policy, section, error);
        else if (strcmp(section->kind, "access") == 0)
            valid = read_access(policy, section, error);
        else if (strcmp(section->kind, "subscription") == 0)
            valid = read_subscription(policy, section, error);
    }
    if (valid && readers_read(policy, config, error))
        return policy;
    policy_free(policy);
    return NULL;
}

void policy_free(struct policy *policy)
{
    if (!policy)
        return;
    for (size_t i = 0; i < policy->named_count; i++) {
        free(policy->named[i].name);
        filter_free(policy->named[i].filter);
    }
    filter_free(policy->remote.filter);
    filter_free(policy->pcp.filter);
    free(policy->readers);
    free(policy);
}

const struct named_subscription *policy_find_named(const struct policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->named_count; i++)
        if (strcmp(policy->named[i].name, name) == 0)
            return &policy->named[i];
    return NULL;
}
