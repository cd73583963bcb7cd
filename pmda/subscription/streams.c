#include "pmda/subscription/streams.h"

#include "metrics/filter/tree.h"
#include "pmda/subscription/subscriptions.h"

bool stream_of_indom(enum indom_id indom, enum stream_kind *kind)
{
    *kind = indom == INDOM_PACKED     ? STREAM_PACKED
            : indom == INDOM_FILTERED ? STREAM_FILTERED
                                      : STREAM_EVENTS;
    return *kind != STREAM_EVENTS;
}

bool stream_of_metric(const struct metric *metric, enum stream_kind *kind)
{
    if (catalog_id(metric) == METRIC_CHART) {
        *kind = STREAM_CHART;
        return true;
    }
    return stream_of_indom(metric->indom, kind) || catalog_id(metric) == METRIC_EVENTS;
}

static bool is_held_by(const struct subscription *subscription, const struct client *client)
{
    return subscription->connected && subscription->terms->context == client->context;
}

static bool awaits_user(const struct subscription *subscription, const struct client *client)
{
    return !subscription->connected && subscription->terms->who.uid == client->who.uid;
}

/* Whether the agent was restarted under this very connection, as far as can be told. */
static bool awaits_connection(const struct subscription *subscription, const struct client *client)
{
    const struct subscription_terms *terms = subscription->terms;

    return awaits_user(subscription, client) && terms->pmcd == client->pmcd &&
           terms->context == client->context && terms->who.pid == client->who.pid;
}

static bool is_request(const struct subscription *subscription, enum stream_kind kind)
{
    return subscription->terms->kind == (int32_t)kind && request_is(subscription->terms->name);
}

static struct subscription *attach(struct subscriptions *subscriptions,
                                   struct subscription *subscription, const struct client *client)
{
    struct subscription_terms *terms = subscription->terms;

    subscription->connected = true;
    subscription->fetched_at = 0;
    /* A new connection knows of no running span. */
    if (terms->pmcd != client->pmcd || terms->context != client->context)
        subscription->announced_count = 0;
    terms->who = client->who;
    terms->pmcd = client->pmcd;
    terms->context = client->context;
    terms->left_at = 0;
    subscription_configure(subscriptions, subscription);
    if (subscription->deferred_uncounted)
        hits_count_loss(subscriptions->hits, subscription->progress.uncounted_loss.cause,
                        COUNT_UNKNOWN);
    hits_count_loss(subscriptions->hits, subscription->progress.counted_loss.cause,
                    subscription->deferred_records);
    subscription->deferred_uncounted = false;
    subscription->deferred_records = 0;
    return subscription;
}

static int refuse(struct client *client, int status, const char *why, int limit)
{
    error_set(&client->refusal, why, limit);
    return status;
}

static int check_access(const struct policy *policy, struct client *client)
{
    if (rights_level(policy, &client->who) != ACCESS_NONE)
        return 0;
    if (client->who.uid != UID_UNKNOWN)
        error_set(&client->refusal,
                  "pmproxy and the user pcp see no events until [access] pcp says so");
    else
        error_set(&client->refusal,
                  "a client without an identity sees no events until [access] remote says so");
    return PM_ERR_PERMISSION;
}

/* The subscription that has been without its client longest, among those that keep nothing. */
static struct subscription *longest_absent(const struct subscriptions *subscriptions,
                                           const struct identity *of_user)
{
    struct subscription *found = NULL;

    for (size_t i = 0; i < subscriptions->count; i++) {
        struct subscription *subscription = subscriptions->all[i];
        if (!subscription->connected && subscription->terms->phase != PHASE_COLLECTING &&
            (!of_user || subscription->terms->who.uid == of_user->uid) &&
            (!found || subscription->terms->left_at < found->terms->left_at))
            found = subscription;
    }
    return found;
}

static bool free_longest_absent(struct subscriptions *subscriptions, const struct identity *of_user)
{
    struct subscription *subscription = longest_absent(subscriptions, of_user);

    if (subscription)
        subscription_free(subscriptions, subscription);
    return subscription != NULL;
}

static int make_room(struct subscriptions *subscriptions, struct client *client)
{
    bool is_admin = policy_is_admin(subscriptions->policy, &client->who);
    int most = SUBSCRIPTIONS_MAX - (is_admin ? 0 : SUBSCRIPTIONS_KEPT_FOR_ROOT);
    size_t of_user = 0;

    for (size_t i = 0; i < subscriptions->count; i++)
        of_user += subscriptions->all[i]->terms->who.uid == client->who.uid;
    if (of_user >= SUBSCRIPTIONS_PER_USER && !free_longest_absent(subscriptions, &client->who) &&
        !is_admin)
        return refuse(client, PM_ERR_TOOBIG, "a user may have only %d subscriptions",
                      SUBSCRIPTIONS_PER_USER);
    while (subscriptions->count >= (size_t)most)
        if (!free_longest_absent(subscriptions, NULL))
            return refuse(client, PM_ERR_TOOBIG, "the agent already has %d subscriptions", most);
    return 0;
}

