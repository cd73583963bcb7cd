/* The last lines: what is being typed or needs saying, and the commonest keys. */
#include "client/dashboard/draw/draw.h"
#include "client/dashboard/input/keys.h"

struct last_loss {
    record_ref ref;
    int64_t start;
};

static bool keep_last(struct row_walk *walk, const struct entry *entry)
{
    struct last_loss *last = walk->context;

    if (!last->ref || entry->start > last->start)
        *last = (struct last_loss){entry->ref, entry->start};
    return false;
}

static bool draw_last_loss(const struct frame *frame, struct pen *pen)
{
    const struct model *model = frame->model;
    struct last_loss last = {0};

    for (size_t host = 0; host < model->host_count; host++) {
        const struct lane *lane = model_loss_lane(model, host);
        if (lane)
            row_walk(&lane->points, &model->layout->timebase,
                     &(struct row_walk){axis_range(frame->axis), true, false, keep_last, &last});
    }
    if (!last.ref)
        return false;

    const struct record *loss = store_record(frame->store, last.ref);
    pen_format(pen, STYLE_FAILURE, "╳ %s lost %s at %s: %s",
               store_host_name(frame->store, store_origin(frame->store, last.ref)->host),
               format_loss_count(loss).text, format_time(last.start, frame->axis->step).text,
               loss_cause_name(loss->state));
    return true;
}

/* The cursor's host comes first. */
static bool draw_problem(const struct frame *frame, struct pen *pen)
{
    const struct model *model = frame->model;
    uint32_t current = outline_current(&frame->view->outline)->host;

    for (size_t i = 0; i < model->host_count; i++) {
        const struct feed_host *host =
            model->hosts[(i + (current == NO_HOST ? 0 : current)) % model->host_count].feed;
        if (host_is_troubled(host->state) && *host->problem.message) {
            pen_format(pen, STYLE_FAILURE, "%s", host->problem.message);
            return true;
        }
    }
    return false;
}

static bool draw_message(const struct view *view, struct pen *pen)
{
    if (!*view->message.message)
        return false;
    pen_format(pen, view->message_is_error ? STYLE_FAILURE | STYLE_BOLD : STYLE_ACCENT, "%s",
               view->message.message);
    return true;
}

static bool draw_emptiness(const struct frame *frame, struct pen *pen)
{
    const struct model *model = frame->model;

    if (model->is_loading || model->next_layout || layout_is_behind(model->layout))
        return false;
    if (model->is_full)
        pen_format(pen, STYLE_WARNING,
                   "Events up to %s fit in --memory; move the cursor for others.",
                   format_time(model->loaded.end, frame->axis->step).text);
    else if (frame->store->count == 0)
        pen_format(pen, STYLE_FAINT, model->is_live ? "No events yet." : "No events.");
    else if (layout_lane_count(model->layout) == 0)
        pen_format(pen, STYLE_WARNING, "Every event is filtered out or hidden.");
    else
        return false;
    return true;
}

static void draw_hints(const struct view *view, struct pen pen)
{
    const struct binding *last = NULL;

    for (const struct binding *binding = bindings; binding->run; binding++)
        last = binding->hint ? binding : last;
    if (last) {
        pen_format_right(&pen, STYLE_PLAIN, " %s", last->hint);
        pen_format_right(&pen, STYLE_ACCENT | STYLE_BOLD, "%s", last->hint_keys);
    }
    for (const struct binding *binding = bindings; binding != last; binding++) {
        if (!binding->hint ||
            (int)(strlen(binding->hint_keys) + strlen(binding->hint) + 4) > pen_room(&pen))
            continue;
        pen_format(&pen, STYLE_ACCENT | STYLE_BOLD, "%s", binding->hint_keys);
        pen_format(&pen, STYLE_PLAIN, " %s  ",
                   binding->keys[0] == ' ' && view->motion != MOTION_PAUSED ? "Pause"
                                                                            : binding->hint);
    }
}

void draw_footer(const struct frame *frame)
{
    const struct view *view = frame->view;
    int last = frame->grid->height - 1, width = frame->grid->width - 2;
    struct pen status = pen_at(frame->grid, view->plan.status_y, 1, width);
    bool has_own_line = view->plan.status_y < last;

    if (view->prompt.is_open) {
        struct pen above = pen_at(frame->grid, last - 1, 0, width + 2), blank = above;
        if (*view->prompt.error.message) {
            pen_fill(&blank, STYLE_PLAIN, ' ');
            pen_format(&above, STYLE_FAILURE | STYLE_BOLD, " %s", view->prompt.error.message);
        }
        prompt_draw(&view->prompt, pen_at(frame->grid, last, 1, width));
        return;
    }

    bool has_said =
        draw_message(view, &status) || draw_problem(frame, &status) ||
        (has_own_line && (draw_last_loss(frame, &status) || draw_emptiness(frame, &status)));
    if (has_own_line)
        pen_format_right(&status, STYLE_FAINT, "  ░▒▓ merged spans  ◂▸ continues");
    if (has_own_line || !has_said)
        draw_hints(view, pen_at(frame->grid, last, 1, width));
}
