#include "pmda/access/policy.h"

#include <strings.h>

static bool read_rule(const struct config_entry *entry, struct access_rule *rule,
                      struct error *error)
{
    if (!entry || strcasecmp(entry->value, "none") == 0)
        return true;
    /* As a filter, nothing at all would let everything through. */
    if (!entry->value[strspn(entry->value, " \t\r\n")])
        return config_entry_error(entry, error, "%s: expected none, all or a filter", entry->key);
    rule->level = strcasecmp(entry->value, "all") == 0 ? ACCESS_ALL : ACCESS_SOME;
    return rule->level == ACCESS_ALL || (rule->filter = filter_compile(entry->value, error)) ||
           config_entry_error(entry, error, "%s: %s", entry->key, error->message);
}

bool policy_read(struct policy *policy, const struct config_section *section, struct error *error)
{
    static const char *const keys[] = {"remote", "pcp", "counters", NULL};
    static const char *const choices[] = {"private", "all", NULL};
    int counters = 0;
    bool valid = config_check_keys(section, keys, error) &&
                 read_rule(config_find(section, "remote"), &policy->remote, error) &&
                 read_rule(config_find(section, "pcp"), &policy->pcp, error) &&
                 config_get_choice(config_find(section, "counters"), choices, &counters, error);

    policy->counters_are_public = counters == 1;
    return valid;
}

void policy_free(struct policy *policy)
{
    filter_free(policy->remote.filter);
    filter_free(policy->pcp.filter);
    free(policy->readers.all.items);
}

static bool is_root_or_owner(const struct policy *policy, const struct identity *who)
{
    return who->uid == 0 || who->uid == policy->special.owner;
}

const struct access_rule *policy_rule_for(const struct policy *policy, const struct identity *who)
{
    if (who->uid == UID_UNKNOWN)
        return &policy->remote;
    /* pmproxy fetches for any HTTP client, even where root runs it by hand. Any program can claim
     * that name, so the name only ever takes rights away. */
    bool is_proxy = (who->uid != 0 && who->uid == policy->special.pcp) ||
                    (is_root_or_owner(policy, who) &&
                     strncmp(who->program, "pmproxy", sizeof who->program) == 0);
    return is_proxy ? &policy->pcp : NULL;
}

bool policy_is_admin(const struct policy *policy, const struct identity *who)
{
    return is_root_or_owner(policy, who) && !policy_rule_for(policy, who);
}
