#include "client/dashboard/pane/column.h"

#include "client/dashboard/draw/labels.h"

enum {
    COUNTED_MAX = 20000 /* for each frame, which must not keep a key waiting */
};

struct column_walk {
    const struct canvas *canvas;
    struct tally *tally;
    struct time_range range;
    int records;
    bool has_whole; /* an event lies wholly in the cell, so these are not two bars that meet */
};

static bool count_entry(struct row_walk *walk, const struct row_entry *entry)
{
    struct column_walk *column = walk->context;
    const struct canvas *canvas = column->canvas;

    if (entry->end == column->range.start && entry->start < entry->end)
        return true;
    if (column->records++ == COUNTED_MAX)
        return false;
    column->has_whole |= entry->start >= column->range.start && entry->end <= column->range.end + 1;
    tally_add(column->tally, colour_label(canvas, entry->ref), canvas->model,
              &canvas->model->layout->timebase, entry->ref, column->range);
    return true;
}

/* Returns whether all were counted. */
static bool count_row(struct column_walk *column, const struct lane *lane, int number)
{
    const struct row *row = lane_row(lane, number);

    return !row ||
           row_walk(row, &column->canvas->model->layout->timebase,
                    &(struct row_walk){column->range, .visit = count_entry, .context = column});
}

bool column_count(const struct canvas *canvas, struct tally *tally, bool *is_cut)
{
    const struct outline_line *line = outline_current(&canvas->view->outline);
    const struct lane_layout *layout = canvas->model->layout;
    struct column_walk column = {canvas, tally, .range = view_cursor_range(canvas->view)};

    *is_cut = line->kind == LINE_LANE && !line->is_folded && line->row > ROW_STATES &&
              !count_row(&column, line->lane, line->row);
    for (uint32_t i = 0; line->is_folded && !*is_cut && i < layout_lane_count(layout); i++) {
        const struct lane *lane = layout_lane(layout, i);
        *is_cut = line_covers(line, lane) &&
                  !(count_row(&column, lane, 0) && count_row(&column, lane, ROW_POINTS));
    }
    tally_rank(tally);
    return tally->count > 1 && (column.has_whole || tally->has_folds || line->is_folded);
}

void column_draw(const struct canvas *canvas, struct area area, const struct tally *tally,
                 bool is_cut)
{
    area_format(&area, STYLE_PLAIN, "%s%s events:",
                is_cut             ? "the first "
                : tally->has_folds ? "about "
                                   : "",
                format_count(tally->count).text);
    for (size_t i = 0; i < tally->ranked.count; i++) {
        const struct tally_entry *entry = tally->ranked.items[i];
        struct short_text share =
            format_short("%s %.0f%% ", i ? "," : "", 100 * tally_share(tally, entry));
        int room = area_room(&area) - (int)strlen(share.text) - (i + 1 < tally->ranked.count);
        if (i && grid_text_width(area.grid, entry->label, room + 1) > room) {
            area_glyph(&area, STYLE_FAINT, U'…');
            return;
        }
        area_text(&area, STYLE_PLAIN, text_of(share.text));
        area_elide(&area, colour_style(canvas, entry->label), entry->label);
    }
}
