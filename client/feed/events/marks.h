/*
 * The marks of a recording, as metrics that no agent has, so that PCP's tools carry them through
 * cutting and merging. Every record of a recording has weave.recording.open, but the last of one
 * that is whole has weave.recording.ended. The value of both is a number that names the recording.
 */
#pragma once

#include "client/archive/reader.h"
#include "client/archive/writer.h"
#include "client/feed/types/observer.h"

enum recording_mark {
    MARK_OPEN,
    MARK_ENDED,
    MARK_STOPPED /* beside either, once the recording has reached a limit */
};

void marks_describe(struct archive_writer *writer, int domain);
pmValueSet mark_make(enum recording_mark mark, int domain, uint32_t recording);

bool record_has_mark(const struct archive_record *record, enum recording_mark mark, int domain);
/* The number of the recording, or 0 if the record has no such mark. */
uint32_t record_mark_number(const struct archive_record *record, enum recording_mark mark,
                            int domain);

/* Whether the metric is a mark, a probe or the clock, which come with counters and without. */
bool is_bookkeeping(pmID pmid, int domain);

/* The recordings whose end has not come. A merged archive can have several at once. */
typedef ARRAY_OF(struct open_recording {
    uint32_t number;
    struct stamp last;
}) open_recordings;

/* 0 is no recording. */
void marks_note(open_recordings *open, uint32_t number, bool is_open, struct stamp now);
