#include "client/sync/routes.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Costs are bounds in ns. A path without one is taken only where there is no other. */
#define UNBOUNDED_COST 1e18

enum {
    COST_SAMPLES = 16
};

struct route {
    atomic_int users;
    struct clock_track *track; /* to the next clock; NULL where the route ends */
    struct route *next;        /* NULL if the next clock is a host's corrected time */
    int64_t bound;             /* of that corrected time */
    bool is_off_axis;          /* it ends at a clock that has no link to the axis */
};

struct route_node {
    struct route *route; /* the best so far */
    double cost;
    bool is_final;
};

struct route_search {
    const struct route_host *hosts;
    size_t host_count;
    const struct host_pairs *pairs;
    struct route_node *nodes;
};

static struct route *route_share(struct route *route)
{
    if (route)
        route->users++;
    return route;
}

void route_release(void *context)
{
    for (struct route *route = context, *next; route && --route->users == 0; route = next) {
        next = route->next;
        clock_track_free(route->track);
        free(route);
    }
}

int64_t route_correct(const void *context, int64_t wall, struct clock_tag *tag)
{
    const struct route *route = context;
    struct clock_line line = {.from = wall, .to = wall};
    bool is_bounded = !route->is_off_axis;

    *tag = (struct clock_tag){.quality = is_bounded ? CLOCK_REFERENCE : CLOCK_UNSYNCHRONISED};
    if (!route->track)
        return wall;
    for (; route && route->track; route = route->next) {
        struct track_point point = clock_track_at(route->track, line.to);

        point.line.bound = wrapping_add(point.line.bound, route->bound);
        line = clock_line_compose(line, point.line);
        is_bounded &= point.is_bounded;
        tag->epoch += point.epoch;
    }
    tag->quality = is_bounded ? CLOCK_LOCKED : CLOCK_UNCERTAIN;
    if (!is_bounded)
        line.bound = 0;
    return clock_line_correct(&line, wall, tag);
}

/* The mean bound over the host's trace. A stretch around a step counts as the worst of the rest. */
static double cost_of(const struct clock_track *track, struct time_range range)
{
    const struct track_summary *summary = clock_track_summary(track);
    double sum = 0, worst = 0;
    int bounded = 0;

    if (!clock_time_is_valid(range.start) || !clock_time_is_valid(range.end))
        range = (struct time_range){summary->first, summary->last};
    for (int i = 0; i <= COST_SAMPLES; i++) {
        struct track_point point =
            clock_track_at(track, range.start + (range.end - range.start) / COST_SAMPLES * i);

        bounded += point.is_bounded;
        sum += (double)point.line.bound;
        worst = fmax(worst, (double)point.line.bound);
    }
    if (bounded <= COST_SAMPLES / 2)
        return UNBOUNDED_COST;
    return (sum + worst * (COST_SAMPLES + 1 - bounded)) / (COST_SAMPLES + 1);
}

/* Offers `host` a route through `through`, which has its own already. */
static void try_pair(struct route_search *search, const struct host_pair *pair, size_t host,
                     size_t through)
{
    struct route_node *node = &search->nodes[host], *next = &search->nodes[through];
    int64_t bound;

    if (node->is_final || search->hosts[host].is_corrected)
        return;
    struct clock_track *track =
        host_pair_track(pair, host, search->hosts[through].is_corrected, &bound);

    if (!track)
        return;
    double cost = next->cost + (double)bound + cost_of(track, search->hosts[host].range);

    if (cost >= node->cost) {
        clock_track_free(track);
        return;
    }
    route_release(node->route);
    node->cost = cost;
    node->route = must_calloc(1, sizeof *node->route);
    *node->route = (struct route){1, track, route_share(next->route), bound,
                                  next->route && next->route->is_off_axis};
}

/* Dijkstra's algorithm, from the nodes that have a cost. */
static void spread(struct route_search *search)
{
    for (;;) {
        struct route_node *best = NULL;

        for (struct route_node *node = search->nodes; node < search->nodes + search->host_count;
             node++) {
            if (!node->is_final && node->cost < (best ? best->cost : INFINITY))
                best = node;
        }
        if (!best)
            return;
        size_t host = (size_t)(best - search->nodes);

        best->is_final = true;
        for (size_t i = 0; i < search->pairs->count; i++) {
            const struct host_pair *pair = &search->pairs->items[i];

            if (pair->first == host || pair->second == host)
                try_pair(search, pair, pair->first + pair->second - host, host);
        }
    }
}

static bool is_two_way(const struct host_pair *pair)
{
    for (size_t i = 1; i < pair->messages.count; i++) {
        if (pair->messages.items[i].is_outbound != pair->messages.items[0].is_outbound)
            return true;
    }
    return false;
}

/* Pairs come in the order of their first hosts. */
static void start_from_pairs(struct route_search *search, bool two_way_only, bool *has_axis)
{
    for (size_t i = 0; i < search->pairs->count; i++) {
        const struct host_pair *pair = &search->pairs->items[i];
        struct route_node *node = &search->nodes[pair->first];

        if (node->is_final || pair->messages.count == 0 || (two_way_only && !is_two_way(pair)))
            continue;
        node->cost = 0;
        node->route = must_calloc(1, sizeof *node->route);
        *node->route = (struct route){.users = 1, .is_off_axis = *has_axis || !two_way_only};
        *has_axis |= two_way_only;
        spread(search);
    }
}

/* A trace without messages shares the clock of another from the same host. */
static struct route *borrow_route(const struct route_search *search, size_t host)
{
    for (size_t i = 0; i < search->host_count; i++) {
        if (search->nodes[i].route && strcmp(search->hosts[i].name, search->hosts[host].name) == 0)
            return route_share(search->nodes[i].route);
    }
    return NULL;
}

void routes_find(const struct route_host *hosts, size_t host_count, const struct host_pairs *pairs,
                 struct route **routes)
{
    struct route_search search = {hosts, host_count, pairs,
                                  must_calloc(host_count, sizeof(struct route_node))};
    bool has_axis = false;

    for (size_t i = 0; i < host_count; i++) {
        search.nodes[i].cost = hosts[i].is_corrected ? 0 : INFINITY;
        has_axis |= hosts[i].is_corrected;
    }
    spread(&search);
    start_from_pairs(&search, true, &has_axis);
    start_from_pairs(&search, false, &has_axis);
    for (size_t i = 0; i < host_count; i++)
        routes[i] = search.nodes[i].is_final ? search.nodes[i].route : borrow_route(&search, i);
    free(search.nodes);
}
