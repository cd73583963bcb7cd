/* Formats the arguments that a printf-style marker copied. Free of I/O. */
#pragma once

#include "metrics/text.h"
#include "pmda/libweave/weave_field.h"

/* Any format and arguments are safe: what does not fit together is left as it is written. */
void message_format(struct buffer *message, struct text format, const struct weave_field *arguments,
                    size_t count);
