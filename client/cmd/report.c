#include "client/cmd/command.h"
#include "client/report/locks.h"
#include "client/report/report.h"
#include "metrics/util/format.h"
#include "metrics/util/number.h"

/* A bare number might be either. */
static bool parse_limit(const char *text, struct slowdown_limit *limit)
{
    struct text rest = text_of(text);
    struct number number;

    *limit = (struct slowdown_limit){.is_set = true};
    if (!number_parse(&rest, &number) || number.value < 0 ||
        (rest.length == 0 && number.value != 0))
        return false;
    if (!text_equal(rest, TEXT("%")))
        return parse_duration(text, &limit->length);
    limit->share = (double)number.value / 100;
    return true;
}

static int run(const struct invocation *invocation)
{
    const char *count = option_value(invocation, "top");
    bool folded = option_given(invocation, "folded"), diff = option_given(invocation, "diff");
    bool json = option_given(invocation, "json");
    const char *slowdown = option_value(invocation, "fail-if-slower");
    struct slowdown_limit limit = {0};
    char *end = "";
    long top = count ? strtol(count, &end, 10) : 0;

    if (count && (top < 1 || *end))
        return command_misuse("--top takes a number above 0, not '%s'", count);
    if (slowdown && !parse_limit(slowdown, &limit))
        return command_misuse(
            "--fail-if-slower takes a share such as 20%% or a time such as 5s, not '%s'", slowdown);
    if (slowdown && !diff)
        return command_misuse("--fail-if-slower needs --diff, to say than what");
    if (folded && (diff || json))
        return command_misuse("--folded goes with neither --diff nor --json");
    if (!option_given(invocation, "locks"))
        return report_run(&(struct report_options){
            .sources = invocation->sources,
            .chosen = invocation->chosen.run ? &invocation->chosen : NULL,
            .given = &invocation->all_sources,
            .limit = limit,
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
    {"diff", 0, "ARCHIVE", "rank what differs from the earlier runs here; repeatable"},
    {"fail-if-slower", 0, "LIMIT", "with --diff: status 3 if slower by more than 20%, 5s..."},
    {"folded", 0, NULL, "print folded stacks, for a flame graph"},
    {"json", 0, NULL, "print one JSON object"},
    {"locks", 0, NULL, "report on locks instead; see pmweave-locks(7)"},
    {"top", 'n', "N", "show N entries of each list [text: 10, JSON: all]"},
    {0},
};

static const struct command report_command = {
    .name = "report",
    .summary = "say why a run took as long as it did",
    .usage = "[sources] [--json | --folded] [--top N]\n"
             "[sources] --diff ARCHIVE [--fail-if-slower LIMIT] [--json] [--top N]\n"
             "[sources] --locks [--json]",
    .description =
        "Names the causes of a run's length, and what failed it. Tables follow: the critical\n"
        "path, and time by source line, command and function. A live host gives its\n"
        "recent history.",
    .takes = TAKES_SOURCES | TAKES_RUN | TAKES_MEMORY,
    .options = options,
    .run = run,
};

COMMAND_REGISTER(report_command);
