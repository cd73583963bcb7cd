/* The values of one metric in a fetch, as they are gathered. */
#pragma once

#include "pmda/counters/registry.h"

struct reply {
    const struct metric *metric;
    const pmInDomProfile *listed; /* what the client's profile says of its instances, or NULL */
    bool wants_unlisted;
    ARRAY_OF(pmValue) values;
    int status; /* the error to send if there are none */
};

struct reply reply_begin(const struct metric *metric, const pmProfile *profile, int domain);
bool reply_wants(const struct reply *reply, int instance);

/* An instance_visitor, whose context is the reply. */
void reply_add(void *context, const struct metric_instance *instance);
/* Takes over `block`. */
void reply_add_block(struct reply *reply, int instance, pmValueBlock *block);

/* The result is for libpcp_pmda to free. */
pmValueSet *reply_finish(struct reply *reply, pmID pmid);
