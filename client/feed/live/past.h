/* The counters that an agent has sampled before we came. */
#pragma once

#include "client/feed/counters/sampler.h"

/* Gives the sampler those from before `now`, if the current context's agent has any. */
void past_replay(struct sampler *sampler, int domain, struct stamp now);
