/* The two panes that list names: statistics for the selection, and the legend for the screen. */
#include "client/dashboard/state/navigate.h"
#include "client/dashboard/pane/pane.h"

#include <math.h>

enum {
    HISTOGRAM_WIDTH = 32,
    HISTOGRAM_NEEDS = 110, /* columns, to stand beside the table */
    SPARK_BINS = 10,
};

static const struct stats *survey(const struct view *view)
{
    return view->stats_pane == view->pane ? view->stats : NULL;
}

static const struct name_stats *marked(const struct view *view)
{
    const struct stats *stats = survey(view);

    return stats && (size_t)view->pane_row < stats->ranking.count
               ? stats->ranking.items[view->pane_row]
               : NULL;
}

struct text pane_marked_name(const struct view *view)
{
    bool lists_names = view->pane == PANE_LEGEND || view->pane == PANE_STATS;

    return lists_names && view->pane_has_focus && marked(view) ? marked(view)->name : TEXT("");
}

static unsigned style_of(const struct name_stats *name)
{
    return name_style(name->name);
}

static struct short_text format_total(double ns)
{
    return format_duration((int64_t)fmin(ns, TIME_LATEST));
}

static bool draw_absence(const struct stats *stats, struct sheet *sheet)
{
    if (stats && stats->ranking.count)
        return false;

    struct pen pen = sheet_line(sheet);
    pen_format(&pen, STYLE_FAINT, stats ? " No events here." : " Counting…");
    return true;
}

static void draw_bins(struct pen pen, const struct name_stats *name, int line, int height)
{
    uint64_t bins[HISTOGRAM_WIDTH], most = 1;
    int count = min_i64(pen_room(&pen), HISTOGRAM_WIDTH);

    if (count <= 0)
        return;
    stats_histogram(name, bins, count);
    for (int i = 0; i < count; i++)
        most = bins[i] > most ? bins[i] : most;
    for (int i = 0; i < count; i++) {
        int eighths = (int)ceil(8.0 * height * bins[i] / most) - 8 * (height - 1 - line);
        pen_glyph(&pen, style_of(name), eighths > 0 ? block_glyph(eighths) : ' ');
    }
}

static void draw_histogram(struct sheet sheet, const struct name_stats *name)
{
    int height = sheet.height - 2;

    sheet.scroll = 0;

    struct pen pen = sheet_line(&sheet);
    pen_format(&pen, STYLE_FAINT, "lengths of %s", name->name.data);
    for (int line = 0; line < height; line++)
        draw_bins(sheet_line(&sheet), name, line, height);
    pen = sheet_line(&sheet);
    pen_format(&pen, STYLE_PLAIN, "%s", format_duration(name->shortest).text);
    pen_format_right(&pen, STYLE_PLAIN, "%s", format_duration(name->longest).text);
}

static void draw_figures(struct pen pen, const struct name_stats *name, int name_width)
{
    struct pen title = pen_take(&pen, name_width);

    pen_elide(&title, style_of(name), name->name);
    pen_format(&pen, STYLE_PLAIN, "%6s", format_count(name->count).text);
    if (name->spans == 0)
        return;
    pen_format(&pen, STYLE_PLAIN, " %7s %7s %7s %7s %7s %7s ", format_total(name->total).text,
               format_total(name->self).text, format_duration(stats_percentile(name, 0.5)).text,
               format_duration(stats_percentile(name, 0.9)).text,
               format_duration(stats_percentile(name, 0.99)).text,
               format_duration(name->longest).text);
    draw_bins(pen_take(&pen, SPARK_BINS), name, 0, 1);
}

static int draw_stats(const struct frame *frame, struct sheet *sheet)
{
    const struct view *view = frame->view;
    const struct stats *stats = survey(view);
    bool has_span =
        view->selection.ref && store_record(frame->store, view->selection.ref)->type == EVENT_SPAN;

    if (sheet->width >= HISTOGRAM_NEEDS) {
        struct sheet right = sheet_split(sheet, HISTOGRAM_WIDTH);
        if (marked(view) && marked(view)->spans)
            draw_histogram(right, marked(view));
    }

    int name_width = clamp_i64(sheet->width - 56 - SPARK_BINS, 12, 40);
    struct pen pen = sheet_heading(sheet), scope = pen_take(&pen, name_width + 1);
    pen_format(&scope, STYLE_BOLD, " %s",
               view->mark_a != NO_MARK ? "A to B"
               : has_span              ? "During span"
                                       : "On screen");
    pen_format(&pen, STYLE_FAINT, "%6s %7s %7s %7s %7s %7s %7s histogram", "count", "total", "self",
               "p50", "p90", "p99", "max");
    if (draw_absence(stats, sheet))
        return 0;
    for (size_t i = 0; i < stats->ranking.count; i++) {
        pen = sheet_item(sheet, view);
        if (pen_room(&pen) > 0)
            draw_figures(pen, stats->ranking.items[i], name_width);
    }
    return sheet->count;
}

static void go_to_longest(struct view *view)
{
    const struct name_stats *name = marked(view);

    if (name && store_holds(view->model->store, name->example))
        navigate_to_record(view, name->example);
}

static int draw_legend(const struct frame *frame, struct sheet *sheet)
{
    const struct view *view = frame->view;
    const struct stats *stats = survey(view);
    int name_width = clamp_i64(sheet->width - 40, 12, 50);
    struct pen pen = sheet_heading(sheet), scope = pen_take(&pen, name_width + 5);

    pen_format(&scope, STYLE_BOLD, " On screen");
    pen_format(&pen, STYLE_FAINT, "%7s %7s %8s", "count", "failed", "total");
    pen_format_right(&pen, STYLE_FAINT, "J K choose, x hides or shows");
    if (draw_absence(stats, sheet))
        return 0;
    for (size_t i = 0; i < stats->ranking.count; i++) {
        const struct name_stats *name = stats->ranking.items[i];
        pen = sheet_item(sheet, view);
        if (pen_room(&pen) == 0)
            continue;
        bool is_hidden = table_has(&view->hidden_names, name->name);
        struct pen title = pen_take(&pen, name_width + 4);
        pen_format(&title, is_hidden ? STYLE_FAINT : style_of(name), "%s %s",
                   is_hidden ? "[ ]" : "[█]", name->name.data);
        pen_format(&pen, STYLE_PLAIN, "%7s ", format_count(name->count).text);
        pen_format(&pen, name->failures ? STYLE_FAILURE : STYLE_FAINT, "%7s ",
                   format_count(name->failures).text);
        pen_format(&pen, STYLE_PLAIN, "%8s%s", name->spans ? format_total(name->total).text : "",
                   is_hidden ? "  hidden" : "");
    }
    return sheet->count;
}

static void hide_or_show(struct view *view)
{
    if (marked(view))
        view_toggle_name(view, marked(view)->name);
}

const struct pane stats_pane = {"Stats", true, 1, draw_stats, .choose = go_to_longest};
const struct pane legend_pane = {"Legend", true, 1, draw_legend, .choose = hide_or_show};
