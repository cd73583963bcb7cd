#include "client/record/logger.h"

#include "client/archive/reader.h"
#include "client/base/pcp.h"
#include "client/host/daemon.h"
#include "client/base/files.h"
#include "client/host/layout.h"
#include "metrics/batch/batch.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#define CONFIG_FILE "pcp/pmlogger.conf"
#define COMMANDS_FILE "pcp/pmlc.commands"
#define LOG_FILE "log/pmlogger.log"

/* One metric of each list that always has a value. */
#define A_COUNTER "hinv.ncpu"
#define A_SUMMARY "weave.clock.simulated"

#define COUNTER_PERIOD (100 * MILLISECOND)
#define SUMMARY_PERIOD SECOND
/* A fetch is capped in size, so its period caps the rate. */
#define EVENT_PERIOD (100 * MILLISECOND)
#define BUSY_EVENT_PERIOD (10 * MILLISECOND)
#define TIMEOUT (30 * SECOND)
#define LAST_SAMPLE_TIMEOUT (5 * SECOND)

static const char *const environment[] = {HOST_PCP_ENVIRONMENT, "PMLOGGER_LOCAL=1",
                                          "PMLOGGER_PORT=0", NULL};

bool logger_needs_subscription(const struct recording *recording)
{
    return recording->packed || recording->sources.filter;
}

static const char *events_metric(const struct recording *recording)
{
    return recording->packed                      ? "weave.packed"
           : logger_needs_subscription(recording) ? "weave.filtered"
                                                  : "weave.events";
}

static void ignore_name(const char *name)
{
    (void)name;
}

static bool host_has(const char *name)
{
    return pmTraversePMNS(name, ignore_name) > 0;
}

static void add_names(struct buffer *config, struct string_list names)
{
    for (size_t i = 0; i < names.count; i++)
        if (host_has(names.items[i]))
            buffer_format(config, "    %s\n", names.items[i]);
}

static void begin_group(struct buffer *config, int64_t period)
{
    if (period % SECOND == 0)
        buffer_format(config, "log mandatory on %" PRId64 " sec {\n", period / SECOND);
    else
        buffer_format(config, "log mandatory on %" PRId64 " msec {\n", period / MILLISECOND);
}

/* pmlogger makes one fetch of all that has the same period. */
static void describe_groups(const struct recording *recording, struct buffer *config,
                            struct buffer *last_sample)
{
    int64_t interval = recording->sources.interval ? recording->sources.interval : COUNTER_PERIOD;
    bool is_busy = recording->packed || recording->preloads.count || recording->kernel_events.count;
    struct buffer counters = {0}, summaries = {0};

    add_names(&counters, record_counters);
    add_names(&counters, recording->metrics);
    add_names(&summaries, record_summaries);

    begin_group(config, min_i64(interval, is_busy ? BUSY_EVENT_PERIOD : EVENT_PERIOD));
    buffer_format(config, "    %s%s\n%s}\n", events_metric(recording),
                  logger_needs_subscription(recording) ? " [\"" LOGGER_SUBSCRIPTION "\"]" : "",
                  recording->packed ? "" : "    weave.param\n");
    begin_group(config, interval);
    buffer_format(config, "%s}\n", buffer_string(&counters));
    begin_group(config, max_i64(interval, SUMMARY_PERIOD));
    buffer_format(config, "%s}\n", buffer_string(&summaries));
    buffer_format(config,
                  "[access]\ndisallow .* : all;\ndisallow :* : all;\nallow unix:* : all;\n");

    buffer_format(last_sample, "log mandatory on once {\n%s%s}\n", buffer_string(&counters),
                  buffer_string(&summaries));
    buffer_free(&counters);
    buffer_free(&summaries);
}

static bool write_in_host(const struct logger *logger, const char *name, struct buffer *contents,
                          struct error *error)
{
    char *path = must_format("%s/%s", logger->host->directory, name);
    bool ok = file_write(path, buffer_text(contents), error);

    free(path);
    return ok;
}

static bool write_config(const struct logger *logger, const struct recording *recording,
                         struct error *error)
{
    struct buffer config = {0}, last_sample = {0};

    for (size_t i = 0; i < recording->metrics.count; i++)
        if (!host_has(recording->metrics.items[i]))
            return error_set(error, "-m: no metric %s; a private host has those of pmdalinux(1)",
                             recording->metrics.items[i]);
    describe_groups(recording, &config, &last_sample);
    bool ok = write_in_host(logger, CONFIG_FILE, &config, error) &&
              write_in_host(logger, COMMANDS_FILE, &last_sample, error);
    buffer_free(&config);
    buffer_free(&last_sample);
    return ok;
}

static bool blame(const struct logger *logger, struct error *error)
{
    char *log = must_format("%s/" LOG_FILE, logger->host->directory);
    char *complaint = file_last_complaint(log);

    error_set(error, "pmlogger %s: %s", logger->pid ? "is stuck" : "has failed", complaint);
    free(complaint);
    free(log);
    return false;
}

static bool has_value(const struct archive_record *record, pmID pmid, struct batch_reader *batches)
{
    struct batch_header header = {0};
    struct error unreadable;

    for (size_t i = 0; i < record->count; i++) {
        const pmValueSet *values = record->sets[i];
        if (values->pmid != pmid || values->numval <= 0)
            continue;
        if (batches && values->valfmt != PM_VAL_INSITU)
            batch_open(batches, values->vlist[0].value.pval, &header, &unreadable);
        return !header.more;
    }
    return false;
}

