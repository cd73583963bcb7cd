#include "pmda/libweave/mapping.h"

#include "pmda/libweave/critical.h"
#include "pmda/ring/system.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

enum {
    OPEN_TRIES = 100,
    IDLE_TIME = 1000000000,
    BASE_SIZE = RING_HEADER_SIZE + WINDOW_SIZE,
    IDLE_WINDOWS = 32,  /* mapping one again costs a marker a quarter more */
    SHARE_OF_LIMIT = 32 /* rings take no more than this fraction of RLIMIT_AS */
};

struct ring_mapping *ring_mappings;
static size_t mapped_bytes;

static size_t base_size(const struct ring_mapping *ring)
{
    return ring->role == RING_LOSSES ? RING_LOSSES_SIZE : BASE_SIZE;
}

static rlim_t limit_on(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : 0;
}

/* After mlockall(MCL_FUTURE), a new mapping is locked, and filled unless it is out of reach. */
static void *map_unlocked(int fd, size_t offset, size_t size)
{
    void *start = mmap(NULL, size, PROT_NONE, MAP_SHARED, fd, (off_t)offset);
    if (start == MAP_FAILED)
        return NULL;
    syscall(SYS_munlock, start, size);
    if (mprotect(start, size, PROT_READ | PROT_WRITE) != 0) {
        munmap(start, size);
        return NULL;
    }
    madvise(start, size, MADV_DONTDUMP);
    /* On a disk, reading ahead through a file of zeros would cost the program milliseconds. */
    madvise(start, size, MADV_RANDOM);
    mapped_bytes += size;
    return start;
}

static void unmap(void *start, size_t size)
{
    munmap(start, size);
    mapped_bytes -= size;
}

static bool replace_with_zeros(void *start, size_t size)
{
    return mmap(start, size, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) != MAP_FAILED;
}

bool mapping_reserve(void *start, size_t size)
{
    size_t lead = (uintptr_t)start % getpagesize();
    return madvise((char *)start - lead, lead + size, MADV_POPULATE_WRITE) == 0 || errno != EFAULT;
}

/* For filesystems without fallocate. Appending cannot spoil what another process has written. */
static bool append_zeros(int fd, size_t size)
{
    static char zeros[4096];
    struct stat status;
    if (fcntl(fd, F_SETFL, O_APPEND) != 0)
        return false;
    while (fstat(fd, &status) == 0 && (size_t)status.st_size < size)
        if (syscall(SYS_write, fd, zeros, sizeof zeros) <= 0)
            return false;
    return true;
}

/* Unless `is_sparse`, it takes the space now, so that a full filesystem is an error here. */
static bool extend(int fd, size_t from, size_t size, bool is_sparse)
{
    if (limit_on(RLIMIT_FSIZE) < size)
        return false; /* it would raise SIGXFSZ */
    if (is_sparse)
        return syscall(SYS_ftruncate, fd, size) == 0;
    return syscall(SYS_fallocate, fd, 0, from, size - from) == 0 ||
           (errno == EOPNOTSUPP && append_zeros(fd, size));
}

/* The lock lasts as long as the mapping, and keeps the agent from removing the file. */
static int open_and_lock(const struct ring_mapping *ring, struct stat *status)
{
    for (int tries = 0; tries < OPEN_TRIES; tries++) {
        int fd = directory_open_file(ring->path, ring->is_shared ? 0 : O_EXCL, status);
        if (fd < 0 || (system_lock(fd, F_RDLCK) && fstat(fd, status) == 0 && status->st_nlink == 1))
            return fd;
        system_close(fd);
        sched_yield();
    }
    return -1;
}

/* Every process that finds the header blank fills it in, so none has to wait for another. */
static bool fill_header(struct ring_mapping *ring, uint32_t capacity, uint64_t random)
{
    struct ring_header *header = ring->header;
    if (!mapping_reserve(header, RING_LOSSES_SIZE) ||
        (ring->role == RING_PRIVATE && !mapping_reserve(header->claims, WINDOW_CHUNKS * 8UL)))
        return false;
    if (SHARED_LOAD(header->magic) == 0) {
        SHARED_SWAP_IF(header->id, 0, random | 1);
        SHARED_SWAP_IF(header->capacity, 0, capacity);
        SHARED_SWAP_IF(header->allocated, 0, ring->role == RING_LOSSES ? 0 : RING_CHUNKS_MIN);
        SHARED_SWAP_IF(header->magic, 0, RING_MAGIC);
    }
    ring->capacity = SHARED_LOAD(header->capacity);
    return SHARED_LOAD(header->magic) == RING_MAGIC && ring->capacity >= RING_CHUNKS_MIN &&
           ring->capacity <= RING_CHUNKS_MAX;
}

static void on_bus_error(int number, siginfo_t *info, void *unused)
{
    (void)unused;
    if (info->si_code > 0 && mapping_absorb_fault(info->si_addr))
        return;
    /* A fault comes again by itself. A handler that passed the signal on to us has had its turn. */
    signal(number, SIG_DFL);
    if (info->si_code <= 0)
        raise(number);
}

