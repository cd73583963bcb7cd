/* pmweave runs: one line for each run. */
#include "client/cmd/command.h"

#include "client/runs/print.h"
#include "metrics/filter/filter.h"

#include <stdio.h>

static void print(const struct found_runs *found, struct filter *filter, bool as_json)
{
    struct run_columns columns = as_json ? (struct run_columns){0} : run_columns_of(found);
    struct time_cache times = {0};
    struct buffer out = {0};
    size_t shown = 0;

    for (size_t i = 0; i < found->list.runs.count && !ferror(stdout); i++) {
        const struct run_summary *run = found->list.runs.items[i];
        if (!filter_passes(filter, &run->root, text_of(found->sources.items[run->source].host)))
            continue;
        out.length = 0;
        if (shown++ == 0 && !as_json)
            run_add_heading(&out, &columns);
        if (as_json)
            run_add_json(&out, &times, found, run);
        else
            run_add_row(&out, &columns, found, run);
        fwrite(out.data, 1, out.length, stdout);
    }
    fflush(stdout);
    if (shown == 0)
        command_warn("there are no runs%s", filter ? " that pass the filter" : "");
    buffer_free(&out);
}

static int run(const struct invocation *invocation)
{
    const struct feed_options *sources = &invocation->sources;
    struct error checked_before;
    struct filter *filter =
        sources->filter ? filter_compile(sources->filter, &checked_before) : NULL;
    struct found_runs found = {0};
    int status = runs_find(sources, &found);

    tzset();
    if (status == EXIT_OK || (status == EXIT_FAILED && found.list.runs.count > 0))
        print(&found, filter, option_given(invocation, "json"));
    if (*found.damage.message)
        status = command_fail("%s", found.damage.message);
    if (loss_total_is_any(&found.list.lost))
        command_warn("events were lost, so runs may be missing or incomplete");
    found_runs_free(&found);
    filter_free(filter);
    return status;
}

static const struct command runs_command = {
    .name = "runs",
    .summary = "list the runs, each against the usual",
    .usage = "[sources] [--json]",
    .description =
        "Prints one line for each trace, oldest first: its id, length and status, and how\n"
        "it compares with the median of its name. -x tests each run's outermost span.\n"
        "Other subcommands take one of these runs with --run.",
    .takes = TAKES_SOURCES & ~TAKES_INTERVAL,
    .options =
        (const struct command_option[]){
            {"json", 0, NULL, "print one JSON object a line"},
            {0},
        },
    .run = run,
};
COMMAND_REGISTER(runs_command);
