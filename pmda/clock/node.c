#include "pmda/clock/node.h"

#include <sodium.h>
#include <stdlib.h>

/* Longer than the longest interval between bursts. */
#define RIVAL_MEMORY (5 * SECOND)

static uint64_t random_id(void)
{
    uint64_t id;

    randombytes_buf(&id, sizeof id);
    return id | 1;
}

struct clock_node *node_new(uint64_t id, const char *name)
{
    struct clock_node *node = must_calloc(1, sizeof *node);

    node->status.path[0] = id;
    node->status.run = random_id();
    snprintf(node->status.name, sizeof node->status.name, "%s", name);
    return node;
}

void node_free(struct clock_node *node)
{
    for (size_t i = 0; i < node->peer_count; i++)
        peer_free(node->peers[i]);
    free(node);
}

static struct clock_peer *take_peer(struct clock_node *node, const char *name)
{
    for (size_t i = 0; i < node->peer_count; i++) {
        struct clock_peer *peer = node->peers[i];

        if (strcmp(peer->name, name) == 0) {
            node->peers[i] = node->peers[--node->peer_count];
            return peer;
        }
    }
    return NULL;
}

void node_configure(struct clock_node *node, const struct node_settings *settings, int64_t now)
{
    struct clock_peer *peers[NODE_PEERS_MAX] = {0};

    for (size_t i = 0; i < settings->peer_count; i++) {
        peers[i] = take_peer(node, settings->peers[i]);
        if (!peers[i])
            peers[i] = peer_new(settings->peers[i], random_id(), settings->interval, now);
        peers[i]->interval = settings->interval;
    }
    for (size_t i = 0; i < node->peer_count; i++)
        peer_free(node->peers[i]);
    memcpy(node->peers, peers, sizeof peers);
    node->peer_count = settings->peer_count;
    if (node->is_reference != settings->is_reference || node->peer_count == 0)
        node->status.reference = 0;
    node->is_reference = settings->is_reference;
    node->key = settings->key;
}

void node_resume(struct clock_node *node, const struct host_status *earlier)
{
    if (node->is_reference || node->peer_count == 0)
        return;
    node->status.time = earlier->time;
    node->status.confirmed = earlier->confirmed;
    node->status.reference = earlier->reference;
    memcpy(node->status.reference_name, earlier->reference_name, PROBE_NAME_SIZE - 1);
}

/* Whether the host has its reference's time at first hand, and not from memory. */
static bool is_live(const struct host_status *status)
{
    return status->quality == CLOCK_REFERENCE || status->quality == CLOCK_LOCKED;
}

static void notice_rival(struct clock_node *node, const struct host_status *other, int64_t now)
{
    if (!is_live(&node->status) || !is_live(other) || other->reference == node->status.reference)
        return;
    memcpy(node->rival, other->reference_name, sizeof node->rival);
    node->rival_heard = now;
}

size_t node_request(struct clock_node *node, struct clock_peer *peer, int64_t now,
                    uint8_t out[PROBE_SIZE])
{
    struct probe_packet request;

    if (!peer_next_request(peer, now, &request))
        return 0;
    request.status = node->status;
    return probe_encode(&request, &node->key, out);
}

/* KVM gives a guest the real wall clock, as the kernel does in a packet's stamp. */
static void place_reading(const struct host_clock *host, int64_t wall, struct probe_packet *reply)
{
    int64_t earliest, latest;

    if (host_clock_convert(host, wall, &earliest, &latest) && clock_time_is_valid(earliest) &&
        clock_time_is_valid(latest)) {
        reply->kvm_earliest = earliest;
        reply->kvm_latest = latest;
    }
}

static size_t answer(struct clock_node *node, const struct host_clock *host, const uint8_t *packet,
                     size_t length, int64_t received, int64_t now, uint8_t out[PROBE_SIZE])
{
    struct probe_packet request, reply;
    enum rejection rejection = probe_decode(packet, length, &node->key, &request);

    if (rejection != REJECT_MALFORMED && request.type != PROBE_REQUEST)
        rejection = REJECT_MALFORMED;
    if (rejection == REJECT_NONE)
        rejection = responder_admit(&node->responder, &request, now, &reply);
    if (rejection != REJECT_NONE) {
        node->rejected[rejection]++;
        if (rejection != REJECT_WRONG_KEY || !responder_may_refuse(&node->responder, now))
            return 0;
        request.type = PROBE_REFUSAL;
        return probe_encode(&request, &node->key, out);
    }
    notice_rival(node, &request.status, now);
    node->answered++;
    reply.received = received;
    reply.sent = max_i64(received, now);
    reply.status = node->status;
    if (host && request.kvm_wall)
        place_reading(host, request.kvm_wall, &reply);
    return probe_encode(&reply, &node->key, out);
}

