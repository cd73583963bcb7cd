/* The agent's privileges, of which only reaching tracefs ever needs more than access to files. */
#pragma once

#include "metrics/util/text.h"

/* Reaches tracefs, and gives up for good every capability but those for files and low ports. Call
 * it before any other thread starts. */
void privilege_reduce(void);

/* Where tracefs is, or NULL with `error`. Where it is not mounted, the agent has a mount that no
 * other process sees. Any thread. */
const char *privilege_tracefs(struct error *error);
