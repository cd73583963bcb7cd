/* A time as it is written. */
#pragma once

#include "metrics/util/table.h"

enum {
    ZONE_MEANINGS_MAX = 3
};

/* What a word in a time can mean. "mar" is a month, and in Spanish a weekday too. */
struct time_word {
    uint8_t month;
    bool is_weekday;
    uint8_t offset_count;               /* of a zone's abbreviation */
    int32_t offsets[ZONE_MEANINGS_MAX]; /* the likeliest first */
};

/* These numbers are stored. */
enum date_order {
    ORDER_UNKNOWN,
    ORDER_DAY_FIRST,
    ORDER_MONTH_FIRST,
    ORDER_YEAR_FIRST,
    ORDER_COUNT
};

/* What may follow a time of day, and may as well start the message. These numbers are stored. */
enum stamp_part {
    PART_HALF_DAY = 1,
    PART_ZONE = 2,
    PART_YEAR = 4,
    PART_ODD_ZONE = 8,      /* an abbreviation in lower case, or one that is unknown */
    PART_MILLISECONDS = 16, /* between two commas */
    PART_COUNT = 5,
    STAMP_FORMS = 128
};

/* The parts that a file's stamps of one form have and lack. Of others, each line is the judge. */
struct stamp_habit {
    uint8_t form; /* 0 for any */
    uint8_t usual, lacking;
};

struct written_time {
    int year, month, day; /* 0 where they are not written */
    int hour, minute, second, nanosecond;

    /* A date such as 01/02/25, instead of the above. `last` is -1 if there are two numbers. */
    bool is_unordered;
    int first, middle, last;

    /* At most one of these. */
    bool has_offset;
    int32_t offset;
    const struct time_word *abbreviation;
    bool has_zone_name;
    struct text zone; /* the abbreviation or the name, or in %Z an unknown word */

    uint8_t form;      /* from 1: its format, and whether a weekday comes first */
    uint8_t parts;     /* that it seems to have, whether or not they were taken */
    uint8_t doubtful;  /* those of them that this line alone does not bear out */
    bool defies_habit; /* a part was left to the message, since the file's stamps lack it */

    size_t length;
    const char *second_digits; /* two, or NULL if the next line's may not stand just there */
    struct text fraction_digits;
};
