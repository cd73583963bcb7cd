/* What the two sides of records.sh agree on. */
#pragma once

#include <pcp/pmapi.h>

#define EVENT_NAME "db.query"

enum {
    PEER_DOMAIN = 471
};
