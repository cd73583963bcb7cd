/* Every metric and instance domain, from the files in catalog/, which also give pmns and help. */
#pragma once

#include "metrics/util/base.h"

#include "gen/catalog.h" /* enum metric_id, enum indom_id */

#include <pcp/pmapi.h>

enum {
    WEAVE_DEFAULT_DOMAIN = 470
};

struct metric {
    const char *name;
    unsigned cluster, item;
    int type, semantics;
    pmUnits units;
    enum indom_id indom; /* or INDOM_NONE */
    bool privileged;     /* values and instances go only to clients that control tracing */
    const char *summary, *description;
};

struct indom {
    enum indom_id id; /* its serial number */
    const char *name, *summary;
};

extern const struct metric catalog_metrics[METRIC_COUNT];

/* NULL if there is none. The domain is not looked at. */
const struct metric *catalog_find(pmID pmid);
const struct indom *catalog_find_indom(unsigned serial);

pmID catalog_pmid(enum metric_id metric, int domain);
pmDesc catalog_describe(const struct metric *metric, int domain);

static inline enum metric_id catalog_id(const struct metric *metric)
{
    return (enum metric_id)(metric - catalog_metrics);
}
