/*
 * An archive for each host, with weave.chart and the counters. pmchart takes from an archive only
 * the latest value at each of its steps, so a value holds every span that overlaps its stretch.
 */
#include "client/archive/writer.h"
#include "client/export/export.h"
#include "metrics/batch/chart.h"
#include "metrics/catalog/catalog.h"
#include "metrics/util/table.h"

#include <math.h>

enum {
    STRETCHES = 50,      /* pmchart shows 60 steps */
    COUNTER_DOMAIN = 510 /* the last that PCP leaves to its users */
};

static const char *const view_counters[] = {
#include "gen/view_counters.h"
};

struct held_sample {
    const struct series *series;
    int64_t time;
    double value;
};

struct charted_host {
    struct archive_writer *writer; /* NULL until the first item */
    struct chart *chart;
    int64_t start, end; /* of the stretch; and of all that has been given */
    ARRAY_OF(struct held_sample) samples;
    struct table metrics, series;
};

struct charting {
    struct destination *destination;
    const struct feed *feed;
    struct time_range range;
    int64_t stretch;
    struct charted_host *hosts;
    struct table names;
};

static void *begin(struct destination *destination, const struct feed *feed)
{
    struct charting *charting = must_calloc(1, sizeof *charting);
    struct time_range all = feed_range(feed), window = feed_window(feed);
    struct time_range range = {max_i64(all.start, window.start), min_i64(all.end, window.end)};

    *charting = (struct charting){
        .destination = destination,
        .feed = feed,
        .range = feed_is_live(feed) ? (struct time_range){TIME_MIN, TIME_MAX} : range,
        .stretch = max_i64(SECOND, feed_is_live(feed) ? 0 : (range.end - range.start) / STRETCHES),
        .hosts = must_calloc(feed_host_count(feed), sizeof *charting->hosts)};
    return charting;
}

static void put_set(struct charting *charting, struct charted_host *host, int64_t time,
                    const pmValueSet *set)
{
    if (destination_is_well(charting->destination))
        archive_writer_put(host->writer, time, NULL, &set, 1, &charting->destination->failure);
}

/* Rates are already worked out, so every metric is an instant value, with a number of our own. */
static pmDesc describe(struct charted_host *host, const struct series *series)
{
    bool is_new;
    uint32_t number = table_add(&host->metrics, text_of(series->metric), &is_new);
    pmDesc desc = {pmID_build(COUNTER_DOMAIN, number >> 10, number & 1023), PM_TYPE_DOUBLE,
                   series->instance ? pmInDom_build(COUNTER_DOMAIN, number) : PM_INDOM_NULL,
                   PM_SEM_INSTANT, series->units};

    if (is_new)
        archive_writer_describe(host->writer, &desc, series->metric, NULL, NULL);
    return desc;
}

static void write_sample(struct charting *charting, struct charted_host *host,
                         const struct held_sample *sample)
{
    const struct series *series = sample->series;
    pmDesc desc = describe(host, series);
    int instance = series->instance ? (int)series->id : (int)PM_IN_NULL;
    bool is_new;

    table_add(&host->series, KEY_OF(series->id), &is_new);
    if (is_new && series->instance)
        archive_writer_add_instances(host->writer, desc.indom, sample->time,
                                     &(struct archive_instance){instance, (char *)series->instance},
                                     1);
    pmValueBlock *value = must_calloc(1, sizeof *value + sizeof sample->value);
    value->vtype = PM_TYPE_DOUBLE;
    value->vlen = PM_VAL_HDR_SIZE + sizeof sample->value;
    memcpy((char *)value + PM_VAL_HDR_SIZE, &sample->value, sizeof sample->value);
    put_set(charting, host, sample->time,
            &(pmValueSet){desc.pmid, 1, PM_VAL_DPTR, {{instance, {.pval = value}}}});
    free(value);
}

