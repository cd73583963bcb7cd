/* A key or a click, with nothing of curses in it. */
#pragma once

/* Other keys are their Unicode characters, with Ctrl-A as 1 and so on. */
enum input_key {
    INPUT_TAB = '\t',
    INPUT_ENTER = '\n',
    INPUT_ESCAPE = 0x1b,
    INPUT_UP = 0x110000,
    INPUT_DOWN,
    INPUT_LEFT,
    INPUT_RIGHT,
    INPUT_PAGE_UP,
    INPUT_PAGE_DOWN,
    INPUT_HOME,
    INPUT_END,
    INPUT_BACKSPACE,
    INPUT_DELETE,
    INPUT_BACK_TAB,
    INPUT_PRESS,
    INPUT_RELEASE,
    INPUT_WHEEL_UP,
    INPUT_WHEEL_DOWN,
};

#define INPUT_CONTROL(letter) ((letter)&0x1f)

struct user_input {
    int key;
    int y, x; /* of the mouse */
};
