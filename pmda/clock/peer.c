#include "pmda/clock/peer.h"

#include <stdlib.h>

/* A request follows the reply to the one before, which keeps both hosts awake, or else this. */
#define REQUEST_GAP (2 * MILLISECOND)
#define REPLY_WAIT (50 * MILLISECOND)
#define HURRIED_INTERVAL (100 * MILLISECOND)
#define RETRY_INTERVAL (500 * MILLISECOND)
#define SILENCE_MIN (2 * SECOND)
#define FAILURE_MEMORY (10 * SECOND) /* some failures show only every few seconds */
#define KVM_DISTRUST (60 * SECOND)
/* A host knows of a step of its wall clock for a second, so an older reading may have missed one.
 */
#define KVM_AGE_MAX (500 * MILLISECOND)

enum {
    BURSTS_TO_LOCK = 3,
    HURRIED_BURSTS = 6, /* after a start or a step, while the rate is hardly known */
};

struct clock_peer *peer_new(const char *name, uint64_t session, int64_t interval, int64_t now)
{
    struct clock_peer *peer = must_calloc(1, sizeof *peer);

    peer->name = must_strdup(name);
    peer->session = session;
    peer->interval = interval;
    peer->started = peer->next_burst = now;
    peer->settle_by = INT64_MAX;
    return peer;
}

void peer_free(struct clock_peer *peer)
{
    clock_link_free(&peer->link);
    free(peer->name);
    free(peer);
}

static bool is_recent(const struct clock_peer *peer, int64_t time, int64_t now)
{
    return time != 0 && now - time < max_i64(SILENCE_MIN, 4 * peer->interval);
}

bool peer_is_heard(const struct clock_peer *peer, int64_t now)
{
    return peer->link.is_fitted && is_recent(peer, peer->link.last, now);
}

int64_t peer_due(const struct clock_peer *peer)
{
    return min_i64(peer->settle_by, peer->requests_left ? peer->next_request : peer->next_burst);
}

static void start_burst(struct clock_peer *peer, int64_t now)
{
    bool is_heard = peer_is_heard(peer, now);
    int64_t interval = is_heard ? peer->interval : min_i64(peer->interval, RETRY_INTERVAL);
    /* Up to an eighth sooner, so as not to keep step with other probers or with periodic traffic.
     */
    uint64_t jitter = (peer->session + peer->sent) * UINT64_C(0x9e3779b97f4a7c15) >> 32;

    peer->next_burst = now + interval - (int64_t)(jitter % (uint64_t)(interval / 8));
    peer->next_request = now;
    peer->requests_left = is_heard ? 2 * PEER_BURST : 1;
    peer->replies_wanted = PEER_BURST;
    peer->unanswered = 0;
}

bool peer_next_request(struct clock_peer *peer, int64_t now, struct probe_packet *request)
{
    if (peer->requests_left == 0 && now >= peer->next_burst)
        start_burst(peer, now);
    if (peer->requests_left == 0 || now < peer->next_request)
        return false;
    peer->requests_left--;
    peer->unanswered++;
    peer->next_request = now + REQUEST_GAP;
    peer->sent++;
    peer->slots[peer->sent % PEER_REQUESTS] = (struct request_slot){
        .sequence = peer->sent, .exchange.sent = now, .reading = peer->reading};
    *request = (struct probe_packet){.type = PROBE_REQUEST,
                                     .session = peer->session,
                                     .sequence = peer->sent,
                                     .kvm_wall = peer->reading.host_wall};
    peer->reading.host_wall = 0;
    return true;
}

void peer_note_reading(struct clock_peer *peer, struct kvm_reading reading)
{
    if (reading.before >= peer->kvm_distrusted_until && clock_time_is_valid(reading.host_wall))
        peer->reading = reading;
}

static struct request_slot *find_slot(struct clock_peer *peer, uint64_t session, uint64_t sequence)
{
    struct request_slot *slot = &peer->slots[sequence % PEER_REQUESTS];

    return session == peer->session && sequence != 0 && slot->sequence == sequence ? slot : NULL;
}

void peer_note_sent(struct clock_peer *peer, const struct probe_packet *request, int64_t sent)
{
    struct request_slot *slot = find_slot(peer, request->session, request->sequence);

    if (!slot)
        return;
    slot->exchange.sent = max_i64(slot->exchange.sent, sent);
    slot->has_own_stamp = true;
}

void peer_note_failure(struct clock_peer *peer, int64_t now, const char *cause)
{
    peer->failed = now;
    error_set(&peer->problem, "%s", cause);
}

