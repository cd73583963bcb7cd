/* The markers and kernel events that an agent knows of, and whether each is on, off or counted. */
#pragma once

#include "client/feed/feed.h"
#include "metrics/util/array.h"

struct mode_selection {
    struct string_list patterns; /* none for all */
    long pid;                    /* 0 for every process */
};

struct mode_entry {
    char *name, *mode, *program;
    bool is_kernel; /* the rest are for markers only */
    unsigned long uid;
    long pid;
    uint64_t counted;
};

typedef ARRAY_OF(struct mode_entry) mode_list;

/* Fetches from PCP's current context. A negative result is PCP's error code. */
int mode_list_fetch(mode_list *list, struct mode_selection selection);
/* Sorts the list, and adds it to `out` as a table or as JSON lines. */
void mode_list_format(mode_list *list, bool json, struct buffer *out);
void mode_list_free(mode_list *list);
