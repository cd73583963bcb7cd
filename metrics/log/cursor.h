/* What a parser must know of the bytes of a file that it has consumed. All zeros at the start. */
#pragma once

#include <stdint.h>

enum {
    MISSES_MAX = 15,
    WRAPPING_NONE = 6, /* each line that is not wrapped counts up to this */
    WRAPPING_FOUND = 7,
    COLUMN_ANY = 15
};

/* Cursors are stored, so zero must stay a sound start for whatever is added. */
struct log_cursor {
    int64_t last_time;
    uint8_t has_encoding : 1;
    uint8_t time_key : 7; /* the usual field for the time that this file has, from 1; or 0 */
    uint8_t encoding;
    uint8_t has_line_feed : 1;
    uint8_t stamp_form : 7; /* this and the parts are a struct stamp_habit */
    uint8_t lines_end_in_cr : 1;
    uint8_t usual_parts : 7;
    uint8_t in_long_line : 1;
    uint8_t lacking_parts : 6;
    uint8_t knows_stamps : 1;

    uint8_t format : 6;    /* the known format that is tried first, from 1 */
    uint8_t delivered : 2; /* a bit for each stream whose coming parts are in an earlier entry */
    uint8_t misses : 5;    /* lines with a time, since the last of a known format */
    uint8_t wrapping : 3;
    uint8_t date_order : 2; /* enum date_order */
    uint8_t is_surveyed : 1;
    uint8_t has_stamps : 1; /* the last time was one that could be nothing else */
    /* For lines that start with no time: the word, from 0, that holds one since 1970; or
     * COLUMN_ANY for the first that is written out; or 0. */
    uint8_t time_column : 4;
};

_Static_assert(sizeof(struct log_cursor) == 16, "stored cursors have this size");
