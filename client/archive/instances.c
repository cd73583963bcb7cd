#include "client/archive/instances.h"

struct naming {
    int64_t since;
    char *name;
};

typedef ARRAY_OF(struct naming) namings;

void instance_names_add(struct instance_names *names, uint32_t indom, int number, int64_t time,
                        const char *name)
{
    const uint32_t key[] = {indom, (uint32_t)number};

    names->by_number.value_size = sizeof(namings);
    namings *all = table_value(&names->by_number, table_add(&names->by_number, KEY_OF(key), NULL));
    if (all->count == 0)
        *ARRAY_PUSH(*all) = (struct naming){TIME_MIN, must_strdup(name)};
    else if (strcmp(ARRAY_LAST(*all).name, name) != 0)
        *ARRAY_PUSH(*all) = (struct naming){time, must_strdup(name)};
}

const char *instance_name_at(const struct instance_names *names, uint32_t indom, int number,
                             int64_t time, struct time_range *valid)
{
    const uint32_t key[] = {indom, (uint32_t)number};
    const namings *all = table_value(&names->by_number, table_find(&names->by_number, KEY_OF(key)));

    *valid = (struct time_range){TIME_MIN, TIME_MAX};
    if (!all)
        return NULL;
    const struct naming *naming = &ARRAY_LAST(*all);
    for (; naming > all->items && naming->since > time; naming--)
        valid->end = naming->since - 1;
    valid->start = naming->since;
    return naming->name;
}

void instance_names_clear(struct instance_names *names)
{
    for (uint32_t id = 0; id < table_limit(&names->by_number); id++) {
        namings *all = table_value(&names->by_number, id);
        for (size_t i = 0; i < all->count; i++)
            free(all->items[i].name);
        free(all->items);
    }
    table_clear(&names->by_number);
}
