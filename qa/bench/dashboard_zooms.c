/*
 * dashboard_zooms ARCHIVE: opens one of span_archive's in 1 GB, as the dashboard does, and jumps to
 * several places at every zoom. Prints the seconds that the slowest 200x60 frame took until it was
 * complete, and the peak resident MB. It fails if the lanes of a frame lack spans or have too many.
 */
#include "client/dashboard/controller.h"
#include "client/dashboard/screen/screen.h"
#include "client/dashboard/state/navigate.h"
#include "client/dashboard/state/update.h"

#include <locale.h>
#include <math.h>
#include <poll.h>
#include <sys/resource.h>

#define SPANS_A_NANOSECOND 80000e-9

enum {
    WIDTH = 200,
    HEIGHT = 60,
    PLACES = 5
};

static double seconds_for_frame(struct controller *controller)
{
    int64_t start = clock_read(CLOCK_MONOTONIC);
    const struct model *model = controller->loader.model;

    view_update(controller->view, WIDTH, HEIGHT, start);
    controller_apply_requests(controller);
    while (model->is_loading || model->next_layout || layout_is_behind(model->layout))
        if (!controller_work(controller))
            poll(&(struct pollfd){controller_descriptor(controller), POLLIN, 0}, 1, 100);
    view_refresh(controller->view);
    draw_frame(controller->view, &controller->grid);
    return (double)(clock_read(CLOCK_MONOTONIC) - start) / SECOND;
}

static double spans_in_lanes(const struct model *model, struct time_range range)
{
    struct axis all = {range.start, range.end - range.start + 1, 1};
    struct column_summary column = {0};

    for (uint32_t i = 0; i < layout_lane_count(model->layout); i++) {
        const struct lane *lane = layout_lane(model->layout, i);
        for (int row = 0; row < lane_depth(lane); row++)
            row_sample(lane_row(lane, row), &model->layout->timebase, &all, 0, 0, &column);
    }
    return column.count;
}

struct span_count {
    struct time_range range;
    double count;
};

/* A span that only ends where the range starts takes no column. */
static bool count_span(void *context, size_t host, const struct event *event)
{
    struct span_count *spans = context;

    (void)host;
    spans->count += event_extent(&event->head).end > spans->range.start;
    return true;
}

/* Spans that are shown as they are must be those of another reading; folds, those of the rate. */
static bool is_right(struct controller *controller)
{
    const struct model *model = controller->loader.model;
    struct span_count spans = {axis_range(&controller->view->axis), 0};
    double shown = spans_in_lanes(model, spans.range), slack = 0;
    struct pass pass = {.sources = &controller->errands.sources};

    if (model_is_folded(model)) {
        spans.count = SPANS_A_NANOSECOND * (double)(min_i64(spans.range.end, model->range.end) -
                                                    max_i64(spans.range.start, model->range.start));
        slack = model->shown->coverage.resolution <= controller->view->axis.step
                    ? spans.count / 1000
                    : -1;
    } else {
        for (pass_begin(&pass, model, spans.range); !pass.has_ended;)
            if (pass_step(&pass, count_span, &spans) == WORK_WAITING)
                poll(&(struct pollfd){feed_descriptor(pass.feed), POLLIN, 0}, 1, 100);
        pass_close(&pass);
    }
    if (fabs(shown - spans.count) > slack)
        fprintf(stderr, "dashboard_zooms: %.0f spans for %.0f, at %jd ns a column\n", shown,
                spans.count, controller->view->axis.step);
    return fabs(shown - spans.count) <= slack;
}

/* Negative if a frame was wrong. Neighbouring jumps are far apart, so that each has to read. */
static double slowest_zoom(struct controller *controller)
{
    struct view_state *view = controller->view;
    double slowest = seconds_for_frame(controller);
    struct time_range all = model_extent(view->model);

    if (!is_right(controller))
        return -1;
    for (int64_t step = 1; step * view->axis.columns < 2 * (all.end - all.start);
         step = navigate_step_for(step + 1, 1)) {
        for (int i = 0; i < PLACES; i++) {
            view->is_fitted = false;
            view->cursor =
                all.start + (all.end - all.start) / (PLACES + 1) * (2 * i % PLACES + 1) + step;
            navigate_set_axis(view, step, view->axis.columns / 2);

            double seconds = seconds_for_frame(controller);
            slowest = fmax(slowest, seconds);
            if (!is_right(controller))
                return -1;
        }
    }
    return slowest;
}

int main(int argc, char **argv)
{
    struct dashboard_options options = {.sources.archives = {(const char **)argv + 1, 1},
                                        .memory_limit = 1024 * MEBIBYTE};
    struct controller controller = {.options = &options, .grid.is_utf8 = true};
    struct error error = {"usage: dashboard_zooms ARCHIVE"};
    enum feed_failure failure;
    struct rusage usage;

    setlocale(LC_CTYPE, "");
    controller.view = view_state_new((struct string_list){0}, NULL);
    if (argc != 2 || !controller_open(&controller, NULL, NULL, &failure, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }

    double slowest = slowest_zoom(&controller);
    getrusage(RUSAGE_SELF, &usage);
    if (slowest >= 0)
        printf("%.3f %.0f\n", slowest, (double)usage.ru_maxrss / 1024);
    view_state_free(controller.view);
    controller_close(&controller);
    grid_free(&controller.grid);
    return slowest >= 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
