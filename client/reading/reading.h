/* Opens and reads a feed for a subcommand, and tells the user of trouble. For the main thread. */
#pragma once

#include "client/base/complain.h"
#include "client/feed/feed.h"

/* feed_open(); on failure it prints the cause, sets `*status` and returns NULL. */
struct feed *command_open_feed(const struct feed_options *options, int *status);

/*
 * For subcommands that print and exit. command_read_feed() hands `take` each event, sample and
 * probe until the feed ends, `take` returns false, or SIGINT or SIGTERM comes. Before it waits it
 * calls `take` with NULL, which is the time to flush. It reports notices and hosts in trouble on
 * stderr, and stops if no host can give what was asked for. Returns EXIT_FAILED if a host or a
 * metric gave nothing or a file is damaged, and else EXIT_OK.
 */
typedef bool feed_consumer(void *context, const struct feed_item *item);
int command_read_feed(struct feed *feed, feed_consumer *take, void *context);
