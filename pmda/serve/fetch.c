#include "pmda/serve/serve.h"

/* Every client of pmcd waits for a fetch, so events stop being gathered after this long. */
#define FETCH_TIME_LIMIT (100 * MILLISECOND)

/* One request can name a metric thousands of times. */
enum {
    REPEATS_MAX = 4
};

const pmInDomProfile *reply_profile(const struct reply *reply)
{
    for (int i = 0; reply->profile && i < reply->profile->profile_len; i++)
        if (reply->profile->profile[i].indom == reply->indom)
            return &reply->profile->profile[i];
    return NULL;
}

bool reply_wants(const struct reply *reply, int instance)
{
    const pmInDomProfile *profile = reply_profile(reply);

    if (reply->indom == PM_INDOM_NULL || !reply->profile)
        return true;
    if (!profile)
        return reply->profile->state == PM_PROFILE_INCLUDE;
    for (int i = 0; i < profile->instances_len; i++)
        if (profile->instances[i] == instance)
            return profile->state != PM_PROFILE_INCLUDE;
    return profile->state == PM_PROFILE_INCLUDE;
}

void reply_add_block(struct reply *reply, int instance, pmValueBlock *block)
{
    buffer_add(&reply->values, &(pmValue){.inst = instance, .value.pval = block}, sizeof(pmValue));
}

static bool is_in_situ(int type)
{
    return type == PM_TYPE_32 || type == PM_TYPE_U32;
}

static void add_value(void *context, int instance, pmAtomValue atom)
{
    struct reply *reply = context;
    int type = reply->metric->type;

    if (!reply_wants(reply, instance))
        return;
    if (is_in_situ(type)) {
        buffer_add(&reply->values, &(pmValue){.inst = instance, .value.lval = atom.l},
                   sizeof(pmValue));
        return;
    }
    const void *bytes = type == PM_TYPE_STRING ? (const void *)atom.cp : &atom;
    size_t size = type == PM_TYPE_STRING ? strlen(atom.cp) + 1 : sizeof atom.ll;
    pmValueBlock *block = must_calloc(1, sizeof *block + size);

    block->vtype = type;
    block->vlen = PM_VAL_HDR_SIZE + size;
    memcpy((char *)block + PM_VAL_HDR_SIZE, bytes, size);
    reply_add_block(reply, instance, block);
}

static void post_core_health(const struct core *core)
{
    const struct subscriptions *subscriptions = core->subscriptions;
    const struct queue_pool *pool = &subscriptions->pool;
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
    registry_post_int(METRIC_AGENT_MEMORY_LIMIT, NULL, (int64_t)core->memory);
    registry_post_int(METRIC_AGENT_MEMORY_HISTORY, NULL,
                      (int64_t)(core->history.head - core->history.tail));
    registry_post_int(METRIC_AGENT_MEMORY_QUEUES, NULL,
                      (int64_t)((pool->chunk_count - pool->free_count) * CHUNK_SIZE));
    registry_post_int(METRIC_AGENT_ABANDONED_MATCHES, NULL,
                      (int64_t)subscriptions_abandoned_matches(subscriptions));
}

/* Before any event is gathered, so that all that was drained by then is in this fetch or counted
 * in its backlog. */
static void post_health(void)
{
    struct core *core = served_agent->core;
    int64_t drained = runners_drained(served_agent->runners);

    registry_post_int(METRIC_AGENT_DRAINED, NULL,
                      drained > 0 ? clock_place_raw(core->clock, drained).time : 0);
    registry_post_string(METRIC_AGENT_VERSION, NULL, WEAVE_VERSION);
    registry_post_int(METRIC_AGENT_PID, NULL, getpid());
    registry_post_int(METRIC_AGENT_CLIENTS, NULL, (int64_t)serve_client_count());
    runners_post_health(served_agent->runners);
    lock_take(&core->lock);
    post_core_health(core);
    lock_release(&core->lock);
}

static bool is_in_cluster_of(const struct metric *metric, enum metric_id other)
{
    return metric->cluster == catalog_metrics[other].cluster;
}

static const char *sight_of(const struct client *client)
{
    static const char *const words[] = {"none", "some", "all"};
    struct view view = policy_view(served_agent->policy, &client->who);
    const char *word = words[view.sight];

    view_free(&view);
    return word;
}

