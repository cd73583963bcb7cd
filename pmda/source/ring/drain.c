/*
 * Each slot's chunks form a stream, and streams are read in turn, a chunk at a time. One process
 * may end a span that another started, so an end whose span is unknown stalls its stream until all
 * the user's others have been read up to the time at which it was written. Only then is it known to
 * have no start.
 */
#include "pmda/source/ring/drain.h"

#include "pmda/source/process/shell_spans.h"
#include "metrics/util/array.h"
#include "pmda/source/ring/decode.h"
#include "pmda/source/ring/tsc.h"

#include <stdlib.h>

enum {
    PASS_BYTES = 1 << 20,
    VISIT_BYTES = 1024,  /* what a visit to a chunk counts as, at least */
    SORTED_BYTES = 512,  /* that each waiting chunk adds to a pass */
    BUNDLE_BYTES = 1024, /* of a chunk, from which on its markers are worth packing */
    STAMP_ERROR = 10000  /* ns by which the stamps of two threads may be out of order */
};

/* A claimed chunk, as it stood when the pass began. */
struct chunk_piece {
    struct ring_file *ring;
    uint64_t claim;
    uint32_t index;
    uint32_t written;
    uint32_t settled; /* what was there a pass ago, and so before any stream was looked at */
    bool is_finished;
    bool is_late; /* it was claimed while the claims were being read */
};

struct slot_stream {
    struct chunk_piece *next, *end;
    int64_t position;    /* all before this time is read; at first, lower than any time */
    uint64_t stalled_at; /* the drainer's `starts` when an end stalled it, or 0 */
    bool is_too_fresh;   /* that end's start may not be in this pass */
};

struct drainer {
    struct sink *sink;
    struct reaper *reaper;
    int64_t time_shift;
    struct tsc_meter tsc;
    struct chunk_decoder decoder;
    struct ring_user *user;
    uint64_t starts; /* goes up with each span that starts */
    size_t bytes, visits;
    ARRAY_OF(struct slot_stream) streams;
    ARRAY_OF(struct chunk_piece) pieces;
    ARRAY_OF(uint64_t) claims; /* of one ring, just before its pieces were found */
    char copy[sizeof((struct ring_chunk *)0)->data]; /* its writer could change the original */
};

struct drainer *drainer_new(struct sink *sink, struct reaper *reaper, int64_t time_shift)
{
    struct drainer *drainer = must_calloc(1, sizeof *drainer);
    drainer->sink = sink;
    drainer->reaper = reaper;
    drainer->time_shift = time_shift;
    drainer->starts = 1;
    tsc_meter_start(&drainer->tsc);
    return drainer;
}

void drainer_free(struct drainer *drainer)
{
    decoder_free(&drainer->decoder);
    free(drainer->streams.items);
    free(drainer->pieces.items);
    free(drainer->claims.items);
    free(drainer);
}

static int compare_pieces(const void *a, const void *b)
{
    uint64_t left = ((const struct chunk_piece *)a)->claim,
             right = ((const struct chunk_piece *)b)->claim;
    int order = ORDER(ring_holder_of(left), ring_holder_of(right));
    return order ? order : ORDER(left, right);
}

/* Takes a chunk from a slot that nobody holds, so that it does not stay in use for ever. */
static bool is_finished(struct ring_file *ring, uint64_t claim)
{
    struct ring_slot *slot = &ring->slots[ring_holder_of(claim)];
    uint64_t place = SHARED_LOAD(slot->current), sequence = ring_sequence_of(claim);
    if (ring_sequence_of(place) > sequence)
        return true;
    return !ring_file_has_writer(ring, ring_holder_of(claim)) &&
           SHARED_SWAP_IF(slot->current, place,
                          ring_place(sequence + 1, ring_tenancy_of(place), 0));
}

/* Late pieces at a stream's end wait for the next pass, since the search may have gone past a chunk
 * before them, or past the end of one. All that precedes a piece which is not late was whole. */
