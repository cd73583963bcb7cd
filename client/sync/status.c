#include "client/sync/status.h"

#include "client/sync/host_pairs.h"
#include "client/sync/agent_metrics.h"
#include "metrics/clock/link.h"

#include <math.h>
#include <stdlib.h>

#define PROBER_NAME "pmweave"

struct sync_host {
    struct agent_metrics metrics;
    struct clock_link link; /* of probes through pmcd */
    int64_t messages, inverted_raw, inverted_corrected;
    struct clock_tag tag; /* of the event nearest to the middle of a file */
    int64_t tagged;       /* its time, or 0 */
};

struct sync_status {
    const struct feed *feed;
    size_t count;
    const char **names;
    struct sync_host *hosts;
    struct message_ends ends;
    struct host_row *rows;
    struct buffer links; /* an array */
};

struct sync_status *sync_status_new(const struct feed *feed)
{
    struct sync_status *status = must_calloc(1, sizeof *status);

    status->feed = feed;
    status->count = feed_host_count(feed);
    status->names = must_calloc(status->count, sizeof *status->names);
    status->hosts = must_calloc(status->count, sizeof *status->hosts);
    status->rows = must_calloc(status->count, sizeof *status->rows);
    return status;
}

void sync_status_free(struct sync_status *status)
{
    for (size_t i = 0; i < status->count; i++) {
        agent_metrics_free(&status->hosts[i].metrics);
        clock_link_free(&status->hosts[i].link);
    }
    buffer_free(&status->links);
    free(status->ends.items);
    free(status->names);
    free(status->hosts);
    free(status->rows);
    free(status);
}

/* Each probe is judged by those before it, as an event of that moment was placed. */
static void add_probe(struct sync_host *host, const struct feed_probe *probe)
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
static void keep_middle_tag(struct sync_host *host, struct time_range range,
                            const struct event_head *head)
{
    double middle = ((double)range.start + (double)range.end) / 2;

    if (host->tagged && fabs((double)head->time - middle) >= fabs((double)host->tagged - middle))
        return;
    host->tagged = head->time;
    host->tag = head->clock;
}

