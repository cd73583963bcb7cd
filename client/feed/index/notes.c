#include "client/feed/index/notes.h"

enum {
    LOOK_BACK_MAX = 256 /* as many streams as a reader remembers */
};

static bool is_same_stream(const struct batch_sequence *a, const struct batch_sequence *b)
{
    return a->stream == b->stream && a->epoch == b->epoch;
}

/* A recorder's batches of no stream lie between those of its stream, and the two do not interfere.
 * Returns the note that `next` carries on, or NULL. */
static struct stream_note *find_beginning(struct notes *notes, const struct batch_sequence *next)
{
    size_t count = notes->streams.count;
    bool may_join = true;

    for (size_t i = count; i-- > 0 && count - i <= LOOK_BACK_MAX;) {
        struct stream_note *note = &notes->streams.items[i];
        const struct batch_sequence *before = &note->batches;
        if (note->is_end) {
            may_join = false;
        } else if (is_same_stream(before, next) && (next->stream || before->slot == next->slot)) {
            notes->has_repeats |= next->first.sequence < before->next.sequence;
            return may_join && before->slot == next->slot && before->recording == next->recording &&
                           before->next.sequence == next->first.sequence
                       ? note
                       : NULL;
        } else if (before->slot == next->slot) {
            may_join &= before->stream == 0;
        }
    }
    return NULL;
}

void notes_add_stream(struct notes *notes, const struct stream_note *note)
{
    struct stream_note *beginning = note->is_end ? NULL : find_beginning(notes, &note->batches);

    if (beginning) {
        beginning->batches.next = note->batches.next;
        beginning->last = note->last;
    } else {
        *ARRAY_PUSH(notes->streams) = *note;
    }
}

void notes_add_recording(struct notes *notes, struct recording_note note)
{
    if (notes->recordings.count > 0 && ARRAY_LAST(notes->recordings).number == note.number)
        notes->recordings.count--;
    *ARRAY_PUSH(notes->recordings) = note;
}

void notes_add_end(struct notes *notes, struct end_note note)
{
    struct held_event *span = running_take(&notes->running, note.id, note.uid);

    if (!span || note.is_old)
        *ARRAY_PUSH(notes->ends) = note;
    free(span);
}

void notes_add_own(struct notes *notes, const struct event *event)
{
    *ARRAY_PUSH(notes->own) = event_hold(event, 0);
}

static void add_running(void *notes, const struct held_event *span)
{
    running_hold(&((struct notes *)notes)->running, &span->event, span->epoch);
}

void notes_join(struct notes *notes, const struct notes *next)
{
    for (size_t i = 0; i < next->streams.count; i++)
        notes_add_stream(notes, &next->streams.items[i]);
    for (size_t i = 0; i < next->recordings.count; i++)
        notes_add_recording(notes, next->recordings.items[i]);
    for (size_t i = 0; i < next->probes.count; i++)
        *ARRAY_PUSH(notes->probes) = next->probes.items[i];
    for (size_t i = 0; i < next->steps.count; i++)
        *ARRAY_PUSH(notes->steps) = next->steps.items[i];
    for (size_t i = 0; i < next->ends.count; i++)
        notes_add_end(notes, next->ends.items[i]);
    running_visit(&next->running, add_running, notes);
    for (size_t i = 0; i < next->own.count; i++)
        notes_add_own(notes, &next->own.items[i]->event);
}

void notes_clear(struct notes *notes)
{
    free(notes->streams.items);
    free(notes->recordings.items);
    free(notes->probes.items);
    free(notes->steps.items);
    free(notes->ends.items);
    running_clear(&notes->running);
    for (size_t i = 0; i < notes->own.count; i++)
        free(notes->own.items[i]);
    free(notes->own.items);
    *notes = (struct notes){0};
}

/* The running spans are stored with their epochs, and the other events follow them. */
struct noted_events {
    ARRAY_OF(uint64_t) epochs;
    struct event_packer packer;
    struct notes *notes;
    size_t taken;
};

static void pack_running(void *context, const struct held_event *span)
{
    struct noted_events *events = context;

    *ARRAY_PUSH(events->epochs) = span->epoch;
    packer_add(&events->packer, &span->event);
}

void notes_encode(struct buffer *to, const struct notes *notes)
{
    struct noted_events events = {0};

    running_visit(&notes->running, pack_running, &events);
    for (size_t i = 0; i < notes->own.count; i++)
        packer_add(&events.packer, &notes->own.items[i]->event);
    ENCODE_ARRAY(to, notes->streams);
    ENCODE_ARRAY(to, notes->recordings);
    ENCODE_ARRAY(to, notes->probes);
    ENCODE_ARRAY(to, notes->steps);
    ENCODE_ARRAY(to, notes->ends);
    ENCODE_ARRAY(to, events.epochs);
    packer_finish(&events.packer, to);
    free(events.epochs.items);
}

static bool take_event(void *context, const struct event *event)
{
    struct noted_events *events = context;

    if (events->taken < events->epochs.count)
        running_hold(&events->notes->running, event, events->epochs.items[events->taken++]);
    else
        notes_add_own(events->notes, event);
    return true;
}

static bool has_sound_tags(const struct notes *notes)
{
    bool ok = true;

    for (size_t i = 0; i < notes->streams.count; i++)
        ok &= tag_is_sound(&notes->streams.items[i].first.stamp.tag) &&
              tag_is_sound(&notes->streams.items[i].last.stamp.tag);
    for (size_t i = 0; i < notes->recordings.count; i++)
        ok &= tag_is_sound(&notes->recordings.items[i].last.stamp.tag);
    for (size_t i = 0; i < notes->probes.count; i++)
        ok &= tag_is_sound(&notes->probes.items[i].when.stamp.tag);
    return ok;
}

bool notes_decode(struct text *from, struct notes *notes)
{
    struct noted_events events = {.notes = notes};
    bool ok = DECODE_ARRAY(from, notes->streams) && DECODE_ARRAY(from, notes->recordings) &&
              DECODE_ARRAY(from, notes->probes) && DECODE_ARRAY(from, notes->steps) &&
              DECODE_ARRAY(from, notes->ends) && DECODE_ARRAY(from, events.epochs) &&
              decode_events(from, take_event, &events) && has_sound_tags(notes);

    free(events.epochs.items);
    return ok;
}
