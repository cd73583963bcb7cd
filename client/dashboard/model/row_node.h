/* The nodes of a row's tree, for row.c and columns.c only. */
#pragma once

#include "client/dashboard/model/row.h"

enum {
    LEAF_MAX = 48,
    BRANCH_MAX = 16,
};

struct leaf {
    uint32_t count;
    record_ref refs[LEAF_MAX];
};

struct branch {
    uint32_t count;
    struct subtree children[BRANCH_MAX];
};

static inline struct digest digest_of(const struct entry *entry)
{
    int64_t length = entry->end == TIME_OPEN ? 0 : entry->end - entry->start;

    return (struct digest){{entry->start, entry->end}, length, length, entry->ref, entry->ref, 1,
                           entry->has_failed};
}
