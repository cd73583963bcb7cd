/*
 * Works out spans from the notes of a shell's DEBUG hook. A note says only that a command is about
 * to start, so the one before it is taken to have ended then. For one thread.
 */
#pragma once

#include "shell/helper/note.h"

void replay_note(const struct spool_note *note);

/* Finds the processes that have gone. Their spans end at the next replay_settle(). */
void replay_find_gone(void);

/* Writes what can wait no longer, and says whether any process is still being followed. */
bool replay_settle(void);
