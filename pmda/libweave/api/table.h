/*
 * This process's list of markers in its ring, where the agent reads their names and sets their
 * modes. Call these under process_lock(), unless they say otherwise.
 */
#pragma once

#include "pmda/libweave/process.h"

/* Starts a list in the process's present ring. A child that shares its parent's ring uses the
 * parent's list, and adds nothing. */
void marker_table_open(void);

/* The marker's entry, added with the mode that the rules give it if it is new. It stays readable
 * for ever. NULL if there is no room. */
struct ring_marker *marker_table_find(const char *name);

/* Any thread, without the lock. */
void marker_table_count_hit(struct ring_marker *marker);
