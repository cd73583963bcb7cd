/*
 * Probe packets. The input is a series of packets, each given to a node as a request and as a
 * reply: as it is, and then signed, since a host that has the key may be broken too.
 */
#include "pmda/clock/node.h"
#include "pmda/clock/pilot.h"
#include "qa/fuzz/fuzz.h"

#include <sodium.h>
#include <stdlib.h>

static void deliver(struct node *node, const uint8_t *packet, size_t length, int64_t now)
{
    uint8_t answer[PROBE_SIZE];

    if (node_answer(node, packet, length, now, now, answer) > length)
        abort();
    node_take_reply(node, node->peers[0], packet, length, now);
}

/* Gives `packet` the header of `request`, with its own type, and a signature. */
static void make_authentic(uint8_t *packet, const uint8_t *request, const struct probe_key *key)
{
    enum {
        TYPE_AT = 5,
        SESSION_AT = 8,
        SIGNED_SIZE = PROBE_SIZE - 32
    };

    memcpy(packet, request, TYPE_AT);
    packet[TYPE_AT] = packet[TYPE_AT] & 1 ? PROBE_REQUEST : PROBE_REPLY;
    memcpy(packet + SESSION_AT, request + SESSION_AT, PROBE_HEADER_SIZE - SESSION_AT);
    crypto_generichash(packet + SIGNED_SIZE, 32, packet, SIGNED_SIZE, key->bytes,
                       sizeof key->bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct timeline timeline;
    const struct clock_line same = {0}, wall = {.to = 1800000000 * SECOND};
    struct node_settings settings = {.interval = SECOND / 4, .peers = {"peer"}, .peer_count = 1};
    struct pilot pilot = {0};
    int64_t now = SECOND;

    if (sodium_init() < 0)
        abort();
    struct node *node = node_new(1, "fuzz");

    node_configure(node, &settings, now);
    timeline_restart(&timeline, &(struct clock_aim){.line = wall, .is_wall = true});
    node_update(node, now, wall);
    for (size_t at = 0; at < size; at += PROBE_SIZE) {
        uint8_t request[PROBE_SIZE], packet[PROBE_SIZE] = {0};
        size_t length = min_size(size - at, PROBE_SIZE);
        struct clock_tag tag;

        deliver(node, data + at, length, now);
        memcpy(packet, data + at, length);
        if (node_request(node, node->peers[0], now, request)) {
            make_authentic(packet, request, &settings.key);
            deliver(node, packet, PROBE_SIZE, now + MILLISECOND);
        }
        now += settings.interval;
        node_update(node, now, wall);
        pilot_steer(&pilot, &timeline, now, &same, &node->status, false);
        timeline_place_wall(&timeline, timeline_place(&timeline, now + SECOND, &tag), &tag);
        if (!timeline_is_valid(&timeline))
            abort();
    }
    node_free(node);
    return 0;
}
