#include "client/store/messages.h"

static struct text key_of(const struct store *store, record_ref ref, enum message_side side)
{
    struct field key;

    return fields_find(store_fields(store, ref),
                       side == MESSAGE_SEND ? TEXT("send") : TEXT("receive"), &key) &&
                   key.type == FIELD_STRING
               ? key.string
               : TEXT("");
}

enum message_side message_side_of(const struct store *store, record_ref ref)
{
    if (key_of(store, ref, MESSAGE_SEND).length)
        return MESSAGE_SEND;
    return key_of(store, ref, MESSAGE_RECEIVE).length ? MESSAGE_RECEIVE : MESSAGE_NONE;
}

static bool is_likelier(const struct store *store, record_ref ref, record_ref a, record_ref b)
{
    uint32_t host = store_origin(store, ref)->host;
    int64_t time = store_record(store, ref)->time;
    bool a_is_remote = store_origin(store, a)->host != host;

    if (a_is_remote != (store_origin(store, b)->host != host))
        return a_is_remote;
    return llabs(store_record(store, a)->time - time) < llabs(store_record(store, b)->time - time);
}

record_ref message_other_end(const struct store *store, record_ref ref, record_ref from)
{
    enum message_side side = message_side_of(store, ref);
    enum message_side wanted = side == MESSAGE_SEND ? MESSAGE_RECEIVE : MESSAGE_SEND;
    struct text key = key_of(store, ref, side);
    record_ref best = NO_RECORD;

    for (size_t index = 0; side != MESSAGE_NONE && index < store->chunks.count; index++) {
        const struct chunk *chunk = store->chunks.items[index];
        record_ref first = store->first + index * CHUNK_RECORDS;
        if (!store_is_older(from, first + chunk->count) || chunk->extra.length == 0 ||
            !memmem(chunk->extra.data, chunk->extra.length, key.data, key.length))
            continue;
        for (record_ref other = first; other != first + chunk->count; other++)
            if (other != ref && !store_record(store, other)->is_superseded &&
                text_equal(key_of(store, other, wanted), key) &&
                (!best || is_likelier(store, ref, other, best)))
                best = other;
    }
    return best;
}
