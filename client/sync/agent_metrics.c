#include "client/sync/agent_metrics.h"

#include <math.h>
#include <stdlib.h>

#define PREFIX "weave.clock."

struct agent_metric {
    const struct series *series;
    const char *name; /* without the prefix */
    int64_t time;
    double number;
    char *string; /* printable */
};

static struct agent_metric *metric_for(struct agent_metrics *metrics, const struct series *series)
{
    for (size_t i = 0; i < metrics->count; i++) {
        if (metrics->all[i].series == series)
            return &metrics->all[i];
    }
    metrics->all = must_realloc(metrics->all, metrics->count + 1, sizeof *metrics->all);
    metrics->all[metrics->count] =
        (struct agent_metric){.series = series, .name = series->metric + strlen(PREFIX)};
    return &metrics->all[metrics->count++];
}

void agent_metrics_add(struct agent_metrics *metrics, const struct sample *sample)
{
    if (strncmp(sample->series->metric, PREFIX, strlen(PREFIX)) != 0)
        return;
    struct agent_metric *metric = metric_for(metrics, sample->series);

    metric->time = sample->time;
    metric->number = sample->value;
    if (sample->exact.type == FIELD_STRING) {
        struct buffer printable = {0};

        buffer_add_printable(&printable, sample->exact.string);
        free(metric->string);
        metric->string = text_dup(buffer_text(&printable));
        buffer_free(&printable);
    }
    if (strcmp(metric->name, "state") == 0)
        metrics->time = sample->time;
}

void agent_metrics_free(struct agent_metrics *metrics)
{
    for (size_t i = 0; i < metrics->count; i++)
        free(metrics->all[i].string);
    free(metrics->all);
}

/* A value from before the last full fetch has been withdrawn since. */
static const struct agent_metric *find(const struct agent_metrics *metrics, const char *name,
                                       const char *instance)
{
    for (size_t i = 0; i < metrics->count; i++) {
        const struct agent_metric *metric = &metrics->all[i];
        const char *its = metric->series->instance;

        if (metric->time >= metrics->time && strcmp(metric->name, name) == 0 &&
            (!instance || (its && strcmp(its, instance) == 0)))
            return metric;
    }
    return NULL;
}

static const char *string_of(const struct agent_metrics *metrics, const char *name,
                             const char *instance)
{
    const struct agent_metric *metric = find(metrics, name, instance);

    return metric ? metric->string : NULL;
}

static double rate_of(const struct agent_metrics *metrics, const char *name, const char *instance)
{
    const struct agent_metric *metric = find(metrics, name, instance);

    return metric ? metric->number * PPM : NAN;
}

/* The feed gives times in seconds. */
static int64_t integer_of(const struct agent_metrics *metrics, const char *name,
                          const char *instance)
{
    const struct agent_metric *metric = find(metrics, name, instance);

    if (!metric)
        return NOT_KNOWN;
    double value = metric->number * (metric->series->units.dimTime ? (double)SECOND : 1);

    return fabs(value) <= (double)CLOCK_TIME_MAX ? llround(value) : NOT_KNOWN;
}

/* An agent that does not say has only UDP. */
static const char *method_of(const struct agent_metrics *metrics, const char *peer)
{
    const char *method = string_of(metrics, "peer.method", peer);

    return method ? method : "agent";
}

static bool is_peer_state(const struct agent_metrics *metrics, const struct agent_metric *metric)
{
    return metric->time >= metrics->time && metric->series->instance &&
           strcmp(metric->name, "peer.state") == 0;
}

const char *agent_metrics_method(const struct agent_metrics *metrics)
{
    for (size_t i = 0; i < metrics->count; i++) {
        const struct agent_metric *metric = &metrics->all[i];

        if (is_peer_state(metrics, metric) && metric->string &&
            strcmp(metric->string, "selected") == 0)
            return method_of(metrics, metric->series->instance);
    }
    return "agent";
}

void agent_metrics_describe_host(const struct agent_metrics *metrics, struct host_row *row)
{
    if (!metrics->time)
        return;
    row->time = metrics->time;
    row->state = string_of(metrics, "state", NULL);
    row->detail = string_of(metrics, "detail", NULL);
    row->reference = string_of(metrics, "reference", NULL);
    row->offset = integer_of(metrics, "offset", NULL);
    row->rate = rate_of(metrics, "rate", NULL);
    row->bound = integer_of(metrics, "bound", NULL);
    row->epoch = integer_of(metrics, "epoch", NULL);
    row->hops = integer_of(metrics, "hops", NULL);
    row->age = integer_of(metrics, "age", NULL);
    row->is_simulated = integer_of(metrics, "simulated", NULL) == 1;
}

static void describe_regression(const struct agent_metrics *metrics, const char *peer,
                                struct fit_estimate *estimate)
{
    int64_t offset = integer_of(metrics, "peer.regression.offset", peer);
    int64_t offset_error = integer_of(metrics, "peer.regression.offset_error", peer);
    double rate = rate_of(metrics, "peer.regression.rate", peer);
    double rate_error = rate_of(metrics, "peer.regression.rate_error", peer);

    if (offset != NOT_KNOWN && offset_error != NOT_KNOWN)
        *estimate = (struct fit_estimate){offset, offset - offset_error, offset + offset_error,
                                          rate,   rate - rate_error,     rate + rate_error};
}

static struct link_row describe_link(const struct agent_metrics *metrics, const char *peer)
{
    struct link_row row = link_row_blank();

    row.peer = string_of(metrics, "peer.host", peer);
    row.address = peer;
    row.method = method_of(metrics, peer);
    row.detail = string_of(metrics, "peer.detail", peer);
    row.state = string_of(metrics, "peer.state", peer);
    row.time = metrics->time;
    row.hull = (struct fit_estimate){
        .offset = integer_of(metrics, "peer.offset", peer),
        .offset_low = integer_of(metrics, "peer.offset_low", peer),
        .offset_high = integer_of(metrics, "peer.offset_high", peer),
        .rate = rate_of(metrics, "peer.rate", peer),
        .rate_low = rate_of(metrics, "peer.rate_low", peer),
        .rate_high = rate_of(metrics, "peer.rate_high", peer),
    };
    describe_regression(metrics, peer, &row.regression);
    row.hull_points = integer_of(metrics, "peer.hull_points", peer);
    row.round_trip = integer_of(metrics, "peer.round_trip", peer);
    row.age = integer_of(metrics, "peer.age", peer);
    row.steps = integer_of(metrics, "peer.steps", peer);
    row.messages = integer_of(metrics, "peer.messages", peer);
    row.inverted_raw = integer_of(metrics, "peer.inverted.raw", peer);
    row.inverted_corrected = integer_of(metrics, "peer.inverted.corrected", peer);

    int64_t closed = integer_of(metrics, "peer.segments", peer);

    if (row.hull_points != NOT_KNOWN && closed != NOT_KNOWN && row.steps != NOT_KNOWN)
        row.segments = 1 + closed + row.steps;
    return row;
}

void agent_metrics_describe_links(const struct agent_metrics *metrics, const char *host,
                                  struct buffer *links)
{
    for (size_t i = 0; i < metrics->count; i++) {
        const struct agent_metric *metric = &metrics->all[i];

        if (!is_peer_state(metrics, metric))
            continue;
        struct link_row row = describe_link(metrics, metric->series->instance);

        row.host = host;
        buffer_add(links, &row, sizeof row);
    }
}
