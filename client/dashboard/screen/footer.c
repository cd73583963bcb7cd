#include "client/dashboard/screen/footer.h"

#include "client/dashboard/draw/labels.h"
#include "client/dashboard/input/keys.h"

struct last_loss {
    record_ref ref;
    int64_t start;
};

static bool keep_last(struct row_walk *walk, const struct row_entry *entry)
{
    struct last_loss *last = walk->context;

    if (!last->ref || entry->start > last->start)
        *last = (struct last_loss){entry->ref, entry->start};
    return false;
}

static bool draw_last_loss(const struct canvas *canvas, struct area *area)
{
    const struct model *model = canvas->model;
    struct last_loss last = {0};

    for (size_t host = 0; host < model->host_count; host++) {
        const struct lane *lane = model_loss_lane(model, host);
        if (lane)
            row_walk(&lane->points, &model->layout->timebase,
                     &(struct row_walk){axis_range(canvas->axis), true, false, keep_last, &last});
    }
    if (!last.ref)
        return false;

    const struct store_record *loss = store_record(canvas->store, last.ref);
    area_format(area, STYLE_FAILURE, "╳ %s lost %s at %s: %s",
                store_host_name(canvas->store, store_origin(canvas->store, last.ref)->host),
                format_loss_count(loss).text, format_time(last.start, canvas->axis->step).text,
                loss_cause_name(loss->state));
    return true;
}

/* The cursor's host comes first. */
static bool draw_problem(const struct canvas *canvas, struct area *area)
{
    const struct model *model = canvas->model;
    uint32_t current = outline_current(&canvas->view->outline)->host;

    for (size_t i = 0; i < model->host_count; i++) {
        const struct feed_host *host =
            model->hosts[(i + (current == NO_HOST ? 0 : current)) % model->host_count].feed;
        if (host_is_troubled(host->state) && *host->problem.message) {
            area_format(area, STYLE_FAILURE, "%s", host->problem.message);
            return true;
        }
    }
    return false;
}

static bool draw_notice(const struct view_state *view, struct area *area)
{
    if (!*view->message.message)
        return false;
    area_format(area, view->message_is_error ? STYLE_FAILURE | STYLE_BOLD : STYLE_ACCENT, "%s",
                view->message.message);
    return true;
}

static bool draw_why_empty(const struct canvas *canvas, struct area *area)
{
    const struct model *model = canvas->model;

    if (model->is_loading || model->next_layout || layout_is_behind(model->layout))
        return false;
    if (!model->density.is_used && canvas->store->count == 0)
        area_format(area, STYLE_FAINT, model->is_live ? "No events yet." : "No events.");
    else if (layout_lane_count(model->layout) == 0 && model_is_whole(model))
        area_format(area, STYLE_WARNING, "Every event is filtered out or hidden.");
    else
        return false;
    return true;
}

static void draw_hints(const struct view_state *view, struct area area)
{
    const struct key_binding *last = NULL;

    for (const struct key_binding *binding = key_bindings; binding->run; binding++)
        last = binding->hint ? binding : last;
    if (last) {
        area_format_right(&area, STYLE_PLAIN, " %s", last->hint);
        area_format_right(&area, STYLE_ACCENT | STYLE_BOLD, "%s", last->hint_keys);
    }
    for (const struct key_binding *binding = key_bindings; binding != last; binding++) {
        if (!binding->hint ||
            (int)(strlen(binding->hint_keys) + strlen(binding->hint) + 4) > area_room(&area))
            continue;
        area_format(&area, STYLE_ACCENT | STYLE_BOLD, "%s", binding->hint_keys);
        area_format(&area, STYLE_PLAIN, " %s  ",
                    binding->keys[0] == ' ' && view->motion != MOTION_PAUSED ? "Pause"
                                                                             : binding->hint);
    }
}

void draw_footer(const struct canvas *canvas)
{
    const struct view_state *view = canvas->view;
    int last = canvas->grid->height - 1, width = canvas->grid->width - 2;
    struct area status = area_at(canvas->grid, view->geometry.status_y, 1, width);
    bool has_own_line = view->geometry.status_y < last;

    if (view->prompt.is_open) {
        struct area above = area_at(canvas->grid, last - 1, 0, width + 2), blank = above;
        if (*view->prompt.error.message) {
            area_fill(&blank, STYLE_PLAIN, ' ');
            area_format(&above, STYLE_FAILURE | STYLE_BOLD, " %s", view->prompt.error.message);
        }
        prompt_draw(&view->prompt, area_at(canvas->grid, last, 1, width));
        return;
    }

    bool has_said =
        draw_notice(view, &status) || draw_problem(canvas, &status) ||
        (has_own_line && (draw_last_loss(canvas, &status) || draw_why_empty(canvas, &status)));
    if (has_own_line)
        area_format_right(&status, STYLE_FAINT, "  ░▒▓ merged spans  ◂▸ continues");
    if (has_own_line || !has_said)
        draw_hints(view, area_at(canvas->grid, last, 1, width));
}
