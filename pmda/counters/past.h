/*
 * Samples the host's usual counters through pmcd, so that a client that connects late can chart
 * them beside the history. It has a thread that nothing waits for, since pmcd may be waiting for
 * the agent. Any thread may call it.
 */
#pragma once

#include "metrics/catalog/past.h"
#include "metrics/util/text.h"

/* Starts or pauses the sampling. */
void past_set_sampling(bool is_wanted);

/* Keeps a sample, whose time is raw. Older ones are thinned out to make room. */
void past_add(const struct past_sample *sample);

/* Appends the samples, oldest first. */
void past_copy(struct buffer *copy);
