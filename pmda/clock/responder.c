#include "pmda/clock/responder.h"

/* Each use takes 1/rate s of an allowance, which may run ahead of the clock by this much. */
#define ALLOWANCE (250 * MILLISECOND)

static bool take_allowance(int64_t *used_until, int64_t now, int rate)
{
    if (*used_until > now + ALLOWANCE)
        return false;
    *used_until = max_i64(*used_until, now) + SECOND / rate;
    return true;
}

static struct prober_session *find_session(struct responder *responder, uint64_t id)
{
    for (size_t i = 0; i < responder->session_count; i++) {
        if (responder->sessions[i].id == id)
            return &responder->sessions[i];
    }
    return NULL;
}

static struct prober_session *add_session(struct responder *responder, uint64_t id)
{
    struct prober_session *session = responder->sessions;

    if (responder->session_count < RESPONDER_SESSIONS) {
        session += responder->session_count++;
    } else {
        for (size_t i = 1; i < RESPONDER_SESSIONS; i++) {
            if (responder->sessions[i].used_until < session->used_until)
                session = &responder->sessions[i];
        }
    }
    *session = (struct prober_session){.id = id};
    return session;
}

/* Requests may overtake each other, so the last 64 are remembered. */
static bool mark_seen(struct prober_session *session, uint64_t sequence)
{
    if (sequence > session->sequence) {
        uint64_t advance = sequence - session->sequence;

        session->seen = advance < 64 ? session->seen << advance : 0;
        session->sequence = sequence;
    }
    uint64_t age = session->sequence - sequence;

    if (age >= 64 || (session->seen >> age & 1))
        return false;
    session->seen |= UINT64_C(1) << age;
    return true;
}

enum rejection responder_admit(struct responder *responder, const struct probe_packet *request,
                               int64_t now, struct probe_packet *reply)
{
    struct prober_session *session = find_session(responder, request->session);

    if (!session)
        session = add_session(responder, request->session);
    if (!mark_seen(session, request->sequence))
        return REJECT_REPLAYED;
    if (!take_allowance(&session->used_until, now, SESSION_RATE) ||
        !take_allowance(&responder->used_until, now, TOTAL_RATE))
        return REJECT_TOO_FAST;
    *reply = (struct probe_packet){
        .type = PROBE_REPLY,
        .session = request->session,
        .sequence = request->sequence,
        .earlier_sequence = session->stamped_sequence,
        .earlier_sent = session->stamped_sent,
    };
    return REJECT_NONE;
}

bool responder_may_refuse(struct responder *responder, int64_t now)
{
    return take_allowance(&responder->refusals_used_until, now, REFUSAL_RATE);
}

void responder_note_sent(struct responder *responder, const struct probe_packet *reply,
                         int64_t sent)
{
    struct prober_session *session = find_session(responder, reply->session);

    if (!session)
        return;
    session->stamped_sequence = reply->sequence;
    session->stamped_sent = sent;
}
