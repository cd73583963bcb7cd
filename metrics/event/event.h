/*
 * The event: a point, a span or a report of loss. Sources make it, the agent stores it, filters
 * test it and clients show it. An event borrows its name and fields from whoever hands it over.
 *
 * In the accounts of what was delivered and what was lost, a span counts once.
 */
#pragma once

#include "metrics/event/fields.h"
#include "metrics/event/source.h"

/* These numbers are stored and sent: add to them, and never change one. */
enum event_type {
    EVENT_POINT,
    EVENT_SPAN,
    EVENT_LOSS
};
enum span_state {
    SPAN_DONE,
    SPAN_RUNNING,
    SPAN_UNFINISHED
};

enum loss_cause {
    LOSS_OTHER,
    LOSS_RING_FULL,
    LOSS_NO_RING,
    LOSS_RING_DAMAGED,
    LOSS_KERNEL_OVERRUN,
    LOSS_LOG_GONE,
    LOSS_CLIENT_SLOW,
    LOSS_HISTORY_GONE,
    LOSS_GAP, /* found by a client: batches are missing */
    LOSS_AGENT_LIMIT,
    LOSS_ARCHIVE_DAMAGED,
    LOSS_RECORDING_CUT,   /* found by a reader: a recording has no mark of its end */
    LOSS_RECORDING_LIMIT, /* a recording stopped at its size limit, or to spare the disk */
    LOSS_NOT_TRACED,      /* a shell of a recorded command was cut off from the recording */
    LOSS_CAUSE_COUNT
};

enum clock_quality {
    CLOCK_UNSYNCHRONISED, /* the host's own wall clock, with no bound */
    CLOCK_REFERENCE,
    CLOCK_LOCKED,
    CLOCK_HOLDOVER,
    CLOCK_UNCERTAIN, /* around a step of the clock, with no bound */
    CLOCK_QUALITY_COUNT
};

enum {
    EVENT_NAME_MAX = 255,
    EVENT_FIELDS_MAX = 60000, /* bytes of packed fields; the agent cuts what is longer */
    TRACE_ID_SIZE = 16,
    CLOCK_TAG_SHIFT = 30,
};

#define UID_UNKNOWN UINT32_MAX
#define COUNT_UNKNOWN (-1)

/*
 * How a time was corrected. It is linear in each aligned stretch of 2^CLOCK_TAG_SHIFT ns, and
 * whoever makes it rounds the bound up coarsely, so that neighbouring events have equal tags and
 * a batch need carry only one. All zeros means not corrected.
 */
struct clock_tag {
    int64_t offset;   /* corrected time less the host's wall clock, at the stretch's start */
    int64_t bound;    /* the true time is no further away than this; see clock_tag_is_bounded() */
    int32_t rate_ppb; /* how fast the offset grows, in ns a second of corrected time */
    uint16_t epoch;   /* times run forwards within an epoch, and may jump between two */
    uint16_t quality; /* enum clock_quality */
};

/* The part of an event that has no pointers. The agent's state files hold it as it is. */
struct event_head {
    int64_t time;     /* ns since 1970, corrected; the start of a span or of a loss */
    int64_t duration; /* of a running span: so far */
    union {
        uint64_t id;   /* of a span; 0 for none */
        int64_t count; /* of a loss: records, or COUNT_UNKNOWN */
    };
    uint64_t parent;              /* 0 for none */
    uint8_t trace[TRACE_ID_SIZE]; /* all zeros for none */
    struct clock_tag clock;
    int32_t pid, tid; /* 0 for none */
    uint32_t uid;     /* the owner, or UID_UNKNOWN */
    int32_t status;
    uint32_t audience; /* inside the agent: whose `readers` may see a log or kernel event */
    uint8_t type;      /* enum event_type */
    uint8_t source;    /* enum event_source */
    union {
        uint8_t state; /* of a span: enum span_state */
        uint8_t cause; /* of a loss: enum loss_cause */
    };
    uint8_t has_status;
};

struct event {
    struct event_head head;
    struct text name;   /* valid UTF-8 with no control characters; a loss may have none */
    struct text fields; /* packed: see fields.h */
};

/* The words of the interface. A number from a later release gives "unknown". */
const char *event_type_name(enum event_type type);
const char *event_source_name(enum event_source source);
const char *span_state_name(enum span_state state);
const char *loss_cause_name(enum loss_cause cause);
const char *clock_quality_name(enum clock_quality quality);

/* Their inverses. A word from a later release gives SOURCE_NONE, SPAN_DONE, LOSS_OTHER and
 * CLOCK_UNSYNCHRONISED. */
enum event_source event_source_named(struct text name);
enum span_state span_state_named(struct text name);
enum loss_cause loss_cause_named(struct text name);
enum clock_quality clock_quality_named(struct text name);

/* `name` as an event may have it: itself, or an escaped and shortened copy in `scratch`. */
struct text event_clean_name(struct text name, struct buffer *scratch);

bool event_has_trace(const struct event_head *head);

static inline bool clock_tag_is_bounded(const struct clock_tag *tag)
{
    return tag->quality == CLOCK_REFERENCE || tag->quality == CLOCK_LOCKED ||
           tag->quality == CLOCK_HOLDOVER;
}

/* What the host's own wall clock read at the corrected `time` that `tag` came with. */
int64_t clock_tag_raw_time(const struct clock_tag *tag, int64_t time);
