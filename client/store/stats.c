#include "client/store/stats.h"

#include <math.h>

enum {
    COVER_PIECES = 16
};

/* The union of a span's children. They come as they finish, so only the newest pieces can merge. */
struct cover {
    int64_t settled; /* the length of the pieces before these */
    int64_t first, settled_end;
    size_t count;
    struct time_range pieces[COVER_PIECES];
};

struct stats *stats_new(struct timebase timebase, struct sieve sieve, struct time_range range,
                        int64_t now)
{
    struct stats *stats = must_calloc(1, sizeof *stats);

    *stats = (struct stats){
        .timebase = timebase,
        .sieve = sieve,
        .range = range,
        .now = now,
        .next = timebase.store->first,
        .names.value_size = sizeof(struct name_stats),
        .parents.value_size = sizeof(struct cover),
    };
    return stats;
}

void stats_free(struct stats *stats)
{
    if (!stats)
        return;
    for (uint32_t id = 0; id < table_limit(&stats->names); id++) {
        struct name_stats *name = table_value(&stats->names, id);
        free(name->lengths.items);
        free(name->buckets);
    }
    table_clear(&stats->names);
    table_clear(&stats->parents);
    free(stats->ranking.items);
    free(stats);
}

static void cover_add(struct cover *cover, struct time_range child)
{
    if (cover->count == 0)
        cover->first = cover->settled_end = child.start;
    if (child.start <= cover->first) {
        child.end = max_i64(child.end, cover->settled_end);
        cover->first = cover->settled_end = child.start;
        cover->settled = 0;
    }
    child.start = max_i64(child.start, cover->settled_end);
    child.end = max_i64(child.end, child.start);
    while (cover->count && cover->pieces[cover->count - 1].end >= child.start)
        child = range_union(child, cover->pieces[--cover->count]);
    if (cover->count == COVER_PIECES) {
        for (size_t i = 0; i < COVER_PIECES / 2; i++)
            cover->settled += cover->pieces[i].end - cover->pieces[i].start;
        cover->settled_end = cover->pieces[COVER_PIECES / 2 - 1].end;
        cover->count =
            array_drop(cover->pieces, cover->count, COVER_PIECES / 2, sizeof *cover->pieces);
    }
    cover->pieces[cover->count++] = child;
}

/* Takes the cover of a span out of the table, and returns its length within `extent`. */
static int64_t take_cover(struct stats *stats, uint64_t id, struct time_range extent)
{
    uint32_t number = table_find(&stats->parents, KEY_OF(id));
    const struct cover *cover = table_value(&stats->parents, number);

    if (!cover)
        return 0;

    int64_t length = cover->settled;
    for (size_t i = 0; i < cover->count; i++)
        length += max_i64(0, min_i64(cover->pieces[i].end, extent.end) -
                                 max_i64(cover->pieces[i].start, extent.start));
    table_remove(&stats->parents, number);
    return min_i64(length, extent.end - extent.start);
}

static size_t bucket_of(int64_t length)
{
    int shift = 63 - __builtin_clzll(length | 1) - LENGTH_STEP_BITS;

    return shift <= 0 ? (size_t)length : ((size_t)shift << LENGTH_STEP_BITS) + (length >> shift);
}

static int64_t bucket_middle(size_t bucket)
{
    int shift = (int)(bucket >> LENGTH_STEP_BITS) - 1;

    if (shift <= 0)
        return bucket;
    return ((int64_t)(bucket - ((size_t)shift << LENGTH_STEP_BITS)) << shift) +
           (INT64_C(1) << (shift - 1));
}

static void add_length(struct name_stats *name, int64_t length)
{
    name->shortest = name->spans ? min_i64(name->shortest, length) : length;
    name->longest = max_i64(name->longest, length);
    if (++name->spans <= EXACT_LENGTHS_MAX) {
        *ARRAY_PUSH(name->lengths) = length;
        return;
    }
    if (!name->buckets) {
        name->buckets = must_calloc(LENGTH_BUCKETS, sizeof *name->buckets);
        for (size_t i = 0; i < name->lengths.count; i++)
            name->buckets[bucket_of(name->lengths.items[i])]++;
    }
    name->buckets[bucket_of(length)]++;
}

static void count_event(struct stats *stats, record_ref ref)
{
    const struct store *store = stats->timebase.store;
    const struct record *record = store_record(store, ref);
    struct entry entry = entry_of(&stats->timebase, ref);
    struct time_range extent = {entry.start, entry.end};
    int64_t covered = 0;

    if (extent.end == TIME_OPEN)
        extent.end = max_i64(stats->now, extent.start);
    if (record->type == EVENT_LOSS || !ranges_meet(extent, stats->range))
        return;

    struct time_range part = {max_i64(extent.start, stats->range.start),
                              min_i64(extent.end, stats->range.end)};
    if (record->type == EVENT_SPAN) {
        uint64_t parent = store_parent_id(store, ref);
        covered = take_cover(stats, record->id, part);
        if (parent)
            cover_add(
                table_value(&stats->parents, table_add(&stats->parents, KEY_OF(parent), NULL)),
                part);
    }
    if (!sieve_passes(&stats->sieve, store, ref))
        return;

    uint32_t id = table_add(&stats->names, store_name(store, ref), NULL);
    struct name_stats *name = table_value(&stats->names, id);
    if (name->count++ == 0 || extent.end - extent.start > name->longest)
        name->example = ref;
    name->failures += entry.has_failed;
    if (record->type == EVENT_SPAN) {
        name->total += part.end - part.start;
        name->self += part.end - part.start - covered;
        add_length(name, extent.end - extent.start);
    }
}

