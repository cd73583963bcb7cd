/*
 * The hosts' threads fetch, match and hold. This thread does all the writing, so a firing delays no
 * fetch, and a host that has died still has its last seconds saved.
 */
#include "client/trigger/trigger.h"

#include "client/reading/reading.h"
#include "client/trigger/saver.h"
#include "client/trigger/shelf.h"
#include "metrics/util/format.h"

#include <inttypes.h>
#include <signal.h>

#define DEFAULT_MAX_SIZE (1024 * MEBIBYTE)
#define LATENESS_MAX (15 * SECOND) /* of a match, for all that came before it to be still held */
#define SILENCE_MAX (5 * SECOND)   /* of a host, before a set does without it */
#define BEHIND_MAX (60 * SECOND)   /* likewise, of one that answers */

struct trigger {
    const struct trigger_options *options;
    struct record_options recording;
    int64_t lead;
    struct shelf shelf;
    struct watcher *watcher;
    struct feed *feed;
    struct host_saver *savers;

    /* Of the oldest firing in the queue. */
    bool has_set, is_open;
    uint64_t saved_matches;
    struct allowance allowance;

    uint64_t kept_free; /* as at the start, or else each set would take half of what is left */
    bool is_ending, has_told_of_skipping;
    bool has_told_of_loss[LOSS_CAUSE_COUNT];
    int status;
};

/* Whether there is no more use in waiting for the hosts to get to `time`. */
static bool have_passed(struct trigger *trigger, int64_t time)
{
    int64_t now = clock_read(CLOCK_MONOTONIC);

    for (size_t i = 0; i < trigger->watcher->count && !trigger->is_ending; i++) {
        struct host_progress progress = watcher_progress(trigger->watcher, i);
        if (now < time || (progress.complete < time && now - progress.heard < SILENCE_MAX &&
                           now - time < BEHIND_MAX))
            return false;
    }
    return true;
}

static bool begin_set(struct trigger *trigger, const struct firing *firing)
{
    int64_t time = firing->first_match + clock_read(CLOCK_REALTIME) - clock_read(CLOCK_MONOTONIC);
    struct buffer note = {0};
    struct error error;

    buffer_format(&note, "pmweave record saved these archives when this trigger matched:\n%s\n",
                  trigger->options->filter);
    trigger->has_set = shelf_add_set(&trigger->shelf, time, buffer_text(&note), &error);
    buffer_free(&note);
    if (!trigger->has_set)
        trigger->status = command_fail("a match is not saved: %s", error.message);
    for (size_t i = 0; trigger->has_set && i < trigger->watcher->count; i++)
        saver_begin_set(&trigger->savers[i], &trigger->watcher->hosts[i], firing->window.start,
                        trigger->lead);
    return trigger->has_set;
}

static void open_archives(struct trigger *trigger, const struct firing *firing)
{
    const struct shelved_set *set = &ARRAY_LAST(trigger->shelf.sets);
    struct allowance *allowance = &trigger->allowance;

    allowance_init(allowance, set->path, trigger->recording.max_size, trigger->watcher->count);
    allowance->used += set->size;
    allowance->kept_free = trigger->kept_free = trigger->kept_free ?: allowance->kept_free;
    for (size_t i = 0; i < trigger->watcher->count; i++)
        saver_open(&trigger->savers[i], set->path, feed_host(trigger->feed, i),
                   trigger->recording.packed, allowance);
    if (firing->skipped && !trigger->saved_matches)
        saver_report(trigger->savers, firing->skipped_range, LOSS_RECORDING_LIMIT,
                     (int64_t)firing->skipped,
                     "these matches came too often to be saved; lower --holdoff");
    trigger->is_open = true;
}

static void prune(struct trigger *trigger)
{
    uint64_t limit = trigger->recording.max_size;

    ARRAY_LAST(trigger->shelf.sets).size = min_size(trigger->allowance.used, limit);
    size_t removed = shelf_prune(&trigger->shelf, limit);
    if (removed > 0 && !trigger->recording.quiet)
        command_warn("removed the oldest %zu set%s, to keep within --max-size", removed,
                     removed == 1 ? "" : "s");
}

static void tell_of_set(struct trigger *trigger, const struct firing *firing,
                        const struct recorded_totals *totals)
{
    const char *path = ARRAY_LAST(trigger->shelf.sets).path;
    const struct event_count *count = &totals->count;

    if (trigger->allowance.stopped)
        command_warn("%s lacks its last events: %s", path, trigger->allowance.cause.message);
    else if (totals->cut_short > 0)
        command_warn("%s lacks the last events of %zu host%s", path, totals->cut_short,
                     totals->cut_short == 1 ? "" : "s");
    if (trigger->allowance.stopped == STOPPED_BY_TROUBLE)
        trigger->status = EXIT_FAILED;
    if (count->lost > 0)
        command_warn("%s%" PRIu64 " events were lost; %s says when and why",
                     count->uncounted ? "at least " : "", count->lost, path);
    else if (count->uncounted)
        command_warn("events were lost; %s says when and why", path);
    if (!trigger->recording.quiet && totals->archives > 0)
        command_warn("saved %" PRIu64 "%s events around %" PRIu64 " match%s in %s%s", count->events,
                     trigger->saved_matches ? " more" : "", firing->matches,
                     firing->matches == 1 ? "" : "es", path,
                     totals->packed ? "; they are packed, so only pmweave reads them" : "");
}