/* What a wait is for: a value of each, fetched after `since`, and no backlog of events. */
struct awaited {
    int64_t since;
    off_t offset;
    pmID events, counter, summary; /* PM_ID_NULL once seen */
};

static void look_in_archive(const struct logger *logger, struct awaited *awaited)
{
    struct archive_volume volume = {.path = logger->data_file};
    struct archive archive = {
        .label = {.version = 3, .size = LABEL_V3_SIZE, .start = awaited->since},
        .volumes = &volume,
        .volume_count = 1};
    struct archive_reader *reader = archive_reader_new(&archive);
    struct batch_reader *batches = batch_reader_new();
    struct archive_record record;
    struct error being_written;

    archive_reader_seek(reader, (struct archive_position){0, awaited->offset});
    for (int got; (got = archive_reader_next(reader, &record, &being_written)) != 0;) {
        if (got < 0)
            continue;
        awaited->offset = archive_reader_tell(reader).offset;
        if (record.time > awaited->since && has_value(&record, awaited->events, batches))
            awaited->events = PM_ID_NULL;
        if (record.time > awaited->since && has_value(&record, awaited->counter, NULL))
            awaited->counter = PM_ID_NULL;
        if (record.time > awaited->since && has_value(&record, awaited->summary, NULL))
            awaited->summary = PM_ID_NULL;
    }
    batch_reader_free(batches);
    archive_reader_free(reader);
}

/* Only the archive itself can tell that something is in it. A backlog may take as long as it needs.
 */
static bool await(struct logger *logger, struct awaited awaited, int64_t timeout,
                  struct error *error)
{
    int64_t deadline = clock_read(CLOCK_MONOTONIC) + timeout;

    for (;;) {
        off_t before = awaited.offset;
        look_in_archive(logger, &awaited);
        if (awaited.events == PM_ID_NULL && awaited.counter == PM_ID_NULL &&
            awaited.summary == PM_ID_NULL)
            return true;
        if (awaited.offset - before > (off_t)(64 * KIBIBYTE))
            deadline = clock_read(CLOCK_MONOTONIC) + timeout;
        if (logger->pid && daemon_has_ended(logger->pid))
            logger->pid = 0;
        if (!logger->pid || clock_read(CLOCK_MONOTONIC) > deadline)
            return blame(logger, error);
        sleep_for(2 * MILLISECOND);
    }
}

/* pmlogger passes a name with a % through strftime(). */
static char *escape_percent(const char *path)
{
    struct buffer escaped = {0};

    for (; *path; path++)
        buffer_add(&escaped, *path == '%' ? "%%" : path, *path == '%' ? 2 : 1);
    buffer_string(&escaped);
    return escaped.data;
}

bool logger_start(struct logger *logger, const struct private_host *host,
                  const struct recording *recording, struct error *error)
{
    char *base = absolute_path(recording->output), *name = escape_percent(base);
    char *program = pcp_program_path("pmlogger");
    const char *arguments[] = {program,     "-V3", "-h",     host->address, "-c",
                               CONFIG_FILE, "-l",  LOG_FILE, name,          NULL};

    *logger = (struct logger){.host = host,
                              .data_file = must_format("%s.0", base),
                              .events = pcp_lookup(events_metric(recording))};
    struct awaited first = {.events = logger->events,
                            .counter = pcp_lookup(A_COUNTER),
                            .summary = pcp_lookup(A_SUMMARY)};
    if (write_config(logger, recording, error))
        logger->pid = daemon_start(&(struct daemon_options){.arguments = arguments,
                                                            .environment = environment,
                                                            .directory = host->directory,
                                                            .log = LOG_FILE,
                                                            .ends_with_caller = true},
                                   error);
    free(program);
    free(name);
    free(base);
    return logger->pid > 0 && await(logger, first, TIMEOUT, error);
}

/* Counters should reach past the last span, however seldom they are logged. */
static bool ask_for_last_sample(const struct logger *logger)
{
    char *program = pcp_program_path("pmlc"), *pid = must_format("%d", logger->pid);
    struct error unheeded;
    bool ok = daemon_run(&(struct daemon_options){.arguments = (const char *[]){program, pid, NULL},
                                                  .environment = environment,
                                                  .directory = logger->host->directory,
                                                  .input = COMMANDS_FILE,
                                                  .log = "log/pmlc.log"},
                         &unheeded);

    free(pid);
    free(program);
    return ok;
}

bool logger_catch_up(struct logger *logger, struct error *error)
{
    struct stat status;
    off_t size = stat(logger->data_file, &status) == 0 ? status.st_size : 0;
    int64_t now = clock_read(CLOCK_REALTIME);
    struct error unheeded;

    if (ask_for_last_sample(logger))
        await(logger, (struct awaited){now, size, PM_ID_NULL, PM_ID_NULL, pcp_lookup(A_SUMMARY)},
              LAST_SAMPLE_TIMEOUT, &unheeded);
    return await(logger, (struct awaited){now, size, logger->events, PM_ID_NULL, PM_ID_NULL},
                 TIMEOUT, error);
}

void logger_stop(struct logger *logger)
{
    if (logger->pid > 0)
        daemon_stop(logger->pid);
    free(logger->data_file);
    *logger = (struct logger){0};
}
