/*
 * The counters of weave.hits.*, weave.job.* and weave.lost.*, and the gauges of weave.value. An
 * instance is named by one word of its events' name, which is as event_clean_name() leaves it. Call
 * all of this with the agent's lock held.
 */
#pragma once

#include "pmda/counters/registry.h"

enum {
    HIT_NAMES_PER_USER = 512,
    HIT_NAMES_MAX = 4096,
    HIT_NAME_LENGTH_MAX = 64
};

struct hits;
struct hit_counter;

struct hits *hits_new(void);
void hits_free(struct hits *hits);

/* The counter for events like this one. It lasts as long as `hits`. Names past the limits share
 * the name "(other)". */
struct hit_counter *hits_find(struct hits *hits, const struct event *event);

/* A point or a finished span. */
void hit_count_event(struct hit_counter *hit, const struct event_head *head);
void hit_count(struct hit_counter *hit, uint64_t count);
void hit_count_running(struct hit_counter *hit, int change);

/* A job is a script or a program at the root of its trace. */
static inline bool span_is_job(const struct event_head *head)
{
    const struct source_traits *traits = source_traits(head->source);

    return head->parent == 0 && (traits->is_script || (traits->is_process && head->tid == 0));
}

/* It holds until a run ends. */
void hit_set_job_age(struct hit_counter *hit, int64_t age);

/* Forgets the lengths that are no longer recent. Call it before counting and before visiting. */
void hits_move_window(struct hits *hits, int64_t now, int64_t window);

void hits_count_loss(struct hits *hits, enum loss_cause cause, int64_t count);
void hits_set_value(struct hits *hits, uint32_t uid, struct text name, double value);

/* For INDOM_HITS and INDOM_VALUE. The hits that the client may not see are added to the instance
 * *:SOURCE:(other), so that every client gets the same totals by source. */
void hits_visit(const struct hits *hits, const struct counter_query *query);

/* Brings weave.lost.* up to date in the registry. */
void hits_post_losses(const struct hits *hits);