/* Only where the program has no use for the signal. */
static void catch_bus_errors(void)
{
    static bool has_tried;
    struct sigaction action;
    if (!has_tried && sigaction(SIGBUS, NULL, &action) == 0 && action.sa_handler == SIG_DFL) {
        action.sa_sigaction = on_bus_error;
        action.sa_flags = SA_SIGINFO | SA_NODEFER;
        sigaction(SIGBUS, &action, NULL);
    }
    has_tried = true;
}

/* The static library may be part of a plug-in that is being unloaded. */
__attribute__((destructor(101))) static void leave_bus_errors(void)
{
    struct sigaction action;
    if (!SHARED_LOAD(confinement) && sigaction(SIGBUS, NULL, &action) == 0 &&
        action.sa_sigaction == on_bus_error)
        signal(SIGBUS, SIG_DFL);
}

/* It needs no mapping of its own, which each fork would copy. */
static struct ring_mapping first_ring;

static struct ring_mapping *new_ring(void)
{
    static bool has_used_first;
    if (has_used_first)
        return mmap(NULL, sizeof first_ring, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                    -1, 0);
    has_used_first = true;
    return &first_ring;
}

struct ring_mapping *mapping_open(const struct ring_directory *directory, enum ring_role role,
                                  uint32_t capacity, uint64_t random)
{
    struct stat status;
    struct ring_mapping *ring = new_ring();
    if (ring == MAP_FAILED)
        return NULL;
    ring->role = role;
    ring->is_shared = role != RING_PRIVATE;
    ring->is_left = true; /* for the child of another thread's fork meanwhile */
    ring->next = ring_mappings;
    SHARED_STORE(ring_mappings, ring);
    catch_bus_errors();

    directory_name_ring(directory, role, (uint32_t)random, ring->path);
    int fd = open_and_lock(ring, &status);
    if (fd >= 0) {
        bool is_new = (size_t)status.st_size < base_size(ring);
        if (is_new)
            directory_share_file(directory, fd);
        if (!is_new || extend(fd, 0, base_size(ring), role == RING_PRIVATE))
            SHARED_STORE(ring->header, map_unlocked(fd, 0, base_size(ring)));
        ring->inode = status.st_ino;
        system_close(fd);
    }
    ring->is_left = !ring->header || !fill_header(ring, capacity, random);
    if (!ring->is_left)
        return ring;
    if (fd >= 0 && role == RING_PRIVATE)
        syscall(SYS_unlinkat, AT_FDCWD, ring->path, 0);
    mapping_close(ring, true);
    return NULL;
}

static size_t window_count(const struct ring_mapping *ring)
{
    return (ring->capacity + WINDOW_CHUNKS - 1) / WINDOW_CHUNKS;
}

/* The lowest windows are used most, so it is those that stay. */
static void unmap_idle_windows(struct ring_mapping *ring, size_t kept, bool must_be_busy)
{
    size_t count = min_size(window_count(ring), COUNT_OF(ring->windows));
    for (struct ring_window *window = ring->windows + 1; window < ring->windows + count; window++) {
        if (SHARED_LOAD(window->users) != 1)
            continue;
        if (kept &&
            (!must_be_busy || __atomic_exchange_n(&window->was_used, false, __ATOMIC_RELAXED)))
            kept--;
        else if (SHARED_SWAP_IF(window->users, 1, 0))
            unmap(window->start, WINDOW_SIZE);
    }
}

void mapping_close(struct ring_mapping *ring, bool is_alone)
{
    struct ring_header *header = ring->header;
    struct ring_mapping **link = &ring_mappings;
    while (*link != ring)
        link = &(*link)->next;
    SHARED_STORE(*link, ring->next);
    for (size_t i = 1; i < window_count(ring) && i < COUNT_OF(ring->windows); i++)
        if (ring->windows[i].users)
            unmap(ring->windows[i].start, WINDOW_SIZE);
    if (is_alone || !header) {
        if (header)
            unmap(header, base_size(ring));
        if (ring != &first_ring)
            munmap(ring, sizeof *ring);
    } else if (ring->role == RING_LOSSES) {
        replace_with_zeros(header, RING_LOSSES_SIZE);
    } else {
        const size_t before = offsetof(struct ring_header, markers);
        replace_with_zeros(header->markers, RING_HEADER_SIZE - before);
        unmap(header + 1, WINDOW_SIZE);
        unmap(header, before);
    }
}

bool mapping_is_unlinked(const struct ring_mapping *ring)
{
    struct stat status;
    return lstat(ring->path, &status) == 0 ? status.st_ino != ring->inode : errno == ENOENT;
}

struct ring_chunk *mapping_hold(struct ring_mapping *ring, uint32_t index)
{
    if (index < WINDOW_CHUNKS)
        return ring_chunk_at(ring->header, index);
    struct ring_window *window = &ring->windows[index / WINDOW_CHUNKS];
    for (uint32_t users; (users = SHARED_LOAD(window->users));) {
        if (SHARED_SWAP_IF(window->users, users, users + 1)) {
            SHARED_STORE(window->was_used, true);
            return (struct ring_chunk *)window->start + index % WINDOW_CHUNKS;
        }
    }
    return NULL;
}

