#define NCURSES_WIDECHAR 1

#include "client/view/keyboard.h"

#include "metrics/base.h"

#include <curses.h>
#include <stdlib.h>

enum {
    ESCAPE_DELAY_MS = 25
};

void keyboard_start(void)
{
    keypad(stdscr, TRUE);
    nodelay(stdscr, TRUE);
    typeahead(-1);
    if (!getenv("ESCDELAY"))
        set_escdelay(ESCAPE_DELAY_MS);
    mousemask(BUTTON1_PRESSED | BUTTON1_RELEASED | BUTTON4_PRESSED | BUTTON5_PRESSED, NULL);
    mouseinterval(0);
}

static bool read_mouse(struct input *input)
{
    MEVENT event;

    if (getmouse(&event) != OK)
        return false;
    *input = (struct input){0, event.y, event.x};
    if (event.bstate & BUTTON4_PRESSED)
        input->key = INPUT_WHEEL_UP;
    else if (event.bstate & BUTTON5_PRESSED)
        input->key = INPUT_WHEEL_DOWN;
    else if (event.bstate & BUTTON1_PRESSED)
        input->key = INPUT_PRESS;
    else if (event.bstate & BUTTON1_RELEASED)
        input->key = INPUT_RELEASE;
    return input->key != 0;
}

static int function_key(wint_t code)
{
    static const int keys[][2] = {
        {KEY_UP, INPUT_UP},
        {KEY_DOWN, INPUT_DOWN},
        {KEY_LEFT, INPUT_LEFT},
        {KEY_RIGHT, INPUT_RIGHT},
        {KEY_PPAGE, INPUT_PAGE_UP},
        {KEY_NPAGE, INPUT_PAGE_DOWN},
        {KEY_HOME, INPUT_HOME},
        {KEY_END, INPUT_END},
        {KEY_DC, INPUT_DELETE},
        {KEY_BACKSPACE, INPUT_BACKSPACE},
        {KEY_BTAB, INPUT_BACK_TAB},
        {KEY_ENTER, INPUT_ENTER},
        {KEY_F(1), '?'},
    };

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if ((wint_t)keys[i][0] == code)
            return keys[i][1];
    return 0;
}

/* A key that terminfo does not know, such as Ctrl-Right on many terminals, must not act as Esc,
 * [ and so on. Call it after an escape. */
static bool skip_unknown_key(void)
{
    wint_t code;
    int kind = get_wch(&code);

    if (kind == OK && (code == '[' || code == 'O')) {
        while (get_wch(&code) == OK && code >= ' ' && code < '@')
            ;
        return true;
    }
    if (kind == OK)
        unget_wch(code);
    else if (kind == KEY_CODE_YES)
        ungetch(code);
    return false;
}

bool keyboard_read(struct input *input)
{
    wint_t code;
    int kind;

    while ((kind = get_wch(&code)) != ERR) {
        if (kind == KEY_CODE_YES && code == KEY_MOUSE) {
            if (read_mouse(input))
                return true;
            continue;
        }
        if (kind == OK && code == INPUT_ESCAPE && skip_unknown_key())
            continue;
        *input = (struct input){.key = kind == KEY_CODE_YES ? function_key(code) : (int)code};
        if (input->key == '\r')
            input->key = INPUT_ENTER;
        if (input->key == 0x7f || input->key == '\b')
            input->key = INPUT_BACKSPACE;
        if (input->key)
            return true;
    }
    return false;
}
