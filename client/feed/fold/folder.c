#include "client/feed/fold/folder.h"

#include "metrics/util/array.h"

enum {
    NAMED_KINDS_MAX = 256, /* further kinds are not told apart by name */
    KINDS_MAX = 1280,      /* nor then by thread */
    BYTES_PER_WEIGHT = 128,
    WEIGHT_MIN = 64, /* that any folder may have */
};

struct held_fold {
    struct fold fold; /* its text is in the folder's, and its pointers do not count */
    size_t text;
    uint64_t apart;
};

/* Open addressing. Keys are hashes, and never 0. */
struct key_map {
    struct key_slot {
        uint64_t key;
        size_t value;
    } * slots;
    size_t count, size;
};

struct folder {
    unsigned shift;
    size_t ratio, added;
    size_t weight, allowance;
    ARRAY_OF(struct held_fold) folds;
    struct buffer text;
    struct key_map kinds, by_stretch;
};

static inline uint64_t mix(uint64_t a, uint64_t b)
{
    __uint128_t product = (__uint128_t)(a ^ 0x9e3779b97f4a7c15) * (b ^ 0xd1b54a32d192ed03);

    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t mix_text(uint64_t hash, struct text text)
{
    uint64_t last = 0;

    for (; text.length > sizeof last; text = text_after(text, sizeof last))
        hash = mix(hash, word_at(text.data));
    for (size_t i = 0; i < text.length; i++)
        last = last << 8 | (uint8_t)text.data[i];
    return mix(hash, last);
}

/* The slot that has the key, or would have. */
static inline struct key_slot *map_find(const struct key_map *map, uint64_t key)
{
    size_t at = key >> 1;

    while (map->slots[at & (map->size - 1)].key && map->slots[at & (map->size - 1)].key != key)
        at++;
    return &map->slots[at & (map->size - 1)];
}

static void map_clear(struct key_map *map)
{
    free(map->slots);
    *map = (struct key_map){must_calloc(256, sizeof *map->slots), 0, 256};
}

static void map_add(struct key_map *map, uint64_t key, size_t value)
{
    *map_find(map, key) = (struct key_slot){key, value};
    if (++map->count * 4 <= map->size)
        return;
    struct key_map old = *map;
    map->size *= 4;
    map->slots = must_calloc(map->size, sizeof *map->slots);
    for (size_t i = 0; i < old.size; i++)
        if (old.slots[i].key)
            *map_find(map, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

struct folder *folder_new(unsigned shift, size_t ratio)
{
    struct folder *folder = must_calloc(1, sizeof *folder);

    folder->ratio = ratio;
    folder_clear(folder, shift);
    return folder;
}

void folder_free(struct folder *folder)
{
    if (!folder)
        return;
    free(folder->folds.items);
    buffer_free(&folder->text);
    free(folder->kinds.slots);
    free(folder->by_stretch.slots);
    free(folder);
}

void folder_clear(struct folder *folder, unsigned shift)
{
    folder->shift = (unsigned)min_size(shift, FOLD_SHIFT_MAX);
    folder->folds.count = folder->text.length = folder->added = folder->weight = 0;
    folder->allowance = WEIGHT_MIN;
    map_clear(&folder->kinds);
    map_clear(&folder->by_stretch);
}

/* What is to be folded in: an event, or a fold with its longest. */
struct addend {
    const struct event *event;
    struct fold_sums sums;
    uint64_t apart;
};

static inline uint64_t kind_of(const struct addend *addend, enum fold_mixture mixture)
{
    const struct event *event = addend->event;
    const struct event_head *head = &event->head;
    const struct source_traits *traits = source_traits(head->source);
    uint64_t kind = mix(addend->apart, head->type | head->source << 8 | mixture << 16 |
                                           (unsigned)addend->sums.has_failed << 24);
    struct field lane;

    if (mixture == MIXED_THREADS)
        return kind | 1;
    if (!traits->is_text)
        kind = mix(kind, (uint64_t)(uint32_t)head->pid << 32 | (uint32_t)head->tid);
    if (traits->is_system && fields_find(event->fields, TEXT("lane"), &lane) &&
        lane.type == FIELD_STRING)
        kind = mix_text(kind, lane.string);
    return (mixture == MIXED_NOTHING ? mix_text(kind, event->name) : kind) | 1;
}

static size_t weight_of(const struct event *event)
{
    return 1 + (event->name.length + event->fields.length) / BYTES_PER_WEIGHT;
}

static void keep_event(struct folder *folder, struct held_fold *held, const struct event *event)
{
    held->fold.longest = *event;
    held->text = folder->text.length;
    buffer_add_text(&folder->text, event->name);
    buffer_add_text(&folder->text, event->fields);
}

static void begin_fold(struct folder *folder, const struct addend *addend)
{
    struct held_fold *held = ARRAY_PUSH(folder->folds);

    held->fold.sums = addend->sums;
    held->apart = addend->apart;
    keep_event(folder, held, addend->event);
    folder->weight += addend->event->head.type == EVENT_LOSS ? 0 : weight_of(addend->event);
}

static inline void join_fold(struct folder *folder, struct held_fold *held,
                             const struct addend *addend, enum fold_mixture mixture)
{
    struct fold_sums *sums = &held->fold.sums;

    sums->extent = range_union(sums->extent, addend->sums.extent);
    sums->count += addend->sums.count;
    sums->mixture = mixture;
    if (__builtin_add_overflow(sums->busy, addend->sums.busy, &sums->busy))
        sums->busy = TIME_MAX;
    if (addend->event->head.duration > held->fold.longest.head.duration)
        keep_event(folder, held, addend->event);
}

/* Returns whether it began a fold. */
static inline __attribute__((always_inline)) bool fold_in(struct folder *folder,
                                                          const struct addend *addend)
{
    static const size_t kinds_max[] = {NAMED_KINDS_MAX, KINDS_MAX, SIZE_MAX};
    const struct event_head *head = &addend->event->head;

    if (head->type == EVENT_LOSS || (head->type == EVENT_SPAN && head->state == SPAN_RUNNING) ||
        head->duration > INT64_C(1) << folder->shift) {
        begin_fold(folder, addend);
        return true;
    }
    for (enum fold_mixture mixture = addend->sums.mixture;; mixture++) {
        uint64_t kind = kind_of(addend, mixture);
        uint64_t key = mix(kind, (uint64_t)(addend->sums.extent.end >> folder->shift)) | 1;
        const struct key_slot *slot = map_find(&folder->by_stretch, key);
        if (slot->key) {
            join_fold(folder, &folder->folds.items[slot->value], addend, mixture);
            return false;
        }
        if (!map_find(&folder->kinds, kind)->key) {
            if (mixture < MIXED_THREADS && folder->kinds.count >= kinds_max[mixture])
                continue;
            map_add(&folder->kinds, kind, 0);
            folder->allowance += 2 * weight_of(addend->event);
        }
        map_add(&folder->by_stretch, key, folder->folds.count);
        begin_fold(folder, addend);
        return true;
    }
}

static void keep_to_budget(struct folder *folder)
{
    while (folder->ratio && folder->weight > folder->added / folder->ratio + folder->allowance &&
           folder->shift < FOLD_SHIFT_MAX) {
        struct folder *wider = folder_new(folder->shift + 1, folder->ratio), narrower = *folder;
        wider->added = folder->added;
        for (size_t i = 0; i < folder->folds.count; i++) {
            struct fold fold = folder_get(folder, i);
            fold_in(wider,
                    &(struct addend){&fold.longest, fold.sums, folder->folds.items[i].apart});
        }
        *folder = *wider;
        *wider = narrower;
        folder_free(wider);
    }
}

void folder_add_event(struct folder *folder, const struct event *event, uint64_t apart)
{
    folder->added++;
    if (fold_in(folder, &(struct addend){event, fold_sums_of(event), apart}))
        keep_to_budget(folder);
}

void folder_add_fold(struct folder *folder, const struct fold *fold)
{
    folder->added++;
    if (fold_in(folder, &(struct addend){&fold->longest, fold->sums, 0}))
        keep_to_budget(folder);
}

unsigned folder_shift(const struct folder *folder)
{
    return folder->shift;
}

size_t folder_count(const struct folder *folder)
{
    return folder->folds.count;
}

size_t folder_bytes(const struct folder *folder)
{
    return folder->folds.count * sizeof(struct held_fold) + folder->text.length;
}

struct fold folder_get(const struct folder *folder, size_t index)
{
    const struct held_fold *held = &folder->folds.items[index];
    struct fold fold = held->fold;

    fold.longest.name.data = folder->text.data + held->text;
    fold.longest.fields.data = fold.longest.name.data + fold.longest.name.length;
    return fold;
}
