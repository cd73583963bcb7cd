/*
 * This host as one node of the probing: it answers requests, probes its peers, chooses one to
 * follow, and says where corrected time should be. Times are local (see host_clock.h). It does no
 * I/O, so a simulation can drive it. One thread at a time.
 */
#pragma once

#include "pmda/clock/host_clock.h"
#include "pmda/clock/peer.h"
#include "pmda/clock/responder.h"

enum {
    NODE_PEERS_MAX = 16
};

enum node_state {
    NODE_UNSYNCHRONISED, /* nothing is configured to follow */
    NODE_REFERENCE,
    NODE_SEARCHING,
    NODE_LOCKED,
    NODE_HOLDOVER,
    NODE_WRONG_KEY,
    NODE_NO_REFERENCE,
    NODE_LOOP,
    NODE_TWO_REFERENCES,
    NODE_STATE_COUNT
};

struct node_settings {
    bool is_reference;
    int64_t interval; /* between bursts */
    struct probe_key key;
    char *peers[NODE_PEERS_MAX];
    size_t peer_count;
};

/* Callers may read the first group of members. */
struct clock_node {
    struct host_status status; /* without a reference, its time is the wall clock */
    enum node_state state;
    struct error detail; /* empty if all is well */
    uint64_t steps;      /* of the links that it followed */
    uint64_t answered, rejected[REJECTION_COUNT];
    struct clock_peer *peers[NODE_PEERS_MAX]; /* in the order of the settings */
    size_t peer_count;

    bool is_reference;
    struct probe_key key;
    struct responder responder;
    char rival[PROBE_NAME_SIZE]; /* another reference, and when it was last heard of */
    int64_t rival_heard;
};

/* `id` names the host for good, and is not 0. */
struct clock_node *node_new(uint64_t id, const char *name);
void node_free(struct clock_node *node);

/* Peers that stay keep what is known of them. An update must follow. */
void node_configure(struct clock_node *node, const struct node_settings *settings, int64_t now);

/* Holds over on the time, reference and confirmation in `earlier`, from before a restart. */
void node_resume(struct clock_node *node, const struct host_status *earlier);

/* Call it when node_due() says, after packets, and a few times a second. `wall` is from the local
 * clock. Returns whether a burst has ended or a state has changed. */
bool node_update(struct clock_node *node, int64_t now, struct clock_line wall);
int64_t node_due(const struct clock_node *node);

/* These two return the length of a packet to send, or 0. It must not be sent before `now`. */
size_t node_request(struct clock_node *node, struct clock_peer *peer, int64_t now,
                    uint8_t out[PROBE_SIZE]);
size_t node_answer(struct clock_node *node, const uint8_t *packet, size_t length, int64_t received,
                   int64_t now, uint8_t out[PROBE_SIZE]);
/* Likewise for a guest of this machine. `host` has been read since the request came, at `now`. */
size_t node_answer_guest(struct clock_node *node, const struct host_clock *host,
                         const uint8_t *packet, size_t length, int64_t now,
                         uint8_t out[PROBE_SIZE]);

void node_take_reply(struct clock_node *node, struct clock_peer *peer, const uint8_t *packet,
                     size_t length, int64_t received);

/* The kernel's stamp of a packet that was sent to `peer`, or with NULL, of an answer. */
void node_note_sent(struct clock_node *node, struct clock_peer *peer,
                    const uint8_t packet[PROBE_SIZE], int64_t sent);
