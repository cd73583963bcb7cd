#include "client/analysis/spread.h"

#include "client/base/bisect.h"

static struct host_part *part_of(struct spread *spread, uint32_t host)
{
    size_t at = COUNT_LEADING(spread->hosts.count, i, spread->hosts.items[i].host < host);

    if (at == spread->hosts.count || spread->hosts.items[at].host != host) {
        struct host_part *last = ARRAY_PUSH(spread->hosts), *part = &spread->hosts.items[at];
        memmove(part + 1, part, (last - part) * sizeof *part);
        *part = (struct host_part){.host = host};
    }
    return &spread->hosts.items[at];
}

static void add_to_host(struct spread *spread, const struct timed_instance *instance)
{
    uint32_t only = spread->slowest[0].host;

    if (spread->hosts.count == 0 && instance->host == only)
        return;
    if (spread->hosts.count == 0) {
        struct host_part *first = part_of(spread, only);
        *first = (struct host_part){only, spread->total, spread->self, {0}};
        histogram_merge(&first->lengths, &spread->lengths);
    }

    struct host_part *part = part_of(spread, instance->host);
    part->total = wrapping_add(part->total, instance->length);
    part->self = wrapping_add(part->self, instance->self);
    histogram_add(&part->lengths, instance->length);
}

void spread_add(struct spread *spread, const struct timed_instance *instance)
{
    struct timed_instance *slowest = spread->slowest;
    int at = SLOWEST_KEPT;

    add_to_host(spread, instance);
    histogram_add(&spread->lengths, instance->length);
    spread->total = wrapping_add(spread->total, instance->length);
    spread->self = wrapping_add(spread->self, instance->self);
    for (; at > 0 && (!slowest[at - 1].ref || slowest[at - 1].length < instance->length); at--)
        if (at < SLOWEST_KEPT)
            slowest[at] = slowest[at - 1];
    if (at < SLOWEST_KEPT)
        slowest[at] = *instance;
}

struct spread *spread_new(struct timed_instance first)
{
    struct spread *spread = must_calloc(1, sizeof *spread);

    spread->slowest[0].host = first.host;
    spread_add(spread, &first);
    return spread;
}

void spread_free(struct spread *spread)
{
    if (!spread)
        return;
    for (size_t i = 0; i < spread->hosts.count; i++)
        histogram_clear(&spread->hosts.items[i].lengths);
    free(spread->hosts.items);
    histogram_clear(&spread->lengths);
    free(spread);
}
