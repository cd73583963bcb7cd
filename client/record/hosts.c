/*
 * Records live hosts, one archive each. A pmlogger could neither resume a stream after a lost
 * connection nor keep the clock probes, so a feed fetches and this writes what it fetched.
 */
#include "client/record/record.h"

#include "client/archive/archive.h"
#include "client/archive/writer.h"
#include "client/reading/reading.h"
#include "client/base/pcp.h"
#include "client/feed/clock/probe_record.h"
#include "client/feed/observer.h"
#include "client/base/files.h"
#include "client/record/child.h"
#include "metrics/util/table.h"

#include <ctype.h>
#include <dirent.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

struct known_instance {
    pmInDom indom;
    int number;
};

/* Belongs to its host's thread until the feed is closed. */
struct track {
    char *base;
    struct archive_writer *writer;
    /* What the metadata has: from a pmID to its pmInDom, and a set of struct known_instance. */
    struct table metrics, instances;
    ARRAY_OF(const pmValueSet *) sets;
};

struct recorder {
    const struct recording *recording;
    struct track *tracks;
    size_t count;
    pthread_mutex_t lock; /* for the names of archives, and `failure` */
    atomic_bool has_failed;
    struct error failure;
    atomic_bool has_stream; /* a host has let us see events */
    uint64_t events, lost;

    struct feed *feed;
    struct child child; /* all zeros without a command */
    bool was_not_run;
};

static void fail(struct recorder *recorder, const struct error *error)
{
    pthread_mutex_lock(&recorder->lock);
    if (!recorder->has_failed)
        recorder->failure = *error;
    recorder->has_failed = true;
    pthread_mutex_unlock(&recorder->lock);
}

static bool is_taken(const struct recorder *recorder, const char *base)
{
    for (size_t i = 0; i < recorder->count; i++)
        if (recorder->tracks[i].base && !strcmp(recorder->tracks[i].base, base))
            return true;
    return false;
}

/* A host names itself, so the name is not trusted. It must not end as a volume does. */
static void choose_base(struct recorder *recorder, struct track *track, const char *host)
{
    char *name = text_dup(text_cut(text_of(host), 100));

    for (char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && *c != '-' &&
            (*c != '.' || !isalpha((unsigned char)c[1]) || c == name))
            *c = '_';
    char *base = must_format("%s/%s", recorder->recording->output, name);
    pthread_mutex_lock(&recorder->lock);
    for (int number = 2; is_taken(recorder, base); number++) {
        free(base);
        base = must_format("%s/%s-%d", recorder->recording->output, name, number);
    }
    track->base = base;
    pthread_mutex_unlock(&recorder->lock);
    free(name);
}

static char *help_text(pmID pmid, int kind)
{
    char *text;

    return pmLookupText(pmid, kind, &text) < 0 ? NULL : text;
}

static bool describe(struct track *track, pmID pmid, int domain, pmDesc *desc)
{
    const char *probe_name, *probe_summary;
    char *name;

    if (probe_metric_describe(pmid, domain, desc, &probe_name, &probe_summary)) {
        archive_writer_describe(track->writer, desc, probe_name, probe_summary, NULL);
        return true;
    }
    if (pmLookupDesc(pmid, desc) < 0 || pmNameID(pmid, &name) < 0)
        return false;
    char *summary = help_text(pmid, PM_TEXT_ONELINE), *description = help_text(pmid, PM_TEXT_HELP);
    archive_writer_describe(track->writer, desc, name, summary, description);
    free(description);
    free(summary);
    free(name);
    return true;
}

static void name_instances(struct track *track, pmInDom indom, const pmValueSet *values,
                           int64_t time)
{
    ARRAY_OF(struct archive_instance) added = {0};
    bool is_new;

    for (const pmValue *value = values->vlist; value - values->vlist < values->numval; value++) {
        struct known_instance key = {indom, value->inst};
        struct archive_instance instance = {.number = value->inst};
        table_add(&track->instances, KEY_OF(key), &is_new);
        if (!is_new)
            continue;
        if (pmNameInDom(indom, value->inst, &instance.name) < 0)
            instance.name = must_format("%d", value->inst);
        *ARRAY_PUSH(added) = instance;
    }
    if (added.count > 0)
        archive_writer_add_instances(track->writer, indom, time, added.items, added.count);
    for (size_t i = 0; i < added.count; i++)
        free(added.items[i].name);
    free(added.items);
}

/* Returns whether the values can go into the archive. */
static bool prepare(struct track *track, const struct fetched *record, const pmValueSet *values)
{
    uint32_t known = table_find(&track->metrics, KEY_OF(values->pmid));
    pmDesc desc;

    for (size_t i = 0; i < track->sets.count; i++)
        if (track->sets.items[i]->pmid == values->pmid)
            return false;
    if (values->numval < 0)
        return false;
    if (known == TABLE_NONE) {
        if (!describe(track, values->pmid, record->domain, &desc))
            return false;
        known = table_add(&track->metrics, KEY_OF(values->pmid), NULL);
        *(pmInDom *)table_value(&track->metrics, known) = desc.indom;
    }
    pmInDom indom = *(const pmInDom *)table_value(&track->metrics, known);
    if (indom != PM_INDOM_NULL)
        name_instances(track, indom, values, record->time);
    return true;
}

