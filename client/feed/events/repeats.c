#include "client/feed/events/repeats.h"

enum {
    GENERATION_SIZE = 500000
};

static uint64_t hash_event(const struct event *event)
{
    const struct event_head *head = &event->head;
    const uint64_t parts[] = {head->time, head->duration,         head->id,
                              head->pid,  text_hash(event->name), text_hash(event->fields)};

    return text_hash((struct text){(const char *)parts, sizeof parts});
}

bool repeats_note(struct repeats *repeats, uint64_t slot, const struct event *event)
{
    uint64_t hash = hash_event(event);
    const struct table *const generations[] = {&repeats->newer, &repeats->older};

    for (size_t i = 0; i < COUNT_OF(generations); i++) {
        uint32_t seen = table_find(generations[i], KEY_OF(hash));
        if (seen != TABLE_NONE)
            return *(const uint64_t *)table_value(generations[i], seen) != slot;
    }
    if (repeats->newer.count == GENERATION_SIZE) {
        table_clear(&repeats->older);
        repeats->older = repeats->newer;
        repeats->newer = (struct table){0};
    }
    repeats->newer.value_size = sizeof slot;
    *(uint64_t *)table_value(&repeats->newer, table_add(&repeats->newer, KEY_OF(hash), NULL)) =
        slot;
    return false;
}

void repeats_forget(struct repeats *repeats)
{
    table_clear(&repeats->newer);
    table_clear(&repeats->older);
}
