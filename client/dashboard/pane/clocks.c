/* Each host's clock at the cursor, and its connection. */
#include "client/dashboard/pane/pane.h"

static struct short_text format_origin(const struct model *model, const struct feed_host *host)
{
    if (host->clock_origin == ORIGIN_AGENT)
        return format_short("agent");
    if (host->clock_origin == ORIGIN_OFFLINE)
        return format_short("matched messages");
    if (host->clock_origin != ORIGIN_PROBES)
        return format_short("nothing");
    if (!model->is_live)
        return format_short("pmcd probes");
    return format_short(
        "pmcd probes, %s ago",
        format_round_duration(time_floor(max_i64(0, model->now - time_clamp(host->probed)), SECOND)
                                  ?: SECOND)
            .text);
}

static void draw_host(const struct frame *frame, struct pen pen, size_t index, int name_width)
{
    const struct model *model = frame->model;
    const struct model_host *host = &model->hosts[index];
    int64_t time = frame->view->cursor + model_shift(model, index, frame->view->cursor);
    struct clock_tag tag = health_clock(&host->health, time).tag;
    bool is_bounded = clock_tag_is_bounded(&tag);
    struct pen name = pen_take(&pen, name_width);

    pen_format(&name, STYLE_BOLD, " %s", host->feed->name);
    pen_format(&pen, is_bounded && tag.quality != CLOCK_HOLDOVER ? STYLE_PLAIN : STYLE_WARNING,
               " %-14s", clock_quality_name(tag.quality));
    pen_format(&pen, STYLE_PLAIN, " %9s %9s %+8.1fppm  %s",
               format_offset(health_offset(&host->health, time)).text,
               is_bounded ? format_duration(tag.bound).text : "none", tag.rate_ppb / 1000.0,
               format_origin(model, host->feed).text);
    if (host_is_troubled(host->feed->state))
        pen_format(&pen, STYLE_FAILURE, "  %s", host->feed->problem.message);
}

static int draw(const struct frame *frame, struct sheet *sheet)
{
    const struct model *model = frame->model;
    struct pen pen = sheet_heading(sheet);
    int name_width = 6;

    for (size_t i = 0; i < model->host_count; i++)
        name_width = max_i64(
            name_width, 1 + grid_text_width(frame->grid, text_of(model->hosts[i].feed->name), 24));
    pen_format(&pen, STYLE_FAINT, "%-*s %-14s %9s %9s %11s  %s", name_width, " host", "clock",
               "offset", "bound", "rate", "corrected by");
    pen_format_right(&pen, STYLE_FAINT, "r: %s time", model_is_raw(model) ? "corrected" : "raw");
    for (size_t i = 0; i < model->host_count; i++)
        draw_host(frame, sheet_line(sheet), i, name_width);
    return sheet->count;
}

const struct pane clocks_pane = {"Clocks", .headings = 1, .draw = draw};
