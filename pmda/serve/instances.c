#include "pmda/serve/instances.h"

#include "metrics/event/json.h"
#include "pmda/serve/chart.h"

/* Gathers the instances that match: all, those of a number, or those of a name. */
struct instance_search {
    int instance;
    const char *name;
    ARRAY_OF(int) numbers;
    ARRAY_OF(char *) names;
};

static bool is_privileged(enum indom_id indom)
{
    for (size_t i = 0; i < METRIC_COUNT; i++)
        if (catalog_metrics[i].indom == indom && !catalog_metrics[i].privileged)
            return false;
    return true;
}

static void list_instances(const struct client *client, enum indom_id indom,
                           instance_visitor *visit, void *context)
{
    struct core *core = served.core;
    enum stream_kind kind;

    if (stream_of_indom(indom, &kind)) {
        lock_take(&core->lock);
        streams_list(core->subscriptions, client, kind, visit, context);
        lock_release(&core->lock);
    } else if (indom == INDOM_LANE) {
        chart_list_lanes(visit, context);
    } else if (client_is_admin(client) || !is_privileged(indom)) {
        core_visit_counters(
            core, &client->who,
            (struct counter_query){.indom = indom, .visit = visit, .context = context});
    }
}

static void consider(void *context, const struct metric_instance *instance)
{
    struct instance_search *search = context;

    if (search->name ? strcmp(search->name, instance->name) != 0
                     : search->instance != (int)PM_IN_NULL && search->instance != instance->number)
        return;
    *ARRAY_PUSH(search->numbers) = instance->number;
    if (!search->name)
        *ARRAY_PUSH(search->names) = must_strdup(instance->name);
}

/* Looking up a request is what makes it. */
static int prepare_stream(struct client *client, enum stream_kind kind, int instance,
                          const char *name)
{
    struct core *core = served.core;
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
    struct client *client = client_of(pmda);
    struct instance_search search = {.instance = instance, .name = name};
    enum stream_kind kind;
    int status;

    if (!known)
        return PM_ERR_INDOM;
    if (stream_of_indom(known->id, &kind) &&
        (status = prepare_stream(client, kind, instance, name)) < 0)
        return status;
    list_instances(client, known->id, consider, &search);
    if (search.numbers.count == 0 && (name || instance != (int)PM_IN_NULL))
        return PM_ERR_INST;

    *result = must_calloc(1, sizeof **result);
    **result = (pmInResult){
        .indom = indom,
        .numinst = (int)search.numbers.count,
        .instlist = search.numbers.items,
        .namelist = search.names.items,
    };
    return 0;
}

struct labelling {
    const struct indom *indom;
    ARRAY_OF(pmLabelSet) sets;
};

static void add_part(struct buffer *fields, struct text key, const char **name)
{
    size_t length = strcspn(*name, ":");

    fields_add_guessed(fields, key, (struct text){*name, length});
    *name += length + ((*name)[length] != '\0');
}

/* A name such as UID:SOURCE:NAME is taken apart, so that pmproxy's users can sum over a part. */
static void describe(struct buffer *fields, const struct indom *indom, const char *name)
{
    if (indom->id != INDOM_HITS && indom->id != INDOM_VALUE) {
        char *key = must_format("weave_%s", indom->name);
        fields_add_string(fields, text_of(key), text_of(name));
        free(key);
        return;
    }
    add_part(fields, TEXT("weave_uid"), &name);
    if (indom->id == INDOM_HITS)
        add_part(fields, TEXT("weave_source"), &name);
    fields_add_string(fields, TEXT("weave_name"), text_of(name));
}

static void label_instance(void *context, const struct metric_instance *instance)
{
    struct labelling *labelling = context;
    struct buffer fields = {0}, json = {0};
    pmLabelSet *parsed = NULL, set = {0};

    describe(&fields, labelling->indom, instance->name);
    json_add_fields(&json, buffer_text(&fields));
    if (pmdaAddLabels(&parsed, "%s", buffer_string(&json)) > 0) {
        set = *parsed;
        free(parsed);
    }
    for (int i = 0; i < set.nlabels; i++)
        set.labels[i].flags |= PM_LABEL_INSTANCES;
    set.inst = (unsigned)instance->number;
    *ARRAY_PUSH(labelling->sets) = set;
    buffer_free(&fields);
    buffer_free(&json);
}

int serve_label(int identifier, int type, pmLabelSet **labels, pmdaExt *pmda)
{
    if (type != PM_LABEL_INDOM && type != PM_LABEL_INSTANCES)
        return pmdaLabel(identifier, type, labels, pmda);
    struct labelling labelling = {.indom = catalog_find_indom(pmInDom_serial((pmInDom)identifier))};
    enum stream_kind unused;

    if (!labelling.indom)
        return PM_ERR_INDOM;
    if (type == PM_LABEL_INDOM) {
        pmdaAddLabels(labels, "{\"indom_name\":\"%s\"}", labelling.indom->name);
        return pmdaLabel(identifier, type, labels, pmda);
    }
    if (!stream_of_indom(labelling.indom->id, &unused))
        list_instances(client_of(pmda), labelling.indom->id, label_instance, &labelling);
    *labels = labelling.sets.items;
    return (int)labelling.sets.count;
}
