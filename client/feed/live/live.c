#include "client/feed/live/live.h"

#include "client/feed/clock/axis.h"
#include "client/feed/live/connection.h"
#include "client/feed/counters/name_space.h"
#include "client/base/pcp.h"
#include "client/feed/clock/probe_record.h"
#include "client/feed/live/past.h"
#include "client/feed/live/prober.h"
#include "client/feed/counters/sampler.h"
#include "client/feed/events/streams.h"
#include "metrics/catalog/catalog.h"

#include <stdlib.h>
#include <sys/resource.h>

enum {
    YIELDING_NICENESS = 10,
    PIECES_MAX = 2048,  /* of the correction: a quarter of an hour at least */
    BUSY_BATCH = 10000, /* records: with so many, the agent's history must not be left waiting */
    BUSY_OBSERVED_BATCH = 1000 /* the same, where each takes longer to deal with */
};

#define SAMPLE_INTERVAL SECOND
#define FETCH_PERIOD (100 * MILLISECOND)
#define HURRIED_PERIOD (5 * MILLISECOND)
#define RETRY_FIRST (100 * MILLISECOND)
#define RETRY_MAX (2 * SECOND)
#define DRAIN_TIMEOUT (5 * SECOND)
#define RESTART_TIMEOUT (60 * SECOND)     /* for a private host that hangs to be replaced */
#define OBSERVED_DRAIN_MAX (600 * SECOND) /* for as long as events keep coming */

/* How far the host has got with its last events, once the feed is to finish. */
struct ending {
    int64_t give_up; /* local; 0 until the feed is to finish */
    int64_t target;  /* on the agent's clock, as is the next */
    int64_t drained; /* when all up to `target` was in the history, or 0 */
    bool gave_up;
    bool wants_last_sample; /* for an observer, once all events are in */
};

struct live {
    struct host_output output;
    char *address;
    struct connection connection;
    struct streams *streams;
    struct sampler *sampler;
    struct prober prober;
    struct agent_clock clock;
    const struct feed_observer *observer; /* or NULL */
    pmid_list pmids;                      /* of the next fetch */
    bool has_first_status, has_answered, had_events, was_away, has_ended;
    bool is_new_connection, owns_host; /* see observer.h */
    bool has_bound;                    /* the metrics of the present request */
    bool is_catching_up; /* it first answered late, so its history since the feed began is read */
    int64_t next_fetch, next_sample, next_attempt, retry_period;
    unsigned samplings;
    struct ending ending;
};

static int64_t now(const struct live *live)
{
    return hub_now(live->output.hub);
}

static void set_waiting(struct live *live, bool waiting)
{
    hub_set_waiting(live->output.hub, live->output.host, waiting);
}

static void give_first_status(struct live *live)
{
    if (!live->has_first_status)
        hub_set_first_status(live->output.hub, live->output.host, &live->output.status);
    live->has_first_status = true;
}

static void set_trouble(struct live *live, enum host_state state, const struct error *problem)
{
    output_set_state(&live->output, state, problem);
    live->retry_period =
        max_i64(RETRY_FIRST, min_i64(2 * live->retry_period, live->owns_host ? 0 : RETRY_MAX));
    live->next_attempt = now(live) + live->retry_period;
}

static void lose_host(struct live *live, int code)
{
    struct error problem;

    connection_close(&live->connection);
    connection_explain_loss(live->output.status.name, code, live->has_answered, &problem);
    sampler_break(live->sampler);
    axis_leave(hub_axis(live->output.hub), live->output.host);
    live->was_away = true;
    set_trouble(live, HOST_LOST, &problem);
    give_first_status(live);
}

/* Counters go on, and events are asked for again after a while. */
static void lose_events(struct live *live, int code)
{
    struct error problem;

    live->connection.events = PM_ID_NULL;
    live->was_away |= live->output.status.state == HOST_CONNECTED;
    set_waiting(live, true);
    enum host_state state =
        connection_explain_refusal(&live->connection, live->output.status.name, code, &problem);
    set_waiting(live, false);
    if (state == HOST_NO_AGENT && live->owns_host)
        error_set(&problem, "the agent has died or hangs: %s; starting it again", PCP_ERROR(code));
    set_trouble(live, state == HOST_NO_AGENT && live->had_events ? HOST_LOST : state, &problem);
}

