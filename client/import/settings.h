/* What `pmweave import` is told about a trace beyond its path. For -a it is all zeros. */
#pragma once

#include "client/feed/feed.h"
#include "metrics/config/config.h"

struct import_settings {
    const struct config *config;              /* for its pairing rules; or NULL */
    const struct config_section *log_section; /* or NULL */
    size_t log_section_count;                 /* that might be meant; a log can use only one */
    struct string_list local_addresses;       /* of the host that made a capture */
    int64_t frequency;                        /* of a trace.dat's clock, in Hz; or 0 */
};

/* Set before feed_open(), and left alone until feed_close(). */
extern struct import_settings import_settings;

/* What follows the last slash. libpcp's headers bring the basename() that changes its argument. */
static inline const char *path_last_part(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}
