#include "client/reading/reading.h"

#include <signal.h>
#include <stdlib.h>

struct host_account {
    bool has_answered, is_in_trouble;
};

struct feed_reading {
    struct feed *feed;
    struct host_account *hosts;
    struct buffer missing; /* the subjects of NOTICE_METRIC, each with its NUL */
    int status;
};

static struct feed *volatile interruptible;
static volatile sig_atomic_t interruptions;

struct feed *command_open_feed(const struct feed_options *options, int *status)
{
    enum feed_failure failure;
    struct error error;
    struct feed *feed = feed_open(options, &failure, &error);

    if (!feed)
        *status = (failure == FEED_MISUSED ? command_misuse : command_fail)("%s", error.message);
    return feed;
}

static void interrupt(int number)
{
    (void)number;
    interruptions++;
    feed_interrupt(interruptible);
}

static bool gives_no_events(enum host_state state)
{
    return state == HOST_NO_AGENT || state == HOST_DENIED;
}

/* Returns whether there is any use in going on. */
static bool note_state(struct feed_reading *reading, size_t index)
{
    const struct feed_host *host = feed_host(reading->feed, index);
    struct host_account *account = &reading->hosts[index];
    bool wants_only_events = feed_wants_only_events(reading->feed);
    bool is_well = host->state == HOST_CONNECTED || host->state == HOST_ENDED;
    size_t hopeless = 0;

    if (is_well && account->is_in_trouble)
        command_warn("%s: connected", host->name);
    else if (!is_well && host->state != HOST_DAMAGED &&
             (host->state != HOST_NO_AGENT || wants_only_events))
        command_warn("%s", host->problem.message);
    account->is_in_trouble = !is_well && host->state != HOST_DAMAGED;
    account->has_answered |= is_well || (gives_no_events(host->state) && !wants_only_events);
    if (!host->live)
        account->has_answered = !(gives_no_events(host->state) && wants_only_events);

    for (size_t i = 0; i < feed_host_count(reading->feed); i++)
        hopeless += reading->hosts[i].is_in_trouble && !reading->hosts[i].has_answered &&
                    gives_no_events(feed_host(reading->feed, i)->state);
    return !host->live || hopeless < feed_host_count(reading->feed);
}

/* A live feed has no end to wait for, so a metric that no host has ends it. */
static bool note_notice(struct feed_reading *reading, const struct notice *notice)
{
    const struct buffer *missing = &reading->missing;
    size_t lacking = 0;

    command_warn("%s", notice->message);
    if (notice->kind != NOTICE_OTHER)
        reading->status = EXIT_FAILED;
    if (notice->kind != NOTICE_METRIC || !feed_is_live(reading->feed))
        return true;
    buffer_add(&reading->missing, notice->subject, strlen(notice->subject) + 1);
    for (size_t at = 0; at < missing->length; at += strlen(missing->data + at) + 1)
        lacking += !strcmp(missing->data + at, notice->subject);
    return lacking < feed_host_count(reading->feed);
}

/* The first signal lets live hosts deliver what has happened so far. Returns whether all was read.
 */
static bool read_items(struct feed_reading *reading, feed_consumer *take, void *context)
{
    struct feed *feed = reading->feed;
    struct feed_item item;

    for (bool goes_on = true; goes_on;) {
        if (interruptions > feed_is_live(feed)) {
            reading->status = command_fail("interrupted");
            return false;
        }
        if (interruptions)
            feed_finish(feed);
        enum feed_status status = feed_next(feed, &item, 0);
        if (status == FEED_IDLE && !take(context, NULL))
            return false;
        if (status == FEED_IDLE)
            status = feed_next(feed, &item, interruptions ? SECOND / 10 : SECOND);
        if (status == FEED_END)
            return true;
        if (status == FEED_IDLE)
            continue;
        if (item.type == FEED_STATE && !note_state(reading, item.host))
            return true;
        if (item.type == FEED_NOTICE)
            goes_on = note_notice(reading, item.notice);
        else if (item.type != FEED_STATE && item.type != FEED_METRICS)
            goes_on = take(context, &item);
    }
    return false;
}

int command_read_feed(struct feed *feed, feed_consumer *take, void *context)
{
    static const int signals[] = {SIGINT, SIGTERM};
    struct sigaction action = {.sa_handler = interrupt, .sa_flags = SA_RESTART};
    struct sigaction before[COUNT_OF(signals)];
    struct feed_reading reading = {
        feed, must_calloc(feed_host_count(feed), sizeof *reading.hosts), {0}, EXIT_OK};

    interruptible = feed;
    interruptions = 0;
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &action, &before[i]);
    bool has_read_all = read_items(&reading, take, context);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &before[i], NULL);
    for (size_t i = 0; has_read_all && i < feed_host_count(feed); i++)
        if (!reading.hosts[i].has_answered)
            reading.status = EXIT_FAILED;
    buffer_free(&reading.missing);
    free(reading.hosts);
    return reading.status;
}
