/* What ties one span to events elsewhere: its messages, and those whom it waits for. */
#pragma once

#include "client/dashboard/model/columns.h"
#include "client/dashboard/model/model.h"

enum {
    LINKS_SHOWN_MAX = 32 /* of each kind */
};

/* One event could go on, or had its message, because of another. */
struct link {
    record_ref from, to;
    int64_t sent, received; /* on the axis */
};

typedef ARRAY_OF(struct link) link_list;

struct child_message {
    record_ref child, other;
    record_ref seen; /* the end of the store when `other` was last looked for */
};

struct found_edge {
    record_ref waiter, other;
    int64_t offset; /* from the waiter's start */
};

/* The links that take a search to find. All zeros is none. */
struct link_search {
    record_ref span;
    ARRAY_OF(struct child_message) messages;
    ARRAY_OF(struct found_edge) edges;
    bool has_edges;
    struct tree tree;
};

/* What is known of the span already. */
struct link_subject {
    record_ref span, other_end;
    const record_ref *children;
    size_t child_count;
    record_ref seen; /* the end of the store when those were found */
};

void link_search_clear(struct link_search *search);
/* One step towards the links within `range`. Returns whether there was anything to do. */
bool link_search_advance(struct link_search *search, const struct model *model,
                         const struct link_subject *subject, struct time_range range);

/* Those that are known so far. The caller frees `items`. */
link_list links_of(const struct link_search *search, const struct model *model,
                   const struct link_subject *subject, const struct axis *axis);
