/* pmweave sync: how the hosts' clocks are corrected, and how well. */
#include "client/cmd/command.h"
#include "client/reading/reading.h"

#include "client/sync/print.h"
#include "client/sync/status.h"

#include <stdio.h>

/* Long enough for probes through pmcd to find a rate. */
#define WATCHING_TIME "2s"

/* Unlike other subcommands, this one has something to say without events or without an agent. */
static int read_feed(struct feed *feed, struct sync_status *clocks)
{
    struct feed_item item;
    int status = EXIT_OK;

    while (feed_next(feed, &item, WAIT_FOREVER) == FEED_ITEM) {
        if (item.type == FEED_NOTICE && item.notice->kind == NOTICE_DAMAGE)
            status = command_fail("%s", item.notice->message);
        sync_status_add(clocks, &item);
    }
    for (size_t i = 0; i < feed_host_count(feed); i++) {
        const struct feed_host *host = feed_host(feed, i);

        if (host->live && host->delivered == TIME_MIN)
            status = command_fail("%s", host->problem.message);
    }
    return status;
}

static int run(const struct invocation *invocation)
{
    static const char *const metrics[] = {"weave.clock"};
    struct feed_options options = invocation->sources;
    struct buffer out = {0};
    int status;

    options.metrics = (struct string_list){metrics, COUNT_OF(metrics)};
    options.metrics_optional = true;
    options.probes = true;
    if (options.archives.count == 0) {
        options.recent = true;
        options.interval = SECOND / 4;
        options.finish = options.finish ? options.finish : WATCHING_TIME;
    }
    struct feed *feed = command_open_feed(&options, &status);

    if (!feed)
        return status;
    struct sync_status *clocks = sync_status_new(feed);

    status = read_feed(feed, clocks);

    struct sync_rows result = sync_status_finish(clocks);

    if (option_given(invocation, "json"))
        sync_rows_format_json(&result, &out);
    else
        sync_rows_format_text(&result, &out);
    fwrite(out.data, 1, out.length, stdout);
    buffer_free(&out);
    sync_status_free(clocks);
    feed_close(feed);
    return status;
}

static const struct command sync_command = {
    .name = "sync",
    .summary = "show how the hosts' clocks are corrected, and how well",
    .usage = "[-h HOST]... [-T TIME] [-x FILTER] [--json]\n"
             "-a ARCHIVE... [-S TIME] [-T TIME] [-x FILTER] [--json]",
    .description = "Prints each host's clock, and each link between two clocks: its offset and\n"
                   "rate by convex hull and by regression, and how many messages arrived before\n"
                   "they were sent. Live hosts are watched for two seconds, or until -T.",
    .takes = TAKES_SOURCES & ~TAKES_INTERVAL,
    .options =
        (const struct command_option[]){{"json", 0, NULL, "print one JSON object a line"}, {0}},
    .run = run,
};
COMMAND_REGISTER(sync_command);
