/* Runs each registered source on a thread of its own. Call these on the main thread. */
#pragma once

#include "pmda/intake/core.h"
#include "pmda/source/source.h"

/* These two may be called on any thread. */
size_t source_type_count(void);
const struct source_type *source_type_at(size_t index);

struct runners;

/* `settings` has an entry for each source type. The runners take the entries over. */
struct runners *runners_start(struct core *core, const struct source_context *context,
                              void **settings);
void runners_reconfigure(struct runners *runners, void **settings);

/* False if a source is stuck: nothing that it uses may then be freed. */
bool runners_stop(struct runners *runners);

/* Has every source drain now, without waiting for it. */
void runners_wake(struct runners *runners, bool flush);
/* The same, for the sources that wait for clients to fetch. */
void runners_wake_waiting(struct runners *runners);
void runners_refresh(struct runners *runners);

/* 1 if a source took the request, 0 if none did, -1 with `error`. */
int runners_control(struct runners *runners, const struct control *control, struct error *error);

/* The raw time up to which every source has been read, or 0. Unless `with_waiting`, it leaves
 * out the sources that are waiting for a client. */
int64_t runners_drained(const struct runners *runners, bool with_waiting);
void runners_post_health(const struct runners *runners);
