/*
 * A host that this one probes: when to send, which replies to believe, and the link that they add
 * up to. Times are local. No I/O; one thread at a time.
 */
#pragma once

#include "metrics/clock/link.h"
#include "pmda/clock/packet.h"

enum {
    PEER_BURST = 8,     /* replies that end a burst; at most twice as many requests are sent */
    PEER_REQUESTS = 64, /* a reply counts if it is to one of this many last requests */
};

enum peer_state {
    PEER_SEARCHING,
    PEER_SILENT,
    PEER_UNREACHABLE,
    PEER_WRONG_KEY,
    PEER_UNSYNCHRONISED,
    PEER_LOOP,
    PEER_FOLLOWER,
    PEER_TOO_FAR,
    PEER_OTHER_REFERENCE,
    PEER_USABLE,
    PEER_SELECTED,
    PEER_STATE_COUNT
};

/* The wall clock of a guest's host, at some moment between two times of the guest. */
struct kvm_reading {
    int64_t before, host_wall, after; /* host_wall is 0 if there is no reading */
};

struct request_slot {
    uint64_t sequence;
    struct clock_exchange exchange;
    bool is_answered, is_new; /* new: the link has yet to get it in its present form */
    bool has_own_stamp, has_remote_stamp;
    struct kvm_reading reading;     /* that went with the request */
    struct clock_exchange from_kvm; /* what that comes to, if `has_kvm` */
    bool has_kvm;
};

struct inversions {
    uint64_t messages, raw, corrected;
    uint64_t own_reference, peer_reference; /* the counts start again when either changes */
};

struct clock_peer {
    char *name; /* as configured */
    enum peer_state state;
    struct error problem; /* why it is unreachable */
    bool is_vsock;
    struct error kvm_problem; /* why the last reading from KVM was not used, or not made */

    /* As of the last burst that was answered. */
    struct clock_link link;
    struct host_status status;
    struct clock_line time; /* from the local clock to the peer's corrected time */
    int64_t confirmed;      /* status.confirmed, on the local clock */
    bool has_kernel_stamps, has_kvm;
    uint64_t bursts; /* answered, in the peer's present run */
    uint64_t sent, received, segments, steps;
    struct inversions inversions;

    uint64_t session;
    int64_t interval;
    int64_t started, refused, failed; /* when it was made, last refused, last unreachable */
    int64_t next_burst, next_request, settle_by;
    unsigned requests_left, replies_wanted, unanswered, hurried_bursts;
    struct request_slot slots[PEER_REQUESTS];
    struct host_status latest; /* from the reply with the highest sequence */
    uint64_t latest_sequence;
    struct kvm_reading reading; /* for the next request */
    int64_t kvm_distrusted_until;
};

/* `session` must be random. */
struct clock_peer *peer_new(const char *name, uint64_t session, int64_t interval, int64_t now);
void peer_free(struct clock_peer *peer);

/* When peer_next_request() or peer_settle() will next have something to do. */
int64_t peer_due(const struct clock_peer *peer);

/* If a request is due, fills in all of it but the status. It must not be sent before `now`. */
bool peer_next_request(struct clock_peer *peer, int64_t now, struct probe_packet *request);
/* Has the next request carry it, which must be soon. Only for the host of this virtual machine. */
void peer_note_reading(struct clock_peer *peer, struct kvm_reading reading);
/* The kernel's stamp of a request. */
void peer_note_sent(struct clock_peer *peer, const struct probe_packet *request, int64_t sent);
void peer_note_failure(struct clock_peer *peer, int64_t now, const char *cause);

/* Takes an authentic reply or a refusal. */
enum rejection peer_take(struct clock_peer *peer, const struct probe_packet *reply,
                         int64_t received);

/* Once a burst is over, hands its exchanges to the link, and returns true. `own` is this host. */
bool peer_settle(struct clock_peer *peer, int64_t now, const struct host_status *own);

/* Whether it has answered lately. */
bool peer_is_heard(const struct clock_peer *peer, int64_t now);

/* Its state, judged alone: at best PEER_USABLE. `self` is this host's id. */
enum peer_state peer_judge(const struct clock_peer *peer, int64_t now, uint64_t self);
