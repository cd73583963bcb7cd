#include "metrics/catalog/catalog.h"

const struct metric catalog_metrics[METRIC_COUNT] = {CATALOG_METRICS};

static const struct indom indoms[] = {CATALOG_INDOMS};

const struct metric *catalog_find(pmID pmid)
{
    unsigned cluster = pmID_cluster(pmid), item = pmID_item(pmid);

    for (size_t i = 0; i < METRIC_COUNT; i++)
        if (catalog_metrics[i].cluster == cluster && catalog_metrics[i].item == item)
            return &catalog_metrics[i];
    return NULL;
}

const struct indom *catalog_find_indom(unsigned serial)
{
    for (size_t i = 0; i < COUNT_OF(indoms); i++)
        if ((unsigned)indoms[i].id == serial)
            return &indoms[i];
    return NULL;
}

pmID catalog_pmid(enum metric_id metric, int domain)
{
    return pmID_build(domain, catalog_metrics[metric].cluster, catalog_metrics[metric].item);
}

pmDesc catalog_describe(const struct metric *metric, int domain)
{
    return (pmDesc){
        .pmid = catalog_pmid(catalog_id(metric), domain),
        .type = metric->type,
        .indom = metric->indom == INDOM_NONE ? PM_INDOM_NULL : pmInDom_build(domain, metric->indom),
        .sem = metric->semantics,
        .units = metric->units,
    };
}
