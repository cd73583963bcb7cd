/* One [journal] section, read through libsystemd. It belongs to the source's thread. */
#pragma once

#include "pmda/source/log/output.h"

struct journal_settings {
    struct log_settings shared;
    char *directory; /* NULL for the system's */
    char **matches;  /* FIELD=VALUE */
    size_t match_count;
};

struct journal_reader;

/* `bookmark` is empty if the section has none. `poller` is an epoll descriptor to wake through. */
struct journal_reader *journal_reader_open(struct sink *sink,
                                           const struct journal_settings *settings,
                                           const struct bookmark *bookmark, int poller);
void journal_reader_reconfigure(struct journal_reader *reader,
                                const struct journal_settings *settings);
void journal_reader_close(struct journal_reader *reader);

struct log_output *journal_reader_output(struct journal_reader *reader);

/* Reads STAGED_MAX entries at most. Returns whether more may be waiting. */
bool journal_reader_read(struct journal_reader *reader);
