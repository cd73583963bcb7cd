/* Which counters a recording samples, and when. For one host's thread. */
#pragma once

#include "client/feed/types/observer.h"
#include "client/record/options.h"

/* All zeros has sampled nothing. */
struct counter_plan {
    pmid_list counters;
    pmid_list summaries; /* the agent's own, which are many and change slowly */
    int64_t summaries_due;
};

/* As feed_observer.choose. */
int64_t counter_plan_choose(struct counter_plan *plan, const struct record_options *options,
                            struct sample_occasion occasion, pmid_list *pmids);
void counter_plan_free(struct counter_plan *plan);

/* Adds the metrics at or under `branch` that the current context has, less the agent's events. */
void counters_look_up(const char *branch, pmid_list *pmids);
