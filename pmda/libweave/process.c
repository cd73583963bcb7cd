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
    REFUSALS_MAX = 16,
    NEW_RINGS_MAX = 4096, /* while the agent is away */
    MOVES_MAX = 16, /* each takes address space, and threads of different users would never stop */
};

/* Each page that a forked child touches costs it microseconds, so what it changes is kept
 * together, and away from the large buffers. */
#define CHANGED_BY_CHILD __attribute__((section(".data.process")))

static struct process_life unmapped_life;
CHANGED_BY_CHILD struct this_process process = {.life = &unmapped_life};

static char rules[RULES_SIZE_MAX];
static CHANGED_BY_CHILD uint32_t generations;
static CHANGED_BY_CHILD bool has_looked;
static CHANGED_BY_CHILD uint32_t moves;
static CHANGED_BY_CHILD uid_t owner;        /* of its events */
static CHANGED_BY_CHILD bool is_privileged; /* it could still give up a user */

static CHANGED_BY_CHILD uint64_t random_state;
static CHANGED_BY_CHILD int64_t wall_less_raw, retry_at;

/* Losses while there is no header to count them in. */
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

int32_t process_thread_id(void)
{
    clockid_t clock; /* it is made of the id that the C library has kept */
    if (SHARED_LOAD(confinement) && pthread_getcpuclockid(pthread_self(), &clock) == 0)
        return ~(clock >> 3);
    return (int32_t)syscall(SYS_gettid); /* gettid() lies where a new child would take a fault */
}

const char *process_rules(void)
{
    return rules;
}

void process_read_rules(void)
{
    if (!confinement && process.has_directory)
        directory_read_rules(&process.directory, rules);
}

static void send_tally(void)
{
    for (int account = 0; account < RING_ACCOUNTS; account++) {
        uint64_t count = __atomic_exchange_n(&tally.waiting[account], 0, __ATOMIC_RELAXED);
        if (count && (confinement || !directory_tally(&process.directory, account, count)))
            SHARED_ADD(tally.waiting[account], count);
    }
}

/* A shared ring may be on the list of a thread's robust mutexes, and has to stay. */
void process_close_left_rings(void)
{
    for (struct ring_mapping *ring = ring_mappings; ring && !confinement; ring = ring->next)
        if (ring->is_left && !ring->writers && (!ring->is_shared || ring->role == RING_LOSSES))
            mapping_close(ring, false);
}

static void start_generation(void)
{
    SHARED_STORE(process.life->generation, ++generations);
    if (process.on_change)
        process.on_change();
}

/* `ring` may be NULL. */
static void move_to(struct ring_mapping *ring)
{
    for (struct ring_mapping *other = ring_mappings; other; other = other->next)
        other->is_left = other != ring && (other != process.losses || other == process.ring);
    SHARED_STORE(process.ring, ring);
    start_generation();
    process_close_left_rings();
}

static bool is_gone(const struct ring_mapping *ring, bool looks_at_file)
{
    return LOAD_TO_WRITE(ring->header->state) != RING_IN_USE ||
           (looks_at_file && mapping_is_unlinked(ring));
}

static struct ring_mapping *open_ring(enum ring_role role)
{
    return mapping_open(&process.directory, role, rules_capacity(rules), process_random());
}

static struct ring_mapping *open_private_ring(void)
{
    if (!process.losses || SHARED_LOAD(process.losses->header->new_rings) >= NEW_RINGS_MAX)
        return NULL;
    struct ring_mapping *ring = open_ring(RING_PRIVATE);
    if (ring)
        SHARED_ADD(process.losses->header->new_rings, 1);
    return ring;
}

struct ring_mapping *process_add_ring(void)
{
    return process.ring && !confinement && geteuid() == owner ? open_private_ring() : NULL;
}

/* For the effective user. It changes nothing if that user can make no file in the directory. */
static bool open_rings(void)
{
    process_read_rules();
    directory_note_agent(&process.directory, rules);
    struct ring_mapping *ring = process.on_change ? NULL : open_ring(RING_SHARED);
    bool has_losses = process.losses && owner == geteuid() && !is_gone(process.losses, true);
    struct ring_mapping *losses = ring         ? ring
                                  : has_losses ? process.losses
                                               : open_ring(RING_LOSSES);
    if (!losses)
        return false;
    SHARED_STORE(process.losses, losses);
    if (!ring)
        ring = open_private_ring();
    if (!ring && has_losses)
        return false;
    owner = geteuid();
    send_tally();
    move_to(ring);
    return true;
}

