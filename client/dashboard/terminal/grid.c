#include "client/dashboard/terminal/grid.h"

#include <limits.h>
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
        grid->cells[i] = (struct grid_cell){.glyph = ' '};
}

void grid_free(struct grid *grid)
{
    free(grid->cells);
    grid->cells = NULL;
}

/* NULL outside the grid. */
static struct grid_cell *cell_at(const struct grid *grid, int y, int x)
{
    bool is_inside = y >= 0 && y < grid->height && x >= 0 && x < grid->width;

    return is_inside ? &grid->cells[y * grid->width + x] : NULL;
}

void grid_to_text(const struct grid *grid, struct buffer *text)
{
    for (int y = 0; y < grid->height; y++) {
        const struct grid_cell *line = &grid->cells[y * grid->width];
        int end = grid->width;
        while (end > 0 && line[end - 1].glyph == ' ')
            end--;
        for (int x = 0; x < end; x++) {
            if (line[x].glyph)
                buffer_add_code_point(text, line[x].glyph);
            if (line[x].accent)
                buffer_add_code_point(text, line[x].accent);
        }
        buffer_add_char(text, '\n');
    }
}

static uint32_t in_ascii(uint32_t glyph)
{
    static const char32_t drawn[] = U"▁▂▃▄▅▆▇█░▒▓━═≡─│┃┬┊╎╌▼▾▸◂•╳…±×µ·→←↑↓▏▎▍▌▋▊▕▐╭╮╰╯●▲";
    static const char plain[] = "_.,-=+*#.:%=~*-||+:!-vv><*X~~xu.><^v||||||||++++o^";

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

int grid_text_width(const struct grid *grid, struct text text, int limit)
{
    int width = 0;

    while (text.length && width < limit) {
        struct shape shape = shape_of(grid, text);
        width += shape.width;
        text = text_after(text, shape.length);
    }
    return width < limit ? width : limit;
}

struct text grid_text_prefix(const struct grid *grid, struct text text, int width)
{
    size_t length = 0;

    while (length < text.length) {
        struct shape shape = shape_of(grid, text_after(text, length));
        if ((width -= shape.width) < 0)
            break;
        length += shape.length;
    }
    return (struct text){text.data, length};
}

struct area area_at(struct grid *grid, int y, int x, int width)
{
    if (!cell_at(grid, y, x) || width < 0)
        return (struct area){grid, 0, 0, 0};
    return (struct area){grid, y, x, x + width < grid->width ? x + width : grid->width};
}

struct area area_take(struct area *area, int width)
{
    struct area part = *area;

    area->x = part.end = area->x + max_i64(0, min_i64(width, area_room(area)));
    return part;
}

struct area area_part(struct area area, int column, int width)
{
    area_take(&area, column);
    return area_take(&area, width);
}

uint32_t block_glyph(int eighths)
{
    return U'▁' + max_i64(1, min_i64(eighths, 8)) - 1;
}

/* Half of a wide character that is written over takes the other half with it. */
static void set_cell(struct area *area, struct grid_cell new)
{
    struct grid_cell *cell = &area->grid->cells[area->y * area->grid->width + area->x];

    if (cell->glyph == 0 && new.glyph != 0)
        cell[-1] = (struct grid_cell){' ', 0, cell[-1].style};
    if (++area->x < area->grid->width && cell[1].glyph == 0)
        cell[1].glyph = ' ';
    *cell = new;
}

void area_glyph(struct area *area, unsigned style, uint32_t glyph)
{
    if (area_room(area) > 0)
        set_cell(area, (struct grid_cell){area->grid->is_utf8 ? glyph : in_ascii(glyph), 0, style});
}

void area_fill(struct area *area, unsigned style, uint32_t glyph)
{
    while (area_room(area) > 0)
        area_glyph(area, style, glyph);
}

void area_text(struct area *area, unsigned style, struct text text)
{
    struct grid_cell *last = NULL;

    while (text.length) {
        struct shape shape = shape_of(area->grid, text);
        text = text_after(text, shape.length);
        if (shape.width > area_room(area)) {
            area_fill(area, style, ' ');
            return;
        }
        if (!shape.glyph) {
            for (int i = 0; i < shape.width; i++)
                area_glyph(area, style, shape.spelling[i]);
        } else if (shape.width > 0) {
            last = cell_at(area->grid, area->y, area->x);
            set_cell(area, (struct grid_cell){shape.glyph, 0, style});
            if (shape.width > 1)
                set_cell(area, (struct grid_cell){0, 0, style});
        } else if (last && !last->accent) {
            last->accent = shape.glyph;
        }
    }
}

void area_elide(struct area *area, unsigned style, struct text text)
{
    int room = area_room(area);

    if (grid_text_width(area->grid, text, room + 1) <= room) {
        area_text(area, style, text);
        return;
    }
    area_text(area, style, grid_text_prefix(area->grid, text, room - 1));
    area_glyph(area, style, U'…');
    area_fill(area, style, ' ');
}

void area_abridge(struct area *area, unsigned style, struct text text, int tail_width)
{
    int room = area_room(area);
    struct text tail = text;

    if (grid_text_width(area->grid, text, room + 1) <= room || room <= tail_width + 1) {
        area_text(area, style, grid_text_prefix(area->grid, text, room));
        return;
    }
    for (int width = grid_text_width(area->grid, text, INT_MAX); width > tail_width;) {
        struct shape shape = shape_of(area->grid, tail);
        width -= shape.width;
        tail = text_after(tail, shape.length);
    }
    area_text(area, style, grid_text_prefix(area->grid, text, room - 1 - tail_width));
    area_glyph(area, style, U'…');
    area_text(area, style, tail);
}

void area_format(struct area *area, unsigned style, const char *format, ...)
{
    char text[FORMATTED_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    area_elide(area, style, text_of(text));
}

bool area_format_right(struct area *area, unsigned style, const char *format, ...)
{
    char text[FORMATTED_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    int width = grid_text_width(area->grid, text_of(text), area_room(area) + 1);
    if (width > area_room(area))
        return false;
    area->end -= width;
    area_text(&(struct area){area->grid, area->y, area->end, area->end + width}, style,
              text_of(text));
    return true;
}

bool grid_is_background(const struct grid *grid, int y, int x)
{
    const struct grid_cell *cell = cell_at(grid, y, x);

    if (!cell || !cell->glyph)
        return false;
    if (cell->glyph < 0x80)
        return strchr(grid->is_utf8 ? " []" : " []=~#-:", (int)cell->glyph) != NULL;
    return cell->glyph == U'≡' ||
           (cell->glyph >= U'─' && cell->glyph <= U'▕' && cell->glyph != U'╳');
}

void grid_underlay(struct grid *grid, int y, int x, unsigned style, uint32_t glyph)
{
    const struct grid_cell *cell = cell_at(grid, y, x);

    if (cell && cell->glyph == ' ' && cell->style == STYLE_PLAIN)
        area_glyph(&(struct area){grid, y, x, x + 1}, style, glyph);
}

void grid_flip(struct grid *grid, int y, int x, int width, unsigned attributes)
{
    struct grid_cell *cell = cell_at(grid, y, x);

    if (cell && cell->glyph == 0) {
        x--;
        width++;
    }
    for (int end = x + width; (cell = cell_at(grid, y, x)) && (x < end || !cell->glyph); x++)
        cell->style ^= attributes;
}
