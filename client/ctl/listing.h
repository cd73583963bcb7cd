/* The markers and kernel events that an agent knows of. The host's context must be current. */
#pragma once

#include "client/feed/feed.h"
#include "metrics/util/array.h"

struct selection {
    struct string_list patterns; /* none for all */
    long pid;                    /* 0 for every process */
};

/* All zeros is empty. */
struct listing {
    struct listing_entry *items;
    size_t count, capacity;
};

/* These add to it. A negative result is PCP's error code. */
int listing_fetch_markers(struct listing *listing, struct selection selection);
void listing_fetch_kernel_events(struct listing *listing, struct selection selection);

/* Sorts it, and adds it to `out` as a table or as JSON lines. */
void listing_format(struct listing *listing, bool json, struct buffer *out);
void listing_free(struct listing *listing);
