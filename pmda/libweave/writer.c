#include "pmda/libweave/writer.h"

#include "metrics/event/traceparent.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

enum {
    PREAMBLE_SIZE = sizeof(struct ring_anchor) + sizeof(struct ring_context),
    END_ROOM = 512, /* the tail of each chunk, so that few ends need a chunk of their own */
    /* What a definition and its record may take, leaving room for their fixed parts. */
    CONTENT_MAX = RING_CHUNK_SIZE - END_ROOM - 256,
    FORMAT_MAX = 4096,
    KEY_MAX = 120,
    SIGNAL_FRAME_MIN = 512,
    FLOOD_BACKLOG = 16, /* chunks */
};

THREAD_LOCAL struct ring_writer thread_writers[2];
static THREAD_LOCAL bool thread_is_exiting;
static pthread_key_t exit_key; /* its destructor gives a thread's slots back */
static bool has_exit_key;

#define SAME_TYPE(public, stored) \
    _Static_assert((int)(public) == (int)(stored), "a field's type is stored as it is given")
SAME_TYPE(WEAVE_TYPE_INT, RING_INT);
SAME_TYPE(WEAVE_TYPE_UINT, RING_UINT);
SAME_TYPE(WEAVE_TYPE_DOUBLE, RING_DOUBLE);
SAME_TYPE(WEAVE_TYPE_BOOL, RING_BOOL);
SAME_TYPE(WEAVE_TYPE_STR, RING_STRING);
SAME_TYPE(WEAVE_TYPE_BYTES, RING_BYTES);
SAME_TYPE(WEAVE_TYPE_WORD, RING_WORD);
SAME_TYPE(WEAVE_TYPE_OBJECT, RING_OBJECT);

static const char cut_key[] = {WEAVE_TYPE_BOOL, 3, 'c', 'u', 't'};

/* How a record will be written. */
struct record_layout {
    size_t name_length, format_length;
    size_t field_count;
    size_t text_limit; /* for each value */
    bool is_cut;
    size_t definition_size, record_size;
};

static size_t text_size(const struct pending_record *record, const struct record_layout *layout)
{
    size_t size = 0;
    for (size_t i = 0; i < layout->field_count; i++)
        if (field_is_text(&record->fields[i]))
            size += min_size(record->fields[i].length, layout->text_limit);
    return size;
}

static struct record_layout lay_out(const struct pending_record *record)
{
    struct record_layout layout = {
        .name_length = record->name ? strnlen(record->name, RING_NAME_MAX) : 0,
        .format_length = record->format ? strnlen(record->format, FORMAT_MAX) : 0,
        .field_count = min_size(record->field_count, RING_FIELDS_MAX - 1),
        .text_limit = UINT32_MAX,
    };
    size_t definition = layout.name_length + layout.format_length, values = 0;
    for (size_t i = 0; i < layout.field_count; i++) {
        definition += 2 + strnlen(record->fields[i].key, KEY_MAX);
        values += field_is_text(&record->fields[i]) ? sizeof(uint16_t) : sizeof(uint64_t);
    }
    size_t room = CONTENT_MAX - definition - values, text;
    layout.is_cut = layout.field_count < record->field_count;
    while ((text = text_size(record, &layout)) > room) {
        layout.text_limit = layout.text_limit > room ? room : layout.text_limit * 15 / 16;
        layout.is_cut = true;
    }
    if (layout.is_cut) {
        definition += sizeof cut_key;
        values += sizeof(uint64_t);
    }

    if (record->name || layout.field_count)
        layout.definition_size = ring_align(sizeof(struct ring_definition) + definition);
    bool is_span = record->kind != KIND_POINT && record->kind != KIND_GAUGE;
    size_t words = !!record->parent + !!record->time + (record->kind == KIND_SPAN);
    layout.record_size = ring_align(sizeof(struct ring_record) + words * sizeof(uint64_t) +
                                    (is_span ? sizeof record->span : 0) + values + text);
    return layout;
}

