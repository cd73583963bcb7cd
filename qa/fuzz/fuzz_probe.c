/*
 * Probe packets. The input is a series of them, each given to a node as a request and as a reply.
 * Each is also laid over a true reply and signed, since a host that has the key may be broken too.
 */
#include "pmda/clock/node.h"
#include "pmda/clock/discipline.h"
#include "qa/fuzz/fuzz.h"

#include <sodium.h>
#include <stdlib.h>

enum {
    SIGNATURE_SIZE = 32,
    SIGNED_SIZE = PROBE_SIZE - SIGNATURE_SIZE,
    ROUNDS_MIN = 5 /* enough to lock */
};

static const struct clock_line wall = {.to = 1800000000 * SECOND};

static struct clock_node *make_node(uint64_t id, const struct node_settings *settings)
{
    struct clock_node *node = node_new(id, "fuzz");

    node_configure(node, settings, SECOND);
    node_update(node, SECOND, wall);
    return node;
}

static void deliver(struct clock_node *node, const uint8_t *packet, size_t length, int64_t now)
{
    uint8_t answer[PROBE_SIZE];

    if (node_answer(node, packet, length, now, now, answer) > length)
        abort();
    node_take_reply(node, node->peers[0], packet, length, now);
}

static void exchange(struct clock_node *node, struct clock_node *reference, const uint8_t *changes,
                     size_t length, int64_t now)
{
    uint8_t request[PROBE_SIZE], reply[PROBE_SIZE];

    if (!node_request(node, node->peers[0], now, request) ||
        !node_answer(reference, request, PROBE_SIZE, now + MICROSECOND, now + MICROSECOND, reply))
        return;
    for (size_t i = 0; i < length; i++)
        reply[i] ^= changes[i];
    crypto_generichash(reply + SIGNED_SIZE, SIGNATURE_SIZE, reply, SIGNED_SIZE, node->key.bytes,
                       PROBE_KEY_SIZE);
    deliver(node, reply, PROBE_SIZE, now + 2 * MICROSECOND);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct timeline timeline;
    const struct node_settings settings = {.interval = SECOND / 4, .peers = {"a"}, .peer_count = 1};
    struct discipline discipline = {0};
    struct clock_tag tag;
    int64_t now = SECOND;

    if (sodium_init() < 0)
        abort();
    struct clock_node *node = make_node(1, &settings);
    struct clock_node *reference = make_node(2, &(struct node_settings){.is_reference = true});

    timeline_restart(&timeline, &(struct clock_aim){.line = wall, .is_wall = true});
    for (int round = 0; size > 0 || round < ROUNDS_MIN; round++) {
        size_t length = min_size(size, PROBE_SIZE);

        deliver(node, data, length, now);
        exchange(node, reference, data, length, now);
        now += settings.interval;
        node_update(node, now, wall);
        discipline_steer(&discipline, &timeline, now, &(struct clock_line){0}, &node->status,
                         false);
        timeline_place_wall(&timeline, timeline_place(&timeline, now + SECOND, &tag),
                            &(struct timeline_wall_window){0});
        if (!timeline_is_valid(&timeline))
            abort();
        data += length;
        size -= length;
    }
    node_free(node);
    node_free(reference);
    return 0;
}
