#include "client/dashboard/model/holding.h"

#include "client/feed/fold/folder.h"

enum {
    STATE_BYTES = 32
};

struct holding *holding_new(struct coverage coverage)
{
    struct holding *holding = must_calloc(1, sizeof *holding);

    holding->coverage = coverage;
    holding->store = store_new();
    holding->store->names_threads = true;
    if (coverage.resolution)
        holding->folds.stretch = INT64_C(1) << fold_shift_for(coverage.resolution);
    return holding;
}

void holding_free(struct holding *holding)
{
    if (!holding)
        return;
    for (size_t i = 0; i < holding->breakdowns.count; i++)
        if (holding->breakdowns.items[i])
            breakdown_free(holding->breakdowns.items[i]);
    free(holding->breakdowns.items);
    free(holding->folds.by_record.items);
    store_free(holding->store);
    free(holding);
}

size_t holding_bytes(const struct holding *holding)
{
    return store_bytes(holding->store) + ARRAY_BYTES(holding->folds.by_record) +
           holding->state_count * STATE_BYTES;
}

record_ref holding_add(struct holding *holding, size_t host, const struct event *event)
{
    if (source_traits(event->head.source)->is_system &&
        (thread_state_of(event) != THREAD_UNKNOWN || is_process_life(event))) {
        while (holding->breakdowns.count <= host)
            *ARRAY_PUSH(holding->breakdowns) = NULL;

        struct breakdown **breakdown = &holding->breakdowns.items[host];
        *breakdown = *breakdown ?: breakdown_new();
        breakdown_add(*breakdown, event);
        holding->state_count++;
    }
    return store_add(holding->store, host, event);
}

void holding_add_fold(struct holding *holding, size_t host, const struct fold *fold)
{
    record_ref ref = holding_add(holding, host, &fold->longest);
    struct time_range own = event_extent(&fold->longest.head);
    const struct fold_sums *sums = &fold->sums;

    if (ref == NO_RECORD || sums->count < 2 || store_record(holding->store, ref)->is_open)
        return;
    while (holding->folds.by_record.count < (size_t)(ref - holding->store->first))
        *ARRAY_PUSH(holding->folds.by_record) = (struct record_fold){0};
    *ARRAY_PUSH(holding->folds.by_record) =
        (struct record_fold){max_i64(0, own.start - time_clamp(sums->extent.start)),
                             max_i64(0, time_clamp(sums->extent.end) - own.end), sums->busy,
                             sums->count, sums->mixture != MIXED_NOTHING};
}

bool record_is_of(const struct store *store, record_ref ref, size_t host, const struct event *event)
{
    const struct store_record *record = store_record(store, ref);
    const struct store_origin *origin = store_origin(store, ref);
    const struct event_head *head = &event->head;

    return record->time == time_clamp(head->time) && record->id == head->id &&
           record->type == head->type && origin->host == host && origin->pid == head->pid &&
           origin->tid == head->tid && text_equal(store_name(store, ref), event->name) &&
           ((head->type == EVENT_SPAN && head->id) ||
            text_equal(store_fields(store, ref), event->fields));
}

struct twin_search {
    const struct store *store;
    size_t host;
    struct event event;
    record_ref twin;
};

static void keep_twin(void *context, record_ref ref)
{
    struct twin_search *search = context;

    if (!search->twin && record_is_of(search->store, ref, search->host, &search->event))
        search->twin = ref;
}

record_ref holding_adopt(struct holding *holding, const struct store *other, record_ref ref)
{
    const struct store *store = holding->store;
    struct twin_search search = {store, .host = store_origin(other, ref)->host};
    const struct event_head *head = &search.event.head;

    store_event(other, store_latest(other, ref), &search.event);

    struct store_scan scan = store_scan_all(store, (struct time_range){head->time, head->time});
    if (head->type == EVENT_SPAN && head->id &&
        (ref = store_find(store, head->id, NO_RECORD, scan.range)))
        keep_twin(&search, ref);
    while (!search.twin && (ref || head->type != EVENT_SPAN || !head->id) &&
           (store_scan_step(store, &scan, keep_twin, &search)))
        continue;
    return search.twin ?: store_add(holding->store, search.host, &search.event);
}
