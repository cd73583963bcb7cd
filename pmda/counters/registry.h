/*
 * The registry: sources post the current values of their metrics here, and fetches read them, so
 * that neither waits for the other. Any thread may post, inside a batch or not.
 *
 * `instance` is NULL for a metric without instances. An instance exists from its first value
 * until registry_remove(). Its name is one word, and its number follows from the name.
 */
#pragma once

#include "metrics/catalog/catalog.h"
#include "metrics/event/event.h"
#include "metrics/util/table.h"

/* For every integer type. */
void registry_post_int(enum metric_id metric, const char *instance, int64_t value);
void registry_post_double(enum metric_id metric, const char *instance, double value);
void registry_post_string(enum metric_id metric, const char *instance, const char *value);

/* Leaves the metric without a value. */
void registry_withdraw(enum metric_id metric, const char *instance);

/* Removes an instance, and its values of every metric. */
void registry_remove(enum indom_id indom, const char *name);

/* What the events that an instance counts have in common. Whoever may see them may see it. */
struct counter_owner {
    enum event_source source; /* SOURCE_NONE for all that the user's programs write */
    uint32_t uid, audience;
    struct text name; /* empty if they have several */
};

/* Copies `owner`. Until it has one, an instance is shown only to clients that see every event,
 * unless its domain is public. */
void registry_set_owner(enum indom_id indom, const char *name, const struct counter_owner *owner);

/* Whether the domain's instances tell nothing of anyone's events. */
bool indom_is_public(enum indom_id indom);

/* The rest is for the thread that serves pmcd. */

struct metric_instance {
    int number; /* PM_IN_NULL for a metric without instances */
    const char *name;
    pmAtomValue value;
};

typedef void instance_visitor(void *context, const struct metric_instance *instance);

/* Asks for the instances of a domain that one client may see. */
struct counter_query {
    enum indom_id indom;
    const struct metric *metric; /* for those with a value of it; NULL for all, without values */
    bool (*may_see)(const void *client,
                    const struct counter_owner *owner); /* `owner` may be NULL */
    const void *client;
    instance_visitor *visit; /* must not call the registry */
    void *context;
};

void registry_visit(const struct counter_query *query);

/* Below INSTANCE_NUMBER_LIMIT, and the same in every run of the agent, because pmlogger keeps
 * numbers across a restart. */
enum {
    INSTANCE_NUMBER_LIMIT = 1 << 30
};
int instance_number(const char *name);

/* The first number from instance_number() on that is not in `used`, to which it is added. */
int instance_take_number(struct table *used, const char *name);
