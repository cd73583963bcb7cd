#include "client/report/lock_holders.h"

#include "client/base/bisect.h"

enum {
    HELD_AT_ONCE_MAX = 16 /* a thread's further holds are not told what it does */
};

/* A hold, or a wait with the holder that it found. */
struct held_stretch {
    struct time_range range;
    struct lock_holder *holder; /* or NULL */
    int32_t tid;                /* the holder's */
    bool is_shared, is_unfinished;
};

struct holding_thread {
    ARRAY_OF(struct held_stretch) holds;
    /* Its latest span, which may have begun before a hold that it belongs to. */
    struct buffer last_name;
    struct time_range last;
    bool is_last_a_state;
};

static struct holding_thread *thread_of(struct holding_threads *threads, size_t host,
                                        const struct event *span)
{
    const int32_t id[] = {(int32_t)host, span->head.pid, span->head.tid};

    threads->by_id.value_size = sizeof(struct holding_thread);
    return table_value(&threads->by_id, table_add(&threads->by_id, KEY_OF(id), NULL));
}

static void add_meanwhile(const struct held_stretch *hold, struct text name,
                          struct time_range range)
{
    struct lock_holder *holder = hold->holder;
    int64_t overlap = min_i64(range.end, hold->range.end) - max_i64(range.start, hold->range.start);
    bool is_new;

    if (overlap <= 0)
        return;
    uint32_t place = table_add(&holder->places, name, &is_new);
    if (is_new)
        *ARRAY_PUSH(holder->meanwhile) =
            (struct named_time){table_key(&holder->places, place).data, 0};
    holder->meanwhile.items[place].time =
        wrapping_add(holder->meanwhile.items[place].time, overlap);
}

static void drop_ended_holds(struct holding_thread *thread, int64_t time)
{
    for (size_t i = thread->holds.count; i-- > 0;)
        if (thread->holds.items[i].range.end <= time)
            thread->holds.items[i] = thread->holds.items[--thread->holds.count];
}

void holding_threads_add(struct holding_threads *threads, size_t host, const struct event *span)
{
    bool is_state = event_is_state(&span->head);

    if (is_state ? !text_starts_with(span->name, TEXT("wait:"))
                 : span->head.source != SOURCE_MARKER)
        return;
    struct holding_thread *thread = thread_of(threads, host, span);

    thread->last = event_extent(&span->head);
    thread->is_last_a_state = is_state;
    thread->last_name.length = 0;
    buffer_add_printable(&thread->last_name, span->name);
    drop_ended_holds(thread, thread->last.start);
    for (size_t i = 0; i < thread->holds.count; i++)
        add_meanwhile(&thread->holds.items[i], buffer_text(&thread->last_name), thread->last);
}

static struct lock_holder *holder_at(struct lock_holders *holders, struct text site)
{
    bool is_new;

    holders->by_site.value_size = sizeof(struct lock_holder);
    struct lock_holder *holder =
        table_value(&holders->by_site, table_add(&holders->by_site, site, &is_new));
    if (is_new) {
        struct buffer name = {0};
        lock_add_site(&name, site);
        holder->site = text_dup(buffer_text(&name));
        buffer_free(&name);
        *ARRAY_PUSH(holders->ranked) = holder;
    }
    return holder;
}

static void add_hold(struct holding_thread *thread, const struct held_stretch *hold)
{
    struct lock_holder *holder = hold->holder;
    int64_t length = hold->range.end - hold->range.start;

    holder->has_other_threads |= holder->holds > 0 && holder->tid != hold->tid;
    if (holder->holds++ == 0 || length > holder->longest) {
        holder->longest = length;
        holder->tid = hold->tid;
    }
    holder->held = wrapping_add(holder->held, length);
    /* A marker that began earlier and ends later is what the hold was part of. */
    if (thread->is_last_a_state || thread->last.end <= hold->range.end)
        add_meanwhile(hold, buffer_text(&thread->last_name), thread->last);
    drop_ended_holds(thread, hold->range.start);
    if (thread->holds.count < HELD_AT_ONCE_MAX)
        *ARRAY_PUSH(thread->holds) = *hold;
}

void lock_holders_add(struct lock_holders *holders, struct holding_threads *threads, size_t host,
                      const struct event *span, struct lock_role role)
{
    struct held_stretch use = {event_extent(&span->head), NULL, span->head.tid, role.is_shared,
                               span->head.state != SPAN_DONE};
    struct text site =
        string_field(span->fields, role.is_hold ? TEXT("site") : TEXT("holder_site"));

    if (role.is_hold) {
        use.holder = holder_at(holders, site.length ? site : span->name);
        add_hold(thread_of(threads, host, span), &use);
        *ARRAY_PUSH(holders->holds) = use;
    } else if (role.is_contended) {
        use.tid = (int32_t)number_field(span->fields, TEXT("holder_tid"));
        use.holder = use.tid || site.length ? holder_at(holders, site) : NULL;
        *ARRAY_PUSH(holders->waits) = use;
        holding_threads_add(threads, host, span);
    }
}

