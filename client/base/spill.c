/*
 * Blocks are cut from extents, which are in RAM while the limit allows and in the file after that.
 * A large block has an extent of its own, and gives it back. A small one waits to be used again.
 * No address is used for two extents until all blocks are free, so a new extent is all zeros.
 */
#include "client/base/spill.h"

#include "client/base/complain.h"
#include "client/base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Of addresses: so many for RAM, and then as many for the file. */
#define REGION ((size_t)1 << (sizeof(size_t) > 4 ? 38 : 29))
#define HUGE_PAGE (2 * MEBIBYTE)
#define SHARED_EXTENT (4 * HUGE_PAGE)
#define LARGE_BLOCK MEBIBYTE

/* Shares of the limit. The rest is for whatever else the process needs. */
#define ORDINARY_SHARE(limit) ((limit) / 64)
#define RAM_SHARE(limit) ((limit) / 2)
#define MAPPED_SHARE(limit) ((limit) / 4)

enum {
    CLASS_STEPS = 4, /* for each doubling of the size */
    CLASS_COUNT = 21 * CLASS_STEPS,
};

struct block {
    size_t size; /* with this header */
    struct block *next_free;
};

void *ordinary_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *ordinary_resize(void *memory, size_t count, size_t size) __asm__("__real_reallocarray");
void ordinary_free(void *memory) __asm__("__real_free");
void *spill_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void *spill_resize(void *memory, size_t count, size_t size) __asm__("__wrap_reallocarray");
void spill_free(void *memory) __asm__("__wrap_free");

static _Thread_local bool thread_may_spill, thread_trims;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(char *) base;
static atomic_size_t limit = SIZE_MAX, ordinary_bytes;
static FILE *file;
static int statm;
static size_t other_mapped_bytes;

static struct heap {
    size_t blocks;
    size_t ram_end, file_end; /* of the addresses that have been used */
    size_t ram_bytes, file_bytes;
    char *rest; /* of the extent that small blocks are cut from */
    size_t rest_size;
    struct block *free[CLASS_COUNT];
} heap;

void spill_set_limit(size_t bytes)
{
    limit = bytes;
}

bool spill_allow(bool is_allowed)
{
    bool was_allowed = thread_may_spill;

    thread_may_spill = is_allowed;
    return was_allowed;
}

size_t spill_file_bytes(void)
{
    pthread_mutex_lock(&lock);
    size_t bytes = heap.file_bytes;
    pthread_mutex_unlock(&lock);
    return bytes;
}

static bool is_ours(const void *memory)
{
    const char *start = atomic_load_explicit(&base, memory_order_relaxed);

    return memory && start && (uintptr_t)memory - (uintptr_t)start < 2 * REGION;
}

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

/* The bytes of all files that the process has mapped and touched. */
static size_t mapped_bytes(void)
{
    char line[128];
    ssize_t length = pread(statm, line, sizeof line, 0);
    size_t pages = 0;

    for (ssize_t i = 0, column = 0; i < length; i++) {
        if (line[i] == ' ')
            column++;
        else if (column == 2)
            pages = 10 * pages + (size_t)(line[i] - '0');
    }
    return pages * (size_t)getpagesize();
}

/* Hands the file's pages back to the kernel's cache, which keeps them only while it has room. */
static void trim(int number)
{
    int error = errno;

    (void)number;
    if (mapped_bytes() > other_mapped_bytes + MAPPED_SHARE(limit) + SHARED_EXTENT)
        madvise(base + REGION, REGION, MADV_DONTNEED);
    errno = error;
}

/* By the calling thread's own CPU time: another thread might be late on a busy machine. */
static void start_trimming(void)
{
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGVTALRM, ._sigev_un._tid = gettid()};
    struct timespec interval = {.tv_nsec = MILLISECOND};
    timer_t timer;
    sigset_t own;

    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = trim, .sa_flags = SA_RESTART}, NULL);
    sigemptyset(&own);
    sigaddset(&own, SIGVTALRM);
    pthread_sigmask(SIG_UNBLOCK, &own, NULL);
    thread_trims = timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) == 0 &&
                   timer_settime(timer, 0, &(struct itimerspec){interval, interval}, NULL) == 0;
}

static _Noreturn void give_up(const char *cause)
{
    pthread_mutex_unlock(&lock);
    spill_allow(false);
    exit(command_fail("the trace does not fit in --memory, nor the rest in a temporary file: %s; "
                      "raise --memory, or set TMPDIR to a disk with room",
                      cause));
}

static void open_file(void)
{
    bool was_allowed = spill_allow(false);

    file = file_open_temporary();
    spill_allow(was_allowed);
    if (!file || mmap(base + REGION, REGION, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                      fileno(file), 0) == MAP_FAILED)
        give_up(strerror(errno));
    madvise(base + REGION, REGION, MADV_DONTFORK);
    madvise(base + REGION, REGION, MADV_DONTDUMP);
    statm = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    other_mapped_bytes = mapped_bytes();
}

/* Writing the zeros finds a full disk now, and is quicker than a fault for each page. The kernel
 * may map and dirty at one touch all that one write brought, so the writes are short. */
