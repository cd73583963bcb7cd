/*
 * A feed fetches, and archives keep what it fetched; pmlogger could neither fetch while more
 * is waiting, nor resume a stream, nor keep the clock probes. This thread looks after the command.
 */
#include "client/record/record.h"

#include "client/reading/reading.h"
#include "client/record/child.h"
#include "client/record/command_host.h"
#include "client/record/archives.h"
#include "client/record/job.h"
#include "client/record/setup.h"
#include "client/report/report.h"

#include <inttypes.h>

struct recording {
    const struct record_options *options;
    struct record_archives *archives;
    struct command_host own; /* without -h */
    struct recorded_command child;
    struct watched_job job;
    struct root_span root;
    struct feed *feed;

    int status;       /* our own */
    int abandoned_by; /* a signal that came while the command was not running */
    bool has_begun, has_told_of_stop;
    bool has_told_of_loss[LOSS_CAUSE_COUNT];
};

static void fail(struct recording *recording, const struct error *error)
{
    recording->status = command_fail("%s", error->message);
}

/* Returns the command's settings, where it is to have any. */
static char **prepare(struct recording *recording)
{
    const struct record_options *options = recording->options;
    bool has_own_host = !records_hosts(options);
    char **settings = NULL;
    struct error error;

    if ((has_own_host && !setup_check(options, &error)) ||
        (options->pid && !job_open(&recording->job, options->pid, &error)) ||
        !(recording->archives = archives_open(options, &error)) ||
        (has_own_host && !command_host_prepare(&recording->own, &error)))
        fail(recording, &error);
    else if (has_own_host && *options->command &&
             !(settings =
                   setup_environment(options, recording->own.rings, &recording->job, &error)))
        recording->status = command_misuse("%s", error.message);
    return settings;
}

static void open_feed(struct recording *recording)
{
    struct feed_options sources = recording->options->sources;
    struct error error;

    if (!records_hosts(recording->options)) {
        setenv("PCP_DERIVED_CONFIG", "", 1); /* they take long to load, and are not recorded */
        if (!command_host_start(&recording->own, recording->options,
                                recording->child.pid ?: recording->options->pid, &error)) {
            fail(recording, &error);
            return;
        }
        sources.hosts = (struct string_list){(const char *const *)&recording->own.host.address, 1};
        sources.recent = true;
    }
    bool has_root = recording->child.pid && !records_hosts(recording->options);
    if (has_root)
        root_span_expect(&recording->root, &recording->job, recording->child.pid);
    struct feed_observer observer =
        archives_observer(recording->archives, has_root ? &recording->root : NULL);
    sources.observer = &observer;
    pmGetConfig("PCP_RUN_DIR"); /* reads pcp.conf here, and not on a host's thread */
    recording->feed = command_open_feed(&sources, &recording->status);
}

static bool watch(struct recording *recording, pid_t pid, struct error *error)
{
    return records_hosts(recording->options) || recording->options->skips_processes ||
           job_watch(&recording->job, recording->own.host.address, pid, error);
}

/* A command runs only if there is an archive for it, and a host that gives events. */
static void begin(struct recording *recording)
{
    const struct allowance *allowance = archives_allowance(recording->archives);
    bool has_host = false;
    struct error error;

    for (size_t i = 0; i < feed_host_count(recording->feed); i++)
        has_host |= feed_host(recording->feed, i)->state == HOST_CONNECTED;
    if (allowance->stopped &&
        (!archives_exist(recording->archives) ||
         (recording->child.is_held && allowance->stopped == STOPPED_BY_TROUBLE))) {
        recording->has_told_of_stop = true;
        fail(recording, &allowance->cause);
    } else if (!recording->child.is_held) {
        if (!(recording->has_begun = watch(recording, recording->options->pid, &error)))
            fail(recording, &error);
    } else if (has_host && !(recording->abandoned_by = child_take_signal(&recording->child)) &&
               !(recording->has_begun = watch(recording, recording->child.pid, &error) &&
                                        child_release(&recording->child, true, &error))) {
        fail(recording, &error);
    }
    if (!recording->has_begun)
        feed_finish(recording->feed);
}

