/*
 * The hub: all that the consumer and the hosts' threads share. Requests go one way and chunks the
 * other. A thread that hangs in libpcp may outlive the feed, so the last to leave frees the hub.
 */
#pragma once

#include "client/feed/hub/chunk.h"
#include "client/feed/hub/read_request.h"
#include "client/feed/types/observer.h"

struct hub;

/* Any thread. Wall-clock time as of hub_new(), carried on by a clock that is never stepped. */
int64_t hub_now(const struct hub *hub);
size_t hub_host_count(const struct hub *hub);
struct shared_axis *hub_axis(struct hub *hub);

/*
 * The consumer.
 */

/* With `ticks`, the descriptor also becomes readable a few times a second. */
struct hub *hub_new(size_t host_count, bool ticks, const struct feed_observer *observer,
                    struct error *error);
/* Waits for the threads to end, but only briefly for one that is waiting for its host. */
void hub_close(struct hub *hub);

/* `run` must return soon after HUB_CLOSED. As with memory, running out ends the process. */
void hub_start_thread(struct hub *hub, void (*run)(void *argument), void *argument);

void hub_set_request(struct hub *hub, const struct read_request *request);
void hub_give_correction(struct hub *hub, size_t host, struct offline_correction correction);
void hub_ask_for_metrics(struct hub *hub, size_t host);
/* Live hosts end once they have all up to that time of hub_now(). */
void hub_finish_at(struct hub *hub, int64_t time);

/* The oldest chunk, for the caller to free, or NULL. */
struct item_chunk *hub_take_chunk(struct hub *hub);
int hub_descriptor(const struct hub *hub);
/* Safe in a signal handler. */
void hub_wake(struct hub *hub);
/* Waits for the descriptor, and clears it. */
void hub_wait(struct hub *hub, int64_t timeout);

/* False until the host has first answered or failed. */
bool hub_first_status(struct hub *hub, size_t host, struct feed_host *status);
/* How long the host's thread has been waiting for an answer. */
int64_t hub_overdue(struct hub *hub, size_t host);

/*
 * A host's thread.
 */

enum {
    HUB_CLOSED = 1 << 0,
    HUB_NEW_REQUEST = 1 << 1,
    HUB_LIST_METRICS = 1 << 2,
};

/* Which of the above hold; cheap. */
unsigned hub_pending(struct hub *hub, size_t host);
/* The same, after waiting until one holds or hub_now() reaches `until`. It may
 * return sooner. */
unsigned hub_await_pending(struct hub *hub, size_t host, int64_t until);
/* Returns whether there was a new correction, which then has replaced `correction`. */
bool hub_take_request(struct hub *hub, size_t host, struct read_request *request,
                      struct offline_correction *correction);
int64_t hub_finish_time(struct hub *hub);

/* Takes the chunk. Waits while the consumer has several of this host's still to read. */
void hub_put_chunk(struct hub *hub, struct item_chunk *chunk);
void hub_set_first_status(struct hub *hub, size_t host, const struct feed_host *status);
void hub_set_waiting(struct hub *hub, size_t host, bool waiting);

/* NULL if there is none. Call it only between the other two, and only if the first gave true. */
const struct feed_observer *hub_observer(const struct hub *hub);
bool hub_begin_observing(struct hub *hub, size_t host);
void hub_end_observing(struct hub *hub, size_t host);

/* Takes memory that must last as long as the feed, and returns it. */
void *hub_keep(struct hub *hub, void *memory);
size_t hub_new_series_id(struct hub *hub);