void mapping_release(struct ring_mapping *ring, uint32_t index)
{
    if (index >= WINDOW_CHUNKS)
        SHARED_ADD(ring->windows[index / WINDOW_CHUNKS].users, -1);
}

/* A window is worth keeping only if an agent frees its chunks. A script keeps none, since it may
 * lower its limits at any moment, and a command is slow beside a mapping. */
static size_t idle_windows_allowed(const struct ring_mapping *ring, rlim_t space)
{
    bool is_worth_it = ring->role == RING_PRIVATE && SHARED_LOAD(ring->header->releases) != 0;
    return is_worth_it && space == RLIM_INFINITY ? IDLE_WINDOWS : 0;
}

static bool grow(struct ring_mapping *ring, int fd, uint32_t allocated)
{
    uint32_t wanted = min_size(allocated + WINDOW_CHUNKS, ring->capacity);
    if (!mapping_reserve(&ring->header->claims[allocated], (wanted - allocated) * 8UL) ||
        !extend(fd, ring_file_size(allocated), ring_file_size(allocated + WINDOW_CHUNKS), false))
        return false;
    SHARED_SWAP_IF(ring->header->allocated, allocated, wanted);
    return true;
}

struct ring_chunk *mapping_fetch(struct ring_mapping *ring, uint32_t index)
{
    struct stat status;
    struct ring_window *window = &ring->windows[index / WINDOW_CHUNKS];
    struct ring_chunk *chunk = mapping_hold(ring, index);
    if (chunk)
        return chunk;
    rlim_t space = limit_on(RLIMIT_AS);
    unmap_idle_windows(ring, idle_windows_allowed(ring, space), false);
    if (mapped_bytes + WINDOW_SIZE > space / SHARE_OF_LIMIT)
        return NULL;
    int fd = system_open(ring->path, O_RDWR | O_NOFOLLOW, 0);
    if (fd < 0)
        return NULL;
    uint32_t first = index - index % WINDOW_CHUNKS;
    char *start = fstat(fd, &status) == 0 && status.st_ino == ring->inode
                      ? map_unlocked(fd, ring_file_size(first), WINDOW_SIZE)
                      : NULL;
    bool is_new = first >= SHARED_LOAD(ring->header->allocated);
    if (start && (!is_new || grow(ring, fd, first))) {
        if (is_new)
            mapping_reserve(start, WINDOW_SIZE); /* one call for all its page faults */
        window->start = start;
        SHARED_STORE(window->users, 1);
    } else if (start) {
        unmap(start, WINDOW_SIZE);
    }
    system_close(fd);
    return mapping_hold(ring, index);
}

void mapping_trim(bool keeps_busy)
{
    static int64_t last;
    int64_t now = system_clock(CLOCK_MONOTONIC_COARSE);
    bool must_be_busy = now - last >= IDLE_TIME;
    rlim_t space = limit_on(RLIMIT_AS);
    last = must_be_busy ? now : last;
    for (struct ring_mapping *ring = ring_mappings; ring; ring = ring->next) {
        unmap_idle_windows(ring, keeps_busy ? idle_windows_allowed(ring, space) : 0, must_be_busy);
        syscall(SYS_munlock, ring->header, base_size(ring));
        for (size_t i = 1; !keeps_busy && i < window_count(ring); i++)
            if (SHARED_LOAD(ring->windows[i].users))
                syscall(SYS_munlock, ring->windows[i].start, WINDOW_SIZE);
    }
}

bool mapping_contains(uintptr_t address)
{
    for (const struct ring_mapping *ring = ring_mappings; ring; ring = ring->next) {
        if (address - (uintptr_t)ring->header < base_size(ring))
            return true;
        for (size_t i = 1; i < window_count(ring); i++)
            if (SHARED_LOAD(ring->windows[i].users) &&
                address - (uintptr_t)ring->windows[i].start < WINDOW_SIZE)
                return true;
    }
    return false;
}

static bool replace_if_inside(const void *address, void *start, size_t size)
{
    return start && (uintptr_t)address - (uintptr_t)start < size && replace_with_zeros(start, size);
}

bool mapping_absorb_fault(const void *address)
{
    int saved_errno = errno;
    bool is_ours = false;
    for (struct ring_mapping *ring = SHARED_LOAD(ring_mappings); ring && !is_ours;
         ring = SHARED_LOAD(ring->next)) {
        struct ring_header *header = SHARED_LOAD(ring->header);
        is_ours = replace_if_inside(address, header, base_size(ring));
        if (is_ours && ring->role == RING_PRIVATE)
            memset(header->markers, MARKER_UNBOUND, sizeof header->markers);
        for (size_t i = 1; !is_ours && i < window_count(ring); i++)
            is_ours = SHARED_LOAD(ring->windows[i].users) &&
                      replace_if_inside(address, ring->windows[i].start, WINDOW_SIZE);
        if (is_ours)
            SHARED_STORE(header->state, RING_DAMAGED); /* which may fault in its turn */
    }
    errno = saved_errno;
    return is_ours;
}
