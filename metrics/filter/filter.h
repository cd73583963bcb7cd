/*
 * The filter language, for the agent, archives, the screen and exports alike.
 * A filter owns scratch space, so only one thread at a time may test with it.
 */
#pragma once

#include "metrics/event/event.h"

enum {
    FILTER_LENGTH_MAX = 2048,
    FILTER_DEPTH_MAX = 32,
    FILTER_REGEXES_MAX = 16 /* regex.h limits the work of each */
};

enum verdict {
    VERDICT_NO,
    VERDICT_YES,
    VERDICT_UNKNOWN
};

struct filter;

/* Blank text passes everything. On failure: NULL, and "column N: ..." in `error`. */
struct filter *filter_compile(const char *text, struct error *error);
void filter_free(struct filter *filter);

/*
 * VERDICT_UNKNOWN comes only for a running span, whose `duration` is then the time that it has
 * run so far, and for a loss, of which only host, source, uid and name can be known. A NULL
 * filter passes everything.
 *
 * YES or NO for a running span holds for the finished one too, provided that its end only adds
 * fields and never shortens it, and that the filter does not ask for `state`. A verdict that hangs
 * on an abandoned match is never YES.
 */
enum verdict filter_test(struct filter *filter, const struct event *event, struct text host);

/* Whether a client that asked for `filter` is sent the event. Loss always is. */
static inline bool filter_passes(struct filter *filter, const struct event *event, struct text host)
{
    return event->head.type == EVENT_LOSS || filter_test(filter, event, host) == VERDICT_YES;
}

/* Text that is in the packed fields of each point that passes. It may be empty. */
struct text filter_required_text(const struct filter *filter);

/* Whether it has a glob or a regular expression. Only those can be slow. */
bool filter_has_patterns(const struct filter *filter);

/* Whether it tests `state`, and so may pass a running span but not the same span once finished. */
bool filter_tests_state(const struct filter *filter);

/* Whether, since the last call, an event was refused only because a match was abandoned. */
bool filter_take_undecided(struct filter *filter);

/* How often that has happened to any filter of this process. */
uint64_t filter_undecided_events(void);

#define FILTER_UNDECIDED_WARNING \
    "events were left out, as a pattern was too much work to match; see LIMITS in weave-filter(7)"