/* On the agent's clock, which may be behind ours; or -1 if no time is asked for. */
static int64_t wanted_since(const struct live *live)
{
    const struct host_output *output = &live->output;
    int64_t since = max_i64(output->request.window.start,
                            live->is_catching_up ? output->status.range.start : -1);
    int64_t agents_now;

    if (output->request.options.recent_length)
        since = output->status.range.start - output->request.options.recent_length;
    if (since >= 0 && pcp_fetch_integer("weave.clock.now", &agents_now) >= 0)
        since = max_i64(0, since + min_i64(0, wrapping_sub(agents_now, now(live))));
    return since;
}

static int subscribe(struct live *live)
{
    const struct batch_header *last = &streams_summary(live->streams)->header;
    const struct read_request *wanted = &live->output.request;
    struct request request = {last->stream ? START_AT : START_NOW, last->resume, wanted->filter, 0};

    if (!last->stream)
        live->is_catching_up = !wanted->options.recent && live->has_first_status;
    if (!last->stream && (wanted->options.recent || live->is_catching_up)) {
        request.start = START_SINCE;
        request.since = wanted_since(live);
        int code =
            request.since < 0 ? PM_ERR_INST : connection_subscribe(&live->connection, &request);
        if (code != PM_ERR_INST) /* as from an agent of release 0.2 */
            return code;
        request.start = START_RECENT;
    }
    return connection_subscribe(&live->connection, &request);
}

/* A new connection is also how a stream or the metrics are changed: the agent forgets the old. */
static void connect_afresh(struct live *live)
{
    struct host_output *output = &live->output;
    struct connection *connection = &live->connection;

    connection_close(connection);
    set_waiting(live, true);
    int code = connection_open(connection, live->address);
    if (code >= 0) {
        if (connection->host && *connection->host)
            output->status.name = output_keep_name(output, output->status.name, connection->host);
        output->status.zone = output_keep_name(output, output->status.zone, connection->zone);
        /* A metric that goes away with its agent will be back. */
        sampler_bind(live->sampler, NULL, live->has_bound ? NOTICE_OTHER : NOTICE_METRIC);
        live->has_answered = live->has_bound = live->is_new_connection = true;
        code = output->request.no_events ? 0 : subscribe(live);
    }
    set_waiting(live, false);
    live->next_attempt = TIME_MAX;
    if (connection->context < 0 || connection_is_broken_by(code))
        lose_host(live, code);
    else if (code < 0)
        lose_events(live, code);
    live->next_fetch = now(live);
}

/* The places of what a fetch asks for. weave.agent.drained must be read before the events. */
enum {
    AT_DRAINED,
    AT_PRODUCED,
    AT_MEMORY,
    AT_EVENTS,
    AT_CLOCK,
    AT_SAMPLES = AT_CLOCK + AGENT_CLOCK_METRICS
};

/* Returns the time until the next sample. */
static int64_t choose_samples(struct live *live)
{
    struct host_output *output = &live->output;
    const struct feed_options *options = &output->request.options;
    struct sample_occasion occasion = {now(live) - output->status.range.start,
                                       live->is_new_connection, live->ending.wants_last_sample};
    int64_t interval = options->interval    ? options->interval
                       : options->until_now ? FETCH_PERIOD
                                            : SAMPLE_INTERVAL;
    size_t count;
    const pmID *sampled = sampler_metrics(live->sampler, &count);

    for (size_t i = 0; i < count; i++)
        *ARRAY_PUSH(live->pmids) = sampled[i];
    if (live->observer) {
        if (hub_begin_observing(output->hub, output->host))
            interval = live->observer->choose(live->observer->context, output->host, occasion,
                                              &live->pmids);
        hub_end_observing(output->hub, output->host);
    }
    live->is_new_connection = false;
    return interval;
}

static void choose_metrics(struct live *live)
{
    const struct connection *connection = &live->connection;
    pmID fixed[AT_SAMPLES] = {catalog_pmid(METRIC_AGENT_DRAINED, connection->domain),
                              catalog_pmid(METRIC_AGENT_EVENTS, connection->domain),
                              catalog_pmid(METRIC_AGENT_MEMORY_LIMIT, connection->domain),
                              connection->events};
    int64_t time = now(live);

    agent_clock_metrics(connection->domain, fixed + AT_CLOCK);
    live->pmids.count = 0;
    for (size_t i = 0; i < AT_SAMPLES; i++)
        *ARRAY_PUSH(live->pmids) =
            connection->has_agent && fixed[i] != PM_ID_NULL ? fixed[i] : connection->pmcd_metric;
    if (time < live->next_sample)
        return;
    int64_t interval = choose_samples(live);
    live->next_sample =
        time - live->next_sample < interval ? live->next_sample + interval : time + interval;
    live->samplings++;
}

