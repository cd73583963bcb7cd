/* Keys and clicks from curses, for terminal.c, which has started it. */
#pragma once

#include "client/dashboard/terminal/user_input.h"

#include <stdbool.h>

void keyboard_start(void);
/* Never waits. False if nothing has come. */
bool keyboard_read(struct user_input *input);