static void drop_late_pieces(struct drainer *drainer, size_t first)
{
    struct chunk_piece *pieces = drainer->pieces.items;
    size_t kept = first;

    for (size_t i = first, start = first; i < drainer->pieces.count; i++) {
        if (ring_holder_of(pieces[i].claim) != ring_holder_of(pieces[start].claim))
            start = i;
        for (; !pieces[i].is_late && start <= i; start++)
            pieces[kept++] = pieces[start];
    }
    drainer->pieces.count = kept;
}

static void find_pieces(struct drainer *drainer, struct ring_file *ring, bool knows_all)
{
    size_t first = drainer->pieces.count;
    bool has_damage = false;
    uint64_t digest = ring_file_digest(ring);
    if (digest == ring->quiet_digest)
        return;
    ring->chunks_used = drainer->claims.count = 0;
    for (uint32_t i = 0; i < ring->allocated; i++)
        *ARRAY_PUSH(drainer->claims) = SHARED_LOAD(ring->claims[i]);
    for (uint32_t i = 0; i < ring->allocated; i++) {
        uint64_t claim = SHARED_LOAD(ring->claims[i]);
        if (!claim || (ring->name.is_version_1 && ring_holder_of(claim) >= ring->slot_count))
            continue;
        if (ring_holder_of(claim) >= ring->slot_count) {
            ring_file_free_chunk(ring, i);
            has_damage = true;
            continue;
        }
        ring->chunks_used++;
        struct ring_chunk *chunk = ring_chunk_at(ring->header, i);
        struct chunk_piece piece = {ring, claim, i, .is_finished = is_finished(ring, claim),
                                    .is_late = claim != drainer->claims.items[i]};
        piece.written = min_size(SHARED_LOAD(chunk->written), sizeof chunk->data);
        piece.settled = knows_all && ring->seen[i].claim == claim ? ring->seen[i].written : 0;
        ring->seen[i] = (struct chunk_state){claim, piece.written};
        uint64_t read = SHARED_LOAD(chunk->read);
        if (read > piece.written) {
            /* With nothing written, an agent was killed while it freed the chunk. */
            has_damage |= piece.written > 0;
            SHARED_STORE(chunk->read, piece.written);
        }
        if (piece.is_finished || read < piece.written)
            *ARRAY_PUSH(drainer->pieces) = piece;
    }
    if (has_damage)
        report_uncounted_loss(drainer->sink, ring->name.uid, LOSS_RING_DAMAGED);
    ring->quiet_digest = drainer->pieces.count == first ? digest : 0;
    if (drainer->pieces.count > first)
        array_sort(drainer->pieces.items + first, drainer->pieces.count - first,
                   sizeof(struct chunk_piece), compare_pieces);
    drop_late_pieces(drainer, first);
}

static void find_streams(struct drainer *drainer, bool knows_all)
{
    drainer->pieces.count = drainer->streams.count = 0;
    FOR_EACH_RING (ring, drainer->user)
        find_pieces(drainer, ring, knows_all);
    for (size_t i = 0; i < drainer->pieces.count; i++) {
        struct chunk_piece *piece = &drainer->pieces.items[i];
        if (i == 0 || piece[-1].ring != piece->ring ||
            ring_holder_of(piece[-1].claim) != ring_holder_of(piece->claim))
            *ARRAY_PUSH(drainer->streams) = (struct slot_stream){.next = piece};
        ARRAY_LAST(drainer->streams).end = piece + 1;
    }
    /* Those that a pass had no time for go first in the next. */
    for (size_t i = 0, count = drainer->streams.count; i < count; i++)
        drainer->streams.items[(drainer->user->turn + i) % count].position = INT64_MIN + (int64_t)i;
}

static void set_gauge(struct drainer *drainer, const struct decoded_record *record)
{
    uint64_t name = text_hash(record->event.name);
    __auto_type last = &drainer->user->gauges[name % GAUGE_MEMORY];
    if (last->name == name && last->time > record->written)
        return;
    last->name = name;
    last->time = record->written;
    sink_set_value(drainer->sink, drainer->user->uid, record->event.name, record->value);
}