size_t node_answer(struct clock_node *node, const uint8_t *packet, size_t length, int64_t received,
                   int64_t now, uint8_t out[PROBE_SIZE])
{
    return answer(node, NULL, packet, length, received, now, out);
}

size_t node_answer_guest(struct clock_node *node, const struct host_clock *host,
                         const uint8_t *packet, size_t length, int64_t now, uint8_t out[PROBE_SIZE])
{
    return answer(node, host, packet, length, now, now, out);
}

void node_take_reply(struct clock_node *node, struct clock_peer *peer, const uint8_t *packet,
                     size_t length, int64_t received)
{
    struct probe_packet reply;
    enum rejection rejection = probe_decode(packet, length, &node->key, &reply);

    if (rejection == REJECT_NONE)
        rejection =
            reply.type == PROBE_REQUEST ? REJECT_MALFORMED : peer_take(peer, &reply, received);
    if (rejection != REJECT_NONE)
        node->rejected[rejection]++;
}

void node_note_sent(struct clock_node *node, struct clock_peer *peer,
                    const uint8_t packet[PROBE_SIZE], int64_t sent)
{
    struct probe_packet probe;

    if (!probe_peek(packet, PROBE_SIZE, &probe))
        return;
    if (peer)
        peer_note_sent(peer, &probe, sent);
    else
        responder_note_sent(&node->responder, &probe, sent);
}

static struct clock_peer *find_peer(const struct clock_node *node, enum peer_state state)
{
    for (size_t i = 0; i < node->peer_count; i++) {
        if (node->peers[i]->state == state)
            return node->peers[i];
    }
    return NULL;
}

/* That of the first peer with a live one, so that hosts with the same settings choose alike. */
static uint64_t choose_reference(const struct clock_node *node)
{
    const struct clock_peer *first = find_peer(node, PEER_USABLE);

    if (node->is_reference)
        return node->status.path[0];
    for (size_t i = 0; i < node->peer_count; i++) {
        if (node->peers[i]->state == PEER_USABLE && is_live(&node->peers[i]->status))
            return node->peers[i]->status.reference;
    }
    return node->status.reference || !first ? node->status.reference : first->status.reference;
}

static double bound_at(struct clock_line line, int64_t now)
{
    return (double)clock_line_move(line, now).bound;
}

/* The usable peer with the best bound; the one followed so far is given up only for a clear gain.
 */
static struct clock_peer *choose_peer(const struct clock_node *node,
                                      const struct clock_peer *current, int64_t now)
{
    struct clock_peer *best = NULL;
    double best_bound = 0;

    for (size_t i = 0; i < node->peer_count; i++) {
        struct clock_peer *peer = node->peers[i];
        double bound = bound_at(peer->time, now) * (peer == current ? 0.7 : 1);

        if (peer->state != PEER_USABLE)
            continue;
        if (!best || is_live(&peer->status) > is_live(&best->status) ||
            (is_live(&peer->status) == is_live(&best->status) && bound < best_bound)) {
            best = peer;
            best_bound = bound;
        }
    }
    /* Another host's memory of the reference is of use only if it is better than ours. */
    if (best && !is_live(&best->status) && node->status.reference &&
        best_bound >= bound_at(node->status.time, now))
        return NULL;
    return best;
}

static void set_path(struct host_status *status, const struct clock_peer *next)
{
    for (size_t i = 1; i < PROBE_PATH_MAX; i++)
        status->path[i] = next ? next->status.path[i - 1] : 0;
}

static void follow_peer(struct host_status *status, struct clock_peer *peer)
{
    peer->state = PEER_SELECTED;
    status->quality = is_live(&peer->status) ? CLOCK_LOCKED : CLOCK_HOLDOVER;
    status->time = peer->time;
    status->confirmed = peer->confirmed;
    status->reference = peer->status.reference;
    memcpy(status->reference_name, peer->status.reference_name, PROBE_NAME_SIZE);
    set_path(status, peer);
}

static void follow_wall(struct clock_node *node, int64_t now, struct clock_line wall)
{
    struct host_status *status = &node->status;

    status->quality = node->is_reference ? CLOCK_REFERENCE : CLOCK_UNSYNCHRONISED;
    status->time = wall;
    status->confirmed = now;
    status->reference = node->is_reference ? status->path[0] : 0;
    memcpy(status->reference_name, node->is_reference ? status->name : (char[PROBE_NAME_SIZE]){0},
           PROBE_NAME_SIZE);
    /* Hosts that wait for each other find out from their paths. */
    set_path(status, node->is_reference ? NULL : find_peer(node, PEER_UNSYNCHRONISED));
}

static void choose_time(struct clock_node *node, const struct clock_peer *current, int64_t now,
                        struct clock_line wall)
{
    uint64_t reference = choose_reference(node);

