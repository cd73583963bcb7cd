/*
 * With keyboard.h, all that uses curses. While it is open it owns the terminal and the signals that
 * concern it, and restores the terminal however the process ends or stops. What is written to
 * stderr meanwhile is shown afterwards. In the background it does nothing. Main thread only.
 */
#pragma once

#include "client/dashboard/terminal/grid.h"
#include "client/dashboard/terminal/user_input.h"

bool terminal_open(struct error *error);
/* Puts the signal handlers back too. Returns the signal that asked to end, or 0. */
int terminal_close(void);

/* Whether it has the colours for STYLE_FILLED. */
bool terminal_has_fills(void);
void terminal_size(int *width, int *height);
void terminal_show(const struct grid *grid);

enum terminal_event {
    TERMINAL_QUIET,
    TERMINAL_INPUT,
    TERMINAL_REDRAW, /* resized, or back from a stop */
    TERMINAL_END,    /* lost, or a signal asks to end */
};

/* Never waits. Sets `input` for TERMINAL_INPUT. */
enum terminal_event terminal_read(struct user_input *input);
/* Until terminal_read() may have something, `descriptor` (unless -1) is readable, or `timeout` ns
 * have passed. */
void terminal_wait(int descriptor, int64_t timeout);
