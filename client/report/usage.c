#include "client/report/usage.h"

#include <math.h>

static const char *const names[] = {
    "kernel.all.cpu.user",        "kernel.all.cpu.nice",         "kernel.all.cpu.sys",
    "kernel.all.cpu.wait.total",  "disk.all.read_bytes",         "disk.all.write_bytes",
    "network.interface.in.bytes", "network.interface.out.bytes",
};

static const enum resource resources[COUNT_OF(names)] = {
    RESOURCE_CPU,  RESOURCE_CPU,  RESOURCE_CPU,     RESOURCE_IO_WAIT,
    RESOURCE_DISK, RESOURCE_DISK, RESOURCE_NETWORK, RESOURCE_NETWORK,
};

const struct string_list usage_metrics = {names, COUNT_OF(names)};

/* The loopback interface carries the recording itself. */
static enum resource resource_of(const struct series *series)
{
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(names[i], series->metric) == 0 &&
            !(series->instance && strcmp(series->instance, "lo") == 0))
            return resources[i];
    return RESOURCE_COUNT;
}

void usage_log_add(struct usage_log *log, const struct sample *sample)
{
    enum resource resource = resource_of(sample->series);

    if (resource == RESOURCE_COUNT || sample->interval <= 0 || !isfinite(sample->value))
        return;
    while (log->curves.count <= sample->series->id)
        *ARRAY_PUSH(log->curves) = (struct usage_curve){0};
    struct usage_curve *curve = &log->curves.items[sample->series->id];
    struct usage_point last =
        curve->points.count ? ARRAY_LAST(curve->points) : (struct usage_point){.time = TIME_MIN};
    int64_t from = max_i64(last.time, wrapping_sub(sample->time, sample->interval));

    if (sample->time <= from)
        return;
    curve->host = sample->series->host;
    curve->resource = resource;
    if (from > last.time)
        *ARRAY_PUSH(curve->points) = (struct usage_point){from, last.amount, last.seconds};
    double seconds = (double)(sample->time - from) / SECOND;
    *ARRAY_PUSH(curve->points) = (struct usage_point){
        sample->time, last.amount + sample->value * seconds, last.seconds + seconds};
}

void usage_log_free(struct usage_log *log)
{
    for (size_t i = 0; i < log->curves.count; i++)
        free(log->curves.items[i].points.items);
    free(log->curves.items);
}

static struct usage_point point_at(struct usage_curve *curve, int64_t time)
{
    const struct usage_point *points = curve->points.items;
    size_t low = 0, high = curve->points.count - 1;

    if (time <= points[low].time || time >= points[high].time)
        return points[time <= points[low].time ? low : high];
    if (points[curve->last_used].time <= time && time < points[curve->last_used + 1].time) {
        low = curve->last_used;
        high = low + 1;
    }
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(points[middle].time <= time ? &low : &high) = middle;
    }
    curve->last_used = low;
    double part =
        (double)(time - points[low].time) / (double)(points[high].time - points[low].time);
    return (struct usage_point){
        time, points[low].amount + part * (points[high].amount - points[low].amount),
        points[low].seconds + part * (points[high].seconds - points[low].seconds)};
}

void usage_add_stretch(struct usage *usage, struct usage_log *log, size_t host, int64_t from,
                       int64_t to)
{
    double covered[RESOURCE_COUNT] = {0};

    for (size_t i = 0; i < log->curves.count; i++) {
        struct usage_curve *curve = &log->curves.items[i];
        if (curve->points.count == 0 || curve->host != host)
            continue;
        struct usage_point first = point_at(curve, from), last = point_at(curve, to);
        usage->amount[curve->resource] += last.amount - first.amount;
        covered[curve->resource] = fmax(covered[curve->resource], last.seconds - first.seconds);
    }
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
        usage->seconds[resource] += covered[resource];
}

bool usage_mean(const struct usage *usage, enum resource resource, double *mean)
{
    *mean = usage->seconds[resource] > 0 ? usage->amount[resource] / usage->seconds[resource] : 0;
    return usage->seconds[resource] > 0;
}

/* On a crowded host even a process that only computes gets little of a CPU. */
static bool is_computing(const struct usage *usage, const double *mean)
{
    bool host_is_busy = mean[RESOURCE_CPU] >= 0.5 && mean[RESOURCE_CPU] >= mean[RESOURCE_IO_WAIT];

    if (usage->seconds[RESOURCE_OWN_CPU] <= 0)
        return host_is_busy;
    return mean[RESOURCE_OWN_CPU] >= (host_is_busy ? 0.1 : 0.5);
}

const char *usage_verdict(const struct usage *usage)
{
    double mean[RESOURCE_COUNT];
    bool known = false;

    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
        known |= usage_mean(usage, resource, &mean[resource]);
    if (!known)
        return NULL;
    if (is_computing(usage, mean))
        return "cpu";
    if (mean[RESOURCE_IO_WAIT] >= 0.2 || mean[RESOURCE_DISK] >= 5e6)
        return "disk";
    return mean[RESOURCE_NETWORK] >= 1e6 ? "network" : "waiting";
}