static void close_archives(struct trigger *trigger, const struct firing *firing)
{
    struct recorded_totals totals = {0};

    for (size_t i = 0; i < trigger->watcher->count; i++)
        saver_close(&trigger->savers[i], firing->window, &totals);
    prune(trigger);
    tell_of_set(trigger, firing, &totals);
    allowance_free(&trigger->allowance);
    trigger->is_open = false;
    trigger->saved_matches = firing->matches;
}

/* Gives the oldest firing that has matches still to be saved. */
static bool next_firing(struct trigger *trigger, struct firing *firing)
{
    struct firings *firings = &trigger->watcher->firings;

    pthread_mutex_lock(&trigger->watcher->lock);
    if (firings->queue.count > 1 && firings->queue.items->matches == trigger->saved_matches) {
        ARRAY_DROP_FIRST(firings->queue, 1);
        trigger->has_set = false;
        trigger->saved_matches = 0;
    }
    *firing = firings->queue.count ? *firings->queue.items : (struct firing){0};
    bool is_skipping = firings->skipped > 0;
    pthread_mutex_unlock(&trigger->watcher->lock);

    if (is_skipping && !trigger->has_told_of_skipping)
        command_warn("the trigger matches too often, so only one set is saved every %s",
                     format_round_duration(firings->holdoff).text);
    trigger->has_told_of_skipping = is_skipping;
    return firing->matches != trigger->saved_matches;
}

/*
 * Returns whether the firing is dealt with. It is looked at again after each wait, because the
 * hosts may have given other matches on their way.
 */
static bool advance(struct trigger *trigger, struct firing *firing)
{
    if (!trigger->has_set) {
        if (!have_passed(trigger, firing->first_match))
            return false;
        if (next_firing(trigger, firing) && !begin_set(trigger, firing)) {
            trigger->saved_matches = firing->matches;
            return true;
        }
    }
    if (!trigger->is_open)
        open_archives(trigger, firing);
    for (size_t i = 0; i < trigger->watcher->count; i++)
        saver_write(&trigger->savers[i], firing->window.end);
    prune(trigger);

    int64_t end = firing->window.end;
    if (!have_passed(trigger, end))
        return false;
    if (next_firing(trigger, firing) && (firing->window.end == end || trigger->is_ending))
        close_archives(trigger, firing);
    return !trigger->is_open;
}

static void save_what_is_due(struct trigger *trigger)
{
    struct firing firing;
    bool is_pending;

    while ((is_pending = next_firing(trigger, &firing)) && advance(trigger, &firing))
        continue;
    trigger->watcher->waiting = is_pending ? trigger->feed : NULL;
}

static bool take_item(void *context, const struct feed_item *item)
{
    struct trigger *trigger = context;

    if (item && item->type == FEED_EVENT && !trigger->has_told_of_loss[item->event->head.cause]) {
        trigger->has_told_of_loss[item->event->head.cause] = true;
        command_warn("%s: events were lost: %s", feed_host(trigger->feed, item->host)->name,
                     loss_cause_name(item->event->head.cause));
    }
    if (!item)
        save_what_is_due(trigger);
    return true;
}

static void watch(struct trigger *trigger)
{
    struct feed_observer observer = watcher_observer(trigger->watcher);
    struct feed_options sources = trigger->recording.sources;
    /* -x must not hide the matches. */
    char *filter = sources.filter && sources.filter[strspn(sources.filter, " \t\n")]
                       ? must_format("(%s) || (%s)", sources.filter, trigger->options->filter)
                       : NULL;

    sources.filter = filter;
    sources.observer = &observer;
    sources.recent = true;
    sources.recent_length = trigger->options->before + 1;
    if ((trigger->feed = command_open_feed(&sources, &trigger->status))) {
        if (!trigger->recording.quiet)
            command_warn("waiting for a match; sets of archives go into %s",
                         trigger->shelf.directory);
        int status = command_read_feed(trigger->feed, take_item, trigger);
        trigger->is_ending = true;
        save_what_is_due(trigger);
        trigger->status = trigger->status ?: status;
        feed_close(trigger->feed);
    }
    if (trigger->watcher->firings.skipped > 0)
        command_warn("the last %" PRIu64 " matches came too often to be saved; lower --holdoff",
                     trigger->watcher->firings.skipped);
    free(filter);
}

int trigger_run(const struct record_options *recording, const struct trigger_options *options)
{
    struct trigger trigger = {.options = options, .recording = *recording};
    size_t hosts = recording->sources.hosts.count;
    int64_t *interval = &trigger.recording.sources.interval;
    struct error error;

    trigger.recording.max_size = recording->max_size ?: DEFAULT_MAX_SIZE;
    *interval =
        *interval ?: clamp_i64((options->before + options->after) / 10, 100 * MILLISECOND, SECOND);
    /* Time for a sample, and for the probes that place the host, which are rarer among many. */
    trigger.lead = *interval + clamp_i64((int64_t)hosts * SECOND / 8, SECOND, 4 * SECOND);
    signal(SIGXFSZ, SIG_IGN);
    if (shelf_open(&trigger.shelf, recording->output, &error)) {
        trigger.watcher =
            watcher_new(&trigger.recording, options, options->before + trigger.lead + LATENESS_MAX);
        trigger.savers = must_calloc(hosts, sizeof *trigger.savers);
        watch(&trigger);
        free(trigger.savers);
        watcher_free(trigger.watcher);
    } else {
        trigger.status = command_fail("%s", error.message);
    }
    shelf_close(&trigger.shelf);
    return trigger.status;
}
