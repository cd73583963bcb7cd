/*
 * Where a source puts its events: they are stamped, counted and written to the history.
 *
 * A source works in batches, on its own thread. sink_begin_batch() takes the agent's lock and
 * sink_commit() gives it back, and fetches wait meanwhile: do no I/O in between, and commit as
 * soon as sink_batch_is_full(). A batch takes effect whole or not at all, together with the
 * source's bookmark, even if the agent is killed. So a source that carries on from its bookmarks
 * loses nothing and repeats nothing.
 *
 * The sink copies what it is given, and cleans and cuts names and fields as event.h demands.
 */
#pragma once

#include "metrics/batch/bundle.h"
#include "pmda/history/bookmark.h"
#include "pmda/intake/span_end.h"

struct sink;

/* It may sleep until a client has fetched: under [agent] wait, and after sink_has_room(). So hold
 * no mutex that control() or refresh() takes. */
void sink_begin_batch(struct sink *sink);
bool sink_batch_is_full(const struct sink *sink);
/* `bookmark` may be NULL. False if the batch was committed but BOOKMARKS_MAX left no room. */
bool sink_commit(struct sink *sink, const struct bookmark *bookmark);

/*
 * Within a batch. The source fills in all of the head but `clock`. The uid of a shell or marker
 * event is its owner's; that of a log or kernel event is the agent's, and `audience` is set.
 */

/* A point, a whole span or a loss. The sink may change `event`. */
void sink_add(struct sink *sink, struct event *event, enum stamp stamp);

/* For a batch with many markers: they are packed into bundles, in a tenth of the room. */
void sink_make_bundles(struct sink *sink);

/* Straight after sink_add() of a point whose fields are all integers, in a batch that makes
 * bundles. Adds the first few, and returns how many, which may be 0. It changes the times, which
 * are raw. */
size_t sink_add_repeats(struct sink *sink, const struct event *point,
                        struct repeated_points repeats);

/* What one point of a series has of its own. */
struct point {
    int64_t time;
    enum stamp stamp;
    int32_t pid;
    struct text fields;
};

/* Adds points that are otherwise as `model` is, with no status or state, until the batch is full.
 * Returns how many: at least one. It is several times as fast as sink_add(). */
size_t sink_add_points(struct sink *sink, struct event model, const struct point *points,
                       size_t count);

/* Starts a span, which is known by its uid and id from then on, and outlives the agent. `owner`
 * is the source's own note of who will end it. Past the limit on running spans it is counted as
 * lost, and the result is false. */
bool sink_start_span(struct sink *sink, struct event *event, enum stamp stamp, uint64_t owner);

/* False if there is no such running span; then nothing happens. */
bool sink_end_span(struct sink *sink, uint32_t uid, uint64_t id, const struct span_end *end);

/* Shows `visit` each running span that this source started, oldest first, until the batch is
 * full. To end one it fills in `end` and returns true; it must not call the sink. Returns whether
 * all were shown. The span's own time is corrected; `start` is as the source gave it. */
typedef bool sink_span_visitor(void *context, const struct event *span, int64_t start,
                               uint64_t owner, struct span_end *end);
bool sink_visit_spans(struct sink *sink, sink_span_visitor *visit, void *context);

/* Adds to weave.hits.count with no event. */
void sink_count(struct sink *sink, uint32_t uid, enum event_source source, struct text name,
                uint64_t hits);

/* Sets a gauge of weave.value. */
void sink_set_value(struct sink *sink, uint32_t uid, struct text name, double value);

/*
 * Outside a batch.
 */

/* For a source that can wait, such as a log: whether to read up to 256 KiB more of the section
 * whose `audience` this is. False while a client has a lot of it still to fetch. The source then
 * leaves that section for its next drain(), which follows that client's next fetch. */
bool sink_has_room(struct sink *sink, uint32_t audience);

/* A hint that an event with so many bytes of fields will be in this thread's next batch. The
 * history's memory is cold, and can be fetched while the source is still parsing. */
void sink_expect(size_t fields_length);

/* Copies out this source's bookmarks as an array, for the caller to free. */
struct bookmark *sink_bookmarks(struct sink *sink, size_t *count);

/* Says that all events from before this raw time are committed. The agent calls it after each
 * drain() that finishes, so a source needs it only to show progress during a flood. */
void sink_note_drained(struct sink *sink, int64_t time);

/* The `audience` of events from the section [kind name]; the name may be "". */
uint32_t sink_audience(const char *kind, const char *name);
