#include "client/report/report.h"

#include "client/base/files.h"
#include "client/base/spill.h"
#include "client/reading/reading.h"
#include "client/report/conclusion.h"
#include "metrics/util/format.h"

#include <errno.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

enum {
    EARLIER_RUNS_MAX = 30,
    CONCLUDED_EVENTS_MAX = 2000000, /* one or two seconds, and 200 to 400 MB */
    CONCLUDED_CAUSES = 3,
    CONCLUDING_SECONDS_MAX = 20,
    WIDTH_MIN = 80,
};

struct run_reading {
    struct profiled_run *run;
    struct store *live_lines; /* files can be read again for the lines that matter; hosts cannot */
};

static bool take(void *context, const struct feed_item *item)
{
    struct run_reading *reading = context;
    MAY_SPILL();

    if (!item)
        return true;
    if (reading->live_lines && item->type == FEED_EVENT && is_log_line(&item->event->head))
        store_add(reading->live_lines, item->host, item->event);
    run_add(reading->run, item);
    return !store_is_full(reading->run->store);
}

static void read_log_lines(const struct run_reading *reading, struct feed *feed)
{
    const struct store *lines = reading->live_lines;
    struct feed_item item;
    struct event event;

    if (lines) {
        for (record_ref ref = lines->first; ref != lines->end; ref++) {
            store_event(lines, ref, &event);
            run_add_log_line(reading->run, store_origin(lines, ref)->host, &event);
        }
        return;
    }
    feed_read_window(feed, run_logged_range(reading->run, feed_window(feed)));
    for (enum feed_status status; (status = feed_next(feed, &item, SECOND)) != FEED_END;)
        if (status == FEED_ITEM && item.type == FEED_EVENT)
            run_add_log_line(reading->run, item.host, item.event);
}

static void name_hosts(struct profiled_run *run, const struct feed *feed, bool has_window)
{
    for (size_t i = 0; i < feed_host_count(feed); i++) {
        run_name_host(run, i, feed_host(feed, i)->name);
        /* Spans that reach beyond the window have lost their children there. */
        if (has_window)
            run->hosts[i].range = feed_window(feed);
    }
}

/* NULL if there is nothing to print. A run is worth printing even if part of its sources failed. */
static struct profiled_run *read_run(struct feed_options sources, bool with_logs, int *status)
{
    sources.metrics = usage_metrics;
    sources.metrics_optional = true;
    sources.recent = true;
    sources.until_now = !sources.finish;
    struct feed *feed = command_open_feed(&sources, status);

    if (!feed)
        return NULL;
    struct profiled_run *run = run_new(feed_host_count(feed));
    struct run_reading reading = {run, with_logs && feed_is_live(feed) ? store_new() : NULL};
    int read = command_read_feed(feed, take, &reading);

    name_hosts(run, feed, sources.start || sources.finish);
    if (store_is_full(run->store)) {
        *status = command_fail("there are more than %s events; choose fewer with -S, -T or -x",
                               format_count(STORE_RECORDS_MAX).text);
        feed_close(feed);
        store_free(reading.live_lines);
        run_free(run);
        return NULL;
    }
    if (!with_logs || !run->has_log_lines) {
        feed_close(feed);
        feed = NULL;
    }
    run_finish(run);
    if (feed && run->profile.causes.path.count > 0)
        read_log_lines(&reading, feed);
    feed_close(feed);
    store_free(reading.live_lines);
    if (read != EXIT_OK)
        *status = read;
    if (run->profile.tree.spans.count == 0 && read != EXIT_OK) {
        run_free(run);
        return NULL;
    }
    if (run->profile.tree.spans.count == 0)
        command_warn("there are no spans in %s%s",
                     sources.archives.count ? sources.archives.items[0] : "the agent's history",
                     sources.filter || sources.start || sources.finish ? " that match the options"
                                                                       : "");
    return run;
}

static size_t terminal_width(int descriptor)
{
    struct winsize size;

    return ioctl(descriptor, TIOCGWINSZ, &size) < 0 ? 0 : max_i64(size.ws_col, WIDTH_MIN);
}