static int by_value(const void *a, const void *b)
{
    return ORDER(*(const int64_t *)a, *(const int64_t *)b);
}

static int by_total(const void *first, const void *second)
{
    const struct name_stats *a = *(struct name_stats *const *)first;
    const struct name_stats *b = *(struct name_stats *const *)second;

    if (a->total != b->total)
        return ORDER(b->total, a->total);
    return a->count != b->count ? ORDER(b->count, a->count) : strcmp(a->name.data, b->name.data);
}

static int latest_first(const void *a, const void *b, void *store)
{
    return ORDER(store_record(store, *(const record_ref *)b)->time,
                 store_record(store, *(const record_ref *)a)->time);
}

/* Running spans are counted last and from the inside out, as if they had just finished. */
static void count_running(struct stats *stats)
{
    const struct store *store = stats->timebase.store;
    record_ref *refs = must_calloc(store->open.count + 1, sizeof *refs);
    size_t count = 0;

    for (uint32_t id = 0; id < table_limit(&store->open); id++)
        if (table_value(&store->open, id))
            refs[count++] = *(const record_ref *)table_value(&store->open, id);
    qsort_r(refs, count, sizeof *refs, latest_first, (void *)store);
    for (size_t i = 0; i < count; i++)
        count_event(stats, refs[i]);
    free(refs);
}

static void finish(struct stats *stats)
{
    count_running(stats);
    table_clear(&stats->parents);
    for (uint32_t id = 0; id < table_limit(&stats->names); id++) {
        struct name_stats *name = table_value(&stats->names, id);
        name->name = table_key(&stats->names, id);
        ARRAY_SORT(name->lengths, by_value);
        *ARRAY_PUSH(stats->ranking) = name;
    }
    ARRAY_SORT(stats->ranking, by_total);
    stats->is_done = true;
}

/* Moves `*next` past evicted records, and returns the end of its chunk or of the store. */
static record_ref stretch_from(const struct store *store, record_ref *next)
{
    if (store_is_older(*next, store->first))
        *next = store->first;
    return *next + min_size(store->end - *next, CHUNK_RECORDS - *next % CHUNK_RECORDS);
}

bool stats_advance(struct stats *stats)
{
    const struct store *store = stats->timebase.store;
    record_ref end = stretch_from(store, &stats->next);

    if (stats->is_done)
        return false;
    if (stats->next != end &&
        (stats->timebase.raw || ranges_meet(store_chunk(store, stats->next)->extent, stats->range)))
        for (record_ref ref = stats->next; ref != end; ref++)
            if (!store_record(store, ref)->is_superseded && !store_record(store, ref)->is_open)
                count_event(stats, ref);
    stats->next = end;
    if (end == store->end)
        finish(stats);
    return !stats->is_done;
}

const struct name_stats *stats_of_name(const struct stats *stats, struct text name)
{
    return table_value(&stats->names, table_find(&stats->names, name));
}

int64_t stats_percentile(const struct name_stats *stats, double fraction)
{
    uint64_t rank = clamp_i64((int64_t)ceil(fraction * stats->spans), 1, stats->spans), seen = 0;
    size_t bucket = 0;

    if (!stats->buckets)
        return stats->spans ? stats->lengths.items[rank - 1] : 0;
    while ((seen += stats->buckets[bucket]) < rank)
        bucket++;
    return clamp_i64(bucket_middle(bucket), stats->shortest, stats->longest);
}

static int bin_of(const struct name_stats *stats, int64_t length, int count)
{
    double low = log((double)stats->shortest + 1), width = log((double)stats->longest + 1) - low;

    return width > 0 ? clamp_i64((log((double)length + 1) - low) / width * count, 0, count - 1) : 0;
}

void stats_histogram(const struct name_stats *stats, uint64_t *bins, int count)
{
    memset(bins, 0, count * sizeof *bins);
    for (size_t i = 0; !stats->buckets && i < stats->lengths.count; i++)
        bins[bin_of(stats, stats->lengths.items[i], count)]++;
    for (size_t i = 0; stats->buckets && i < LENGTH_BUCKETS; i++)
        if (stats->buckets[i])
            bins[bin_of(stats, bucket_middle(i), count)] += stats->buckets[i];
}

bool census_advance(struct census *census, const struct layout *layout, const struct sieve *sieve,
                    struct pattern *pattern)
{
    const struct store *store = layout->timebase.store;
    record_ref end = stretch_from(store, &census->next);

    for (; census->next != end; census->next++) {
        record_ref ref = census->next;
        if (store_record(store, ref)->is_superseded || !pattern_matches(pattern, store, ref) ||
            !sieve_passes(sieve, store, ref))
            continue;
        int64_t start = entry_of(&layout->timebase, ref).start;
        census->matches++;
        census->rank += start < census->until.start ||
                        (start == census->until.start && !store_is_older(census->until.ref, ref));
    }
    return end != store->end;
}
