#include "client/view/dashboard.h"

#include "client/cmd/command.h"
#include "client/view/commands.h"
#include "client/view/draw.h"
#include "client/view/keys.h"
#include "client/view/loader.h"
#include "client/view/saved.h"
#include "client/view/terminal.h"

#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>

#define DEFAULT_MEMORY_LIMIT (1024 * MEBIBYTE)
#define DEFAULT_INTERVAL (250 * MILLISECOND)
/* The longest that work goes on before keys are looked at again. */
#define WORK_SLICE (8 * MILLISECOND)
#define SCREENSHOT_WAIT (5 * SECOND)

enum {
    PUMP_STEP = 1024,
    KEYS_PER_FRAME = 64,
};

struct session {
    const struct dashboard_options *options;
    struct config *saved;
    struct view *view;
    struct loader loader;
    struct grid grid;
    bool is_settled; /* the feed had no more to give */
    bool is_busy;    /* there is more work to do at once */
    bool is_frozen;  /* nothing more is taken from the feed */
    bool has_failed; /* a screenshot lacks something that was asked for */
    int64_t tidy_due;
};

static int64_t monotonic_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* The usual charts are left out quietly where a host lacks their metrics. */
static void take_notice(void *context, const struct notice *notice)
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

/* The view's metrics with each sum replaced by its parts. The caller frees `items`. */
static struct string_list plain_metrics(const struct view *view)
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
    struct string_list metrics = plain_metrics(session->view);
    bool is_granted = loader_set_metrics(&session->loader, metrics, error);

    free((void *)metrics.items);
    return is_granted;
}

static void grant_wishes(struct session *session)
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

/* Does a slice of whatever there is to do, and returns whether there was anything. */
static bool work(struct session *session)
{
    struct model *model = session->loader.model;
    int64_t start = monotonic_now();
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
    } while (is_busy && monotonic_now() - start < WORK_SLICE);
    session->is_busy = is_busy;
    return has_worked;
}

static void finish_work(struct session *session, int columns, int rows)
{
    do {
        view_update(session->view, columns, rows, monotonic_now());
        work(session);
    } while (session->is_busy);
    view_update(session->view, columns, rows, monotonic_now());
}

/* Rates need two samples. */
static bool has_enough_for_screenshot(const struct session *session, int64_t interval)
{
    const struct model *model = session->loader.model;
    struct feed *feed = session->loader.feed;

    if (!model->is_live || feed_window(feed).end != TIME_MAX)
        return session->loader.has_ended || !(model->is_live || model->is_loading);
    if (feed_now(feed) - feed_range(feed).start > 2 * interval + SCREENSHOT_WAIT)
        return true;
    for (size_t i = 0; i < model->host_count; i++) {
        const struct feed_host *host = model->hosts[i].feed;
        if (host->state != HOST_LOST && host->delivered < feed_range(feed).start + 2 * interval)
            return false;
    }
    return true;
}

static void gather(struct session *session, int64_t interval)
{
    struct pollfd feed = {.fd = feed_descriptor(session->loader.feed), .events = POLLIN};

    for (;;) {
        view_update(session->view, session->options->columns, session->options->rows,
                    monotonic_now());
        grant_wishes(session);
        work(session);
        if (has_enough_for_screenshot(session, interval))
            break;
        if (!session->is_busy)
            poll(&feed, 1, 100);
    }
    session->tidy_due = 0;
    session->is_frozen = true;
    finish_work(session, session->options->columns, session->options->rows);
    session->is_frozen = false;
}

/* For a screenshot, each meets the full effect of those before it. */
static bool run_commands(struct session *session, int64_t interval, struct error *error)
{
    struct string_list commands = session->options->commands;

    if (session->saved && !saved_apply_position(session->saved, session->view, error))
        return false;
    for (size_t i = 0; i <= commands.count; i++) {
        if (session->options->columns)
            gather(session, interval);
        view_refresh(session->view);
        if (i < commands.count && !command_run_line(session->view, commands.items[i], error))
            return error_set(error, "--command '%s': %s", commands.items[i], error->message);
    }
    return true;
}

static int print_screenshot(struct session *session, int64_t interval)
{
    const struct model *model = session->loader.model;
    struct buffer text = {0};
    struct error error;

    view_update(session->view, session->options->columns, session->options->rows, monotonic_now());
    session->view->is_fitted = true;
    gather(session, interval);
    if (!run_commands(session, interval, &error))
        return command_misuse("%s", error.message);
    draw_frame(session->view, &session->grid);
    grid_to_text(&session->grid, &text);
    fwrite(text.data, 1, text.length, stdout);
    buffer_free(&text);
    for (size_t i = 0; i < model->host_count; i++) {
        const struct feed_host *host = model->hosts[i].feed;
        if (host_is_troubled(host->state) && host->state != HOST_DAMAGED && *host->problem.message)
            command_warn("%s", host->problem.message);
    }
    return session->has_failed ? EXIT_FAILED : EXIT_OK;
}

static void update_to_terminal(struct session *session)
{
    int width, height;

    terminal_size(&width, &height);
    view_update(session->view, width, height, monotonic_now());
}

