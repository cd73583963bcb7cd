#include "client/import/packet/direction.h"

enum {
    CONVERSATIONS_MAX = 100000 /* a flood from forged addresses must not fill memory */
};

struct tcp_end {
    bool is_awaited; /* to send this acknowledgement, which it has owed since then */
    uint32_t acknowledgement;
    int64_t since;
    int64_t quickest; /* answer so far */
};

struct conversation {
    struct tcp_end ends[2];
};

struct pair {
    struct ip_address addresses[2];
};

/* Returns the index of the packet's sender. */
static int make_key(const struct packet *packet, struct pair *key)
{
    int sender = memcmp(&packet->source, &packet->destination, sizeof packet->source) > 0;

    key->addresses[sender] = packet->source;
    key->addresses[!sender] = packet->destination;
    return sender;
}

static struct conversation *find(const struct direction *direction, const struct pair *key)
{
    uint32_t id = table_find(&direction->conversations, KEY_OF(*key));

    return id == TABLE_NONE ? NULL : table_value(&direction->conversations, id);
}

static struct conversation *add(struct direction *direction, const struct pair *key)
{
    struct table *all = &direction->conversations;

    if (all->count == CONVERSATIONS_MAX)
        return NULL;
    all->value_size = sizeof(struct conversation);
    struct conversation *conversation = table_value(all, table_add(all, KEY_OF(*key), NULL));

    conversation->ends[0].quickest = conversation->ends[1].quickest = INT64_MAX;
    return conversation;
}

void direction_observe(struct direction *direction, const struct packet *packet, int64_t time)
{
    struct pair key;
    int from = make_key(packet, &key);
    struct conversation *conversation = find(direction, &key);

    if (!conversation && !(conversation = add(direction, &key)))
        return;
    struct tcp_end *sender = &conversation->ends[from], *receiver = &conversation->ends[!from];
    if (sender->is_awaited && (packet->flags & TCP_ACK) &&
        packet->acknowledged == sender->acknowledgement) {
        sender->quickest = min_i64(sender->quickest, wrapping_sub(time, sender->since));
        sender->is_awaited = false;
    }
    uint32_t advance = packet->payload_length + ((packet->flags & (TCP_SYN | TCP_FIN)) != 0);
    if (advance > 0)
        *receiver = (struct tcp_end){true, packet->sequence + advance, time, receiver->quickest};
}

enum packet_way direction_guess(const struct direction *direction, const struct packet *packet)
{
    struct pair key;
    int from = make_key(packet, &key);
    const struct conversation *conversation = find(direction, &key);
    int local = conversation && conversation->ends[1].quickest < conversation->ends[0].quickest;

    return from == local ? WAY_OUT : WAY_IN;
}

void direction_free(struct direction *direction)
{
    table_clear(&direction->conversations);
}
