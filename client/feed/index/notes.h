/*
 * Notes: all that a stretch of an archive's records does to a reader, apart from giving finished
 * events and samples. A reader that applies them finds the same gaps, running spans and clock
 * corrections as one that reads the records, whatever archives came before.
 */
#pragma once

#include "client/feed/events/running.h"
#include "client/feed/events/streams.h"
#include "client/feed/index/encoding.h"

/* Until an archive has told of the agent's clock, its records have only pmcd's time. */
struct moment {
    struct stamp stamp;
    uint64_t is_known;
};

/* A sequence of batches, or else the clean end of its `recording`. */
struct stream_note {
    struct batch_sequence batches;
    struct moment first, last;
    uint64_t is_end;
};

struct recording_note {
    uint32_t number, is_open;
    struct moment last;
};

struct probe_note {
    struct probe_burst burst;
    struct moment when;
    uint64_t follows_fetch;
};

struct step_note {
    struct agent_clock before, after;
};

struct end_note {
    uint64_t id;
    uint32_t uid;
    uint32_t
        is_old; /* the span began before the archive did, and may be running in an earlier one */
};

/* All zeros is empty. */
struct notes {
    ARRAY_OF(struct stream_note) streams;
    ARRAY_OF(struct recording_note) recordings;
    ARRAY_OF(struct probe_note) probes;
    ARRAY_OF(struct step_note) steps;
    ARRAY_OF(struct end_note) ends;    /* of spans that were running before the stretch */
    struct running_spans running;      /* those that began in it, and go on */
    ARRAY_OF(struct held_event *) own; /* events of no stream */
    bool has_repeats; /* a stream goes back, so the notes do not do; this is not stored */
};

void notes_add_stream(struct notes *notes, const struct stream_note *note);
void notes_add_recording(struct notes *notes, struct recording_note note);
void notes_add_end(struct notes *notes, struct end_note note);
void notes_add_own(struct notes *notes, const struct event *event);
/* Adds those of the stretch that follows. */
void notes_join(struct notes *notes, const struct notes *next);
void notes_clear(struct notes *notes);

void notes_encode(struct buffer *to, const struct notes *notes);
/* Into empty notes, which are to be cleared on failure too. */
bool notes_decode(struct text *from, struct notes *notes);

/* Callers index tables with it. */
static inline bool tag_is_sound(const struct clock_tag *tag)
{
    return tag->quality < CLOCK_QUALITY_COUNT;
}
