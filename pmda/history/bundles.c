#include "pmda/history/bundles.h"

/* A full bundle still has room for an event, whose fields may be twice as long once packed. */
enum {
    BUNDLE_FULL = 32 << 10,
    BUNDLE_FIELDS_MAX = 8 << 10
};

void bundle_builder_init(struct bundle_builder *builder)
{
    builder->writer = packed_writer_new(true);
}

void bundle_builder_free(struct bundle_builder *builder)
{
    packed_writer_free(builder->writer);
}

void bundle_close(struct bundle_builder *builder, struct history *history)
{
    const struct event_bundle *bundle = packed_bundle(builder->writer);

    if (bundle->count == 0)
        return;
    struct event whole = {.head = builder->shared, .fields = bundle->body};

    whole.head.time = bundle->start;
    whole.head.duration = wrapping_sub(bundle->end, bundle->start);
    whole.head.count = (int64_t)bundle->count;
    whole.head.parent = text_hash(bundle->body);
    history_append(history, RECORD_BUNDLE, &whole, 0);
    packed_reset(builder->writer);
}

static bool has_clock(const struct bundle_builder *builder, const struct clock_tag *clock)
{
    return memcmp(&builder->shared.clock, clock, sizeof *clock) == 0;
}

bool bundle_add(struct bundle_builder *builder, struct history *history, const struct event *event)
{
    const struct event_head *head = &event->head;

    if (head->source != SOURCE_MARKER || head->type == EVENT_LOSS ||
        event->fields.length > BUNDLE_FIELDS_MAX)
        return false;
    if (packed_bundle(builder->writer)->body.length >= BUNDLE_FULL || builder->shared.source == 0 ||
        builder->shared.uid != head->uid || !has_clock(builder, &head->clock)) {
        bundle_close(builder, history);
        builder->shared =
            (struct event_head){.source = SOURCE_MARKER, .uid = head->uid, .clock = head->clock};
    }
    packed_write(builder->writer, event);
    return true;
}

size_t bundle_repeat(struct bundle_builder *builder, const struct repeated_points *repeats,
                     const struct clock_tag *clock)
{
    return packed_bundle(builder->writer)->count > 0 && has_clock(builder, clock)
               ? packed_write_repeats(builder->writer, repeats, BUNDLE_FULL)
               : 0;
}

const struct history_record *bundle_cursor_at(struct bundle_cursor *cursor,
                                              const struct history_record *bundle, uint64_t index)
{
    struct event event;
    struct error unused;

    if (!cursor->reader)
        cursor->reader = packed_reader_new();
    if (cursor->bundle != bundle || cursor->bundle_index != bundle->index ||
        index < cursor->next_index) {
        struct event_bundle packed = record_bundle(bundle);
        packed_open_bundle(cursor->reader, &packed);
        cursor->bundle = bundle;
        cursor->bundle_index = cursor->next_index = bundle->index;
    }
    do {
        if (packed_read(cursor->reader, false, &event, &unused) == 1)
            continue;
        event = (struct event){.head = bundle->head};
        event.head.type = EVENT_LOSS;
        event.head.count = 1;
        event.head.parent = 0;
    } while (cursor->next_index++ < index);

    size_t size = record_size(&event, 0);
    struct history_record *record = (struct history_record *)buffer_reserve(&cursor->record, size);
    record_fill(record, size, RECORD_EVENT, &event);
    record->index = index;
    return record;
}

void bundle_cursor_free(struct bundle_cursor *cursor)
{
    packed_reader_free(cursor->reader);
    buffer_free(&cursor->record);
}
