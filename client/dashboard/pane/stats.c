/* The two panes that list names: statistics for the selection, and the legend for the screen. */
#include "client/dashboard/draw/labels.h"
#include "client/dashboard/pane/pane.h"
#include "client/dashboard/state/navigate.h"

#include <math.h>

enum {
    HISTOGRAM_WIDTH = 32,
    HISTOGRAM_NEEDS = 110, /* columns, to stand beside the table */
    SPARK_BINS = 10,
};

/* NULL until the names have been counted. */
static const struct ranking *current_names(const struct view_state *view)
{
    return view->stats && view->stats_pane == view->pane ? &view->stats->profile.rankings[BY_NAME]
                                                         : NULL;
}

static const struct name_entry *name_at(const struct ranking *names, size_t row)
{
    return names && row < names->entries.count ? (const void *)names->entries.items[row] : NULL;
}

static const struct name_entry *marked(const struct view_state *view)
{
    return name_at(current_names(view), view->pane_row);
}

static struct text marked_name(const struct view_state *view)
{
    return marked(view) ? marked(view)->name : TEXT("");
}

static unsigned style_of(const struct name_entry *name)
{
    return name_style(name->name);
}

static struct short_text format_percentile(const struct name_entry *name, unsigned percent)
{
    return format_duration(histogram_percentile(&name->lengths, percent));
}

static bool draw_if_empty(const struct canvas *canvas, const struct ranking *names,
                          struct viewport *viewport)
{
    if (names && names->entries.count)
        return false;

    struct area area = viewport_line(viewport);
    if (names)
        area_format(&area, STYLE_FAINT, " No events here.");
    else
        pane_draw_waiting(canvas, area, " Counting");
    return true;
}

static void draw_bins(struct area area, const struct name_entry *name, int line, int height)
{
    uint64_t bins[HISTOGRAM_WIDTH], most = 1;
    int count = min_i64(area_room(&area), HISTOGRAM_WIDTH);

    if (count <= 0)
        return;
    histogram_bin(&name->lengths, bins, count);
    for (int i = 0; i < count; i++)
        most = bins[i] > most ? bins[i] : most;
    for (int i = 0; i < count; i++) {
        int eighths = (int)ceil(8.0 * height * bins[i] / most) - 8 * (height - 1 - line);
        area_glyph(&area, style_of(name), eighths > 0 ? block_glyph(eighths) : ' ');
    }
}

static void draw_histogram(struct viewport viewport, const struct name_entry *name)
{
    int height = viewport.height - 2;

    viewport.scroll = 0;

    struct area area = viewport_line(&viewport);
    area_format(&area, STYLE_FAINT, "lengths of %s", name->name.data);
    for (int line = 0; line < height; line++)
        draw_bins(viewport_line(&viewport), name, line, height);
    area = viewport_line(&viewport);
    area_format(&area, STYLE_PLAIN, "%s", format_duration(name->lengths.shortest).text);
    area_format_right(&area, STYLE_PLAIN, "%s", format_duration(name->lengths.longest).text);
}

/* A function has brackets only where a command has its name too. */
static const char *kind_of(const struct view_state *view, const struct name_entry *name)
{
    return name->is_container && profile_find_name(&view->stats->profile, name->name.data, false)
               ? "()"
               : "";
}

static void draw_figures(const struct view_state *view, struct area area,
                         const struct name_entry *name, int name_width)
{
    struct area title = area_take(&area, name_width);

    draw_name(&title, style_of(name), name->name);
    area_format(&title, style_of(name), "%s", kind_of(view, name));
    area_format(&area, STYLE_PLAIN, "%6s", format_count(name->entry.count).text);
    if (name->lengths.count == 0)
        return;
    area_format(&area, STYLE_PLAIN, " %7s %7s %7s %7s %7s %7s ",
                format_duration(name->entry.total).text, format_duration(name->entry.self).text,
                format_percentile(name, 50).text, format_percentile(name, 90).text,
                format_percentile(name, 99).text, format_duration(name->lengths.longest).text);
    draw_bins(area_take(&area, SPARK_BINS), name, 0, 1);
}

