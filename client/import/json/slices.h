/* Makes a tree of the slices of Chrome's format, which have no ids and may come in two halves. */
#pragma once

#include "client/import/json/loaded.h"

enum slice_part {
    SLICE_WHOLE, /* or a point */
    SLICE_BEGIN,
    SLICE_END, /* until it is paired, a point */
};

struct slice {
    uint32_t event; /* in loaded_trace.events */
    uint32_t track; /* a thread, or the id of an asynchronous operation */
    enum slice_part part;
    bool is_async;         /* its end names its beginning, and need not close the innermost slice */
    bool follows_children; /* in the file; that settles which of two equal slices is the parent */
};

struct slices {
    struct slice *items;
    size_t count, capacity;
};

/* Pairs the halves, and gives each event its parent. A slice that never ends lasts until the trace
 * does. */
void slices_link(struct slices *slices, struct loaded_trace *trace);
