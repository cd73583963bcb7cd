/*
 * The way to the ring for a shell that cannot map it: zsh, and bash without the builtin.
 *
 * The shell appends a line for each command to a file in a private directory, which never blocks
 * and needs no open descriptor. A detached process reads the lines, gives their space back, and
 * writes the spans (replay.h). It serves the script's subshells and child scripts too, and when
 * the last has gone it removes the directory and exits.
 */
#pragma once

#include <stdbool.h>

/* Prints "TRACEPARENT DIRECTORY": the trace to use, with a random span id to make ids from. */
bool relay_start(void);

/* Waits, for a bounded time, until all that has been written is in the ring. */
void relay_finish(const char *path);
