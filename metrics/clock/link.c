#include "metrics/clock/link.h"

#include <stdlib.h>

/* A window of this many round trips narrows the rate about as far as CLOCK_WANDER widens it. */
#define WINDOW_ROUND_TRIPS 160000
#define WINDOW_MIN (16 * SECOND)
#define WINDOW_MAX (128 * SECOND)

enum {
    EXCHANGES_MAX = 2048
};

static int64_t round_trip_of(const struct clock_exchange *exchange, double rate)
{
    int64_t away = exchange->received - exchange->sent;

    return away + clock_scale(away, rate) - (exchange->remote_sent - exchange->remote_received);
}

static bool is_possible(const struct clock_exchange *exchange)
{
    return clock_time_is_valid(exchange->sent) && clock_time_is_valid(exchange->received) &&
           clock_time_is_valid(exchange->remote_received) &&
           clock_time_is_valid(exchange->remote_sent) &&
           exchange->remote_sent >= exchange->remote_received &&
           round_trip_of(exchange, CLOCK_RATE_LIMIT) >= 0;
}

/* Whether a message of the exchange would have arrived before it was sent, for all we know. */
static bool contradicts(const struct clock_link *link, const struct clock_exchange *exchange)
{
    return exchange->remote_received - exchange->sent <
               clock_link_estimate(link, exchange->sent).offset_low ||
           exchange->remote_sent - exchange->received >
               clock_link_estimate(link, exchange->received).offset_high;
}

static void drop_oldest(struct clock_link *link, size_t count)
{
    link->count -= count;
    memmove(link->window, link->window + count, link->count * sizeof *link->window);
}

bool clock_link_add(struct clock_link *link, const struct clock_exchange *exchange)
{
    if (!is_possible(exchange))
        return false;
    if (!link->window)
        link->window = must_calloc(EXCHANGES_MAX, sizeof *link->window);
    if (link->is_fitted && !link->has_stepped && contradicts(link, exchange)) {
        link->has_stepped = true;
        link->count = 0;
    }
    if (link->count == EXCHANGES_MAX)
        drop_oldest(link, EXCHANGES_MAX / 16);
    link->window[link->count++] = *exchange;
    return true;
}

static bool fit_window(struct clock_link *link)
{
    clock_fit_clear(&link->fit);
    for (size_t i = 0; i < link->count; i++) {
        const struct clock_exchange *exchange = &link->window[i];

        clock_fit_add_outbound(&link->fit, exchange->sent, exchange->remote_received);
        clock_fit_add_inbound(&link->fit, exchange->remote_sent, exchange->received);
    }
    return clock_fit_solve(&link->fit, CLOCK_RATE_LIMIT, &link->solution);
}

static void slide_window(struct clock_link *link)
{
    int64_t length = min_i64(link->round_trip, SECOND) * WINDOW_ROUND_TRIPS;
    size_t old = 0;

    length = max_i64(WINDOW_MIN, min_i64(length, WINDOW_MAX));
    while (link->window[old].received < link->last - length)
        old++;
    drop_oldest(link, old);
}

bool clock_link_update(struct clock_link *link)
{
    bool stepped = link->has_stepped;

    if (link->count == 0)
        return false;
    link->has_stepped = false;
    link->steps += stepped;
    link->last = link->window[link->count - 1].received;
    slide_window(link);
    link->is_fitted = fit_window(link);
    link->segments += !link->is_fitted;
    while (!link->is_fitted && link->count > 1) {
        drop_oldest(link, (link->count + 2) / 3);
        link->is_fitted = fit_window(link);
    }
    link->round_trip = INT64_MAX;
    for (size_t i = 0; i < link->count; i++)
        link->round_trip =
            min_i64(link->round_trip, round_trip_of(&link->window[i], link->solution.rate));
    link->round_trip = max_i64(0, link->round_trip);
    return stepped;
}

struct fit_estimate clock_link_estimate(const struct clock_link *link, int64_t local)
{
    return clock_fit_wandering(&link->fit, &link->solution, local, CLOCK_WANDER);
}

struct clock_line clock_link_line(const struct clock_link *link, int64_t local)
{
    struct fit_estimate estimate = clock_link_estimate(link, local);

    return fit_estimate_line(&estimate, local);
}

void clock_link_free(struct clock_link *link)
{
    clock_fit_free(&link->fit);
    free(link->window);
    *link = (struct clock_link){0};
}
