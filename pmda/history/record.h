/* An event as the history and the queues hold it. Changing it needs a new version of both. */
#pragma once

#include "metrics/batch/bundle.h"

enum record_kind {
    RECORD_EVENT, /* a point, a loss, or a span that was never seen running */
    RECORD_START, /* a running span, so that it outlives the agent; it has no index of its own */
    RECORD_END,   /* the final record of a span that had a RECORD_START */
    /* Many events, each with an index. The fields are the body of an event_bundle. The head has its
     * count and its range of time, a hash of the body as `parent`, and the source, owner and clock
     * tag that its events share. */
    RECORD_BUNDLE,
};

/* The name and the fields follow, and at the very end whatever the kind has to add. */
struct history_record {
    uint32_t size; /* of all that, in whole 64-bit words */
    uint8_t kind;
    uint8_t name_length;
    uint16_t fields_length;
    uint64_t index; /* counts the final records of a history, and the events of its bundles */
    struct event_head head;
    char bytes[];
};

enum {
    RECORD_TRAILER_MAX = 64,
    RECORD_SIZE_MAX =
        sizeof(struct history_record) + EVENT_NAME_MAX + 1 + EVENT_FIELDS_MAX + RECORD_TRAILER_MAX,
};

static inline size_t record_size(const struct event *event, size_t trailer_size)
{
    return sizeof(struct history_record) +
           ((event->name.length + event->fields.length + 7) & ~(size_t)7) + trailer_size;
}

/* `record` has room for `size` bytes, from record_size(). The caller fills in the trailer. */
static inline void record_fill(struct history_record *record, size_t size, enum record_kind kind,
                               const struct event *event)
{
    memset((char *)record + size - 8, 0, 8);
    record->size = (uint32_t)size;
    record->kind = kind;
    record->name_length = (uint8_t)event->name.length;
    record->fields_length = (uint16_t)event->fields.length;
    record->index = 0;
    record->head = event->head;
    copy_short(copy_short(record->bytes, event->name.data, event->name.length), event->fields.data,
               event->fields.length);
}

static inline void *record_trailer(const struct history_record *record, size_t trailer_size)
{
    return (char *)record + record->size - trailer_size;
}

static inline struct event record_event(const struct history_record *record)
{
    return (struct event){record->head,
                          {record->bytes, record->name_length},
                          {record->bytes + record->name_length, record->fields_length}};
}

static inline struct event_bundle record_bundle(const struct history_record *record)
{
    const struct event_head *head = &record->head;

    return (struct event_bundle){(uint64_t)head->count, head->time,
                                 wrapping_add(head->time, head->duration),
                                 record_event(record).fields};
}

/* The index that follows the record's own. */
static inline uint64_t record_next_index(const struct history_record *record)
{
    return record->index + (record->kind == RECORD_BUNDLE ? (uint64_t)record->head.count
                                                          : record->kind != RECORD_START);
}

/* How many of its indexes are `from` or higher. */
static inline uint64_t record_count_from(const struct history_record *record, uint64_t from)
{
    uint64_t next = record_next_index(record);

    return next <= from ? 0 : next - (from > record->index ? from : record->index);
}

/* For what is read back from a file, which a crash of the host may have left half written. */
static inline bool record_is_valid(const struct history_record *record, size_t room)
{
    return room >= sizeof *record && record->size <= room && record->size <= RECORD_SIZE_MAX &&
           record->size % 8 == 0 && record->kind <= RECORD_BUNDLE &&
           record->size >= sizeof *record + record->name_length + record->fields_length &&
           record->head.type <= EVENT_LOSS && record->head.source < SOURCE_COUNT &&
           record->head.cause < LOSS_CAUSE_COUNT &&
           (record->kind != RECORD_BUNDLE ||
            (record->head.count > 0 && record->head.count <= record->fields_length &&
             record->head.parent == text_hash(record_event(record).fields)));
}
