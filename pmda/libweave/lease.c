#include "pmda/libweave/lease.h"

#include "pmda/ring/system.h"

#include <errno.h>

enum {
    FETCH_PAUSE = 100000000
};

/* A private ring's slots end with its process, and the thread's robust list is the program's. */
static bool try_slot(const struct ring_mapping *ring, struct ring_slot *slot, int32_t tid)
{
    uint32_t word = SHARED_LOAD(slot->owner_word);
    if (!SHARED_LOAD(slot->ready) || ring_slot_is_held(slot))
        return false;
    if (!ring->is_shared)
        return SHARED_SWAP_IF(slot->owner_word, word, tid);
    int result = pthread_mutex_trylock(&slot->owner);
    return result == 0 || (result == EOWNERDEAD && pthread_mutex_consistent(&slot->owner) == 0);
}

static void make_slot(struct ring_slot *slot)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    /* Emulators lack robust mutexes. There the slot stays taken while the ring lasts. */
    if (pthread_mutex_init(&slot->owner, &attributes) != 0)
        pthread_mutex_init(&slot->owner, NULL);
    pthread_mutexattr_destroy(&attributes);
    SHARED_STORE(slot->ready, 1);
}

/* A process that is confined has reserved all that it has mapped. */
static bool reserve(void *start, size_t size)
{
    return SHARED_LOAD(confinement) || mapping_reserve(start, size);
}

static struct ring_slot *find_slot(struct ring_mapping *ring, int32_t tid)
{
    struct ring_header *header = ring->header;
    if (ring->role == RING_LOSSES || ring->is_left || ring->writers == RING_SLOTS)
        return NULL;
    for (uint32_t i = 0; i < RING_SLOTS; i++) {
        struct ring_slot *slot = &header->slots[i];
        if (i >= SHARED_LOAD(header->slots_used)) {
            if (!reserve(slot, sizeof *slot))
                return NULL;
            if (SHARED_SWAP_IF(header->slots_used, i, i + 1))
                make_slot(slot);
        }
        if (try_slot(ring, slot, tid))
            return slot;
    }
    return NULL;
}

void lease_begin(struct ring_lease *lease, int32_t tid)
{
    struct ring_mapping *ring = ring_mappings;
    struct ring_slot *slot = NULL;
    while (ring && !(slot = find_slot(ring, tid)))
        ring = ring->next;
    if (!ring && !((ring = process_add_ring()) && (slot = find_slot(ring, tid))))
        return;
    if (!ring->is_shared)
        ring->writers++;
    *lease = (struct ring_lease){.ring = ring, .slot = slot};
    SHARED_STORE(slot->token, process.token);
    uint64_t old;
    do
        old = SHARED_LOAD(slot->current);
    while (!SHARED_SWAP_IF(
        slot->current, old,
        ring_place(ring_sequence_of(old), ring_tenancy_of(old) + 1, ring_chunk_of(old) + 1)));
}

static void set_chunk(struct ring_lease *lease, struct ring_chunk *chunk, uint32_t index)
{
    struct ring_lease old = *lease;
    lease->chunk = NULL; /* a signal handler may jump out of this */
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (old.chunk)
        mapping_release(old.ring, old.index);
    lease->index = index;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    lease->chunk = chunk;
}

/* A robust mutex is left to the kernel, since unlocking follows links that may be damaged. */
void lease_end(struct ring_lease *lease)
{
    set_chunk(lease, NULL, 0);
    if (lease->slot && !lease->ring->is_shared) {
        SHARED_STORE(lease->slot->owner_word, 0);
        lease->ring->writers--;
    }
    *lease = (struct ring_lease){0};
}

static uint32_t allocated_chunks(const struct ring_mapping *ring)
{
    return min_size(SHARED_LOAD(ring->header->allocated), ring->capacity);
}

/* The last sixteenth is kept for the ends of spans, and the one before it from floods. */
static uint32_t chunks_open_to(enum claim_rank rank, uint32_t allocated)
{
    return allocated - allocated / 16 * (CLAIM_END - rank);
}

