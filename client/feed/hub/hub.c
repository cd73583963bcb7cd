#include "client/feed/hub/hub.h"

#include "client/base/pcp.h"
#include "client/feed/clock/axis.h"
#include "metrics/util/array.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

enum {
    CHUNKS_AHEAD_MAX = 8
};

#define TICK (250 * MILLISECOND)
#define CLOSE_TIMEOUT (200 * MILLISECOND)

struct host_channel {
    pthread_cond_t changed;
    atomic_uint pending;
    _Atomic int64_t waiting_since; /* or 0 */
    size_t chunks_ahead;
    bool has_first_status, has_correction;
    struct feed_host first_status;
    struct offline_correction correction;
    pthread_mutex_t observer_lock;
};

struct hub {
    pthread_mutex_t lock;
    pthread_cond_t thread_ended;
    size_t users; /* the consumer and the threads */
    int wake, timer, both;
    int64_t clock_offset;
    _Atomic int64_t finish_time;
    atomic_size_t series_count;
    struct read_request request;
    struct item_chunk *first, **last;
    ARRAY_OF(void *) kept;
    struct shared_axis *axis;
    struct feed_observer observer;
    size_t host_count;
    struct host_channel channels[];
};

int64_t hub_now(const struct hub *hub)
{
    return clock_read(CLOCK_BOOTTIME) + hub->clock_offset;
}

size_t hub_host_count(const struct hub *hub)
{
    return hub->host_count;
}

struct shared_axis *hub_axis(struct hub *hub)
{
    return hub->axis;
}

static void destroy(struct hub *hub)
{
    for (size_t i = 0; i < hub->kept.count; i++)
        free(hub->kept.items[i]);
    free(hub->kept.items);
    for (struct item_chunk *chunk; (chunk = hub->first);) {
        hub->first = chunk->next;
        chunk_free(chunk);
    }
    for (size_t i = 0; i < hub->host_count; i++)
        offline_correction_release(&hub->channels[i].correction);
    read_request_free(&hub->request);
    axis_free(hub->axis);
    close(hub->wake);
    close(hub->timer);
    close(hub->both);
    free(hub);
}

static bool open_descriptors(struct hub *hub, bool ticks)
{
    struct itimerspec period = {timespec_of(ticks ? TICK : 0), timespec_of(ticks ? TICK : 0)};
    struct epoll_event readable = {.events = EPOLLIN};

    hub->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    hub->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    hub->both = epoll_create1(EPOLL_CLOEXEC);
    return hub->wake >= 0 && hub->timer >= 0 && hub->both >= 0 &&
           timerfd_settime(hub->timer, 0, &period, NULL) == 0 &&
           epoll_ctl(hub->both, EPOLL_CTL_ADD, hub->wake, &readable) == 0 &&
           epoll_ctl(hub->both, EPOLL_CTL_ADD, hub->timer, &readable) == 0;
}

struct hub *hub_new(size_t host_count, bool ticks, const struct feed_observer *observer,
                    struct error *error)
{
    struct hub *hub = must_calloc(1, sizeof *hub + host_count * sizeof *hub->channels);

    pthread_mutex_init(&hub->lock, NULL);
    pthread_cond_init(&hub->thread_ended, NULL);
    for (size_t i = 0; i < host_count; i++) {
        pthread_cond_init(&hub->channels[i].changed, NULL);
        pthread_mutex_init(&hub->channels[i].observer_lock, NULL);
    }
    hub->users = 1;
    hub->host_count = host_count;
    hub->clock_offset = clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME);
    hub->finish_time = TIME_MAX;
    hub->last = &hub->first;
    hub->axis = axis_new(host_count);
    if (observer)
        hub->observer = *observer;
    if (open_descriptors(hub, ticks))
        return hub;
    error_set(error, "cannot make a descriptor to wait on: %s", strerror(errno));
    destroy(hub);
    return NULL;
}

static void wait_a_while(struct hub *hub, pthread_cond_t *condition, int64_t duration)
{
    struct timespec until = timespec_of(clock_read(CLOCK_MONOTONIC) + duration);

    pthread_cond_clockwait(condition, &hub->lock, CLOCK_MONOTONIC, &until);
}

/* These two are called with the lock. */
static void tell(struct host_channel *channel, unsigned pending)
{
    channel->pending |= pending;
    pthread_cond_signal(&channel->changed);
}

