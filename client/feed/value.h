/* A counter's value in a few characters, in the units of its series: "37%", "1.2MB/s". */
#pragma once

#include "client/feed/types/item.h"
#include "metrics/util/format.h"

struct short_text format_value(const struct series *series, double value);
