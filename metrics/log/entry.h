/* What a line of a log says, or several lines that belong together. */
#pragma once

#include "metrics/event/fields.h"

enum log_role {
    ROLE_NONE, /* the bytes held no entry, as with a blank line */
    ROLE_POINT,
    ROLE_START,
    ROLE_END
};

struct log_entry {
    enum log_role role;
    uint32_t lines;
    bool has_time;
    bool unparsed; /* broken JSON, or it fits neither the configured format nor any pattern */
    bool cut;
    bool has_status; /* ROLE_END */
    int32_t status;
    int32_t pid;        /* 0, unless the caller knows it */
    int64_t time;       /* without `has_time`, that of the entry before, or 0 */
    uint64_t key;       /* equal for a span's start and end */
    struct text fields; /* at most EVENT_FIELDS_MAX bytes; valid until the parser's next call */
};