static struct report_view view_of(const struct profiled_run *run, size_t top, int descriptor)
{
    return (struct report_view){.run = run,
                                .length = run->summary ? run->summary->root.head.duration : 0,
                                .usual = run->usual,
                                .top = top,
                                .width = terminal_width(descriptor)};
}

static void print(const struct report_options *options, const struct report_view *view)
{
    const struct profiled_run *run = view->run;
    bool has_text = options->format == REPORT_TEXT && run->profile.tree.spans.count > 0;
    struct buffer out = {0};
    MAY_SPILL();

    if (options->format == REPORT_JSON)
        report_as_json(&out, view);
    else if (options->format == REPORT_FOLDED)
        report_as_folded(&out, run);
    else if (has_text)
        report_as_text(&out, view);
    if (out.length > 0)
        fwrite(out.data, 1, out.length, stdout);
    fflush(stdout);
    out.length = 0;
    if (options->format != REPORT_JSON && !(has_text && run->summary) &&
        report_add_loss(&out, &run->lost))
        command_warn("%s", buffer_string(&out));
    buffer_free(&out);
}

static int report_alone(const struct report_options *options)
{
    const struct run_summary *chosen = options->chosen ? options->chosen->run : NULL;
    int status = EXIT_OK;
    struct profiled_run *run =
        read_run(options->sources, options->format != REPORT_FOLDED, &status);

    if (!run)
        return status;

    struct report_view view = view_of(run, options->top, STDOUT_FILENO);
    /* With a filter, the root may be another span than the run's. */
    if (chosen && chosen->peers > run_is_sound(chosen) && run->summary &&
        text_equal(run->summary->root.name, chosen->root.name))
        view.usual = chosen->usual;
    print(options, &view);
    run_free(run);
    return status;
}

static int64_t whole_length(const struct profiled_run *run)
{
    return run->range.end - run->range.start;
}

/* Reads the earlier runs one at a time. Without any, `sources` are read whole, as one. */
static void compare(struct comparison *comparison, const struct found_runs *earlier,
                    const struct feed_options *sources, const struct run_summary **runs,
                    size_t count, int *status)
{
    for (size_t i = 0; i < count + (count == 0); i++) {
        struct run_scope scope = {.sources = *sources};
        if (count)
            run_scope_init(&scope, earlier, runs[i], sources);

        struct profiled_run *run = read_run(scope.sources, false, status);
        if (run)
            comparison_add(comparison, run,
                           count ? runs[i]->root.head.duration : whole_length(run));
        run_free(run);
        run_scope_free(&scope);
    }
}

static int check_limit(const struct slowdown_limit *limit, const struct report_view *view)
{
    int64_t excess = view->length - view->usual;
    double allowed = limit->share * (double)view->usual + (double)limit->length;

    if (!limit->is_set || (double)excess <= allowed)
        return EXIT_OK;
    command_warn("the run is %s slower, and only %s is allowed", format_duration(excess).text,
                 format_duration((int64_t)allowed).text);
    return EXIT_SLOWER;
}

/* `run` is NULL to compare the whole of both. */
static int report_against(const struct report_options *options, const struct feed_options *sources,
                          const struct run_summary *run, const struct found_runs *earlier)
{
    struct feed_options theirs = {.archives = options->earlier, .filter = options->given->filter};
    const struct run_summary *runs[EARLIER_RUNS_MAX];
    size_t count = run ? run_list_find_peers(&earlier->list, run, runs, COUNT_OF(runs)) : 0;
    struct comparison comparison;
    int status = EXIT_OK;

    if (run && count == 0 && earlier->list.runs.count > 0)
        return command_fail("%s has no other run of %.*s to compare with",
                            options->earlier.items[0], TEXT_ARGS(run->root.name));

    struct profiled_run *now = read_run(*sources, true, &status);
    if (!now)
        return status;
    comparison_begin(&comparison, now);
    compare(&comparison, earlier, &theirs, runs, count, &status);
    if (comparison.runs.count > 0) {
        struct report_view view = view_of(now, options->top, STDOUT_FILENO);
        comparison_finish(&comparison);
        view.comparison = &comparison;
        view.usual = comparison.usual;
        view.length = run ? run->root.head.duration : whole_length(now);
        view.is_whole = !run;
        print(options, &view);
        status = status ?: check_limit(&options->limit, &view);
    }
    comparison_free(&comparison);
    run_free(now);
    return status;
}