static char *extend_file(size_t size)
{
    static char zeros[128 * KIBIBYTE];
    char *extent = base + REGION + heap.file_end;

    if (!file)
        open_file();
    if (size > REGION - heap.file_end)
        give_up(strerror(EFBIG));
    for (size_t end = heap.file_end + size; heap.file_end < end;) {
        ssize_t written = pwrite(fileno(file), zeros, min_size(end - heap.file_end, sizeof zeros),
                                 (off_t)heap.file_end);
        if (written < 0)
            give_up(strerror(errno));
        heap.file_end += (size_t)written;
    }
    heap.file_bytes += size;
    if (!thread_trims)
        start_trimming();
    return extent;
}

static char *new_extent(size_t size)
{
    char *extent = base + heap.ram_end;

    if (heap.ram_bytes + size > RAM_SHARE(limit) || size > REGION - heap.ram_end ||
        mprotect(extent, size, PROT_READ | PROT_WRITE) < 0)
        return extend_file(size);
    heap.ram_end += size;
    heap.ram_bytes += size;
    return extent;
}

static void release_extent(char *extent, size_t size)
{
    bool is_in_file = extent >= base + REGION;

    madvise(extent, size, is_in_file ? MADV_REMOVE : MADV_DONTNEED);
    *(is_in_file ? &heap.file_bytes : &heap.ram_bytes) -= size;
}

static size_t class_of(size_t size)
{
    int doublings = 63 - __builtin_clzll(size);

    return (size_t)doublings * CLASS_STEPS + (size >> (doublings - 2)) % CLASS_STEPS;
}

static struct block *reuse(size_t size)
{
    struct block **list = &heap.free[class_of(size)];

    if (!*list || (*list)->size < size)
        list++;

    struct block *block = *list;
    if (block) {
        *list = block->next_free;
        memset(block + 1, 0, size - sizeof *block);
    }
    return block;
}

static struct block *cut(size_t size)
{
    struct block *block;

    if (size >= LARGE_BLOCK) {
        size = round_up(size, HUGE_PAGE);
        block = (struct block *)new_extent(size);
    } else {
        if (heap.rest_size < size) {
            heap.rest = new_extent(SHARED_EXTENT);
            heap.rest_size = SHARED_EXTENT;
        }
        block = (struct block *)heap.rest;
        heap.rest += size;
        heap.rest_size -= size;
    }
    block->size = size;
    return block;
}

static void *allocate(size_t bytes)
{
    size_t size = round_up(bytes + sizeof(struct block), sizeof(struct block));

    pthread_mutex_lock(&lock);
    struct block *block = (size < LARGE_BLOCK ? reuse(size) : NULL) ?: cut(size);
    heap.blocks++;
    pthread_mutex_unlock(&lock);
    return block + 1;
}

static void release(struct block *block)
{
    pthread_mutex_lock(&lock);
    if (block->size >= LARGE_BLOCK) {
        release_extent((char *)block, block->size);
    } else {
        block->next_free = heap.free[class_of(block->size)];
        heap.free[class_of(block->size)] = block;
    }
    if (--heap.blocks == 0) {
        madvise(base, heap.ram_end, MADV_DONTNEED);
        if (file && ftruncate(fileno(file), 0) < 0)
            give_up(strerror(errno));
        heap = (struct heap){0};
    }
    pthread_mutex_unlock(&lock);
}

/* It fails under `ulimit -v`, which counts a mapped file too. Nothing spills then. */
static void reserve_addresses(void)
{
    char *start = mmap(NULL, 2 * REGION + HUGE_PAGE, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (start == MAP_FAILED)
        return;
    start += -(uintptr_t)start % HUGE_PAGE;
    madvise(start, REGION, MADV_HUGEPAGE);
    madvise(start, REGION, MADV_DONTFORK);
    base = start;
}

/* A small trace never gets past its share of ordinary memory. */
static bool should_take(size_t count, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (!thread_may_spill || limit == SIZE_MAX || !size || count > REGION / size)
        return false;
    if (ordinary_bytes + count * size < ORDINARY_SHARE(limit)) {
        ordinary_bytes += count * size;
        return false;
    }
    pthread_once(&once, reserve_addresses);
    return base != NULL;
}

void *spill_calloc(size_t count, size_t size)
{
    return should_take(count, size) ? allocate(count * size) : ordinary_calloc(count, size);
}

void *spill_resize(void *memory, size_t count, size_t size)
{
    if (!is_ours(memory) && !should_take(count, size))
        return ordinary_resize(memory, count, size);
    if (size && count > REGION / size)
        return NULL;

    size_t wanted = count * size,
           had = is_ours(memory) ? ((struct block *)memory)[-1].size - sizeof(struct block)
                                 : malloc_usable_size(memory);
    if (is_ours(memory) && wanted <= had && wanted >= had - had / 8)
        return memory;

    void *moved = allocate(wanted);
    if (memory)
        memcpy(moved, memory, min_size(had, wanted));
    spill_free(memory);
    return moved;
}

void spill_free(void *memory)
{
    if (is_ours(memory))
        release((struct block *)memory - 1);
    else
        ordinary_free(memory);
}
