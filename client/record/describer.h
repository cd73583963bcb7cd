/* Copies into an archive the metadata of the metrics that are recorded. */
#pragma once

#include "client/archive/writer.h"
#include "metrics/util/table.h"

struct metric_facts {
    pmDesc desc;
    char *name, *summary, *description; /* the last two may be NULL */
};

/* These two ask the current context. The caller frees what they give. */
bool metric_facts_look_up(pmID pmid, int domain, struct metric_facts *facts);
char *instance_name_look_up(pmInDom indom, int number);
void metric_facts_free(struct metric_facts *facts);

/* What was looked up for a set of values when it was fetched. */
struct set_facts {
    const struct metric_facts *metric;
    char *instances; /* the name of each value's, with its NUL */
};

/* All zeros has described nothing. */
struct describer {
    struct table metrics;   /* from a pmID to its pmInDom */
    struct table instances; /* a set of pairs of a pmInDom and a number */
};

/* Describes what is new in `values`. Returns whether they can go into the archive. If `facts` is
 * NULL, the current context is asked. */
bool describer_add(struct describer *describer, struct archive_writer *writer,
                   const pmValueSet *values, const struct set_facts *facts, int domain,
                   int64_t time);
void describer_free(struct describer *describer);