/* Whether the process can still act as the owner of its events. */
static bool is_owner(void)
{
    uid_t real = owner, effective = owner, saved = owner; /* for a sandbox that refuses the call */
    getresuid(&real, &effective, &saved);
    is_privileged = effective == 0 || real != effective || saved != effective;
    return owner == real || owner == effective || owner == saved;
}

/* Nothing tells a library of setuid(), which is why a private ring holds nothing but its own. */
static void follow_user(void)
{
    struct stat status;
    /* A child of vfork() would take its parent along. */
    if (is_owner() || moves >= MOVES_MAX || getpid() != process.pid)
        return;
    /* A new user namespace gives the same user another number. */
    if (process.losses && lstat(process.losses->path, &status) == 0 &&
        status.st_ino == process.losses->inode)
        owner = status.st_uid;
    if (!is_owner())
        moves += open_rings();
}

/*
 * A child with markers takes a ring of its own. If it cannot make one, it shares its parent's,
 * unless it may yet drop privileges that the parent keeps.
 */
static void leave_parents_rings(void)
{
    struct ring_mapping *own = NULL;
    bool is_leaving = process.on_change && process.has_directory && !confinement;
    if (is_leaving) {
        process_read_rules();
        own = is_owner() && geteuid() == owner ? open_private_ring() : NULL;
        is_leaving = own || is_privileged;
    }
    if (is_leaving)
        process.ring = own;
    for (struct ring_mapping *ring = ring_mappings, *next; ring; ring = next) {
        next = ring->next;
        if (ring->role != RING_PRIVATE || ring == own)
            continue;
        ring->is_shared = true;
        ring->writers = 0;
        if (is_leaving)
            mapping_close(ring, process.is_forking);
    }
}

/* /proc is slow for a new process, so a child asks it only on signs of a change. */
static void read_namespaces(bool is_child, uint64_t *seed)
{
    int64_t raw = system_clock(CLOCK_MONOTONIC_RAW), wall = system_clock(CLOCK_REALTIME);
    if (!is_child || llabs(wall - (raw - process.time_shift) - wall_less_raw) > CLOCKS_AGREE)
        process.time_shift = system_time_shift();
    process_note_clocks(raw - process.time_shift, wall);
    if (!is_child || getppid() != process.pid)
        process.pid_namespace = system_pid_namespace();
    syscall(SYS_getrandom, seed, sizeof *seed, GRND_NONBLOCK);
    *seed ^= wall;
}

