#include "client/cmd/command.h"
#include "client/report/locks.h"
#include "client/report/report.h"

static int run(const struct invocation *invocation)
{
    const char *count = option_value(invocation, "top");
    bool folded = option_given(invocation, "folded"), diff = option_given(invocation, "diff");
    bool json = option_given(invocation, "json");
    char *end = "";
    long top = count ? strtol(count, &end, 10) : 0;

    if (count && (top < 1 || *end))
        return command_misuse("--top takes a number above 0, not '%s'", count);
    if (folded && (diff || json))
        return command_misuse("--folded goes with neither --diff nor --json");
    if (!option_given(invocation, "locks"))
        return report_run(&(struct report_options){
            .sources = invocation->sources,
            .earlier = option_values(invocation, "diff"),
            .format = folded ? REPORT_FOLDED
                      : json ? REPORT_JSON
                             : REPORT_TEXT,
            .top = (size_t)top,
        });
    if (folded || diff)
        return command_misuse("--locks goes with neither --diff nor --folded");
    return report_locks(&invocation->sources, json);
}

static const struct command_option options[] = {
    {"diff", 0, "ARCHIVE", "rank what has changed since this earlier run; repeatable"},
    {"folded", 0, NULL, "print folded stacks, for a flame graph"},
    {"json", 0, NULL, "print one JSON object"},
    {"locks", 0, NULL, "report on the Distributed Lock Manager's locks instead"},
    {"top", 'n', "N", "show N entries of each list [text: 10, JSON: all]"},
    {0},
};

static const struct command report_command = {
    .name = "report",
    .summary = "say where the time went",
    .usage = "[sources] [--json | --folded] [--diff ARCHIVE] [--top N]\n[sources] --locks [--json]",
    .description = "Shows the critical path, time by source line, command and function, what the\n"
                   "host was doing meanwhile, and failures. A live host gives its recent history.",
    .takes = TAKES_SOURCES | TAKES_RUN,
    .options = options,
    .run = run,
};

COMMAND_REGISTER(report_command);
