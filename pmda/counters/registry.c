#include "pmda/counters/registry.h"

#include <pthread.h>

struct posted_value {
    enum metric_id metric;
    pmAtomValue atom;
};

/* The metrics without instances share one instance of INDOM_NONE. */
struct posted_instance {
    int number;
    struct counter_owner *owner; /* followed by the bytes of its name */
    ARRAY_OF(struct posted_value) values;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct posted_domain {
    struct table instances, numbers;
} domains[1 + INDOM_SERIALS];

int instance_number(const char *name)
{
    return (int)(text_hash(text_of(name)) % (INSTANCE_NUMBER_LIMIT - 4));
}

int instance_take_number(struct table *used, const char *name)
{
    int number = instance_number(name);

    while (table_has(used, KEY_OF(number)))
        number++;
    table_add(used, KEY_OF(number), NULL);
    return number;
}

bool indom_is_public(enum indom_id indom)
{
    return indom == INDOM_NONE || indom == INDOM_CAUSE || indom == INDOM_SOURCE ||
           indom == INDOM_PEER || indom == INDOM_REJECTION;
}

/* Takes the mutex, and adds the instance if it is new. */
static struct posted_instance *lock_instance(enum indom_id indom, const char *name)
{
    struct posted_domain *domain = &domains[1 + indom];
    bool added;

    pthread_mutex_lock(&mutex);
    domain->instances.value_size = sizeof(struct posted_instance);
    struct posted_instance *instance = table_value(
        &domain->instances, table_add(&domain->instances, text_of(name ? name : ""), &added));
    if (added)
        instance->number = name ? instance_take_number(&domain->numbers, name) : (int)PM_IN_NULL;
    return instance;
}

static struct posted_value *find_value(const struct posted_instance *instance,
                                       enum metric_id metric)
{
    for (size_t i = 0; i < instance->values.count; i++)
        if (instance->values.items[i].metric == metric)
            return &instance->values.items[i];
    return NULL;
}

static void remove_value(struct posted_instance *instance, struct posted_value *value)
{
    if (!value)
        return;
    if (catalog_metrics[value->metric].type == PM_TYPE_STRING)
        free(value->atom.cp);
    *value = instance->values.items[--instance->values.count];
}

/* An `atom` of NULL only removes the old value. */
static void post(enum metric_id metric, const char *name, const pmAtomValue *atom)
{
    struct posted_instance *instance = lock_instance(catalog_metrics[metric].indom, name);

    remove_value(instance, find_value(instance, metric));
    if (atom)
        *ARRAY_PUSH(instance->values) = (struct posted_value){metric, *atom};
    pthread_mutex_unlock(&mutex);
}

void registry_post_int(enum metric_id metric, const char *instance, int64_t value)
{
    int type = catalog_metrics[metric].type;
    pmAtomValue atom = {.ll = value};

    if (type == PM_TYPE_32 || type == PM_TYPE_U32)
        atom.ul = (uint32_t)value;
    else if (type == PM_TYPE_DOUBLE)
        atom.d = (double)value;
    post(metric, instance, &atom);
}

void registry_post_double(enum metric_id metric, const char *instance, double value)
{
    post(metric, instance, &(pmAtomValue){.d = value});
}

void registry_post_string(enum metric_id metric, const char *instance, const char *value)
{
    post(metric, instance, &(pmAtomValue){.cp = must_strdup(value)});
}

void registry_withdraw(enum metric_id metric, const char *instance)
{
    post(metric, instance, NULL);
}

void registry_set_owner(enum indom_id indom, const char *name, const struct counter_owner *owner)
{
    struct posted_instance *instance = lock_instance(indom, name);

    instance->owner = must_realloc(instance->owner, 1, sizeof *owner + owner->name.length);
    *instance->owner = *owner;
    instance->owner->name.data = (char *)(instance->owner + 1);
    copy_short((char *)(instance->owner + 1), owner->name.data, owner->name.length);
    pthread_mutex_unlock(&mutex);
}

void registry_remove(enum indom_id indom, const char *name)
{
    struct posted_domain *domain = &domains[1 + indom];
    struct posted_instance *instance = lock_instance(indom, name);

    for (size_t i = instance->values.count; i-- > 0;)
        remove_value(instance, &instance->values.items[i]);
    free(instance->values.items);
    free(instance->owner);
    table_remove(&domain->numbers, table_find(&domain->numbers, KEY_OF(instance->number)));
    table_remove(&domain->instances, table_find(&domain->instances, text_of(name)));
    pthread_mutex_unlock(&mutex);
}

void registry_visit(const struct counter_query *query)
{
    const struct table *instances = &domains[1 + query->indom].instances;

    pthread_mutex_lock(&mutex);
    for (uint32_t id = 0; id < table_limit(instances); id++) {
        const struct posted_instance *instance = table_value(instances, id);
        if (!instance || instance->values.count == 0 ||
            !(indom_is_public(query->indom) || query->may_see(query->client, instance->owner)))
            continue;
        const struct posted_value *value = query->metric
                                               ? find_value(instance, catalog_id(query->metric))
                                               : instance->values.items;
        if (value)
            query->visit(query->context,
                         &(struct metric_instance){instance->number, table_key(instances, id).data,
                                                   value->atom});
    }
    pthread_mutex_unlock(&mutex);
}
