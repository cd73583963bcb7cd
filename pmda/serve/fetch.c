#include "pmda/serve/fetch.h"

#include "pmda/counters/past.h"
#include "pmda/serve/chart.h"
#include "pmda/serve/events.h"
#include "pmda/subscription/subscriptions.h"

#include <endian.h>

/* Every client of pmcd waits for a fetch, so events stop being gathered after this long. */
#define FETCH_TIME_LIMIT (100 * MILLISECOND)

/* One request can name a metric thousands of times. */
enum {
    REPEATS_MAX = 4
};

static void post_core_health(const struct core *core)
{
    const struct subscriptions *subscriptions = core->subscriptions;
    const struct queue_pool *pool = &subscriptions->pool;
    int64_t held = clock_read(CLOCK_REALTIME) - history_whole_since(&core->history);
    int64_t backlog = 0, collecting = 0;

    for (size_t i = 0; i < subscriptions->count; i++) {
        const struct subscription *subscription = subscriptions->all[i];
        if (subscription->terms->phase != PHASE_COLLECTING)
            continue;
        collecting++;
        if (subscription->connected)
            backlog = max_i64(backlog, (int64_t)subscription_backlog(subscriptions, subscription));
    }
    registry_post_int(METRIC_AGENT_BACKLOG, NULL, backlog);
    registry_post_int(METRIC_AGENT_SUBSCRIPTIONS, NULL, collecting);
    registry_post_int(METRIC_AGENT_EPOCH, NULL, (int64_t)core->history.epoch);
    registry_post_int(METRIC_AGENT_EVENTS, NULL, (int64_t)core->history.next_index);
    registry_post_int(METRIC_AGENT_RUNNING, NULL, (int64_t)running_count(&core->running));
    registry_post_int(METRIC_AGENT_MEMORY_LIMIT, NULL, (int64_t)core->settings->memory);
    registry_post_int(METRIC_AGENT_MEMORY_HISTORY, NULL,
                      (int64_t)(core->history.head - core->history.tail));
    registry_post_double(METRIC_AGENT_HISTORY_SECONDS, NULL, (double)max_i64(0, held) / SECOND);
    registry_post_int(METRIC_AGENT_MEMORY_QUEUES, NULL,
                      (int64_t)((pool->chunk_count - pool->free_count) * CHUNK_SIZE));
    registry_post_int(METRIC_AGENT_ABANDONED_MATCHES, NULL, (int64_t)filter_undecided_events());
}

/* Before any event is gathered, so that all that was drained by then is in this fetch or counted
 * in its backlog. */
static void post_health(const struct client *client)
{
    struct core *core = served.core;
    struct rights rights = rights_of(&core->settings->policy, &client->who, TEXT(""));
    /* A log that waits must not delay the clients that cannot see it. */
    int64_t drained = runners_drained(served.runners, rights_go_beyond_own(&rights));

    rights_free(&rights);
    registry_post_int(METRIC_AGENT_DRAINED, NULL,
                      drained > 0 ? clock_place_raw(core->clock, drained).time : 0);
    registry_post_string(METRIC_AGENT_VERSION, NULL, WEAVE_VERSION);
    registry_post_int(METRIC_AGENT_PID, NULL, getpid());
    registry_post_int(METRIC_AGENT_CLIENTS, NULL, (int64_t)client_count());
    runners_post_health(served.runners);
    lock_take(&core->lock);
    post_core_health(core);
    hits_post_losses(core->hits);
    lock_release(&core->lock);
}

static bool is_in_cluster_of(const struct metric *metric, enum metric_id other)
{
    return metric->cluster == catalog_metrics[other].cluster;
}

/* False unless it is a metric whose value is made for the fetch. */
static bool value_for(struct client *client, const struct metric *metric, int64_t now,
                      pmAtomValue *value)
{
    static char *const levels[] = {"none", "some", "all"};
    enum metric_id id = catalog_id(metric);

    if (id == METRIC_CLOCK_NOW)
        value->ll = clock_place_raw(served.core->clock, now).time;
    else if (id == METRIC_AGENT_REFUSAL)
        value->cp = client->refusal.message;
    else if (id == METRIC_AGENT_ACCESS)
        value->cp = levels[rights_level(&served.core->settings->policy, &client->who)];
    else if (!is_in_cluster_of(metric, METRIC_CONTROL_FLUSH))
        return false;
    else if (metric->type == PM_TYPE_STRING)
        value->cp = ""; /* pmstore wants a value to replace */
    return true;
}