/* Fills in what is the same for a fetch and for probes. */
static void show_observer(struct live *live, const pcp_result *result, struct fetched fetched)
{
    struct host_output *output = &live->output;

    if (!live->observer)
        return;
    fetched.host = &output->status;
    fetched.domain = live->connection.domain;
    fetched.time = nanoseconds_of(result->timestamp);
    fetched.stamp = (struct stamp){wrapping_add(fetched.time, live->clock.lead), live->clock.tag};
    fetched.after_gap = live->was_away;
    if (hub_begin_observing(output->hub, output->host))
        live->observer->take(live->observer->context, output->host, &fetched);
    hub_end_observing(output->hub, output->host);
    live->was_away = false;
}

static int probe(struct live *live, const pcp_result *result)
{
    struct probe_target target = {live->connection.pmcd_metric, false, &live->clock};
    struct probe_record record;
    struct probe_burst burst;

    if (live->connection.has_agent && result->vset[AT_CLOCK]->numval <= 0)
        return 0;
    if (live->connection.has_agent)
        target = (struct probe_target){result->vset[AT_CLOCK]->pmid, true, &live->clock};
    int code = prober_run(&live->prober, &live->output, &target, &burst);
    if (code > 0) {
        probe_record_make(&record, live->connection.domain, &burst);
        show_observer(
            live, result,
            (struct fetched){.sets = record.sets, .count = PROBE_METRICS, .has_samples = true});
    }
    return code;
}

/* The history reaches back in time, so a rate is needed before the first event is placed. */
static int probe_thoroughly(struct live *live, const pcp_result *result)
{
    int code = probe(live, result);

    for (int i = 0; i < 2 && code >= 0 && live->prober.due > 0; i++) {
        sleep_for(max_i64(0, live->prober.due - now(live)));
        code = probe(live, result);
    }
    return code;
}

/* Returns the batch, if there is one. `changes` is what pmFetch() said of pmcd's agents. */
static const pmValueBlock *find_batch(struct live *live, const pmValueSet *values, int changes)
{
    bool is_gone = values->numval == 0 || (changes & PMCD_RESTART_AGENT);

    /* An agent's counters start again with it, and could not be looked up while it was away. */
    if (changes & (PMCD_ADD_AGENT | PMCD_RESTART_AGENT)) {
        live->was_away = true;
        live->next_attempt = min_i64(live->next_attempt, now(live) + RETRY_FIRST);
        sampler_break(live->sampler);
    }
    if (live->connection.events == PM_ID_NULL) {
        if (live->output.request.no_events)
            output_set_state(&live->output, HOST_CONNECTED, NULL);
    } else if (is_gone && values->numval >= 0) {
        /* A new agent knows nothing of this stream. */
        live->connection.events = PM_ID_NULL;
        live->was_away = true;
        live->next_attempt = now(live) + RETRY_FIRST;
    } else if (values->numval < 0) {
        lose_events(live, values->numval);
    } else if (values->valfmt != PM_VAL_INSITU) {
        /* An agent that is back needs its time to drain too. */
        if (live->owns_host && live->was_away && live->ending.give_up &&
            now(live) - hub_finish_time(live->output.hub) < OBSERVED_DRAIN_MAX)
            live->ending.give_up = now(live) + DRAIN_TIMEOUT;
        live->retry_period = 0;
        output_set_state(&live->output, HOST_CONNECTED, NULL);
        return values->vlist[0].value.pval;
    }
    return NULL;
}

static bool is_awaited(const struct live *live)
{
    return live->owns_host && now(live) <= live->ending.give_up + RESTART_TIMEOUT;
}

static bool has_all_events(struct live *live, bool has_batch, int64_t fetched, int64_t drained)
{
    const struct batch_summary *batch = streams_summary(live->streams);
    struct ending *ending = &live->ending;

    if (!has_batch)
        return live->output.request.no_events ||
               (live->output.status.state != HOST_CONNECTED && !is_awaited(live));
    if (!ending->target)
        ending->target = fetched;
    /* A source that waits for its subscriber can have much more to give. */
    if (live->observer && batch->records > 0 && fetched - ending->target < OBSERVED_DRAIN_MAX)
        ending->give_up = now(live) + DRAIN_TIMEOUT;
    if (!ending->drained && drained < ending->target && now(live) > ending->give_up) {
        output_notice(&live->output, NOTICE_OTHER, "",
                      "a source is behind, so the last events may be missing; see "
                      "weave.agent.behind");
        drained = ending->target;
        ending->gave_up = true;
    }
    if (!ending->drained && drained >= ending->target)
        ending->drained = fetched;
    /* On a busy host there is always more, but what comes next is too late to matter. */
    return ending->drained && (!batch->header.more || (batch->earliest_end != TIME_MAX &&
                                                       batch->earliest_end > ending->drained));
}