static bool end_span(struct drainer *drainer, const struct decoded_record *record, enum stamp stamp)
{
    const struct event_head *head = &record->event.head;
    if (record->flags & SPAN_INFER_END) {
        reaper_infer(drainer->reaper, head->uid, head->id);
        return true;
    }
    struct span_end end = {.time = head->time,
                           .stamp = stamp,
                           .state = head->state,
                           .has_status = head->has_status,
                           .status = head->status,
                           .fields = record->event.fields};
    shell_span_ended(head->uid, head->id, &end);
    return sink_end_span(drainer->sink, head->uid, head->id, &end);
}

static inline bool is_of_local_shell(const struct drainer *drainer,
                                     const struct decoded_record *record, enum stamp stamp)
{
    return source_traits(record->event.head.source)->is_script &&
           reaper_knows_pids(drainer->reaper, &drainer->decoder.context, stamp);
}

/* False for an end whose span is not running. */
static inline bool deliver(struct drainer *drainer, struct decoded_record *record, enum stamp stamp)
{
    switch (record->kind) {
    case KIND_END:
        return end_span(drainer, record, stamp);
    case KIND_START:
        drainer->starts++;
        if (is_of_local_shell(drainer, record, stamp))
            shell_span_started(&record->event);
        if (!sink_start_span(
                drainer->sink, &record->event, stamp,
                reaper_owner(drainer->reaper, &drainer->decoder.context, record->flags, stamp)))
            shell_span_ended(record->event.head.uid, record->event.head.id, &(struct span_end){0});
        return true;
    case KIND_SPAN:
        if (is_of_local_shell(drainer, record, stamp))
            shell_span_whole(&record->event);
        sink_add(drainer->sink, &record->event, stamp);
        return true;
    case KIND_GAUGE:
        set_gauge(drainer, record);
        return true;
    case KIND_LOSS:
        record->event.head.cause = LOSS_NOT_TRACED;
        /* fall through */
    default:
        sink_add(drainer->sink, &record->event, stamp);
        return true;
    }
}

/* Straight after a point. Returns whether the stream has moved on. */
static bool deliver_repeats(struct drainer *drainer, struct slot_stream *stream,
                            const struct event *point)
{
    struct repeated_points repeats = decoder_find_repeats(&drainer->decoder, drainer->time_shift);
    size_t added = repeats.count ? sink_add_repeats(drainer->sink, point, repeats) : 0;
    if (added)
        stream->position = decoder_pass_over(&drainer->decoder, &repeats, added);
    return added;
}

/* Within a batch. Advances `*read` past what it has dealt with. */
static void deliver_piece(struct drainer *drainer, struct slot_stream *stream, int64_t horizon,
                          size_t *read)
{
    struct chunk_decoder *decoder = &drainer->decoder;
    uint32_t uid = drainer->user->uid, token = 0;
    enum stamp stamp = ring_file_stamp(stream->next->ring);
    int64_t shift = stamp == STAMP_RAW ? drainer->time_shift : 0, seen = 0;
    bool makes_bundles = decoder->size - decoder->position >= BUNDLE_BYTES;
    struct decoded_record record;

    if (makes_bundles)
        sink_make_bundles(drainer->sink);
    while (!sink_batch_is_full(drainer->sink)) {
        enum decode_result result = decoder_next(decoder, &record);
        if (result != DECODE_RECORD) {
            if (result == DECODE_DAMAGED)
                add_uncounted_loss(drainer->sink, uid, LOSS_RING_DAMAGED);
            *read = decoder->size;
            break;
        }
        if (token && token != decoder->context.token)
            reaper_note_seen(drainer->reaper, uid, token, seen);
        token = decoder->context.token;
        stream->position = record.written;
        record.event.head.uid = uid;
        seen = record.event.head.time = wrapping_add(record.event.head.time, shift);

        if (!deliver(drainer, &record, stamp) &&
            (record.written > horizon || decoder->position > stream->next->settled)) {
            stream->stalled_at = drainer->starts;
            stream->is_too_fresh = decoder->position > stream->next->settled;
            break;
        }
        while (makes_bundles && record.kind == KIND_POINT && stamp == STAMP_RAW &&
               deliver_repeats(drainer, stream, &record.event))
            seen = wrapping_add(stream->position, shift);
        *read = decoder->position;
    }
    if (token)
        reaper_note_seen(drainer->reaper, uid, token, seen);
}

