/*
 * Turns the bytes of a log into entries with a time and typed fields, for the agent and for
 * imports. It keeps no bytes: what is not yet a whole entry stays with the caller, who offers it
 * again with more. A parser belongs to one thread, and may serve many files, each with a cursor.
 */
#pragma once

#include "metrics/log/cursor.h"
#include "metrics/log/entry.h"
#include "metrics/log/format.h"

enum {
    LOG_ENTRY_MAX = 256 * 1024 /* bytes; of a longer line, the rest is passed over */
};

/* What may come after the bytes that are offered. */
enum log_sequel {
    SEQUEL_ANY,
    SEQUEL_NEW_ENTRY, /* the log has paused, so join nothing more, but wait for a line's end */
    SEQUEL_LATE,      /* wait for nothing; a line without its end is marked partial=true */
    SEQUEL_NONE       /* the log ends here */
};

struct log_parser;

/* `format` must outlive the parser. */
struct log_parser *log_parser_new(const struct log_format *format);
void log_parser_free(struct log_parser *parser);

/* The wall clock at the file's last change. It supplies a missing year or date. */
void log_parser_set_now(struct log_parser *parser, int64_t now);

/* Gives the entries that follow the field log_file, or none if `path` is NULL. */
void log_parser_set_file(struct log_parser *parser, const char *path);

/* The unread bytes of a file that are at hand, and a way to the rest. */
struct log_window {
    uint64_t offset;
    struct text bytes;
    bool reaches_end;
    /* At least LOG_ENTRY_MAX bytes, or all that are left. They last until the next call. */
    struct text (*read)(void *context, uint64_t offset);
    void *context;
};

/*
 * Looks ahead for what one line cannot tell: where the time stands, which parts it has, the order
 * of a date's numbers, and a missing year. Call it for each window, before its entries are taken.
 * It reads the whole file at most once, and only if the dates need it.
 */
void log_parser_survey(struct log_parser *parser, struct log_cursor *cursor,
                       const struct log_window *window);

/* The next thing that the user must be told about how the log is read, or NULL. */
const char *log_parser_next_notice(struct log_parser *parser);

/*
 * Reads the entry that starts `bytes`, and returns how many of them that consumed. It returns 0
 * if it needs more, which never happens with LOG_ENTRY_MAX bytes.
 */
size_t log_parser_take(struct log_parser *parser, struct log_cursor *cursor, struct text bytes,
                       enum log_sequel sequel, struct log_entry *entry);

/* For an entry that is already whole, and has a `time` and packed fields besides its text. */
void log_parser_read(struct log_parser *parser, struct text text, struct text known, int64_t time,
                     struct log_entry *entry);

/* A cursor for starting anywhere in a file that begins with `start`. */
struct log_cursor log_cursor_for(struct text start);

/* Whether a file starts as shred(1) leaves one: with random bytes, or with a short pattern. */
bool log_looks_shredded(struct text start);

/* The program that decompresses a file that starts so, or NULL. */
const char *log_compression(struct text start);
