/* pmweave record: writes archives of a command, or of live hosts. */
#include "client/cmd/command.h"

#include "client/record/record.h"
#include "client/trigger/trigger.h"
#include "metrics/config/config.h"
#include "metrics/filter/filter.h"
#include "metrics/util/format.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#define SIZE_LEAST (64 * KIBIBYTE)
#define LENGTH_MAX (86400 * SECOND)

static const char *first_given(const struct invocation *invocation, const char *const *names)
{
    while (*names && !option_given(invocation, *names))
        names++;
    return *names;
}

static bool read_size(const char *text, size_t *size)
{
    struct config_entry entry = {.key = "", .value = text, .whole = text, .file = ""};
    struct error unused;

    return !text || (config_get_size(&entry, size, &unused) && *size >= SIZE_LEAST);
}

static bool read_pid(const char *text, pid_t *pid)
{
    char *end;
    long number = strtol(text, &end, 10);

    *pid = (pid_t)number;
    return number > 0 && number <= INT32_MAX && !*end;
}

static bool expand_date(const char *pattern, char name[PATH_MAX])
{
    time_t now = time(NULL);
    struct tm local;

    return localtime_r(&now, &local) && strftime(name, PATH_MAX, pattern, &local) > 0;
}

static int run_anyway(const struct invocation *invocation, int status)
{
    const char *const *command = invocation->operands.items;

    if (invocation->operands.count == 0 || !option_given(invocation, "always-run"))
        return status;
    command_warn("running %s without recording it", *command);
    execvp(*command, (char *const *)command);
    status = errno == ENOENT ? 127 : 126;
    command_warn("cannot run %s: %s", *command, strerror(errno));
    return status;
}

/* Returns EXIT_OK, or the status of a wrong call. `output` has room for PATH_MAX. */
static int read_options(const struct invocation *invocation, char *output,
                        struct record_options *recording)
{
    static const char *const for_commands[] = {"kernel", "log",          "preload",
                                               "pid",    "no-processes", NULL};
    static const char *const for_hosts[] = {"start", "finish", "recent", NULL};
    static const char *const not_with_pid[] = {"start",      "recent",       "preload",
                                               "always-run", "no-processes", NULL};
    const char *pid = option_value(invocation, "pid");
    const char *pattern = option_value(invocation, "output");

