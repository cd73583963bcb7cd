/* Takes slots and chunks from a ring. Any thread or signal handler; errno is not kept. */
#pragma once

#include "pmda/libweave/process.h"

/* How much of the ring a claim may use up. */
enum claim_rank {
    CLAIM_FLOOD, /* by a writer that is far ahead of the agent */
    CLAIM_ORDINARY,
    CLAIM_END
};

/* A thread's place in a ring. */
struct ring_lease {
    struct ring_mapping *ring;
    struct ring_slot *slot;   /* NULL if it has none, and then no ring */
    struct ring_chunk *chunk; /* NULL if it has none */
    uint32_t index;           /* of `chunk` */
    bool has_claimed;
};

/* Under process_lock(). Takes a slot for the calling thread, if need be in a further ring. */
void lease_begin(struct ring_lease *lease, int32_t tid);
/* Under process_lock(). */
void lease_end(struct ring_lease *lease);

/* Goes on in the chunk that the slot was filling, if that can be mapped. */
void lease_resume(struct ring_lease *lease);
/* Moves on to an empty chunk, or changes nothing. */
bool lease_claim(struct ring_lease *lease, enum claim_rank rank);

bool lease_is_for_ends(const struct ring_lease *lease);
