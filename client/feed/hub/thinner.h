/* Thins samples to the lowest and the highest of each series in each stretch of 2^shift ns. */
#pragma once

#include "client/feed/hub/chunk.h"
#include "metrics/util/array.h"

/* All zeros holds nothing. */
typedef ARRAY_OF(struct thinned_series) sample_thinner;

/* Adds to `chunk` what can no longer change. A sample's `interval` reaches to the one that was
 * given before it. */
void thinner_add(sample_thinner *thinner, unsigned shift, const struct sample *sample,
                 struct item_chunk *chunk);
/* Adds the rest, unless `chunk` is NULL, and frees the thinner. */
void thinner_finish(sample_thinner *thinner, struct item_chunk *chunk);