static void plan_next(struct live *live, bool has_batch, struct stamp fetched, int64_t drained)
{
    const struct read_request *request = &live->output.request;
    const struct batch_summary *batch = streams_summary(live->streams);
    int64_t period =
        request->options.interval ? min_i64(request->options.interval, FETCH_PERIOD) : FETCH_PERIOD;
    size_t busy = live->observer ? BUSY_OBSERVED_BATCH : BUSY_BATCH, metric_count;

    sampler_metrics(live->sampler, &metric_count);
    if (live->ending.wants_last_sample) {
        live->has_ended = true;
    } else if (live->ending.give_up && has_all_events(live, has_batch, fetched.time, drained)) {
        live->ending.wants_last_sample = live->observer;
        live->has_ended = !live->observer && (metric_count == 0 || live->samplings >= 2);
        if (live->observer)
            live->next_sample = 0;
    }
    if (has_batch && batch->header.more)
        period = 0;
    else if (live->ending.give_up && live->owns_host && has_batch)
        period = MILLISECOND; /* it has been flushed, and the command's caller is waiting */
    else if (live->ending.give_up || (has_batch && batch->records > busy))
        period = min_i64(period, HURRIED_PERIOD);
    live->next_fetch = min_i64(now(live) + period, live->next_sample);
}

static void read_batch(struct live *live, const pmValueBlock *batch, struct stamp fetched)
{
    struct host_output *output = &live->output;
    int64_t start = output->request.window.start;
    struct error error;

    if (live->is_catching_up)
        output->request.window.start = max_i64(start, output->status.range.start);
    if (!streams_read(live->streams, 0, batch, fetched, &error))
        output_notice(output, NOTICE_OTHER, "", "%s", error.message);
    output->request.window.start = start;
    live->is_catching_up &= streams_summary(live->streams)->header.more;
}

static void show_result(struct live *live, const pcp_result *result, const pmValueBlock *batch)
{
    const struct batch_summary *summary = streams_summary(live->streams);
    size_t first = live->connection.has_agent ? AT_CLOCK : AT_SAMPLES;
    struct fetched fetched = {.sets = (const pmValueSet *const *)result->vset + first,
                              .count = result->numpmid - first,
                              .has_samples = result->numpmid > AT_SAMPLES,
                              .is_last = live->ending.wants_last_sample && !live->ending.gave_up &&
                                         (live->ending.drained || !live->had_events),
                              .batch = batch,
                              .summary = summary};

    pcp_integer_value(result->vset[AT_DRAINED], &fetched.drained);
    pcp_integer_value(result->vset[AT_PRODUCED], &fetched.produced);
    pcp_integer_value(result->vset[AT_MEMORY], &fetched.memory);
    show_observer(live, result, fetched);
}

static void take_result(struct live *live, const pcp_result *result, const pmValueBlock *batch,
                        struct stamp fetched)
{
    struct host_output *output = &live->output;
    const struct batch_summary *summary = streams_summary(live->streams);
    int64_t drained = batch ? TIME_MIN : fetched.time;

    if (batch)
        read_batch(live, batch, fetched);
    for (int i = AT_SAMPLES; i < result->numpmid; i++)
        sampler_take(live->sampler, result->vset[i], fetched);
    show_result(live, result, batch);
    live->had_events |= batch != NULL;

    if (batch)
        pcp_integer_value(result->vset[AT_DRAINED], &drained);
    if (drained != TIME_MIN && !(batch && summary->header.more))
        output_advance(output, (struct stamp){min_i64(drained, fetched.time), fetched.tag});
    output_flush(output);
    plan_next(live, batch != NULL, fetched, drained);
}

