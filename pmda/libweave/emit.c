#include "pmda/libweave/emit.h"

#include "pmda/libweave/writer.h"

static void catch_up_with_fork(void)
{
    if (process_generation() || thread_is_critical)
        return;
    struct critical section;
    process_lock(&section);
    process_unlock(&section);
}

void emit_expect_plain_forks(void)
{
    process_expect_plain_forks();
}

bool emit_open(const char *directory)
{
    struct critical section;
    process_lock(&section);
    process_open(directory);
    bool found = process.has_directory;
    process_unlock(&section);
    return found;
}

bool emit_absorb_fault(const void *address)
{
    return mapping_absorb_fault(address);
}

int64_t emit_now(void)
{
    catch_up_with_fork();
    return system_clock(CLOCK_MONOTONIC_RAW) - process.time_shift;
}

uint64_t emit_new_id(void)
{
    catch_up_with_fork();
    return process_random();
}

void emit_new_trace(uint8_t trace[EMIT_TRACE_SIZE])
{
    const uint64_t halves[] = {emit_new_id(), emit_new_id()};
    memcpy(trace, halves, EMIT_TRACE_SIZE);
}

static struct pending_record record_of(enum ring_kind kind, const struct emit_event *event)
{
    return (struct pending_record){
        .kind = kind,
        .account = event->source == EMIT_SHELL ? RING_SHELL : RING_MARKER,
        .name = event->name ? event->name : "",
        .fields = event->fields,
        .field_count = event->field_count,
        .trace = event->trace,
        .pid = event->pid,
        .parent = event->parent,
        .time = event->time,
        .span = {.id = event->id,
                 .flags = (event->parent_may_end ? SPAN_PARENT_MAY_END : 0) |
                          (event->infer_end ? SPAN_INFER_END : 0)},
    };
}

static struct ring_span ending(uint64_t id, const struct emit_end *end)
{
    return (struct ring_span){
        id, (end->has_status ? SPAN_HAS_STATUS : 0) | (end->unfinished ? SPAN_WAS_CUT_SHORT : 0),
        end->status};
}

bool emit_point(const struct emit_event *event)
{
    struct pending_record record = record_of(KIND_POINT, event);
    return writer_write(&record);
}

bool emit_start(const struct emit_event *event)
{
    struct pending_record record = record_of(KIND_START, event);
    return writer_write(&record);
}

bool emit_span(const struct emit_event *event, const struct emit_end *end)
{
    struct pending_record record = record_of(KIND_SPAN, event);
    record.span = ending(event->id, end);
    record.end_time = end->time ? end->time : emit_now();

    struct weave_field both[EMIT_FIELDS_MAX + 1]; /* one too many, so that the cut is noticed */
    if (end->field_count) {
        size_t count = 0;
        for (size_t i = 0; i < event->field_count && count <= EMIT_FIELDS_MAX; i++)
            both[count++] = event->fields[i];
        for (size_t i = 0; i < end->field_count && count <= EMIT_FIELDS_MAX; i++)
            both[count++] = end->fields[i];
        record.fields = both;
        record.field_count = count;
    }
    return writer_write(&record);
}

bool emit_end(uint64_t id, const struct emit_end *end)
{
    return writer_write(&(struct pending_record){.kind = KIND_END,
                                                 .fields = end->fields,
                                                 .field_count = end->field_count,
                                                 .time = end->time,
                                                 .span = ending(id, end)});
}

void emit_infer(uint64_t id)
{
    writer_write(&(struct pending_record){.kind = KIND_END, .span = {id, SPAN_INFER_END, 0}});
}

void emit_loss(enum emit_source source, int64_t count)
{
    struct emit_event event = {.source = source, .id = count};
    struct pending_record record = record_of(KIND_LOSS, &event);
    writer_write(&record);
}

void emit_value(const char *name, double value)
{
    struct weave_field field = emit_double("", value);
    writer_write(&(struct pending_record){.kind = KIND_GAUGE,
                                          .account = RING_GAUGE,
                                          .name = name,
                                          .fields = &field,
                                          .field_count = 1});
}
