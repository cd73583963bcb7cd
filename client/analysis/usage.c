#include "client/analysis/usage.h"

#include "client/base/bisect.h"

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

/* The start or the end of the time that one sample covers. */
struct sample_edge {
    int64_t time;
    double value;
    enum resource resource;
    int step; /* 1 or -1 */
};

/* It lasts until the next one starts, and no rate changes within it. */
struct usage_period {
    int64_t start;
    struct usage before, rate;
};

struct usage_host {
    ARRAY_OF(struct sample_edge) edges;
    ARRAY_OF(struct usage_period) periods;
    size_t last_used; /* most stretches lie in the same period as the one before */
};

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
    const struct series *series = sample->series;
    enum resource resource = resource_of(series);

    if (resource == RESOURCE_COUNT || sample->interval <= 0 || !isfinite(sample->value))
        return;
    while (log->sampled_until.count <= series->id)
        *ARRAY_PUSH(log->sampled_until) = TIME_MIN;
    while (log->hosts.count <= series->host)
        *ARRAY_PUSH(log->hosts) = (struct usage_host){0};

    struct usage_host *host = &log->hosts.items[series->host];
    int64_t *until = &log->sampled_until.items[series->id];
    int64_t from = max_i64(*until, wrapping_sub(sample->time, sample->interval));
    if (sample->time <= from)
        return;
    *until = sample->time;
    *ARRAY_PUSH(host->edges) = (struct sample_edge){from, sample->value, resource, 1};
    *ARRAY_PUSH(host->edges) = (struct sample_edge){sample->time, sample->value, resource, -1};
}

/* Ends come first, so that a rate starts afresh from 0 and rounding errors do not pile up. */
static int by_time(const void *left, const void *right)
{
    const struct sample_edge *a = left, *b = right;

    return a->time != b->time ? ORDER(a->time, b->time) : ORDER(a->step, b->step);
}

static void add_part(struct usage *sum, const struct usage *rate, int64_t from, int64_t to)
{
    double seconds = (double)wrapping_sub(to, from) / SECOND;

    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        sum->amount[resource] += rate->amount[resource] * seconds;
        sum->seconds[resource] += rate->seconds[resource] * seconds;
    }
}

static void make_periods(struct usage_host *host)
{
    struct usage_period period = {.start = TIME_MIN};
    int samples[RESOURCE_COUNT] = {0};

    ARRAY_SORT(host->edges, by_time);
    for (size_t i = 0; i < host->edges.count; i++) {
        const struct sample_edge *edge = &host->edges.items[i];
        if (edge->time > period.start) {
            *ARRAY_PUSH(host->periods) = period;
            add_part(&period.before, &period.rate, period.start, edge->time);
            period.start = edge->time;
        }
        bool is_covered = (samples[edge->resource] += edge->step) > 0;
        double *rate = &period.rate.amount[edge->resource];
        *rate = is_covered ? *rate + edge->step * edge->value : 0;
        period.rate.seconds[edge->resource] = is_covered;
    }
    *ARRAY_PUSH(host->periods) = period;
}

void usage_log_finish(struct usage_log *log)
{
    for (size_t i = 0; i < log->hosts.count; i++)
        make_periods(&log->hosts.items[i]);
}

void usage_log_free(struct usage_log *log)
{
    for (size_t i = 0; i < log->hosts.count; i++) {
        free(log->hosts.items[i].edges.items);
        free(log->hosts.items[i].periods.items);
    }
    free(log->hosts.items);
    free(log->sampled_until.items);
}

static const struct usage_period *period_at(struct usage_host *host, int64_t time)
{
    const struct usage_period *periods = host->periods.items;
    size_t next = host->last_used + 1;

    if (time < periods[next - 1].start ||
        (next < host->periods.count && periods[next].start <= time))
        host->last_used = COUNT_LEADING(host->periods.count, i, periods[i].start <= time) - 1;
    return &periods[host->last_used];
}

void usage_add_stretch(struct usage *usage, struct usage_log *log, size_t host, int64_t from,
                       int64_t to)
{
    if (host >= log->hosts.count)
        return;

    const struct usage_period *first = period_at(&log->hosts.items[host], from);
    const struct usage_period *last = period_at(&log->hosts.items[host], to);
    if (first < last) {
        add_part(usage, &first->rate, from, first[1].start);
        for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
            usage->amount[resource] +=
                last->before.amount[resource] - first[1].before.amount[resource];
            usage->seconds[resource] +=
                last->before.seconds[resource] - first[1].before.seconds[resource];
        }
        from = last->start;
    }
    add_part(usage, &last->rate, from, to);
}

bool usage_mean(const struct usage *usage, enum resource resource, double *mean)
{
    *mean = usage->seconds[resource] > 0 ? usage->amount[resource] / usage->seconds[resource] : 0;
    return usage->seconds[resource] > 0;
}
