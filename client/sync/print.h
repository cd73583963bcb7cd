/* The rows as text for people, and as JSON, one object a line. */
#pragma once

#include "client/sync/rows.h"
#include "metrics/util/text.h"

void sync_rows_format_text(const struct sync_rows *result, struct buffer *out);
void sync_rows_format_json(const struct sync_rows *result, struct buffer *out);
