#include "client/dashboard/draw/grid.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <uchar.h>
#include <wchar.h>

enum {
    FORMATTED_MAX = 2048
};

void grid_reset(struct grid *grid, int width, int height)
{
    if (!grid->cells || width != grid->width || height != grid->height)
        grid->cells = must_realloc(grid->cells, (size_t)width * height + 1, sizeof *grid->cells);
    grid->width = width;
    grid->height = height;
    for (int i = 0; i < width * height; i++)
        grid->cells[i] = (struct cell){.glyph = ' '};
}

void grid_free(struct grid *grid)
{
    free(grid->cells);
    grid->cells = NULL;
}

/* NULL outside the grid. */
static struct cell *grid_cell(const struct grid *grid, int y, int x)
{
    bool is_inside = y >= 0 && y < grid->height && x >= 0 && x < grid->width;

    return is_inside ? &grid->cells[y * grid->width + x] : NULL;
}

void add_character(struct buffer *text, uint32_t code)
{
    int tail = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

    buffer_add_char(text, tail ? 0xff80 >> tail | code >> 6 * tail : code);
    while (tail-- > 0)
        buffer_add_char(text, 0x80 | (code >> 6 * tail & 0x3f));
}

void grid_to_text(const struct grid *grid, struct buffer *text)
{
    for (int y = 0; y < grid->height; y++) {
        const struct cell *line = &grid->cells[y * grid->width];
        int end = grid->width;
        while (end > 0 && line[end - 1].glyph == ' ')
            end--;
        for (int x = 0; x < end; x++) {
            if (line[x].glyph)
                add_character(text, line[x].glyph);
            if (line[x].accent)
                add_character(text, line[x].accent);
        }
        buffer_add_char(text, '\n');
    }
}

static uint32_t in_ascii(uint32_t glyph)
{
    static const char32_t drawn[] = U"▁▂▃▄▅▆▇█░▒▓━═≡─│┃┬┊╎╌▼▾▸◂•╳…±×µ·→←↑↓▏▎▍▌▋▊▕▐";
    static const char plain[] = "_.,-=+*#.:%=~*-||+:!-vv><*X~~xu.><^v||||||||";

    _Static_assert(COUNT_OF(drawn) == sizeof plain, "one for each");
    if (glyph < 0x80)
        return glyph;
    for (size_t i = 0; plain[i]; i++)
        if (drawn[i] == glyph)
            return plain[i];
    return '?';
}

/* These have no width of their own, and would reorder or join their neighbours. */
static bool is_format_character(uint32_t code)
{
    return code == 0x61c || (code >= 0x200b && code <= 0x200f) ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2060 && code <= 0x206f) ||
           (code >= 0xfe00 && code <= 0xfe0f) || code == 0xfeff || code >= 0xe0000;
}

/* One character of a text, as it is shown. */
struct shape {
    size_t length; /* in the text */
    int width;
    uint32_t glyph; /* or 0, for `spelling` */
    char spelling[8];
};

static struct shape shape_of(const struct grid *grid, struct text text)
{
    uint32_t code = (uint8_t)text.data[0];
    struct shape shape = {1, 1, code, ""};

    if (code >= ' ' && code < 0x7f)
        return shape;

    size_t length = text_decode_utf8(text, &code);
    shape.length = length ? length : 1;
    if (!length || code < 0xa0) {
        unsigned byte = length ? code : (uint8_t)text.data[0];
        const char *letter = byte == '\n' ? "\\n" : byte == '\t' ? "\\t" : NULL;
        shape.glyph = 0;
        shape.width = letter ? snprintf(shape.spelling, sizeof shape.spelling, "%s", letter)
                             : snprintf(shape.spelling, sizeof shape.spelling, "\\x%02x", byte);
    } else if (is_format_character(code)) {
        shape.glyph = shape.width = 0;
    } else if (grid->is_utf8 && wcwidth(code) >= 0) {
        shape.glyph = code;
        shape.width = wcwidth(code);
    } else {
        shape.glyph = in_ascii(code);
    }
    return shape;
}

static struct text after(struct text text, size_t length)
{
    return (struct text){text.data + length, text.length - length};
}

int grid_text_width(const struct grid *grid, struct text text, int limit)
{
    int width = 0;

    while (text.length && width < limit) {
        struct shape shape = shape_of(grid, text);
        width += shape.width;
        text = after(text, shape.length);
    }
    return width < limit ? width : limit;
}