    *recording = (struct record_options){
        .output = output,
        .always_runs = option_given(invocation, "always-run"),
        .skips_processes = option_given(invocation, "no-processes"),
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
    bool has_hosts = records_hosts(recording);
    const char *misplaced = first_given(invocation, has_hosts ? for_commands
                                                    : pid     ? not_with_pid
                                                              : for_hosts);

    if (!pattern || !expand_date(pattern, output))
        return command_misuse("say where to write, with -o");
    if (!has_hosts && (invocation->operands.count > 0) == (pid != NULL))
        return command_misuse("give a command to trace, a process with -p, or hosts with -h");
    if (pid && !read_pid(pid, &recording->pid))
        return command_misuse("-p takes a process id");
    if (misplaced && has_hosts)
        return command_misuse("--%s does not go with -h: a host's weave.conf says what it traces",
                              misplaced);
    if (misplaced)
        return command_misuse("--%s does not go with %s", misplaced, pid ? "-p" : "a command");
    if (!read_size(option_value(invocation, "max-size"), &recording->max_size))
        return command_misuse("--max-size takes a size from 64K up, such as 500M or 2G");
    recording->sources.recent = option_given(invocation, "recent");
    return EXIT_OK;
}

static bool read_length(const char *text, int64_t *length)
{
    return !text || (parse_duration(text, length) && *length >= 0 && *length <= LENGTH_MAX);
}

/* Likewise. Without --trigger, the filter stays NULL. */
static int read_trigger(const struct invocation *invocation, struct trigger_options *trigger)
{
    static const char *const with_trigger[] = {"before", "after", "holdoff", "memory", NULL};
    static const char *const not_with_trigger[] = {"start", "recent", "force", "always-run", NULL};
    struct error error;

    *trigger = (struct trigger_options){.filter = option_value(invocation, "trigger"),
                                        .before = 10 * SECOND,
                                        .after = 2 * SECOND,
                                        .holdoff = 300 * SECOND,
                                        .memory = 256 * MEBIBYTE};
    int64_t *lengths[] = {&trigger->before, &trigger->after, &trigger->holdoff};
    const char *misplaced =
        first_given(invocation, trigger->filter ? not_with_trigger : with_trigger);

    if (misplaced)
        return command_misuse("--%s %s --trigger", misplaced,
                              trigger->filter ? "does not go with" : "goes only with");
    if (!trigger->filter)
        return EXIT_OK;
    if (invocation->sources.hosts.count == 0 || invocation->operands.count > 0)
        return command_misuse("--trigger watches hosts: give -h, and no command");
    if (option_values(invocation, "trigger").count > 1 ||
        !trigger->filter[strspn(trigger->filter, " \t\n")])
        return command_misuse("--trigger takes one filter, such as 'duration > 1s || status != 0'");
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        if (!read_length(option_value(invocation, with_trigger[i]), lengths[i]))
            return command_misuse("--%s takes a length of time up to a day, such as 10s",
                                  with_trigger[i]);
    if (!read_size(option_value(invocation, "memory"), &trigger->memory))
        return command_misuse("--memory takes a size from 64K up, such as 500M or 2G");
    struct filter *filter = filter_compile(trigger->filter, &error);
    if (!filter)
        return command_misuse("--trigger: %s", error.message);
    filter_free(filter);
    return EXIT_OK;
}

static int run(const struct invocation *invocation)
{
    char output[PATH_MAX];
    struct record_options recording;
    struct trigger_options trigger;
    int status = read_trigger(invocation, &trigger) ?: read_options(invocation, output, &recording);

    if (status != EXIT_OK)
        return run_anyway(invocation, status);
    return trigger.filter ? trigger_run(&recording, &trigger) : record_run(&recording);
}

static const struct command definition = {
    .name = "record",
    .summary = "trace a command, or follow hosts, into PCP archives",
    .usage = "-o ARCHIVE [OPTION]... [--] COMMAND [ARGUMENT]...\n"
             "-o ARCHIVE -p PID [-T TIME] [OPTION]...\n"
             "-o DIR -h HOST... [-T TIME] [OPTION]... [-- COMMAND [ARGUMENT]...]\n"
             "-o DIR -h HOST... --trigger FILTER [OPTION]...",
    .description =
        "Runs COMMAND with a private pmcd, and records its events with CPU, memory,\n"
        "disk and network counters. Every program that it runs is a span, and so is\n"
        "every command of a bash script.\n"
        "The command's streams, signals and exit status pass through.\n"
        "With -h, records each host into an archive of its own in DIR, until -T, Ctrl-C\n"
        "or the end of COMMAND. With --trigger, saves only the seconds around each match,\n"
        "as a set of archives in DIR, and removes the oldest sets beyond --max-size (1G).",
    .takes = TAKES_HOSTS | TAKES_WINDOW | TAKES_INTERVAL | TAKES_ZONE | TAKES_FILTER,
    .options =
        (const struct command_option[]){
            {"output", 'o', "ARCHIVE", "the archive, or with -h a directory; takes %F and such"},
            {"force", 'f', NULL, "replace an archive of that name"},
            {"quiet", 'q', NULL, "print nothing but errors and losses"},
            {"pid", 'p', "PID", "follow a running process and its descendants"},
            {"no-processes", 0, NULL, "do not watch the command's programs and waits"},
            {"kernel", 'k', "EVENT", "also trace this kernel event; see weave-kernel(5)"},
            {"log", 0, "FILE", "also record the lines that are added to FILE"},
            {"preload", 0, "NAME", "load a wrapper: malloc, io, pthread, mpi, hip or side"},
            {"metric", 'm', "METRIC", "also record this metric or branch"},
            {"packed", 0, NULL, "store all events compactly, for pmweave alone"},
            {"max-size", 0, "SIZE", "stop recording at this size, such as 500M"},
            {"always-run", 0, NULL, "run COMMAND even if recording cannot start"},
            {"recent", 0, NULL, "with -h: begin with the agents' history"},
            {"trigger", 0, "FILTER", "with -h: save only around the events that match"},
            {"before", 0, "TIME", "save this long before a match (10s)"},
            {"after", 0, "TIME", "save this long after a match (2s)"},
            {"holdoff", 0, "TIME", "after ten sets in a row, save one this often (5m)"},
            {"memory", 0, "SIZE", "hold this much while waiting for a match (256M)"},
            {0},
        },
    .runs_command = true,
    .run = run,
    .after_misuse = run_anyway,
};
COMMAND_REGISTER(definition);
