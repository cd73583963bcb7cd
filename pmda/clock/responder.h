/*
 * What a host remembers of those who probe it: enough to answer each request once, and not too
 * often. Times are local. No I/O; one thread at a time.
 */
#pragma once

#include "pmda/clock/packet.h"

enum {
    RESPONDER_SESSIONS = 1024, /* beyond these, the one that was quiet longest is forgotten */
    SESSION_RATE = 200,        /* requests answered a second, for one prober */
    TOTAL_RATE = 20000,        /* and for all together */
    REFUSAL_RATE = 50,         /* refusals sent a second */
};

struct prober_session {
    uint64_t id;
    uint64_t sequence;  /* the highest so far */
    uint64_t seen;      /* bit n: so was sequence - n */
    int64_t used_until; /* of its allowance */
    uint64_t stamped_sequence;
    int64_t stamped_sent;
};

/* All zeros is new. */
struct responder {
    struct prober_session sessions[RESPONDER_SESSIONS];
    size_t session_count;
    int64_t used_until, refusals_used_until;
};

/* For an authentic request. If it is to be answered, fills in all of `reply` but its own times
 * and status. */
enum rejection responder_admit(struct responder *responder, const struct probe_packet *request,
                               int64_t now, struct probe_packet *reply);

/* Whether a request with the wrong key may be told so. */
bool responder_may_refuse(struct responder *responder, int64_t now);

/* The kernel's stamp of a reply comes once it has gone, so the next one carries it. */
void responder_note_sent(struct responder *responder, const struct probe_packet *reply,
                         int64_t sent);