static bool write_record(struct recorder *recorder, struct track *track,
                         const struct fetched *record, struct error *error)
{
    if (track->writer && record->after_gap &&
        !archive_writer_put(track->writer, 0, NULL, NULL, 0, error))
        return false;
    if (!track->writer) {
        track->metrics.value_size = sizeof(pmInDom);
        choose_base(recorder, track, record->host->name);
        if (!archive_name_is_usable(track->base, error))
            return false;
        if (recorder->recording->replaces)
            archive_remove(track->base);
        track->writer = archive_writer_open(track->base, record->host->name, record->host->zone,
                                            record->time, record->domain, error);
        if (!track->writer)
            return false;
    }
    track->sets.count = 0;
    for (size_t i = 0; i < record->count; i++)
        if (prepare(track, record, record->sets[i]))
            *ARRAY_PUSH(track->sets) = record->sets[i];
    return (!record->batch && track->sets.count == 0) ||
           archive_writer_put(track->writer, record->time, record->batch, track->sets.items,
                              track->sets.count, error);
}

static void take_record(void *context, size_t host, const struct fetched *record)
{
    struct recorder *recorder = context;
    struct error error;

    if (record->batch)
        recorder->has_stream = true;
    if (!recorder->has_failed && !write_record(recorder, &recorder->tracks[host], record, &error))
        fail(recorder, &error);
}

static bool count_item(void *context, const struct feed_item *item)
{
    struct recorder *recorder = context;
    const struct event_head *head = item && item->type == FEED_EVENT ? &item->event->head : NULL;

    if (head && head->type == EVENT_LOSS)
        recorder->lost += max_i64(head->count, 1);
    else if (head && (head->type != EVENT_SPAN || head->state != SPAN_RUNNING))
        recorder->events++;
    if (recorder->child.pid && (!item || item->type == FEED_SAMPLE) &&
        child_wait(&recorder->child, 0))
        feed_finish(recorder->feed);
    return !recorder->has_failed;
}

static bool holds_archive(const char *path)
{
    DIR *directory = opendir(path);
    bool found = false;

    for (struct dirent *entry; directory && !found && (entry = readdir(directory));) {
        char *base = strstr(entry->d_name, ".meta") ? archive_base_of(entry->d_name) : NULL;
        found = base;
        free(base);
    }
    if (directory)
        closedir(directory);
    return found;
}

static size_t close_tracks(struct recorder *recorder)
{
    bool is_wanted = recorder->has_stream && !recorder->was_not_run;
    size_t written = 0;
    struct error error;

    for (struct track *track = recorder->tracks; track < recorder->tracks + recorder->count;
         track++) {
        written += track->writer && is_wanted;
        if (track->writer && !archive_writer_close(track->writer, &error))
            fail(recorder, &error);
        if (track->writer && !is_wanted)
            archive_remove(track->base);
        table_clear(&track->metrics);
        table_clear(&track->instances);
        free(track->sets.items);
        free(track->base);
    }
    free(recorder->tracks);
    return written;
}

/* A command runs only if there is a host to record it. */
static bool start_command(struct recorder *recorder)
{
    bool has_host = false;

    for (size_t i = 0; recorder->feed && i < feed_host_count(recorder->feed); i++)
        has_host |= feed_host(recorder->feed, i)->state == HOST_CONNECTED;
    if (!has_host) {
        child_cancel(&recorder->child);
        return false;
    }
    struct error error;
    bool ok = child_release(&recorder->child, &error);
    if (!ok)
        fail(recorder, &error);
    recorder->was_not_run = !ok;
    return ok;
}

static int follow_hosts(struct recorder *recorder)
{
    const struct recording *recording = recorder->recording;
    const struct string_list lists[] = {record_counters, record_summaries, recording->metrics};
    struct feed_observer observer = {recorder, recording->packed, take_record};
    struct feed_options options = recording->sources;
    struct buffer metrics = {0};
    int status;

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        buffer_add(&metrics, lists[i].items, lists[i].count * sizeof *lists[i].items);
    options.metrics = (struct string_list){(const char *const *)metrics.data,
                                           metrics.length / sizeof *options.metrics.items};
    options.metrics_optional = true;
    options.observer = &observer;
    recorder->feed = command_open_feed(&options, &status);
    buffer_free(&metrics);
    if (recorder->child.pid && !start_command(recorder) && recorder->feed)
        feed_finish(recorder->feed);
    if (recorder->feed)
        status = command_read_feed(recorder->feed, count_item, recorder);
    feed_close(recorder->feed);
    return status;
}

static void summarise(const struct recorder *recorder, size_t written)
{
    if (recorder->lost > 0)
        command_warn("at least %" PRIu64 " events were lost; the archives say when and why",
                     recorder->lost);
    command_warn("wrote %" PRIu64 " events of %zu host%s; 'pmweave -a %s' shows them",
                 recorder->events, written, written == 1 ? "" : "s", recorder->recording->output);
}

int record_hosts(const struct recording *recording)
{
    struct recorder recorder = {.recording = recording,
                                .count = recording->sources.hosts.count,
                                .lock = PTHREAD_MUTEX_INITIALIZER};
    bool is_new = access(recording->output, F_OK) < 0;
    struct error error;

    if (!recording->replaces && holds_archive(recording->output))
        return command_fail("%s already holds archives; choose another directory, or give --force",
                            recording->output);
    if (!directory_make(recording->output, &error))
        return command_fail("%s", error.message);
    if (*recording->command &&
        !child_hold(&recorder.child, recording->command, (char *[]){NULL}, &error))
        return command_fail("%s", error.message);
    recorder.tracks = must_calloc(recorder.count, sizeof *recorder.tracks);
    int status = follow_hosts(&recorder);
    size_t written = close_tracks(&recorder);

    if (written == 0 && is_new)
        rmdir(recording->output);
    if (recorder.has_failed)
        status = command_fail("%s", recorder.failure.message);
    else if (written > 0 && !recording->quiet)
        summarise(&recorder, written);
    while (recorder.child.pid)
        child_wait(&recorder.child, SECOND);
    return child_pass_on_status(&recorder.child, status);
}
