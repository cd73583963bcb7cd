/* pmweave record: writes archives of a command, or of live hosts. */
#include "client/cmd/command.h"

#include "client/record/record.h"
#include "metrics/config/config.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#define MAX_SIZE_MIN (64 * KIBIBYTE)

static const char *first_given(const struct invocation *invocation, const char *const *names)
{
    while (*names && !option_given(invocation, *names))
        names++;
    return *names;
}

static bool read_max_size(const char *text, size_t *size)
{
    struct config_entry entry = {.key = "", .value = text, .whole = text, .file = ""};
    struct error unused;

    return !text || (config_get_size(&entry, size, &unused) && *size >= MAX_SIZE_MIN);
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
        return command_misuse(pid ? "--%s does not go with -p" : "--%s goes only with -h",
                              misplaced);
    if (!read_max_size(option_value(invocation, "max-size"), &recording->max_size))
        return command_misuse("--max-size takes a size from 64K up, such as 500M or 2G");
    recording->sources.recent = option_given(invocation, "recent");
    return EXIT_OK;
}

static int run(const struct invocation *invocation)
{
    char output[PATH_MAX];
    struct record_options recording;
    int status = read_options(invocation, output, &recording);

    return status == EXIT_OK ? record_run(&recording) : run_anyway(invocation, status);
}

static const struct command definition = {
    .name = "record",
    .summary = "trace a command, or follow hosts, into PCP archives",
    .usage = "-o ARCHIVE [OPTION]... [--] COMMAND [ARGUMENT]...\n"
             "-o ARCHIVE -p PID [-T TIME] [OPTION]...\n"
             "-o DIR -h HOST... [-T TIME] [OPTION]... [-- COMMAND [ARGUMENT]...]",
    .description =
        "Runs COMMAND with a private pmcd, and records its events with CPU, memory,\n"
        "disk and network counters. Every program that it runs is a span, and so is\n"
        "every command of a bash script.\n"
        "The command's streams, signals and exit status pass through.\n"
        "With -h, records each host into an archive of its own in DIR, until -T, Ctrl-C\n"
        "or the end of COMMAND.",
    .takes = TAKES_HOSTS | TAKES_WINDOW | TAKES_INTERVAL | TAKES_ZONE | TAKES_FILTER,
    .options =
        (const struct command_option[]){
            {"output", 'o', "ARCHIVE", "the archive, or with -h a directory; takes %F and such"},
            {"force", 'f', NULL, "replace an archive of that name"},
            {"quiet", 'q', NULL, "print nothing but errors"},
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
            {0},
        },
    .runs_command = true,
    .run = run,
    .after_misuse = run_anyway,
};
COMMAND_REGISTER(definition);
