#include "pmda/serve/serve.h"

#include "metrics/event/json.h"

struct labelling {
    const struct indom *indom;
    struct buffer sets; /* of pmLabelSet */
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

static void label_instance(void *context, int instance, const char *name)
{
    struct labelling *labelling = context;
    struct buffer fields = {0}, json = {0};
    pmLabelSet *parsed = NULL, set = {0};

    describe(&fields, labelling->indom, name);
    json_add_fields(&json, buffer_text(&fields));
    if (pmdaAddLabels(&parsed, "%s", buffer_string(&json)) > 0) {
        set = *parsed;
        free(parsed);
    }
    for (int i = 0; i < set.nlabels; i++)
        set.labels[i].flags |= PM_LABEL_INSTANCES;
    set.inst = (unsigned)instance;
    buffer_add(&labelling->sets, &set, sizeof set);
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
        serve_list(serve_client(pmda), labelling.indom->id, label_instance, &labelling);
    *labels = (pmLabelSet *)labelling.sets.data;
    return (int)(labelling.sets.length / sizeof **labels);
}
