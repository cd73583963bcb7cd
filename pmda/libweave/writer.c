#include "pmda/libweave/writer.h"

#include "pmda/libweave/emit.h"

#include <errno.h>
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

THREAD_LOCAL struct writer thread_writers[2];

#define SAME_TYPE(public, stored) \
    _Static_assert((int)(public) == (int)(stored), "a field's type is stored as it is given")
SAME_TYPE(WEAVE_TYPE_INT, RING_INT);
SAME_TYPE(WEAVE_TYPE_UINT, RING_UINT);
SAME_TYPE(WEAVE_TYPE_DOUBLE, RING_DOUBLE);
SAME_TYPE(WEAVE_TYPE_BOOL, RING_BOOL);
SAME_TYPE(WEAVE_TYPE_STR, RING_STRING);
SAME_TYPE(WEAVE_TYPE_BYTES, RING_BYTES);
SAME_TYPE(WEAVE_TYPE_WORD, RING_WORD);

static const char cut_key[] = {WEAVE_TYPE_BOOL, 3, 'c', 'u', 't'};

/* How a record will be written. */
struct layout {
    size_t name_length, format_length;
    size_t field_count;
    size_t text_limit; /* for each value */
    bool is_cut;
    size_t definition_size, record_size;
};

static size_t at_most(size_t size, size_t limit)
{
    return size < limit ? size : limit;
}

static size_t text_size(const struct record *record, const struct layout *layout)
{
    size_t size = 0;
    for (size_t i = 0; i < layout->field_count; i++)
        if (field_is_text(&record->fields[i]))
            size += at_most(record->fields[i].length, layout->text_limit);
    return size;
}

static struct layout lay_out(const struct record *record)
{
    struct layout layout = {
        .name_length = record->name ? strnlen(record->name, RING_NAME_MAX) : 0,
        .format_length = record->format ? strnlen(record->format, FORMAT_MAX) : 0,
        .field_count = at_most(record->field_count, EMIT_FIELDS_MAX),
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

static char *chunk_end(const struct writer *writer)
{
    return writer->chunk->data + sizeof writer->chunk->data;
}

static void use_chunk(struct writer *writer, uint32_t index)
{
    struct ring_chunk *chunk = pool_chunk(writer->pool, index);
    if (!chunk)
        return;
    writer->chunk = chunk;
    writer->cursor =
        chunk->data + at_most(ring_align(SHARED_LOAD(chunk->written)), sizeof chunk->data);
    writer->limit =
        pool_chunk_is_for_ends(writer->pool, index) ? NULL : chunk_end(writer) - END_ROOM;
    writer->has_anchor = writer->has_context = false;
    memset(writer->defined, 0, sizeof writer->defined);
}

static void leave_former_user(struct writer *writer)
{
    if (!writer->slot || writer->token != process.token || !process.pool ||
        writer->pool->uid == process.pool->uid)
        return;
    pool_release_slot(writer->slot);
    *writer = (struct writer){.busy = writer->busy};
}

/* Of the thread's writers that are busy, only `own` may be disturbed. */
static void follow_user(struct writer *own)
{
    process_follow_user();
    for (struct writer *writer = thread_writers; writer < thread_writers + 2; writer++)
        if (writer == own || !writer->busy)
            leave_former_user(writer);
    process_forget_former_users();
}

void writer_follow_user(void)
{
    follow_user(NULL);
}

/* Nothing tells a library of setuid(), so a privileged process asks as often as it anchors. */
static bool is_user_unsettled(struct writer *writer)
{
    if (!SHARED_LOAD(process.watches_user))
        return false;
    uint64_t now = writer_ticks();
    if (now - writer->user_seen < RING_ANCHOR_REACH)
        return false;
    writer->user_seen = now;
    return process_user_is_unsettled();
}

static void attach(struct writer *writer, bool is_retry)
{
    struct aside aside;
    process_lock(&aside);
    process_open_once();
    follow_user(writer);
    process_replace_lost_ring(is_retry);
    if (writer->generation != process_generation() || !writer->slot) {
        *writer = (struct writer){.busy = writer->busy,
                                  .generation = process_generation(),
                                  .pool = process.pool,
                                  .user_seen = writer_ticks(),
                                  .token = process.token,
                                  .tid = gettid()};
        writer->slot = writer->pool ? pool_take_slot(writer->pool, process.token) : NULL;
        if (writer->slot)
            use_chunk(writer, ring_chunk_of(SHARED_LOAD(writer->slot->current)));
    }
    writer->is_starved = false;
    process_unlock(&aside);
}

static bool next_chunk(struct writer *writer, bool is_end)
{
    struct ring_header *header = writer->pool->header;
    uint32_t releases = SHARED_LOAD(header->releases), freed = releases - writer->releases;
    if (writer->is_starved && freed == 0 && !is_end)
        return false;
    writer->releases = releases;
    writer->backlog -= at_most(freed, writer->backlog);

    enum claim_rank rank = writer->backlog > FLOOD_BACKLOG ? CLAIM_FLOOD : CLAIM_ORDINARY;
    uint32_t holder = writer->slot - header->slots;
    uint64_t sequence;
    uint32_t index = pool_claim(writer->pool, holder, rank, &sequence);
    writer->is_starved = index == NO_CHUNK;
    if (index == NO_CHUNK && is_end)
        index = pool_claim(writer->pool, holder, CLAIM_END, &sequence);
    if (index == NO_CHUNK)
        return false;
    writer->backlog++;
    uint8_t tenancy = ring_tenancy_of(SHARED_LOAD(writer->slot->current));
    SHARED_STORE(writer->slot->current, ring_place(sequence, tenancy, index + 1));
    writer->chunk = NULL;
    writer->limit = NULL;
    use_chunk(writer, index);
    return true;
}

static bool has_room(const struct writer *writer, size_t size, bool is_end)
{
    return writer->chunk && (uintptr_t)writer->cursor + size <=
                                (uintptr_t)(is_end ? chunk_end(writer) : writer->limit);
}

static bool find_room(struct writer *writer, size_t size, bool is_end)
{
    if (has_room(writer, size, is_end))
        return true;
    return writer->pool && writer->slot && next_chunk(writer, is_end) &&
           has_room(writer, size, is_end);
}

static bool make_room(struct writer *writer, size_t size, bool is_end)
{
    bool is_current = writer->generation != 0 && writer->generation == process_generation();
    if (thread_is_aside)
        return is_current && find_room(writer, size, is_end);
    if (!is_current || is_user_unsettled(writer))
        attach(writer, false);
    else if (writer->pool && pool_is_retired(writer->pool) && process_may_retry())
        attach(writer, true);
    if (find_room(writer, size, is_end))
        return true;
    /* The ring may have been removed, or there may now be space, a slot or a descriptor. */
    if (!SHARED_LOAD(process.has_directory) || !process_may_retry())
        return false;
    attach(writer, true);
    return find_room(writer, size, is_end);
}

static char *put_anchor(struct writer *writer, char *at)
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

static char *put_context(struct writer *writer, char *at, const struct record *record)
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

static char *put_definition(char *start, uint8_t index, const struct record *record,
                            const struct layout *layout)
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

static char *put_record(char *start, struct ring_record head, const struct record *record,
                        const struct layout *layout)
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
            at = put_text(at, field->value.data, at_most(field->length, layout->text_limit));
        else
            at = put_bytes(at, &field->value.integer, sizeof field->value.integer);
    }
    if (layout->is_cut)
        put_bytes(at, &(uint64_t){1}, sizeof(uint64_t));
    return start + layout->record_size;
}

