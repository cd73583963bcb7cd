/* memmem() for short texts: the C library's spends most of its time preparing for long ones. */
#pragma once

#include "metrics/util/text.h"

/* Where `needle` first is in `haystack`, or NULL. It takes linear time. */
const char *text_search(struct text haystack, struct text needle);