static void write_stretch(struct charting *charting, struct charted_host *host)
{
    pmValueSet *set = must_calloc(1, sizeof *set + CHART_LANES * sizeof(pmValue));
    pmValue *values = (pmValue *)((char *)set + offsetof(pmValueSet, vlist));

    *set = (pmValueSet){.pmid = catalog_pmid(METRIC_CHART, WEAVE_DEFAULT_DOMAIN),
                        .numval = CHART_LANES,
                        .valfmt = PM_VAL_DPTR};
    for (int lane = 0; lane < CHART_LANES; lane++)
        values[lane] = (pmValue){
            lane, {.pval = chart_take(host->chart, lane, host->start + charting->stretch)}};
    put_set(charting, host, host->start, set);
    for (int lane = 0; lane < CHART_LANES; lane++)
        free(values[lane].value.pval);
    free(set);
    for (size_t i = 0; i < host->samples.count; i++)
        write_sample(charting, host, &host->samples.items[i]);
    host->samples.count = 0;
    host->start += charting->stretch;
}

static void open_host(struct charting *charting, size_t index, int64_t time)
{
    const struct feed_host *source = feed_host(charting->feed, index);
    struct charted_host *host = &charting->hosts[index];
    char *name = export_file_name(&charting->names, source->name);
    char *base = must_format("%s/%s", charting->destination->temporary, name);
    struct archive_instance lanes[CHART_LANES];
    struct short_text names[CHART_LANES];
    pmDesc desc = catalog_describe(&catalog_metrics[METRIC_CHART], WEAVE_DEFAULT_DOMAIN);

    host->start = host->end = charting->range.start == TIME_MIN ? time : charting->range.start;
    host->writer = archive_writer_open(base, source->name, source->zone, host->start,
                                       WEAVE_DEFAULT_DOMAIN, &charting->destination->failure);
    free(base);
    free(name);
    if (!host->writer)
        return;
    host->chart = chart_new(WEAVE_DEFAULT_DOMAIN);
    archive_writer_describe_events(host->writer);
    /* pmchart complains of a view's metrics that an archive does not know. */
    for (size_t i = 0; i < COUNT_OF(view_counters); i++)
        describe(host, &(struct series){.metric = view_counters[i]});
    archive_writer_describe(host->writer, &desc, catalog_metrics[METRIC_CHART].name, NULL, NULL);
    for (int lane = 0; lane < CHART_LANES; lane++) {
        names[lane] = chart_lane_name(lane);
        lanes[lane] = (struct archive_instance){lane, names[lane].text};
    }
    archive_writer_add_instances(host->writer, desc.indom, host->start, lanes, CHART_LANES);
}

/* NULL after a failure. */
static struct charted_host *host_at(struct charting *charting, size_t index, int64_t time)
{
    struct charted_host *host = &charting->hosts[index];

    if (!host->writer && destination_is_well(charting->destination))
        open_host(charting, index, time);
    while (host->writer && min_i64(time, charting->range.end) - host->start >= charting->stretch)
        write_stretch(charting, host);
    return host->writer ? host : NULL;
}

static void put_event(void *export, size_t index, const struct event *event)
{
    struct charted_host *host = host_at(export, index, event->head.time);

    if (!host)
        return;
    chart_add(host->chart, event);
    host->end = max_i64(host->end, wrapping_add(event->head.time, event->head.duration));
}

static void put_sample(void *export, size_t index, const struct sample *sample)
{
    struct charted_host *host = isnan(sample->value) ? NULL : host_at(export, index, sample->time);

    if (host)
        *ARRAY_PUSH(host->samples) =
            (struct held_sample){sample->series, sample->time, sample->value};
}

static void end(void *export)
{
    struct charting *charting = export;

    for (size_t i = 0; i < feed_host_count(charting->feed); i++) {
        struct charted_host *host = &charting->hosts[i];
        if (!host->writer)
            continue;
        host_at(charting, i, host->end);
        int64_t last = host->samples.count ? ARRAY_LAST(host->samples).time : host->end;
        write_stretch(charting, host);
        /* A value is given only while another follows it. pmchart cannot scale a counter that has
         * none at the right edge, so the archive ends with its last sample. */
        host->start = min_i64(last, host->start);
        write_stretch(charting, host);
        archive_writer_close(host->writer, &charting->destination->failure);
        chart_free(host->chart);
        free(host->samples.items);
        table_clear(&host->metrics);
        table_clear(&host->series);
    }
    table_clear(&charting->names);
    free(charting->hosts);
    free(charting);
}

const struct export_format pmchart_format = {.name = "pmchart",
                                             .is_directory = true,
                                             .begin = begin,
                                             .put_event = put_event,
                                             .put_sample = put_sample,
                                             .end = end};
