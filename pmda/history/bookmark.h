/* How far a source has read something. It is committed together with the events read so far. */
#pragma once

#include "metrics/util/base.h"

enum {
    BOOKMARK_VALUE_MAX = 232,
    BOOKMARKS_MAX = 4096
};

struct bookmark {
    uint64_t key;  /* the source's choice; each source has keys of its own */
    size_t length; /* 0 deletes the bookmark */
    char value[BOOKMARK_VALUE_MAX];
};
