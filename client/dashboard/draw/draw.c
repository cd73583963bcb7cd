#include "client/dashboard/draw/draw.h"

#include "client/dashboard/draw/overlay.h"
#include "client/dashboard/pane/pane.h"

enum {
    WIDTH_MIN = 24,
    HEIGHT_MIN = 5
};

struct strip strip_at(const struct frame *frame, int y)
{
    const struct plan *plan = &frame->view->plan;
    struct pen pen = pen_at(frame->grid, y, 0, plan->width);
    struct strip strip = {.label = pen_take(&pen, plan->label_width)};

    pen_glyph(&pen, STYLE_FAINT, U'│');
    strip.track = pen_take(&pen, frame->axis->columns);
    pen_glyph(&pen, STYLE_FAINT, U'│');
    strip.value = pen;
    return strip;
}

struct pen track_part(struct pen track, int column, int width)
{
    pen_take(&track, column);
    return pen_take(&track, width);
}

uint32_t block_glyph(int eighths)
{
    return U'▁' + clamp_i64(eighths, 1, 8) - 1;
}

unsigned name_style(struct text name)
{
    return STYLE_NAME + (text_hash(name) * UINT64_C(0x9e3779b97f4a7c15) >> 40) % NAME_COLOURS;
}

struct text record_label(const struct store *store, record_ref ref)
{
    struct text name = store_name(store, ref);
    struct field process;

    if (text_equal(name, TEXT("cpu:busy")) &&
        fields_find(store_fields(store, ref), TEXT("process"), &process) &&
        process.type == FIELD_STRING)
        return process.string;
    return name;
}

unsigned label_style(const struct store *store, record_ref ref)
{
    return name_style(record_label(store, ref));
}

unsigned record_style(const struct store *store, record_ref ref)
{
    return record_has_failed(store_record(store, ref)) ? STYLE_FAILURE : label_style(store, ref);
}

struct short_text lane_title(const struct lane *lane)
{
    struct text name = text_cut(text_of(lane->name), 46);

    if (lane->kind != LANE_THREAD || !strcmp(lane->path, "others"))
        return format_short("%s", lane->name);
    if (lane->thread_count > 1)
        return format_short("%.*s ×%u", TEXT_ARGS(name), lane->thread_count);
    if (name.length == 0)
        name = lane->tid == lane->pid ? TEXT("pid") : TEXT("thread");
    return format_short("%.*s %d", TEXT_ARGS(name), lane->tid);
}

struct short_text chart_title(const struct chart *chart)
{
    const struct series *series = &chart->series;
    const char *colon = series->instance ? strchr(series->instance, ':') : NULL;

    if (colon && !strcmp(series->metric, GAUGES_METRIC))
        return format_short("%s", colon + 1);
    return series->instance ? format_short("%s[%s]", series->metric, series->instance)
                            : format_short("%s", series->metric);
}

struct short_text format_clock(const struct model *model, size_t host, int64_t corrected)
{
    const struct model_host *known = &model->hosts[host];
    struct clock_tag tag = known->health.clocks.count ? health_clock(&known->health, corrected).tag
                                                      : known->feed->clock;

    if (tag.quality == CLOCK_REFERENCE)
        return format_short("clock reference");
    if (tag.quality == CLOCK_UNCERTAIN)
        return format_short("clock uncertain");
    if (!clock_tag_is_bounded(&tag))
        return format_short(model->host_count > 1 ? "wall clock, unbounded" : "wall clock");
    return format_short("%s%s %s ±%s", model_is_raw(model) ? "uncorrected " : "",
                        tag.quality == CLOCK_HOLDOVER ? "holdover" : "offset",
                        format_offset(health_offset(&known->health, corrected)).text,
                        format_duration(tag.bound).text);
}

struct short_text format_lost(const struct health *health)
{
    if (health->lost == 0 && health->lost_uncounted)
        return format_short("some");
    return format_short("%s%s", format_count(health->lost).text, health->lost_uncounted ? "+" : "");
}

struct short_text format_loss_count(const struct record *loss)
{
    int64_t count = loss->id;

    return count < 0 ? format_short("events")
                     : format_short("%lld event%s", (long long)count, count == 1 ? "" : "s");
}

bool host_is_troubled(enum host_state state)
{
    return state != HOST_CONNECTED && state != HOST_ENDED;
}

void draw_frame(struct view *view, struct grid *grid)
{
    struct frame frame = {view, view->model, view->model->store, &view->axis, grid, NULL};

    grid_reset(grid, view->plan.width, view->plan.height);
    if (grid->width < WIDTH_MIN || grid->height < HEIGHT_MIN) {
        struct pen pen = pen_at(grid, 0, 0, grid->width);
        pen_format(&pen, STYLE_WARNING, "too small: pmweave needs %dx%d", WIDTH_MIN, HEIGHT_MIN);
        return;
    }
    if (view->overlay != OVERLAY_NONE) {
        overlay_draw(view, grid);
        return;
    }
    frame.columns = must_calloc(view->axis.columns, sizeof *frame.columns);
    draw_header(&frame);
    draw_timeline(&frame);
    pane_draw(&frame);
    draw_footer(&frame);
    free(frame.columns);
}
