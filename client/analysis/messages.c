#include "client/analysis/messages.h"

#include "metrics/event/json.h"

#include <ctype.h>

static struct text field_name(enum message_side side)
{
    return side == MESSAGE_SEND ? TEXT("send") : TEXT("receive");
}

static struct text value_text(struct text fields, struct text name, struct buffer *scratch)
{
    struct field field;

    if (!fields_find(fields, name, &field) || field.type == FIELD_BOOL)
        return TEXT("");
    if (field.type == FIELD_STRING)
        return field.string;
    scratch->length = 0;
    json_add_value(scratch, &field);
    return buffer_text(scratch);
}

struct text message_key(struct text fields, enum message_side side, struct buffer *scratch)
{
    return value_text(fields, field_name(side), scratch);
}

static struct message_time time_of(const struct event_head *head, enum message_side side)
{
    int64_t later = side == MESSAGE_RECEIVE && head->type == EVENT_SPAN ? head->duration : 0;

    return (struct message_time){wrapping_add(clock_tag_raw_time(&head->clock, head->time), later),
                                 wrapping_add(head->time, later),
                                 clock_tag_is_bounded(&head->clock) ? head->clock.bound : -1};
}

void message_ends_add(struct message_ends *ends, size_t host, const struct event *event,
                      record_ref ref)
{
    struct buffer scratch = {0};
    struct field guessed;

    for (enum message_side side = MESSAGE_SEND; side <= MESSAGE_RECEIVE; side++) {
        struct text key = message_key(event->fields, side, &scratch);
        if (key.length == 0)
            continue;
        struct message_end *end = ARRAY_PUSH(*ends);
        *end = (struct message_end){
            .key = text_hash(key),
            .at = time_of(&event->head, side),
            .ref = ref,
            .host = host,
            .is_send = side == MESSAGE_SEND,
            .is_packet = text_starts_with(key, TEXT("tcp:")),
        };
        if (fields_find(event->fields, TEXT("guessed"), &guessed) && guessed.type == FIELD_BOOL &&
            guessed.boolean) {
            end->is_guess = true;
            end->is_send = false;
            end->source = text_hash(value_text(event->fields, TEXT("src"), &scratch));
            end->target = text_hash(value_text(event->fields, TEXT("dst"), &scratch));
        }
    }
    buffer_free(&scratch);
}

static int by_group(const struct message_end *a, const struct message_end *b)
{
    return ORDER(a->key, b->key) ?: ORDER(a->host, b->host) ?: ORDER(a->is_guess, b->is_guess) ?: ORDER(a->is_send, b->is_send);
}

static int by_group_and_time(const void *left, const void *right)
{
    const struct message_end *a = left, *b = right;

    return by_group(a, b) ?: ORDER(a->at.wall, b->at.wall);
}

/* Whether unrelated hosts used one key, so that nobody knows whose message arrived. */
static bool has_rival_senders(const struct message_group *groups, size_t count,
                              const char *const *host_names)
{
    const char *sender = NULL;

    for (const struct message_group *group = groups; group < groups + count; group++) {
        if (!group->ends->is_send || group->ends->is_packet || group->is_relayed)
            continue;
        if (sender && strcmp(sender, host_names[group->ends->host]) != 0)
            return true;
        sender = host_names[group->ends->host];
    }
    return false;
}

static bool may_pair(const struct message_end *a, const struct message_end *b)
{
    return a->is_guess || b->is_guess ? a->host != b->host : a->is_send != b->is_send;
}

void messages_match(struct message_ends *ends, const char *const *host_names,
                    message_visitor *visit, void *context)
{
    ARRAY_OF(struct message_group) groups = {0};

    ARRAY_SORT(*ends, by_group_and_time);
    for (size_t i = 0; i < ends->count; i++) {
        const struct message_end *end = &ends->items[i];
        bool is_same_host = groups.count > 0 && end[-1].host == end->host;
        if (!is_same_host || by_group(&end[-1], end) != 0) {
            if (is_same_host)
                ARRAY_LAST(groups).is_relayed = true;
            *ARRAY_PUSH(groups) = (struct message_group){end, 0, is_same_host};
        }
        ARRAY_LAST(groups).count++;
        if (i + 1 < ends->count && end[1].key == end->key)
            continue;

        bool has_rivals = has_rival_senders(groups.items, groups.count, host_names);
        for (const struct message_group *a = groups.items; a < groups.items + groups.count; a++)
            for (const struct message_group *b = a + 1; b < groups.items + groups.count; b++)
                if (may_pair(a->ends, b->ends))
                    visit(context, a, b, a->count == b->count && !has_rivals);
        groups.count = 0;
    }
    free(groups.items);
}

