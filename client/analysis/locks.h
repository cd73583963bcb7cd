/* A program's locks: spans with the field `lock`, as pmweave-locks(7) describes them. */
#pragma once

#include "client/analysis/wait_edge.h"

struct lock_role {
    bool is_hold;      /* or else a wait */
    bool is_contended; /* a wait for a lock that was taken */
    bool is_shared;    /* a reader's, which does not hinder other readers */
};

struct lock_role lock_role_of(struct text name, struct text fields);

/* Adds a field `site` as its function was written: "Table::add+0x1c". It is safe on a terminal. */
void lock_add_site(struct buffer *out, struct text site);

/* Adds an edge from each wait to the hold that was the last in its way. */
void lock_edges(const struct tree *tree, struct wait_edges *edges);
