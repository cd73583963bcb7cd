/*
 * Turns the values of the metrics that were asked for into samples: counters become rates, and
 * units plain ones. For one host's thread, with that host's context current.
 */
#pragma once

#include "client/archive/instances.h"
#include "client/feed/hub/output.h"

struct sampler;

struct sampler *counter_sampler_new(struct host_output *output);
void counter_sampler_free(struct sampler *sampler);

/* Looks up the metrics of the output's request in a context that is new. One that is not there gets
 * a notice of the kind `lack`. `names` are an archive's, and last as long as the context; or NULL.
 */
void sampler_bind(struct sampler *sampler, const struct instance_names *names,
                  enum notice_kind lack);
void sampler_unbind(struct sampler *sampler);

/* What to fetch, each once. Derived metrics are computed by pmFetch(), and no archive has them. */
const pmID *sampler_metrics(const struct sampler *sampler, size_t *count);
bool sampler_has_derived(const struct sampler *sampler);
/* Whether it is derived, or a counter from which one is. */
bool sampler_needs_for_derived(const struct sampler *sampler, pmID pmid);

/* In the order of sampler_metrics(). Values of other metrics are passed over. */
void sampler_take(struct sampler *sampler, const pmValueSet *values, struct stamp now);
/* The same for an archive's two passes, in which the values' record has the time `logged`. */
void sampler_take_logged(struct sampler *sampler, const pmValueSet *values, int64_t logged,
                         struct stamp now);
void sampler_take_derived(struct sampler *sampler, const pmValueSet *values, int64_t logged,
                          struct stamp now);
/* No rate is to span the time from the last values to the next. */
void sampler_break(struct sampler *sampler);
