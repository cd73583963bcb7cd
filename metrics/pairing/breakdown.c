#include "metrics/pairing/breakdown.h"

#include "metrics/util/array.h"
#include "metrics/util/hash_table.h"

#include <stdlib.h>

#define STILL_RUNNING INT64_MAX

/* A thread's state, or the life of a process's child or thread. */
struct thread_interval {
    int64_t start, end;
    int32_t what; /* enum thread_state, or an id */
};

struct thread_intervals {
    struct thread_interval *items;
    size_t count, capacity;
    bool unsorted;
};

struct thread_history {
    struct hash_link link; /* the id is the hash */
    struct thread_intervals states;
    struct thread_intervals children; /* processes */
    struct thread_intervals threads;  /* other than this, the first */
    uint64_t visited_by;
    int32_t listed_in; /* the process whose `threads` have it */
};

/* Where a thread enters or leaves a state. */
struct state_change {
    int64_t time;
    int state, step;
};

struct breakdown {
    struct hash_table threads;
    ARRAY_OF(struct state_change) changes;
    ARRAY_OF(struct thread_interval) waiting;
    uint64_t splits;
    int64_t forgotten_until;
};

static const char *const span_names[] = {"thread:running", "thread:runnable", "thread:blocked"};

static bool is_kernel_span(const struct event *event)
{
    return source_traits(event->head.source)->is_system && event->head.type == EVENT_SPAN;
}

enum thread_state thread_state_of(const struct event *event)
{
    for (size_t i = 0; is_kernel_span(event) && i < COUNT_OF(span_names); i++)
        if (text_equal(event->name, text_of(span_names[i])))
            return i;
    return THREAD_UNKNOWN;
}

const char *thread_state_label(enum thread_state state)
{
    static const char *const labels[] = {"on CPU", "waiting for a CPU", "blocked", "not traced"};

    return labels[min_size(state, THREAD_UNKNOWN)];
}

struct breakdown *breakdown_new(void)
{
    return must_calloc(1, sizeof(struct breakdown));
}

static bool free_thread(void *value, void *unused)
{
    struct thread_history *thread = value;

    (void)unused;
    free(thread->states.items);
    free(thread->children.items);
    free(thread->threads.items);
    free(thread);
    return false;
}

void breakdown_free(struct breakdown *breakdown)
{
    if (!breakdown)
        return;
    hash_table_sift(&breakdown->threads, free_thread, NULL);
    hash_table_free(&breakdown->threads);
    free(breakdown->changes.items);
    free(breakdown->waiting.items);
    free(breakdown);
}

static struct thread_history *thread_of(struct breakdown *breakdown, int32_t tid)
{
    struct thread_history *thread = hash_table_find(&breakdown->threads, (uint32_t)tid, NULL);

    if (!thread) {
        thread = must_calloc(1, sizeof *thread);
        hash_table_insert(&breakdown->threads, &thread->link, (uint32_t)tid);
    }
    return thread;
}

static bool is_same(const struct thread_interval *a, const struct thread_interval *b)
{
    return a->start == b->start && a->what == b->what;
}

static void add_interval(struct thread_intervals *list, struct thread_interval interval)
{
    if (list->count > 0) {
        struct thread_interval *last = &list->items[list->count - 1];
        if (is_same(last, &interval)) {
            last->end = min_i64(last->end, interval.end);
            return;
        }
        list->unsorted |= last->start >= interval.start;
    }
    *ARRAY_PUSH(*list) = interval;
}

static int64_t end_of(const struct event_head *span)
{
    int64_t end;

    return __builtin_add_overflow(span->time, max_i64(span->duration, 0), &end) ? INT64_MAX : end;
}

void breakdown_add(struct breakdown *breakdown, const struct event *event)
{
    const struct event_head *head = &event->head;
    enum thread_state state = thread_state_of(event);
    int64_t end = head->state == SPAN_RUNNING ? STILL_RUNNING : end_of(head);
    struct field parent;

    if (state != THREAD_UNKNOWN) {
        struct thread_history *thread = thread_of(breakdown, head->tid);
        add_interval(&thread->states, (struct thread_interval){head->time, end, state});
        if (head->pid != head->tid && thread->listed_in != head->pid)
            add_interval(&thread_of(breakdown, head->pid)->threads,
                         (struct thread_interval){head->time, STILL_RUNNING, head->tid});
        thread->listed_in = head->pid;
    } else if (is_kernel_span(event) && text_equal(event->name, TEXT("process:life")) &&
               fields_find(event->fields, TEXT("ppid"), &parent) && parent.type == FIELD_INT) {
        add_interval(&thread_of(breakdown, (int32_t)parent.integer)->children,
                     (struct thread_interval){head->time, end, head->pid});
    }
}

static int by_start(const void *first, const void *second)
{
    const struct thread_interval *a = first, *b = second;

    return ORDER(a->start, b->start) ?: ORDER(a->end, b->end) ?: ORDER(a->what, b->what);
}

