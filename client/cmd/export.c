/* pmweave export: writes events and counters in the formats of other tools. */
#include "client/cmd/command.h"

#include "client/archive/archive.h"
#include "client/base/files.h"
#include "client/export/backlog.h"
#include "client/export/export.h"
#include "client/export/running.h"
#include "client/export/ties.h"
#include "client/reading/progress.h"
#include "client/reading/reading.h"

#define FORMATS "chrome, otlp, ctf2, slog2, otf2 or pmchart"
#define FLUSH_SIZE (256 * KIBIBYTE)

struct exporting {
    const struct export_format *format;
    struct destination destination;
    struct feed *feed;
    void *export;
    struct progress progress;
    bool follows; /* live hosts, whose events may come twice, or late by any length of time */
    struct running_spans running;
    struct backlog backlog;
    struct tied_spans ties;
};

static void write_item(struct exporting *exporting, const struct feed_item *item)
{
    if (item->type == FEED_EVENT)
        exporting->format->put_event(exporting->export, item->host, item->event);
    else
        exporting->format->put_sample(exporting->export, item->host, item->sample);
    if (exporting->destination.pending.length >= FLUSH_SIZE)
        destination_flush(&exporting->destination);
}

static void write_ties(struct exporting *exporting)
{
    for (struct feed_item item; tied_spans_next(&exporting->ties, &item);)
        write_item(exporting, &item);
}

static void write_in_order(struct exporting *exporting, const struct feed_item *item)
{
    if (item->time != exporting->ties.start)
        write_ties(exporting);
    if (!exporting->format->wants_outermost_first || !tied_spans_hold(&exporting->ties, item))
        write_item(exporting, item);
}

static void put_item(struct exporting *exporting, const struct feed_item *item)
{
    if (exporting->follows && !exporting->format->announce_span)
        backlog_add(&exporting->backlog, item);
    else
        write_in_order(exporting, item);
}

static void write_rest(struct exporting *exporting)
{
    struct feed_item item;

    while (running_spans_next(&exporting->running, &item))
        put_item(exporting, &item);
    while (backlog_next(&exporting->backlog, &item))
        write_in_order(exporting, &item);
    write_ties(exporting);
    tied_spans_free(&exporting->ties);
    exporting->format->end(exporting->export);
}

static bool take_item(void *context, const struct feed_item *item)
{
    struct exporting *exporting = context;

    progress_update(&exporting->progress, exporting->feed, !item);
    if (!item) {
        destination_flush(&exporting->destination);
    } else if (exporting->follows && running_spans_hold(&exporting->running, item)) {
        if (exporting->format->announce_span)
            exporting->format->announce_span(exporting->export, item->event);
    } else if (item->type == FEED_EVENT || item->type == FEED_SAMPLE) {
        put_item(exporting, item);
    }
    return destination_is_well(&exporting->destination);
}

static int export_feed(struct exporting *exporting, const struct invocation *invocation)
{
    const char *path = option_value(invocation, "output");
    const char *group = option_value(invocation, "group");
    struct destination *destination = &exporting->destination;
    int status = EXIT_FAILED;

    if (destination_open(destination, path, exporting->format->is_directory)) {
        exporting->export = exporting->format->begin(destination, exporting->feed);
        if (group)
            exporting->format->group_by(exporting->export, group);
        status = command_read_feed(exporting->feed, take_item, exporting);
        write_rest(exporting);
        progress_end(&exporting->progress);
    }
    destination_close(destination, status == EXIT_OK || option_given(invocation, "partial"));
    if (destination_is_well(destination) && *destination->warning.message)
        command_warn("%s", destination->warning.message);
    return destination_is_well(destination) ? status
                                            : command_fail("%s", destination->failure.message);
}

static const struct export_format *format_named(const char *name)
{
    static const struct export_format *const formats[] = {
        &chrome_format, &otlp_format, &ctf2_format, &slog2_format, &otf2_format, &pmchart_format};

    for (size_t i = 0; name && i < COUNT_OF(formats); i++)
        if (!strcmp(name, formats[i]->name))
            return formats[i];
    return NULL;
}

