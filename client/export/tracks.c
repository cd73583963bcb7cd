#include "client/export/tracks.h"

#include "client/analysis/stacking.h"
#include "client/trace/store.h"
#include "client/trace/threads.h"

/* Returns whether it is a real thread. */
static bool add_thread_label(struct buffer *label, const struct event *event)
{
    const struct event_head *head = &event->head;
    bool is_system = source_traits(head->source)->is_system;
    struct text lane = is_system ? string_field(event->fields, TEXT("lane")) : TEXT("");

    if (head->type == EVENT_LOSS) {
        buffer_add_text(label, TEXT("lost"));
    } else if (lane.length > 0) {
        buffer_add_text(label, lane);
    } else if (source_traits(head->source)->is_text) {
        buffer_add_text(label, TEXT("log "));
        buffer_add_text(label, event->name);
    } else if (head->pid == 0 && head->tid == 0) {
        buffer_add_text(label, text_of(event_source_name(head->source)));
    } else {
        buffer_add_text(label, head->pid ? TEXT("pid ") : TEXT("tid "));
        buffer_add_int(label, head->pid ? head->pid : head->tid);
        if (head->pid && head->tid && head->tid != head->pid) {
            buffer_add_text(label, TEXT(" tid "));
            buffer_add_int(label, head->tid);
        }
        /* They cross the thread's spans, and would push those to another track. */
        if (event_is_state(head))
            buffer_add_text(label, TEXT(" states"));
        return true;
    }
    return false;
}

/* Among the tracks of tracks->key, whose name starts at `name_at`. */
static struct export_track place(struct export_tracks *tracks, const struct event *event,
                                 size_t name_at, bool is_thread)
{
    struct buffer *key = &tracks->key;

    tracks->stacks.value_size = sizeof(struct span_stacks);
    struct span_stacks *stacks =
        table_value(&tracks->stacks, table_add(&tracks->stacks, buffer_text(key), NULL));
    size_t number =
        event->head.type == EVENT_POINT ? 0 : span_stacks_place(stacks, event_extent(&event->head));
    struct span_stack *stack = span_stacks_at(stacks, number);
    if (stack->label > 0)
        return (struct export_track){.number = stack->label - 1};
    struct text process = string_field(event->fields, TEXT("process"));
    if (is_thread && process.length > 0)
        buffer_format(key, " %.*s", TEXT_ARGS(process));
    if (number > 0)
        buffer_format(key, " (%zu)", number + 1);
    stack->label = ++tracks->count;
    return (struct export_track){stack->label - 1, text_after(buffer_text(key), name_at),
                                 is_thread};
}

struct export_track export_tracks_place(struct export_tracks *tracks, size_t host,
                                        const struct event *event)
{
    tracks->key.length = 0;
    buffer_add(&tracks->key, &host, sizeof host);
    bool is_thread = add_thread_label(&tracks->key, event);
    if (tracks->key.length == sizeof host)
        buffer_add_text(&tracks->key, TEXT("events"));
    return place(tracks, event, sizeof host, is_thread);
}

struct export_track export_tracks_place_in(struct export_tracks *tracks, struct text group,
                                           const struct event *event)
{
    tracks->key.length = 0;
    buffer_add_text(&tracks->key, group);
    return place(tracks, event, 0, false);
}

void export_tracks_free(struct export_tracks *tracks)
{
    for (uint32_t i = 0; i < table_limit(&tracks->stacks); i++)
        span_stacks_free(table_value(&tracks->stacks, i));
    table_clear(&tracks->stacks);
    buffer_free(&tracks->key);
}
