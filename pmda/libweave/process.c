#include "pmda/libweave/process.h"

#include "pmda/ring/system.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RANDOM_STEP UINT64_C(0x9e3779b97f4a7c15)

enum {
    RETRY_PAUSE = 100000000,
    TALLY_PAUSE = 10000000,
    TALLIES_AT_ONCE = 1000,
    CLOCKS_AGREE = 1000000,
    MOVES_MAX = 16, /* each takes address space, and threads of different users would never stop */
};

/* Each page that a forked child touches costs it microseconds, so what it changes is kept
 * together, and away from the large buffers. */
#define CHANGED_BY_CHILD __attribute__((section(".data.process")))

static struct process_life unmapped_life;
CHANGED_BY_CHILD struct process process = {.life = &unmapped_life};

static char rules[RULES_SIZE_MAX];
static CHANGED_BY_CHILD uint32_t generations;
static CHANGED_BY_CHILD bool has_looked;
static CHANGED_BY_CHILD bool has_former_ring;
static CHANGED_BY_CHILD uint32_t moves;
static CHANGED_BY_CHILD struct pool *pools; /* all that are mapped, the latest first */

static CHANGED_BY_CHILD uint64_t random_state;
static CHANGED_BY_CHILD int64_t wall_less_raw, retry_at;

/* Losses while there is no ring to count them in. */
static struct {
    uint64_t waiting[RING_ACCOUNTS];
    uint32_t made;
    int64_t next;
} tally CHANGED_BY_CHILD;

/* splitmix64 */
uint64_t random_next(uint64_t *state)
{
    uint64_t value = *state += RANDOM_STEP;
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    value ^= value >> 31;
    return value ? value : 1;
}

uint64_t process_random(void)
{
    uint64_t state = SHARED_ADD(random_state, RANDOM_STEP);
    return random_next(&state);
}

void process_note_clocks(int64_t raw, int64_t wall)
{
    SHARED_STORE(wall_less_raw, wall - raw);
}

static void start_generation(void)
{
    SHARED_STORE(process.life->generation, ++generations);
    if (process.on_change)
        process.on_change();
}

/* /proc is slow for a new process, so a child asks it only on signs of a change. */
static void begin_life(void)
{
    bool is_child = process.pid != 0;
    int64_t raw = system_clock(CLOCK_MONOTONIC_RAW), wall = system_clock(CLOCK_REALTIME);
    if (!is_child || llabs(wall - (raw - process.time_shift) - wall_less_raw) > CLOCKS_AGREE)
        process.time_shift = system_time_shift();
    process_note_clocks(raw - process.time_shift, wall);
    if (!is_child || getppid() != process.pid)
        process.pid_namespace = system_pid_namespace();
    process.pid = getpid();

    uint64_t seed = 0;
    syscall(SYS_getrandom, &seed, sizeof seed, GRND_NONBLOCK);
    random_state = process_random() ^ seed ^ (uint64_t)wall ^ (uint64_t)process.pid << 40;
    process.parent_token = process.token;
    process.token = process_random() % INT32_MAX + 1;
    memset(&tally, 0, sizeof tally);
    start_generation();
}

