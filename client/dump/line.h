/* Events and samples as the lines that `pmweave dump` prints. For one thread; it reads TZ. */
#pragma once

#include "client/feed/feed.h"
#include "metrics/util/format.h"

struct line_format {
    bool json;
    bool marks_unbounded; /* in text: several hosts are shown, and not by their raw clocks */
    struct time_cache cache;
    struct buffer scratch; /* for the caller to free */
};

/* Each adds one line, with its newline. */
void line_add_event(struct line_format *format, struct buffer *line, struct text host,
                    const struct event *event);
void line_add_sample(struct line_format *format, struct buffer *line, struct text host,
                     const struct sample *sample);
