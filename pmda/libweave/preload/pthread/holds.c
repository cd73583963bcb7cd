/*
 * A waiter announces itself in a table that all threads share, and a holder looks there when it
 * lets go. Each thread keeps a list of what it holds. So a lock that nobody else wants costs a few
 * loads and stores.
 */
#include "pmda/libweave/preload/pthread/holds.h"

#include <sys/mman.h>

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define ADD(place, value) __atomic_fetch_add(&(place), value, __ATOMIC_RELAXED)

enum {
    SLOT_BITS = 10,
    HELD_MAX = 16,
    /* A thread may take a lock thousands of times while one waiter wakes up. Of the holds that
     * begin during a wait, only those of this many ns have records. */
    LONG_HOLD = 50000,
    /* Reading the clock costs more than a lock. So a thread times only this many holds in a period,
     * then one in as many, and any that is known to be wanted. */
    TIMED_HOLDS = 64,
    TIMING_PERIOD = 1000000,
};

/* For all the locks whose addresses hash to it. */
struct lock_slot {
    uint64_t wanted;  /* a Bloom filter of the locks that have had waiters or sleepers */
    uint32_t waits;   /* that have begun */
    uint32_t waiters; /* now */
    uint32_t sleepers;
    int64_t first_wanted;  /* when `waiters` last rose from 0 */
    int64_t last_released; /* the end of the last hold with a record */
    const void *held, *holder_site;
} __attribute__((aligned(64)));

struct condition_slot {
    uint32_t sleepers;
    int64_t slept, signalled;
};

static struct {
    struct lock_slot locks[1 << SLOT_BITS];
    struct condition_slot conditions[1 << SLOT_BITS];
} __attribute__((aligned(4096))) shared;

struct held_lock {
    const void *lock, *site;
    int64_t start; /* or 0 if it was not timed */
    uint32_t waits;
};

static WRAPPER_THREAD_LOCAL struct {
    uint32_t count, taken; /* the latter in this period */
    int64_t period;
    struct held_lock locks[HELD_MAX];
} own;

/* A child has none of the threads that were waiting. */
__attribute__((constructor)) static void forget_at_fork(void)
{
    int saved_errno = errno;

    madvise(&shared, sizeof shared, MADV_WIPEONFORK);
    errno = saved_errno;
}

static uint64_t hash_of(const void *address)
{
    return (uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15);
}

static struct lock_slot *slot_of(const void *lock)
{
    return &shared.locks[hash_of(lock) >> (64 - SLOT_BITS)];
}

static struct condition_slot *condition_slot_of(const pthread_cond_t *condition)
{
    return &shared.conditions[hash_of(condition) >> (64 - SLOT_BITS)];
}

static uint64_t wanted_bit(const void *lock)
{
    return UINT64_C(1) << (hash_of(lock) >> (58 - SLOT_BITS) & 63);
}

static struct lock_slot *want(const void *lock)
{
    struct lock_slot *slot = slot_of(lock);

    if (!(LOAD(slot->wanted) & wanted_bit(lock)))
        __atomic_fetch_or(&slot->wanted, wanted_bit(lock), __ATOMIC_RELAXED);
    return slot;
}

/* Holds */

static __attribute__((noinline)) void time_hold(struct held_lock *held, struct lock_slot *slot)
{
    held->start = weave_now_();
    if (held->start - own.period > TIMING_PERIOD) {
        own.period = held->start;
        own.taken = 0;
    }
    STORE(slot->holder_site, held->site);
    STORE(slot->held, held->lock);
}

static __attribute__((noinline)) void forget_held(uint32_t index)
{
    for (uint32_t i = index; i + 1 < HELD_MAX; i++)
        ((volatile struct held_lock *)own.locks)[i] = own.locks[i + 1];
}

static bool is_recursing(const void *lock, enum lock_kind kind)
{
    return kind == LOCK_MUTEX && ((const pthread_mutex_t *)lock)->__data.__count > 1;
}

void hold_begin(const void *lock, enum lock_kind kind, const void *site)
{
    struct lock_slot *slot = slot_of(lock);
    uint32_t index = own.count;

    if (is_recursing(lock, kind))
        return;
    if (index == HELD_MAX) {
        forget_held(0);
        index--;
    }
    own.count = index + 1;
    own.locks[index] = (struct held_lock){lock, site, 0, LOAD(slot->waits)};
    if (++own.taken <= TIMED_HOLDS || own.taken % TIMED_HOLDS == 0 || LOAD(slot->waiters) ||
        LOAD(slot->sleepers))
        time_hold(&own.locks[index], slot);
}

/* glibc's word says so of a thread that a condition has woken, and sometimes of nobody. */
static bool may_be_retaken(const void *lock, enum lock_kind kind)
{
    return kind == LOCK_MUTEX && LOAD(slot_of(lock)->sleepers) &&
           LOAD(((const pthread_mutex_t *)lock)->__data.__lock) != 1;
}

static __attribute__((noinline)) void judge_hold(const struct held_lock *held, enum lock_kind kind,
                                                 struct ended_hold *hold)
{
    struct lock_slot *slot = slot_of(held->lock);
    bool was_found_taken = (int32_t)(LOAD(slot->waits) - held->waits) > 0;
    bool has_waiters = LOAD(slot->waiters) > 0;

    if (!was_found_taken && !has_waiters && !(held->start && may_be_retaken(held->lock, kind)))
        return;
    int64_t start = held->start ?: LOAD(slot->first_wanted), now = weave_now_();
    if (start && now - start >= (was_found_taken ? 0 : LONG_HOLD)) {
        *hold = (struct ended_hold){start, now, held->site};
        STORE(slot->last_released, now);
    }
}

