#include "metrics/clock/line.h"

#include <math.h>

static int64_t limit_bound(double bound)
{
    return (int64_t)fmax(0, fmin(ceil(bound), (double)CLOCK_TIME_MAX));
}

struct clock_line clock_line_move(struct clock_line line, int64_t from)
{
    double distance = fabs((double)wrapping_sub(from, line.from));

    line.to = clock_line_at(&line, from);
    line.from = from;
    line.bound = limit_bound((double)line.bound + distance * line.bound_rate);
    return line;
}

struct clock_line clock_line_invert(struct clock_line line)
{
    double speed = 1 + line.rate;

    return (struct clock_line){
        .from = line.to,
        .to = line.from,
        .rate = -line.rate / speed,
        .bound = limit_bound((double)line.bound / speed),
        .bound_rate = line.bound_rate / (speed * speed),
    };
}

struct clock_line clock_line_compose(struct clock_line first, struct clock_line second)
{
    second = clock_line_move(second, first.to);
    return (struct clock_line){
        .from = first.from,
        .to = second.to,
        .rate = first.rate + second.rate + first.rate * second.rate,
        .bound = limit_bound((double)first.bound * (1 + second.rate) + (double)second.bound),
        .bound_rate = first.bound_rate * (1 + second.rate) + second.bound_rate * (1 + first.rate),
    };
}

int64_t clock_bound_round(int64_t bound)
{
    if (bound < 32 || bound > CLOCK_TIME_MAX)
        return bound;
    int64_t step = INT64_C(1) << (59 - __builtin_clzll((uint64_t)bound));

    return (bound + step - 1) & -step;
}

int64_t clock_line_correct(const struct clock_line *line, int64_t wall, struct clock_tag *tag)
{
    struct clock_line here = clock_line_move(*line, wall);

    tag->offset = 0;
    tag->rate_ppb = (int32_t)lround(line->rate / (1 + line->rate) * 1e9);
    tag->offset = wrapping_sub(clock_tag_raw_time(tag, here.to), wall);
    tag->bound = clock_bound_round(here.bound);
    return here.to;
}
