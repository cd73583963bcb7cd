/* The agent's core in a scratch directory, with one sink and no pmcd. */
#pragma once

#include "pmda/intake/core.h"
#include "pmda/intake/sink.h"
#include "pmda/subscription/delivery.h"
#include "pmda/subscription/streams.h"
#include "pmda/subscription/subscriptions.h"

enum {
    ALICE = 1001,
    BOB = 1002,
    OWNER = 1003,
    PCP = 999
};

struct rig {
    char directory[32];
    struct clock *clock;
    struct core *core;
    struct sink *sink;
    int32_t contexts;
    bool makes_bundles, subscribes_packed;
};

/* What a client has been given. Events are numbered by their field n. */
struct tally {
    int64_t events, lost, uncounted_losses, running, ends, bundles;
    int64_t next; /* one more than the last number; the rig checks that they only rise */
    struct event_head last;
};

/* `config` is weave.conf, to which the least memory is added unless it has [agent]. */
void rig_open(struct rig *rig, const char *config);
void rig_configure(struct rig *rig, const char *config);
/* Stop and start keep the directory. */
void rig_stop(struct rig *rig);
void rig_start(struct rig *rig, const char *config);
void rig_close(struct rig *rig);

/* A new connection; UID_UNKNOWN has no identity. */
struct client rig_connect(struct rig *rig, uint32_t uid);
/* Starts collecting weave.filtered[name], or weave.events for "". */
struct subscription *rig_subscribe(struct rig *rig, struct client *client, const char *name);
/* Takes what one call gives, and returns whether that was all. */
bool rig_fetch_once(struct rig *rig, struct subscription *subscription, struct tally *tally);
/* Takes all that is waiting. */
void rig_fetch(struct rig *rig, struct subscription *subscription, struct tally *tally);

/* Points numbered from `first`, named "hundredth" or "other", with the next number as bookmark. */
void rig_mark(struct rig *rig, uint32_t uid, int64_t first, int64_t count);
bool rig_start_span(struct rig *rig, uint32_t uid, uint64_t id, int64_t start);
bool rig_end_span(struct rig *rig, uint32_t uid, uint64_t id, int64_t end, int32_t status);
