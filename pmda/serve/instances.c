#include "pmda/serve/serve.h"

/* Gathers the instances that match: all, those of a number, or those of a name. */
struct search {
    int instance;
    const char *name;
    struct buffer numbers, names;
};

static bool is_privileged(enum indom_id indom)
{
    for (size_t i = 0; i < METRIC_COUNT; i++)
        if (catalog_metrics[i].indom == indom && !catalog_metrics[i].privileged)
            return false;
    return true;
}

void serve_list(const struct client *client, enum indom_id indom, instance_visitor *visit,
                void *context)
{
    struct core *core = served_agent->core;
    enum stream_kind kind;

    if (stream_of_indom(indom, &kind)) {
        lock_take(&core->lock);
        streams_list(core->subscriptions, client, kind, visit, context);
        lock_release(&core->lock);
    } else if (serve_is_privileged(client) || !is_privileged(indom)) {
        registry_visit_instances(indom, visit, context);
    }
}

static void consider(void *context, int instance, const char *name)
{
    struct search *search = context;

    if (search->name ? strcmp(search->name, name) != 0
                     : search->instance != (int)PM_IN_NULL && search->instance != instance)
        return;
    buffer_add(&search->numbers, &instance, sizeof instance);
    if (!search->name)
        buffer_add(&search->names, &(char *){must_strdup(name)}, sizeof(char *));
}

/* Looking up a request is what makes it. */
static int prepare_stream(struct client *client, enum stream_kind kind, int instance,
                          const char *name)
{
    struct core *core = served_agent->core;
    int status = 0;

    lock_take(&core->lock);
    if (name && request_is(name))
        status = streams_request(core->subscriptions, client, kind, name);
    else if (!name)
        streams_reclaim(core->subscriptions, client, kind, instance);
    lock_release(&core->lock);
    return status;
}

int serve_instance(pmInDom indom, int instance, char *name, pmInResult **result, pmdaExt *pmda)
{
    const struct indom *known = catalog_find_indom(pmInDom_serial(indom));
    struct client *client = serve_client(pmda);
    struct search search = {.instance = instance, .name = name};
    enum stream_kind kind;
    int status;

    if (!known)
        return PM_ERR_INDOM;
    if (stream_of_indom(known->id, &kind) &&
        (status = prepare_stream(client, kind, instance, name)) < 0)
        return status;
    serve_list(client, known->id, consider, &search);
    if (search.numbers.length == 0 && (name || instance != (int)PM_IN_NULL))
        return PM_ERR_INST;

    *result = must_calloc(1, sizeof **result);
    **result = (pmInResult){
        .indom = indom,
        .numinst = (int)(search.numbers.length / sizeof(int)),
        .instlist = (int *)search.numbers.data,
        .namelist = (char **)search.names.data,
    };
    return 0;
}