struct ended_hold hold_end(const void *lock, enum lock_kind kind)
{
    struct lock_slot *slot = slot_of(lock);
    struct held_lock held = {lock, NULL, 0, LOAD(slot->waits)};
    struct ended_hold hold = {0};
    uint32_t count = own.count, index = count;

    if (is_recursing(lock, kind))
        return hold;
    while (index > 0 && own.locks[index - 1].lock != lock)
        index--;
    if (index > 0) {
        held = own.locks[index - 1];
        if (index < count)
            forget_held(index - 1);
        own.count = count - 1;
    }
    if (held.start && LOAD(slot->holder_site) == held.site)
        STORE(slot->held, NULL);
    if (LOAD(slot->wanted) & wanted_bit(lock))
        judge_hold(&held, kind, &hold);
    return hold;
}

#define LOCK_FIELDS(site) \
    WEAVE_UINT("lock", (uintptr_t)lock), WEAVE_STR("site", site_name(site, call, name))

void hold_record(const void *lock, enum lock_kind kind, const struct ended_hold *hold,
                 const struct lock_call *call)
{
    const void *site = hold->site ?: call->site;
    char name[SITE_SIZE];

    if (kind == LOCK_MUTEX)
        weave_span_at("pthread.mutex_hold", hold->start, hold->end, LOCK_FIELDS(site));
    else if (kind == LOCK_READ)
        weave_span_at("pthread.read_hold", hold->start, hold->end, LOCK_FIELDS(site));
    else
        weave_span_at("pthread.write_hold", hold->start, hold->end, LOCK_FIELDS(site));
}

/* Waits */

/* The holder is on the wait's record too, since it may never let go. */
static __attribute__((noinline)) weave_span_t begin_wait_span(const void *lock, enum lock_kind kind,
                                                              pid_t holder, const void *holder_site,
                                                              const struct lock_call *call)
{
    char name[SITE_SIZE], holder_name[SITE_SIZE];

#define WAIT_FIELDS \
    LOCK_FIELDS(call->site), WEAVE_INT("holder_tid", holder), \
        WEAVE_STR("holder_site", holder_site ? site_name(holder_site, NULL, holder_name) : "")
    if (kind == LOCK_MUTEX)
        return weave_begin("pthread.mutex", WAIT_FIELDS);
    if (kind == LOCK_READ)
        return weave_begin("pthread.read_lock", WAIT_FIELDS);
    return weave_begin("pthread.write_lock", WAIT_FIELDS);
}

weave_span_t wait_begin(const void *lock, enum lock_kind kind, pid_t holder,
                        const struct lock_call *call)
{
    struct lock_slot *slot = want(lock);
    const void *holder_site = LOAD(slot->held) == lock ? LOAD(slot->holder_site) : NULL;

    if (LOAD(slot->waiters) == 0)
        STORE(slot->first_wanted, weave_now_());
    __atomic_fetch_add(&slot->waiters, 1, __ATOMIC_RELEASE);
    ADD(slot->waits, 1);
    return may_mark() ? begin_wait_span(lock, kind, holder, holder_site, call) : (weave_span_t){0};
}

/* The count starts again in a child, which a signal handler may have forked during the wait. */
static void count_down(uint32_t *count)
{
    if (LOAD(*count))
        ADD(*count, -1);
}

void wait_end(const void *lock, weave_span_t span, int result)
{
    count_down(&slot_of(lock)->waiters);
    weave_end(span, result);
}

/* Conditions */

void sleep_begin(struct condition_sleep *sleep)
{
    struct condition_slot *slot = condition_slot_of(sleep->condition);

    sleep->start = weave_now_();
    STORE(slot->slept, sleep->start);
    ADD(slot->sleepers, 1);
    ADD(want(sleep->mutex)->sleepers, 1);
}

void sleep_end(void *sleep)
{
    const struct condition_sleep *ended = sleep;

    count_down(&condition_slot_of(ended->condition)->sleepers);
    count_down(&slot_of(ended->mutex)->sleepers);
}

/* One sleeper wakes at the first signal. Among several, the last gives no wait that was not one. */
void sleep_signal(const pthread_cond_t *condition)
{
    struct condition_slot *slot = condition_slot_of(condition);
    uint32_t sleepers = LOAD(slot->sleepers);

    if (sleepers > 1 || (sleepers == 1 && LOAD(slot->signalled) <= LOAD(slot->slept)))
        STORE(slot->signalled, weave_now_());
}

void sleep_record(const struct condition_sleep *sleep, clockid_t clock,
                  const struct timespec *limit, const struct lock_call *call)
{
    const void *lock = sleep->mutex;
    int64_t released = LOAD(slot_of(lock)->last_released);
    int64_t woken = LOAD(condition_slot_of(sleep->condition)->signalled);
    char name[SITE_SIZE];
    struct timespec time;

    if (released <= sleep->start)
        return;
    int64_t now = weave_now_();
    if (limit && now && clock_gettime(clock, &time) == 0) {
        double late = ((double)time.tv_sec - (double)limit->tv_sec) * 1e9 +
                      (double)(time.tv_nsec - limit->tv_nsec);
        woken =
            late >= 0 && late < (double)(now - sleep->start) ? now - (int64_t)late : sleep->start;
    }
    if (woken >= sleep->start && released - woken >= LONG_HOLD && may_mark())
        weave_span_at("pthread.mutex", woken, now, LOCK_FIELDS(call->site),
                      WEAVE_BOOL("condition", true));
}
