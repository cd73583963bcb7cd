#include "client/trigger/held_fetch.h"

#include <stddef.h>

enum {
    /* Processes come and go for weeks, and so do the names of their instances. */
    LOOKUPS_PER_CACHE = 100000
};

static void *copy_of(const void *data, size_t size, size_t room)
{
    return memcpy(must_calloc(1, size > room ? size : room), data, size);
}

static pmValueBlock *copy_block(const pmValueBlock *block)
{
    return copy_of(block, block->vlen, sizeof *block);
}

static pmValueSet *copy_set(const pmValueSet *set, size_t *bytes)
{
    size_t size = offsetof(pmValueSet, vlist) + set->numval * sizeof *set->vlist;
    pmValueSet *copy = copy_of(set, set->numval ? size : offsetof(pmValueSet, valfmt), sizeof *set);

    *bytes += size;
    for (pmValue *value = copy->vlist; value - copy->vlist < copy->numval; value++) {
        if (set->valfmt == PM_VAL_INSITU)
            break;
        value->value.pval = copy_block(value->value.pval);
        *bytes += value->value.pval->vlen + 2 * sizeof(size_t);
    }
    return copy;
}

static void free_set(const pmValueSet *set)
{
    for (const pmValue *value = set->vlist; value - set->vlist < set->numval; value++)
        if (set->valfmt != PM_VAL_INSITU)
            free(value->value.pval);
    free((void *)set);
}

static const struct metric_facts *find_metric(struct facts_cache *cache, pmID pmid, int domain)
{
    struct table *metrics = &cache->metrics;

    metrics->value_size = sizeof(struct metric_facts);
    struct metric_facts *facts = table_value(metrics, table_add(metrics, KEY_OF(pmid), NULL));
    return facts->name || metric_facts_look_up(pmid, domain, facts) ? facts : NULL;
}

static void forget_instances(struct facts_cache *cache)
{
    for (uint32_t i = 0; i < table_limit(&cache->instances); i++)
        free(*(char **)table_value(&cache->instances, i));
    table_clear(&cache->instances);
    cache->instances.value_size = sizeof(char *);
    cache->lookups_left = LOOKUPS_PER_CACHE;
}

static char *name_instances(struct facts_cache *cache, pmInDom indom, const pmValueSet *set,
                            size_t *bytes)
{
    struct table *instances = &cache->instances;
    struct buffer names = {0};

    for (const pmValue *value = set->vlist; value - set->vlist < set->numval; value++) {
        const uint32_t key[] = {indom, value->inst};
        if (cache->lookups_left == 0)
            forget_instances(cache);
        cache->lookups_left--;
        char **name = table_value(instances, table_add(instances, KEY_OF(key), NULL));
        *name = *name ?: instance_name_look_up(indom, value->inst);
        buffer_add(&names, *name, strlen(*name) + 1);
    }
    *bytes += names.capacity;
    return names.data;
}

struct held_fetch *held_fetch_new(const struct fetched *fetched, struct fetch_timing timing,
                                  struct facts_cache *cache)
{
    struct held_fetch *held = must_calloc(1, sizeof *held);
    const pmValueSet **sets = must_calloc(fetched->count + 1, sizeof(const pmValueSet *));

    *held = (struct held_fetch){
        .fetched = *fetched,
        .facts = must_calloc(fetched->count + 1, sizeof *held->facts),
        .timing = timing,
        .counter_bytes = sizeof *held + fetched->count * (sizeof *held->facts + sizeof(void *))};
    held->fetched.host = NULL;
    held->fetched.is_last = false;
    held->fetched.sets = sets;
    held->fetched.count = 0;
    held->fetched.summary = &held->summary;
    if (fetched->batch) {
        held->fetched.batch = copy_block(fetched->batch);
        held->summary = *fetched->summary;
    }
    if (fetched->after_gap)
        forget_instances(cache);
    for (size_t i = 0; i < fetched->count; i++) {
        const pmValueSet *set = fetched->sets[i];
        struct set_facts facts = {0};
        if (set->numval < 0 || !(facts.metric = find_metric(cache, set->pmid, fetched->domain)))
            continue;
        if (facts.metric->desc.indom != PM_INDOM_NULL)
            facts.instances =
                name_instances(cache, facts.metric->desc.indom, set, &held->counter_bytes);
        held->facts[held->fetched.count] = facts;
        sets[held->fetched.count++] = copy_set(set, &held->counter_bytes);
    }
    return held;
}

void held_fetch_replace_batch(struct held_fetch *held, pmValueBlock *batch)
{
    free((void *)held->fetched.batch);
    held->fetched.batch = batch;
}

void held_fetch_free(struct held_fetch *held)
{
    for (size_t i = 0; i < held->fetched.count; i++) {
        free_set(held->fetched.sets[i]);
        free(held->facts[i].instances);
    }
    held_fetch_replace_batch(held, NULL);
    free((void *)held->fetched.sets);
    free(held->facts);
    free(held);
}

void facts_cache_free(struct facts_cache *cache)
{
    for (uint32_t i = 0; i < table_limit(&cache->metrics); i++)
        metric_facts_free(table_value(&cache->metrics, i));
    table_clear(&cache->metrics);
    forget_instances(cache);
}