static void map_life(void)
{
    struct process_life *life =
        mmap(NULL, sizeof *life, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (life == MAP_FAILED)
        return;
    madvise(life, sizeof *life, MADV_WIPEONFORK);
    if (!SHARED_SWAP_IF(process.life, &unmapped_life, life))
        munmap(life, sizeof *life);
}

void process_lock(struct aside *aside)
{
    aside_begin(aside);
    if (SHARED_LOAD(process.life) == &unmapped_life && !SHARED_LOAD(generations))
        map_life();
    uint32_t *lock = &SHARED_LOAD(process.life)->lock;
    if (!SHARED_SWAP_IF(*lock, 0, 1))
        while (__atomic_exchange_n(lock, 2, __ATOMIC_ACQUIRE) != 0)
            syscall(SYS_futex, lock, FUTEX_WAIT_PRIVATE, 2, NULL);
    if (process.life->generation == 0)
        begin_life();
}

void process_unlock(const struct aside *aside)
{
    uint32_t *lock = &process.life->lock;
    if (__atomic_exchange_n(lock, 0, __ATOMIC_RELEASE) == 2)
        syscall(SYS_futex, lock, FUTEX_WAKE_PRIVATE, 1);
    aside_end(aside);
}

static void wipe_life(void)
{
    if (process.pid != getpid())
        *process.life = (struct process_life){0};
}

/* Old kernels do not wipe on fork, and emulators accept any advice and follow none. */
__attribute__((constructor(101))) static void follow_forks(void)
{
    int saved_errno = errno;
    if (madvise(NULL, 0, MADV_WIPEONFORK) != 0 || madvise(NULL, 0, -1) == 0)
        pthread_atfork(NULL, NULL, wipe_life);
    errno = saved_errno;
}

const char *process_rules(void)
{
    return rules;
}

const char *process_read_rules(void)
{
    directory_read_rules(&process.directory, rules);
    return rules;
}

__attribute__((destructor(101))) static void send_tally(void)
{
    for (int account = 0; account < RING_ACCOUNTS && process_generation(); account++) {
        if (SHARED_LOAD(tally.waiting[account]) == 0)
            continue;
        struct aside aside;
        aside_begin(&aside);
        uint64_t count = __atomic_exchange_n(&tally.waiting[account], 0, __ATOMIC_RELAXED);
        if (count && !directory_tally(&process.directory, account, count))
            SHARED_ADD(tally.waiting[account], count);
        aside_end(&aside);
    }
}

static bool open_pool(void)
{
    directory_note_agent(&process.directory, process_read_rules());
    struct pool *pool = pool_open(&process.directory, rules_capacity(rules), process_random());
    if (!pool)
        return false;
    pool->earlier = pools;
    pools = pool;
    SHARED_STORE(process.pool, pool);
    send_tally();
    start_generation();
    return true;
}

void process_open(const char *path)
{
    if (!path)
        path = secure_getenv("WEAVE_DIR");
    if (!path || !*path)
        path = RING_DEFAULT_DIRECTORY;
    if (process.pool && strcmp(path, process.directory.path) == 0 &&
        !pool_is_unlinked(process.pool))
        return;
    if (!has_looked)
        process.uses_tsc = system_trusts_tsc() && !secure_getenv("WEAVE_NO_TSC");
    has_looked = true;
    rules[0] = '\0';
    SHARED_STORE(process.pool, NULL);
    SHARED_STORE(process.has_directory, directory_find(&process.directory, path));
    if (!process.has_directory || !open_pool())
        start_generation();
}

bool process_may_retry(void)
{
    int64_t now = system_clock(CLOCK_MONOTONIC_COARSE), due = SHARED_LOAD(retry_at);
    return now >= due && SHARED_SWAP_IF(retry_at, due, now + RETRY_PAUSE);
}

void process_open_once(void)
{
    if (!has_looked)
        process_open(NULL);
    else if (process.has_directory && !process.pool)
        open_pool();
}

/* Not while the process acts as someone else, whose ring it would open. */
void process_replace_lost_ring(bool is_retry)
{
    const struct pool *pool = process.pool;
    if (pool && (is_retry || pool_is_retired(pool)) && pool->uid == geteuid() &&
        pool_is_unlinked(pool))
        open_pool();
}

struct users {
    uid_t real, effective, saved;
};

static bool may_stay(const struct pool *pool, struct users *users)
{
    uid_t owner = SHARED_LOAD(pool->uid);
    *users = (struct users){owner, owner, owner}; /* for a sandbox that refuses the call */
    getresuid(&users->real, &users->effective, &users->saved);
    return owner == users->real || owner == users->effective || owner == users->saved ||
           (users->effective != 0 && SHARED_LOAD(moves) >= MOVES_MAX);
}

bool process_user_is_unsettled(void)
{
    const struct pool *pool = SHARED_LOAD(process.pool);
    return SHARED_LOAD(has_former_ring) || (pool && !may_stay(pool, &(struct users){0}));
}

void process_follow_user(void)
{
    struct users users;
    if (!process.pool)
        return;
    if (!may_stay(process.pool, &users)) {
        if (getpid() != process.pid)
            return; /* a child of vfork(), which would take its parent along */
        pool_renumber_owner(process.pool);
        if (!may_stay(process.pool, &users)) {
            SHARED_ADD(moves, 1);
            if (open_pool())
                SHARED_STORE(has_former_ring, true);
        }
    }
    uid_t owner = process.pool->uid;
    SHARED_STORE(process.watches_user, has_former_ring || owner == 0 || owner != users.real ||
                                           owner != users.effective || owner != users.saved);
}

void process_forget_former_users(void)
{
    bool is_any_left = false;
    if (!has_former_ring || !process.pool)
        return;
    for (struct pool **link = &pools, *pool; (pool = *link);) {
        bool is_former = pool->uid != process.pool->uid;
        if (is_former && !pool_has_slot_of(pool, process.token) && pool_forget(pool)) {
            *link = pool->earlier;
        } else {
            is_any_left |= is_former;
            link = &pool->earlier;
        }
    }
    SHARED_STORE(has_former_ring, is_any_left);
}

/* A tally takes system calls, so a busy program sends them in bulk. */
static void count_without_ring(enum ring_account account, uint64_t count)
{
    SHARED_ADD(tally.waiting[account], count);
    int64_t now = system_clock(CLOCK_MONOTONIC_COARSE);
    if (SHARED_LOAD(tally.made) >= TALLIES_AT_ONCE && now < SHARED_LOAD(tally.next))
        return;
    SHARED_ADD(tally.made, 1);
    SHARED_STORE(tally.next, now + TALLY_PAUSE);
    send_tally();
}

void process_count_loss(enum ring_account account, enum ring_loss_cause cause, uint64_t count,
                        uint32_t stripe)
{
    struct pool *pool = SHARED_LOAD(process.pool);
    if (!pool) {
        if (SHARED_LOAD(process.has_directory))
            count_without_ring(account, count);
        return;
    }
    struct ring_loss *loss = &pool->header->losses[stripe % RING_LOSS_STRIPES][cause][account];
    int64_t now = system_clock(CLOCK_MONOTONIC_RAW) - process.time_shift;
    if (SHARED_LOAD(loss->count) == SHARED_LOAD(loss->reported)) {
        SHARED_STORE(loss->first, now);
        SHARED_STORE(pool->header->wall_offset, system_clock(CLOCK_REALTIME) - now);
    }
    SHARED_STORE(loss->last, now);
    SHARED_ADD(loss->count, count);
}
