/* Lines of key=value pairs, with values in double quotes where they hold blanks. */
#pragma once

#include "metrics/event/fields.h"

/*
 * Sets the empty `fields`; of a repeated key it keeps the first. With `flags`, a word without a
 * value is true. If `line` is anything else the result is false, and `fields` is empty.
 */
bool logfmt_to_fields(struct text line, bool flags, struct buffer *fields, struct buffer *scratch);
