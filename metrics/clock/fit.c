#include "metrics/clock/fit.h"

#include "metrics/util/array.h"

#include <math.h>
#include <stdlib.h>

/* A range of rates that is wider than that of real clocks. */
#define OPEN_RANGE (400 * PPM)

/* Whether `middle` lies strictly below the chord between its neighbours. This test is exact. */
static bool is_below(struct fit_point left, struct fit_point middle, struct fit_point right)
{
    return (__int128)(middle.offset - left.offset) * (right.local - left.local) <
           (__int128)(right.offset - left.offset) * (middle.local - left.local);
}

/* How many of the hull's points are before `local`. */
static size_t count_before(const struct fit_side *side, int64_t local)
{
    size_t low = 0, high = side->count;

    if (high == 0 || side->hull[high - 1].local < local)
        return high;
    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (side->hull[middle].local < local)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add_to_hull(struct fit_side *side, struct fit_point point)
{
    side->hull = array_reserve(side->hull, side->count, &side->capacity, sizeof *side->hull);
    /* The point replaces hull[left, right). */
    struct fit_point *hull = side->hull;
    size_t left = count_before(side, point.local), right = left;

    if (right < side->count && hull[right].local == point.local) {
        if (hull[right++].offset <= point.offset)
            return;
    } else if (left > 0 && right < side->count && !is_below(hull[left - 1], point, hull[right])) {
        return;
    }
    while (left > 1 && !is_below(hull[left - 2], hull[left - 1], point))
        left--;
    while (right + 1 < side->count && !is_below(point, hull[right], hull[right + 1]))
        right++;
    if (right < side->count)
        memmove(hull + left + 1, hull + right, (side->count - right) * sizeof *hull);
    hull[left] = point;
    side->count = left + 1 + (side->count - right);
}

/* Welford's update, which loses nothing to cancellation. */
static void add_to_moments(struct fit_moments *moments, double x, double y)
{
    double dx = x - moments->mean_x, dy = y - moments->mean_y;

    moments->count++;
    moments->mean_x += dx / moments->count;
    moments->mean_y += dy / moments->count;
    moments->xx += dx * (x - moments->mean_x);
    moments->xy += dx * (y - moments->mean_y);
    moments->yy += dy * (y - moments->mean_y);
}

static void add_message(struct fit_side *side, int64_t local, int64_t sent, int64_t received)
{
    if (!clock_time_is_valid(sent) || !clock_time_is_valid(received))
        return;
    struct fit_point point = {local, received - sent};

    if (side->count == 0)
        side->anchor = point;
    add_to_hull(side, point);
    add_to_moments(&side->moments, (double)(point.local - side->anchor.local),
                   (double)(point.offset - side->anchor.offset));
}

void clock_fit_add_outbound(struct clock_fit *fit, int64_t local_sent, int64_t remote_received)
{
    add_message(&fit->ceilings, local_sent, local_sent, remote_received);
}

void clock_fit_add_inbound(struct clock_fit *fit, int64_t remote_sent, int64_t local_received)
{
    add_message(&fit->floors, local_received, remote_sent, local_received);
}

void clock_fit_clear(struct clock_fit *fit)
{
    fit->ceilings.count = fit->floors.count = 0;
    fit->ceilings.moments = fit->floors.moments = (struct fit_moments){0};
}

void clock_fit_free(struct clock_fit *fit)
{
    free(fit->ceilings.hull);
    free(fit->floors.hull);
    *fit = (struct clock_fit){0};
}

size_t clock_fit_hull_points(const struct clock_fit *fit)
{
    return fit->ceilings.count + fit->floors.count;
}

static double edge_slope(const struct fit_point *left)
{
    return (double)(left[1].offset - left[0].offset) / (double)(left[1].local - left[0].local);
}

/* Between a ceiling and a floor, for lines of the given rate. */
static double gap_between(const struct fit_point *ceiling, const struct fit_point *floor,
                          double rate)
{
    return (double)(ceiling->offset + floor->offset) +
           rate * (double)(floor->local - ceiling->local);
}

/* Takes in the rates from `low` to `high`, at which lines touch these two points. */
static void try_rates(const struct fit_point *ceiling, const struct fit_point *floor, double low,
                      double high, struct fit_solution *solution, double *widest)
{
    double at_low = gap_between(ceiling, floor, low), at_high = gap_between(ceiling, floor, high);

    if (fmax(at_low, at_high) > *widest) {
        *widest = fmax(at_low, at_high);
        solution->rate = at_high > at_low ? high : low;
    }
    if (at_low < 0 && at_high < 0)
        return;
    if (at_low < 0 || at_high < 0) {
        double touching = -gap_between(ceiling, floor, 0) / (double)(floor->local - ceiling->local);

        *(at_low < 0 ? &low : &high) = touching;
    }
    solution->rate_low = fmin(solution->rate_low, low);
    solution->rate_high = fmax(solution->rate_high, high);
}

/*
 * As the rate rises, the ceiling that a line touches moves right and the floor moves left. The gap
 * is linear in the rate between two such moves, so one walk along both hulls finds everything.
 */
bool clock_fit_solve(const struct clock_fit *fit, double rate_limit, struct fit_solution *solution)
{
    *solution = (struct fit_solution){.gap = -1};
    if (fit->ceilings.count == 0 || fit->floors.count == 0)
        return false;

    const struct fit_point *ceiling = fit->ceilings.hull;
    const struct fit_point *last_ceiling = ceiling + fit->ceilings.count - 1;
    const struct fit_point *floor = fit->floors.hull + fit->floors.count - 1;
    double rate = -rate_limit, widest = -INFINITY;

    solution->rate_low = INFINITY;
    solution->rate_high = -INFINITY;
    for (;;) {
        double ceiling_moves = ceiling < last_ceiling ? edge_slope(ceiling) : INFINITY;
        double floor_moves = floor > fit->floors.hull ? -edge_slope(floor - 1) : INFINITY;
        double next = fmin(fmin(ceiling_moves, floor_moves), rate_limit);

        if (next >= rate) {
            try_rates(ceiling, floor, rate, next, solution, &widest);
            rate = next;
        }
        if (next >= rate_limit)
            break;
        if (ceiling_moves <= floor_moves)
            ceiling++;
        else
            floor--;
    }
    if (widest < 0) {
        solution->rate_low = solution->rate_high = solution->rate;
        solution->gap = min_i64(-1, (int64_t)widest);
        return false;
    }
    /* Messages that leave the rate open say little about which is best. */
    if (solution->rate_high - solution->rate_low > OPEN_RANGE)
        solution->rate = (solution->rate_low + solution->rate_high) / 2;
    struct fit_estimate bounds = clock_fit_wandering(
        fit, &(struct fit_solution){solution->rate, solution->rate, solution->rate, 0},
        ceiling->local, 0);

    solution->gap = max_i64(0, bounds.offset_high - bounds.offset_low);
    return true;
}

/* The lowest of a hull's points, each carried to `local` at the worse of two rates. */
static int64_t carry(const struct fit_side *side, int64_t local, double low, double high)
{
    int64_t lowest = INT64_MAX;

    for (size_t i = 0; i < side->count; i++) {
        double elapsed = (double)wrapping_sub(local, side->hull[i].local);
        int64_t change = (int64_t)ceil(elapsed * (elapsed > 0 ? high : low));

        lowest = min_i64(lowest, wrapping_add(side->hull[i].offset, change));
    }
    return lowest;
}

static int64_t midway(int64_t a, int64_t b)
{
    return (int64_t)(((__int128)a + b) / 2);
}

static struct fit_estimate middle_line(const struct clock_fit *fit,
                                       const struct fit_solution *solution, int64_t local)
{
    double rate = solution->rate;

    return (struct fit_estimate){
        .offset = midway(carry(&fit->ceilings, local, rate, rate),
                         -carry(&fit->floors, local, -rate, -rate)),
        .rate = rate,
        .rate_low = solution->rate_low,
        .rate_high = solution->rate_high,
    };
}

/* The highest that a line under the hull can be at `local`: it follows the edge there if it may. */
static int64_t reach(const struct fit_side *side, int64_t local, double low, double high)
{
    size_t before = count_before(side, local);
    double rate = before == 0             ? low
                  : before == side->count ? high
                                          : edge_slope(&side->hull[before - 1]);

    rate = fmax(low, fmin(rate, high));
    return carry(side, local, rate, rate);
}

struct fit_estimate clock_fit_hull(const struct clock_fit *fit, const struct fit_solution *solution,
                                   int64_t local)
{
    struct fit_estimate estimate = middle_line(fit, solution, local);

    estimate.offset_high = reach(&fit->ceilings, local, estimate.rate_low, estimate.rate_high);
    estimate.offset_low = -reach(&fit->floors, local, -estimate.rate_high, -estimate.rate_low);
    return estimate;
}

struct fit_estimate clock_fit_wandering(const struct clock_fit *fit,
                                        const struct fit_solution *solution, int64_t local,
                                        double wander)
{
    struct fit_estimate estimate = middle_line(fit, solution, local);

    estimate.rate_low -= wander;
    estimate.rate_high += wander;
    estimate.offset_high = carry(&fit->ceilings, local, estimate.rate_low, estimate.rate_high);
    estimate.offset_low = -carry(&fit->floors, local, -estimate.rate_high, -estimate.rate_low);
    return estimate;
}

struct regression {
    int64_t offset;
    double rate, offset_variance, rate_variance;
};

static bool regress(const struct fit_side *side, int64_t local, struct regression *result)
{
    const struct fit_moments *moments = &side->moments;

    if (moments->count < 3 || moments->xx <= 0)
        return false;
    double rate = moments->xy / moments->xx;
    double scatter = fmax(0, moments->yy - rate * moments->xy) / (moments->count - 2);
    double x = (double)wrapping_sub(local, side->anchor.local) - moments->mean_x;

    *result = (struct regression){
        .offset = wrapping_add(side->anchor.offset, llround(moments->mean_y + rate * x)),
        .rate = rate,
        .offset_variance = scatter * (1 / moments->count + x * x / moments->xx),
        .rate_variance = scatter / moments->xx,
    };
    return true;
}

bool clock_fit_regression(const struct clock_fit *fit, int64_t local, struct fit_estimate *estimate)
{
    struct regression out, in;

    if (!regress(&fit->ceilings, local, &out) || !regress(&fit->floors, local, &in))
        return false;
    /* Averaging two lines halves the standard error, and the range is two of those. */
    int64_t offset = midway(out.offset, wrapping_sub(0, in.offset));
    int64_t offset_range = llround(sqrt(out.offset_variance + in.offset_variance));
    double rate = (out.rate - in.rate) / 2, rate_range = sqrt(out.rate_variance + in.rate_variance);

    *estimate = (struct fit_estimate){
        .offset = offset,
        .offset_low = wrapping_sub(offset, offset_range),
        .offset_high = wrapping_add(offset, offset_range),
        .rate = rate,
        .rate_low = rate - rate_range,
        .rate_high = rate + rate_range,
    };
    return true;
}

struct clock_line fit_estimate_line(const struct fit_estimate *estimate, int64_t local)
{
    return (struct clock_line){
        .from = local,
        .to = wrapping_add(local, estimate->offset),
        .rate = estimate->rate,
        .bound = max_i64(wrapping_sub(estimate->offset_high, estimate->offset),
                         wrapping_sub(estimate->offset, estimate->offset_low)),
        .bound_rate =
            fmax(estimate->rate_high - estimate->rate, estimate->rate - estimate->rate_low),
    };
}