static void tell_of_stop(struct recording *recording)
{
    const struct allowance *allowance = archives_allowance(recording->archives);

    if (!allowance->stopped || recording->has_told_of_stop)
        return;
    recording->has_told_of_stop = true;
    command_warn("recording has stopped, so %s may lack the last events: %s",
                 recording->options->output, allowance->cause.message);
    if (allowance->stopped == STOPPED_BY_TROUBLE)
        recording->status = EXIT_FAILED;
}

static void tell_of_loss(struct recording *recording, const struct feed_item *item)
{
    enum loss_cause cause = item->event->head.cause;
    struct field pid;

    if (recording->has_told_of_loss[cause])
        return;
    recording->has_told_of_loss[cause] = true;
    if (fields_find(item->event->fields, TEXT("bash_pid"), &pid) && pid.type == FIELD_INT)
        command_warn("bash (pid %d) is not traced: keep WEAVE_DIR and BASH_ENV in its "
                     "environment, and do without -p and POSIX mode",
                     (int)pid.integer);
    else
        command_warn("%s: events were lost: %s", feed_host(recording->feed, item->host)->name,
                     loss_cause_name(cause));
}

/* Returns whether there is hope for it. */
static bool repair_host(struct recording *recording)
{
    bool is_lost = feed_host(recording->feed, 0)->state == HOST_LOST;
    bool has_hope = command_host_repair(&recording->own, is_lost);

    job_tend(&recording->job, recording->own.host.address, is_lost);
    child_reap_orphans(&recording->child, recording->own.host.pmcd);
    return has_hope;
}

static void tend_attached(struct recording *recording)
{
    if (job_await_end(&recording->job, feed_descriptor(recording->feed)))
        feed_finish(recording->feed);
    feed_interrupt(recording->feed);
    repair_host(recording);
}

/* Waits in the place of the feed, which knows nothing of signals. Returns whether to go on. */
static bool tend_command(struct recording *recording)
{
    struct recorded_command *child = &recording->child;

    child_wait(child, feed_descriptor(recording->feed));
    feed_interrupt(recording->feed);
    if (!child->pid)
        recording->root.ended = child;
    if (!child->pid && (recording->abandoned_by = child_take_signal(child)))
        return false;
    if (!records_hosts(recording->options)) {
        if (!child->pid)
            job_report_exit(&recording->job, recording->own.host.address, child);
        if (!repair_host(recording) && !child->pid)
            return false;
    }
    if (child_has_finished(child))
        feed_finish(recording->feed);
    return true;
}

static bool take_item(void *context, const struct feed_item *item)
{
    struct recording *recording = context;

    if (item && item->type == FEED_EVENT)
        tell_of_loss(recording, item);
    tell_of_stop(recording);
    if (*recording->options->command)
        return item || !recording->has_begun || tend_command(recording);
    if (!item && recording->has_begun && recording->options->pid)
        tend_attached(recording);
    if (recording->has_told_of_stop)
        feed_finish(recording->feed);
    return true;
}

static void summarise(const struct record_options *options, const struct recorded_totals *totals)
{
    const struct event_count *count = &totals->count;

    for (size_t i = 0; i < options->logs.count; i++) {
        const char *path = options->logs.items[i];
        if (access(path, F_OK) < 0)
            command_warn("--log: there is no file %s%s", path,
                         strpbrk(path, "*?[") ? "; give each file, not a pattern" : "");
    }
    if (count->lost > 0)
        command_warn("%s%" PRIu64 " events were lost; %s says when and why",
                     count->uncounted ? "at least " : "", count->lost, options->output);
    if (totals->packed > 0)
        command_warn("%" PRIu64
                     " events came so fast that they are packed: only pmweave reads those",
                     totals->packed);
    if (records_hosts(options))
        command_warn("wrote %" PRIu64 " events of %zu host%s; 'pmweave -a %s' shows them",
                     count->events, totals->archives, totals->archives == 1 ? "" : "s",
                     options->output);
    else
        command_warn("wrote the archive %s; 'pmweave -a %s' shows it", options->output,
                     options->output);
}

