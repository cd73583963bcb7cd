/* When files are opened together, corrects those without probes by the messages between them. */
#include "client/sync/routes.h"

#include <stdlib.h>

static struct matches read_matches(struct feed *feed)
{
    size_t count = feed_host_count(feed);
    const char **names = must_calloc(count, sizeof *names);
    struct feed_item item;

    for (size_t i = 0; i < count; i++)
        names[i] = feed_host(feed, i)->name;
    struct matcher *matcher = matcher_new(names, count);
    enum feed_status status;

    while ((status = feed_next(feed, &item, WAIT_FOREVER)) == FEED_ITEM) {
        if (item.type == FEED_EVENT)
            matcher_add(matcher, item.host, item.event);
    }
    struct matches matches = matcher_finish(matcher);

    /* Whoever interrupted the reading should hear of it too. */
    if (status == FEED_IDLE)
        feed_interrupt(feed);
    free(names);
    return matches;
}

static void align_by_messages(struct feed *feed)
{
    struct matches matches = read_matches(feed);
    size_t count = feed_host_count(feed);
    struct route_host *hosts = must_calloc(count, sizeof *hosts);
    struct route **routes = must_calloc(count, sizeof *routes);

    for (size_t i = 0; i < count; i++) {
        const struct feed_host *host = feed_host(feed, i);

        hosts[i] = (struct route_host){host->name, host->range, host->clock_origin != ORIGIN_NONE};
    }
    routes_find(hosts, count, &matches, routes);
    for (size_t i = 0; i < count; i++) {
        if (routes[i])
            feed_set_correction(feed, i, route_correct, routes[i], route_release);
    }
    matches_free(&matches);
    free(routes);
    free(hosts);
}
FEED_ALIGNER(align_by_messages);
