/* Moves a feed's items into a model, and reads files again by window when they do not fit. */
#pragma once

#include "client/dashboard/model/model.h"

/* Is given events, and then NULL. Returns whether it wants more. */
typedef bool event_reader(void *context, size_t host, const struct event *event);

struct loader {
    struct feed *feed;
    struct model *model;
    bool has_ended;
    int64_t overview_start; /* files: counters and density have been read from here on... */
    bool has_overview;      /* ...to the end */
    void (*notify)(void *context, const struct notice *notice);
    void *context;
    bool is_for_reader;   /* the files are being read for it, and not for the model */
    event_reader *reader; /* NULL once it has had enough */
    void *reader_context;
};

/* Makes the model, which the caller frees. The feed stays the caller's. */
void loader_start(struct loader *loader, struct feed *feed, size_t memory_limit);

/* Takes up to `limit` items without waiting, and returns their number. */
size_t loader_pump(struct loader *loader, size_t limit);

/* If the events at `time` are left out for want of memory, reads those, from about `before` ns
 * earlier. Returns whether it did. */
bool loader_seek(struct loader *loader, int64_t time, int64_t before);

/* Reads all the events of the files for `reader`. Any other reading cuts this short. */
void loader_read_for(struct loader *loader, event_reader *reader, void *context);

bool loader_set_filter(struct loader *loader, const char *filter, struct error *error);
bool loader_set_metrics(struct loader *loader, struct string_list metrics, struct error *error);
