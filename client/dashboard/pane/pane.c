#include "client/dashboard/pane/pane.h"

#include "metrics/event/attribute.h"

struct area pane_list_line(struct viewport *viewport, const struct view_state *view)
{
    bool is_marked = viewport->count == view->pane_row;
    struct area area = viewport_line(viewport);

    area_glyph(&area, view->pane_has_focus ? STYLE_ACCENT | STYLE_BOLD : STYLE_FAINT,
               is_marked ? '>' : ' ');
    return area;
}

void draw_fields(struct area *area, struct text fields, struct text skipped)
{
    struct buffer value = {0};
    struct field field;

    while (area_room(area) > 0 && fields_next(&fields, &field)) {
        if (skipped.length && text_equal(field.key, skipped))
            continue;
        value.length = 0;
        buffer_add_value(&value, &field);
        area_text(area, STYLE_FAINT, field.key);
        area_text(area, STYLE_FAINT, TEXT("="));
        area_elide(area, STYLE_PLAIN, buffer_text(&value));
        area_text(area, STYLE_PLAIN, TEXT(" "));
    }
    buffer_free(&value);
}

void pane_draw_waiting(const struct canvas *canvas, struct area area, const char *doing)
{
    const struct survey *survey = &canvas->view->survey;

    if (survey->is_too_large && !range_is_empty(survey->wanted))
        area_format(&area, STYLE_WARNING,
                    "Too many events to analyse at once; choose less time, or one run.");
    else if (survey->store && !survey->is_complete)
        area_format(&area, STYLE_FAINT, "%s… %d%% read", doing, (int)(100 * survey->progress));
    else
        area_format(&area, STYLE_FAINT, "%s…", doing);
}
