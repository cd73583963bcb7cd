/* From the fields of a journal entry to those of an event. */
#pragma once

#include "metrics/event/fields.h"

enum {
    JOURNAL_MATCHES_MAX = 64
};

struct journal_matches {
    char *items[JOURNAL_MATCHES_MAX]; /* FIELD=VALUE */
    size_t count;
};

/* Set `matches`, and the rest to zero. */
struct journal_entry {
    const struct journal_matches *matches;
    struct buffer message;
    struct buffer fields; /* packed; all but the message */
    int64_t time;         /* the sender's, or 0 */
    int32_t pid;
    uint64_t matched; /* a bit for each of the matches that it has */
};

void journal_entry_reset(struct journal_entry *entry);
void journal_entry_free(struct journal_entry *entry);

/* `item` is FIELD=VALUE. */
void journal_entry_add(struct journal_entry *entry, struct text item);

/* As in journalctl: every field that is named must have one of the values given for it. */
bool journal_entry_matches(const struct journal_entry *entry);
