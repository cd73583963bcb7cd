#include "client/sync/survey.h"

#include "client/sync/matcher.h"
#include "client/sync/readings.h"
#include "metrics/clock/link.h"

#include <math.h>
#include <stdlib.h>

#define PROBER_NAME "pmweave"

struct surveyed_host {
    struct readings readings;
    struct clock_link link; /* of probes through pmcd */
    int64_t messages, inverted_raw, inverted_corrected;
    struct clock_tag tag; /* of the event nearest to the middle of a file */
    int64_t tagged;       /* its time, or 0 */
};

struct survey {
    const struct feed *feed;
    size_t count;
    const char **names;
    struct surveyed_host *hosts;
    struct matcher *matcher;
    struct host_row *rows;
    struct buffer links; /* an array */
};

struct link_row link_row_blank(void)
{
    const struct fit_estimate unknown = {NOT_KNOWN, NOT_KNOWN, NOT_KNOWN, NAN, NAN, NAN};

    return (struct link_row){
        .time = NOT_KNOWN,
        .hull = unknown,
        .regression = unknown,
        .hull_points = NOT_KNOWN,
        .round_trip = NOT_KNOWN,
        .age = NOT_KNOWN,
        .segments = NOT_KNOWN,
        .steps = NOT_KNOWN,
        .messages = NOT_KNOWN,
        .outbound = NOT_KNOWN,
        .inbound = NOT_KNOWN,
        .ambiguous = NOT_KNOWN,
        .inverted_raw = NOT_KNOWN,
        .inverted_corrected = NOT_KNOWN,
    };
}

struct survey *survey_new(const struct feed *feed)
{
    struct survey *survey = must_calloc(1, sizeof *survey);

    survey->feed = feed;
    survey->count = feed_host_count(feed);
    survey->names = must_calloc(survey->count, sizeof *survey->names);
    survey->hosts = must_calloc(survey->count, sizeof *survey->hosts);
    survey->rows = must_calloc(survey->count, sizeof *survey->rows);
    survey->matcher = matcher_new(survey->names, survey->count);
    return survey;
}

void survey_free(struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++) {
        readings_free(&survey->hosts[i].readings);
        clock_link_free(&survey->hosts[i].link);
    }
    buffer_free(&survey->links);
    free(survey->names);
    free(survey->hosts);
    free(survey->rows);
    free(survey);
}

/* Each probe is judged by those before it, as an event of that moment was placed. */
static void add_probe(struct surveyed_host *host, const struct feed_probe *probe)
{
    const struct clock_exchange exchange = {probe->sent, probe->remote, probe->remote,
                                            probe->received};

    if (host->link.is_fitted) {
        struct clock_line line = clock_link_line(&host->link, probe->sent);

        host->messages += 2;
        host->inverted_raw += probe->remote < probe->sent || probe->remote > probe->received;
        host->inverted_corrected +=
            probe->remote < line.to || probe->remote > clock_line_at(&line, probe->received);
    }
    if (clock_link_add(&host->link, &exchange))
        clock_link_update(&host->link);
}

/* Messages bound a file best in its middle, so that is where its correction is shown. */
static void keep_middle_tag(struct surveyed_host *host, struct time_range range,
                            const struct event_head *head)
{
    double middle = ((double)range.start + (double)range.end) / 2;

    if (host->tagged && fabs((double)head->time - middle) >= fabs((double)host->tagged - middle))
        return;
    host->tagged = head->time;
    host->tag = head->clock;
}

void survey_add(struct survey *survey, const struct feed_item *item)
{
    struct surveyed_host *host = &survey->hosts[item->host];

    if (item->type == FEED_SAMPLE) {
        readings_add(&host->readings, item->sample);
    } else if (item->type == FEED_PROBE) {
        add_probe(host, item->probe);
    } else if (item->type == FEED_EVENT && item->event->head.type != EVENT_LOSS) {
        matcher_add(survey->matcher, item->host, item->event);
        keep_middle_tag(host, feed_host(survey->feed, item->host)->range, &item->event->head);
    }
}

