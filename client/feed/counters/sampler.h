/*
 * Turns the values of the metrics that were asked for into samples: counters become rates, and
 * units plain ones. For one host's thread, with that host's context current.
 */
#pragma once

#include "client/feed/hub/output.h"

struct sampler;

struct sampler *counter_sampler_new(struct host_output *output);
void counter_sampler_free(struct sampler *sampler);

/* Looks up the metrics of the output's request in a context that is new. One that is not there gets
 * a notice of the kind `lack`. */
void sampler_bind(struct sampler *sampler, enum notice_kind lack);
void sampler_unbind(struct sampler *sampler);

/* What to fetch, each once. Derived metrics are computed by pmFetch(), and no archive has them. */
const pmID *sampler_metrics(const struct sampler *sampler, size_t *count);
bool sampler_has_derived(const struct sampler *sampler);

/* Values of other metrics are passed over. */
void sampler_take(struct sampler *sampler, const pmValueSet *values, struct stamp now);
/* No rate is to span the time from the last values to the next. */
void sampler_break(struct sampler *sampler);
