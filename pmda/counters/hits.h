/*
 * The counters of weave.hits.* and weave.lost.*, and the gauges of weave.value. These are public,
 * so their instances are named by one word of an event's name, with no directories. Names are as
 * event_clean_name() leaves them. Call all of this with the agent's lock held.
 */
#pragma once

#include "metrics/catalog/catalog.h"
#include "metrics/event/event.h"

enum {
    HIT_NAMES_PER_USER = 512,
    HIT_NAMES_MAX = 4096,
    HIT_NAME_LENGTH_MAX = 64
};

struct hits;
struct hit;

struct hits *hits_new(void);
void hits_free(struct hits *hits);

/* The counters for such events, which last as long as `hits`. Names past the limits share the
 * name "(other)". */
struct hit *hits_find(struct hits *hits, uint32_t uid, enum event_source source, struct text name);

/* A point or a finished span. */
void hit_count_event(struct hit *hit, const struct event_head *head);
void hit_count(struct hit *hit, uint64_t count);
void hit_count_running(struct hit *hit, int change);

void hits_count_loss(struct hits *hits, enum loss_cause cause, int64_t count);
void hits_set_value(struct hits *hits, uint32_t uid, struct text name, double value);

/* Brings a metric up to date on the registry, if it is one of these. */
void hits_post(const struct hits *hits, enum metric_id metric);