    for (size_t i = 0; i < node->peer_count; i++) {
        struct clock_peer *peer = node->peers[i];

        if (peer->state == PEER_USABLE && peer->status.reference != reference)
            peer->state = PEER_OTHER_REFERENCE;
    }
    struct clock_peer *chosen = node->is_reference ? NULL : choose_peer(node, current, now);

    if (chosen)
        follow_peer(&node->status, chosen);
    else if (!node->is_reference && node->status.reference)
        node->status.quality = CLOCK_HOLDOVER;
    else
        follow_wall(node, now, wall);
    node->status.wall = clock_line_move(wall, node->status.time.from);
}

static void explain_peer(const struct clock_peer *peer, struct error *detail)
{
    static const char *const reasons[PEER_STATE_COUNT] = {
        [PEER_SEARCHING] = "is being probed",
        [PEER_SILENT] = "does not answer; check that its agent runs and listens there",
        [PEER_UNREACHABLE] = "cannot be reached: ",
        [PEER_WRONG_KEY] = "refuses this host's key; give both the same key file",
        [PEER_UNSYNCHRONISED] = "has no reference; set reference = yes on one host",
        [PEER_LOOP] = "leads back to this host; set reference = yes on one host",
        [PEER_FOLLOWER] = "takes its time from this host",
        [PEER_TOO_FAR] = "is too many hops from its reference",
        [PEER_OTHER_REFERENCE] = "has another reference",
        [PEER_USABLE] = "has lost the reference",
        [PEER_SELECTED] = "has lost the reference",
    };

    error_set(detail, "peer %s %s%s", peer->name, reasons[peer->state],
              peer->state == PEER_UNREACHABLE                 ? peer->problem.message
              : peer->state == PEER_SILENT && !peer->is_vsock ? ", and the firewalls between"
                                                              : "");
}

/* Of the reasons why the node is not locked, the one that most needs someone to act. */
static enum node_state explain_unlocked(const struct clock_node *node, struct error *detail)
{
    static const struct {
        enum peer_state peer;
        enum node_state node;
    } causes[] = {
        {PEER_WRONG_KEY, NODE_WRONG_KEY},
        {PEER_SEARCHING, NODE_SEARCHING},
        {PEER_UNREACHABLE, NODE_SEARCHING},
        {PEER_SILENT, NODE_SEARCHING},
        {PEER_LOOP, NODE_LOOP},
        {PEER_FOLLOWER, NODE_LOOP},
    };

    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        const struct clock_peer *peer = find_peer(node, causes[i].peer);

        if (peer) {
            explain_peer(peer, detail);
            return causes[i].node;
        }
    }
    explain_peer(node->peers[0], detail);
    return NODE_NO_REFERENCE;
}

static enum node_state find_state(struct clock_node *node, int64_t now)
{
    const struct host_status *status = &node->status;

    node->detail.message[0] = '\0';
    if (is_live(status) && node->rival_heard && now - node->rival_heard < RIVAL_MEMORY) {
        error_set(&node->detail, "both %s and %s are references; set reference = no on one",
                  status->reference_name, node->rival);
        return NODE_TWO_REFERENCES;
    }
    if (is_live(status))
        return node->is_reference ? NODE_REFERENCE : NODE_LOCKED;
    if (node->peer_count == 0)
        return NODE_UNSYNCHRONISED;
    enum node_state state = explain_unlocked(node, &node->detail);

    return status->reference ? NODE_HOLDOVER : state;
}

bool node_update(struct clock_node *node, int64_t now, struct clock_line wall)
{
    const struct clock_peer *current = find_peer(node, PEER_SELECTED);
    enum node_state state = node->state;
    uint64_t reference = node->status.reference;
    bool has_settled[NODE_PEERS_MAX] = {0}, has_changed = false;

    for (size_t i = 0; i < node->peer_count; i++) {
        struct clock_peer *peer = node->peers[i];
        uint64_t steps = peer->steps;

        has_settled[i] = peer_settle(peer, now, &node->status);
        peer->state = peer_judge(peer, now, node->status.path[0]);
        node->steps += peer == current && peer->steps != steps;
    }
    choose_time(node, current, now, wall);
    if (node->status.reference != reference)
        node->rival_heard = 0;
    for (size_t i = 0; i < node->peer_count; i++) {
        if (has_settled[i])
            notice_rival(node, &node->peers[i]->status, now);
        has_changed |= has_settled[i];
    }
    node->state = find_state(node, now);
    node->status.in_loop = node->state == NODE_LOOP;
    return has_changed || node->state != state;
}

int64_t node_due(const struct clock_node *node)
{
    int64_t due = INT64_MAX;

    for (size_t i = 0; i < node->peer_count; i++)
        due = min_i64(due, peer_due(node->peers[i]));
    return due;
}