static void unlock_and_leave(struct hub *hub)
{
    bool is_last = --hub->users == 0;

    pthread_cond_signal(&hub->thread_ended);
    pthread_mutex_unlock(&hub->lock);
    if (is_last)
        destroy(hub);
}

static size_t count_hanging(struct hub *hub)
{
    size_t count = 0;

    for (size_t i = 0; i < hub->host_count; i++)
        count += hub_overdue(hub, i) > CLOSE_TIMEOUT;
    return count;
}

void hub_close(struct hub *hub)
{
    pthread_mutex_lock(&hub->lock);
    for (size_t i = 0; i < hub->host_count; i++)
        tell(&hub->channels[i], HUB_CLOSED);
    while (hub->users > 1 + count_hanging(hub))
        wait_a_while(hub, &hub->thread_ended, CLOSE_TIMEOUT / 4);
    pthread_mutex_unlock(&hub->lock);
    for (size_t i = 0; i < hub->host_count; i++) {
        pthread_mutex_lock(
            &hub->channels[i].observer_lock); /* a call that is under way ends first */
        pthread_mutex_unlock(&hub->channels[i].observer_lock);
    }
    pthread_mutex_lock(&hub->lock);
    unlock_and_leave(hub);
}

struct thread_start {
    struct hub *hub;
    void (*run)(void *argument);
    void *argument;
};

static void *run_thread(void *memory)
{
    struct thread_start start = *(struct thread_start *)memory;

    free(memory);
    start.run(start.argument);
    pthread_mutex_lock(&start.hub->lock);
    unlock_and_leave(start.hub);
    return NULL;
}

void hub_start_thread(struct hub *hub, void (*run)(void *argument), void *argument)
{
    struct thread_start *start = must_calloc(1, sizeof *start);
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all;

    *start = (struct thread_start){hub, run, argument};
    sigfillset(&all); /* signals are the consumer's */
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_mutex_lock(&hub->lock);
    hub->users++;
    pthread_mutex_unlock(&hub->lock);
    int code = pthread_create(&thread, &attributes, run_thread, start);
    if (code != 0) {
        fprintf(stderr, "pmweave: cannot start a thread for each host: %s\n", strerror(code));
        exit(EXIT_FAILURE);
    }
    pthread_attr_destroy(&attributes);
}

void hub_set_request(struct hub *hub, const struct read_request *request)
{
    pthread_mutex_lock(&hub->lock);
    read_request_copy(&hub->request, request);
    for (size_t i = 0; i < hub->host_count; i++)
        tell(&hub->channels[i], HUB_NEW_REQUEST);
    pthread_mutex_unlock(&hub->lock);
}

void hub_give_correction(struct hub *hub, size_t host, struct offline_correction correction)
{
    struct host_channel *channel = &hub->channels[host];

    pthread_mutex_lock(&hub->lock);
    offline_correction_release(&channel->correction);
    channel->correction = correction;
    channel->has_correction = true;
    pthread_mutex_unlock(&hub->lock);
}

void hub_ask_for_metrics(struct hub *hub, size_t host)
{
    pthread_mutex_lock(&hub->lock);
    tell(&hub->channels[host], HUB_LIST_METRICS);
    pthread_mutex_unlock(&hub->lock);
}

void hub_finish_at(struct hub *hub, int64_t time)
{
    pthread_mutex_lock(&hub->lock);
    for (size_t i = 0; i < hub->host_count && time < hub->finish_time; i++)
        pthread_cond_signal(&hub->channels[i].changed);
    hub->finish_time = min_i64(hub->finish_time, time);
    pthread_mutex_unlock(&hub->lock);
}

int64_t hub_finish_time(struct hub *hub)
{
    return hub->finish_time;
}

struct item_chunk *hub_take_chunk(struct hub *hub)
{
    pthread_mutex_lock(&hub->lock);
    struct item_chunk *chunk = hub->first;
    if (chunk) {
        struct host_channel *channel = &hub->channels[chunk->host];
        if (!(hub->first = chunk->next))
            hub->last = &hub->first;
        if (channel->chunks_ahead-- == CHUNKS_AHEAD_MAX / 2)
            pthread_cond_signal(&channel->changed);
    }
    pthread_mutex_unlock(&hub->lock);
    return chunk;
}

int hub_descriptor(const struct hub *hub)
{
    return hub->both;
}

void hub_wake(struct hub *hub)
{
    int saved = errno;

    eventfd_write(hub->wake, 1);
    errno = saved;
}

