/* From an entry's text to its time, fields and role. Private to metrics/log/. */
#pragma once

#include "metrics/log/entry.h"
#include "metrics/log/format.h"
#include "metrics/log/prefix.h"

#define LOG_FILE_KEY TEXT("log_file")

struct packed_level {
    char bytes[24];
    size_t length;
};

struct log_content {
    const struct log_format *format;
    struct log_prefix_reader prefixes;
    struct log_notices notices;
    bool wants_only_time; /* an entry with a time may then lack all else, even its seconds */
    struct buffer fields, scratch, member;
    struct buffer replaced;   /* packed: the members of the line's JSON whose keys came again */
    struct buffer file_field; /* packed, or empty */
    struct packed_level levels[LEVEL_COUNT];

    /* A bit for each key in the first `indexed` bytes of fields: most searches find nothing. */
    uint64_t keys_seen;
    size_t indexed;
};

/* `content` is all zeros before. */
void log_content_open(struct log_content *content, const struct log_format *format);
void log_content_close(struct log_content *content);

/*
 * Fills in all of `entry` but `lines`, and notes its time in the cursor of `prefixes`. `known` are
 * fields that win over those of the text.
 */
void log_content_read(struct log_content *content, struct text text, struct text known,
                      struct log_entry *entry);

/* The same for text whose `time` is known, as from the journal or a container's runtime. */
void log_content_read_at(struct log_content *content, struct text text, struct text known,
                         int64_t time, struct log_entry *entry);