static size_t regexes_in(const struct filter_node *node)
{
    size_t count = 0;

    for (; node; node = node->next)
        count += (node->regex != NULL) + regexes_in(node->child);
    return count;
}

static size_t regexes_of_user(const struct subscriptions *subscriptions, const struct identity *who)
{
    size_t count = 0;

    for (size_t i = 0; i < subscriptions->count; i++) {
        const struct subscription *subscription = subscriptions->all[i];
        if (subscription->terms->who.uid == who->uid)
            count += regexes_in(filter_tree(subscription->own_filter)) +
                     regexes_in(filter_tree(subscription->narrowing));
    }
    return count;
}

/* For a filter that the client has just been given. */
static int make_room_for_regexes(struct subscriptions *subscriptions, struct client *client,
                                 const struct filter *filter)
{
    if (regexes_in(filter_tree(filter)) == 0 ||
        policy_is_admin(subscriptions->policy, &client->who))
        return 0;
    while (regexes_of_user(subscriptions, &client->who) > REGEXES_PER_USER)
        if (!free_longest_absent(subscriptions, &client->who))
            return refuse(client, PM_ERR_TOOBIG,
                          "a user's filters may have only %d regular expressions in all",
                          REGEXES_PER_USER);
    return 0;
}

static struct subscription *subscribe(struct subscriptions *subscriptions, struct client *client,
                                      struct subscription_terms *terms, const char *name,
                                      int *status)
{
    if ((*status = make_room(subscriptions, client)) < 0)
        return NULL;
    terms->who = client->who;
    snprintf(terms->name, sizeof terms->name, "%s", name);
    struct subscription *subscription = subscriptions_add(subscriptions, terms, &client->refusal);
    if (!subscription) {
        *status = PM_ERR_INST;
        return NULL;
    }
    attach(subscriptions, subscription, client);
    if ((*status = make_room_for_regexes(subscriptions, client, subscription->own_filter)) == 0)
        return subscription;
    subscription_free(subscriptions, subscription);
    return NULL;
}

void streams_list(struct subscriptions *subscriptions, const struct client *client,
                  enum stream_kind kind, instance_visitor *visit, void *context)
{
    const struct named_subscriptions *named = subscriptions->named;

    if (kind == STREAM_EVENTS) {
        visit(context, &(struct metric_instance){(int)PM_IN_NULL, "", {0}});
        return;
    }
    if (kind == STREAM_PACKED && !named_find(named, WHOLE_STREAM))
        visit(context, &(struct metric_instance){instance_number(WHOLE_STREAM), WHOLE_STREAM, {0}});
    for (size_t i = 0; i < named->count; i++)
        visit(context,
              &(struct metric_instance){named->items[i].instance, named->items[i].name, {0}});
    for (size_t i = 0; i < subscriptions->count; i++) {
        struct subscription *subscription = subscriptions->all[i];
        if (!is_request(subscription, kind))
            continue;
        /* Without a pid, another client may have been given the connection's number. Only a fetch
         * shows that a request from before a restart is still wanted. */
        if (is_held_by(subscription, client) ||
            (client->who.pid != 0 && awaits_connection(subscription, client)))
            visit(context, &(struct metric_instance){
                               subscription->terms->instance, subscription->terms->name, {0}});
    }
}

static struct subscription *numbered(const struct subscriptions *subscriptions, int instance)
{
    for (size_t i = 0; i < subscriptions->count; i++)
        if (subscriptions->all[i]->terms->instance == instance)
            return subscriptions->all[i];
    return NULL;
}

/* Above those of named subscriptions. */
static int new_number(const struct subscriptions *subscriptions)
{
    int number;

    do
        number = INSTANCE_NUMBER_LIMIT + (int)(random_id() % (INSTANCE_NUMBER_LIMIT - 1));
    while (numbered(subscriptions, number));
    return number;
}

int streams_request(struct subscriptions *subscriptions, struct client *client,
                    enum stream_kind kind, const char *name)
{
    int status = check_access(subscriptions->policy, client), held = 0;

    if (status < 0)
        return status;
    if (strlen(name) > REQUEST_LENGTH_MAX)
        return refuse(client, PM_ERR_TOOBIG, "an instance name may have only %d bytes",
                      REQUEST_LENGTH_MAX);
    for (size_t i = 0; i < subscriptions->count; i++) {
        struct subscription *subscription = subscriptions->all[i];
        bool same = is_request(subscription, kind) && strcmp(subscription->terms->name, name) == 0;
        if (same && awaits_connection(subscription, client))
            attach(subscriptions, subscription, client);
        if (same && is_held_by(subscription, client))
            return subscription->terms->instance;
        held += is_held_by(subscription, client) && request_is(subscription->terms->name);
    }
    if (held >= REQUESTS_PER_CLIENT)
        return refuse(client, PM_ERR_TOOBIG, "a connection may ask for only %d filters",
                      REQUESTS_PER_CLIENT);
    struct subscription_terms terms = {.kind = kind, .instance = new_number(subscriptions)};
    return subscribe(subscriptions, client, &terms, name, &status) ? terms.instance : status;
}