void hub_wait(struct hub *hub, int64_t timeout)
{
    struct pollfd waiting[] = {{hub->wake, POLLIN, 0}, {hub->timer, POLLIN, 0}};
    struct timespec limit = timespec_of(timeout);
    eventfd_t count;

    ppoll(waiting, COUNT_OF(waiting), timeout < 0 ? NULL : &limit, NULL);
    for (size_t i = 0; i < COUNT_OF(waiting); i++)
        if (waiting[i].revents)
            eventfd_read(waiting[i].fd, &count);
}

bool hub_first_status(struct hub *hub, size_t host, struct feed_host *status)
{
    pthread_mutex_lock(&hub->lock);
    bool has_first_status = hub->channels[host].has_first_status;
    if (has_first_status)
        *status = hub->channels[host].first_status;
    pthread_mutex_unlock(&hub->lock);
    return has_first_status;
}

int64_t hub_overdue(struct hub *hub, size_t host)
{
    int64_t now = hub_now(hub), since = hub->channels[host].waiting_since;

    return since ? max_i64(0, now - since) : 0;
}

unsigned hub_pending(struct hub *hub, size_t host)
{
    return hub->channels[host].pending;
}

unsigned hub_await_pending(struct hub *hub, size_t host, int64_t until)
{
    struct host_channel *channel = &hub->channels[host];

    pthread_mutex_lock(&hub->lock);
    int64_t now = hub_now(hub);
    if (!channel->pending && now < until)
        wait_a_while(hub, &channel->changed, min_i64(until - now, 3600 * SECOND));
    pthread_mutex_unlock(&hub->lock);
    return channel->pending;
}

bool hub_take_request(struct hub *hub, size_t host, struct read_request *request,
                      struct offline_correction *correction)
{
    struct host_channel *channel = &hub->channels[host];

    pthread_mutex_lock(&hub->lock);
    bool has_correction = channel->has_correction;
    channel->pending &= ~HUB_NEW_REQUEST;
    read_request_copy(request, &hub->request);
    if (has_correction) {
        offline_correction_release(correction);
        *correction = channel->correction;
        channel->correction = (struct offline_correction){0};
        channel->has_correction = false;
    }
    pthread_mutex_unlock(&hub->lock);
    return has_correction;
}

void hub_put_chunk(struct hub *hub, struct item_chunk *chunk)
{
    struct host_channel *channel = &hub->channels[chunk->host];

    pthread_mutex_lock(&hub->lock);
    bool was_empty = !hub->first;
    if (chunk->answers_request)
        channel->pending &= ~HUB_LIST_METRICS;
    *hub->last = chunk;
    hub->last = &chunk->next;
    if (was_empty)
        hub_wake(hub);
    if (++channel->chunks_ahead >= CHUNKS_AHEAD_MAX)
        while (channel->chunks_ahead >= CHUNKS_AHEAD_MAX / 2 && !(channel->pending & HUB_CLOSED))
            pthread_cond_wait(&channel->changed, &hub->lock);
    pthread_mutex_unlock(&hub->lock);
}

void hub_set_first_status(struct hub *hub, size_t host, const struct feed_host *status)
{
    pthread_mutex_lock(&hub->lock);
    hub->channels[host].first_status = *status;
    hub->channels[host].has_first_status = true;
    pthread_mutex_unlock(&hub->lock);
    hub_wake(hub);
}

void hub_set_waiting(struct hub *hub, size_t host, bool waiting)
{
    hub->channels[host].waiting_since = waiting ? hub_now(hub) : 0;
}

const struct feed_observer *hub_observer(const struct hub *hub)
{
    return hub->observer.take ? &hub->observer : NULL;
}

bool hub_begin_observing(struct hub *hub, size_t host)
{
    pthread_mutex_lock(&hub->channels[host].observer_lock);
    return !(hub->channels[host].pending & HUB_CLOSED);
}

void hub_end_observing(struct hub *hub, size_t host)
{
    pthread_mutex_unlock(&hub->channels[host].observer_lock);
}

void *hub_keep(struct hub *hub, void *memory)
{
    pthread_mutex_lock(&hub->lock);
    *ARRAY_PUSH(hub->kept) = memory;
    pthread_mutex_unlock(&hub->lock);
    return memory;
}

size_t hub_new_series_id(struct hub *hub)
{
    return hub->series_count++;
}