static char *chunk_end(const struct ring_writer *writer)
{
    return (char *)(writer->lease.chunk + 1);
}

/* After the lease has changed chunks. */
static void enter_chunk(struct ring_writer *writer)
{
    struct ring_chunk *chunk = writer->lease.chunk;
    writer->limit = NULL;
    if (!chunk)
        return;
    writer->cursor =
        chunk->data + min_size(ring_align(LOAD_TO_WRITE(chunk->written)), sizeof chunk->data);
    writer->limit = lease_is_for_ends(&writer->lease) ? NULL : chunk_end(writer) - END_ROOM;
    writer->has_anchor = writer->has_context = false;
    memset(writer->defined, 0, sizeof writer->defined);
}

/* Under process_lock(). A lease from before a fork is the parent's. */
static void detach(struct ring_writer *writer)
{
    if (writer->token == process.token)
        lease_end(&writer->lease);
    *writer = (struct ring_writer){.busy = writer->busy};
}

static void detach_thread(void *unused)
{
    struct critical section;
    (void)unused;
    thread_is_exiting = true;
    process_lock(&section);
    for (struct ring_writer *writer = thread_writers; writer < thread_writers + 2; writer++)
        if (!writer->busy)
            detach(writer);
    process_close_left_rings();
    process_unlock(&section);
}

/* Early, since the first keys need no memory. */
__attribute__((constructor(101))) static void follow_thread_exits(void)
{
    has_exit_key = pthread_key_create(&exit_key, detach_thread) == 0;
}

/* The static library may be part of a plug-in that is being unloaded. */
__attribute__((destructor(101))) static void forget_thread_exits(void)
{
    if (__atomic_exchange_n(&has_exit_key, false, __ATOMIC_RELAXED))
        pthread_key_delete(exit_key);
}

static void attach(struct ring_writer *writer, bool is_due)
{
    struct critical section;
    process_lock(&section);
    process_refresh(is_due);
    bool is_new = writer->generation != process_generation() || !writer->lease.slot;
    if (is_new) {
        struct ring_writer *other = &thread_writers[writer == thread_writers];
        if (!other->busy && other->lease.slot && other->generation != process_generation())
            detach(other);
        detach(writer);
        process_close_left_rings();
        writer->generation = process_generation();
        writer->checked = writer_ticks();
        writer->token = process.token;
        writer->tid = process_thread_id();
        lease_begin(&writer->lease, writer->tid);
        if (process.on_change && SHARED_LOAD(has_exit_key))
            pthread_setspecific(exit_key, writer);
    }
    writer->is_starved = false;
    process_unlock(&section);
    if (is_new && writer->lease.slot) {
        lease_resume(&writer->lease);
        enter_chunk(writer);
    }
}

static bool next_chunk(struct ring_writer *writer, bool is_end)
{
    struct ring_lease *lease = &writer->lease;
    uint32_t releases = SHARED_LOAD(lease->ring->header->releases);
    uint32_t freed = releases - writer->releases;
    if (writer->is_starved && freed == 0 && !is_end)
        return false;
    writer->releases = releases;
    writer->backlog -= min_size(freed, writer->backlog);
    writer->is_starved =
        !lease_claim(lease, writer->backlog > FLOOD_BACKLOG ? CLAIM_FLOOD : CLAIM_ORDINARY);
    if (writer->is_starved && !(is_end && lease_claim(lease, CLAIM_END)))
        return false;
    writer->backlog++;
    enter_chunk(writer);
    return true;
}

static bool has_room(const struct ring_writer *writer, size_t size, bool is_end)
{
    return writer->lease.chunk && (uintptr_t)writer->cursor + size <=
                                      (uintptr_t)(is_end ? chunk_end(writer) : writer->limit);
}

