#include "pmda/serve/store.h"

#include <signal.h>

enum {
    PATTERN_LENGTH_MAX = 1024
};

/* For the caller to free; NULL if the value is no text. pmevent sends a string, and pmstore
 * whatever type the metric has. */
static char *text_in(const pmValueSet *set, const pmValue *value)
{
    if (set->valfmt == PM_VAL_INSITU || value->value.pval->vlen < PM_VAL_HDR_SIZE)
        return NULL;
    const pmValueBlock *block = value->value.pval;
    if (block->vtype != PM_TYPE_STRING && block->vtype != PM_TYPE_AGGREGATE)
        return NULL;
    return text_dup(
        (struct text){(const char *)block + PM_VAL_HDR_SIZE, block->vlen - PM_VAL_HDR_SIZE});
}

static int narrow(struct client *client, enum stream_kind kind, int instance, const char *filter)
{
    struct core *core = served.core;

    lock_take(&core->lock);
    int status = streams_narrow(core->subscriptions, client, kind,
                                stream_is_single(kind) ? (int)PM_IN_NULL : instance, filter);
    lock_release(&core->lock);
    return status;
}

/* Takes a final " pid=N" off the pattern. */
static bool parse_control(char *text, struct control *control, struct error *error)
{
    static const char option[] = " pid=";
    char *last = strrchr(text, ' '), *end;

    control->pattern = text;
    if (last && strncmp(last, option, strlen(option)) == 0) {
        long pid = strtol(last + strlen(option), &end, 10);
        if (*end || pid <= 0 || pid > INT32_MAX)
            return error_set(error, "expected a process id after pid=");
        control->pid = (int32_t)pid;
        *last = '\0';
    }
    return (*text && strlen(text) <= PATTERN_LENGTH_MAX) ||
           error_set(error, "expected a pattern of 1 to %d bytes", PATTERN_LENGTH_MAX);
}

static int control_sources(struct client *client, enum metric_id metric, char *text)
{
    struct control control = {.action = metric == METRIC_CONTROL_ENABLE    ? CONTROL_ENABLE
                                        : metric == METRIC_CONTROL_DISABLE ? CONTROL_DISABLE
                                                                           : CONTROL_COUNT};

    if (!parse_control(text, &control, &client->refusal))
        return PM_ERR_BADSTORE;
    int taken = runners_control(served.runners, &control, &client->refusal);
    if (taken == 0)
        error_set(&client->refusal, "no source has anything named '%s'", control.pattern);
    return taken > 0 ? 0 : PM_ERR_BADSTORE;
}

static int control(struct client *client, enum metric_id metric, char *text)
{
    if (!client_is_admin(client)) {
        error_set(&client->refusal, "only root or a private host's owner may control tracing");
        return PM_ERR_PERMISSION;
    }
    if (metric == METRIC_CONTROL_FLUSH)
        runners_wake(served.runners, true);
    else if (metric == METRIC_CONTROL_RELOAD)
        raise(SIGHUP);
    else
        return text ? control_sources(client, metric, text) : PM_ERR_TYPE;
    return 0;
}

static int store_value(struct client *client, const pmValueSet *set, const pmValue *value)
{
    const struct metric *metric = catalog_find(set->pmid);
    enum stream_kind kind;
    int status = PM_ERR_PERMISSION;

    if (!metric)
        return PM_ERR_PMID;
    char *text = text_in(set, value);
    if (stream_of_metric(metric, &kind))
        status = text ? narrow(client, kind, value->inst, text) : PM_ERR_TYPE;
    else if (metric->cluster == catalog_metrics[METRIC_CONTROL_FLUSH].cluster)
        status = control(client, catalog_id(metric), text);
    free(text);
    return status;
}

int serve_store(pmdaResult *result, pmdaExt *pmda)
{
    struct client *client = client_of(pmda);
    pmValueSet *const *sets = result->vset;
    int status = 0, stored = 0;

    client->refusal.message[0] = '\0';
    for (int i = 0; i < result->numpmid && status >= 0; i++) {
        const pmValue *values = sets[i]->vlist;
        /* Each value may be a filter to compile, and other clients are waiting. */
        for (int j = 0; j < sets[i]->numval && status >= 0; j++)
            status = stored++ < SUBSCRIPTIONS_PER_USER ? store_value(client, sets[i], &values[j])
                                                       : PM_ERR_TOOBIG;
    }
    return status;
}