void streams_reclaim(struct subscriptions *subscriptions, const struct client *client,
                     enum stream_kind kind, int instance)
{
    struct subscription *subscription = numbered(subscriptions, instance);

    if (subscription && is_request(subscription, kind) && awaits_user(subscription, client))
        attach(subscriptions, subscription, client);
}

/* NULL unless every client is offered that instance. */
static const char *offered_name(const struct named_subscriptions *named, enum stream_kind kind,
                                int instance)
{
    if (stream_is_single(kind))
        return "";
    for (size_t i = 0; i < named->count; i++)
        if (named->items[i].instance == instance)
            return named->items[i].name;
    return kind == STREAM_PACKED && instance == instance_number(WHOLE_STREAM) ? WHOLE_STREAM : NULL;
}

struct subscription *streams_open(struct subscriptions *subscriptions, struct client *client,
                                  enum stream_kind kind, int instance, int *status)
{
    const char *name = offered_name(subscriptions->named, kind, instance);
    struct subscription *durable = NULL;

    if ((*status = check_access(subscriptions->policy, client)) < 0)
        return NULL;
    for (size_t i = 0; i < subscriptions->count; i++) {
        struct subscription *subscription = subscriptions->all[i];
        if (subscription->terms->kind != (int32_t)kind || subscription->terms->instance != instance)
            continue;
        if (is_held_by(subscription, client))
            return subscription;
        if (awaits_connection(subscription, client))
            return attach(subscriptions, subscription, client);
        if (terms_are_durable_for(subscription->terms, &client->who))
            durable = subscription;
    }
    if (durable && !durable->connected) {
        subscription_narrow(durable, "", &client->refusal);
        return attach(subscriptions, durable, client);
    }
    if (!name) {
        *status = PM_ERR_INST;
        return NULL;
    }
    const struct named_subscription *named = named_find(subscriptions->named, name);
    struct subscription_terms terms = {
        .kind = kind, .instance = instance, .durable = named && named->durable && !durable};
    return subscribe(subscriptions, client, &terms, name, status);
}

int streams_narrow(struct subscriptions *subscriptions, struct client *client,
                   enum stream_kind kind, int instance, const char *filter)
{
    int status;
    struct subscription *subscription =
        streams_open(subscriptions, client, kind, instance, &status);
    char before[sizeof subscription->terms->narrowing];
    struct error unused;

    if (!subscription)
        return status;
    memcpy(before, subscription->terms->narrowing, sizeof before);
    if (!subscription_narrow(subscription, filter, &client->refusal))
        return PM_ERR_BADSTORE;
    if ((status = make_room_for_regexes(subscriptions, client, subscription->narrowing)) < 0)
        subscription_narrow(subscription, before, &unused);
    return status;
}

/* A request is remembered, because pmlogger comes back with only its number. */
static void detach(struct subscriptions *subscriptions, struct subscription *subscription)
{
    struct subscription_terms *terms = subscription->terms;
    struct error unused;

    subscription->connected = false;
    subscription->awaited_until = 0;
    terms->pmcd = 0;
    if (terms->durable && !subscription->fetched_only_once)
        subscription_narrow(subscription, "", &unused);
    else if (terms->name[0] == '?')
        subscription_suspend(subscriptions, subscription);
    else
        subscription_free(subscriptions, subscription);
}

void streams_disconnect(struct subscriptions *subscriptions, const struct client *client)
{
    for (size_t i = subscriptions->count; i-- > 0;) {
        struct subscription *subscription = subscriptions->all[i];
        const struct subscription_terms *terms = subscription->terms;
        /* Also one from before a restart, which the next connection of this number must not get. */
        if (terms->pmcd == client->pmcd && terms->context == client->context) {
            subscription->terms->left_at = time(NULL);
            detach(subscriptions, subscription);
        }
    }
}

void streams_expire(struct subscriptions *subscriptions, int64_t now)
{
    for (size_t i = subscriptions->count; i-- > 0;) {
        struct subscription *subscription = subscriptions->all[i];
        int64_t absence = now - subscription->terms->left_at;
        if (subscription->connected)
            continue;
        if (absence > ABSENCE_TIMEOUT_SECONDS)
            subscription_free(subscriptions, subscription);
        else if (absence > RESTART_TIMEOUT_SECONDS)
            detach(subscriptions, subscription);
    }
}
