/* What the expression of a derived metric says about resets. libpcp computes it, and takes the
 * difference of a counter across a reset as readily as any other. Any thread. */
#pragma once

#include "metrics/util/text.h"

/* The expression of one that PCP's own configuration defines, for the caller to free; or NULL. */
char *expression_of_predefined(const char *name);

/* Takes the next name, of a metric or a function, off the front of `rest`. */
bool expression_next_name(const char **rest, struct text *name);
/* Whether it compares values with those before them. */
bool expression_has_difference(const char *expression);
/* Whether a result may depend on instances other than its own. */
bool expression_has_aggregate(const char *expression);
