/* pmweave dump: prints events and samples, one a line. */
#include "client/cmd/command.h"

#include "client/base/files.h"
#include "client/dump/line.h"
#include "client/reading/reading.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <time.h>

enum {
    OUTPUT_SIZE = 64 * 1024
};

struct dump {
    struct feed *feed;
    struct line_format format;
    struct buffer output;
    int failure; /* an errno */
};

static bool flush(struct dump *dump)
{
    if (!dump->failure && !descriptor_write(STDOUT_FILENO, buffer_text(&dump->output)))
        dump->failure = errno;
    dump->output.length = 0;
    return !dump->failure;
}

/* So that `pmweave dump | head` ends on a quiet host too. */
static bool has_reader(struct dump *dump)
{
    struct pollfd output = {STDOUT_FILENO, 0, 0};

    return !feed_is_live(dump->feed) || poll(&output, 1, 0) <= 0 || !(output.revents & POLLERR);
}

static bool print_item(void *context, const struct feed_item *item)
{
    struct dump *dump = context;

    if (!item)
        return flush(dump) && has_reader(dump);
    struct text host = text_of(feed_host(dump->feed, item->host)->name);
    if (item->type == FEED_EVENT)
        line_add_event(&dump->format, &dump->output, host, item->event);
    else if (item->type == FEED_SAMPLE)
        line_add_sample(&dump->format, &dump->output, host, item->sample);
    return dump->output.length < OUTPUT_SIZE || flush(dump);
}

static int run(const struct invocation *invocation)
{
    struct feed_options options = invocation->sources;
    struct dump dump = {.format.json = option_given(invocation, "json")};
    int status;

    options.metrics = invocation->operands;
    options.raw = option_given(invocation, "raw");
    options.recent = options.until_now = option_given(invocation, "recent");
    options.no_events = option_given(invocation, "no-events");
    options.sorted = !option_given(invocation, "unsorted");
    if (options.recent && options.archives.count > 0)
        return command_misuse("--recent is for live hosts, not archives");
    if (options.no_events && options.metrics.count == 0)
        return command_misuse("--no-events leaves nothing to print: name a metric");
    if (!(dump.feed = command_open_feed(&options, &status)))
        return status;
    tzset();
    dump.format.marks_unbounded = feed_host_count(dump.feed) > 1 && !options.raw;
    status = command_read_feed(dump.feed, print_item, &dump);
    flush(&dump);
    feed_close(dump.feed);
    buffer_free(&dump.output);
    buffer_free(&dump.format.scratch);
    /* libpcp ignores SIGPIPE, by which a reader that has had enough expects us to end. */
    if (dump.failure == EPIPE) {
        signal(SIGPIPE, SIG_DFL);
        raise(SIGPIPE);
    }
    if (dump.failure)
        return command_fail("cannot write to standard output: %s", strerror(dump.failure));
    return status;
}

static const struct command dump_command = {
    .name = "dump",
    .summary = "print events and samples as text or JSON",
    .usage = "[OPTION]... [METRIC]...",
    .description =
        "Prints the events of live hosts or archives, and samples of each METRIC, one a\n"
        "line and in order of corrected time. Live hosts, by default the local one, are\n"
        "followed until -T or Ctrl-C. A METRIC is NAME, NAME[INSTANCE,...] or\n"
        "NAME=EXPRESSION; counters are printed as rates.",
    .takes = TAKES_SOURCES | TAKES_RUN,
    .options =
        (const struct command_option[]){
            {"json", 0, NULL, "print one JSON object a line"},
            {"raw", 0, NULL, "give each host's own wall-clock times, uncorrected"},
            {"recent", 0, NULL, "print the agents' history, then exit"},
            {"no-events", 0, NULL, "print samples only"},
            {"unsorted", 0, NULL, "print at once, in the order in which events finished"},
            {0},
        },
    .takes_operands = true,
    .run = run,
};
COMMAND_REGISTER(dump_command);