/* What is left of earlier requests belongs to a clock that is gone. */
static void forget_answered(struct clock_peer *peer)
{
    for (size_t i = 0; i < PEER_REQUESTS; i++) {
        if (peer->slots[i].is_answered)
            peer->slots[i].sequence = 0;
    }
}

static void take_earlier_stamp(struct clock_peer *peer, const struct probe_packet *reply)
{
    struct request_slot *slot = find_slot(peer, reply->session, reply->earlier_sequence);

    if (!slot || !slot->is_answered || slot->has_remote_stamp)
        return;
    slot->exchange.remote_sent = max_i64(slot->exchange.remote_sent, reply->earlier_sent);
    slot->has_remote_stamp = slot->is_new = true;
}

/* The probe that carried a reading is a check on it: the reading came before the request, and the
 * host's clock cannot have run further since then than the guest's. */
static bool agrees_with_probe(const struct request_slot *slot, const struct probe_packet *reply)
{
    int64_t age = slot->exchange.received - slot->reading.before;

    return slot->reading.before <= slot->exchange.sent &&
           reply->kvm_earliest <= min_i64(reply->kvm_latest, reply->received) &&
           reply->sent - reply->kvm_latest <= age + clock_scale(age, CLOCK_RATE_LIMIT);
}

static void take_reading(struct clock_peer *peer, struct request_slot *slot,
                         const struct probe_packet *reply)
{
    const struct kvm_reading *reading = &slot->reading;
    int64_t now = slot->exchange.received, doubt = reply->kvm_latest - reply->kvm_earliest;

    if (!reading->host_wall || now - reading->before > KVM_AGE_MAX ||
        now < peer->kvm_distrusted_until)
        return;
    if (!reply->kvm_latest) {
        error_set(&peer->kvm_problem, "the peer does not know that time as its own");
    } else if (!agrees_with_probe(slot, reply)) {
        error_set(&peer->kvm_problem, "its time contradicts the probes; the TSC may be unstable");
        peer->kvm_distrusted_until = now + KVM_DISTRUST;
        for (size_t i = 0; i < PEER_REQUESTS; i++)
            peer->slots[i].has_kvm = false;
    } else {
        /* An exchange has one remote time here, so the host's doubt moves to this side. */
        doubt += clock_scale(doubt, CLOCK_RATE_LIMIT) + 1;
        slot->from_kvm = (struct clock_exchange){reading->before - doubt, reply->kvm_earliest,
                                                 reply->kvm_earliest, reading->after};
        slot->has_kvm = true;
    }
}

static void pace_burst(struct clock_peer *peer, int64_t now)
{
    /* A silent peer gets single requests; its first reply earns the rest of a burst. */
    if (peer->replies_wanted == PEER_BURST && !peer_is_heard(peer, now))
        peer->requests_left = 2 * PEER_BURST - 1;
    peer->replies_wanted -= peer->replies_wanted > 0;
    if (peer->replies_wanted == 0)
        peer->requests_left = 0;
    peer->unanswered -= peer->unanswered > 0;
    if (peer->unanswered == 0)
        peer->next_request = now;
    peer->settle_by = peer->requests_left || peer->unanswered ? now + REPLY_WAIT : now;
}

enum rejection peer_take(struct clock_peer *peer, const struct probe_packet *reply,
                         int64_t received)
{
    struct request_slot *slot = find_slot(peer, reply->session, reply->sequence);
    bool is_latest = reply->sequence > peer->latest_sequence;

    if (!slot || slot->is_answered)
        return REJECT_REPLAYED;
    if (reply->type == PROBE_REFUSAL) {
        peer->refused = received;
        return REJECT_NONE;
    }
    if (reply->status.run != peer->latest.run) {
        if (!is_latest)
            return REJECT_REPLAYED;
        forget_answered(peer);
    }
    if (is_latest) {
        peer->latest = reply->status;
        peer->latest_sequence = reply->sequence;
    }
    take_earlier_stamp(peer, reply);
    slot->exchange.remote_received = reply->received;
    slot->exchange.remote_sent = reply->sent;
    slot->exchange.received = received;
    slot->is_answered = slot->is_new = true;
    take_reading(peer, slot, reply);
    peer->received++;
    peer->refused = peer->failed = 0;
    pace_burst(peer, received);
    return REJECT_NONE;
}

static uint64_t count_inverted(const struct clock_exchange *exchange, const struct clock_line *own,
                               const struct clock_line *remote)
{
    return (uint64_t)(clock_line_at(remote, exchange->remote_received) <
                      clock_line_at(own, exchange->sent)) +
           (clock_line_at(own, exchange->received) < clock_line_at(remote, exchange->remote_sent));
}