static bool write_with(struct writer *writer, const struct record *record)
{
    struct layout layout = lay_out(record);
    size_t size = PREAMBLE_SIZE + layout.definition_size + layout.record_size;
    if (!make_room(writer, size, record->kind == KIND_END))
        return false;

    char *at = writer->cursor;
    uint64_t ticks = writer_ticks() - writer->anchor;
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
static bool was_abandoned(const struct writer *writer, const void *stack)
{
    stack_t alternate;
    return (uintptr_t)stack + SIGNAL_FRAME_MIN >= writer->busy &&
           sigaltstack(NULL, &alternate) == 0 && !(alternate.ss_flags & SS_ONSTACK);
}

static struct writer *idle_writer(const void *stack)
{
    for (struct writer *writer = thread_writers; writer < thread_writers + 2; writer++) {
        if (!writer->busy)
            return writer;
        if (was_abandoned(writer, stack)) {
            writer_enter(writer, stack);
            writer->chunk = NULL; /* it may have been half way through changing chunks */
            writer->limit = NULL;
            if (writer->slot && writer->generation == process_generation())
                use_chunk(writer, ring_chunk_of(SHARED_LOAD(writer->slot->current)));
            return writer;
        }
    }
    return NULL;
}

bool writer_write(const struct record *record)
{
    int saved_errno = errno;
    const void *stack = __builtin_frame_address(0);
    struct writer *writer = idle_writer(stack);
    bool written = false;
    if (writer) {
        writer_enter(writer, stack);
        written = write_with(writer, record);
        writer_leave(writer);
    }
    bool has_count = record->kind == KIND_LOSS && record->span.id != UINT64_MAX;
    /* A span whose end is dropped is still delivered, as unfinished. */
    if (!written && record->kind != KIND_END && !thread_is_aside)
        process_count_loss(record->account,
                           writer && writer->slot ? RING_WAS_FULL : RING_HAD_NO_SLOT,
                           has_count ? record->span.id : 1, thread_writers[0].tid);
    errno = saved_errno;
    return written;
}