static void close_archives(struct recording *recording)
{
    const struct record_options *options = recording->options;
    struct recorded_totals totals = archives_close(recording->archives, recording->has_begun);

    tell_of_stop(recording);
    if (totals.cut_short > 0 && !recording->has_told_of_stop) {
        command_warn("%s may lack the last events: recording ended before all had been fetched",
                     options->output);
        if (!records_hosts(options))
            recording->status = EXIT_FAILED;
    }
    if (totals.gone > 0 && archives_allowance(recording->archives)->stopped != STOPPED_BY_TROUBLE)
        recording->status = command_fail(
            "%s%s is gone: it was removed or renamed while it was being written",
            records_hosts(options) ? "an archive in " : "the archive ", options->output);
    bool tells = totals.archives > 0 && !totals.gone && !options->quiet;
    if (tells)
        summarise(options, &totals);
    if (tells && (*options->command || options->pid) && !recording->child.pid &&
        !recording->abandoned_by)
        report_conclude(options->output, totals.count.events);
    archives_free(recording->archives);
    root_span_free(&recording->root);
}

/* Returns the exit status. */
static int end_command(struct recording *recording)
{
    struct recorded_command *child = &recording->child;
    bool always_runs = recording->options->always_runs;
    struct error error;

    if (child->is_held && !recording->abandoned_by)
        recording->abandoned_by = child_take_signal(child);
    if (child->is_held && (!always_runs || recording->abandoned_by)) {
        child_cancel(child);
    } else if (child->is_held) {
        command_warn("running %s without recording it", child->name);
        if (!child_release(child, false, &error))
            fail(recording, &error);
    }
    while (child->pid > 0)
        child_wait(child, -1);
    if (recording->abandoned_by)
        die_of_signal(recording->abandoned_by);
    return child_pass_on_status(child, always_runs && child->name ? EXIT_OK : recording->status);
}

/* Until the feed is open. */
static struct recording *starting;

/* libpcp calls exit() if it cannot read pcp.conf. That is a failure to start like any other. */
static void survive_exit(void)
{
    struct recording *recording = starting;
    struct error error;

    if (!recording || gettid() != getpid())
        return;
    const struct record_options *options = recording->options;
    recording->status = EXIT_FAILED;
    if (*options->command && options->always_runs && !recording->child.name &&
        !child_hold(&recording->child, options->command, NULL, &error))
        _exit(command_fail("%s", error.message));
    if (recording->archives)
        close_archives(recording);
    command_host_stop(&recording->own);
    _exit(end_command(recording));
}

int record_run(const struct record_options *options)
{
    struct recording recording = {.options = options};
    struct error error;

    starting = &recording;
    atexit(survive_exit);
    char **settings = prepare(&recording);
    if (*options->command && (recording.status == EXIT_OK || options->always_runs) &&
        !child_hold(&recording.child, options->command, settings, &error)) {
        recording.child = (struct recorded_command){0};
        fail(&recording, &error);
    }
    for (char **setting = settings; setting && *setting; setting++)
        free(*setting);
    free(settings);
    signal(SIGXFSZ, SIG_IGN);
    if (recording.status == EXIT_OK)
        open_feed(&recording);
    starting = NULL;
    if (recording.feed) {
        begin(&recording);
        int status = command_read_feed(recording.feed, take_item, &recording);
        recording.status = recording.status ?: status;
        feed_close(recording.feed);
    }
    if (recording.archives)
        close_archives(&recording);
    command_host_stop(&recording.own);
    return end_command(&recording);
}
