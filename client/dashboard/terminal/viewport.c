#include "client/dashboard/terminal/viewport.h"

struct area viewport_line(struct viewport *viewport)
{
    int y = viewport->count++ - viewport->scroll;

    return area_at(viewport->grid, y >= 0 && y < viewport->height ? viewport->top + y : -1,
                   viewport->left, viewport->width);
}

struct area viewport_heading(struct viewport *viewport)
{
    viewport->height--;
    return area_at(viewport->grid, viewport->top++, viewport->left, viewport->width);
}

struct viewport viewport_split(struct viewport *viewport, int width)
{
    struct viewport right = *viewport;

    viewport->width -= width + 3;
    right.left += viewport->width + 3;
    right.width = width;
    for (int y = 0; y < viewport->height; y++) {
        struct area area = area_at(viewport->grid, viewport->top + y, right.left - 2, 1);
        area_glyph(&area, STYLE_FAINT, U'│');
    }
    return right;
}