/* How much of some stretches lies before a time: it grows by `slope` from each `time` on. */
struct coverage {
    struct coverage_step {
        int64_t time, slope;
        uint64_t sum;
    } * items;
    size_t count, capacity;
};

static int by_time(const void *left, const void *right)
{
    const struct coverage_step *a = left, *b = right;

    return ORDER(a->time, b->time);
}

static struct coverage coverage_of(const struct held_stretch *stretches, size_t count,
                                   bool with_shared)
{
    struct coverage steps = {0};

    for (size_t i = 0; i < count; i++) {
        if (stretches[i].is_shared && !with_shared)
            continue;
        *ARRAY_PUSH(steps) = (struct coverage_step){stretches[i].range.start, 1, 0};
        *ARRAY_PUSH(steps) = (struct coverage_step){stretches[i].range.end, -1, 0};
    }
    ARRAY_SORT(steps, by_time);
    for (size_t i = 1; i < steps.count; i++) {
        struct coverage_step *step = &steps.items[i];
        step->sum = step[-1].sum + (uint64_t)step[-1].slope * (step->time - step[-1].time);
        step->slope += step[-1].slope;
    }
    return steps;
}

static uint64_t covered_before(const struct coverage *steps, int64_t time)
{
    size_t count = COUNT_LEADING(steps->count, i, steps->items[i].time <= time);
    const struct coverage_step *step = count ? &steps->items[count - 1] : NULL;

    return step ? step->sum + (uint64_t)step->slope * (time - step->time) : 0;
}

/* `others` has the stretches of the other side: all of them, and then the exclusive ones. */
static int64_t overlap_with(const struct coverage others[2], const struct held_stretch *own)
{
    return (int64_t)(covered_before(&others[own->is_shared], own->range.end) -
                     covered_before(&others[own->is_shared], own->range.start));
}

static int by_delaying(const void *left, const void *right)
{
    const struct lock_holder *a = *(struct lock_holder *const *)left;
    const struct lock_holder *b = *(struct lock_holder *const *)right;

    return ORDER(b->delaying, a->delaying) ?: ORDER(b->has_stuck_waiter, a->has_stuck_waiter) ?: ORDER(b->held, a->held) ?: strcmp(a->site, b->site);
}

static int by_length(const void *left, const void *right)
{
    const struct named_time *a = left, *b = right;

    return ORDER(b->time, a->time) ?: strcmp(a->name, b->name);
}

void lock_holders_finish(struct lock_holders *holders)
{
    struct coverage waits[2], holds[2];

    for (int i = 0; i < 2; i++) {
        waits[i] = coverage_of(holders->waits.items, holders->waits.count, i == 0);
        holds[i] = coverage_of(holders->holds.items, holders->holds.count, i == 0);
    }
    for (size_t i = 0; i < holders->holds.count; i++) {
        const struct held_stretch *hold = &holders->holds.items[i];
        hold->holder->delaying = wrapping_add(hold->holder->delaying, overlap_with(waits, hold));
    }
    /* As in a deadlock, a hold that does not end has no span. */
    for (size_t i = 0; i < holders->waits.count; i++) {
        const struct held_stretch *wait = &holders->waits.items[i];
        if (!wait->holder || overlap_with(holds, wait) != 0)
            continue;
        wait->holder->has_stuck_waiter |= wait->is_unfinished;
        wait->holder->delaying =
            wrapping_add(wait->holder->delaying, wait->range.end - wait->range.start);
        if (wait->holder->holds == 0 ||
            wait->range.end - wait->range.start > wait->holder->longest) {
            wait->holder->has_other_threads |= wait->holder->tid != wait->tid;
            wait->holder->longest = wait->range.end - wait->range.start;
            wait->holder->tid = wait->tid;
        }
    }
    for (int i = 0; i < 2; i++) {
        free(waits[i].items);
        free(holds[i].items);
    }
    for (size_t i = 0; i < holders->ranked.count; i++)
        ARRAY_SORT(holders->ranked.items[i]->meanwhile, by_length);
    ARRAY_SORT(holders->ranked, by_delaying);
    while (holders->ranked.count > 0 && ARRAY_LAST(holders->ranked)->holds == 0 &&
           !lock_holder_delayed(ARRAY_LAST(holders->ranked)))
        holders->ranked.count--;
}

void lock_holders_free(struct lock_holders *holders)
{
    for (uint32_t i = 0; i < table_limit(&holders->by_site); i++) {
        struct lock_holder *holder = table_value(&holders->by_site, i);
        free(holder->site);
        free(holder->meanwhile.items);
        table_clear(&holder->places);
    }
    table_clear(&holders->by_site);
    free(holders->ranked.items);
    free(holders->holds.items);
    free(holders->waits.items);
}

void holding_threads_free(struct holding_threads *threads)
{
    for (uint32_t i = 0; i < table_limit(&threads->by_id); i++) {
        struct holding_thread *thread = table_value(&threads->by_id, i);
        free(thread->holds.items);
        buffer_free(&thread->last_name);
    }
    table_clear(&threads->by_id);
}