static void fetch(struct live *live)
{
    bool reaches_back =
        !live->had_events && (live->output.request.options.recent || live->is_catching_up);
    pcp_result *result;

    choose_metrics(live);
    set_waiting(live, true);
    if (live->owns_host && live->ending.give_up && !live->ending.target)
        pcp_store_u32("weave.control.flush", 1);
    int code = pmFetchHighRes((int)live->pmids.count, live->pmids.items, &result);
    int64_t local = now(live);
    set_waiting(live, false);
    if (code < 0) {
        lose_host(live, code);
        return;
    }
    struct agent_clock before = live->clock;
    struct stamp fetched =
        agent_clock_read(&live->clock, live->connection.domain, nanoseconds_of(result->timestamp),
                         result->vset + AT_CLOCK, AGENT_CLOCK_METRICS);
    output_tell_of_step(&live->output, &before, &live->clock);
    if (live->output.status.delivered != TIME_MIN)
        live->output.status_time = output_place(&live->output, fetched).time;
    const pmValueBlock *batch = find_batch(live, result->vset[AT_EVENTS], code);
    if (!live->observer) /* which is to see the first fetch before feed_open() returns */
        give_first_status(live);
    code = batch && reaches_back ? probe_thoroughly(live, result) : probe(live, result);
    output_set_now(&live->output, fetched, local);
    if (batch && reaches_back && !live->observer && result->numpmid > AT_SAMPLES) {
        set_waiting(live, true);
        past_replay(live->sampler, live->connection.domain, fetched);
        set_waiting(live, false);
    }
    take_result(live, result, batch, fetched);
    give_first_status(live);
    pcp_free_result(result);
    if (code < 0)
        lose_host(live, code);
}

/* Does what is due, and returns when the next thing is. */
static int64_t work(struct live *live)
{
    int64_t finish = hub_finish_time(live->output.hub);

    if (!live->ending.give_up && now(live) >= finish) {
        live->ending.give_up = now(live) + DRAIN_TIMEOUT;
        live->next_fetch = 0;
        if (live->samplings > 1 && !live->observer)
            live->next_sample = 0;
        if (live->next_attempt != TIME_MAX)
            live->next_attempt = 0;
    }
    if (now(live) >= live->next_attempt)
        connect_afresh(live);
    if (live->connection.context >= 0 && now(live) >= live->next_fetch)
        fetch(live);
    if (live->connection.context >= 0)
        return min_i64(live->next_fetch, live->next_attempt);
    live->has_ended = live->ending.give_up && !is_awaited(live);
    return min_i64(live->next_attempt, now(live) + FETCH_PERIOD);
}

static void follow(void *argument)
{
    struct live *live = argument;
    struct host_output *output = &live->output;
    int64_t due = 0;
    int niceness = getpriority(PRIO_PROCESS, 0); /* on Linux, of this thread alone */

    for (unsigned pending;
         !((pending = hub_await_pending(output->hub, output->host, due)) & HUB_CLOSED);) {
        if (pending & HUB_NEW_REQUEST) {
            output_take_request(output);
            live->next_attempt = live->next_sample = 0;
            live->has_bound = false;
            if (output->request.options.yields)
                setpriority(PRIO_PROCESS, 0, niceness + YIELDING_NICENESS);
        }
        if (!live->has_ended) {
            due = work(live);
            if (live->has_ended) {
                streams_end(live->streams);
                output_end(output);
                due = TIME_MAX;
            }
        }
        if (pending & HUB_LIST_METRICS)
            name_space_list(output, live->connection.context >= 0);
    }
    connection_close(&live->connection);
    prober_free(&live->prober);
    counter_sampler_free(live->sampler);
    streams_free(live->streams);
    output_free(output);
    free(live->pmids.items);
    free(live);
}

void live_start(struct hub *hub, size_t host, const char *address, struct feed_host *status)
{
    struct live *live = must_calloc(1, sizeof *live);
    char *shown = connection_shown_address(address);

    output_init(&live->output, hub, host, shown, shown, "");
    free(shown);
    live->output.status.live = true;
    live->output.status.range = (struct time_range){hub_now(hub), TIME_MAX};
    *status = live->output.status;
    live->output.probes.pieces_max = PIECES_MAX;
    live->address = hub_keep(hub, must_strdup(address));
    live->connection = (struct connection){.context = -1};
    live->observer = hub_observer(hub);
    live->owns_host = live->observer && live->observer->owns_host;
    live->streams = streams_new(&live->output);
    if (live->observer)
        streams_set_root_parent(live->streams, live->observer->root_parent);
    live->sampler = counter_sampler_new(&live->output);
    hub_start_thread(hub, follow, live);
}
