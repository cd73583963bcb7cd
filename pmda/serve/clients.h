/* Who is behind each of pmcd's connections, and what they are served from. */
#pragma once

#include "pmda/source/runner.h"
#include "pmda/subscription/streams.h"

#include <pcp/pmda.h>

#ifndef pmdaResult
#define pmdaResult pmResult /* before PCP 7 */
#endif

/* The callbacks have no argument to carry these. */
extern struct served {
    struct core *core;
    struct runners *runners;
} served;

/* The client whose request is being served. */
struct client *client_of(const pmdaExt *pmda);
size_t client_count(void);
bool client_is_admin(const struct client *client);

int serve_attribute(int context, int attribute, const char *value, int length, pmdaExt *pmda);
void serve_end_context(int context);
