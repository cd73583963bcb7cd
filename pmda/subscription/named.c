#include "pmda/subscription/named.h"

#include "pmda/counters/registry.h"

enum {
    NAME_LENGTH_MAX = 64
};

/* PCP's tools know an instance by its first word, and pmlogger's configuration by its quotes. */
static bool check_name(const struct named_subscriptions *all, const struct config_section *section,
                       struct error *error)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
    size_t length = strlen(section->name);

    if (length == 0 || length > NAME_LENGTH_MAX || strspn(section->name, allowed) != length)
        return config_section_error(section, error,
                                    "expected [subscription NAME], where NAME is up to %d letters, "
                                    "digits, '_', '-' and '.'",
                                    NAME_LENGTH_MAX);
    if (all->count == NAMED_SUBSCRIPTIONS_MAX)
        return config_section_error(section, error, "there may be only %d subscriptions",
                                    NAMED_SUBSCRIPTIONS_MAX);
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].instance == instance_number(section->name))
            return config_section_error(section, error,
                                        "this name has the same hash as '%s'; rename either",
                                        all->items[i].name);
    return true;
}

bool named_read(struct named_subscriptions *all, const struct config_section *section,
                struct error *error)
{
    static const char *const keys[] = {"filter", "durable", NULL};
    const struct config_entry *filter = config_find(section, "filter");

    if (!check_name(all, section, error) || !config_check_keys(section, keys, error))
        return false;
    struct named_subscription *named = &all->items[all->count++];
    named->name = must_strdup(section->name);
    named->instance = instance_number(section->name);
    return config_get_bool(config_find(section, "durable"), &named->durable, error) &&
           (!filter || (named->filter = filter_compile(filter->value, error)) ||
            config_entry_error(filter, error, "filter: %s", error->message));
}

void named_free(struct named_subscriptions *all)
{
    for (size_t i = 0; i < all->count; i++) {
        free(all->items[i].name);
        filter_free(all->items[i].filter);
    }
}

const struct named_subscription *named_find(const struct named_subscriptions *all, const char *name)
{
    for (size_t i = 0; i < all->count; i++)
        if (strcmp(all->items[i].name, name) == 0)
            return &all->items[i];
    return NULL;
}
