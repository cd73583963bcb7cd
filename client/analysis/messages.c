#include "client/analysis/messages.h"

#include "metrics/event/json.h"

#include <ctype.h>

static struct text field_name(enum message_side side)
{
    return side == MESSAGE_SEND ? TEXT("send") : TEXT("receive");
}

static bool find_key(const struct store *store, record_ref ref, enum message_side side,
                     struct field *key)
{
    return fields_find(store_fields(store, ref), field_name(side), key) && key->type != FIELD_BOOL;
}

/* A number is its digits, so that 17 from a script equals "17" from a log. Empty if there is none.
 */
static struct text key_of(const struct store *store, record_ref ref, enum message_side side,
                          struct buffer *scratch)
{
    struct field key;

    if (!find_key(store, ref, side, &key))
        return TEXT("");
    if (key.type == FIELD_STRING)
        return key.string;
    scratch->length = 0;
    json_add_value(scratch, &key);
    return buffer_text(scratch);
}

bool message_has_side(const struct store *store, record_ref ref, enum message_side side)
{
    struct field key;

    return find_key(store, ref, side, &key);
}

bool message_side_of(const struct store *store, record_ref ref, enum message_side *side)
{
    *side = message_has_side(store, ref, MESSAGE_SEND) ? MESSAGE_SEND : MESSAGE_RECEIVE;
    return message_has_side(store, ref, *side);
}

static bool is_guess(const struct store *store, record_ref ref)
{
    struct field guessed;

    return fields_find(store_fields(store, ref), TEXT("guessed"), &guessed) &&
           guessed.type == FIELD_BOOL && guessed.boolean;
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

struct search {
    const struct store *store;
    record_ref ref;
    enum message_side side, wanted;
    struct text key;
    struct buffer scratch;
};

static bool has_text(const struct chunk *chunk, struct text text)
{
    return chunk->extra.length &&
           memmem(chunk->extra.data, chunk->extra.length, text.data, text.length);
}

/* A number is not stored as its digits. */
static bool may_be_in(const struct search *search, const struct chunk *chunk)
{
    bool may_be_number = isdigit((unsigned char)search->key.data[0]) || search->key.data[0] == '-';

    return has_text(chunk, may_be_number ? field_name(search->wanted) : search->key);
}

/* Where a capture has guessed its direction, both ends may claim the same side. */
static bool is_other_end(struct search *search, record_ref other)
{
    const struct store *store = search->store;

    if (other == search->ref || store_record(store, other)->is_superseded)
        return false;
    if (text_equal(key_of(store, other, search->wanted, &search->scratch), search->key))
        return true;
    return store_origin(store, other)->host != store_origin(store, search->ref)->host &&
           text_equal(key_of(store, other, search->side, &search->scratch), search->key) &&
           (is_guess(store, search->ref) || is_guess(store, other));
}

record_ref message_other_end(const struct store *store, record_ref ref, record_ref from)
{
    struct search search = {.store = store, .ref = ref};
    struct buffer digits = {0};
    record_ref best = NO_RECORD;

    if (!message_side_of(store, ref, &search.side))
        return NO_RECORD;
    search.wanted = search.side == MESSAGE_SEND ? MESSAGE_RECEIVE : MESSAGE_SEND;
    search.key = key_of(store, ref, search.side, &digits);
    for (size_t index = 0; search.key.length && index < store->chunks.count; index++) {
        const struct chunk *chunk = store->chunks.items[index];
        record_ref first = store->first + index * CHUNK_RECORDS;
        if (!store_is_older(from, first + chunk->count) || !may_be_in(&search, chunk))
            continue;
        for (record_ref other = first; other != first + chunk->count; other++)
            if (is_other_end(&search, other) && (!best || is_likelier(store, ref, other, best)))
                best = other;
    }
    buffer_free(&digits);
    buffer_free(&search.scratch);
    return best;
}
