/*
 * One pass over a host's archives, for one window. Each stretch of records is either read or, with
 * the same effect on what follows, passed over by its notes. For the host's thread.
 */
#pragma once

#include "client/feed/events/marks.h"
#include "client/feed/file/derived.h"
#include "client/feed/file/stored.h"
#include "client/feed/index/indexer.h"

struct read_stretch {
    const struct archive *archive;
    int domain;
    struct archive_position start, end;
};

/* What the probes so far say of how far the host's times are from the axis. */
struct probe_bounds {
    struct time_range shifts, probed;
    int64_t longest_gap;
};

/* What outlasts a pass. */
struct replay {
    struct host_output output;
    struct stored stored;
    struct sampler *sampler;
    struct archive_member member;
    struct first_clock first;
    size_t probes_added;
    struct archive_index **unsaved; /* for each archive: its index, if that is only in memory */
};

struct scan {
    struct replay *replay;
    struct host_output *output;
    struct streams *streams;
    bool skips_events;

    const struct archive *archive; /* the one that it is in */
    int domain;
    struct archive_position position;
    struct agent_clock inherited; /* from the archives before */
    off_t size_before, total_size;
    double reported;

    struct agent_clock clock;
    struct stamp last;
    struct probe_bounds probe_bounds;
    size_t probes_passed;
    open_recordings open;
    clock_notes clock_notes;
    const char *cut_short; /* an archive in which a recording lacks its end, or NULL */
    const char *stopped;   /* one whose recording reached a limit, or NULL */
    bool has_events, has_damage;
    uint32_t gaps;
    uint64_t first_slot; /* or 0 */
    bool has_second_slot;
    ARRAY_OF(struct read_stretch) given; /* where the events that were given came from */
};

void scan_init(struct scan *scan, struct replay *replay);
void scan_free(struct scan *scan);

void scan_begin_archive(struct scan *scan, const struct archive *archive);
void scan_end_archive(struct scan *scan);
/* Opens it, unless it is open. */
void scan_open_archive(struct scan *scan);

/* Reads from `position` to `end` or to the archive's, and shows `indexer`, unless that is NULL.
 * False if reading was cancelled. */
bool scan_read(struct scan *scan, struct archive_position end, struct indexer *indexer);

/* Whether the notes would have the effect of their records, and the node's summary has the events
 * that reading would give. */
bool scan_may_pass(const struct scan *scan, const struct notes *notes);
bool scan_may_summarise(const struct scan *scan, const struct notes *notes);
/* These two pass over a node. Between them its events may be put, and then `has_given` is true.
 * False if reading was cancelled. */
void scan_pass_probes(struct scan *scan, const struct notes *notes);
bool scan_pass(struct scan *scan, const struct index_node *node, const struct notes *notes,
               bool has_given);
/* Takes the samples of a leaf that was passed over. */
void scan_read_counters(struct scan *scan, const struct index_node *leaf);

void probe_bounds_add(struct probe_bounds *bounds, const struct probe_burst *burst);
