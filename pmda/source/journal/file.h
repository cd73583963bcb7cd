/*
 * One journal file, read in the order of its entries. libsystemd reads the entries, and the file's
 * header says how many there are. It belongs to the source's thread.
 */
#pragma once

#include "pmda/source/journal/entry.h"
#include "pmda/source/log/listing.h"

#include <systemd/sd-journal.h>

/* Entries are numbered in a sequence, which goes on in the next file after a rotation. The files
 * of one journald share its numbers, so a file can have gaps in them. */
struct journal_header {
    sd_id128_t file_id, sequence_id;
    uint64_t count, first_number, last_number;
    bool is_archived; /* it will not grow */
};

/* False unless `file` is a whole journal file. */
bool journal_header_read(int file, struct journal_header *header);

/* Just after an entry. It is stored. */
struct journal_place {
    uint64_t number, count; /* the entry's number, and how many the file has up to here */
    sd_id128_t boot_id;
    uint64_t monotonic;
    int64_t time;
};

/* Reads a cursor of libsystemd's, which does not give `count`. */
bool journal_cursor_read(const char *cursor, sd_id128_t *sequence_id, struct journal_place *place);

struct journal_file {
    int descriptor; /* -1 while it is closed */
    struct file_facts facts;
    struct journal_header header; /* as last read */
    struct journal_place place;

    sd_journal *journal;
    bool has_next;
    struct journal_place next;
    int64_t stuck_since; /* the raw time since which the next entry is unreadable, or 0 */
};

/* Takes over `descriptor`, and keeps the place. */
void journal_file_open(struct journal_file *file, int descriptor, const struct file_facts *facts,
                       const struct journal_header *header);
void journal_file_close(struct journal_file *file);

/* Has libsystemd open the file afresh at the next reading: it gives a file up after an error. */
void journal_file_reset(struct journal_file *file);

/* Reads the header again. False if it closes the file, as truncated or overwritten. */
bool journal_file_check(struct journal_file *file);

static inline bool journal_file_has_unread(const struct journal_file *file)
{
    return file->descriptor >= 0 && file->header.count > 0 &&
           file->place.number < file->header.last_number;
}

/* Moves past the entries up to `cursor`, or past all if that is NULL. */
void journal_file_skip(struct journal_file *file, const char *cursor);

/* Finds the `next` entry. False if there is none, or none that can be read now. */
bool journal_file_peek(struct journal_file *file);

/* Reads that entry and moves past it. False if the file changed meanwhile. */
bool journal_file_take(struct journal_file *file, struct journal_entry *entry);
