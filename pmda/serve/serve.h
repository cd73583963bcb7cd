/* libpcp_pmda's callbacks. They run on the main thread, and pmcd waits for each. */
#pragma once

#include "pmda/agent.h"
#include "pmda/subscription/streams.h"

#include <pcp/pmda.h>

#ifndef pmdaResult
#define pmdaResult pmResult /* before PCP 7 */
#endif

void serve_install(pmdaInterface *dispatch, struct agent *agent);

/* The rest is for the files of this directory. The callbacks have no argument to carry these. */

extern struct agent *served_agent;

/* The client whose request is being served. */
struct client *serve_client(const pmdaExt *pmda);
size_t serve_client_count(void);

static inline bool serve_is_privileged(const struct client *client)
{
    return policy_lets_control(served_agent->policy, &client->who);
}

/* False unless it is an event metric, or its instance domain. */
bool stream_of_metric(enum metric_id metric, enum stream_kind *kind);
bool stream_of_indom(enum indom_id indom, enum stream_kind *kind);

/* Shows the instances that the client may know of. */
void serve_list(const struct client *client, enum indom_id indom, instance_visitor *visit,
                void *context);

/* The values of one metric, as they are gathered. */
struct reply {
    const struct metric *metric;
    pmInDom indom;
    const pmProfile *profile;
    struct buffer values; /* of pmValue */
    int status;           /* the error to send if there are none */
};

/* What the client's profile says of the metric's instance domain, or NULL. */
const pmInDomProfile *reply_profile(const struct reply *reply);
bool reply_wants(const struct reply *reply, int instance);
/* Takes over `block`. */
void reply_add_block(struct reply *reply, int instance, pmValueBlock *block);

void reply_with_events(struct reply *reply, struct client *client, enum stream_kind kind,
                       int domain, int64_t deadline);

int serve_attribute(int context, int attribute, const char *value, int length, pmdaExt *pmda);
void serve_end_context(int context);
int serve_fetch(int count, pmID *pmids, pmdaResult **result, pmdaExt *pmda);
int serve_instance(pmInDom indom, int instance, char *name, pmInResult **result, pmdaExt *pmda);
int serve_label(int identifier, int type, pmLabelSet **labels, pmdaExt *pmda);
int serve_store(pmdaResult *result, pmdaExt *pmda);
