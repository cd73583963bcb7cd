/*
 * The words of the scripts that the noted shells read. A hook cannot tell a script's own command
 * from one that eval, a trap or a pipe has made of values, but such a command has words that no
 * script has. For one thread.
 */
#pragma once

#include "shell/helper/note.h"

/* Files written after `since` are not scripts' own. */
void sources_start(int64_t since);

/* Reads the note's file, unless that has been done. False if it is not a script's own. */
bool sources_add(const struct spool_note *note);

/* Whether the note's text is known to be a script's own. */
bool sources_hold(const struct spool_note *note);