static void reply_with_samples(struct reply *reply, struct client *client, int64_t now)
{
    const struct metric *metric = reply->metric;
    enum metric_id id = catalog_id(metric);
    struct core *core = served_agent->core;

    if (metric->privileged && !serve_is_privileged(client)) {
        reply->status = PM_ERR_PERMISSION;
    } else if (id == METRIC_CLOCK_NOW) {
        add_value(reply, (int)PM_IN_NULL,
                  (pmAtomValue){.ll = clock_place_raw(core->clock, now).time});
    } else if (id == METRIC_AGENT_REFUSAL) {
        add_value(reply, (int)PM_IN_NULL, (pmAtomValue){.cp = client->refusal.message});
    } else if (id == METRIC_AGENT_ACCESS) {
        add_value(reply, (int)PM_IN_NULL, (pmAtomValue){.cp = (char *)sight_of(client)});
    } else if (is_in_cluster_of(metric, METRIC_CONTROL_FLUSH)) {
        /* pmstore wants a value to replace. */
        add_value(reply, (int)PM_IN_NULL,
                  metric->type == PM_TYPE_STRING ? (pmAtomValue){.cp = ""}
                                                 : (pmAtomValue){.ul = 0});
    } else {
        if (metric->indom == INDOM_HITS || is_in_cluster_of(metric, METRIC_LOST_TOTAL)) {
            lock_take(&core->lock);
            hits_post(core->hits, id);
            lock_release(&core->lock);
        }
        registry_visit_values(id, add_value, reply);
    }
}

/* For libpcp_pmda to free. */
static pmValueSet *value_set_of(pmID pmid, struct reply *reply)
{
    size_t count = reply->values.length / sizeof(pmValue);
    pmValueSet *set = must_calloc(1, sizeof *set + reply->values.length);

    set->pmid = pmid;
    set->numval = count > 0 ? (int)count : reply->status;
    set->valfmt = count == 0 || is_in_situ(reply->metric->type) ? PM_VAL_INSITU : PM_VAL_DPTR;
    if (count > 0)
        memcpy((char *)set + offsetof(pmValueSet, vlist), reply->values.data, reply->values.length);
    buffer_free(&reply->values);
    return set;
}

/* A client that fetches only weave.clock.* is timing the round trip, and must not wait. */
static void prepare(int count, const pmID *pmids)
{
    bool health = false, only_clock = true;

    for (int i = 0; i < count; i++) {
        const struct metric *metric = catalog_find(pmids[i]);
        health |= metric && is_in_cluster_of(metric, METRIC_AGENT_PID);
        only_clock &= metric && is_in_cluster_of(metric, METRIC_CLOCK_NOW);
    }
    runners_refresh(served_agent->runners);
    if (health)
        post_health();
    if (!only_clock)
        runners_wake(served_agent->runners, false);
}

int serve_fetch(int count, pmID *pmids, pmdaResult **result, pmdaExt *pmda)
{
    static pmdaResult *kept; /* libpcp_pmda frees only the values */
    struct client *client = serve_client(pmda);
    int64_t now = clock_raw_now();
    unsigned repeats[METRIC_COUNT] = {0};

    free(kept);
    *result = kept = must_calloc(1, sizeof *kept + count * sizeof *kept->vset);
    pmValueSet **sets = kept->vset;
    kept->numpmid = count;
    prepare(count, pmids);
    for (int i = 0; i < count; i++) {
        struct reply reply = {.metric = catalog_find(pmids[i]), .profile = pmda->e_prof};
        enum stream_kind kind;
        if (!reply.metric) {
            reply.status = PM_ERR_PMID;
        } else if (++repeats[catalog_id(reply.metric)] > REPEATS_MAX) {
            reply.status = PM_ERR_TOOBIG;
        } else {
            reply.indom = catalog_describe(reply.metric, pmda->e_domain).indom;
            if (stream_of_metric(catalog_id(reply.metric), &kind))
                reply_with_events(&reply, client, kind, pmda->e_domain, now + FETCH_TIME_LIMIT);
            else
                reply_with_samples(&reply, client, now);
        }
        sets[i] = value_set_of(pmids[i], &reply);
    }
    return 0;
}
