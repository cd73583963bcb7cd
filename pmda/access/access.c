/* Who may see which events, and who may control tracing. */
#include "pmda/access/policy.h"
#include "pmda/access/readers.h"

#include <stdlib.h>

static bool is_user(const struct identity *who, uint32_t uid)
{
    return uid != UID_UNKNOWN && who->uid == uid;
}

static bool is_master(const struct policy *policy, const struct identity *who)
{
    return is_user(who, 0) || is_user(who, policy->trust.owner);
}

/* pmproxy lends its uid to any HTTP client, also where root runs it by hand. Any program can claim
 * that name, so the name only ever takes rights away. */
static bool is_lent(const struct policy *policy, const struct identity *who)
{
    return (who->uid != 0 && is_user(who, policy->trust.pcp)) ||
           (is_master(policy, who) && strncmp(who->program, "pmproxy", sizeof who->program) == 0);
}

bool policy_lets_control(const struct policy *policy, const struct identity *who)
{
    return is_master(policy, who) && !is_lent(policy, who);
}

static struct view view_by_rule(const struct access_rule *rule)
{
    return (struct view){.sight = rule->sight, .filter = rule->filter, .uid = UID_UNKNOWN};
}

struct view policy_view(const struct policy *policy, const struct identity *who)
{
    if (policy_lets_control(policy, who))
        return (struct view){.sight = SEES_ALL};
    if (is_lent(policy, who))
        return view_by_rule(&policy->pcp);
    if (who->uid == UID_UNKNOWN)
        return view_by_rule(&policy->remote);

    struct view view = {.sight = SEES_SOME,
                        .uid = who->uid,
                        .audiences = must_calloc(policy->reader_count, sizeof *view.audiences)};
    for (size_t i = 0; i < policy->reader_count; i++)
        if (reader_is(&policy->readers[i], who))
            view.audiences[view.audience_count++] = policy->readers[i].audience;
    return view;
}

void view_free(struct view *view)
{
    free(view->audiences);
    *view = (struct view){0};
}

static bool is_in_audience(const struct view *view, uint32_t audience)
{
    for (size_t i = 0; i < view->audience_count; i++)
        if (view->audiences[i] == audience)
            return true;
    return false;
}

bool view_shows(const struct view *view, const struct event *event, struct text host)
{
    const struct event_head *head = &event->head;

    if (view->sight != SEES_SOME)
        return view->sight == SEES_ALL;
    if (view->filter) {
        /* A loss is shown if what was lost might have been. */
        enum verdict verdict = filter_test(view->filter, event, host);
        return verdict == VERDICT_YES || (verdict == VERDICT_UNKNOWN && head->type == EVENT_LOSS);
    }
    if (head->source == SOURCE_LOG || head->source == SOURCE_KERNEL)
        return is_in_audience(view, head->audience);
    return head->uid == view->uid;
}