static void describe_by_tag(struct host_row *row, const struct clock_tag *tag, int64_t time)
{
    row->state = clock_quality_name(tag->quality);
    row->reference = NULL;
    row->time = time;
    row->offset = wrapping_sub(time, clock_tag_raw_time(tag, time));
    row->rate = tag->rate_ppb * 1e-9;
    row->bound = clock_tag_is_bounded(tag) ? tag->bound : NOT_KNOWN;
    row->epoch = tag->epoch;
    row->hops = row->age = NOT_KNOWN;
}

static struct host_row describe_host(const struct survey *survey, size_t index)
{
    const struct feed_host *host = feed_host(survey->feed, index);
    const struct surveyed_host *own = &survey->hosts[index];
    bool is_read = host->delivered != TIME_MIN && host->delivered != TIME_MAX;
    struct host_row row = {.name = host->name, .method = "none"};

    describe_by_tag(&row, &host->clock, is_read ? host->delivered : 0);
    readings_describe_host(&own->readings, &row);
    if (host->clock_origin == ORIGIN_PROBES && is_read) {
        describe_by_tag(&row, &host->clock, host->delivered);
        row.method = "pmcd";
        row.age = max_i64(0, wrapping_sub(host->delivered, host->probed));
    } else if (host->clock_origin == ORIGIN_OFFLINE && own->tagged) {
        describe_by_tag(&row, &own->tag, own->tagged);
        row.method = "messages";
    } else if (row.bound != NOT_KNOWN) {
        row.method = "agent";
    }
    if (row.time == 0)
        row.time = row.epoch = NOT_KNOWN;
    if (host->live && !is_read)
        row.state = "unreachable";
    if (host->state == HOST_LOST || host->state == HOST_CONNECTING || host->state == HOST_NO_AGENT)
        row.detail = host->problem.message;
    return row;
}

/* Hosts that this program corrected are on the clock of the first that it did not have to. */
static void name_axis(struct survey *survey)
{
    const char *axis = NULL;

    for (const struct host_row *row = survey->rows; !axis && row < survey->rows + survey->count;
         row++) {
        if (strcmp(row->method, "agent") == 0)
            axis = row->reference;
        else if (row->state && strcmp(row->state, clock_quality_name(CLOCK_REFERENCE)) == 0)
            axis = row->name;
    }
    for (struct host_row *row = survey->rows; row < survey->rows + survey->count; row++) {
        if (!row->reference && row->bound != NOT_KNOWN)
            row->reference = axis || strcmp(row->method, "pmcd") != 0 ? axis : PROBER_NAME;
    }
}

/* The probes went from the axis to the host, but like an agent's link this is shown from the host.
 */
static struct fit_estimate turned_round(struct fit_estimate estimate)
{
    return (struct fit_estimate){
        .offset = wrapping_sub(0, estimate.offset),
        .offset_low = wrapping_sub(0, estimate.offset_high),
        .offset_high = wrapping_sub(0, estimate.offset_low),
        .rate = -estimate.rate / (1 + estimate.rate),
        .rate_low = -estimate.rate_high / (1 + estimate.rate_high),
        .rate_high = -estimate.rate_low / (1 + estimate.rate_low),
    };
}

static void describe_probes(struct survey *survey, size_t index)
{
    const struct surveyed_host *host = &survey->hosts[index];
    const struct clock_link *link = &host->link;
    struct link_row row = link_row_blank();

    if (!link->is_fitted)
        return;
    row.host = survey->names[index];
    row.peer = PROBER_NAME;
    row.method = "pmcd";
    row.state = "fitted";
    row.time = link->last;
    row.hull = turned_round(clock_link_estimate(link, link->last));
    if (clock_fit_regression(&link->fit, link->last, &row.regression))
        row.regression = turned_round(row.regression);
    row.hull_points = (int64_t)clock_fit_hull_points(&link->fit);
    row.round_trip = link->round_trip;
    row.age = survey->rows[index].age;
    row.segments = (int64_t)(1 + link->segments + link->steps);
    row.steps = (int64_t)link->steps;
    row.messages = host->messages;
    row.inverted_raw = host->inverted_raw;
    row.inverted_corrected = host->inverted_corrected;
    buffer_add(&survey->links, &row, sizeof row);
}