struct text grid_text_prefix(const struct grid *grid, struct text text, int width)
{
    size_t length = 0;

    while (length < text.length) {
        struct shape shape = shape_of(grid, after(text, length));
        if ((width -= shape.width) < 0)
            break;
        length += shape.length;
    }
    return (struct text){text.data, length};
}

struct pen pen_at(struct grid *grid, int y, int x, int width)
{
    if (!grid_cell(grid, y, x) || width < 0)
        return (struct pen){grid, 0, 0, 0};
    return (struct pen){grid, y, x, x + width < grid->width ? x + width : grid->width};
}

struct pen pen_take(struct pen *pen, int width)
{
    struct pen part = *pen;

    pen->x = part.end = pen->x + max_i64(0, min_i64(width, pen_room(pen)));
    return part;
}

/* Half of a wide character that is written over takes the other half with it. */
static void set_cell(struct pen *pen, struct cell new)
{
    struct cell *cell = &pen->grid->cells[pen->y * pen->grid->width + pen->x];

    if (cell->glyph == 0 && new.glyph != 0)
        cell[-1] = (struct cell){' ', 0, cell[-1].style};
    if (++pen->x < pen->grid->width && cell[1].glyph == 0)
        cell[1].glyph = ' ';
    *cell = new;
}

void pen_glyph(struct pen *pen, unsigned style, uint32_t glyph)
{
    if (pen_room(pen) > 0)
        set_cell(pen, (struct cell){pen->grid->is_utf8 ? glyph : in_ascii(glyph), 0, style});
}

void pen_fill(struct pen *pen, unsigned style, uint32_t glyph)
{
    while (pen_room(pen) > 0)
        pen_glyph(pen, style, glyph);
}

void pen_text(struct pen *pen, unsigned style, struct text text)
{
    struct cell *last = NULL;

    while (text.length) {
        struct shape shape = shape_of(pen->grid, text);
        text = after(text, shape.length);
        if (shape.width > pen_room(pen)) {
            pen_fill(pen, style, ' ');
            return;
        }
        if (!shape.glyph) {
            for (int i = 0; i < shape.width; i++)
                pen_glyph(pen, style, shape.spelling[i]);
        } else if (shape.width > 0) {
            last = grid_cell(pen->grid, pen->y, pen->x);
            set_cell(pen, (struct cell){shape.glyph, 0, style});
            if (shape.width > 1)
                set_cell(pen, (struct cell){0, 0, style});
        } else if (last && !last->accent) {
            last->accent = shape.glyph;
        }
    }
}

void pen_elide(struct pen *pen, unsigned style, struct text text)
{
    int room = pen_room(pen);

    if (grid_text_width(pen->grid, text, room + 1) <= room) {
        pen_text(pen, style, text);
        return;
    }
    pen_text(pen, style, grid_text_prefix(pen->grid, text, room - 1));
    pen_glyph(pen, style, U'…');
    pen_fill(pen, style, ' ');
}

void pen_format(struct pen *pen, unsigned style, const char *format, ...)
{
    char text[FORMATTED_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    pen_elide(pen, style, text_of(text));
}

bool pen_format_right(struct pen *pen, unsigned style, const char *format, ...)
{
    char text[FORMATTED_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    int width = grid_text_width(pen->grid, text_of(text), pen_room(pen) + 1);
    if (width > pen_room(pen))
        return false;
    pen->end -= width;
    pen_text(&(struct pen){pen->grid, pen->y, pen->end, pen->end + width}, style, text_of(text));
    return true;
}

void grid_underlay(struct grid *grid, int y, int x, unsigned style, uint32_t glyph)
{
    const struct cell *cell = grid_cell(grid, y, x);

    if (cell && cell->glyph == ' ' && cell->style == STYLE_PLAIN)
        pen_glyph(&(struct pen){grid, y, x, x + 1}, style, glyph);
}

void grid_flip(struct grid *grid, int y, int x, int width, unsigned attributes)
{
    struct cell *cell = grid_cell(grid, y, x);

    if (cell && cell->glyph == 0) {
        x--;
        width++;
    }
    for (int end = x + width; (cell = grid_cell(grid, y, x)) && (x < end || !cell->glyph); x++)
        cell->style ^= attributes;
}
