/*
 * Pairs points into spans by rules, for the agent and for imported traces alike.
 * weave-pairing(5) describes the rules, and builtin.conf holds those that are built in.
 *
 * A pairing follows one host, and belongs to one thread. It does not care which clock times are on.
 */
#pragma once

#include "metrics/pairing/rules.h"

enum {
    PAIRING_OPEN_MAX = 1 << 17 /* past this, the oldest open span ends as unfinished */
};

/* Sets of rules have a bit for each. */
#define EVERY_RULE UINT64_MAX

struct pairing;
struct tasks;

struct pairing_options {
    uint64_t seed; /* the ids of spans follow from it */
    /* Takes a span that is done or unfinished, with the source, uid, audience and clock of the
     * point that started it. `shown` if pairing_show_running() has handed it over before. */
    void (*take)(void *context, const struct event *span, bool shown);
    void *context;
    /* The caller knows that the ends are being traced. Otherwise a rule gives no unfinished spans
     * until one of its end events has been seen: a trace may hold only the starts. */
    bool ends_are_traced;
};

/* `rules` and `tasks` (see tasks.h) must outlive it. */
struct pairing *pairing_new(const struct pairing_rules *rules, struct tasks *tasks,
                            const struct pairing_options *options);
/* Open spans are dropped; see pairing_finish(). */
void pairing_free(struct pairing *pairing);

/*
 * Shows a point to some of the rules, in order of time, after tasks_learn() has seen it. Its name
 * is SYSTEM:EVENT, or EVENT alone as LTTng has it. Returns whether it started, changed or ended a
 * span. The point itself remains the caller's to deliver.
 */
bool pairing_add(struct pairing *pairing, const struct event *point, int cpu, uint64_t rules);

/* Events were lost after `time`, and ends may be among them: open spans end there as unfinished,
 * except those of lasting rules. */
void pairing_break(struct pairing *pairing, int64_t time);

/* Ends the open spans of some of the rules as unfinished. */
void pairing_finish(struct pairing *pairing, int64_t time, uint64_t rules);

/* Offers `show` each open span that started by `time` and was not offered before, as running.
 * It returns whether it took the span. */
void pairing_show_running(struct pairing *pairing, int64_t time,
                          bool (*show)(void *context, const struct event *span));
