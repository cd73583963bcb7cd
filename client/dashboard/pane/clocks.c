/* Each host's clock at the cursor, and its connection. */
#include "client/dashboard/draw/labels.h"
#include "client/dashboard/pane/pane.h"

static struct short_text format_origin(const struct model *model, const struct model_host *known)
{
    const struct feed_host *host = known->feed;

    if (host->tracer.peer)
        return format_short("%s", host->tracer.method);
    if (host->clock_origin == ORIGIN_AGENT)
        return format_short("%s", agent_metrics_method(&known->clock_links));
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

static void draw_host(const struct canvas *canvas, struct area area, size_t index, int name_width)
{
    const struct model *model = canvas->model;
    const struct model_host *host = &model->hosts[index];
    int64_t time = canvas->view->cursor + model_shift(model, index, canvas->view->cursor);
    struct clock_tag tag = health_clock(&host->health, time).tag;
    bool is_bounded = clock_tag_is_bounded(&tag);
    struct area name = area_take(&area, name_width);

    area_format(&name, STYLE_BOLD, " %s", host->feed->name);
    area_format(&area, is_bounded && tag.quality != CLOCK_HOLDOVER ? STYLE_PLAIN : STYLE_WARNING,
                " %-14s", clock_quality_name(tag.quality));
    area_format(&area, STYLE_PLAIN, " %9s %9s %+8.1fppm  %s",
                format_offset(health_offset(&host->health, time)).text,
                is_bounded ? format_duration(tag.bound).text : "none", tag.rate_ppb / 1000.0,
                format_origin(model, host).text);
    if (host_is_troubled(host->feed->state))
        area_format(&area, STYLE_FAILURE, "  %s", host->feed->problem.message);
}

static int draw(const struct canvas *canvas, struct viewport *viewport)
{
    const struct model *model = canvas->model;
    struct area area = viewport_heading(viewport);
    int name_width = 6;

    for (size_t i = 0; i < model->host_count; i++)
        name_width = max_i64(
            name_width, 1 + grid_text_width(canvas->grid, text_of(model->hosts[i].feed->name), 24));
    area_format(&area, STYLE_FAINT, "%-*s %-14s %9s %9s %11s  %s", name_width, " host", "clock",
                "offset", "bound", "rate", "corrected by");
    area_format_right(&area, STYLE_FAINT, "r: %s time", model_is_raw(model) ? "corrected" : "raw");
    for (size_t i = 0; i < model->host_count; i++)
        draw_host(canvas, viewport_line(viewport), i, name_width);
    return viewport->count;
}

const struct pane clocks_pane = {"Clocks", .headings = 1, .draw = draw};
