/* From an entry's text to its time, fields and role. Private to metrics/log/. */
#pragma once

#include "metrics/log/entry.h"
#include "metrics/log/format.h"
#include "metrics/log/prefix.h"

#define LOG_FILE_KEY TEXT("log_file")

struct log_content {
    const struct log_format *format;
    struct log_prefix_reader prefixes;
    struct buffer fields, scratch;
    struct buffer file_field; /* packed, or empty */

    /* A bit for each key in the first `indexed` bytes of fields: most searches find nothing. */
    uint64_t keys_seen;
    size_t indexed;
};

/* Fills in all of `entry` but `lines`. `known` are fields that win over those of the text. */
void log_content_read(struct log_content *content, struct text text, struct text known,
                      struct log_entry *entry);
