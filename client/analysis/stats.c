#include "client/analysis/stats.h"

#include <math.h>

enum {
    COVER_PIECES = 16,
    /* Children on other hosts, or whose end was inferred, come somewhat after their parents. */
    LOOK_AHEAD = 16 * CHUNK_RECORDS,
};

/* The union of a span's children. They come roughly as they finish, so old pieces are summed up. */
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
        .ahead = timebase.store->first,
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
    struct time_range *pieces = cover->pieces;

    if (cover->settled && child.start <= cover->first && child.end >= cover->settled_end)
        cover->settled = 0;
    if (cover->settled)
        child.start = max_i64(child.start, cover->settled_end);
    if (child.end <= child.start)
        return;

    size_t end = cover->count;
    while (end > 0 && pieces[end - 1].start > child.end)
        end--;
    size_t start = end;
    while (start > 0 && pieces[start - 1].end >= child.start)
        child = range_union(child, pieces[--start]);
    memmove(pieces + start + 1, pieces + end, (cover->count - end) * sizeof *pieces);
    pieces[start] = child;
    cover->count += start + 1 - end;
    if (cover->count < COVER_PIECES)
        return;
    if (!cover->settled)
        cover->first = pieces[0].start;
    for (size_t i = 0; i < COVER_PIECES / 2; i++)
        cover->settled += pieces[i].end - pieces[i].start;
    cover->settled_end = pieces[COVER_PIECES / 2 - 1].end;
    cover->count = array_drop(pieces, cover->count, COVER_PIECES / 2, sizeof *pieces);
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

/* False if the event lies outside the range; else `part` is what lies within. */
static bool measure(const struct stats *stats, record_ref ref, struct time_range *whole,
                    struct time_range *part)
{
    struct entry entry = entry_of(&stats->timebase, ref);

    *whole = (struct time_range){
        entry.start, entry.end == TIME_OPEN ? max_i64(stats->now, entry.start) : entry.end};
    *part = (struct time_range){max_i64(whole->start, stats->range.start),
                                min_i64(whole->end, stats->range.end)};
    return !range_is_empty(*part);
}

static void cover_parent(struct stats *stats, record_ref ref)
{
    uint64_t parent = store_parent_id(stats->timebase.store, ref);
    struct time_range whole, part;

    if (parent && measure(stats, ref, &whole, &part))
        cover_add(table_value(&stats->parents, table_add(&stats->parents, KEY_OF(parent), NULL)),
                  part);
}

static void count_event(struct stats *stats, record_ref ref)
{
    const struct store *store = stats->timebase.store;
    const struct record *record = store_record(store, ref);
    struct time_range whole, part;

    if (record->type == EVENT_LOSS || !measure(stats, ref, &whole, &part))
        return;

    int64_t covered = record->type == EVENT_SPAN ? take_cover(stats, record->id, part) : 0;
    if (!sieve_passes(&stats->sieve, store, ref))
        return;

    uint32_t id = table_add(&stats->names, store_name(store, ref), NULL);
    struct name_stats *name = table_value(&stats->names, id);
    if (name->count++ == 0 || whole.end - whole.start > name->longest)
        name->example = ref;
    name->failures += record_has_failed(record);
    if (record->type == EVENT_SPAN) {
        name->total += part.end - part.start;
        name->self += part.end - part.start - covered;
        add_length(name, whole.end - whole.start);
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

/* Running spans are counted last, as if they had just finished. */
static void for_each_running(struct stats *stats, void (*take)(struct stats *stats, record_ref ref))
{
    const struct table *open = &stats->timebase.store->open;

    for (uint32_t id = 0; id < table_limit(open); id++)
        if (table_value(open, id))
            take(stats, *(const record_ref *)table_value(open, id));
}

static void finish(struct stats *stats)
{
    for_each_running(stats, cover_parent);
    for_each_running(stats, count_event);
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

static void take_stretch(struct stats *stats, record_ref *next,
                         void (*take)(struct stats *stats, record_ref ref))
{
    const struct store *store = stats->timebase.store;
    record_ref end = stretch_from(store, next);

    if (*next != end &&
        (stats->timebase.raw || ranges_meet(store_chunk(store, *next)->extent, stats->range)))
        for (record_ref ref = *next; ref != end; ref++)
            if (!store_record(store, ref)->is_superseded && !store_record(store, ref)->is_open)
                take(stats, ref);
    *next = end;
}

bool stats_advance(struct stats *stats)
{
    const struct store *store = stats->timebase.store;

    if (stats->is_done)
        return false;
    if (stats->skips_self)
        stats->ahead = store->end;
    else
        take_stretch(stats, &stats->ahead, cover_parent);
    if (stats->ahead == store->end || stats->ahead - stats->next > LOOK_AHEAD)
        take_stretch(stats, &stats->next, count_event);
    if (stats->next == store->end)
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

static void keep_nearer(const struct query *query, struct entry *best, const struct entry *entry)
{
    if (!best->ref || query_is_nearer(query, entry->start, entry->ref, best))
        *best = *entry;
}

bool census_advance(struct census *census, const struct layout *layout, const struct sieve *sieve,
                    struct pattern *pattern)
{
    const struct store *store = layout->timebase.store;
    record_ref end = stretch_from(store, &census->next);

    for (; census->next != end; census->next++) {
        record_ref ref = census->next;
        if (store_record(store, ref)->is_superseded || !search_matches(pattern, store, ref) ||
            !sieve_passes(sieve, store, ref))
            continue;
        struct entry entry = entry_of(&layout->timebase, ref);
        int64_t start = entry.start;
        keep_nearer(&census->query, &census->outermost, &entry);
        if (query_reaches(&census->query, &entry))
            keep_nearer(&census->query, &census->nearest, &entry);
        census->matches++;
        census->rank += start < census->until.start ||
                        (start == census->until.start && !store_is_older(census->until.ref, ref));
    }
    return end != store->end;
}
