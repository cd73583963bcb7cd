/*
 * Memory that overflows into a temporary file, so that one analysis serves traces of every size.
 *
 * While a thread allows it, what it takes from must_calloc() and must_realloc() may lie in that
 * file. Any thread may resize or free() such a block at any time, because client.mk has the linker
 * send those calls here. A library may not, and a forked child cannot see it.
 *
 * The file is quick if it is used roughly in order. If it cannot grow, the process ends and says
 * so.
 */
#pragma once

#include "metrics/util/base.h"

/* The resident memory for the process to keep within. Until this is called, nothing spills. */
void spill_set_limit(size_t bytes);

/* Returns the setting to restore. */
bool spill_allow(bool is_allowed);

static inline void spill_restore(const bool *was_allowed)
{
    spill_allow(*was_allowed);
}

/* Allows it until the end of the enclosing block. */
#define MAY_SPILL() \
    __attribute__((cleanup(spill_restore), unused)) const bool spilled_before = spill_allow(true)

/* The bytes that are in the file now. */
size_t spill_file_bytes(void);
