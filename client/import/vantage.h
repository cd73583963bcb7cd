/*
 * Guesses which end of a TCP conversation a capture was made on, where its packets do not say.
 * Seen from its own host, an address acknowledges data sooner than one across the network does.
 */
#pragma once

#include "client/import/packet.h"
#include "metrics/util/table.h"

/* All zeros has seen nothing. */
struct vantage {
    struct table conversations; /* by their pair of addresses, the lower first */
};

/* Every TCP packet of the capture goes in, in order, before the first guess. */
void vantage_observe(struct vantage *vantage, const struct packet *packet, int64_t time);
/* WAY_OUT or WAY_IN; opposite for the two directions of a conversation. */
enum packet_way vantage_guess(const struct vantage *vantage, const struct packet *packet);
void vantage_free(struct vantage *vantage);
