#include "client/dashboard/draw/canvas.h"

struct strip strip_at(const struct canvas *canvas, int y)
{
    const struct geometry *geometry = &canvas->view->geometry;
    struct area area = area_at(canvas->grid, y, 0, geometry->width);
    struct strip strip = {.label = area_take(&area, geometry->label_width)};

    area_glyph(&area, STYLE_FAINT, U'│');
    strip.track = area_take(&area, canvas->axis->columns);
    area_glyph(&area, STYLE_FAINT, U'│');
    strip.value = area;
    return strip;
}