static bool would_replace_input(const char *path, struct string_list sources)
{
    char *base = archive_base_of(path);
    struct error foreign;
    bool found = base && access(path, F_OK) == 0 && archive_name_is_usable(base, &foreign);

    for (size_t i = 0; i < sources.count; i++)
        found |= file_is_same(path, sources.items[i]);
    free(base);
    return found;
}

static int check_format(const struct export_format *format, const struct invocation *invocation)
{
    const char *group = option_value(invocation, "group");

    if (!format->begin)
        return command_fail("this pmweave was built without lib%s", format->name);
    if (!format->put_sample && invocation->operands.count > 0)
        return command_misuse("%s has no counters; name no metrics", format->name);
    if (group && !format->group_by)
        return command_misuse("--group is for slog2");
    if (group &&
        (!*group || *group == ',' || strstr(group, ",,") || strchr(group, '\0')[-1] == ','))
        return command_misuse("--group takes names with commas between, as in resource,host");
    return EXIT_OK;
}

static int run(const struct invocation *invocation)
{
    struct exporting exporting = {.format = format_named(option_value(invocation, "format"))};
    const char *path = option_value(invocation, "output");
    struct feed_options options = invocation->sources;

    if (!exporting.format)
        return command_misuse("give --format " FORMATS);
    int status = check_format(exporting.format, invocation);
    if (status != EXIT_OK)
        return status;
    if (!path || !*path)
        return command_misuse("name the output with -o");
    if (exporting.format->is_directory && !strcmp(path, "-"))
        return command_misuse("%s is a directory, and cannot go to standard output",
                              exporting.format->name);
    if (would_replace_input(path, options.archives))
        return command_misuse("%s is a source, or part of an archive; choose another output", path);
    options.metrics = invocation->operands;
    options.every_metric = exporting.format->put_sample && !options.metrics.count &&
                           !option_given(invocation, "no-counters");
    options.raw = option_given(invocation, "raw");
    options.recent = options.until_now = option_given(invocation, "recent");
    options.sorted = true;
    if (options.recent && options.archives.count > 0)
        return command_misuse("--recent is for live hosts, not archives");
    if (options.metrics.count > 0 && option_given(invocation, "no-counters"))
        return command_misuse("give --no-counters or metrics, not both");
    if (!(exporting.feed = command_open_feed(&options, &status)))
        return status;
    exporting.follows = feed_is_live(exporting.feed) && !options.until_now;
    status = export_feed(&exporting, invocation);
    feed_close(exporting.feed);
    return status;
}

static const struct command export_command = {
    .name = "export",
    .summary = "write a trace for another tool",
    .usage = "--format FORMAT -o OUT [OPTION]... [METRIC]...",
    .description = "Writes events and counters, with corrected times, for Perfetto and DevTools\n"
                   "(chrome), Jaeger and the OpenTelemetry Collector (otlp), babeltrace2 (ctf2),\n"
                   "Jumpshot (slog2), readers of OTF2 (otf2), or pmchart.\n"
                   "Without a METRIC, all the counters of an archive go along.\n"
                   "Live hosts are followed until -T or Ctrl-C.",
    .takes = TAKES_SOURCES | TAKES_RUN,
    .options =
        (const struct command_option[]){
            {"format", 0, "FORMAT", FORMATS},
            {"output", 'o', "OUT", "a file, - for standard output, or a new directory"},
            {"group", 0, "NAME,...", "for slog2: make rows by these fields, not by thread"},
            {"recent", 0, NULL, "export the agents' history, then exit"},
            {"raw", 0, NULL, "give each host's own wall-clock times, uncorrected"},
            {"no-counters", 0, NULL, "export events only"},
            {"partial", 0, NULL, "keep the output even if a source is damaged or fails"},
            {0},
        },
    .takes_operands = true,
    .run = run,
};
COMMAND_REGISTER(export_command);
