#include "client/report/report.h"

#include "client/reading/reading.h"
#include "client/report/print.h"

enum {
    TEXT_TOP = 10
};

static bool take(void *run, const struct feed_item *item)
{
    if (item)
        run_add(run, item);
    return true;
}

/* NULL if there is nothing to print. A run is worth printing even if part of its sources failed. */
static struct profiled_run *read_run(struct feed_options sources, int *status)
{
    sources.metrics = usage_metrics;
    sources.metrics_optional = true;
    sources.recent = true;
    sources.until_now = !sources.finish;
    struct feed *feed = command_open_feed(&sources, status);

    if (!feed)
        return NULL;
    struct profiled_run *run = run_new(feed_host_count(feed));
    int read = command_read_feed(feed, take, run);
    for (size_t i = 0; i < feed_host_count(feed); i++) {
        run_name_host(run, i, feed_host(feed, i)->name);
        /* Spans that reach beyond the window have lost their children there. */
        if (sources.start || sources.finish)
            run->hosts[i].range = feed_window(feed);
    }
    feed_close(feed);
    if (read != EXIT_OK)
        *status = read;
    if (run->store->count == 0 && read != EXIT_OK) {
        run_free(run);
        return NULL;
    }
    if (run->store->count == 0)
        command_warn("there are no spans in %s%s",
                     sources.archives.count ? sources.archives.items[0] : "the agent's history",
                     sources.filter || sources.start || sources.finish ? " that match the options"
                                                                       : "");
    run_finish(run);
    return run;
}

static void print(const struct report_options *options, const struct profiled_run *run,
                  const struct comparison *comparison)
{
    struct buffer out = {0};
    size_t top = options->top;
    bool has_text = options->format == REPORT_TEXT && run->store->count > 0;

    if (options->format == REPORT_JSON)
        report_as_json(&out, run, comparison, top ? top : SIZE_MAX);
    else if (options->format == REPORT_FOLDED)
        report_as_folded(&out, run);
    else if (has_text)
        report_as_text(&out, run, comparison, top ? top : TEXT_TOP);
    if (out.length > 0)
        fwrite(out.data, 1, out.length, stdout);
    out.length = 0;
    if (!has_text && options->format != REPORT_JSON && report_add_loss(&out, run))
        command_warn("%s", buffer_string(&out));
    buffer_free(&out);
}

int report_run(const struct report_options *options)
{
    struct feed_options earlier = {.archives = options->earlier, .filter = options->sources.filter};
    int status = EXIT_OK;
    struct profiled_run *before = earlier.archives.count ? read_run(earlier, &status) : NULL;
    struct profiled_run *now =
        before || !earlier.archives.count ? read_run(options->sources, &status) : NULL;

    if (now && before) {
        struct comparison comparison = compare_runs(before, now);
        print(options, now, &comparison);
        comparison_free(&comparison);
    } else if (now) {
        print(options, now, NULL);
    }
    run_free(before);
    run_free(now);
    return status;
}