/* A final record sorts before the running one that it replaces. */
static void sort(struct thread_intervals *list)
{
    size_t kept = 0;

    if (!list->unsorted)
        return;
    ARRAY_SORT(*list, by_start);
    for (size_t i = 0; i < list->count; i++)
        if (kept == 0 || !is_same(&list->items[kept - 1], &list->items[i]))
            list->items[kept++] = list->items[i];
    list->count = kept;
    list->unsorted = false;
}

/* The first that starts at `time` or later. */
static size_t first_from(struct thread_intervals *list, int64_t time)
{
    sort(list);
    size_t low = 0, high = list->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (list->items[middle].start < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void drop_ended(struct thread_intervals *list, int64_t time)
{
    size_t kept = 0;

    sort(list);
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].end >= time)
            list->items[kept++] = list->items[i];
    list->count = kept;
}

static bool keep_if_recent(void *value, void *context)
{
    const struct breakdown *breakdown = context;
    struct thread_history *thread = value;

    /* A thread is listed for as long as something is known of it. */
    for (size_t i = 0; i < thread->threads.count; i++)
        if (!hash_table_find(&breakdown->threads, (uint32_t)thread->threads.items[i].what, NULL))
            thread->threads.items[i].end = INT64_MIN;
    drop_ended(&thread->threads, breakdown->forgotten_until);
    drop_ended(&thread->states, breakdown->forgotten_until);
    drop_ended(&thread->children, breakdown->forgotten_until);
    return thread->states.count || thread->children.count || thread->threads.count ||
           free_thread(thread, NULL);
}

void breakdown_forget(struct breakdown *breakdown, int64_t time)
{
    breakdown->forgotten_until = time;
    hash_table_sift(&breakdown->threads, keep_if_recent, breakdown);
}

static void add_states(struct breakdown *breakdown, struct thread_history *thread,
                       struct thread_interval within)
{
    struct thread_intervals *states = &thread->states;
    size_t at = first_from(states, within.start);

    for (at -= at > 0; at < states->count && states->items[at].start < within.end; at++) {
        struct thread_interval state = states->items[at];
        /* The final record of a running span may have been lost. */
        if (at + 1 < states->count)
            state.end = min_i64(state.end, states->items[at + 1].start);
        int64_t start = max_i64(state.start, within.start), end = min_i64(state.end, within.end);
        if (start >= end)
            continue;
        *ARRAY_PUSH(breakdown->changes) = (struct state_change){start, state.what, 1};
        *ARRAY_PUSH(breakdown->changes) = (struct state_change){end, state.what, -1};
    }
}

static void add_waiting(struct breakdown *breakdown, struct thread_intervals *list, size_t first,
                        int64_t from, int64_t until)
{
    for (size_t i = first; i < list->count && list->items[i].start < until; i++) {
        struct thread_interval next = {max_i64(list->items[i].start, from), until,
                                       list->items[i].what};
        *ARRAY_PUSH(breakdown->waiting) = next;
    }
}

/* `first.what` is a thread. An id that is used twice within the span is taken for one thread. */
static void gather(struct breakdown *breakdown, struct thread_interval first, bool with_descendants)
{
    breakdown->splits++;
    breakdown->changes.count = breakdown->waiting.count = 0;
    *ARRAY_PUSH(breakdown->waiting) = first;
    for (size_t at = 0; at < breakdown->waiting.count; at++) {
        struct thread_interval next = breakdown->waiting.items[at];
        struct thread_history *thread =
            hash_table_find(&breakdown->threads, (uint32_t)next.what, NULL);
        if (!thread || thread->visited_by == breakdown->splits)
            continue;
        thread->visited_by = breakdown->splits;
        add_states(breakdown, thread, next);
        if (!with_descendants)
            continue;
        sort(&thread->threads);
        add_waiting(breakdown, &thread->threads, 0, next.start, next.end);
        add_waiting(breakdown, &thread->children, first_from(&thread->children, next.start),
                    next.start, next.end);
    }
}

static int by_time(const void *a, const void *b)
{
    return ORDER(((const struct state_change *)a)->time, ((const struct state_change *)b)->time);
}

bool breakdown_split(struct breakdown *breakdown, const struct event_head *span,
                     int64_t times[static THREAD_STATE_COUNT])
{
    bool is_shell = source_traits(span->source)->is_script;
    int32_t first = is_shell || !span->tid ? span->pid : span->tid;
    int threads[THREAD_STATE_COUNT] = {[THREAD_UNKNOWN] = 1};
    int64_t since = span->time;

    gather(breakdown, (struct thread_interval){span->time, end_of(span), first}, is_shell);
    ARRAY_SORT(breakdown->changes, by_time);
    const struct state_change *changes = breakdown->changes.items;
    size_t count = breakdown->changes.count;

    memset(times, 0, THREAD_STATE_COUNT * sizeof *times);
    for (size_t i = 0; i < count; i++) {
        enum thread_state state = THREAD_RUNNING;
        while (threads[state] <= 0)
            state++;
        times[state] += changes[i].time - since;
        since = changes[i].time;
        threads[changes[i].state] += changes[i].step;
    }
    times[THREAD_UNKNOWN] += end_of(span) - since;
    return count > 0;
}
