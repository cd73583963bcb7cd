#include "client/import/vantage.h"

#include <search.h>
#include <stdlib.h>

enum {
    CONVERSATIONS_MAX = 100000 /* a flood from forged addresses must not fill memory */
};

struct end {
    bool is_awaited; /* to send this acknowledgement, which it has owed since then */
    uint32_t acknowledgement;
    int64_t since;
    int64_t quickest; /* answer so far */
};

struct conversation {
    struct address addresses[2]; /* the lower first */
    struct end ends[2];
};

static int compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct address[2]));
}

/* Returns the index of the packet's sender. */
static int make_key(const struct packet *packet, struct address key[2])
{
    int sender = memcmp(&packet->source, &packet->destination, sizeof packet->source) > 0;

    key[sender] = packet->source;
    key[!sender] = packet->destination;
    return sender;
}

static struct conversation *find(const struct vantage *vantage, const struct address key[2])
{
    struct conversation **node = tfind(key, &vantage->conversations, compare);

    return node ? *node : NULL;
}

static struct conversation *add(struct vantage *vantage, const struct address key[2])
{
    if (vantage->count == CONVERSATIONS_MAX)
        return NULL;
    struct conversation *conversation = must_calloc(1, sizeof *conversation);

    *conversation =
        (struct conversation){{key[0], key[1]}, {{.quickest = INT64_MAX}, {.quickest = INT64_MAX}}};
    if (!tsearch(conversation, &vantage->conversations, compare)) {
        free(conversation);
        return NULL;
    }
    vantage->count++;
    return conversation;
}

void vantage_observe(struct vantage *vantage, const struct packet *packet, int64_t time)
{
    struct address key[2];
    int from = make_key(packet, key);
    struct conversation *conversation = find(vantage, key);

    if (!conversation && !(conversation = add(vantage, key)))
        return;
    struct end *sender = &conversation->ends[from], *receiver = &conversation->ends[!from];
    if (sender->is_awaited && (packet->flags & TCP_ACK) &&
        packet->acknowledged == sender->acknowledgement) {
        sender->quickest = min_i64(sender->quickest, wrapping_sub(time, sender->since));
        sender->is_awaited = false;
    }
    uint32_t advance = packet->payload_length + ((packet->flags & (TCP_SYN | TCP_FIN)) != 0);
    if (advance > 0)
        *receiver = (struct end){true, packet->sequence + advance, time, receiver->quickest};
}

enum packet_way vantage_guess(const struct vantage *vantage, const struct packet *packet)
{
    struct address key[2];
    int from = make_key(packet, key);
    const struct conversation *conversation = find(vantage, key);
    int local = conversation && conversation->ends[1].quickest < conversation->ends[0].quickest;

    return from == local ? WAY_OUT : WAY_IN;
}

void vantage_free(struct vantage *vantage)
{
    tdestroy(vantage->conversations, free);
    *vantage = (struct vantage){0};
}
