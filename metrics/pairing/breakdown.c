#include "metrics/pairing/breakdown.h"

#include "metrics/util/array.h"
#include "metrics/pairing/map.h"

#include <stdlib.h>

#define STILL_RUNNING INT64_MAX

/* A thread's state, or the life of a process's child or thread. */
struct stretch {
    int64_t start, end;
    int32_t what; /* enum thread_state, or an id */
};

struct stretches {
    struct stretch *items;
    size_t count, capacity;
    bool unsorted;
};

struct thread {
    struct stretches states;
    struct stretches children; /* processes */
    struct stretches threads;  /* other than this, the first */
    uint64_t visited_by;
    int32_t listed_in; /* the process whose `threads` have it */
};

/* Where a thread enters or leaves a state. */
struct change {
    int64_t time;
    int state, step;
};

struct breakdown {
    struct map threads;
    ARRAY_OF(struct change) changes;
    ARRAY_OF(struct stretch) waiting;
    uint64_t splits;
};

static const char *const span_names[] = {"thread:running", "thread:runnable", "thread:blocked"};

static bool is_kernel_span(const struct event *event)
{
    return event->head.source == SOURCE_KERNEL && event->head.type == EVENT_SPAN;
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

static void free_thread(void *value)
{
    struct thread *thread = value;

    free(thread->states.items);
    free(thread->children.items);
    free(thread->threads.items);
    free(thread);
}

void breakdown_free(struct breakdown *breakdown)
{
    if (!breakdown)
        return;
    map_free(&breakdown->threads, free_thread);
    free(breakdown->changes.items);
    free(breakdown->waiting.items);
    free(breakdown);
}

static struct thread *thread_of(struct breakdown *breakdown, int32_t tid)
{
    struct thread *thread = map_get(&breakdown->threads, (uint32_t)tid);

    if (!thread)
        map_set(&breakdown->threads, (uint32_t)tid, thread = must_calloc(1, sizeof *thread));
    return thread;
}

static bool is_same(const struct stretch *a, const struct stretch *b)
{
    return a->start == b->start && a->what == b->what;
}

static void add_stretch(struct stretches *list, struct stretch stretch)
{
    if (list->count > 0) {
        struct stretch *last = &list->items[list->count - 1];
        if (is_same(last, &stretch)) {
            last->end = min_i64(last->end, stretch.end);
            return;
        }
        list->unsorted |= last->start >= stretch.start;
    }
    *ARRAY_PUSH(*list) = stretch;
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
        struct thread *thread = thread_of(breakdown, head->tid);
        add_stretch(&thread->states, (struct stretch){head->time, end, state});
        if (head->pid != head->tid && thread->listed_in != head->pid)
            add_stretch(&thread_of(breakdown, head->pid)->threads,
                        (struct stretch){head->time, STILL_RUNNING, head->tid});
        thread->listed_in = head->pid;
    } else if (is_kernel_span(event) && text_equal(event->name, TEXT("process:life")) &&
               fields_find(event->fields, TEXT("ppid"), &parent) && parent.type == FIELD_INT) {
        add_stretch(&thread_of(breakdown, (int32_t)parent.integer)->children,
                    (struct stretch){head->time, end, head->pid});
    }
}

static int by_start(const void *first, const void *second)
{
    const struct stretch *a = first, *b = second;

    return ORDER(a->start, b->start) ?: ORDER(a->end, b->end) ?: ORDER(a->what, b->what);
}

/* A final record sorts before the running one that it replaces. */
static void sort(struct stretches *list)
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
static size_t first_from(struct stretches *list, int64_t time)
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

static void drop_ended(struct stretches *list, int64_t time)
{
    size_t kept = 0;

    sort(list);
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].end >= time)
            list->items[kept++] = list->items[i];
    list->count = kept;
}

static bool forget_states(void *value, void *time)
{
    struct thread *thread = value;

    drop_ended(&thread->states, *(int64_t *)time);
    drop_ended(&thread->children, *(int64_t *)time);
    if (thread->states.count || thread->children.count || thread->threads.count)
        return true;
    free_thread(thread);
    return false;
}

void breakdown_forget(struct breakdown *breakdown, int64_t time)
{
    const struct map *map = &breakdown->threads;

    /* A thread is listed for as long as something is known of it. */
    for (size_t i = 0; i < map->capacity; i++) {
        struct thread *process = map->slots[i].value;
        for (size_t j = 0; process && j < process->threads.count; j++)
            if (!map_get(map, (uint32_t)process->threads.items[j].what))
                process->threads.items[j].end = INT64_MIN;
        if (process)
            drop_ended(&process->threads, time);
    }
    map_sift(&breakdown->threads, forget_states, &time);
}

static void add_states(struct breakdown *breakdown, struct thread *thread, struct stretch within)
{
    struct stretches *states = &thread->states;
    size_t at = first_from(states, within.start);

    for (at -= at > 0; at < states->count && states->items[at].start < within.end; at++) {
        struct stretch state = states->items[at];
        /* The final record of a running span may have been lost. */
        if (at + 1 < states->count)
            state.end = min_i64(state.end, states->items[at + 1].start);
        int64_t start = max_i64(state.start, within.start), end = min_i64(state.end, within.end);
        if (start >= end)
            continue;
        *ARRAY_PUSH(breakdown->changes) = (struct change){start, state.what, 1};
        *ARRAY_PUSH(breakdown->changes) = (struct change){end, state.what, -1};
    }
}

static void add_waiting(struct breakdown *breakdown, struct stretches *list, size_t first,
                        int64_t from, int64_t until)
{
    for (size_t i = first; i < list->count && list->items[i].start < until; i++) {
        struct stretch next = {max_i64(list->items[i].start, from), until, list->items[i].what};
        *ARRAY_PUSH(breakdown->waiting) = next;
    }
}

/* `first.what` is a thread. An id that is used twice within the span is taken for one thread. */
static void gather(struct breakdown *breakdown, struct stretch first, bool with_descendants)
{
    breakdown->splits++;
    breakdown->changes.count = breakdown->waiting.count = 0;
    *ARRAY_PUSH(breakdown->waiting) = first;
    for (size_t at = 0; at < breakdown->waiting.count; at++) {
        struct stretch next = breakdown->waiting.items[at];
        struct thread *thread = map_get(&breakdown->threads, (uint32_t)next.what);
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
    return ORDER(((const struct change *)a)->time, ((const struct change *)b)->time);
}

bool breakdown_split(struct breakdown *breakdown, const struct event_head *span,
                     int64_t times[static THREAD_STATE_COUNT])
{
    bool is_shell = span->source == SOURCE_SHELL;
    int32_t first = is_shell || !span->tid ? span->pid : span->tid;
    int threads[THREAD_STATE_COUNT] = {[THREAD_UNKNOWN] = 1};
    int64_t since = span->time;

    gather(breakdown, (struct stretch){span->time, end_of(span), first}, is_shell);
    ARRAY_SORT(breakdown->changes, by_time);
    const struct change *changes = breakdown->changes.items;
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