static void begin_life(void)
{
    bool is_child = process.pid != 0;
    uint64_t seed = 0;
    if (!confinement)
        read_namespaces(is_child, &seed);
    else if (confinement == CONFINED_TO_MEMORY)
        seed = system_clock(CLOCK_REALTIME);
    process.pid = confinement ? process_thread_id() : getpid();
    random_state = process_random() ^ seed ^ (uint64_t)process.pid << 40;
    process.parent_token = process.token;
    process.token = process_random() % INT32_MAX + 1;
    memset(&tally, 0, sizeof tally);
    leave_parents_rings();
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

void process_lock(struct critical *section)
{
    critical_begin(section);
    if (SHARED_LOAD(process.life) == &unmapped_life && !SHARED_LOAD(generations))
        map_life();
    uint32_t *lock = &SHARED_LOAD(process.life)->lock;
    if (!SHARED_SWAP_IF(*lock, 0, 1))
        while (__atomic_exchange_n(lock, 2, __ATOMIC_ACQUIRE) != 0)
            syscall(SYS_futex, lock, FUTEX_WAIT_PRIVATE, 2, NULL);
    if (process.life->generation == 0)
        begin_life();
}

void process_unlock(const struct critical *section)
{
    uint32_t *lock = &process.life->lock;
    if (__atomic_exchange_n(lock, 0, __ATOMIC_RELEASE) == 2)
        syscall(SYS_futex, lock, FUTEX_WAKE_PRIVATE, 1);
    critical_end(section);
}

static void wipe_life(void)
{
    if (process.pid != process_thread_id())
        *process.life = (struct process_life){0};
}

static CHANGED_BY_CHILD struct process_life plain_life;

/* Every child runs it, so it lies with the other such code. */
__attribute__((hot)) static void wipe_plain_life(void)
{
    plain_life = (struct process_life){0};
}

void process_expect_plain_forks(void)
{
    if (process.life == &unmapped_life && !generations &&
        pthread_atfork(NULL, NULL, wipe_plain_life) == 0)
        process.life = &plain_life;
}

/* Old kernels do not wipe on fork, and emulators accept any advice and follow none. */
__attribute__((constructor(101))) static void follow_forks(void)
{
    int saved_errno = errno;
    if (madvise(NULL, 0, MADV_WIPEONFORK) != 0 || madvise(NULL, 0, -1) == 0)
        pthread_atfork(NULL, NULL, wipe_life);
    errno = saved_errno;
}

void process_open(const char *path)
{
    if (!path)
        path = secure_getenv("WEAVE_DIR");
    if (!path || !*path)
        path = RING_DEFAULT_DIRECTORY;
    if (confinement ||
        (process.ring && strcmp(path, process.directory.path) == 0 && !is_gone(process.ring, true)))
        return;
    if (!has_looked)
        process.uses_tsc = system_trusts_tsc() && !secure_getenv("WEAVE_NO_TSC");
    has_looked = true;
    rules[0] = '\0';
    owner = geteuid();
    SHARED_STORE(process.losses, NULL);
    SHARED_STORE(process.has_directory, directory_find(&process.directory, path));
    if (!process.has_directory || !open_rings())
        move_to(NULL);
}

/* The worst state of the rings that it uses. */
static enum ring_state state_of_rings(bool looks_at_files)
{
    uint32_t worst = RING_IN_USE;
    for (const struct ring_mapping *ring = ring_mappings; ring; ring = ring->next)
        if (!ring->is_left && worst != RING_DAMAGED && is_gone(ring, looks_at_files))
            worst = SHARED_LOAD(ring->header->state) == RING_DAMAGED ? RING_DAMAGED : RING_REMOVED;
    return worst;
}

static void replace_rings(enum ring_state state)
{
    static uint32_t refusals;
    const struct ring_header *old = process.ring ? process.ring->header : NULL;
    bool is_unread = old && state == RING_REMOVED && !SHARED_LOAD(old->is_known);
    bool has_records = old && SHARED_LOAD(old->sequence);
    /* Not while the process acts as someone else, whose ring it would open. */
    if (geteuid() != owner || !open_rings()) {
        if (old && state == RING_DAMAGED)
            move_to(NULL);
        return;
    }
    if (is_unread && has_records)
        SHARED_STORE(process.losses->header->has_vanished, 1);
    /* An agent may refuse every ring of this process, and each move takes address space. */
    refusals = is_unread ? min_size(refusals + 1, REFUSALS_MAX) : 0;
    SHARED_STORE(retry_at,
                 system_clock(CLOCK_MONOTONIC_COARSE) + ((int64_t)RETRY_PAUSE << refusals));
}

void process_refresh(bool is_due)
{
    if (!has_looked)
        process_open(NULL);
    if (confinement || !process.has_directory)
        return;
    if (process.on_change)
        follow_user();
    enum ring_state state = state_of_rings(is_due);
    if (process.ring ? state != RING_IN_USE : is_due)
        replace_rings(state);
    if (is_due)
        mapping_trim(true);
}

bool process_is_due(void)
{
    int64_t now = system_clock(CLOCK_MONOTONIC_COARSE), due = SHARED_LOAD(retry_at);
    return now >= due && SHARED_SWAP_IF(retry_at, due, now + RETRY_PAUSE);
}

__attribute__((destructor(101))) static void flush_tally(void)
{
    uint64_t waiting = 0;
    for (int account = 0; account < RING_ACCOUNTS; account++)
        waiting |= SHARED_LOAD(tally.waiting[account]);
    if (!waiting || thread_is_critical)
        return;
    struct critical section;
    process_lock(&section);
    send_tally();
    process_unlock(&section);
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
    flush_tally();
}

void process_count_loss(enum ring_account account, enum ring_loss_cause cause, uint64_t count,
                        uint32_t stripe)
{
    const struct ring_mapping *ring = SHARED_LOAD(process.losses);
    if (!ring) {
        if (SHARED_LOAD(process.has_directory))
            count_without_ring(account, count);
        return;
    }
    struct ring_loss *loss = &ring->header->losses[stripe % RING_LOSS_STRIPES][cause][account];
    int64_t now = system_clock(CLOCK_MONOTONIC_RAW) - process.time_shift;
    if (SHARED_LOAD(loss->count) == SHARED_LOAD(loss->reported)) {
        SHARED_STORE(loss->first, now);
        SHARED_STORE(ring->header->wall_offset, system_clock(CLOCK_REALTIME) - now);
    }
    SHARED_STORE(loss->last, now);
    SHARED_ADD(loss->count, count);
}