bool lease_is_for_ends(const struct ring_lease *lease)
{
    return lease->index >= chunks_open_to(CLAIM_ORDINARY, allocated_chunks(lease->ring));
}

static struct ring_chunk *hold(struct ring_mapping *ring, uint32_t index)
{
    struct ring_chunk *chunk = mapping_hold(ring, index);
    if (chunk || thread_is_critical || SHARED_LOAD(confinement) ||
        system_clock(CLOCK_MONOTONIC_COARSE) < SHARED_LOAD(ring->retry_at))
        return chunk;
    struct critical section;
    process_lock(&section);
    if (!confinement && !(chunk = mapping_fetch(ring, index)))
        SHARED_STORE(ring->retry_at, system_clock(CLOCK_MONOTONIC_COARSE) + FETCH_PAUSE);
    process_unlock(&section);
    return chunk;
}

void lease_resume(struct ring_lease *lease)
{
    uint32_t index = ring_chunk_of(SHARED_LOAD(lease->slot->current));
    set_chunk(lease, index < allocated_chunks(lease->ring) ? hold(lease->ring, index) : NULL,
              index);
}

/* The first chunks of a private ring are holes until they are used. */
static bool is_reserved(struct ring_header *header, uint32_t index)
{
    if (index >= WINDOW_CHUNKS || SHARED_LOAD(header->reserved) >> index & 1)
        return true;
    if (!reserve(ring_chunk_at(header, index), RING_CHUNK_SIZE))
        return false;
    __atomic_fetch_or(&header->reserved, 1U << index, __ATOMIC_RELAXED);
    return true;
}

static bool claim_between(struct ring_lease *lease, uint32_t from, uint32_t to, uint64_t sequence)
{
    struct ring_header *header = lease->ring->header;
    uint64_t claim = ring_claim(sequence, lease->slot - header->slots);
    if (from < to && !lease->has_claimed)
        LOAD_TO_WRITE(header->claims[from]);
    for (uint32_t i = from; i < to; i++) {
        if (SHARED_LOAD(header->claims[i]) != 0 || !is_reserved(header, i))
            continue;
        struct ring_chunk *chunk = hold(lease->ring, i);
        if (!chunk) {
            i |= WINDOW_CHUNKS - 1;
        } else if (SHARED_SWAP_IF(header->claims[i], 0, claim)) {
            uint8_t tenancy = ring_tenancy_of(SHARED_LOAD(lease->slot->current));
            SHARED_STORE(lease->slot->current, ring_place(sequence, tenancy, i + 1));
            SHARED_STORE(header->free_hint, i + 1);
            set_chunk(lease, chunk, i);
            return lease->has_claimed = true;
        } else {
            mapping_release(lease->ring, i);
        }
    }
    return false;
}

/* A user's private rings together have the limit of one, but for each thread's first chunk. */
static bool grow(const struct ring_lease *lease, uint32_t allocated)
{
    struct ring_mapping *ring = lease->ring;
    const struct ring_mapping *losses = SHARED_LOAD(process.losses);
    bool is_charged = ring->role == RING_PRIVATE && lease->has_claimed && losses;
    if (allocated == ring->capacity ||
        (is_charged && SHARED_LOAD(losses->header->new_chunks) >= ring->capacity) ||
        !hold(ring, allocated))
        return false;
    mapping_release(ring, allocated);
    if (is_charged)
        SHARED_ADD(losses->header->new_chunks, WINDOW_CHUNKS);
    return allocated_chunks(ring) > allocated;
}

/* Low chunks go first, since they are the ones that are mapped and in the cache. */
bool lease_claim(struct ring_lease *lease, enum claim_rank rank)
{
    struct ring_header *header = lease->ring->header;
    uint64_t sequence = SHARED_ADD(header->sequence, 1) + 1;
    uint32_t allocated;
    do {
        allocated = allocated_chunks(lease->ring);
        uint32_t limit = chunks_open_to(rank, allocated);
        uint32_t hint = min_size(SHARED_LOAD(header->free_hint), limit);
        if (claim_between(lease, hint, limit, sequence) || claim_between(lease, 0, hint, sequence))
            return true;
    } while (grow(lease, allocated));
    return false;
}
