/*
 * Turns the bytes of a log into entries with a time and typed fields, for the agent and for
 * imports. It keeps no bytes: what is not yet a whole entry stays with the caller, who offers it
 * again with more. A parser belongs to one thread, and may serve many files, each with a cursor.
 */
#pragma once

#include "metrics/log/entry.h"
#include "metrics/log/format.h"

enum {
    LOG_ENTRY_MAX = 256 * 1024 /* bytes; of a longer line, the rest is passed over */
};

/* What a parser must know of the bytes that it has consumed. All zeros at a file's start. */
struct log_cursor {
    int64_t last_time;
    uint8_t has_encoding, encoding;
    uint8_t has_line_feed, lines_end_in_cr;
    uint8_t in_long_line;
    uint8_t unused[3]; /* cursors are stored */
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

/* The wall clock at or soon after the writing of the lines. It supplies a missing year. */
void log_parser_set_now(struct log_parser *parser, int64_t now);

/* Gives the entries that follow the field log_file, or none if `path` is NULL. */
void log_parser_set_file(struct log_parser *parser, const char *path);

/*
 * Reads the entry that starts `bytes`, and returns how many of them that consumed. It returns 0
 * if it needs more, which never happens with LOG_ENTRY_MAX bytes.
 */
size_t log_parser_take(struct log_parser *parser, struct log_cursor *cursor, struct text bytes,
                       enum log_sequel sequel, struct log_entry *entry);

/* For an entry that is already whole. `known` are packed fields that it has besides its text. */
void log_parser_read(struct log_parser *parser, struct text text, struct text known,
                     struct log_entry *entry);

/* A cursor for starting anywhere in a file that begins with `start`. */
struct log_cursor log_cursor_for(struct text start);

/* Whether a file starts as shred(1) leaves one: with random bytes, or with a short pattern. */
bool log_looks_shredded(struct text start);

/* The name of the compressor whose output starts so, or NULL. */
const char *log_compression(struct text start);
