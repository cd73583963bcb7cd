#include "pmda/source/process/counters.h"

#include "pmda/counters/registry.h"

#include <ctype.h>

#define SHORTEST_LIFE SECOND
/* An archive would hold the same values of a sleeping process again and again. */
#define LONGEST_IDLE (3 * SECOND)

enum {
    INSTANCES_MAX = 512
};

static size_t instance_count;

void counters_remove(char **instance)
{
    if (!*instance)
        return;
    registry_remove(INDOM_PROCESS, *instance);
    free(*instance);
    *instance = NULL;
    instance_count--;
}

static char *add_instance(uint32_t uid, int32_t pid, const char *name)
{
    char *instance = must_format("%d:%s", pid, name);

    for (char *c = instance; *c; c++)
        *c = isgraph((unsigned char)*c) ? *c : '_';
    registry_post_int(METRIC_PROCESS_CPU, instance, 0);
    registry_set_owner(INDOM_PROCESS, instance,
                       &(struct counter_owner){.source = SOURCE_PROCESS, .uid = uid});
    instance_count++;
    return instance;
}

void counters_post(char **instance, uint32_t uid, int32_t pid,
                   const struct process_sampler *sampler)
{
    static const enum metric_id metrics[] = {
        [USAGE_CPU] = METRIC_PROCESS_CPU,
        [USAGE_RUNNABLE] = METRIC_PROCESS_RUNNABLE,
        [USAGE_MAX_RSS] = METRIC_PROCESS_MAX_RSS,
        [USAGE_MAJOR_FAULTS] = METRIC_PROCESS_MAJOR_FAULTS,
        [USAGE_READ] = METRIC_PROCESS_READ_BYTES,
        [USAGE_WRITTEN] = METRIC_PROCESS_WRITE_BYTES,
    };

    if (sampler->end || sampler->last_look - sampler->last_active > LONGEST_IDLE)
        return counters_remove(instance);
    if (sampler->last_active != sampler->last_look ||
        sampler->last_look - sampler->start < SHORTEST_LIFE)
        return;
    if (!*instance && instance_count < INSTANCES_MAX)
        *instance = add_instance(uid, pid, sampler->name);
    for (size_t kind = 0; *instance && kind < COUNT_OF(metrics); kind++)
        if (sampler->usage.of[kind] >= 0)
            registry_post_int(metrics[kind], *instance, sampler->usage.of[kind]);
    if (*instance)
        registry_post_int(METRIC_PROCESS_RSS, *instance, sampler->stat.rss);
}
