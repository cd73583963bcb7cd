#include "client/dashboard/session.h"

#include "client/base/complain.h"

/* The longest that work goes on before keys are looked at again. */
#define WORK_SLICE (8 * MILLISECOND)

enum {
    PUMP_STEP = 1024
};

int64_t session_clock(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

/* The usual charts are left out quietly where a host lacks their metrics. */
void session_take_notice(void *context, const struct notice *notice)
{
    struct session *session = context;

    if (notice->kind == NOTICE_METRIC && (view_metric_index(session->view, notice->subject) < 0 ||
                                          !strcmp(notice->subject, GAUGES_METRIC)))
        return;
    view_complain(session->view, "%s", notice->message);
    session->has_failed |= notice->kind != NOTICE_OTHER;
    if (session->options->columns)
        command_warn("%s", notice->message);
}

struct string_list session_metrics(const struct view *view)
{
    const char **names = must_calloc(view->metrics.count * SUM_PARTS_MAX + 1, sizeof *names);
    size_t count = 0;

    for (size_t i = 0; i < view->metrics.count; i++) {
        const struct sum *sum = sum_named(view->metrics.items[i]);
        if (!sum)
            names[count++] = view->metrics.items[i];
        for (size_t part = 0; sum && sum->parts[part]; part++)
            if (view_metric_index(view, sum->parts[part]) < 0)
                names[count++] = sum->parts[part];
    }
    return (struct string_list){names, count};
}

static bool grant_metrics(struct session *session, struct error *error)
{
    struct string_list metrics = session_metrics(session->view);
    bool is_granted = loader_set_metrics(&session->loader, metrics, error);

    free((void *)metrics.items);
    return is_granted;
}

void session_grant_wishes(struct session *session)
{
    struct view *view = session->view;
    uint32_t host = outline_current(&view->outline)->host;
    struct error error;

    if (host == NO_HOST)
        host = 0;
    if (view->wants & WANTS_SERVER_FILTER &&
        !loader_set_filter(&session->loader, view->server_filter, &error))
        view_complain(view, "%s", error.message);
    /* The feed refuses only a malformed request, and the newest is the last. */
    while (view->wants & WANTS_METRICS && view->metrics.count && !grant_metrics(session, &error)) {
        view_complain(view, "%s", error.message);
        view_toggle_metric(view, ARRAY_LAST(view->metrics));
    }
    if (view->wants & WANTS_METRIC_LIST)
        feed_list_metrics(session->loader.feed, host);
    view->wants &= WANTS_QUIT;
    loader_seek(&session->loader, view->cursor + model_shift(view->model, host, view->cursor),
                view->cursor - view->axis.start);
}

/* Laying out again costs about a thirtieth of the time between two tries. */
static void tidy(struct session *session, int64_t now)
{
    struct model *model = session->loader.model;

    if (model->is_loading || (model->is_live && now < session->tidy_due) ||
        layout_is_behind(model->layout))
        return;
    session->tidy_due = now + SECOND / 2 + (int64_t)model->store->count * 5 * MICROSECOND;
    model_tidy(model);
}

bool session_work(struct session *session)
{
    struct model *model = session->loader.model;
    int64_t start = session_clock();
    bool has_worked = false, is_busy;

    do {
        size_t taken = session->is_frozen ? 0 : loader_pump(&session->loader, PUMP_STEP);
        session->is_settled = taken < PUMP_STEP;
        is_busy = taken > 0;
        is_busy |= model_advance(model, session->is_settled);
        is_busy |= view_advance(session->view);
        if (!is_busy) {
            tidy(session, start);
            is_busy = model->next_layout != NULL;
        }
        has_worked |= is_busy;
    } while (is_busy && session_clock() - start < WORK_SLICE);
    session->is_busy = is_busy;
    return has_worked;
}
