/* Finds a store's spans by their ids, and their parents and children. */
#pragma once

#include "client/trace/store.h"

/* The span with that id, on any host, or NO_RECORD. The search spreads out from `near`. */
record_ref store_find(const struct store *store, uint64_t id, record_ref near);
/* Much quicker where there is none, but it may miss a span that neither was running at `time` nor
 * came within some thousands of records of `near`. */
record_ref store_find_at(const struct store *store, uint64_t id, record_ref near, int64_t time);
/* Among the records from `from` on. */
record_ref store_find_since(const struct store *store, uint64_t id, record_ref from);
record_ref store_parent(const struct store *store, record_ref ref);
/* Up to `limit` of a span's children, on any host, the earliest first. Returns their number. */
size_t store_children(const struct store *store, record_ref ref, record_ref *children,
                      size_t limit);