static bool make_room(struct ring_writer *writer, size_t size, bool is_end, uint64_t now)
{
    bool is_current = writer->generation != 0 && writer->generation == process_generation();
    const struct ring_mapping *ring = is_current ? writer->lease.ring : NULL;
    if (thread_is_critical)
        return is_current && has_room(writer, size, is_end);
    if (!is_current ||
        (ring && SHARED_LOAD(ring->header->state) == RING_DAMAGED && !SHARED_LOAD(confinement))) {
        attach(writer, false);
    } else if (now - writer->checked >= RING_ANCHOR_REACH) {
        /* The user may have changed, the ring may have gone, or there may be room at last. */
        writer->checked = now;
        writer->is_starved = false;
        bool is_due = SHARED_LOAD(process.has_directory) && process_is_due();
        if (is_due || !ring)
            attach(writer, is_due);
    }
    return has_room(writer, size, is_end) ||
           (writer->lease.ring && next_chunk(writer, is_end) && has_room(writer, size, is_end));
}

static char *put_anchor(struct ring_writer *writer, char *at)
{
    struct ring_anchor anchor = {.head = {.kind = KIND_ANCHOR, .size = sizeof anchor},
                                 .wall = system_clock(CLOCK_REALTIME),
                                 .ticks_are_tsc = process.uses_tsc};
    if (process.uses_tsc)
        anchor.raw = system_raw_and_tsc(&writer->anchor);
    else
        writer->anchor = anchor.raw = system_clock(CLOCK_MONOTONIC_RAW);
    anchor.raw -= process.time_shift;
    process_note_clocks(anchor.raw, anchor.wall);
    writer->has_anchor = true;
    return put_bytes(at, &anchor, sizeof anchor);
}

static char *put_context(struct ring_writer *writer, char *at, const struct pending_record *record)
{
    static const uint8_t no_trace[EMIT_TRACE_SIZE];
    const uint8_t *trace = record->trace ? record->trace : no_trace;
    int32_t pid = record->pid == process.pid ? 0 : record->pid;
    if (writer->has_context &&
        (record->kind == KIND_END || record->kind == KIND_GAUGE ||
         (writer->pid == pid && memcmp(writer->trace, trace, sizeof writer->trace) == 0)))
        return at;
    struct ring_context context = {.head = {.kind = KIND_CONTEXT, .size = sizeof context},
                                   .pid = pid ? pid : process.pid,
                                   .tid = pid ? 0 : writer->tid,
                                   .token = process.token,
                                   .parent_token = process.parent_token,
                                   .pid_namespace = process.pid_namespace};
    memcpy(context.trace, trace, sizeof context.trace);
    memcpy(writer->trace, trace, sizeof writer->trace);
    writer->pid = pid;
    writer->has_context = true;
    return put_bytes(at, &context, sizeof context);
}

static char *put_key(char *at, uint32_t type, const char *key)
{
    size_t length = strnlen(key, KEY_MAX);
    *at++ = (char)type;
    *at++ = (char)length;
    return put_bytes(at, key, length);
}

static char *put_definition(char *start, uint8_t index, const struct pending_record *record,
                            const struct record_layout *layout)
{
    struct ring_definition definition = {
        .head = {KIND_DEFINITION, index, layout->definition_size, 0},
        .source = record->account,
        .name_length = layout->name_length,
        .field_count = layout->field_count + layout->is_cut,
        .has_format = record->format != NULL,
        .format_length = layout->format_length};
    char *at = put_bytes(start, &definition, sizeof definition);
    if (record->name)
        at = put_bytes(at, record->name, layout->name_length);
    if (record->format)
        at = put_bytes(at, record->format, layout->format_length);
    for (size_t i = 0; i < layout->field_count; i++)
        at = put_key(at, record->fields[i].type, record->fields[i].key);
    if (layout->is_cut)
        put_bytes(at, cut_key, sizeof cut_key);
    return start + layout->definition_size;
}

