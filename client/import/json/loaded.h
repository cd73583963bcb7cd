/* A trace in JSON, as events in memory. Such a file has no order, and what places its times or
 * names its hosts may come last. */
#pragma once

#include "client/feed/file/format.h"
#include "client/import/json/walk.h"
#include "metrics/util/table.h"

struct loaded_event {
    struct event_head head;
    size_t text; /* where its name is in `texts`; its fields follow */
    uint16_t fields_length, host;
    uint8_t name_length;
    bool is_dropped;
};

/* All zeros is empty. */
struct loaded_trace {
    ARRAY_OF(struct loaded_event) events;
    struct buffer texts;
    struct table hosts; /* by name; "" stands for the file's */
    size_t skipped;     /* records of kinds that are not read */
    const char *skipped_kinds;
    struct json_fault fault;

    struct buffer members; /* the next event's fields, as a JSON object that is still open */
    struct buffer packed, scratch;
};

/* Adds to the next event's fields. Both are JSON; an empty `value` adds nothing, and a repeated key
 * replaces the first. */
void loaded_add_member(struct loaded_trace *trace, struct text key, struct text value);
void loaded_add_members(struct loaded_trace *trace, struct text object);
/* `name` and `host` are JSON. NULL once there is a fault, which is put at `record` if it is new. */
struct loaded_event *loaded_add_event(struct loaded_trace *trace, struct text record,
                                      struct text host, const struct event_head *head,
                                      struct text name);
struct event loaded_event(const struct loaded_trace *trace, const struct loaded_event *event);
/* Gives `event` its own fields and then `fields`, which may lie in `texts`. */
void loaded_merge_fields(struct loaded_trace *trace, struct loaded_event *event,
                         struct text fields);
void loaded_free(struct loaded_trace *trace);

/* Takes back one of the attributes that our exports add. `value` is JSON. False for another key. */
bool loaded_restore(struct json_fault *fault, struct text key, struct text value,
                    struct event_head *head);
/* Hexadecimal, or the base64 of protobuf's own JSON. An empty `value` leaves `id` as it is. */
void loaded_read_id(struct json_fault *fault, struct text value, void *id, size_t size);
uint64_t loaded_span_id(struct json_fault *fault, struct text value);

struct json_dialect {
    /* `start` may end anywhere. */
    bool (*recognises)(struct text start);
    void (*load)(struct loaded_trace *trace, struct text json);
};

extern const struct json_dialect chrome_dialect, otlp_dialect;
