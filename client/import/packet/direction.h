/*
 * Guesses which end of a TCP conversation a capture was made on, where its packets do not say.
 * Seen from its own host, an address acknowledges data sooner than one across the network does.
 */
#pragma once

#include "client/import/packet/packet.h"
#include "metrics/util/table.h"

/* All zeros has seen nothing. */
struct direction {
    struct table conversations; /* by their pair of addresses, the lower first */
};

/* Every TCP packet of the capture goes in, in order, before the first guess. */
void direction_observe(struct direction *direction, const struct packet *packet, int64_t time);
/* WAY_OUT or WAY_IN; opposite for the two directions of a conversation. */
enum packet_way direction_guess(const struct direction *direction, const struct packet *packet);
void direction_free(struct direction *direction);
