#include "pmda/access/rights.h"

enum access_level rights_level(const struct policy *policy, const struct identity *who)
{
    const struct access_rule *rule = policy_rule_for(policy, who);

    return rule ? rule->level : policy_is_admin(policy, who) ? ACCESS_ALL : ACCESS_SOME;
}

struct rights rights_of(const struct policy *policy, const struct identity *who, struct text host)
{
    const struct access_rule *rule = policy_rule_for(policy, who);
    struct rights rights = {.level = rights_level(policy, who),
                            .host = host,
                            .filter = rule ? rule->filter : NULL,
                            .uid = who->uid};

    rights.sees_all_counters = rights.level == ACCESS_ALL || policy->counters_are_public;
    for (size_t i = 0; !rule && i < policy->readers.all.count; i++) {
        const struct section_reader *reader = &policy->readers.all.items[i];
        if (reader->uid == who->uid || (reader->gid != UID_UNKNOWN && reader->gid == who->gid))
            *ARRAY_PUSH(rights.audiences) = reader->audience;
    }
    return rights;
}

void rights_free(struct rights *rights)
{
    free(rights->audiences.items);
    *rights = (struct rights){0};
}

bool rights_show_event(const struct rights *rights, const struct event *event)
{
    const struct event_head *head = &event->head;

    if (rights->level != ACCESS_SOME)
        return rights->level == ACCESS_ALL;
    if (rights->filter) {
        enum verdict verdict = filter_test(rights->filter, event, rights->host);
        return verdict == VERDICT_YES || (verdict == VERDICT_UNKNOWN && head->type == EVENT_LOSS);
    }
    if (!source_traits(head->source)->has_readers)
        return head->uid == rights->uid ||
               (head->source == SOURCE_NONE && head->uid == UID_UNKNOWN);
    for (size_t i = 0; i < rights->audiences.count; i++)
        if (rights->audiences.items[i] == head->audience)
            return true;
    return false;
}

bool rights_show_counter(const void *opaque, const struct counter_owner *owner)
{
    const struct rights *rights = opaque;

    if (rights->sees_all_counters || !owner)
        return rights->sees_all_counters;
    /* To a filter, a loss is any event of which only the host, source, uid and name are known. */
    struct event any = {{.type = EVENT_LOSS,
                         .source = owner->source,
                         .uid = owner->uid,
                         .audience = owner->audience},
                        owner->name,
                        {0}};

    if (!rights->filter)
        return rights_show_event(rights, &any);
    for (any.head.source = SOURCE_NONE + 1; any.head.source < SOURCE_COUNT; any.head.source++) {
        bool is_counted = owner->source == SOURCE_NONE
                              ? !source_traits(any.head.source)->has_readers
                              : any.head.source == owner->source;
        if (is_counted && filter_test(rights->filter, &any, rights->host) != VERDICT_YES)
            return false;
    }
    return true;
}
