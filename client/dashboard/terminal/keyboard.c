#define NCURSES_WIDECHAR 1

#include "client/dashboard/terminal/keyboard.h"

#include "metrics/util/base.h"

#include <curses.h>
#include <stdlib.h>

enum {
    ESCAPE_DELAY_MS = 25,
    MOUSE_EVENTS_MAX = 16
};

/* One KEY_MOUSE stands for all the events that came together, and getmouse() gives the newest
 * first. So this is a stack. */
static struct {
    MEVENT events[MOUSE_EVENTS_MAX];
    size_t count;
} mouse;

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

static void collect_mouse_events(void)
{
    while (mouse.count < MOUSE_EVENTS_MAX && getmouse(&mouse.events[mouse.count]) == OK)
        mouse.count++;
}

static bool translate_mouse(MEVENT event, struct user_input *input)
{
    *input = (struct user_input){0, event.y, event.x};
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

static bool read_mouse(struct user_input *input)
{
    while (mouse.count > 0)
        if (translate_mouse(mouse.events[--mouse.count], input))
            return true;
    return false;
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

bool keyboard_read(struct user_input *input)
{
    wint_t code;
    int kind;

    while (!read_mouse(input)) {
        if ((kind = get_wch(&code)) == ERR)
            return false;
        if (kind == KEY_CODE_YES && code == KEY_MOUSE) {
            collect_mouse_events();
            continue;
        }
        if (kind == OK && code == INPUT_ESCAPE && skip_unknown_key())
            continue;
        *input = (struct user_input){.key = kind == KEY_CODE_YES ? function_key(code) : (int)code};
        if (input->key == '\r')
            input->key = INPUT_ENTER;
        if (input->key == 0x7f || input->key == '\b')
            input->key = INPUT_BACKSPACE;
        if (input->key)
            return true;
    }
    return true;
}
