/* From an entry's text to its time, fields and role. Private to metrics/log/. */
#pragma once

#include "metrics/log/parser.h"
#include "metrics/log/prefix.h"

struct log_content {
    const struct log_format *format;
    struct log_prefix_reader prefixes;
    struct buffer fields, scratch;

    /* A bit for each key in the first `indexed` bytes of fields: most searches find nothing. */
    uint64_t keys_seen;
    size_t indexed;
};

/* Fills in all of `entry` but `lines`. `known` are fields that win over those of the text. */
void log_content_read(struct log_content *content, struct text text, struct text known,
                      struct log_entry *entry);
