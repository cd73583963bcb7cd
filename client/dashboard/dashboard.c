#include "client/dashboard/dashboard.h"

#include "client/base/complain.h"
#include "client/dashboard/controller.h"
#include "client/dashboard/draw/labels.h"
#include "client/dashboard/input/commands.h"
#include "client/dashboard/input/keys.h"
#include "client/dashboard/screen/screen.h"
#include "client/dashboard/state/update.h"
#include "client/dashboard/terminal/terminal.h"

#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>

#define SCREENSHOT_WAIT (5 * SECOND)

enum {
    KEYS_PER_FRAME = 64,
};

static void finish_work(struct controller *controller, int columns, int rows)
{
    do {
        view_update(controller->view, columns, rows, clock_read(CLOCK_MONOTONIC));
        controller_work(controller);
    } while (controller->is_busy);
    view_update(controller->view, columns, rows, clock_read(CLOCK_MONOTONIC));
}

/* Rates need two samples. */
static bool has_enough_for_screenshot(const struct controller *controller, int64_t interval)
{
    const struct model *model = controller->loader.model;
    struct feed *feed = controller->loader.feed;

    if (!model->is_live)
        return controller_is_done(controller);
    if (feed_window(feed).end != TIME_MAX)
        return controller->loader.has_ended;
    if (feed_now(feed) - feed_range(feed).start > 2 * interval + SCREENSHOT_WAIT)
        return true;
    for (size_t i = 0; i < model->host_count; i++) {
        const struct feed_host *host = model->hosts[i].feed;
        if (host->state != HOST_LOST &&
            (host->delivered < feed_range(feed).start + interval ||
             (model->hosts[i].sample_rounds < 2 && !controller->has_failed)))
            return false;
    }
    return true;
}

static void load_for_screenshot(struct controller *controller, int64_t interval)
{
    for (;;) {
        view_update(controller->view, controller->options->columns, controller->options->rows,
                    clock_read(CLOCK_MONOTONIC));
        controller_apply_requests(controller);

        bool has_worked = controller_work(controller);
        if (has_enough_for_screenshot(controller, interval) &&
            (controller->loader.model->is_live || !has_worked))
            break;
        if (!has_worked)
            poll(&(struct pollfd){controller_descriptor(controller), POLLIN, 0}, 1, 100);
    }
    controller->tidy_due = 0;
    controller->is_frozen = true;
    finish_work(controller, controller->options->columns, controller->options->rows);
    controller->is_frozen = false;
}

/* For a screenshot, each command takes full effect before the next one runs. */
static bool run_commands(struct controller *controller, int64_t interval, struct error *error)
{
    struct string_list commands = controller->options->commands;

    if (controller->saved && !view_load_position(controller->view, controller->saved, error))
        return false;
    for (size_t i = 0; i <= commands.count; i++) {
        if (controller->is_screenshot)
            load_for_screenshot(controller, interval);
        else
            controller_apply_requests(controller);
        view_refresh(controller->view);
        if (i < commands.count &&
            !view_command_run_line(controller->view, commands.items[i], error))
            return error_set(error, "--command '%s': %s", commands.items[i], error->message);
    }
    return true;
}

static int print_screenshot(struct controller *controller, int64_t interval)
{
    struct buffer text = {0};
    struct error error;

    view_update(controller->view, controller->options->columns, controller->options->rows,
                clock_read(CLOCK_MONOTONIC));
    controller->view->is_fitted = true;
    load_for_screenshot(controller, interval);
    if (!run_commands(controller, interval, &error))
        return command_misuse("%s", error.message);
    draw_frame(controller->view, &controller->grid);
    grid_to_text(&controller->grid, &text);
    fwrite(text.data, 1, text.length, stdout);
    buffer_free(&text);

    const struct model *model = controller->loader.model;
    for (size_t i = 0; i < model->host_count; i++) {
        const struct feed_host *host = model->hosts[i].feed;
        if (host_is_troubled(host->state) && host->state != HOST_DAMAGED && *host->problem.message)
            command_warn("%s", host->problem.message);
    }
    return controller->has_failed ? EXIT_FAILED : EXIT_OK;
}

static void update_to_terminal(struct controller *controller)
{
    int width, height;

    terminal_size(&width, &height);
    view_update(controller->view, width, height, clock_read(CLOCK_MONOTONIC));
}

static void show_frame(struct controller *controller)
{
    update_to_terminal(controller);
    controller_load_shown(controller);
    draw_frame(controller->view, &controller->grid);
    terminal_show(&controller->grid);
}

/* New data from live hosts waits until the effect of the key has been drawn. */
static void work_for_key(struct controller *controller)
{
    controller->is_frozen = controller->view->model->is_live;
    controller_work(controller);
    controller->is_frozen = false;
}

/* Returns whether anything came. */
static bool read_keys(struct controller *controller)
{
    struct view_state *view = controller->view;
    struct user_input input;
    int count = 0;

    for (; count < KEYS_PER_FRAME && !(view->wants & WANTS_QUIT); count++) {
        enum terminal_event event = terminal_read(&input);
        if (event == TERMINAL_QUIET)
            break;
        update_to_terminal(controller);
        if (event == TERMINAL_END)
            view->wants |= WANTS_QUIT;
        if (event != TERMINAL_INPUT)
            continue;
        keys_handle(view, &input);
        /* Files that have not been listed before take a while. */
        if (view->wants & WANTS_RUN_LIST)
            show_frame(controller);
        controller_apply_requests(controller);
        /* Let this key take effect before one that was typed ahead, unless that takes long. */
        if (view->model->next_layout)
            work_for_key(controller);
    }
    return count > 0;
}

