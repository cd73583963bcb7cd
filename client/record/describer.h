/* Copies into an archive the metadata of the metrics that are recorded, from the current context.
 */
#pragma once

#include "client/archive/writer.h"
#include "metrics/util/table.h"

/* All zeros has described nothing. */
struct describer {
    struct table metrics;   /* from a pmID to its pmInDom */
    struct table instances; /* a set of pairs of a pmInDom and a number */
};

/* Describes what is new in `values`. Returns whether they can go into the archive. */
bool describer_add(struct describer *describer, struct archive_writer *writer,
                   const pmValueSet *values, int domain, int64_t time);
void describer_free(struct describer *describer);
