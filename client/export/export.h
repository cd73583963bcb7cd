/* The formats of `pmweave export`. Each writes what it is given at once, or in bounded batches. */
#pragma once

#include "client/export/destination.h"
#include "client/feed/feed.h"

struct export_format {
    const char *name;
    bool is_directory;

    /* Both must outlive what it returns. A failure is left in `destination`. */
    void *(*begin)(struct destination *destination, const struct feed *feed);
    /* In order of time, except where a live host is late. Each span comes once. */
    void (*put_event)(void *export, size_t host, const struct event *event);
    void (*put_sample)(void *export, size_t host, const struct sample *sample);
    /* Writes the rest, and frees `export`. */
    void (*end)(void *export);
};

extern const struct export_format chrome_format, otlp_format, ctf2_format;

/* Adds what an event has beside its time, duration, name and own fields, with the keys and values
 * of `pmweave dump --json`, as packed fields. */
void export_describe(const struct event_head *head, struct buffer *fields);

/* Adds an id as 16 hexadecimal digits. */
void export_add_id(struct buffer *text, uint64_t id);

/* A loss has no name of its own, or has that of what was lost. */
static inline struct text export_name(const struct event *event)
{
    return event->head.type == EVENT_LOSS ? TEXT("weave:loss") : event->name;
}
