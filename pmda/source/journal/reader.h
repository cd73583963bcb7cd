/* One [journal] section, read through libsystemd. It belongs to the source's thread. */
#pragma once

#include "pmda/source/log/output.h"

struct journal_settings {
    struct log_settings shared;
    char *directory; /* NULL for the system's */
    char **matches;  /* FIELD=VALUE */
    size_t match_count;
};

/* As struct log_kind has them. `poller` is an epoll descriptor to wake through. */
struct log_output *journal_reader_open(struct sink *sink, const struct journal_settings *settings,
                                       const struct bookmark *bookmarks, size_t bookmark_count,
                                       int poller);
void journal_reader_reconfigure(struct log_output *output, const void *settings);
void journal_reader_close(struct log_output *output);

/* Reads STAGED_MAX entries at most. Returns whether more may be waiting. */
bool journal_reader_read(struct log_output *output);
