#include "client/record/describer.h"

#include "client/base/pcp.h"
#include "client/feed/clock/probe_record.h"
#include "metrics/catalog/catalog.h"

static char *help_text(pmID pmid, int kind)
{
    char *text;

    return pmLookupText(pmid, kind, &text) < 0 ? NULL : text;
}

static char *copy_or_null(const char *text)
{
    return text ? must_strdup(text) : NULL;
}

bool metric_facts_look_up(pmID pmid, int domain, struct metric_facts *facts)
{
    const struct metric *ours = (int)pmID_domain(pmid) == domain ? catalog_find(pmid) : NULL;
    const char *probe_name, *probe_summary;
    pmDesc desc;
    char *name;

    if (ours) /* which saves four round trips */
        *facts =
            (struct metric_facts){catalog_describe(ours, domain), must_strdup(ours->name),
                                  copy_or_null(ours->summary), copy_or_null(ours->description)};
    else if (probe_metric_describe(pmid, domain, &desc, &probe_name, &probe_summary))
        *facts =
            (struct metric_facts){desc, must_strdup(probe_name), must_strdup(probe_summary), NULL};
    else if (PCP_ALONE(pmLookupDesc(pmid, &desc)) >= 0 && PCP_ALONE(pmNameID(pmid, &name)) >= 0)
        *facts = (struct metric_facts){desc, name, help_text(pmid, PM_TEXT_ONELINE),
                                       help_text(pmid, PM_TEXT_HELP)};
    else
        return false;
    return true;
}

void metric_facts_free(struct metric_facts *facts)
{
    free(facts->name);
    free(facts->summary);
    free(facts->description);
}

char *instance_name_look_up(pmInDom indom, int number)
{
    char *name;

    return pmNameInDom(indom, number, &name) < 0 ? must_format("%d", number) : name;
}

static bool describe(struct archive_writer *writer, pmID pmid, int domain,
                     const struct set_facts *known, pmInDom *indom)
{
    struct metric_facts found = {0};
    const struct metric_facts *facts = known ? known->metric : &found;

    if (!known && !metric_facts_look_up(pmid, domain, &found))
        return false;
    archive_writer_describe(writer, &facts->desc, facts->name, facts->summary, facts->description);
    *indom = facts->desc.indom;
    metric_facts_free(&found);
    return true;
}

static void name_instances(struct describer *describer, struct archive_writer *writer,
                           pmInDom indom, const pmValueSet *values, const char *names, int64_t time)
{
    ARRAY_OF(struct archive_instance) added = {0};
    bool is_new;

    for (const pmValue *value = values->vlist; value - values->vlist < values->numval; value++) {
        const uint32_t key[] = {indom, value->inst};
        table_add(&describer->instances, KEY_OF(key), &is_new);
        if (is_new)
            *ARRAY_PUSH(added) = (struct archive_instance){
                value->inst,
                names ? must_strdup(names) : instance_name_look_up(indom, value->inst)};
        if (names)
            names += strlen(names) + 1;
    }
    if (added.count > 0)
        archive_writer_add_instances(writer, indom, time, added.items, added.count);
    for (size_t i = 0; i < added.count; i++)
        free(added.items[i].name);
    free(added.items);
}

bool describer_add(struct describer *describer, struct archive_writer *writer,
                   const pmValueSet *values, const struct set_facts *facts, int domain,
                   int64_t time)
{
    uint32_t known = table_find(&describer->metrics, KEY_OF(values->pmid));
    pmInDom indom;

    if (values->numval < 0)
        return false;
    if (known == TABLE_NONE) {
        if (!describe(writer, values->pmid, domain, facts, &indom))
            return false;
        describer->metrics.value_size = sizeof(pmInDom);
        known = table_add(&describer->metrics, KEY_OF(values->pmid), NULL);
        *(pmInDom *)table_value(&describer->metrics, known) = indom;
    }
    indom = *(const pmInDom *)table_value(&describer->metrics, known);
    if (indom != PM_INDOM_NULL)
        name_instances(describer, writer, indom, values, facts ? facts->instances : NULL, time);
    return true;
}

void describer_free(struct describer *describer)
{
    table_clear(&describer->metrics);
    table_clear(&describer->instances);
}
