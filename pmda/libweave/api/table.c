#include "pmda/libweave/api/table.h"

#include <errno.h>

static struct ring_header *header; /* or NULL */
static bool is_own;
static uint32_t size, threads;

/* Each thread counts hits in a stripe, so that threads share no cache line. */
static THREAD_LOCAL uint64_t *thread_stripe;
static THREAD_LOCAL uint32_t stripe_generation;

void marker_table_open(void)
{
    const struct ring_mapping *ring = process.ring;
    bool is_same = ring && header == ring->header && ring->is_shared;
    for (const struct ring_mapping *old = ring_mappings; old; old = old->next)
        if (old->header == header && old->is_left && !old->is_shared)
            SHARED_STORE(header->table.token, 0);
    is_own = ring && !ring->is_shared;
    if (is_same)
        return;
    size = 0;
    SHARED_STORE(header, is_own ? ring->header : NULL);
    if (!is_own)
        return;
    header->table.pid = process.pid;
    memcpy(header->table.program, program_invocation_short_name,
           strnlen(program_invocation_short_name, sizeof header->table.program));
    SHARED_STORE(header->table.token, process.token);
}

static struct ring_marker *add_marker(struct text name)
{
    enum {
        PAGE = 4096
    };
    struct ring_marker *marker = (struct ring_marker *)(header->markers + size);
    size_t end = size + ring_marker_size(name.length);
    bool is_on_new_page = size == 0 || (size - 1) / PAGE != (end - 1) / PAGE;
    if (!is_own || end > sizeof header->markers ||
        (is_on_new_page && !confinement && !mapping_reserve(marker, end - size)))
        return NULL;
    marker->mode = rules_mode(process_rules(), name, process.pid);
    marker->name_length = name.length;
    memcpy(marker->name, name.data, name.length);
    SHARED_STORE(header->table.size, size = end);
    return marker;
}

struct ring_marker *marker_table_find(const char *name)
{
    size_t length = strnlen(name, RING_NAME_MAX), last = ring_marker_size(length);
    if (!header || SHARED_LOAD(header->state) != RING_IN_USE)
        return NULL;
    for (size_t at = 0; at + last <= size;) {
        struct ring_marker *marker = (struct ring_marker *)(header->markers + at);
        if (marker->name_length == length && memcmp(marker->name, name, length) == 0)
            return marker;
        at += ring_marker_size(marker->name_length);
    }
    return add_marker((struct text){name, length});
}

/* Gives the marker a counter and the thread a stripe, if there is room. */
static __attribute__((noinline)) void prepare_counter(struct ring_marker *marker)
{
    struct critical section;
    process_lock(&section);
    if (!header || (uintptr_t)marker - (uintptr_t)header->markers >= size) {
        thread_stripe = NULL;
    } else {
        if (!SHARED_LOAD(marker->counter))
            SHARED_SWAP_IF(marker->counter, 0, SHARED_ADD(header->table.counters_used, 1) + 1);
        if (stripe_generation != process_generation()) {
            uint32_t number = threads++ % RING_COUNTER_STRIPES;
            thread_stripe = header->counters[number];
            stripe_generation = process_generation();
            if (confinement || mapping_reserve(thread_stripe, sizeof *header->counters))
                __atomic_fetch_or(&header->table.stripes_used, 1U << number, __ATOMIC_RELEASE);
            else
                thread_stripe = NULL;
        }
    }
    process_unlock(&section);
}

void marker_table_count_hit(struct ring_marker *marker)
{
    if (!SHARED_LOAD(marker->counter) || stripe_generation != process_generation())
        prepare_counter(marker);
    uint32_t index = SHARED_LOAD(marker->counter) - 1;
    uint64_t *stripe = thread_stripe;
    __atomic_fetch_add(stripe && index < RING_COUNTERS ? &stripe[index] : &marker->hits, 1,
                       __ATOMIC_RELAXED);
}
