#include "client/dashboard/screen/screen.h"

#include "client/dashboard/draw/connectors.h"
#include "client/dashboard/draw/header.h"
#include "client/dashboard/draw/timeline.h"
#include "client/dashboard/pane/panes.h"
#include "client/dashboard/pane/picker.h"
#include "client/dashboard/screen/footer.h"
#include "client/dashboard/screen/help.h"

enum {
    WIDTH_MIN = 24,
    HEIGHT_MIN = 5
};

void draw_frame(struct view_state *view, struct grid *grid)
{
    struct canvas canvas = {view, view->model, view->model->store, &view->axis, grid, NULL};

    grid_reset(grid, view->geometry.width, view->geometry.height);
    if (grid->width < WIDTH_MIN || grid->height < HEIGHT_MIN) {
        struct area area = area_at(grid, 0, 0, grid->width);
        area_format(&area, STYLE_WARNING, "too small: pmweave needs %dx%d", WIDTH_MIN, HEIGHT_MIN);
    } else if (view->overlay == OVERLAY_HELP) {
        draw_help(view, grid);
    } else if (view->overlay != OVERLAY_NONE) {
        picker_draw(view, grid);
    } else {
        canvas.columns = must_calloc(view->axis.columns, sizeof *canvas.columns);
        draw_header(&canvas);
        draw_timeline(&canvas);
        draw_connectors(&canvas);
        pane_draw(&canvas);
        draw_footer(&canvas);
        free(canvas.columns);
    }
}
