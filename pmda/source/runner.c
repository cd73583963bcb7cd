#include "pmda/source/runner.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

/* The age of running spans is known only as of the last drain, so no sleep is long. */
enum {
    LONGEST_SLEEP_MS = 250,
    STOP_TIMEOUT_SECONDS = 2
};

extern const struct source_type *const __start_weave_sources[] __attribute__((weak));
extern const struct source_type *const __stop_weave_sources[] __attribute__((weak));

struct runner {
    const struct source_type *type;
    struct source_context context;
    void *source, *settings;
    _Atomic(void *) next_settings;
    atomic_bool flush, stop;
    int wake_descriptor;
    pthread_t thread;
};

struct runners {
    size_t count;
    struct runner all[];
};

size_t source_type_count(void)
{
    return ((uintptr_t)__stop_weave_sources - (uintptr_t)__start_weave_sources) /
           sizeof *__start_weave_sources;
}

const struct source_type *source_type_at(size_t index)
{
    return __start_weave_sources[index];
}

static void sleep_for(struct runner *runner, int milliseconds)
{
    const struct source_type *type = runner->type;
    struct pollfd wakers[] = {
        {.fd = runner->wake_descriptor, .events = POLLIN},
        {.fd = type->wake_descriptor ? type->wake_descriptor(runner->source) : -1,
         .events = POLLIN},
    };
    eventfd_t unused;

    if (milliseconds < 0 || milliseconds > LONGEST_SLEEP_MS)
        milliseconds = LONGEST_SLEEP_MS;
    if (poll(wakers, COUNT_OF(wakers), milliseconds) > 0 && wakers[0].revents)
        eventfd_read(runner->wake_descriptor, &unused);
}

static void take_new_settings(struct runner *runner)
{
    void *settings = atomic_exchange(&runner->next_settings, NULL);

    if (!settings)
        return;
    runner->type->reconfigure(runner->source, settings);
    runner->type->free_settings(runner->settings);
    runner->settings = settings;
}

static void *run(void *argument)
{
    struct runner *runner = argument;
    struct sink *sink = runner->context.sink;
    bool flush = false;

    while (!runner->stop) {
        /* Before the requests are looked at, so that one made earlier is among them. */
        int64_t began = clock_raw_now();
        take_new_settings(runner);
        flush |= atomic_exchange(&runner->flush, false);
        sink->is_waiting = false;
        sink->audience = 0;
        int pause = runner->type->drain(runner->source, flush);
        if (pause == DRAIN_AGAIN)
            continue;
        if (pause >= DRAIN_PARTLY) {
            pause -= DRAIN_PARTLY;
        } else if (!sink->is_waiting) {
            flush = false;
            sink_note_drained(sink, began);
        }
        sleep_for(runner, pause);
    }
    return NULL;
}

struct runners *runners_start(struct core *core, const struct source_context *context,
                              void **settings)
{
    size_t count = source_type_count();
    struct runners *runners = must_calloc(1, sizeof *runners + count * sizeof *runners->all);

    runners->count = count;
    for (size_t i = 0; i < count; i++) {
        struct runner *runner = &runners->all[i];
        runner->type = source_type_at(i);
        runner->context = *context;
        runner->context.sink = core_add_sink(core, runner->type->name);
        runner->settings = settings[i];
        runner->wake_descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    }
    for (struct runner *runner = runners->all; runner < runners->all + count; runner++)
        runner->source = runner->type->open(&runner->context, runner->settings);
    for (struct runner *runner = runners->all; runner < runners->all + count; runner++) {
        runner->context.sink->may_pause = true;
        if (runner->wake_descriptor < 0 ||
            (errno = pthread_create(&runner->thread, NULL, run, runner))) {
            pmNotifyErr(LOG_CRIT, "cannot start the source %s: %s", runner->type->name,
                        strerror(errno));
            exit(EXIT_FAILURE);
        }
        pthread_setname_np(runner->thread, runner->type->name);
    }
    return runners;
}

void runners_reconfigure(struct runners *runners, void **settings)
{
    for (size_t i = 0; i < runners->count; i++) {
        void *never_used = atomic_exchange(&runners->all[i].next_settings, settings[i]);
        if (never_used)
            runners->all[i].type->free_settings(never_used);
    }
    runners_wake(runners, false);
}

bool runners_stop(struct runners *runners)
{
    struct timespec limit;
    bool all_stopped = true;

    for (size_t i = 0; i < runners->count; i++) {
        runners->all[i].stop = true;
        runners->all[i].context.sink->may_pause = false;
    }
    runners_wake(runners, false);
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += STOP_TIMEOUT_SECONDS;
    for (struct runner *runner = runners->all; runner < runners->all + runners->count; runner++) {
        if (pthread_timedjoin_np(runner->thread, NULL, &limit) != 0) {
            pmNotifyErr(LOG_WARNING, "the source %s is stuck; leaving without it",
                        runner->type->name);
            all_stopped = false;
            continue;
        }
        runner->type->close(runner->source);
        runner->type->free_settings(runner->settings);
        if (runner->next_settings)
            runner->type->free_settings(runner->next_settings);
        close(runner->wake_descriptor);
    }
    if (all_stopped)
        free(runners);
    return all_stopped;
}

void runners_wake(struct runners *runners, bool flush)
{
    for (size_t i = 0; i < runners->count; i++) {
        if (flush)
            runners->all[i].flush = true;
        eventfd_write(runners->all[i].wake_descriptor, 1);
    }
}

void runners_wake_waiting(struct runners *runners)
{
    for (size_t i = 0; i < runners->count; i++)
        if (runners->all[i].context.sink->is_waiting)
            eventfd_write(runners->all[i].wake_descriptor, 1);
}

void runners_refresh(struct runners *runners)
{
    for (size_t i = 0; i < runners->count; i++)
        if (runners->all[i].type->refresh)
            runners->all[i].type->refresh(runners->all[i].source);
}

int runners_control(struct runners *runners, const struct control *control, struct error *error)
{
    int result = 0;

    for (size_t i = 0; i < runners->count && result >= 0; i++) {
        const struct runner *runner = &runners->all[i];
        int taken =
            runner->type->control ? runner->type->control(runner->source, control, error) : 0;
        if (taken != 0)
            result = taken;
    }
    runners_wake(runners, false);
    return result;
}

int64_t runners_drained(const struct runners *runners, bool with_waiting)
{
    int64_t drained = clock_raw_now();

    for (size_t i = 0; i < runners->count; i++)
        if (with_waiting || !runners->all[i].context.sink->waiting_since)
            drained = min_i64(drained, runners->all[i].context.sink->drained);
    return drained;
}

void runners_post_health(const struct runners *runners)
{
    for (size_t i = 0; i < runners->count; i++) {
        int64_t drained = runners->all[i].context.sink->drained;
        if (drained > 0)
            registry_post_int(METRIC_AGENT_BEHIND, runners->all[i].type->name,
                              clock_raw_now() - drained);
    }
}