/* With no key pressed, frames follow the data, and the clock while something moves with it. */
static int64_t pause_between_frames(const struct controller *controller, bool has_new_data)
{
    if (controller->view->motion == MOTION_REPLAYING)
        return 40 * MILLISECOND;
    return has_new_data ? 100 * MILLISECOND : SECOND;
}

static void run_main_loop(struct controller *controller)
{
    struct view_state *view = controller->view;
    int64_t drawn = 0;
    bool has_new_data = false;

    for (;;) {
        bool has_keys = read_keys(controller);
        if (view->wants & WANTS_QUIT)
            return;

        bool was_loading = view->model->is_loading;
        uint64_t selected = view->selection.serial;
        if (!has_keys)
            has_new_data |= controller_work(controller);
        else if (view->model->store->count < 16 * CHUNK_RECORDS)
            work_for_key(controller);
        if (has_keys || view->model->is_loading != was_loading ||
            view->selection.serial != selected ||
            clock_read(CLOCK_MONOTONIC) >= drawn + pause_between_frames(controller, has_new_data)) {
            show_frame(controller);
            controller_apply_requests(controller);
            drawn = clock_read(CLOCK_MONOTONIC);
            has_new_data = false;
            continue;
        }

        int64_t left =
            drawn + pause_between_frames(controller, has_new_data) - clock_read(CLOCK_MONOTONIC);
        /* What comes before the next frame is due can wait for it, and be taken in one go. */
        bool listens = !has_new_data || !view->model->is_live || !controller->is_settled;
        terminal_wait(listens ? controller_descriptor(controller) : -1,
                      controller->is_busy ? 0 : max_i64(0, left));
    }
}

static int show_on_terminal(struct controller *controller)
{
    struct error error;

    if (!terminal_open(&error))
        return command_fail("%s", error.message);
    controller->grid.has_fills = terminal_has_fills() && controller->grid.is_utf8;
    update_to_terminal(controller);
    if (controller->options->first_message)
        view_inform(controller->view, "%s", controller->options->first_message);

    bool has_started = run_commands(controller, 0, &error);
    if (has_started)
        run_main_loop(controller);

    int signal_number = terminal_close();
    if (!has_started)
        return command_misuse("%s", error.message);
    return signal_number == SIGTERM || signal_number == SIGHUP ? EXIT_FAILED : EXIT_OK;
}

/* Why no host can give events, or NULL. A user who asked for counters does not need events. */
static const char *why_no_events(const struct controller *controller)
{
    struct feed *feed = controller->loader.feed;

    if (controller->options->sources.metrics.count || controller->saved)
        return NULL;
    for (size_t i = 0; i < feed_host_count(feed); i++) {
        const struct feed_host *host = feed_host(feed, i);
        if (!host->live || (host->state != HOST_NO_AGENT && host->state != HOST_DENIED))
            return NULL;
    }
    return feed_host(feed, 0)->problem.message;
}

static int run_with_feed(struct controller *controller)
{
    const struct dashboard_options *options = controller->options;
    const struct chosen_run *chosen = options->chosen;
    enum feed_failure failure;
    struct error error;
    int status;

    if (!controller_open(controller, chosen ? &chosen->found : NULL, chosen ? chosen->run : NULL,
                         &failure, &error))
        return (failure == FEED_MISUSED ? command_misuse : command_fail)("%s", error.message);
    if (why_no_events(controller))
        status = command_fail("%s", why_no_events(controller));
    else if (options->columns)
        status = print_screenshot(controller, controller_interval(controller));
    else
        status = show_on_terminal(controller);
    controller_close(controller);
    return status;
}

/* The command line overrides a saved view. */
static bool apply_saved_view(struct controller *controller, struct error *error)
{
    const struct feed_options *sources = &controller->options->sources;
    struct view_state *view = controller->view;

    controller->saved = view_load_settings(view, controller->options->view_file, error);
    if (!controller->saved)
        return false;
    for (size_t i = 0; i < sources->metrics.count; i++)
        view_command_run(view, "chart", sources->metrics.items[i], error);
    return !sources->filter || view_command_run(view, "server", sources->filter, error);
}

int dashboard_run(const struct dashboard_options *options)
{
    struct controller controller = {.options = options, .is_screenshot = options->columns > 0};
    struct error error;
    int status;

    setlocale(LC_CTYPE, "");
    controller.grid.is_utf8 = !strcmp(nl_langinfo(CODESET), "UTF-8");
    controller.view = view_state_new(options->sources.metrics, options->sources.filter);
    if (options->view_file && !apply_saved_view(&controller, &error))
        status = command_fail("%s", error.message);
    else
        status = run_with_feed(&controller);
    view_state_free(controller.view);
    config_free(controller.saved);
    grid_free(&controller.grid);
    return status;
}
