#include "client/sync/readings.h"

#include <math.h>
#include <stdlib.h>

#define PREFIX "weave.clock."

struct reading {
    const struct series *series;
    const char *name; /* without the prefix */
    int64_t time;
    double number;
    char *string; /* printable */
};

static struct reading *reading_for(struct readings *readings, const struct series *series)
{
    for (size_t i = 0; i < readings->count; i++) {
        if (readings->all[i].series == series)
            return &readings->all[i];
    }
    readings->all = must_realloc(readings->all, readings->count + 1, sizeof *readings->all);
    readings->all[readings->count] =
        (struct reading){.series = series, .name = series->metric + strlen(PREFIX)};
    return &readings->all[readings->count++];
}

void readings_add(struct readings *readings, const struct sample *sample)
{
    if (strncmp(sample->series->metric, PREFIX, strlen(PREFIX)) != 0)
        return;
    struct reading *reading = reading_for(readings, sample->series);

    reading->time = sample->time;
    reading->number = sample->value;
    if (sample->exact.type == FIELD_STRING) {
        struct buffer printable = {0};

        buffer_add_printable(&printable, sample->exact.string);
        free(reading->string);
        reading->string = text_dup(buffer_text(&printable));
        buffer_free(&printable);
    }
    if (strcmp(reading->name, "state") == 0)
        readings->time = sample->time;
}

void readings_free(struct readings *readings)
{
    for (size_t i = 0; i < readings->count; i++)
        free(readings->all[i].string);
    free(readings->all);
}

/* A value from before the last full fetch has been withdrawn since. */
static const struct reading *find(const struct readings *readings, const char *name,
                                  const char *instance)
{
    for (size_t i = 0; i < readings->count; i++) {
        const struct reading *reading = &readings->all[i];
        const char *its = reading->series->instance;

        if (reading->time >= readings->time && strcmp(reading->name, name) == 0 &&
            (!instance || (its && strcmp(its, instance) == 0)))
            return reading;
    }
    return NULL;
}

static const char *string_of(const struct readings *readings, const char *name,
                             const char *instance)
{
    const struct reading *reading = find(readings, name, instance);

    return reading ? reading->string : NULL;
}

static double rate_of(const struct readings *readings, const char *name, const char *instance)
{
    const struct reading *reading = find(readings, name, instance);

    return reading ? reading->number * PPM : NAN;
}

/* The feed gives times in seconds. */
static int64_t integer_of(const struct readings *readings, const char *name, const char *instance)
{
    const struct reading *reading = find(readings, name, instance);

    if (!reading)
        return NOT_KNOWN;
    double value = reading->number * (reading->series->units.dimTime ? (double)SECOND : 1);

    return fabs(value) <= (double)CLOCK_TIME_MAX ? llround(value) : NOT_KNOWN;
}

void readings_describe_host(const struct readings *readings, struct host_row *row)
{
    if (!readings->time)
        return;
    row->time = readings->time;
    row->state = string_of(readings, "state", NULL);
    row->detail = string_of(readings, "detail", NULL);
    row->reference = string_of(readings, "reference", NULL);
    row->offset = integer_of(readings, "offset", NULL);
    row->rate = rate_of(readings, "rate", NULL);
    row->bound = integer_of(readings, "bound", NULL);
    row->epoch = integer_of(readings, "epoch", NULL);
    row->hops = integer_of(readings, "hops", NULL);
    row->age = integer_of(readings, "age", NULL);
    row->is_simulated = integer_of(readings, "simulated", NULL) == 1;
}

static void describe_regression(const struct readings *readings, const char *peer,
                                struct fit_estimate *estimate)
{
    int64_t offset = integer_of(readings, "peer.regression.offset", peer);
    int64_t offset_error = integer_of(readings, "peer.regression.offset_error", peer);
    double rate = rate_of(readings, "peer.regression.rate", peer);
    double rate_error = rate_of(readings, "peer.regression.rate_error", peer);

    if (offset != NOT_KNOWN && offset_error != NOT_KNOWN)
        *estimate = (struct fit_estimate){offset, offset - offset_error, offset + offset_error,
                                          rate,   rate - rate_error,     rate + rate_error};
}

static struct link_row describe_link(const struct readings *readings, const char *peer)
{
    struct link_row row = link_row_blank();

    row.peer = string_of(readings, "peer.host", peer);
    row.address = peer;
    row.method = "agent";
    row.state = string_of(readings, "peer.state", peer);
    row.time = readings->time;
    row.hull = (struct fit_estimate){
        .offset = integer_of(readings, "peer.offset", peer),
        .offset_low = integer_of(readings, "peer.offset_low", peer),
        .offset_high = integer_of(readings, "peer.offset_high", peer),
        .rate = rate_of(readings, "peer.rate", peer),
        .rate_low = rate_of(readings, "peer.rate_low", peer),
        .rate_high = rate_of(readings, "peer.rate_high", peer),
    };
    describe_regression(readings, peer, &row.regression);
    row.hull_points = integer_of(readings, "peer.hull_points", peer);
    row.round_trip = integer_of(readings, "peer.round_trip", peer);
    row.age = integer_of(readings, "peer.age", peer);
    row.steps = integer_of(readings, "peer.steps", peer);
    row.messages = integer_of(readings, "peer.messages", peer);
    row.inverted_raw = integer_of(readings, "peer.inverted.raw", peer);
    row.inverted_corrected = integer_of(readings, "peer.inverted.corrected", peer);

    int64_t closed = integer_of(readings, "peer.segments", peer);

    if (row.hull_points != NOT_KNOWN && closed != NOT_KNOWN && row.steps != NOT_KNOWN)
        row.segments = 1 + closed + row.steps;
    return row;
}

void readings_describe_links(const struct readings *readings, const char *host,
                             struct buffer *links)
{
    for (size_t i = 0; i < readings->count; i++) {
        const struct reading *reading = &readings->all[i];

        if (reading->time < readings->time || !reading->series->instance ||
            strcmp(reading->name, "peer.state") != 0)
            continue;
        struct link_row row = describe_link(readings, reading->series->instance);

        row.host = host;
        buffer_add(links, &row, sizeof row);
    }
}
