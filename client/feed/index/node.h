/*
 * An index is a few trees over an archive's records, in their order. A leaf stands for some hundred
 * kilobytes of them, and a node above for 16 nodes. Each has notes, and a summary of its events.
 * Times are the agent's, before any correction by a reader.
 */
#pragma once

#include "client/archive/volumes.h"
#include "client/feed/index/notes.h"

enum {
    NODE_CHILDREN = 16,
    NODE_LEVEL_MAX = 8,
};

enum node_flags {
    NODE_MUST_BE_READ = 1 << 0,   /* it has damage or repeats, which notes do not tell */
    NODE_ENDS_OLD_SPANS = 1 << 1, /* more than its notes list */
    NODE_LACKS_CLOCK = 1 << 2,    /* some of its moments are not known */
    NODE_HAS_BATCHES = 1 << 3,
    NODE_HAS_COUNTERS = 1 << 4,
    NODE_HAS_BREAK = 1 << 5, /* a record that says that the logger was away */
    NODE_HAS_STOPPED = 1 << 6,
};

/* Compressed bytes in the index's file. */
struct index_blob {
    uint64_t offset, size, checksum;
};

struct index_node {
    struct archive_position start, end;
    struct time_range extent, ends; /* of its finished events, and of their ends */
    struct time_range records;
    struct time_range offsets; /* how far those times are from the host's wall clock */
    int64_t counters_since;    /* the earliest record from which one of its rates is reckoned */
    int64_t last_time;         /* pmcd's, of its last record */
    struct agent_clock start_clock, end_clock;
    uint64_t events;
    uint32_t gaps; /* places where no record could be read */
    uint32_t level, flags;
    uint32_t shift; /* of the stretches of its summary */
    struct index_blob details, summary;
};

typedef ARRAY_OF(struct index_node) node_list;

/* All zeros is empty. */
struct node_details {
    struct notes notes;
    node_list children;
};

static inline int position_compare(struct archive_position a, struct archive_position b)
{
    return a.volume != b.volume ? ORDER(a.volume, b.volume) : ORDER(a.offset, b.offset);
}

/* One that stands for no records yet. */
struct index_node node_at(struct archive_position position, const struct agent_clock *clock);
/* Makes `node` stand for the records of `next` too. */
void node_extend(struct index_node *node, const struct index_node *next);
/* Whether they follow each other from `start` to `end`, and are all below `level`. */
bool nodes_are_sound(const node_list *nodes, struct archive_position start,
                     struct archive_position end, uint32_t level);

void details_encode(struct buffer *to, const struct node_details *details);
/* They are to be cleared on failure too. */
bool details_decode(struct text from, const struct index_node *node, struct node_details *details);
void details_clear(struct node_details *details);
