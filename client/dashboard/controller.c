#include "client/dashboard/controller.h"

#include "client/base/complain.h"
#include "client/dashboard/state/background.h"
#include "client/dashboard/state/seek.h"

/* The longest that work goes on before keys are looked at again. */
#define WORK_SLICE (8 * MILLISECOND)

enum {
    PUMP_STEP = 1024
};

/* The usual charts are left out quietly where a host lacks their metrics. */
void controller_take_notice(void *context, const struct notice *notice)
{
    struct controller *controller = context;

    if (notice->kind == NOTICE_METRIC &&
        (view_metric_index(controller->view, notice->subject) < 0 ||
         !strcmp(notice->subject, GAUGES_METRIC)))
        return;
    view_error(controller->view, "%s", notice->message);
    controller->has_failed |= notice->kind != NOTICE_OTHER;
    if (controller->is_screenshot)
        command_warn("%s", notice->message);
}

struct string_list controller_metrics(const struct view_state *view)
{
    const char **names = must_calloc(view->metrics.count * SUM_PARTS_MAX + 1, sizeof *names);
    size_t count = 0;

    for (size_t i = 0; i < view->metrics.count; i++) {
        const struct metric_sum *sum = sum_named(view->metrics.items[i]);
        if (!sum)
            names[count++] = view->metrics.items[i];
        for (size_t part = 0; sum && sum->parts[part]; part++)
            if (view_metric_index(view, sum->parts[part]) < 0)
                names[count++] = sum->parts[part];
    }
    return (struct string_list){names, count};
}

static bool request_metrics(struct controller *controller, struct error *error)
{
    struct string_list metrics = controller_metrics(controller->view);
    bool is_accepted = loader_set_metrics(&controller->loader, metrics, error);

    free((void *)metrics.items);
    return is_accepted;
}

void controller_apply_requests(struct controller *controller)
{
    struct view_state *view = controller->view;
    uint32_t host = outline_current(&view->outline)->host;
    struct error error;

    if (host == NO_HOST)
        host = 0;
    if (view->wants & WANTS_SERVER_FILTER &&
        !loader_set_filter(&controller->loader, view->server_filter, &error))
        view_error(view, "%s", error.message);
    /* The feed refuses only a malformed request, and the newest is the last. */
    while (view->wants & WANTS_METRICS && view->metrics.count &&
           !request_metrics(controller, &error)) {
        view_error(view, "%s", error.message);
        view_toggle_metric(view, ARRAY_LAST(view->metrics));
    }
    if (view->wants & WANTS_METRIC_LIST)
        feed_list_metrics(controller->loader.feed, host);
    if (view->wants & WANTS_FILE_SEARCH && !view->model->is_loading)
        loader_read_for(&controller->loader, seek_take, view);
    view->wants &= WANTS_QUIT;
    loader_seek(&controller->loader,
                view->seek.stage == SEEK_LOADING
                    ? seek_target(&view->seek)->head.time
                    : view->cursor + model_shift(view->model, host, view->cursor),
                view->cursor - view->axis.start);
}

/* Laying out again costs about a thirtieth of the time between two tries. */
static void tidy(struct controller *controller, int64_t now)
{
    struct model *model = controller->loader.model;

    if (model->is_loading || (model->is_live && now < controller->tidy_due) ||
        layout_is_behind(model->layout))
        return;
    controller->tidy_due = now + SECOND / 2 + (int64_t)model->store->count * 5 * MICROSECOND;
    model_tidy(model);
}

bool controller_work(struct controller *controller)
{
    struct model *model = controller->loader.model;
    int64_t start = clock_read(CLOCK_MONOTONIC);
    bool has_worked = false, is_busy;

    do {
        size_t taken = controller->is_frozen ? 0 : loader_pump(&controller->loader, PUMP_STEP);
        controller->is_settled = taken < PUMP_STEP;
        is_busy = taken > 0;
        is_busy |= model_advance(model, controller->is_settled);
        is_busy |= view_advance(controller->view);
        if (!is_busy) {
            tidy(controller, start);
            is_busy = model->next_layout != NULL;
        }
        has_worked |= is_busy;
    } while (is_busy && clock_read(CLOCK_MONOTONIC) - start < WORK_SLICE);
    controller->is_busy = is_busy;
    return has_worked;
}