static int draw_stats(const struct canvas *canvas, struct viewport *viewport)
{
    const struct view_state *view = canvas->view;
    const struct ranking *names = current_names(view);
    bool has_span =
        view->selection.ref && store_record(canvas->store, view->selection.ref)->type == EVENT_SPAN;

    if (viewport->width >= HISTOGRAM_NEEDS) {
        struct viewport right = viewport_split(viewport, HISTOGRAM_WIDTH);
        if (marked(view) && marked(view)->lengths.count)
            draw_histogram(right, marked(view));
    }

    int name_width = clamp_i64(viewport->width - 56 - SPARK_BINS, 12, 40);
    struct area area = viewport_heading(viewport), scope = area_take(&area, name_width + 1);
    area_format(&scope, STYLE_BOLD, " %s",
                view->mark_a != NO_MARK ? "A to B"
                : has_span              ? "During span"
                                        : "On screen");
    area_format(&area, STYLE_FAINT, "%6s %7s %7s %7s %7s %7s %7s histogram", "count", "total",
                "self", "p50", "p90", "p99", "max");
    if (draw_if_empty(canvas, names, viewport))
        return 0;
    for (size_t i = 0; i < names->entries.count; i++) {
        area = pane_list_line(viewport, view);
        if (area_room(&area) > 0)
            draw_figures(view, area, name_at(names, i), name_width);
    }
    return viewport->count;
}

static void go_to_example(struct view_state *view, record_ref example)
{
    const struct store *store = view->stats->timebase.store;

    if (store_holds(store, example))
        navigate_to_record(view, model_adopt(view->model, store, example));
}

static void go_to_longest(struct view_state *view)
{
    if (marked(view))
        go_to_example(view, marked(view)->entry.example);
}

static const struct tally *current_values(const struct view_state *view)
{
    return current_names(view) && view->stats->is_by_value ? &view->stats->values : NULL;
}

static void draw_counts(struct area *area, uint64_t count, uint64_t failures)
{
    area_format(area, STYLE_PLAIN, "%7s ", format_count(count).text);
    area_format(area, failures ? STYLE_FAILURE : STYLE_FAINT, "%7s ", format_count(failures).text);
}

static int draw_values(const struct canvas *canvas, struct viewport *viewport, int width)
{
    const struct tally *values = current_values(canvas->view);

    for (size_t i = 0; i < values->ranked.count; i++) {
        const struct tally_entry *entry = values->ranked.items[i];
        struct area area = pane_list_line(viewport, canvas->view);
        if (area_room(&area) == 0)
            continue;
        struct area title = area_take(&area, width);
        unsigned style = colour_style(canvas, entry->label);
        area_format(&title, style, "███ ");
        area_elide(&title, style, entry->label);
        draw_counts(&area, entry->count, entry->failures);
        area_format(&area, STYLE_PLAIN, "%8s %3.0f%%",
                    format_duration((int64_t)fmin(entry->total, (double)TIME_LATEST)).text,
                    100 * tally_share(values, entry));
    }
    return viewport->count;
}

static int draw_legend(const struct canvas *canvas, struct viewport *viewport)
{
    const struct view_state *view = canvas->view;
    const struct ranking *names = current_names(view);
    int name_width = clamp_i64(viewport->width - 40, 12, 50);
    struct area area = viewport_heading(viewport), scope = area_take(&area, name_width + 5);

    area_format(&scope, STYLE_BOLD, " On screen");
    if (view->palette.field)
        area_format(&scope, STYLE_BOLD, ", by %s", view->palette.field);
    area_format(&area, STYLE_FAINT, "%7s %7s %8s", "count", "failed", "total");
    area_format_right(&area, STYLE_FAINT, "J K choose, %s",
                      view->palette.field ? "Enter goes there" : "x hides or shows");
    if (current_values(view) && current_values(view)->count)
        return draw_values(canvas, viewport, name_width + 4);
    if (draw_if_empty(canvas, names, viewport))
        return 0;
    for (size_t i = 0; i < names->entries.count; i++) {
        const struct name_entry *name = name_at(names, i);
        area = pane_list_line(viewport, view);
        if (area_room(&area) == 0)
            continue;
        bool is_hidden = table_has(&view->hidden_names, name->name);
        struct area title = area_take(&area, name_width + 4);
        unsigned style = is_hidden ? STYLE_FAINT : style_of(name);
        area_format(&title, style, is_hidden ? "[ ] " : "[█] ");
        draw_name(&title, style, name->name);
        area_format(&title, style, "%s", kind_of(view, name));
        draw_counts(&area, name->entry.count, name->entry.failures);
        area_format(&area, STYLE_PLAIN, "%8s%s",
                    name->lengths.count ? format_duration(name->entry.total).text : "",
                    is_hidden ? "  hidden" : "");
    }
    return viewport->count;
}

static void choose_in_legend(struct view_state *view)
{
    const struct tally *values = current_values(view);

    if (values && (size_t)view->pane_row < values->ranked.count)
        go_to_example(view, values->ranked.items[view->pane_row]->example);
    if (marked(view))
        view_toggle_name(view, marked(view)->name);
}

const struct pane stats_pane = {
    "Stats", true, 1, draw_stats, .choose = go_to_longest, .marked_name = marked_name};
const struct pane legend_pane = {
    "Legend", true, 1, draw_legend, .choose = choose_in_legend, .marked_name = marked_name};