bool message_has_side(const struct store *store, record_ref ref, enum message_side side)
{
    struct field key;

    return fields_find(store_fields(store, ref), field_name(side), &key) && key.type != FIELD_BOOL;
}

static bool has_text(const struct store_chunk *chunk, struct text text)
{
    return memmem(chunk->values.data, chunk->values.length, text.data, text.length) != NULL;
}

bool store_may_have_messages(const struct store *store)
{
    for (size_t i = 0; i < store->chunks.count; i++)
        if (store->chunks.items[i]->values.length &&
            has_text(store->chunks.items[i], field_name(MESSAGE_RECEIVE)))
            return true;
    return false;
}

static bool may_have_key(const struct store_chunk *chunk, struct text key)
{
    /* A number is not stored as its digits. */
    if (isdigit((unsigned char)key.data[0]) || key.data[0] == '-')
        return has_text(chunk, TEXT("send")) || has_text(chunk, TEXT("receive"));
    return has_text(chunk, key);
}

static void find_ends(struct message_ends *ends, const struct store *store, struct text key,
                      record_ref from)
{
    uint64_t hash = text_hash(key);
    struct event event;

    ends->count = 0;
    for (size_t index = 0; index < store->chunks.count; index++) {
        const struct store_chunk *chunk = store->chunks.items[index];
        record_ref first = store->first + index * CHUNK_RECORDS;
        if (!store_is_older(from, first + chunk->count) || !may_have_key(chunk, key))
            continue;
        for (uint32_t i = 0; i < chunk->count; i++) {
            if (chunk->records[i].is_superseded || !chunk->records[i].fields)
                continue;
            size_t kept = ends->count;
            store_event(store, first + i, &event);
            message_ends_add(ends, store_origin(store, first + i)->host, &event, first + i);
            for (size_t added = kept; added < ends->count; added++)
                if (ends->items[added].key == hash)
                    ends->items[kept++] = ends->items[added];
            ends->count = kept;
        }
    }
}

struct other_end_search {
    record_ref ref;
    bool is_send;
    const struct message_end *best;
};

static bool is_likelier(const struct message_end *own, const struct message_end *a,
                        const struct message_end *b)
{
    if ((a->host == own->host) != (b->host == own->host))
        return b->host == own->host;
    return llabs(time_clamp(a->at.time) - time_clamp(own->at.time)) <
           llabs(time_clamp(b->at.time) - time_clamp(own->at.time));
}

static void keep_likeliest(void *context, const struct message_group *first,
                           const struct message_group *second, bool is_one_to_one)
{
    struct other_end_search *search = context;

    for (int side = 0; side < 2; side++) {
        const struct message_group *own = side ? second : first, *other = side ? first : second;
        for (size_t i = 0; i < own->count; i++) {
            const struct message_end *end = &own->ends[i];
            if (end->ref != search->ref || !(end->is_guess || end->is_send == search->is_send))
                continue;
            for (size_t j = 0; j < other->count; j++)
                if ((i == j || !is_one_to_one) && other->ends[j].ref != search->ref &&
                    (!search->best || is_likelier(end, &other->ends[j], search->best)))
                    search->best = &other->ends[j];
        }
    }
}

record_ref message_other_end(const struct store *store, record_ref ref, record_ref from)
{
    struct other_end_search search = {ref, message_has_side(store, ref, MESSAGE_SEND), NULL};
    struct buffer digits = {0};
    struct message_ends ends = {0};
    struct text key = message_key(store_fields(store, ref),
                                  search.is_send ? MESSAGE_SEND : MESSAGE_RECEIVE, &digits);

    if (key.length)
        find_ends(&ends, store, key, from);
    if (ends.count && from != store->first)
        find_ends(&ends, store, key, store->first);
    messages_match(&ends, store->host_names.items, keep_likeliest, &search);

    record_ref other = search.best ? search.best->ref : NO_RECORD;
    free(ends.items);
    buffer_free(&digits);
    return other;
}
