/*
 * Each slot's chunks form a stream, and the stream that is furthest behind is read next. One
 * process may end a span that another started, so an end whose span is unknown stops its stream
 * until all the others have been read up to the time at which it was written. Only then is it known
 * to have no start.
 */
#include "pmda/source/ring/drain.h"

#include "pmda/source/ring/decode.h"
#include "pmda/source/ring/tsc.h"

#include <stdlib.h>

enum {
    PASS_BYTES = 1 << 20,
    VISIT_BYTES = 1024, /* what a visit to a chunk counts as, at least */
    STAMP_ERROR = 10000 /* ns by which the stamps of two threads may be out of order */
};

/* A claimed chunk, as it stood when the pass began. */
struct piece {
    uint64_t claim;
    uint32_t index;
    uint32_t written;
    uint32_t settled; /* what was there before any stream was looked at */
    bool is_finished;
};

struct stream {
    struct piece *next, *end;
    int64_t position;  /* all before this time is read; at first, lower than any time */
    uint64_t stuck_at; /* `moves`, when it last could not move */
};

enum outcome {
    PIECE_READ,
    PIECE_BATCH_FULL,
    PIECE_STOPPED,
    PIECE_TOO_FRESH, /* stopped by an end whose start may not be in this pass */
};

struct drainer {
    struct sink *sink;
    struct reaper *reaper;
    int64_t time_shift;
    struct tsc_meter tsc;
    struct decoder decoder;
    struct ring_file *ring;
    uint64_t moves; /* goes up whenever a stream gets further */
    size_t stream_count;
    struct stream streams[RING_SLOTS];
    struct piece pieces[RING_CHUNKS_MAX];
    struct {
        uint64_t claim;
        uint32_t written;
    } first_look[RING_CHUNKS_MAX];
    char copy[sizeof((struct ring_chunk *)0)->data]; /* its writer could change the original */
};

struct drainer *drainer_new(struct sink *sink, struct reaper *reaper, int64_t time_shift)
{
    struct drainer *drainer = must_calloc(1, sizeof *drainer);
    drainer->sink = sink;
    drainer->reaper = reaper;
    drainer->time_shift = time_shift;
    tsc_meter_start(&drainer->tsc);
    return drainer;
}

void drainer_free(struct drainer *drainer)
{
    decoder_free(&drainer->decoder);
    free(drainer);
}

static uint32_t written_in(const struct drainer *drainer, uint32_t index)
{
    return min_size(SHARED_LOAD(ring_chunk_at(drainer->ring->header, index)->written),
                    sizeof drainer->copy);
}

static int compare_pieces(const void *a, const void *b)
{
    uint64_t left = ((const struct piece *)a)->claim, right = ((const struct piece *)b)->claim;
    int order = ORDER(ring_holder_of(left), ring_holder_of(right));
    return order ? order : ORDER(left, right);
}

/* Takes a chunk from a slot that nobody holds, so that it does not stay in use for ever. */
static bool is_finished(struct ring_file *ring, uint64_t claim)
{
    struct ring_slot *slot = &ring->header->slots[ring_holder_of(claim)];
    uint64_t place = SHARED_LOAD(slot->current), sequence = ring_sequence_of(claim);
    if (!ring->name.is_of_this_boot || ring_sequence_of(place) > sequence)
        return true;
    return !ring_slot_is_held(slot) &&
           SHARED_SWAP_IF(slot->current, place,
                          ring_place(sequence + 1, ring_tenancy_of(place), 0));
}

