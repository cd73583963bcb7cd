/* When files are opened together, corrects those without probes by the messages between them. */
#include "client/sync/routes.h"

#include <stdlib.h>

/* Hosts of one name share a correction, and so does a guest that is on its host's clock already. */
static const char *clock_name(const struct feed *feed, size_t host)
{
    return feed_host(feed, feed_clock_peer(feed, host))->name;
}

static struct host_pairs read_pairs(struct feed *feed)
{
    size_t count = feed_host_count(feed);
    const char **names = must_calloc(count, sizeof *names);
    struct feed_item item;

    for (size_t i = 0; i < count; i++)
        names[i] = clock_name(feed, i);
    struct message_ends ends = {0};
    enum feed_status status;

    while ((status = feed_next(feed, &item, WAIT_FOREVER)) == FEED_ITEM) {
        if (item.type == FEED_EVENT)
            host_pairs_add_event(&ends, item.host, item.event);
    }
    struct host_pairs pairs = host_pairs_find(&ends, names, count);

    /* Whoever interrupted the reading should hear of it too. */
    if (status == FEED_IDLE)
        feed_interrupt(feed);
    free(names);
    return pairs;
}

static void align_by_messages(struct feed *feed)
{
    struct host_pairs pairs = read_pairs(feed);
    size_t count = feed_host_count(feed);
    struct route_host *hosts = must_calloc(count, sizeof *hosts);
    struct route **routes = must_calloc(count, sizeof *routes);

    for (size_t i = 0; i < count; i++) {
        const struct feed_host *host = feed_host(feed, i);

        hosts[i] = (struct route_host){clock_name(feed, i), host->range,
                                       host->clock_origin != ORIGIN_NONE};
    }
    routes_find(hosts, count, &pairs, routes);
    for (size_t i = 0; i < count; i++) {
        if (routes[i])
            feed_set_correction(feed, i, route_correct, routes[i], route_release);
    }
    host_pairs_free(&pairs);
    free(routes);
    free(hosts);
}
FEED_ALIGNER(align_by_messages);
