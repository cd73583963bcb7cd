#include "client/dashboard/model/layout.h"

enum {
    BATCH_MAX = 4096
};

struct open_key {
    uint64_t id;
    uint32_t host, uid;
};

struct placed_span {
    record_ref ref;
    struct lane *lane; /* NULL if it is not shown */
};

struct lane_layout *layout_new(struct timebase timebase, const char *field,
                               struct record_filter filter)
{
    struct lane_layout *layout = must_calloc(1, sizeof *layout);

    layout->timebase = timebase;
    layout->filter = filter;
    layout->next = layout->next_short = timebase.store->first;
    layout->open.value_size = sizeof(struct placed_span);
    grouping_init(&layout->grouping, timebase.store, field);
    return layout;
}

void layout_free(struct lane_layout *layout)
{
    if (!layout)
        return;
    grouping_clear(&layout->grouping);
    table_clear(&layout->open);
    nesting_clear(&layout->nesting);
    free(layout);
}

bool layout_is_behind(const struct lane_layout *layout)
{
    return (layout->timebase.folds ? layout->next_short : layout->next) !=
           layout->timebase.store->end;
}

/* Of two spans that start together the longer is the outer, or else the one that came later. */
static bool goes_first(const struct row_entry *a, const struct row_entry *b)
{
    if (a->start != b->start)
        return a->start < b->start;
    if (a->end != b->end)
        return a->end > b->end;
    return a->end == a->start || a->end == TIME_OPEN ? store_is_older(a->ref, b->ref)
                                                     : store_is_older(b->ref, a->ref);
}

/* A merge sort that does little for what is nearly in order; qsort() would double a load's time. */
static void sort_entries(struct row_entry *entries, size_t count, struct row_entry *scratch)
{
    size_t half = count / 2, from = half, right = half, left = 0;

    if (count < 2)
        return;
    sort_entries(entries, half, scratch);
    sort_entries(entries + half, count - half, scratch);
    while (from > 0 && goes_first(&entries[half], &entries[from - 1]))
        from--;

    size_t moved = half - from;
    memcpy(scratch, entries + from, moved * sizeof *entries);
    while (left < moved) {
        bool takes_right = right < count && goes_first(&entries[right], &scratch[left]);
        entries[from++] = takes_right ? entries[right++] : scratch[left++];
    }
}

static struct lane *place(struct lane_layout *layout, const struct row_entry *entry, bool is_first)
{
    const struct store *store = layout->timebase.store;
    bool is_short = may_be_folded(&layout->timebase, entry->ref);
    int row;

    if (!record_filter_passes(&layout->filter, store, entry->ref))
        return NULL;

    struct lane *lane = grouping_lane_for(&layout->grouping, entry->ref, &row);
    if (lane && !lane->is_traced && !store_traits(store, entry->ref)->is_system)
        lane_note_traced(lane);
    if (lane && is_short && is_first)
        nesting_learn(&layout->nesting, lane, &layout->timebase, entry->ref);
    else if (lane && row < 0)
        row_insert(lane_row(lane, row), &layout->timebase, entry);
    else if (lane && is_short)
        lane_put_span(lane, &layout->timebase, entry,
                      nesting_depth(&layout->nesting, lane, &layout->timebase, entry->ref));
    else if (lane)
        lane_add_span(lane, &layout->timebase, entry);
    return lane;
}

static struct placed_span *running_span_of(struct lane_layout *layout, record_ref ref, bool may_add,
                                           uint32_t *id)
{
    const struct store *store = layout->timebase.store;
    const struct store_origin *origin = store_origin(store, ref);
    struct open_key key = {store_record(store, ref)->id, origin->host, origin->uid};

    *id = may_add ? table_add(&layout->open, KEY_OF(key), NULL)
                  : table_find(&layout->open, KEY_OF(key));
    return table_value(&layout->open, *id);
}

/*
 * Returns the record to place instead of `ref`, if any. A span is placed when it is first
 * told of, before its children, and with its end if the store has that by now.
 */
static record_ref record_to_place(struct lane_layout *layout, record_ref ref)
{
    const struct store *store = layout->timebase.store;
    const struct store_record *record = store_record(store, ref);
    uint32_t id;

    if (!record->is_open && !record->is_successor)
        return record->is_superseded ? NO_RECORD : ref;

    record_ref latest = store_latest(store, ref);
    if (store_record(store, latest)->is_dropped)
        return NO_RECORD;

    struct placed_span *open = running_span_of(layout, ref, true, &id);
    bool is_placed = open->ref == latest;
    if (!is_placed && open->lane && store_holds(store, open->ref)) {
        struct row_entry old = row_entry_of(&layout->timebase, open->ref);
        lane_remove_span(open->lane, &layout->timebase, &old);
    }
    if (!is_placed)
        *open = (struct placed_span){latest, NULL};
    if (!record->is_open)
        table_remove(&layout->open, id);
    return is_placed ? NO_RECORD : latest;
}

bool layout_advance(struct lane_layout *layout)
{
    const struct store *store = layout->timebase.store;
    bool is_first = layout->next != store->end || !layout->timebase.folds;
    size_t limit = min_size(store->end - (is_first ? layout->next : layout->next_short), BATCH_MAX);
    size_t count = 0;
    struct row_entry *entries = must_realloc(NULL, limit + limit / 2 + 1, sizeof *entries);
    uint32_t id;

    for (size_t i = 0; i < limit; i++) {
        record_ref ref = is_first ? record_to_place(layout, layout->next++) : layout->next_short++;
        if (ref != NO_RECORD && (is_first || (!store_record(store, ref)->is_superseded &&
                                              may_be_folded(&layout->timebase, ref))))
            entries[count++] = row_entry_of(&layout->timebase, ref);
    }
    sort_entries(entries, count, entries + limit);
    for (size_t i = 0; i < count; i++) {
        struct lane *lane = place(layout, &entries[i], is_first);
        if (entries[i].end == TIME_OPEN)
            running_span_of(layout, entries[i].ref, true, &id)->lane = lane;
    }
    free(entries);
    return layout_is_behind(layout);
}

void layout_purge(struct lane_layout *layout)
{
    const struct store *store = layout->timebase.store;
    uint32_t emptied = 0;

    if (store_is_older(layout->next, store->first))
        layout->next = store->first;
    for (uint32_t i = 0; i < layout_lane_count(layout); i++) {
        struct lane *lane = layout_lane(layout, i);
        for (int number = ROW_FIRST; number < lane_depth(lane); number++)
            row_purge(lane_row(lane, number), &layout->timebase);
        emptied += !lane->is_group && lane_summary(lane).count == 0;
    }
    for (uint32_t id = 0; id < table_limit(&layout->open); id++) {
        const struct placed_span *open = table_value(&layout->open, id);
        if (open && !store_holds(store, open->ref))
            table_remove(&layout->open, id);
    }
    if (emptied > 16 + layout_lane_count(layout) / 4)
        layout->grouping.is_stale = true;
}

size_t layout_bytes(const struct lane_layout *layout)
{
    size_t bytes = layout->grouping.lanes.bytes + ARRAY_BYTES(layout->grouping.by_thread);

    for (uint32_t i = 0; i < layout_lane_count(layout); i++) {
        const struct lane *lane = layout_lane(layout, i);
        for (int number = ROW_FIRST; number < lane_depth(lane); number++)
            bytes += sizeof(struct row) + lane_row(lane, number)->bytes;
    }
    return bytes;
}
