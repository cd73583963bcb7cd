/* pmweave record: writes archives of a command, or of live hosts. */
#include "client/cmd/command.h"

#include "client/record/record.h"

#include <ctype.h>

static const char *first_given(const struct invocation *invocation, const char *const *names)
{
    while (*names && !option_given(invocation, *names))
        names++;
    return *names;
}

/* It goes into pmlogger's configuration. */
static bool is_metric_name(const char *name)
{
    for (const char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && *c != '_' && *c != '.')
            return false;
    return isalpha((unsigned char)*name);
}

static int run(const struct invocation *invocation)
{
    static const char *const for_commands[] = {"kernel", "log", "preload", NULL};
    static const char *const for_hosts[] = {"start", "finish", "recent", NULL};
    struct recording recording = {
        .output = option_value(invocation, "output"),
        .quiet = option_given(invocation, "quiet"),
        .replaces = option_given(invocation, "force"),
        .packed = option_given(invocation, "packed"),
        .sources = invocation->sources,
        .metrics = option_values(invocation, "metric"),
        .command = invocation->operands.items,
        .logs = option_values(invocation, "log"),
        .kernel_events = option_values(invocation, "kernel"),
        .preloads = option_values(invocation, "preload"),
    };
    bool has_hosts = recording.sources.hosts.count > 0;
    const char *misplaced = first_given(invocation, has_hosts ? for_commands : for_hosts);

    if (!recording.output || !*recording.output)
        return command_misuse("say where to write, with -o");
    if (!has_hosts && invocation->operands.count == 0)
        return command_misuse("give a command to trace, or hosts with -h");
    if (misplaced && has_hosts)
        return command_misuse("--%s does not go with -h: a host's weave.conf says what it traces",
                              misplaced);
    if (misplaced)
        return command_misuse("--%s goes only with -h", misplaced);
    for (size_t i = 0; i < recording.metrics.count; i++)
        if (!is_metric_name(recording.metrics.items[i]))
            return command_misuse("-m: '%s' is not the name of a metric",
                                  recording.metrics.items[i]);
    recording.sources.recent = option_given(invocation, "recent");
    return (has_hosts ? record_hosts : record_command)(&recording);
}

static const struct command definition = {
    .name = "record",
    .summary = "trace a command, or follow hosts, into PCP archives",
    .usage = "-o ARCHIVE [OPTION]... [--] COMMAND [ARGUMENT]...\n"
             "-o DIR -h HOST... [-T TIME] [OPTION]... [-- COMMAND [ARGUMENT]...]",
    .description =
        "Runs COMMAND with a private pmcd and pmlogger, and records its events with CPU,\n"
        "memory, disk and network counters. Bash scripts are traced without being edited.\n"
        "The command's streams, signals and exit status pass through.\n"
        "With -h, records each host into an archive of its own in DIR, until -T, Ctrl-C\n"
        "or the end of COMMAND.",
    .takes = TAKES_HOSTS | TAKES_WINDOW | TAKES_INTERVAL | TAKES_ZONE | TAKES_FILTER,
    .options =
        (const struct command_option[]){
            {"output", 'o', "ARCHIVE", "the archive's name; with -h, a directory"},
            {"force", 'f', NULL, "replace an archive of that name"},
            {"quiet", 'q', NULL, "print nothing but errors"},
            {"kernel", 'k', "EVENT", "also trace this kernel event; see weave-kernel(5)"},
            {"log", 0, "FILE", "also record the lines that are added to FILE"},
            {"preload", 0, "NAME", "load a wrapper: malloc, io, pthread or mpi"},
            {"metric", 'm', "METRIC", "also record this metric or branch"},
            {"packed", 0, NULL, "store events in compact blocks, for high rates"},
            {"recent", 0, NULL, "with -h: begin with the agents' history"},
            {0},
        },
    .runs_command = true,
    .run = run,
};
COMMAND_REGISTER(definition);
