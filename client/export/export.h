/* The formats of `pmweave export`. Each writes what it is given at once, or in bounded batches. */
#pragma once

#include "client/export/destination.h"
#include "client/feed/feed.h"
#include "metrics/event/attribute.h"
#include "metrics/util/table.h"

struct export_format {
    const char *name;
    bool is_directory;
    bool wants_outermost_first; /* of spans that start together */

    /* Both must outlive what it returns. A failure is left in `destination`. */
    void *(*begin)(struct destination *destination, const struct feed *feed);
    /* In order of time. Each span comes once. */
    void (*put_event)(void *export, size_t host, const struct event *event);
    /* NULL if the format has no counters. */
    void (*put_sample)(void *export, size_t host, const struct sample *sample);
    /* Writes the rest, and frees `export`. */
    void (*end)(void *export);
    /* Only for a format that takes events in any order, and so is written while live hosts are
     * followed. It tells of a span that will be put later. */
    void (*announce_span)(void *export, const struct event *running);
    /* Only for a format whose rows are the user's to choose: attributes, with commas between. It is
     * called before any event. */
    void (*group_by)(void *export, const char *attributes);
};

extern const struct export_format chrome_format, otlp_format, ctf2_format, slog2_format;
/* It has only a name where libotf2 was missing from the build. */
extern const struct export_format otf2_format;

extern const struct export_format pmchart_format;

/* The built-in attributes that go along with an event: all but its type, host and times, and its
 * name unless it is a loss. Set the first three members. */
struct export_attributes {
    const struct event *event;
    struct buffer *scratch;
    bool skips_ids;       /* of the span, its parent and its trace */
    enum attribute_id id; /* of the last that was given */
    size_t next;
};

/* With the keys and values of `pmweave dump --json`. The value lasts until the next call. */
bool export_next_attribute(struct export_attributes *rest, struct field *value);

/* A host's name as that of a file, unlike any in `taken`. For the caller to free. */
char *export_file_name(struct table *taken, const char *host);

/* fields_next(), for a format whose numbers have no spelling. */
static inline bool export_next_field(struct text *rest, struct field *field)
{
    if (!fields_next(rest, field))
        return false;
    field_drop_spelling(field);
    return true;
}

/* Adds a JSON string that needs no escapes, as our own keys, words and ids do not. */
static inline void export_add_word(struct buffer *json, struct text word)
{
    buffer_add_char(json, '"');
    buffer_add_text(json, word);
    buffer_add_char(json, '"');
}

/* A loss has no name of its own, or has that of what was lost. */
static inline struct text export_name(const struct event *event)
{
    return event->head.type == EVENT_LOSS ? TEXT("weave:loss") : event->name;
}