/* `own` has not learnt from this exchange yet, so the test is a fair one. */
static void check_order(struct clock_peer *peer, const struct clock_exchange *exchange,
                        const struct host_status *own)
{
    struct inversions *count = &peer->inversions;

    if (count->own_reference != own->reference || count->peer_reference != peer->status.reference)
        *count = (struct inversions){0, 0, 0, own->reference, peer->status.reference};
    count->messages += 2;
    count->raw += count_inverted(exchange, &own->wall, &peer->status.wall);
    count->corrected += count_inverted(exchange, &own->time, &peer->status.time);
}

static bool has_new_kernel_stamps(const struct request_slot *slot)
{
    return slot->sequence && slot->is_new && slot->has_own_stamp && slot->has_remote_stamp;
}

/* Where kernels stamped some exchanges, the others add nothing but noise. */
static bool add_exchanges(struct clock_peer *peer, const struct host_status *own)
{
    bool has_added = false;

    peer->has_kernel_stamps = peer->has_kvm = false;
    for (size_t i = 0; i < PEER_REQUESTS; i++)
        peer->has_kernel_stamps |= has_new_kernel_stamps(&peer->slots[i]);
    for (size_t i = 1; i <= PEER_REQUESTS; i++) {
        struct request_slot *slot = &peer->slots[(peer->sent + i) % PEER_REQUESTS];
        bool is_wanted =
            peer->has_kernel_stamps ? has_new_kernel_stamps(slot) : slot->sequence && slot->is_new;

        slot->is_new = false;
        if (is_wanted &&
            clock_link_add(&peer->link, slot->has_kvm ? &slot->from_kvm : &slot->exchange)) {
            peer->has_kvm |= slot->has_kvm;
            check_order(peer, &slot->exchange, own);
            has_added = true;
        }
    }
    return has_added;
}

static void update_link(struct clock_peer *peer, int64_t now)
{
    uint64_t segments = peer->link.segments;

    if (clock_link_update(&peer->link)) {
        forget_answered(peer);
        peer->steps++;
        peer->hurried_bursts = HURRIED_BURSTS;
    }
    peer->segments += peer->link.segments - segments;
    peer->bursts++;
    if (peer->hurried_bursts > 0) {
        peer->hurried_bursts--;
        peer->next_burst = min_i64(peer->next_burst, now + HURRIED_INTERVAL);
    }

    struct clock_line link = clock_link_line(&peer->link, now), back = clock_line_invert(link);

    peer->time = clock_line_compose(link, peer->status.time);
    peer->confirmed =
        max_i64(0, min_i64(peer->link.last, clock_line_at(&back, peer->status.confirmed)));
}

bool peer_settle(struct clock_peer *peer, int64_t now, const struct host_status *own)
{
    if (now < peer->settle_by)
        return false;
    peer->settle_by = INT64_MAX;
    if (peer->latest.run != peer->status.run) {
        clock_link_free(&peer->link);
        peer->bursts = 0;
    }
    if (!peer_is_heard(peer, now))
        peer->hurried_bursts = HURRIED_BURSTS;
    peer->status = peer->latest;
    if (add_exchanges(peer, own))
        update_link(peer, now);
    return true;
}

static bool path_has(const struct host_status *status, uint64_t id)
{
    for (size_t i = 0; i < PROBE_PATH_MAX; i++) {
        if (status->path[i] == id)
            return true;
    }
    return false;
}

static enum peer_state judge_silence(const struct clock_peer *peer, int64_t now)
{
    if (is_recent(peer, peer->refused, now) && peer->refused > peer->failed)
        return PEER_WRONG_KEY;
    if (peer->failed != 0 && now - peer->failed < FAILURE_MEMORY)
        return PEER_UNREACHABLE;
    return is_recent(peer, peer->started, now) ? PEER_SEARCHING : PEER_SILENT;
}

enum peer_state peer_judge(const struct clock_peer *peer, int64_t now, uint64_t self)
{
    const struct host_status *status = &peer->status;

    if (!peer_is_heard(peer, now))
        return judge_silence(peer, now);
    if (status->path[0] == self)
        return PEER_LOOP;
    if (status->reference == 0)
        return status->in_loop || path_has(status, self) ? PEER_LOOP : PEER_UNSYNCHRONISED;
    if (path_has(status, self))
        return PEER_FOLLOWER;
    if (host_status_path_length(status) == PROBE_PATH_MAX)
        return PEER_TOO_FAR;
    return peer->bursts < BURSTS_TO_LOCK ? PEER_SEARCHING : PEER_USABLE;
}