static size_t find_pieces(struct drainer *drainer)
{
    struct ring_file *ring = drainer->ring;
    const uint64_t *claims = ring->header->claims;
    size_t count = 0;
    for (uint32_t i = 0; i < ring->allocated; i++) {
        uint64_t claim = drainer->first_look[i].claim = SHARED_LOAD(claims[i]);
        drainer->first_look[i].written = claim ? written_in(drainer, i) : 0;
    }
    /* A start may lie in a part that the ring has gained meanwhile. */
    ring_file_check(ring, drainer->sink);
    ring->chunks_used = 0;
    bool has_damage = false;
    for (uint32_t i = 0; i < ring->allocated; i++) {
        uint64_t claim = SHARED_LOAD(claims[i]);
        ring->chunks_used += claim != 0;
        if (claim && ring_holder_of(claim) >= RING_SLOTS + RING_TABLES) {
            ring_file_free_chunk(ring, i);
            has_damage = true;
        }
        if (ring_holder_of(claim) >= RING_SLOTS)
            continue;
        struct piece piece = {claim, i, 0, 0, is_finished(ring, claim)};
        piece.written = written_in(drainer, i);
        if (drainer->first_look[i].claim == claim)
            piece.settled = drainer->first_look[i].written;
        struct ring_chunk *chunk = ring_chunk_at(ring->header, i);
        uint64_t read = SHARED_LOAD(chunk->read);
        if (read > piece.written) {
            /* With nothing written, an agent was killed while it freed the chunk. */
            has_damage |= piece.written > 0;
            SHARED_STORE(chunk->read, piece.written);
        }
        if (piece.is_finished || read < piece.written)
            drainer->pieces[count++] = piece;
    }
    if (has_damage)
        report_damage(drainer->sink, ring->name.uid);
    qsort(drainer->pieces, count, sizeof *drainer->pieces, compare_pieces);
    return count;
}

static void find_streams(struct drainer *drainer)
{
    struct piece *end = drainer->pieces + find_pieces(drainer);
    struct stream *stream = NULL;
    drainer->stream_count = 0;
    for (struct piece *piece = drainer->pieces; piece < end; piece++) {
        if (!stream || ring_holder_of(stream->next->claim) != ring_holder_of(piece->claim)) {
            stream = &drainer->streams[drainer->stream_count++];
            *stream = (struct stream){
                .next = piece, .position = INT64_MIN + (int64_t)ring_sequence_of(piece->claim)};
        }
        stream->end = piece + 1;
    }
}

/*
 * The stream that is furthest behind, of those that may be able to move. All others have been read
 * up to `horizon`. Only when none can move are stamps trusted to the last nanosecond.
 */
static struct stream *pick_stream(struct drainer *drainer, int64_t *horizon)
{
    struct stream *end = drainer->streams + drainer->stream_count;
    struct stream *first = drainer->streams, *movable = NULL;
    for (struct stream *stream = drainer->streams; stream < end; stream++) {
        if (stream->position < first->position)
            first = stream;
        if (stream->stuck_at != drainer->moves &&
            (!movable || stream->position < movable->position))
            movable = stream;
    }
    struct stream *picked = movable ? movable : first;
    *horizon = INT64_MAX;
    for (const struct stream *other = drainer->streams; other < end; other++)
        if (other != picked)
            *horizon = min_i64(*horizon, other->position);
    if (movable && *horizon != INT64_MAX)
        *horizon = max_i64(*horizon, INT64_MIN + STAMP_ERROR) - STAMP_ERROR;
    return picked;
}

static void set_gauge(struct drainer *drainer, const struct decoded *record)
{
    struct ring_file *ring = drainer->ring;
    uint64_t name = text_hash(record->event.name);
    __auto_type last = &ring->gauges[name % GAUGE_MEMORY];
    if (last->name == name && last->time > record->written)
        return;
    last->name = name;
    last->time = record->written;
    sink_set_value(drainer->sink, ring->name.uid, record->event.name, record->value);
}

static bool end_span(struct drainer *drainer, const struct decoded *record, enum stamp stamp)
{
    const struct event_head *head = &record->event.head;
    if (record->flags & SPAN_INFER_END) {
        reaper_infer(drainer->reaper, head->uid, head->id);
        return true;
    }
    struct span_end end = {head->time,       stamp,        head->state,
                           head->has_status, head->status, record->event.fields};
    return sink_end_span(drainer->sink, head->uid, head->id, &end);
}

/* False for an end whose span is not running. */
static inline bool deliver(struct drainer *drainer, struct decoded *record, enum stamp stamp)
{
    switch (record->kind) {
    case KIND_END:
        return end_span(drainer, record, stamp);
    case KIND_START:
        sink_start_span(
            drainer->sink, &record->event, stamp,
            reaper_owner(drainer->reaper, &drainer->decoder.context, record->flags, stamp));
        return true;
    case KIND_GAUGE:
        set_gauge(drainer, record);
        return true;
    case KIND_LOSS:
        record->event.head.cause = LOSS_RING_FULL;
        /* fall through */
    default:
        sink_add(drainer->sink, &record->event, stamp);
        return true;
    }
}

