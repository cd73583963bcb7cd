/* The USDT probes in a file of this machine. */
#pragma once

#include "metrics/util/text.h"

/* Whether `pattern` is usdt:FILE or usdt:FILE:PROVIDER:NAME. */
bool probe_list_takes(const char *pattern);

/* Adds a line for each probe that matches, as a table's row or in JSON. */
bool probe_list_format(const char *pattern, bool json, struct buffer *out, struct error *error);