static void describe_track(struct link_row *row, const struct track_summary *summary)
{
    row->time = summary->middle;
    row->outbound = (int64_t)summary->outbound;
    row->inbound = (int64_t)summary->inbound;
    row->hull_points = (int64_t)summary->hull_points;
    row->segments = (int64_t)summary->segments;
    row->steps = (int64_t)summary->steps;
    if (summary->has_regression)
        row->regression = summary->regression;
    if (summary->has_hull) {
        row->state = summary->steps ? "stepped" : summary->segments > 1 ? "curved" : "fitted";
        row->hull = summary->hull;
        row->round_trip = summary->round_trip;
    } else if (summary->steps) {
        row->state = "contradictory";
    } else {
        row->state = "one way";
        row->hull.offset_low = summary->inbound ? summary->hull.offset_low : NOT_KNOWN;
        row->hull.offset_high = summary->outbound ? summary->hull.offset_high : NOT_KNOWN;
    }
}

static void describe_messages(struct survey *survey, const struct host_pair *pair)
{
    struct link_row row = link_row_blank();
    int64_t unused;
    struct clock_track *track = host_pair_track(pair, pair->first, false, &unused);

    row.host = survey->names[pair->first];
    row.peer = survey->names[pair->second];
    row.method = "messages";
    row.state = "no matches";
    row.messages = (int64_t)pair->count;
    row.ambiguous = (int64_t)pair->ambiguous;
    row.inverted_raw = row.inverted_corrected = 0;
    for (const struct message *one = pair->messages; one < pair->messages + pair->count; one++) {
        row.inverted_raw += one->received.wall < one->sent.wall;
        row.inverted_corrected += one->received.time < one->sent.time;
    }
    if (track)
        describe_track(&row, clock_track_summary(track));
    /* The fit allowed for coarse stamps, which is no part of the round trip. */
    if (row.round_trip != NOT_KNOWN)
        row.round_trip = max_i64(0, row.round_trip - 2 * pair->granularity);
    clock_track_free(track);
    buffer_add(&survey->links, &row, sizeof row);
}

static void explain_unmatched(struct survey *survey, const struct matches *matches)
{
    for (size_t i = 0; i < survey->count; i++) {
        struct host_row *row = &survey->rows[i];
        bool has_matches = false;

        if (row->bound != NOT_KNOWN || (row->detail && row->detail[0]))
            continue;
        for (size_t j = 0; j < matches->count; j++)
            has_matches |= matches->pairs[j].count > 0 &&
                           (matches->pairs[j].first == i || matches->pairs[j].second == i);
        if (has_matches)
            row->detail = "its messages do not tie it to the others both ways, so it has no bound";
        else if (survey->count > 1)
            row->detail =
                "it has no probes and no matching messages, so it stays on its wall clock";
    }
}

struct survey_result survey_finish(struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++) {
        survey->rows[i] = describe_host(survey, i);
        survey->names[i] = survey->rows[i].name;
        readings_describe_links(&survey->hosts[i].readings, survey->names[i], &survey->links);
        describe_probes(survey, i);
    }
    name_axis(survey);

    struct matches matches = matcher_finish(survey->matcher);

    for (size_t i = 0; i < matches.count; i++)
        describe_messages(survey, &matches.pairs[i]);
    explain_unmatched(survey, &matches);
    matches_free(&matches);
    return (struct survey_result){survey->rows, survey->count,
                                  (const struct link_row *)survey->links.data,
                                  survey->links.length / sizeof(struct link_row)};
}
