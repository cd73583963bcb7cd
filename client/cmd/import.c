/* pmweave import: makes a PCP archive of another tool's trace. */
#include "client/cmd/command.h"
#include "client/reading/reading.h"

#include "client/reading/progress.h"
#include "client/base/files.h"
#include "client/import/packet/packet.h"
#include "client/import/recorder.h"
#include "client/import/settings.h"
#include "metrics/util/number.h"

#include <signal.h>

struct import {
    struct feed *feed;
    size_t host;
    struct recorder *recorder;
    struct progress progress;
    struct error failure;
};

static bool take_item(void *context, const struct feed_item *item)
{
    struct import *import = context;

    progress_update(&import->progress, import->feed, !item);
    return !item || item->type != FEED_EVENT || item->host != import->host ||
           recorder_add(import->recorder, item->event, &import->failure);
}

/* Of several hosts, --name chooses one. */
static int choose_host(struct import *import, const char *name)
{
    size_t count = feed_host_count(import->feed), found = 0;
    struct buffer names = {0};

    for (size_t i = 0; i < count; i++) {
        const char *own = feed_host(import->feed, i)->name;
        buffer_format(&names, "%s%s", i ? ", " : "", own);
        if (name && !strcmp(name, own) && found++ == 0)
            import->host = i;
    }
    int status =
        count == 1 || found == 1
            ? EXIT_OK
            : command_fail("%s holds several hosts; import each by itself, with --name: %s",
                           feed_host(import->feed, 0)->source, buffer_string(&names));
    buffer_free(&names);
    return status;
}

static int convert(const struct invocation *invocation, struct import *import)
{
    const char *output = option_value(invocation, "output");
    const struct feed_host *host = feed_host(import->feed, import->host);
    struct time_range range = host->range;

    /* Only archives have a zone. Their counters would be left behind. */
    if (*host->zone)
        return command_fail("%s is a PCP archive already; pmlogextract copies those", host->source);
    import->recorder = recorder_open(
        output, option_value(invocation, "name") ?: host->name,
        max_i64(range.start, min_i64(feed_window(import->feed).start, range.end)),
        option_given(invocation, "packed") ? BATCH_PACKED : BATCH_RECORDS, &import->failure);
    if (!import->recorder)
        return command_fail("%s", import->failure.message);
    int status = command_read_feed(import->feed, take_item, import);
    bool is_partial = option_given(invocation, "partial") && host->state == HOST_DAMAGED;

    progress_end(&import->progress);
    if (import->failure.message[0] || (status != EXIT_OK && !is_partial))
        recorder_abandon(import->recorder);
    else
        recorder_commit(import->recorder, &import->failure);
    return import->failure.message[0] ? command_fail("%s", import->failure.message) : status;
}

/* The one that --section names, or else the only one. */
static bool choose_log_section(const struct config *config, const char *name, struct error *error)
{
    for (size_t i = 0; i < config->section_count; i++) {
        const struct config_section *section = &config->sections[i];
        if (strcmp(section->kind, "log") != 0 || (name && strcmp(section->name, name) != 0))
            continue;
        import_settings.log_section = section;
        import_settings.log_section_count++;
    }
    return !name || import_settings.log_section ||
           error_set(error, "the configuration has no [log %s]", name);
}

static struct config *read_config(const char *path, struct error *error)
{
    struct buffer contents = {0};
    struct config *config = file_read(path, &contents, error)
                                ? config_parse(path, buffer_text(&contents), error)
                                : NULL;

    buffer_free(&contents);
    return config;
}

static int import_file(const struct invocation *invocation)
{
    struct feed_options options = invocation->sources;
    struct import import = {0};
    int status;

    options.archives = invocation->operands;
    options.no_alignment = true;
    if (!recorder_name_is_free(option_value(invocation, "output"), &import.failure))
        return command_fail("%s", import.failure.message);
    if (!(import.feed = command_open_feed(&options, &status)))
        return status;
    signal(SIGXFSZ, SIG_IGN);
    status = choose_host(&import, option_value(invocation, "name"));
    if (status == EXIT_OK)
        status = convert(invocation, &import);
    feed_close(import.feed);
    return status;
}

static bool read_frequency(const char *given, int64_t *frequency)
{
    struct text rest = text_of(given);
    struct number number;

    return number_parse(&rest, &number) && rest.length == 0 &&
           number_scale(number.value, 1, frequency) && *frequency > 0;
}

static int check_call(const struct invocation *invocation)
{
    struct string_list local = option_values(invocation, "local");
    const char *output = option_value(invocation, "output"),
               *name = option_value(invocation, "name");
    const char *frequency = option_value(invocation, "frequency");
    struct ip_address address;

    if (!output || !*path_last_part(output))
        return command_misuse("name the new archive with -o");
    if (invocation->operands.count != 1)
        return command_misuse("name one file or directory to import");
    if (name && (!*name || strlen(name) >= PM_MAX_HOSTNAMELEN || !text_is_plain(text_of(name))))
        return command_misuse("--name takes up to %d printable ASCII characters",
                              PM_MAX_HOSTNAMELEN - 1);
    if (option_given(invocation, "section") && !option_given(invocation, "config"))
        return command_misuse("--section needs --config");
    if (frequency && !read_frequency(frequency, &import_settings.frequency))
        return command_misuse("--frequency takes ticks a second, as in 2.4e9, not '%s'", frequency);
    for (size_t i = 0; i < local.count; i++)
        if (!address_parse(local.items[i], &address))
            return command_misuse("--local takes an IPv4 or IPv6 address, not '%s'",
                                  local.items[i]);
    return EXIT_OK;
}

static int run(const struct invocation *invocation)
{
    const char *path = option_value(invocation, "config");
    int status = check_call(invocation);
    struct error error;

    if (status != EXIT_OK)
        return status;
    import_settings.local_addresses = option_values(invocation, "local");
    if (path &&
        (!(import_settings.config = read_config(path, &error)) ||
         !choose_log_section(import_settings.config, option_value(invocation, "section"), &error)))
        return command_fail("%s", error.message);
    return import_file(invocation);
}

static const struct command import_command = {
    .name = "import",
    .summary = "make a PCP archive of another tool's trace, a capture or a log",
    .usage = "-o ARCHIVE [OPTION]... FILE",
    .description =
        "Reads FILE, whose format is found from its content, and writes its events as a\n"
        "standard PCP archive. Kernel events are also paired into spans. To look at FILE\n"
        "without converting it, give it to -a of any other subcommand.",
    .takes = TAKES_WINDOW | TAKES_ZONE | TAKES_FILTER,
    .options =
        (const struct command_option[]){
            {"output", 'o', "ARCHIVE", "the archive to make; it must not exist"},
            {"name", 0, "HOST", "the host's name; of a file with several, the one to import"},
            {"config", 0, "FILE", "a weave.conf with [pair] rules or a [log] format"},
            {"section", 0, "NAME", "which [log NAME] to use, if it has several"},
            {"local", 0, "ADDRESS", "an address of the host that made a capture; repeatable"},
            {"frequency", 0, "HZ", "the rate of a trace.dat's clock, where it does not say"},
            {"packed", 0, NULL, "write weave.packed, which is smaller, not weave.events"},
            {"partial", 0, NULL, "keep what is intact of a damaged file"},
            {0},
        },
    .takes_operands = true,
    .run = run,
};
COMMAND_REGISTER(import_command);