/* From the last sample before the history's start, so that the first rate covers that start. */
static void reply_with_past(struct reply *reply)
{
    struct core *core = served.core;
    struct buffer all = {0};

    past_copy(&all);
    lock_take(&core->lock);
    int64_t dropped = history_dropped_until(&core->history);
    lock_release(&core->lock);
    int64_t since = dropped ? clock_place_wall(core->clock, dropped).time : INT64_MIN;
    pmValueBlock *block = must_calloc(1, sizeof *block + all.length);
    size_t size = 0;

    for (size_t at = 0; at < all.length; at += sizeof(struct past_sample)) {
        struct past_sample sample;
        memcpy(&sample, all.data + at, sizeof sample);
        int64_t time = clock_place_raw(core->clock, sample.time).time;
        sample.time = (int64_t)htole64(time);
        for (size_t i = 0; i < PAST_METRIC_COUNT; i++)
            sample.values[i] = htole64(sample.values[i]);
        size = time < since ? 0 : size;
        memcpy((char *)block + PM_VAL_HDR_SIZE + size, &sample, sizeof sample);
        size += sizeof sample;
    }
    block->vtype = PM_TYPE_AGGREGATE;
    block->vlen = PM_VAL_HDR_SIZE + size;
    reply_add_block(reply, (int)PM_IN_NULL, block);
    buffer_free(&all);
}

static void reply_with_samples(struct reply *reply, struct client *client, int64_t now)
{
    const struct metric *metric = reply->metric;
    struct metric_instance only = {.number = (int)PM_IN_NULL};

    if (metric->privileged && !client_is_admin(client))
        reply->status = PM_ERR_PERMISSION;
    else if (catalog_id(metric) == METRIC_PAST)
        reply_with_past(reply);
    else if (value_for(client, metric, now, &only.value))
        reply_add(reply, &only);
    else
        core_visit_counters(
            served.core, &client->who,
            (struct counter_query){
                .indom = metric->indom, .metric = metric, .visit = reply_add, .context = reply});
}

/* A client that fetches only weave.clock.* is timing the round trip, and must not wait. */
static void prepare(const struct client *client, int count, const pmID *pmids)
{
    bool health = false, only_clock = true;

    for (int i = 0; i < count; i++) {
        const struct metric *metric = catalog_find(pmids[i]);
        health |= metric && (is_in_cluster_of(metric, METRIC_AGENT_PID) ||
                             is_in_cluster_of(metric, METRIC_LOST_TOTAL));
        only_clock &= metric && is_in_cluster_of(metric, METRIC_CLOCK_NOW);
    }
    runners_refresh(served.runners);
    if (health)
        post_health(client);
    if (!only_clock)
        runners_wake(served.runners, false);
}

int serve_fetch(int count, pmID *pmids, pmdaResult **result, pmdaExt *pmda)
{
    static pmdaResult *kept; /* libpcp_pmda frees only the values */
    struct client *client = client_of(pmda);
    int64_t now = clock_raw_now();
    unsigned repeats[METRIC_COUNT] = {0};

    free(kept);
    *result = kept = must_calloc(1, sizeof *kept + count * sizeof *kept->vset);
    pmValueSet **sets = kept->vset;
    kept->numpmid = count;
    prepare(client, count, pmids);
    for (int i = 0; i < count; i++) {
        const struct metric *metric = catalog_find(pmids[i]);
        struct reply reply = {.status = metric ? PM_ERR_TOOBIG : PM_ERR_PMID};
        enum stream_kind kind;
        if (metric && ++repeats[catalog_id(metric)] <= REPEATS_MAX) {
            reply = reply_begin(metric, pmda->e_prof, pmda->e_domain);
            if (catalog_id(metric) == METRIC_CHART)
                reply_with_chart(&reply, client, pmda->e_domain, now + FETCH_TIME_LIMIT);
            else if (stream_of_metric(metric, &kind))
                reply_with_events(&reply, client, kind, pmda->e_domain, now + FETCH_TIME_LIMIT);
            else
                reply_with_samples(&reply, client, now);
        }
        sets[i] = reply_finish(&reply, pmids[i]);
    }
    return 0;
}