/* No host has a second archive. The sources are in order of their hosts. */
static bool is_one_recording(const struct found_runs *found)
{
    for (size_t i = 1; i < found->sources.count; i++)
        if (!strcmp(found->sources.items[i].host, found->sources.items[i - 1].host))
            return false;
    return true;
}

/* Of several runs the last is meant; but two recordings of a server hold one for each request. */
static int report_unchosen(const struct report_options *options, const struct found_runs *earlier)
{
    struct found_runs own = {0};
    struct run_scope scope = {.sources = options->sources};
    int status = runs_find(&options->sources, &own);
    size_t count = own.list.runs.count;
    bool is_whole =
        count == 0 || (count > 1 && is_one_recording(&own) && is_one_recording(earlier) &&
                       !run_list_find(&earlier->list, ARRAY_LAST(own.list.runs)->root.head.trace));

    if (!is_whole && count > 1)
        run_scope_init_whole(&scope, &own, ARRAY_LAST(own.list.runs), options->sources);
    if (status == EXIT_OK || (status == EXIT_FAILED && count > 0))
        status = report_against(options, &scope.sources,
                                is_whole ? NULL : ARRAY_LAST(own.list.runs), earlier);
    run_scope_free(&scope);
    found_runs_free(&own);
    return status;
}

static int report_chosen(const struct report_options *options, const struct found_runs *earlier)
{
    const struct chosen_run *chosen = options->chosen;
    struct run_scope scope;

    run_scope_init_whole(&scope, &chosen->found, chosen->run, *options->given);

    int status = report_against(options, &scope.sources, chosen->run, earlier);
    run_scope_free(&scope);
    return status;
}

int report_run(const struct report_options *options)
{
    struct found_runs earlier = {0};

    if (options->earlier.count == 0)
        return report_alone(options);

    int status = runs_find(&(struct feed_options){.archives = options->earlier}, &earlier);
    if (status == EXIT_OK)
        status = (options->chosen ? report_chosen : report_unchosen)(options, &earlier);
    found_runs_free(&earlier);
    return status;
}

/* The recorder has told of any trouble already. */
static void conclude(const char *archive)
{
    enum feed_failure failure;
    struct error ignored;
    struct feed *feed =
        feed_open(&(struct feed_options){.archives = {&archive, 1}}, &failure, &ignored);
    struct buffer out = {0};
    struct feed_item item;

    if (!feed)
        return;

    struct profiled_run *run = run_new(feed_host_count(feed));
    for (enum feed_status status; (status = feed_next(feed, &item, SECOND)) != FEED_END;)
        if (status == FEED_ITEM)
            run_add(run, &item);
    name_hosts(run, feed, false);
    run_finish(run);
    if (run->summary) {
        struct report_view view = view_of(run, CONCLUDED_CAUSES, STDERR_FILENO);
        report_add_conclusion(&out, &view);
        descriptor_write(STDERR_FILENO, buffer_text(&out));
    }
}

/* In a process of its own, so that neither a lack of memory nor a stall can reach the caller. */
void report_conclude(const char *archive, uint64_t events)
{
    if (events > CONCLUDED_EVENTS_MAX) {
        command_warn("it has %s events; 'pmweave report -a %s' says where the time went",
                     format_count((double)events).text, archive);
        return;
    }

    pid_t child = fork();
    if (child == 0) {
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        signal(SIGALRM, SIG_DFL);
        alarm(CONCLUDING_SECONDS_MAX);
        conclude(archive);
        _exit(EXIT_OK);
    }
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
}