/* Reads in the stream's next chunk. All other streams have been read up to `horizon`. */
static bool advance(struct drainer *drainer, struct slot_stream *stream, int64_t horizon)
{
    const struct chunk_piece *piece = stream->next;
    struct ring_file *ring = piece->ring;
    if (stream->stalled_at == drainer->starts &&
        (stream->is_too_fresh || stream->position > horizon))
        return false;
    struct ring_chunk *chunk = ring_chunk_at(ring->header, piece->index);
    size_t start = SHARED_LOAD(chunk->read), read = start;
    stream->stalled_at = 0;
    drainer->visits++;
    if (start < piece->written) {
        memcpy(drainer->copy, chunk->data, piece->written);
        drainer->decoder.tsc_period = tsc_meter_period(&drainer->tsc);
        drainer->decoder.wants_wall = ring_file_stamp(ring) == STAMP_WALL;
        decoder_start(&drainer->decoder, drainer->copy, piece->written, start);
        sink_begin_batch(drainer->sink);
        deliver_piece(drainer, stream, horizon, &read);
        ring_file_commit(ring, drainer->sink, piece->index, &chunk->read, read);
        drainer->bytes += read - start;
        ring->is_active = true;
    }
    if (read < piece->written)
        return read > start;
    if (piece->is_finished) {
        ring_file_free_chunk(ring, piece->index);
        ring->chunks_used--;
    }
    stream->next++;
    return true;
}

static int compare_positions(const void *a, const void *b)
{
    return ORDER(((const struct slot_stream *)a)->position,
                 ((const struct slot_stream *)b)->position);
}

static bool has_time(const struct drainer *drainer, size_t allowance)
{
    return drainer->bytes + drainer->visits * VISIT_BYTES < allowance;
}

/*
 * Advances each stream once, from the one that is furthest behind, and returns whether any moved.
 * With `is_exact`, stamps are trusted to the last nanosecond until a span starts.
 */
static bool sweep(struct drainer *drainer, size_t allowance, bool is_exact)
{
    struct slot_stream *streams = drainer->streams.items;
    size_t count = drainer->streams.count, kept = 0;
    uint64_t starts = drainer->starts;
    int64_t lowest = INT64_MAX; /* of those that have had their turn */
    bool has_moved = false;
    ARRAY_SORT(drainer->streams, compare_positions);
    for (size_t i = 0; i < count; i++) {
        int64_t horizon = i + 1 < count ? min_i64(lowest, streams[i + 1].position) : lowest;
        if (horizon != INT64_MAX && !(is_exact && starts == drainer->starts))
            horizon = max_i64(horizon, INT64_MIN + STAMP_ERROR) - STAMP_ERROR;
        if (has_time(drainer, allowance))
            has_moved |= advance(drainer, &streams[i], horizon);
        if (streams[i].next < streams[i].end) {
            lowest = min_i64(lowest, streams[i].position);
            streams[kept++] = streams[i];
        }
    }
    drainer->streams.count = kept;
    return has_moved;
}

size_t drainer_pass(struct drainer *drainer, struct ring_user *user, bool knows_all)
{
    drainer->user = user;
    drainer->bytes = drainer->visits = 0;
    find_streams(drainer, knows_all);
    /* Or a long backlog would take more time to sort than to read. */
    size_t allowance = PASS_BYTES + 2 * drainer->streams.count * VISIT_BYTES +
                       drainer->pieces.count * SORTED_BYTES;
    while (sweep(drainer, allowance, false) || sweep(drainer, allowance, true))
        continue;

    user->turn += drainer->visits;
    user->backlog = 0;
    user->is_behind = false;
    for (size_t i = 0; i < drainer->streams.count; i++) {
        const struct slot_stream *stream = &drainer->streams.items[i];
        user->backlog += stream->end - stream->next;
        user->is_behind |= ring_sequence_of(stream->next->claim) <= stream->next->ring->checkpoint;
    }
    return drainer->bytes;
}
