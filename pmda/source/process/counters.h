/* weave.process.*: the counters of the processes that have lasted and are not idle. */
#pragma once

#include "pmda/source/process/sampler.h"

/* `*instance` is NULL while the process has none. Call it after each look. */
void counters_post(char **instance, uint32_t uid, int32_t pid,
                   const struct process_sampler *sampler);
void counters_remove(char **instance);
