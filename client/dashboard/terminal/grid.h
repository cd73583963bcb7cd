/*
 * A frame as plain cells, which the terminal shows and tests compare. Any bytes may be written:
 * control characters are spelled out, and outside UTF-8 everything becomes ASCII.
 */
#pragma once

#include "metrics/util/text.h"

/* Colours are named by meaning; the terminal chooses what they look like. */
enum style {
    STYLE_PLAIN,
    STYLE_FAINT,
    STYLE_FAILURE,
    STYLE_WARNING,
    STYLE_ACCENT,
    STYLE_CHART,
    STYLE_CHART_PEAK, /* between the least and the greatest value in a column */
    STYLE_RUNNING,
    STYLE_NAME, /* the first of NAME_COLOURS */
    NAME_COLOURS = 12,
    STYLE_COLOURS = STYLE_NAME + NAME_COLOURS,

    STYLE_COLOUR_MASK = 0xff,
    STYLE_BOLD = 1 << 8,
    STYLE_REVERSE = 1 << 9,
    STYLE_UNDERLINE = 1 << 10,
    STYLE_FILLED = 1 << 11, /* dark text on the colour */
};

struct grid_cell {
    uint32_t glyph;  /* 0 in the second half of a wide character */
    uint32_t accent; /* a combining character, or 0 */
    unsigned style;
};

struct grid {
    int width, height;
    bool is_utf8;   /* then LC_CTYPE must be a UTF-8 locale, for the widths of characters */
    bool has_fills; /* STYLE_FILLED can be shown */
    struct grid_cell *cells;
};

/* Makes it that size, and blank. */
void grid_reset(struct grid *grid, int width, int height);
void grid_free(struct grid *grid);
/* Adds the text of every line, without trailing spaces. */
void grid_to_text(const struct grid *grid, struct buffer *text);

/* The columns x to end - 1 of one line. Writing advances x, and drops what does not fit. */
struct area {
    struct grid *grid;
    int y, x, end;
};

/* Outside the grid, the result has no room. */
struct area area_at(struct grid *grid, int y, int x, int width);
/* Splits off the first `width` columns. */
struct area area_take(struct area *area, int width);
/* Up to `width` of its columns, from `column` on. */
struct area area_part(struct area area, int column, int width);

static inline int area_room(const struct area *area)
{
    return area->end - area->x;
}

void area_glyph(struct area *area, unsigned style, uint32_t glyph);
/* Repeats the glyph to the end. */
void area_fill(struct area *area, unsigned style, uint32_t glyph);
void area_text(struct area *area, unsigned style, struct text text);
/* Ends with an ellipsis if it does not fit. */
void area_elide(struct area *area, unsigned style, struct text text);
/* If it does not fit, an ellipsis replaces its middle, before the last `tail_width` columns. With
 * no room for that, it is just cut. */
void area_abridge(struct area *area, unsigned style, struct text text, int tail_width);
void area_format(struct area *area, unsigned style, const char *format, ...) PRINTF_LIKE(3);
/* Writes at the right end, which then moves left. Writes nothing unless all of it fits. */
bool area_format_right(struct area *area, unsigned style, const char *format, ...) PRINTF_LIKE(3);

/* In columns. It stops counting at `limit`. */
int grid_text_width(const struct grid *grid, struct text text, int limit);
/* The longest start of `text` that fits in `width` columns. */
struct text grid_text_prefix(const struct grid *grid, struct text text, int width);

/* Whether the cell is blank, or has a line, block, shade or bracket that a reader can do without.
 */
bool grid_is_background(const struct grid *grid, int y, int x);
/* Writes only on a blank cell. */
void grid_underlay(struct grid *grid, int y, int x, unsigned style, uint32_t glyph);
/* Flips attributes, such as STYLE_REVERSE, of whole characters. */
void grid_flip(struct grid *grid, int y, int x, int width, unsigned attributes);

/* From a block of one eighth to a full one. */
uint32_t block_glyph(int eighths);
