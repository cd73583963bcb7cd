/*
 * This process's list of markers in the ring, where the agent reads their names and sets their
 * modes. Call these under process_lock().
 */
#pragma once

#include "pmda/libweave/process.h"

/* Gives up the table, if this process has one. */
void table_close(void);

/* The marker's entry, added with the mode that `rules` give it if it is new. It stays readable
 * for ever. NULL if there is no room. */
struct ring_marker *marker_table_find(const char *name, const char *rules);
