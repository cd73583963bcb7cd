/* What the two sides of records.sh agree on. */
#pragma once

#include <pcp/pmapi.h>

#include <pcp/pmda.h>

#ifndef pmdaResult
#define pmdaResult pmResult /* before PCP 7 */
#endif

#define EVENT_NAME "db.query"

enum {
    PEER_DOMAIN = 471
};
