#include "client/dashboard/controller.h"

#include "client/base/complain.h"
#include "client/base/spill.h"
#include "client/dashboard/state/background.h"
#include "client/dashboard/state/runs.h"
#include "client/dashboard/state/update.h"
#include "metrics/util/format.h"

#define DEFAULT_INTERVAL (250 * MILLISECOND)
/* The longest that work goes on before keys are looked at again. */
#define WORK_SLICE (8 * MILLISECOND)

enum {
    PUMP_STEP = 1024
};

static void complain(struct controller *controller, const char *message)
{
    view_error(controller->view, "%s", message);
    if (controller->is_screenshot)
        command_warn("%s", message);
}

/* The usual charts are left out quietly where a host lacks their metrics. */
static void take_notice(void *context, const struct notice *notice)
{
    struct controller *controller = context;

    if (notice->kind == NOTICE_METRIC &&
        (view_metric_index(controller->view, notice->subject) < 0 ||
         !strcmp(notice->subject, GAUGES_METRIC)))
        return;
    complain(controller, notice->message);
    controller->has_failed |= notice->kind != NOTICE_OTHER;
}

/* The view's metrics with each sum replaced by its parts, and those of the Clocks pane. The caller
 * frees `items`. */
static struct string_list metrics_of(const struct view_state *view)
{
    static const char *const for_clocks[] = {"weave.clock.state", "weave.clock.peer.state",
                                             "weave.clock.peer.method"};
    const char **names =
        must_calloc(view->metrics.count * SUM_PARTS_MAX + COUNT_OF(for_clocks), sizeof *names);
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(for_clocks); i++)
        if (view_metric_index(view, for_clocks[i]) < 0)
            names[count++] = for_clocks[i];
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
    struct string_list metrics = metrics_of(controller->view);
    bool is_accepted = loader_set_metrics(&controller->loader, metrics, error);

    free((void *)metrics.items);
    return is_accepted;
}

/* The caller frees it. */
static char *filter_of(const struct view_state *view, const char *run_filter)
{
    const char *own = view->server_filter + strspn(view->server_filter, " \t\n");

    if (run_filter && *own)
        return must_format("(%s) && %s", own, run_filter);
    return must_strdup(run_filter ?: view->server_filter);
}

static void request_filter(struct controller *controller)
{
    char *filter = filter_of(controller->view, controller->run_filter);
    struct error error;

    if (!loader_set_filter(&controller->loader, filter, &error))
        view_error(controller->view, "%s", error.message);
    else
        errands_open(&controller->errands, &controller->errands.sources, filter);
    free(filter);
}

int64_t controller_interval(const struct controller *controller)
{
    return controller->options->sources.interval ?: DEFAULT_INTERVAL;
}

void controller_close(struct controller *controller)
{
    if (controller->loader.feed) {
        errands_close(&controller->errands);
        loader_end(&controller->loader);
        feed_close(controller->loader.feed);
    }
    free(controller->run_filter);
}

static struct feed *open_feed(const struct controller *controller, struct feed_options sources,
                              enum feed_failure *failure, struct error *error)
{
    char *filter = filter_of(controller->view, sources.filter);

    sources.metrics = metrics_of(controller->view);
    sources.filter = *filter ? filter : NULL;
    sources.interval = controller_interval(controller);
    sources.recent = sources.archives.count == 0;
    sources.early_spans = true;
    sources.yields = true;

    struct feed *feed = feed_open(&sources, failure, error);
    free((void *)sources.metrics.items);
    free(filter);
    return feed;
}

static void tell_if_window_misses(struct controller *controller, const struct feed *feed)
{
    struct time_range range = feed_range(feed);
    struct error line;

    if (feed_is_live(feed) || range_is_empty(range) || ranges_meet(range, feed_window(feed)))
        return;
    error_set(&line, "-S and -T lie outside the recording, from %s to %s",
              format_date(range.start, "%F %T").text, format_date(range.end, "%F %T").text);
    complain(controller, line.message);
}

bool controller_open(struct controller *controller, const struct found_runs *found,
                     const struct run_summary *run, enum feed_failure *failure, struct error *error)
{
    struct feed_options all = controller->options->sources;

    all.filter = NULL; /* The view has it, and may have changed it. */

    struct run_scope scope = {.sources = all};
    if (run)
        run_scope_init(&scope, found, run, &all);

    struct feed *feed = open_feed(controller, scope.sources, failure, error);
    if (feed) {
        controller_close(controller);
        controller->run_filter = run ? must_strdup(scope.sources.filter) : NULL;

        char *filter = filter_of(controller->view, controller->run_filter);
        loader_start(&controller->loader, feed, controller->options->memory_limit, *filter);
        errands_open(&controller->errands, &scope.sources, filter);
        free(filter);
        controller->loader.reads_ahead = !controller->is_screenshot;
        controller->loader.notify = take_notice;
        controller->loader.context = controller;
        view_attach(controller->view, controller->loader.model);
        runs_note_shown(controller->view, run);
        tell_if_window_misses(controller, feed);
    }
    run_scope_free(&scope);
    return feed;
}

/* Live hosts are not asked, since the dashboard may hold more of their past than they do. */
static void list_runs(struct controller *controller)
{
    struct view_state *view = controller->view;

    runs_forget(view);
    if (view->model->is_live)
        runs_list_held(view);
    else if (runs_find(&controller->options->sources, &view->runs.found) != EXIT_OK)
        view_error(view, "The files can no longer be read.");
    else if (*view->runs.found.damage.message)
        view_error(view, "Runs may be missing: %s", view->runs.found.damage.message);
    view->runs.columns = run_columns_of(&view->runs.found);
    view->runs.is_listed = true;
}

