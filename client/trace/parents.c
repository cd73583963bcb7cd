#include "client/trace/parents.h"

enum {
    FIRST_CAPACITY = 1024,
    PREFETCH_SPANS = 16,
};

/* A slot of an open-addressed array. A hash_table would miss the cache at each link. */
struct wanted_id {
    uint64_t id;      /* 0 if the slot is free */
    uint32_t orphans; /* a list of spans, through their `parent` */
    uint32_t span;
};

/* By the hash's top bits, so that growing moves the slots in order. */
static size_t home_of(const struct wanted_ids *wanted, uint64_t id)
{
    return (hash_of_id(id) >> 32) * wanted->capacity >> 32;
}

/* The slot that has the id, or else the free one where it belongs. */
static inline struct wanted_id *slot_for(const struct wanted_ids *wanted, uint64_t id)
{
    size_t at = home_of(wanted, id);

    while (wanted->slots[at].id && wanted->slots[at].id != id)
        at = (at + 1) & (wanted->capacity - 1);
    return &wanted->slots[at];
}

static void grow(struct wanted_ids *wanted)
{
    struct wanted_ids old = *wanted;

    wanted->capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
    wanted->slots = must_calloc(wanted->capacity, sizeof *wanted->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].id)
            *slot_for(wanted, old.slots[i].id) = old.slots[i];
    free(old.slots);
}

static inline struct wanted_id *add(struct wanted_ids *wanted, uint64_t id)
{
    if (wanted->count >= wanted->capacity / 2)
        grow(wanted);

    struct wanted_id *slot = slot_for(wanted, id);
    if (!slot->id) {
        *slot = (struct wanted_id){id, NO_SPAN, NO_SPAN};
        wanted->count++;
    }
    return slot;
}

/* Closes the gap, so that every later slot can still be reached from its home. */
static void drop(struct wanted_ids *wanted, size_t gap)
{
    size_t mask = wanted->capacity - 1;

    for (size_t at = (gap + 1) & mask; wanted->slots[at].id; at = (at + 1) & mask) {
        if (((at - home_of(wanted, wanted->slots[at].id)) & mask) >= ((at - gap) & mask)) {
            wanted->slots[gap] = wanted->slots[at];
            gap = at;
        }
    }
    wanted->slots[gap].id = 0;
    wanted->count--;
}

static void adopt(struct tree *tree, uint32_t orphans, uint32_t parent)
{
    while (orphans != NO_SPAN) {
        struct tree_span *child = &tree->spans.items[orphans];
        orphans = child->parent;
        child->parent = parent;
    }
}

static void prefetch(const struct wanted_ids *wanted, uint64_t id)
{
    __builtin_prefetch(&wanted->slots[home_of(wanted, id)]);
}

void parents_meet(struct wanted_ids *wanted, struct tree *tree, uint32_t span, uint64_t id,
                  uint64_t parent_id)
{
    record_ref ahead = tree->spans.items[span].ref + PREFETCH_SPANS;
    struct wanted_id *slot;

    if (wanted->capacity > FIRST_CAPACITY && store_holds(tree->store, ahead)) {
        prefetch(wanted, store_record(tree->store, ahead)->id);
        prefetch(wanted, store_parent_id(tree->store, ahead));
    }
    if (wanted->count && (slot = slot_for(wanted, id))->id) {
        adopt(tree, slot->orphans, span);
        drop(wanted, slot - wanted->slots);
    }
    if (!parent_id)
        return;
    slot = add(wanted, parent_id);
    tree->spans.items[span].parent = slot->orphans;
    slot->orphans = span;
}

void parents_want(struct wanted_ids *wanted, uint64_t id)
{
    if (id)
        add(wanted, id);
}

void parents_offer(struct wanted_ids *wanted, const struct tree *tree, uint32_t span)
{
    struct wanted_id *slot = slot_for(wanted, tree_id(tree, span));

    if (span + PREFETCH_SPANS < tree->spans.count)
        prefetch(wanted, tree_id(tree, span + PREFETCH_SPANS));
    if (slot->id)
        slot->span = span;
}

void parents_settle(struct wanted_ids *wanted, struct tree *tree)
{
    for (size_t i = 0; i < wanted->capacity; i++) {
        const struct wanted_id *slot = &wanted->slots[i];
        if (!slot->id)
            continue;
        adopt(tree, slot->orphans, slot->span);
        wanted->may_have_cycles |= slot->orphans != NO_SPAN && slot->span != NO_SPAN;
    }
}

uint32_t parents_find(const struct wanted_ids *wanted, uint64_t id)
{
    return id ? slot_for(wanted, id)->span : NO_SPAN;
}
