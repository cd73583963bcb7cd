#include "client/dashboard/dashboard.h"

#include "client/reading/reading.h"
#include "client/dashboard/state/commands.h"
#include "client/dashboard/draw/draw.h"
#include "client/dashboard/input/keys.h"
#include "client/dashboard/state/saved.h"
#include "client/dashboard/session.h"
#include "client/dashboard/terminal/terminal.h"

#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>

#define DEFAULT_MEMORY_LIMIT (1024 * MEBIBYTE)
#define DEFAULT_INTERVAL (250 * MILLISECOND)
#define SCREENSHOT_WAIT (5 * SECOND)

enum {
    KEYS_PER_FRAME = 64,
};

static void finish_work(struct session *session, int columns, int rows)
{
    do {
        view_update(session->view, columns, rows, session_clock());
        session_work(session);
    } while (session->is_busy);
    view_update(session->view, columns, rows, session_clock());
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
        if (host->state != HOST_LOST &&
            (host->delivered < feed_range(feed).start + interval ||
             (model->hosts[i].sample_rounds < 2 && !session->has_failed)))
            return false;
    }
    return true;
}

static void gather(struct session *session, int64_t interval)
{
    struct pollfd feed = {.fd = feed_descriptor(session->loader.feed), .events = POLLIN};

    for (;;) {
        view_update(session->view, session->options->columns, session->options->rows,
                    session_clock());
        session_grant_wishes(session);
        session_work(session);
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

    view_update(session->view, session->options->columns, session->options->rows, session_clock());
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
    view_update(session->view, width, height, session_clock());
}

/* What live hosts have sent is no part of a key's answer, and can wait until that is drawn. */
static void work_for_key(struct session *session)
{
    session->is_frozen = session->view->model->is_live;
    session_work(session);
    session->is_frozen = false;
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
        session_grant_wishes(session);
        /* A key that was typed ahead should meet the effect of this one, unless that takes long. */
        if (view->model->next_layout)
            work_for_key(session);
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

    for (;;) {
        bool has_keys = read_keys(session);
        if (view->wants & WANTS_QUIT)
            return;
        if (!has_keys)
            has_news |= session_work(session);
        else if (view->model->store->count < 16 * CHUNK_RECORDS)
            work_for_key(session);
        if (has_keys || session_clock() >= drawn + pause_between_frames(session, has_news)) {
            update_to_terminal(session);
            draw_frame(view, &session->grid);
            terminal_show(&session->grid);
            session_grant_wishes(session);
            drawn = session_clock();
            has_news = false;
            continue;
        }

        int64_t left = drawn + pause_between_frames(session, has_news) - session_clock();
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

    sources.metrics = session_metrics(session->view);
    sources.filter = *session->view->server_filter ? session->view->server_filter : NULL;
    sources.interval = sources.interval ? sources.interval : DEFAULT_INTERVAL;
    sources.recent = sources.archives.count == 0;
    sources.early_spans = true;
    sources.yields = true;

    struct feed *feed = command_open_feed(&sources, &status);
    free((void *)sources.metrics.items);
    if (!feed)
        return status;
    loader_start(&session->loader, feed,
                 options->memory_limit ? options->memory_limit : DEFAULT_MEMORY_LIMIT);
    session->loader.notify = session_take_notice;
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
