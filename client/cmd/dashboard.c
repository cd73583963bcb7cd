/* pmweave with no subcommand. */
#include "client/cmd/command.h"

#include "client/dashboard/dashboard.h"

#include <stdlib.h>

enum {
    SCREENSHOT_SIDE_MAX = 2000,
};

static bool parse_screen_size(const char *text, struct dashboard_options *options)
{
    char *end;
    long columns = strtol(text, &end, 10), rows = *end == 'x' ? strtol(end + 1, &end, 10) : 0;

    options->columns = columns;
    options->rows = rows;
    return !*end && columns > 0 && rows > 0 && columns <= SCREENSHOT_SIDE_MAX &&
           rows <= SCREENSHOT_SIDE_MAX;
}

static int run(const struct invocation *invocation)
{
    const char *screenshot = option_value(invocation, "screenshot");
    struct dashboard_options options = {
        .sources = invocation->all_sources,
        .chosen = invocation->chosen.run ? &invocation->chosen : NULL,
        .view_file = option_value(invocation, "view"),
        .commands = option_values(invocation, "command"),
        .memory_limit = invocation->memory,
    };

    options.sources.metrics = invocation->operands;
    if (screenshot && !parse_screen_size(screenshot, &options))
        return command_misuse("--screenshot needs COLSxROWS, such as 120x40, each up to %d",
                              SCREENSHOT_SIDE_MAX);
    return dashboard_run(&options);
}

static const struct command_option options[] = {
    {"view", 0, "FILE", "start from a view saved with :save"},
    {"command", 'c', "COMMAND", "run a dashboard command; may be repeated"},
    {"screenshot", 0, "COLSxROWS", "print one frame as text, and exit"},
    {0},
};

static const struct command dashboard = {
    .summary = "the dashboard: counters and spans on one time axis",
    .usage = "[OPTION]... [METRIC]...",
    .description =
        "Weave shows where the time went, with counters and traces on one time axis.\n"
        "\n"
        "Start here:\n"
        "  pmweave demo                     watch a job on three hosts; q quits\n"
        "  pmweave record -o run ./job.sh   trace a script of your own, unedited\n"
        "  pmweave report -a run            say where its time went\n"
        "  pmweave -a run                   explore it on the dashboard; ? lists the keys\n"
        "\n"
        "Without a subcommand, pmweave opens the dashboard, by default on the local host.\n"
        "Any METRIC that you name is charted in place of the usual charts.",
    .takes = TAKES_SOURCES | TAKES_RUN | TAKES_MEMORY,
    .options = options,
    .takes_operands = true,
    .run = run,
};

COMMAND_REGISTER(dashboard);