static bool show_run(struct controller *controller, struct error *error)
{
    struct view_state *view = controller->view;
    const struct run_summary *run = NULL;
    enum feed_failure failure;

    if (*view->runs.choice.text &&
        !(run = run_list_choose(&view->runs.found.list, view->runs.choice.text, error)))
        return false;
    /* To open live hosts again would lose what their agents no longer have. */
    if (view->model->is_live && (run || !controller->run_filter)) {
        runs_go_to(view, run);
        return true;
    }
    if (!controller_open(controller, &view->runs.found, run, &failure, error))
        return false;
    view_refresh(view);
    return true;
}

static void apply_run_requests(struct controller *controller)
{
    unsigned wants = controller->view->wants;
    struct error error;

    if (wants & WANTS_RUN_LIST)
        list_runs(controller);
    if (wants & WANTS_RUN && !show_run(controller, &error)) {
        complain(controller, error.message);
        controller->has_failed = true;
    }
}

void controller_load_shown(struct controller *controller)
{
    struct view_state *view = controller->view;
    struct model *model = view->model;

    loader_show(&controller->loader, &view->axis,
                (struct fold_rules){{view->filter, &view->hidden_names},
                                    view->filter_text,
                                    view->group,
                                    view->palette.field},
                view->motion == MOTION_REPLAYING);
    if (model->outgoing)
        view_refresh(view);
    /* Analyses have what the events leave. */
    spill_set_limit(model->memory_limit -
                    min_size(model_bytes(model), model->memory_limit / 4 * 3));
}

void controller_apply_requests(struct controller *controller)
{
    struct view_state *view = controller->view;
    struct error error;

    apply_run_requests(controller);

    uint32_t host = outline_current(&view->outline)->host;
    if (host == NO_HOST)
        host = 0;
    if (view->wants & WANTS_SERVER_FILTER)
        request_filter(controller);
    /* The feed refuses only a malformed request, and the newest is the last. */
    while (view->wants & WANTS_METRICS && view->metrics.count &&
           !request_metrics(controller, &error)) {
        view_error(view, "%s", error.message);
        view_toggle_metric(view, ARRAY_LAST(view->metrics));
    }
    if (view->wants & WANTS_METRIC_LIST)
        feed_list_metrics(controller->loader.feed, host);
    view->wants &= WANTS_QUIT;
    controller_load_shown(controller);
}

/* Laying out again costs about a thirtieth of the time between two tries. */
static void tidy(struct controller *controller, int64_t now)
{
    struct model *model = controller->loader.model;

    if (model->is_loading || model->incoming || (model->is_live && now < controller->tidy_due) ||
        layout_is_behind(model->layout))
        return;
    controller->tidy_due = now + SECOND / 2 + (int64_t)model->store->count * 5 * MICROSECOND;
    model_tidy(model);
}

/* The screen's own events come first. */
static bool run_errands(struct controller *controller)
{
    const struct model *model = controller->loader.model;
    enum work work = WORK_NONE;
    struct error error;

    if (!model_is_whole(model) && !model->is_loading && !model->next_layout)
        work =
            errands_advance(&controller->errands, controller->view, controller->loader.is_indexed);
    if (errands_take_failure(&controller->errands, &error)) {
        complain(controller, error.message);
        controller->has_failed = true;
    }
    controller->is_waiting = work == WORK_WAITING;
    return work == WORK_DONE;
}

/* Returns whether there was anything to do. */
static bool load(struct controller *controller)
{
    struct loader *loader = &controller->loader;
    struct model *model = loader->model;
    bool had_ended = loader->has_ended;
    size_t taken = controller->is_frozen ? 0 : loader_pump(loader, PUMP_STEP);

    controller->is_settled = taken < PUMP_STEP;

    bool is_busy = model_advance(model, controller->is_settled) || taken > 0;
    if (!model->is_live && (model->outgoing || loader->has_ended != had_ended)) {
        view_refresh(controller->view);
        controller_load_shown(controller);
    }
    return is_busy;
}

int controller_descriptor(const struct controller *controller)
{
    const struct pass *awaited = controller->is_waiting ? controller->errands.awaited : NULL;

    return feed_descriptor(awaited && awaited->feed ? awaited->feed : controller->loader.feed);
}

bool controller_is_done(const struct controller *controller)
{
    return !controller->is_busy && !controller->is_waiting &&
           !controller->loader.model->is_loading && controller->view->seek.stage == SEEK_NONE;
}

bool controller_work(struct controller *controller)
{
    struct model *model = controller->loader.model;
    int64_t start = clock_read(CLOCK_MONOTONIC);
    bool has_worked = false, is_busy;

    do {
        is_busy = load(controller);
        is_busy |= view_advance(controller->view);
        is_busy |= run_errands(controller);
        if (!is_busy) {
            tidy(controller, start);
            is_busy = model->next_layout != NULL;
        }
        has_worked |= is_busy;
    } while (is_busy && clock_read(CLOCK_MONOTONIC) - start < WORK_SLICE);
    controller->is_busy = is_busy;
    if (filter_undecided_events() > controller->undecided_events)
        view_error(controller->view, FILTER_UNDECIDED_WARNING);
    controller->undecided_events = filter_undecided_events();
    return has_worked;
}
