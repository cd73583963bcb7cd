#include "client/analysis/critical.h"

#include "client/analysis/job.h"

enum {
    SPANS_MAX = 1000000
};

void critical_clear(struct critical *critical)
{
    free(critical->stretches.items);
    *critical = (struct critical){0};
}

static bool is_work(const struct store *store, record_ref ref)
{
    return !store_record(store, ref)->is_superseded &&
           store_record(store, ref)->type == EVENT_SPAN &&
           store_origin(store, ref)->source != SOURCE_KERNEL;
}

/* One that has finished is better, since the path of one that runs will change. */
static record_ref longest_span(const struct store *store)
{
    record_ref best = NO_RECORD;
    int64_t longest = -2;

    for (record_ref ref = store->first; ref != store->end; ref++) {
        const struct record *record = store_record(store, ref);
        int64_t length = record->is_open ? -1 : record->duration;
        if (length > longest && is_work(store, ref)) {
            longest = length;
            best = ref;
        }
    }
    return best;
}

static bool gather(struct job *job, const struct model *model, record_ref member)
{
    const struct store *store = model->store;
    struct event wanted, event;

    store_event(store, member, &wanted);
    for (record_ref ref = store->first; ref != store->end; ref++) {
        if (!is_work(store, ref))
            continue;
        store_event(store, ref, &event);
        if (memcmp(event.head.trace, wanted.head.trace, TRACE_ID_SIZE) != 0)
            continue;
        if (job->spans.count == SPANS_MAX)
            return false;
        struct time_range range = model_span_range(model, ref);
        event.head.duration = range.end - range.start;
        job_add(job, store_origin(store, ref)->host, &event);
    }
    return true;
}

struct path {
    const struct job *job;
    struct critical *critical;
};

static void add_stretch(void *context, uint32_t index, int64_t from, int64_t to)
{
    const struct path *path = context;
    const struct job_span *span = &path->job->spans.items[index];

    *ARRAY_PUSH(path->critical->stretches) =
        (struct critical_stretch){span->id, {from - span->shift, to - span->shift}};
    path->critical->length += to - from;
}

static int by_span(const void *first, const void *second)
{
    const struct critical_stretch *a = first, *b = second;

    return a->span != b->span ? ORDER(a->span, b->span) : ORDER(a->range.start, b->range.start);
}

bool critical_find(struct critical *critical, const struct model *model, record_ref ref,
                   struct error *error)
{
    struct job job = {0};

    critical_clear(critical);
    if (!ref || !is_work(model->store, ref))
        ref = longest_span(model->store);
    if (!ref)
        return error_set(error, "There are no spans to find a critical path in.");
    critical->is_on = gather(&job, model, ref);
    if (critical->is_on) {
        job_link(&job);
        job_visit_critical_path(&job, job_find(&job, store_record(model->store, ref)->id),
                                add_stretch, &(struct path){&job, critical});
        ARRAY_SORT(critical->stretches, by_span);
    }
    job_free(&job);
    return critical->is_on ||
           error_set(error, "This trace has over %d spans; use pmweave report.", SPANS_MAX);
}

bool critical_meets(const struct critical *critical, uint64_t span, struct time_range range)
{
    const struct critical_stretch *stretches = critical->stretches.items;
    size_t low = 0;

    for (size_t high = critical->stretches.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (stretches[middle].span < span ||
            (stretches[middle].span == span && stretches[middle].range.end <= range.start))
            low = middle + 1;
        else
            high = middle;
    }
    return low < critical->stretches.count && stretches[low].span == span &&
           stretches[low].range.start <= range.end;
}

bool critical_has(const struct critical *critical, uint64_t span)
{
    return critical_meets(critical, span, (struct time_range){TIME_MIN, TIME_MAX});
}