/* Returns whether anything came. */
static bool read_keys(struct session *session)
{
    struct view *view = session->view;
    struct input input;
    int count = 0;

    for (; count < KEYS_PER_FRAME && !(view->wants & WANTS_QUIT); count++) {
        enum terminal_news news = terminal_read(&input);
        if (news == TERMINAL_QUIET)
            break;
        update_to_terminal(session);
        if (news == TERMINAL_END)
            view->wants |= WANTS_QUIT;
        if (news != TERMINAL_INPUT)
            continue;
        keys_handle(view, &input);
        grant_wishes(session);
        /* A key that was typed ahead should meet the effect of this one, unless that takes long. */
        if (view->model->next_layout)
            work(session);
    }
    return count > 0;
}

/* With no key pressed, frames follow the data, and the clock while something moves with it. */
static int64_t pause_between_frames(const struct session *session, bool has_news)
{
    if (session->view->motion == MOTION_REPLAYING)
        return 40 * MILLISECOND;
    return has_news ? 100 * MILLISECOND : SECOND;
}

static void converse(struct session *session)
{
    struct view *view = session->view;
    int64_t drawn = 0;
    bool has_news = false;

    while (!(view->wants & WANTS_QUIT)) {
        bool has_keys = read_keys(session);
        if (!has_keys || view->model->store->count < 16 * CHUNK_RECORDS)
            has_news |= work(session);
        else
            session->is_busy = true;
        if (has_keys || monotonic_now() >= drawn + pause_between_frames(session, has_news)) {
            update_to_terminal(session);
            draw_frame(view, &session->grid);
            terminal_show(&session->grid);
            grant_wishes(session);
            drawn = monotonic_now();
            has_news = false;
            continue;
        }

        int64_t left = drawn + pause_between_frames(session, has_news) - monotonic_now();
        /* What comes before the next frame is due can wait for it, and be taken in one go. */
        bool listens = !has_news || view->model->is_loading || !session->is_settled;
        terminal_wait(listens ? feed_descriptor(session->loader.feed) : -1,
                      session->is_busy ? 0 : max_i64(0, left));
    }
}

static int show_on_terminal(struct session *session)
{
    struct error error;

    if (!terminal_open(&error))
        return command_fail("%s", error.message);
    session->grid.has_fills = terminal_has_fills() && session->grid.is_utf8;
    update_to_terminal(session);
    if (session->options->greeting)
        view_say(session->view, "%s", session->options->greeting);

    bool has_started = run_commands(session, 0, &error);
    if (has_started)
        converse(session);

    int signal_number = terminal_close();
    if (!has_started)
        return command_misuse("%s", error.message);
    return signal_number == SIGTERM || signal_number == SIGHUP ? EXIT_FAILED : EXIT_OK;
}

/* A host that gives no events is still worth a dashboard to one who asked for its counters. */
static const char *why_useless(const struct session *session)
{
    struct feed *feed = session->loader.feed;

    if (session->options->sources.metrics.count || session->saved)
        return NULL;
    for (size_t i = 0; i < feed_host_count(feed); i++) {
        const struct feed_host *host = feed_host(feed, i);
        if (!host->live || (host->state != HOST_NO_AGENT && host->state != HOST_DENIED))
            return NULL;
    }
    return feed_host(feed, 0)->problem.message;
}

static int run_with_feed(struct session *session)
{
    const struct dashboard_options *options = session->options;
    struct feed_options sources = options->sources;
    int status = EXIT_FAILED;

    sources.metrics = plain_metrics(session->view);
    sources.filter = *session->view->server_filter ? session->view->server_filter : NULL;
    sources.interval = sources.interval ? sources.interval : DEFAULT_INTERVAL;
    sources.recent = sources.archives.count == 0;
    sources.early_spans = true;

    struct feed *feed = command_open_feed(&sources, &status);
    free((void *)sources.metrics.items);
    if (!feed)
        return status;
    loader_start(&session->loader, feed,
                 options->memory_limit ? options->memory_limit : DEFAULT_MEMORY_LIMIT);
    session->loader.notify = take_notice;
    session->loader.context = session;
    view_attach(session->view, session->loader.model);
    if (why_useless(session))
        status = command_fail("%s", why_useless(session));
    else if (options->columns)
        status = print_screenshot(session, sources.interval);
    else
        status = show_on_terminal(session);
    model_free(session->loader.model);
    feed_close(feed);
    return status;
}

/* What the command line says counts for more than a saved view. */
static bool apply_saved_view(struct session *session, struct error *error)
{
    const struct feed_options *sources = &session->options->sources;
    struct view *view = session->view;

    session->saved = saved_read(session->options->view_file, error);
    if (!session->saved || !saved_apply_settings(session->saved, view, error))
        return false;
    for (size_t i = 0; i < sources->metrics.count; i++)
        command_run(view, "chart", sources->metrics.items[i], error);
    return !sources->filter || command_run(view, "server", sources->filter, error);
}

int dashboard_run(const struct dashboard_options *options)
{
    struct session session = {.options = options};
    struct error error;
    int status;

    setlocale(LC_CTYPE, "");
    session.grid.is_utf8 = !strcmp(nl_langinfo(CODESET), "UTF-8");
    session.view = view_new(options->sources.metrics, options->sources.filter);
    if (options->view_file && !apply_saved_view(&session, &error))
        status = command_fail("%s", error.message);
    else
        status = run_with_feed(&session);
    view_free(session.view);
    config_free(session.saved);
    grid_free(&session.grid);
    return status;
}
