#include "client/record/describer.h"

#include "client/feed/clock/probe_record.h"
#include "metrics/catalog/catalog.h"

static char *help_text(pmID pmid, int kind)
{
    char *text;

    return pmLookupText(pmid, kind, &text) < 0 ? NULL : text;
}

static bool describe(struct archive_writer *writer, pmID pmid, int domain, pmDesc *desc)
{
    const char *probe_name, *probe_summary;
    const struct metric *ours = (int)pmID_domain(pmid) == domain ? catalog_find(pmid) : NULL;
    char *name;

    if (ours) { /* which saves four round trips */
        *desc = catalog_describe(ours, domain);
        archive_writer_describe(writer, desc, ours->name, ours->summary, ours->description);
        return true;
    }
    if (probe_metric_describe(pmid, domain, desc, &probe_name, &probe_summary)) {
        archive_writer_describe(writer, desc, probe_name, probe_summary, NULL);
        return true;
    }
    if (pmLookupDesc(pmid, desc) < 0 || pmNameID(pmid, &name) < 0)
        return false;
    char *summary = help_text(pmid, PM_TEXT_ONELINE), *description = help_text(pmid, PM_TEXT_HELP);
    archive_writer_describe(writer, desc, name, summary, description);
    free(description);
    free(summary);
    free(name);
    return true;
}

static void name_instances(struct describer *describer, struct archive_writer *writer,
                           pmInDom indom, const pmValueSet *values, int64_t time)
{
    ARRAY_OF(struct archive_instance) added = {0};
    bool is_new;

    for (const pmValue *value = values->vlist; value - values->vlist < values->numval; value++) {
        const uint32_t key[] = {indom, value->inst};
        struct archive_instance instance = {.number = value->inst};
        table_add(&describer->instances, KEY_OF(key), &is_new);
        if (!is_new)
            continue;
        if (pmNameInDom(indom, value->inst, &instance.name) < 0)
            instance.name = must_format("%d", value->inst);
        *ARRAY_PUSH(added) = instance;
    }
    if (added.count > 0)
        archive_writer_add_instances(writer, indom, time, added.items, added.count);
    for (size_t i = 0; i < added.count; i++)
        free(added.items[i].name);
    free(added.items);
}

bool describer_add(struct describer *describer, struct archive_writer *writer,
                   const pmValueSet *values, int domain, int64_t time)
{
    uint32_t known = table_find(&describer->metrics, KEY_OF(values->pmid));
    pmDesc desc;

    if (values->numval < 0)
        return false;
    if (known == TABLE_NONE) {
        if (!describe(writer, values->pmid, domain, &desc))
            return false;
        describer->metrics.value_size = sizeof(pmInDom);
        known = table_add(&describer->metrics, KEY_OF(values->pmid), NULL);
        *(pmInDom *)table_value(&describer->metrics, known) = desc.indom;
    }
    pmInDom indom = *(const pmInDom *)table_value(&describer->metrics, known);
    if (indom != PM_INDOM_NULL)
        name_instances(describer, writer, indom, values, time);
    return true;
}

void describer_free(struct describer *describer)
{
    table_clear(&describer->metrics);
    table_clear(&describer->instances);
}