static char *put_record(char *start, struct ring_record head, const struct pending_record *record,
                        const struct record_layout *layout)
{
    head.kind |= (record->parent ? KIND_HAS_PARENT : 0) | (record->time ? KIND_HAS_TIME : 0);
    char *at = put_bytes(start, &head, sizeof head);
    if (record->parent)
        at = put_bytes(at, &record->parent, sizeof record->parent);
    if (record->time)
        at = put_bytes(at, &record->time, sizeof record->time);
    if (record->kind != KIND_POINT && record->kind != KIND_GAUGE)
        at = put_bytes(at, &record->span, sizeof record->span);
    if (record->kind == KIND_SPAN)
        at = put_bytes(at, &record->end_time, sizeof record->end_time);
    for (size_t i = 0; i < layout->field_count; i++) {
        const struct weave_field *field = &record->fields[i];
        if (field_is_text(field))
            at = put_text(at, field->value.data, min_size(field->length, layout->text_limit));
        else
            at = put_bytes(at, &field->value.integer, sizeof field->value.integer);
    }
    if (layout->is_cut)
        put_bytes(at, &(uint64_t){1}, sizeof(uint64_t));
    return start + layout->record_size;
}

static bool write_with(struct ring_writer *writer, const struct pending_record *record)
{
    struct record_layout layout = lay_out(record);
    size_t size = PREAMBLE_SIZE + layout.definition_size + layout.record_size;
    uint64_t now = writer_ticks();
    if (!make_room(writer, size, record->kind == KIND_END, now))
        return false;

    char *at = writer->cursor;
    uint64_t ticks = now - writer->anchor;
    if (!writer->has_anchor || ticks >= RING_ANCHOR_REACH) {
        at = put_anchor(writer, at);
        ticks = 0;
    }
    at = put_context(writer, at, record);

    struct ring_record head = {record->kind, RING_NO_DEFINITION, layout.record_size, ticks};
    if (layout.definition_size) {
        uint16_t site = layout.is_cut || record->site > UINT16_MAX ? 0 : record->site;
        head.definition = site % RING_DEFINITIONS;
        if (site == 0 || writer->defined[head.definition] != site)
            at = put_definition(at, head.definition, record, &layout);
        writer->defined[head.definition] = site;
    }
    writer_commit(writer, put_record(at, head, record, &layout));
    return true;
}

/* A handler runs deeper in the stack than what it interrupts, by a signal frame at least. If we
 * are not that deep, a handler jumped out of that write, and it will never go on. */
static bool was_abandoned(const struct ring_writer *writer, const void *stack)
{
    stack_t alternate;
    return (uintptr_t)stack + SIGNAL_FRAME_MIN >= writer->busy && !SHARED_LOAD(confinement) &&
           sigaltstack(NULL, &alternate) == 0 && !(alternate.ss_flags & SS_ONSTACK);
}

static struct ring_writer *idle_writer(const void *stack)
{
    for (struct ring_writer *writer = thread_writers; writer < thread_writers + 2; writer++) {
        if (!writer->busy)
            return writer;
        if (was_abandoned(writer, stack)) {
            writer_enter(writer, stack);
            /* It may have been half way through changing chunks. */
            if (writer->lease.slot && writer->generation == process_generation()) {
                lease_resume(&writer->lease);
                enter_chunk(writer);
            }
            return writer;
        }
    }
    return NULL;
}

bool writer_write(const struct pending_record *record)
{
    if (SHARED_LOAD(confinement) == CONFINED_TO_NOTHING)
        return false;
    int saved_errno = errno;
    const void *stack = __builtin_frame_address(0);
    struct ring_writer *writer = idle_writer(stack);
    bool written = false;
    if (writer) {
        writer_enter(writer, stack);
        written = write_with(writer, record);
        writer_leave(writer);
    }
    bool has_count = record->kind == KIND_LOSS && record->span.id != UINT64_MAX;
    /* A span whose end is dropped is still delivered, as unfinished. */
    if (!written && record->kind != KIND_END && (!thread_is_critical || SHARED_LOAD(confinement)))
        process_count_loss(record->account,
                           writer && writer->lease.slot ? RING_WAS_FULL : RING_HAD_NO_SLOT,
                           has_count ? record->span.id : 1, thread_writers[0].tid);
    if (thread_is_exiting && !thread_is_critical)
        detach_thread(NULL);
    errno = saved_errno;
    return written;
}
