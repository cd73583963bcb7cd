#include "pmda/history/running.h"

#include "pmda/history/state_file.h"

#include <stdlib.h>

void running_init(struct running *running, size_t limit)
{
    /* Ids are their producers' choice, so the hash is keyed. Serials in the history must not
     * meet those of this run, so they start at random. */
    *running =
        (struct running){.limit = limit, .seed = random_id() | 1, .next_serial = random_id() >> 1};
}

void running_free(struct running *running)
{
    while (running->oldest)
        running_remove(running, running->oldest);
    hash_table_free(&running->table);
}

static uint64_t hash_of(const struct running *running, uint32_t uid, uint64_t id)
{
    return __builtin_bswap64((id + uid) * running->seed);
}

static size_t size_of(const struct event *event)
{
    return sizeof(struct running_span) + event->name.length + event->fields.length;
}

struct running_span *running_find(const struct running *running, uint32_t uid, uint64_t id)
{
    uint64_t hash = hash_of(running, uid, id);
    struct running_span *span = NULL;

    while ((span = hash_table_find(&running->table, hash, span)))
        if (span->event.head.id == id && span->event.head.uid == uid)
            break;
    return span;
}

bool running_has_room(const struct running *running, const struct event *event)
{
    return running->used + running->used_by[user_slot(event->head.uid)] + 2 * size_of(event) <=
           running->limit;
}

struct running_span *running_add(struct running *running, const struct event *event,
                                 const struct span_origin *origin)
{
    size_t size = size_of(event);
    struct running_span *span = must_realloc(NULL, 1, size);

    *span = (struct running_span){
        .older = running->newest,
        .serial = running->next_serial++,
        .user_slot = (uint32_t)user_slot(event->head.uid),
        .origin = *origin,
        .event = {event->head,
                  {span->bytes, event->name.length},
                  {span->bytes + event->name.length, event->fields.length}},
    };
    copy_short(copy_short(span->bytes, event->name.data, event->name.length), event->fields.data,
               event->fields.length);
    *(running->newest ? &running->newest->newer : &running->oldest) = span;
    running->newest = span;
    hash_table_insert(&running->table, &span->link,
                      hash_of(running, event->head.uid, event->head.id));
    running->used += size;
    running->used_by[span->user_slot] += size;
    return span;
}

void running_remove(struct running *running, struct running_span *span)
{
    size_t size = size_of(&span->event);

    *(span == running->oldest ? &running->oldest : &span->older->newer) = span->newer;
    *(span->newer ? &span->newer->older : &running->newest) = span->older;
    hash_table_remove(&running->table, &span->link);
    running->used -= size;
    running->used_by[span->user_slot] -= size;
    free(span);
}
