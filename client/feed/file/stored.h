/* Finds what `-a` names: PCP archives, foreign traces, and directories of either. */
#pragma once

#include "client/archive/archive.h"
#include "client/feed/file/format.h"
#include "client/feed/types/options.h"
#include "metrics/util/table.h"

/* One host's data: archives that follow each other, or else a trace. */
struct stored {
    char *source;
    struct archive *archives;
    size_t archive_count;
    const struct trace_format *format;
    void *trace;
    struct trace_info info;
};

struct stored_list {
    struct stored *items;
    size_t count, capacity;
    struct table files; /* those that are listed, by device and inode */
};

/* Adds to `list`, on failure too. */
bool stored_find(const struct feed_options *sources, struct stored_list *list, struct error *error);
/* Leaves the items themselves to whoever has taken them. */
void stored_list_free(struct stored_list *list);
void stored_free(struct stored *stored);