void sync_status_add(struct sync_status *status, const struct feed_item *item)
{
    struct sync_host *host = &status->hosts[item->host];

    if (item->type == FEED_SAMPLE) {
        agent_metrics_add(&host->metrics, item->sample);
    } else if (item->type == FEED_PROBE) {
        add_probe(host, item->probe);
    } else if (item->type == FEED_EVENT && item->event->head.type != EVENT_LOSS) {
        host_pairs_add_event(&status->ends, item->host, item->event);
        keep_middle_tag(host, feed_host(status->feed, item->host)->range, &item->event->head);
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

static struct host_row describe_host(const struct sync_status *status, size_t index)
{
    const struct feed_host *host = feed_host(status->feed, index);
    const struct sync_host *own = &status->hosts[index];
    bool is_read = host->delivered != TIME_MIN && host->delivered != TIME_MAX;
    struct host_row row = {.name = host->name, .method = "none"};

    describe_by_tag(&row, &host->clock, is_read ? host->delivered : 0);
    agent_metrics_describe_host(&own->metrics, &row);
    if (host->clock_origin == ORIGIN_PROBES && is_read) {
        describe_by_tag(&row, &host->clock, host->delivered);
        row.method = "pmcd";
        row.age = max_i64(0, wrapping_sub(host->delivered, host->probed));
    } else if (host->clock_origin == ORIGIN_OFFLINE && own->tagged) {
        describe_by_tag(&row, &own->tag, own->tagged);
        row.method = "messages";
    } else if (row.bound != NOT_KNOWN) {
        row.method = agent_metrics_method(&own->metrics);
        row.is_by_agent = true;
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
static void name_axis(struct sync_status *status)
{
    const char *axis = NULL;

    for (const struct host_row *row = status->rows; !axis && row < status->rows + status->count;
         row++) {
        if (row->is_by_agent)
            axis = row->reference;
        else if (row->state && strcmp(row->state, clock_quality_name(CLOCK_REFERENCE)) == 0)
            axis = row->name;
    }
    for (struct host_row *row = status->rows; row < status->rows + status->count; row++) {
        if (!row->reference && row->bound != NOT_KNOWN)
            row->reference = axis || strcmp(row->method, "pmcd") != 0 ? axis : PROBER_NAME;
    }
}

/* Tracers record no bound. */
static void describe_guest(struct sync_status *status, size_t index)
{
    const struct tracer_sync *tracer = &feed_host(status->feed, index)->tracer;
    size_t peer = feed_clock_peer(status->feed, index);
    struct host_row *row = &status->rows[index], *other = &status->rows[peer];

    if (!tracer->peer)
        return;
    row->state = "synchronised";
    row->method = tracer->method;
    row->is_by_agent = false;
    row->reference = peer == index ? NULL : other->name;
    row->offset = row->bound = NOT_KNOWN;
    row->detail =
        peer == index ? "its tracer put it on the clock of a trace that is not open" : NULL;
    if (peer != index && other->bound == NOT_KNOWN) {
        other->state = clock_quality_name(CLOCK_REFERENCE);
        other->reference = other->name;
    }
}

/* The probes went from the axis to the host, but every link is shown from its host. */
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

static void describe_probes(struct sync_status *status, size_t index)
{
    const struct sync_host *host = &status->hosts[index];
    const struct clock_link *link = &host->link;
    struct link_row row = link_row_blank();

    if (!link->is_fitted)
        return;
    row.host = status->names[index];
    row.peer = PROBER_NAME;
    row.method = "pmcd";
    row.state = "fitted";
    row.time = link->last;
    row.hull = turned_round(clock_link_estimate(link, link->last));
    if (clock_fit_regression(&link->fit, link->last, &row.regression))
        row.regression = turned_round(row.regression);
    row.hull_points = (int64_t)clock_fit_hull_points(&link->fit);
    row.round_trip = link->round_trip;
    row.age = status->rows[index].age;
    row.segments = (int64_t)(1 + link->segments + link->steps);
    row.steps = (int64_t)link->steps;
    row.messages = host->messages;
    row.inverted_raw = host->inverted_raw;
    row.inverted_corrected = host->inverted_corrected;
    buffer_add(&status->links, &row, sizeof row);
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

static void describe_messages(struct sync_status *status, const struct host_pair *pair)
{
    struct link_row row = link_row_blank();
    int64_t unused;
    struct clock_track *track = host_pair_track(pair, pair->first, false, &unused);

    row.host = status->names[pair->first];
    row.peer = status->names[pair->second];
    row.method = "messages";
    row.state = "no matches";
    row.messages = (int64_t)pair->messages.count;
    row.ambiguous = (int64_t)pair->ambiguous;
    row.inverted_raw = row.inverted_corrected = 0;
    for (size_t i = 0; i < pair->messages.count; i++) {
        const struct pair_message *one = &pair->messages.items[i];
        row.inverted_raw += one->received.wall < one->sent.wall;
        row.inverted_corrected += one->received.time < one->sent.time;
    }
    if (track)
        describe_track(&row, clock_track_summary(track));
    /* The fit allowed for coarse stamps, which is no part of the round trip. */
    if (row.round_trip != NOT_KNOWN)
        row.round_trip = max_i64(0, row.round_trip - 2 * pair->granularity);
    clock_track_free(track);
    buffer_add(&status->links, &row, sizeof row);
}

static void explain_unmatched(struct sync_status *status, const struct host_pairs *pairs)
{
    for (size_t i = 0; i < status->count; i++) {
        struct host_row *row = &status->rows[i];
        bool has_matches = false;

        if (row->bound != NOT_KNOWN || row->reference || (row->detail && row->detail[0]))
            continue;
        for (size_t j = 0; j < pairs->count; j++)
            has_matches |= pairs->items[j].messages.count > 0 &&
                           (pairs->items[j].first == i || pairs->items[j].second == i);
        if (has_matches)
            row->detail = "its messages do not tie it to the others both ways, so it has no bound";
        else if (status->count > 1)
            row->detail =
                "it has no probes and no matching messages, so it stays on its wall clock";
    }
}

struct sync_rows sync_status_finish(struct sync_status *status)
{
    for (size_t i = 0; i < status->count; i++) {
        status->rows[i] = describe_host(status, i);
        status->names[i] = status->rows[i].name;
        agent_metrics_describe_links(&status->hosts[i].metrics, status->names[i], &status->links);
        describe_probes(status, i);
    }
    name_axis(status);
    for (size_t i = 0; i < status->count; i++)
        describe_guest(status, i);

    struct host_pairs pairs = host_pairs_find(&status->ends, status->names, status->count);

    for (size_t i = 0; i < pairs.count; i++)
        describe_messages(status, &pairs.items[i]);
    explain_unmatched(status, &pairs);
    host_pairs_free(&pairs);
    return (struct sync_rows){status->rows, status->count,
                              (const struct link_row *)status->links.data,
                              status->links.length / sizeof(struct link_row)};
}
