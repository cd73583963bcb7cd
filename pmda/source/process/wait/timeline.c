#include "pmda/source/process/wait/timeline.h"

#define SHORTEST_WAIT (5 * MILLISECOND)
#define LEAST_STARVATION (20 * MILLISECOND)
#define ANNOUNCE_AFTER (100 * MILLISECOND)
#define ANNOUNCE_INCOMPLETE_AFTER SECOND
#define FIRST_LOOK_DELAY (30 * MILLISECOND) /* after a job's start */
#define STEADY_LOOK_ERROR (40 * MILLISECOND)
/* Long enough to hold a turn on the CPU, when the counters catch up. */
#define STARVATION_WINDOW (100 * MILLISECOND)

static void open_span(struct thread_timeline *timeline, const struct wait *wait, int64_t start)
{
    struct wait_span *span = &timeline->open;

    span->wait = *wait;
    span->start = start;
    span->end = span->cpu = span->runnable = span->deadline = 0;
    span->ending = ENDING_UNKNOWN;
    span->was_announced = span->was_seen_twice = false;
    span->timers = 1;
    timeline->is_open = true;
}

static void close_span(struct thread_timeline *timeline, int64_t end, wait_span_list *spans)
{
    struct wait_span *span = &timeline->open;

    span->end = max_i64(end, span->start);
    if (timeline->is_open && (span->was_announced || end - span->start >= SHORTEST_WAIT))
        *ARRAY_PUSH(*spans) = *span;
    timeline->is_open = false;
}

/* The thread began the call at most `elapsed` ago. */
static void note_timer(struct wait_span *span, const struct wait *wait, int64_t elapsed)
{
    bool is_inexact = wait->timer.is_relative && wait->timer.deadline;

    span->deadline = wait->timer.deadline - (is_inexact ? elapsed : 0);
    span->may_be_older = false;
}

/* An event loop that wakes early goes back to the same deadline, as far as looks can tell. */
static bool has_new_timer(const struct wait_span *span, const struct wait *wait, int64_t time,
                          int64_t elapsed)
{
    int64_t before = span->wait.timer.deadline, change = llabs(wait->timer.deadline - before);

    return change > MILLISECOND &&
           (!wait->timer.is_relative || before <= time + elapsed || change > STEADY_LOOK_ERROR);
}

/* It has ended by `time`. One that keeps waking and waiting again is polling for something, as for
 * Python's interpreter lock; and one look cannot tell that it did not. */
static void judge_ending(struct wait_span *span, int64_t time)
{
    if (span->deadline > time && span->wait.reason == WAIT_SLEEP && !span->may_be_older)
        span->ending = ENDING_EARLY;
    else if (span->deadline && span->deadline <= time && span->was_seen_twice && span->timers == 1)
        span->ending = ENDING_EXPIRED;
}

static bool is_blocked(const struct thread_timeline *timeline)
{
    return timeline->is_open && timeline->open.wait.reason != WAIT_STARVED;
}

/* Each holder of a lock has a span. */
static bool is_same_wait(const struct wait *before, const struct wait *wait)
{
    return wait->key == before->key &&
           (wait->reason != WAIT_LOCK || before->is_incomplete || !before->holder_pid ||
            wait->holder_pid == before->holder_pid);
}

/* Judges the window up to `now`, in which every look found the thread runnable. */
static void judge_window(struct thread_timeline *timeline, struct thread_counters now,
                         wait_span_list *spans)
{
    struct thread_counters since = timeline->window;
    int64_t length = now.time - since.time, cpu = now.cpu - since.cpu;
    /* Time in the queue is counted only when the thread's turn comes. */
    int64_t runnable = cpu == 0 && length >= STARVATION_WINDOW
                           ? length
                           : min_i64(now.runnable - since.runnable, length - cpu);

    timeline->window = now;
    if (runnable < length / 4 || (runnable < LEAST_STARVATION && !timeline->is_open)) {
        close_span(timeline, since.time, spans);
        return;
    }
    if (!timeline->is_open)
        open_span(timeline, &(struct wait){.reason = WAIT_STARVED, .is_incomplete = true},
                  since.time);
    timeline->open.cpu += cpu;
    timeline->open.runnable += runnable;
}

static void end_window(struct thread_timeline *timeline, struct thread_counters at,
                       wait_span_list *spans)
{
    if (timeline->is_open && at.time - timeline->window.time < STARVATION_WINDOW / 4) {
        close_span(timeline, at.time, spans);
        return;
    }
    judge_window(timeline, at, spans);
    close_span(timeline, at.time, spans);
}

void timeline_add_look(struct thread_timeline *timeline, struct thread_counters now,
                       const struct wait *wait, wait_span_list *spans)
{
    struct thread_counters last = timeline->last;
    struct wait_span *span = &timeline->open;
    int64_t elapsed = now.time - last.time;
    int64_t awake = min_i64(now.cpu - last.cpu + now.runnable - last.runnable, elapsed);

    if (!timeline->window.time)
        timeline->window = last;
    if (is_blocked(timeline) && wait && is_same_wait(&span->wait, wait)) {
        span->cpu += now.cpu - last.cpu;
        span->runnable += now.runnable - last.runnable;
        if (wait->timer.deadline != span->wait.timer.deadline) {
            span->timers += has_new_timer(span, wait, now.time, elapsed);
            note_timer(span, wait, elapsed);
        }
        span->was_seen_twice = true;
        bool is_news = span->was_announced && span->wait.is_incomplete && !wait->is_incomplete;
        if (!span->was_announced || wait->reason == span->wait.reason)
            span->wait = *wait;
        /* A running span cannot change, so whoever watches it would never learn the rest. */
        if (is_news) {
            close_span(timeline, now.time, spans);
            open_span(timeline, wait, now.time);
        }
    } else if (is_blocked(timeline)) {
        /* Two waits share the time asleep. */
        int64_t woke = last.time + (elapsed - awake) / (wait ? 2 : 1);
        judge_ending(span, now.time);
        close_span(timeline, woke, spans);
        timeline->window = (struct thread_counters){woke, last.cpu, last.runnable};
        if (wait) {
            open_span(timeline, wait, woke + awake);
            note_timer(span, wait, elapsed);
        }
    } else if (wait) {
        end_window(timeline, (struct thread_counters){last.time + awake, now.cpu, now.runnable},
                   spans);
        open_span(timeline, wait, last.time + awake);
        note_timer(span, wait, now.cpu == last.cpu ? FIRST_LOOK_DELAY : elapsed);
        span->may_be_older = now.cpu == last.cpu && wait->timer.is_relative;
    } else if (now.time - timeline->window.time >= STARVATION_WINDOW) {
        judge_window(timeline, now, spans);
    }
    timeline->last = now;

    if (timeline->is_open && !span->was_announced &&
        now.time - span->start >=
            (span->wait.is_incomplete ? ANNOUNCE_INCOMPLETE_AFTER : ANNOUNCE_AFTER)) {
        *ARRAY_PUSH(*spans) = *span;
        span->was_announced = true;
    }
}

void timeline_finish(struct thread_timeline *timeline, int64_t time, wait_span_list *spans)
{
    if (!is_blocked(timeline) && timeline->window.time)
        end_window(timeline, timeline->last, spans);
    else if (is_blocked(timeline))
        judge_ending(&timeline->open, time);
    close_span(timeline, time, spans);
}
