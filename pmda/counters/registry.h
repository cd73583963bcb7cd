/*
 * The registry: sources post the current values of their metrics here, and fetches read them, so
 * that neither waits for the other. Any thread may post, inside a batch or not.
 *
 * `instance` is NULL for a metric without instances. An instance exists from its first value
 * until registry_remove(). Its name is one word, and its number follows from the name.
 */
#pragma once

#include "metrics/catalog/catalog.h"

/* For every integer type. */
void registry_post_int(enum metric_id metric, const char *instance, int64_t value);
void registry_post_double(enum metric_id metric, const char *instance, double value);
void registry_post_string(enum metric_id metric, const char *instance, const char *value);

/* Leaves the metric without a value. */
void registry_withdraw(enum metric_id metric, const char *instance);

/* Removes an instance, and its values of every metric. */
void registry_remove(enum indom_id indom, const char *instance);

/* For the thread that serves pmcd. The visitor must not call the registry. */

/* `instance` is PM_IN_NULL for a metric without instances. */
typedef void registry_value_visitor(void *context, int instance, pmAtomValue value);
void registry_visit_values(enum metric_id metric, registry_value_visitor *visit, void *context);

typedef void instance_visitor(void *context, int instance, const char *name);
void registry_visit_instances(enum indom_id indom, instance_visitor *visit, void *context);

/* The same in every run of the agent, because pmlogger keeps numbers across a restart. It is
 * below INSTANCE_NUMBER_LIMIT. */
enum {
    INSTANCE_NUMBER_LIMIT = 1 << 30
};
int instance_number(const char *name);