/* Within a batch. Advances `*read` past what it has dealt with. */
static enum outcome deliver_piece(struct drainer *drainer, struct stream *stream, int64_t horizon,
                                  size_t *read)
{
    struct decoder *decoder = &drainer->decoder;
    uint32_t uid = drainer->ring->name.uid, token = 0;
    enum stamp stamp = ring_file_stamp(drainer->ring);
    int64_t shift = stamp == STAMP_RAW ? drainer->time_shift : 0, seen = 0;
    enum outcome outcome = PIECE_BATCH_FULL;
    struct decoded record;

    while (!sink_batch_is_full(drainer->sink)) {
        enum decode_result result = decoder_next(decoder, &record);
        if (result != DECODE_RECORD) {
            if (result == DECODE_DAMAGED)
                add_damage(drainer->sink, uid);
            *read = decoder->size;
            outcome = PIECE_READ;
            break;
        }
        if (token && token != decoder->context.token)
            reaper_note_sighting(drainer->reaper, uid, token, seen);
        token = decoder->context.token;
        stream->position = record.written;
        record.event.head.uid = uid;
        seen = record.event.head.time = wrapping_add(record.event.head.time, shift);

        if (!deliver(drainer, &record, stamp) &&
            (record.written > horizon || decoder->position > stream->next->settled)) {
            outcome = record.written > horizon ? PIECE_STOPPED : PIECE_TOO_FRESH;
            break;
        }
        *read = decoder->position;
    }
    if (token)
        reaper_note_sighting(drainer->reaper, uid, token, seen);
    return outcome;
}

static enum outcome read_piece(struct drainer *drainer, struct stream *stream, int64_t horizon,
                               size_t *bytes)
{
    const struct piece *piece = stream->next;
    struct ring_chunk *chunk = ring_chunk_at(drainer->ring->header, piece->index);
    size_t start = SHARED_LOAD(chunk->read), read = start;
    if (start >= piece->written)
        return PIECE_READ;

    memcpy(drainer->copy, chunk->data, piece->written);
    drainer->decoder.tsc_period = tsc_meter_period(&drainer->tsc);
    decoder_start(&drainer->decoder, drainer->copy, piece->written, start);
    sink_begin_batch(drainer->sink);
    enum outcome outcome = deliver_piece(drainer, stream, horizon, &read);
    ring_file_commit(drainer->ring, drainer->sink, piece->index, &chunk->read, read);
    *bytes += read - start;
    return outcome;
}

static void finish_piece(struct drainer *drainer, struct stream *stream)
{
    if (stream->next->is_finished) {
        ring_file_free_chunk(drainer->ring, stream->next->index);
        drainer->ring->chunks_used--;
    }
    if (++stream->next == stream->end)
        *stream = drainer->streams[--drainer->stream_count];
}

size_t drainer_pass(struct drainer *drainer, struct ring_file *ring)
{
    drainer->ring = ring;
    drainer->decoder.wants_wall = ring_file_stamp(ring) == STAMP_WALL;
    drainer->moves++;
    find_streams(drainer);

    size_t bytes = 0, visits = 0, allowance = PASS_BYTES + 2 * drainer->stream_count * VISIT_BYTES;
    while (drainer->stream_count && bytes + visits++ * VISIT_BYTES < allowance) {
        int64_t horizon;
        struct stream *stream = pick_stream(drainer, &horizon);
        int64_t position = stream->position;
        size_t before = bytes;
        enum outcome outcome = read_piece(drainer, stream, horizon, &bytes);
        drainer->moves +=
            outcome != PIECE_STOPPED || bytes != before || stream->position != position;
        if (outcome == PIECE_STOPPED)
            stream->stuck_at = drainer->moves;
        if (outcome == PIECE_READ)
            finish_piece(drainer, stream);
        else if (outcome == PIECE_TOO_FRESH)
            break;
    }
    ring->is_caught_up = drainer->stream_count == 0;
    return bytes;
}
