#include "client/import/json/slices.h"

enum {
    SEARCH_MAX = 1024 /* open slices, for the beginning of an asynchronous one */
};

struct slice_stack {
    struct loaded_event **items;
    size_t count, capacity;
};

static int64_t end_of(const struct loaded_event *event)
{
    return wrapping_add(event->head.time, event->head.duration);
}

static int by_start(const void *left, const void *right, void *context)
{
    const struct slice *a = left, *b = right;
    const struct loaded_event *events = context;

    return ORDER(a->track, b->track)
               ?: ORDER(events[a->event].head.time, events[b->event].head.time)
               ?: ORDER(a->event, b->event);
}

static int outermost_first(const void *left, const void *right, void *context)
{
    const struct slice *a = left, *b = right;
    const struct event_head *first = &((struct loaded_event *)context)[a->event].head;
    const struct event_head *second = &((struct loaded_event *)context)[b->event].head;
    int written = ORDER(a->event, b->event);

    return ORDER(a->track, b->track) ?: ORDER(first->time, second->time)
               ?: ORDER(second->duration, first->duration)
               ?: ORDER(second->type, first->type)
               ?: a->follows_children ? -written : written;
}

static void close_slice(struct loaded_trace *trace, struct slice_stack *open,
                        const struct slice *slice)
{
    struct loaded_event *end = &trace->events.items[slice->event];
    struct event closing = loaded_event(trace, end);
    bool is_named = slice->is_async && closing.name.length > 0;

    for (size_t i = open->count; i-- > 0 && open->count - i <= SEARCH_MAX;) {
        struct loaded_event *begin = open->items[i];
        if (is_named && !text_equal(loaded_event(trace, begin).name, closing.name))
            continue;
        begin->head.duration = max_i64(wrapping_sub(end->head.time, begin->head.time), 0);
        begin->head.state = SPAN_DONE;
        loaded_merge_fields(trace, begin, closing.fields);
        end->is_dropped = true;
        open->count = i + array_drop(&open->items[i], open->count - i, 1, sizeof(void *));
        return;
    }
}

void slices_link(struct slices *slices, struct loaded_trace *trace)
{
    struct loaded_event *events = trace->events.items;
    struct slice_stack open = {0};
    int64_t last = TIME_MIN;

    if (slices->count == 0)
        return;
    for (size_t i = 0; i < trace->events.count; i++)
        last = max_i64(last, end_of(&events[i]));
    qsort_r(slices->items, slices->count, sizeof *slices->items, by_start, events);
    for (const struct slice *slice = slices->items; slice < slices->items + slices->count;
         slice++) {
        struct loaded_event *event = &events[slice->event];
        if (slice > slices->items && slice->track != slice[-1].track)
            open.count = 0;
        if (slice->part == SLICE_BEGIN) {
            event->head.state = SPAN_UNFINISHED;
            event->head.duration = max_i64(wrapping_sub(last, event->head.time), 0);
            *ARRAY_PUSH(open) = event;
        } else if (slice->part == SLICE_END) {
            close_slice(trace, &open, slice);
        }
    }
    qsort_r(slices->items, slices->count, sizeof *slices->items, outermost_first, events);
    for (const struct slice *slice = slices->items; slice < slices->items + slices->count;
         slice++) {
        struct loaded_event *event = &events[slice->event];
        if (slice == slices->items || slice->track != slice[-1].track)
            open.count = 0;
        while (open.count > 0 && end_of(ARRAY_LAST(open)) < end_of(event))
            open.count--;
        if (open.count > 0)
            event->head.parent = ARRAY_LAST(open)->head.id;
        if (event->head.type == EVENT_SPAN)
            *ARRAY_PUSH(open) = event;
    }
    free(open.items);
}
