/* Makes and reads the records of kind RECORD_BUNDLE. Call all of this with the agent's lock held.
 */
#pragma once

#include "pmda/history/history.h"

struct bundle_builder {
    struct packed_writer *writer;
    struct event_head shared; /* by the events of the open bundle */
};

void bundle_builder_init(struct bundle_builder *builder);
void bundle_builder_free(struct bundle_builder *builder);

/* Adds a finished event to the open bundle, or to a new one. False if it cannot be in a bundle. */
bool bundle_add(struct bundle_builder *builder, struct history *history, const struct event *event);
/* Repeats the event that bundle_add() has just taken, and returns how many times. */
size_t bundle_repeat(struct bundle_builder *builder, const struct repeated_points *repeats,
                     const struct clock_tag *clock);
/* Appends the open bundle, if there is one. Call it before anything else is appended or committed.
 */
void bundle_close(struct bundle_builder *builder, struct history *history);

/* All zeros is ready for use. */
struct bundle_cursor {
    struct packed_reader *reader;
    const struct history_record *bundle;
    uint64_t bundle_index, next_index;
    struct buffer record;
};

/* The bundle's event of that index, as a record that is valid until the next call. It is quickest
 * to ask for them in order. One that cannot be read becomes a loss. */
const struct history_record *bundle_cursor_at(struct bundle_cursor *cursor,
                                              const struct history_record *bundle, uint64_t index);
void bundle_cursor_free(struct bundle_cursor *cursor);
