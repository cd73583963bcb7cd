#include "client/report/report.h"

#include "client/reading/reading.h"
#include "client/report/print.h"

enum {
    TEXT_TOP = 10
};

static bool take(void *profile, const struct feed_item *item)
{
    if (item)
        profile_add(profile, item);
    return true;
}

/* A profile is still worth printing if `status` says that part of its sources failed. */
static bool read_profile(struct profile *profile, struct feed_options sources, int *status)
{
    sources.metrics = usage_metrics;
    sources.metrics_optional = true;
    sources.recent = true;
    sources.until_now = !sources.finish;
    struct feed *feed = command_open_feed(&sources, status);

    if (!feed)
        return false;
    for (size_t i = 0; i < feed_host_count(feed); i++)
        profile_add_host(profile, feed_host(feed, i)->name);
    int read = command_read_feed(feed, take, profile);
    feed_close(feed);
    profile_finish(profile);
    if (read != EXIT_OK)
        *status = read;
    else if (profile->job.spans.count == 0)
        command_warn("there are no spans in %s%s",
                     sources.archives.count ? sources.archives.items[0] : "the agent's history",
                     sources.filter || sources.start || sources.finish ? " that match the options"
                                                                       : "");
    return read == EXIT_OK || profile->job.spans.count > 0;
}

static void print(const struct report_options *options, const struct profile *profile,
                  const struct comparison *comparison)
{
    struct buffer out = {0};
    size_t top = options->top;
    bool has_text = options->format == REPORT_TEXT && profile->job.spans.count > 0;

    if (options->format == REPORT_JSON)
        report_as_json(&out, profile, comparison, top ? top : SIZE_MAX);
    else if (options->format == REPORT_FOLDED)
        report_as_folded(&out, profile);
    else if (has_text)
        report_as_text(&out, profile, comparison, top ? top : TEXT_TOP);
    if (out.length > 0)
        fwrite(out.data, 1, out.length, stdout);
    out.length = 0;
    if (!has_text && options->format != REPORT_JSON && report_add_loss(&out, profile))
        command_warn("%s", buffer_string(&out));
    buffer_free(&out);
}

int report_run(const struct report_options *options)
{
    struct feed_options earlier = {.archives = options->earlier, .filter = options->sources.filter};
    struct profile now = {0}, before = {0};
    int status = EXIT_OK;

    if (earlier.archives.count == 0) {
        if (read_profile(&now, options->sources, &status))
            print(options, &now, NULL);
    } else if (read_profile(&before, earlier, &status) &&
               read_profile(&now, options->sources, &status)) {
        struct comparison comparison = compare_profiles(&before, &now);
        print(options, &now, &comparison);
        comparison_free(&comparison);
    }
    profile_free(&before);
    profile_free(&now);
    return status;
}
