#include "client/dashboard/input/keys.h"

#include "client/dashboard/input/commands.h"
#include "client/dashboard/input/event_actions.h"
#include "client/dashboard/input/line_actions.h"
#include "client/dashboard/input/mouse_actions.h"
#include "client/dashboard/input/screen_actions.h"
#include "client/dashboard/input/time_actions.h"
#include "client/dashboard/pane/panes.h"
#include "client/dashboard/pane/picker.h"
#include "client/dashboard/state/navigate.h"
#include "client/dashboard/state/update.h"

#define NO_HINT NULL, NULL

const struct key_binding key_bindings[] = {
    {{'?'}, OVERLAY_HELP, act_overlay, "show this help", "?", "Help"},
    {{'w', '+', '='}, 1, navigate_zoom, "zoom in about the cursor", "w/s", "Zoom"},
    {{'s', '-'}, -1, navigate_zoom, "zoom out", NO_HINT},
    {{'a'}, -1, act_pan, "pan left", "a/d", "Pan"},
    {{'d'}, 1, act_pan, "pan right", NO_HINT},
    {{'h', INPUT_LEFT}, -1, act_cursor, "move the cursor left", NO_HINT},
    {{'l', INPUT_RIGHT}, 1, act_cursor, "move the cursor right", NO_HINT},
    {{'H'}, -10, act_cursor, "move it ten columns left", NO_HINT},
    {{'L'}, 10, act_cursor, "move it ten columns right", NO_HINT},
    {{'k', INPUT_UP}, -1, act_line, "go up a line", NO_HINT},
    {{'j', INPUT_DOWN}, 1, act_line, "go down a line", NO_HINT},
    {{INPUT_PAGE_UP}, -1, act_page, "go up a page", NO_HINT},
    {{INPUT_PAGE_DOWN}, 1, act_page, "go down a page", NO_HINT},
    {{','}, -1, act_step, "select the previous span or point on the line", NO_HINT},
    {{'.'}, 1, act_step, "select the next", ",/.", "Span"},
    {{'['}, 0, act_parent, "select the parent, on any host", NO_HINT},
    {{']'}, 0, act_child, "select a child, on any host", NO_HINT},
    {{'%'}, 0, act_other_end, "go to the other end of a message or a wait", NO_HINT},
    {{'C'}, 0, act_critical, "mark the critical path and list its causes, or stop", "C", "Causes"},
    {{'f'}, 0, act_fit, "fit the marked range or the selected span", "f", "Fit"},
    {{'0'}, 0, act_fit_all, "fit everything", NO_HINT},
    {{'m'}, 0, act_mark, "set mark A, then mark B", NO_HINT},
    {{INPUT_ESCAPE}, 0, act_clear, "clear the marks, else the selection, else the search", NO_HINT},
    {{'/'}, PROMPT_SEARCH, act_prompt, "search names and fields", "/", "Search"},
    {{'n'}, 1, act_match, "go to the next match", NO_HINT},
    {{'N'}, -1, act_match, "go to the previous match", NO_HINT},
    {{'e'}, 1, act_failure, "go to the next failure or loss", NO_HINT},
    {{'E'}, -1, act_failure, "go to the previous failure or loss", NO_HINT},
    {{'\\'}, PROMPT_FILTER, act_prompt, "filter the view", "\\", "Filter"},
    {{'F'}, PROMPT_SERVER, act_prompt, "filter at the server", NO_HINT},
    {{'x'}, 0, act_hide, "hide or show the selected name", NO_HINT},
    {{'X'}, 0, act_show_all, "show all names", NO_HINT},
    {{' '}, 0, act_play, "pause or go live; replay an archive", "Space", "Play"},
    {{'<'}, -1, act_speed, "replay more slowly", NO_HINT},
    {{'>'}, 1, act_speed, "replay faster", NO_HINT},
    {{'g', INPUT_HOME}, 0, act_oldest, "go to the oldest data", NO_HINT},
    {{'G', INPUT_END}, 0, act_newest, "go live, or to the end of an archive", NO_HINT},
    {{'r'}, 0, act_raw, "switch between corrected and raw time", NO_HINT},
    {{INPUT_ENTER}, 0, act_open, "open a span, fold a group, resize a chart", NO_HINT},
    {{'z'}, 0, act_fold, "fold or unfold the lane or host", NO_HINT},
    {{'Z'}, 0, act_fold_hosts, "fold or unfold every host", NO_HINT},
    {{'p'}, 0, act_pin, "pin the lane or chart to the top", NO_HINT},
    {{'o'}, 0, act_order, "sort lanes by start, name, busy time or count", NO_HINT},
    {{'b'}, PROMPT_GROUP, act_prompt, "group lanes by fields", NO_HINT},
    {{'B'}, PROMPT_COLOUR, act_prompt, "colour events by a field", NO_HINT},
    {{'t'}, 0, act_flow, "switch to the control flow of threads, or back", NO_HINT},
    {{'c'}, 0, act_charts, "show all charts, the first only, or none", NO_HINT},
    {{'M'}, OVERLAY_METRICS, act_overlay, "pick the metrics to chart", NO_HINT},
    {{'R'}, OVERLAY_RUNS, act_overlay, "pick a run", NO_HINT},
    {{INPUT_TAB}, 1, act_pane, "show the next pane", "Tab", "Pane"},
    {{INPUT_BACK_TAB}, -1, act_pane, "show the previous pane", NO_HINT},
    {{'K'}, -1, pane_move, "go up in the pane", NO_HINT},
    {{'J'}, 1, pane_move, "go down in the pane", NO_HINT},
    {{'v'}, 0, act_pane_size, "make the pane large, hidden or small", NO_HINT},
    {{':'}, PROMPT_COMMAND, act_prompt, "type a command", ":", "Cmd"},
    {{'q'}, 0, act_back, "go back, or quit", "q", "Quit"},
    {{0}, 0, NULL, NULL, NO_HINT},
};

static struct short_text format_key(int key)
{
    static const struct {
        int key;
        const char *name;
    } names[] = {
        {' ', "Space"},          {INPUT_TAB, "Tab"},        {INPUT_BACK_TAB, "Shift-Tab"},
        {INPUT_ENTER, "Enter"},  {INPUT_ESCAPE, "Esc"},     {INPUT_UP, "Up"},
        {INPUT_DOWN, "Down"},    {INPUT_LEFT, "Left"},      {INPUT_RIGHT, "Right"},
        {INPUT_PAGE_UP, "PgUp"}, {INPUT_PAGE_DOWN, "PgDn"}, {INPUT_HOME, "Home"},
        {INPUT_END, "End"},
    };

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i].key == key)
            return format_short("%s", names[i].name);
    return format_short("%c", key);
}

struct short_text format_keys(const struct key_binding *binding)
{
    struct short_text words = format_key(binding->keys[0]);

    for (int i = 1; i < KEYS_MAX && binding->keys[i]; i++)
        words = format_short("%s %s", words.text, format_key(binding->keys[i]).text);
    return words;
}

static int lines_to_move(const struct view_state *view, int key)
{
    int page = view->geometry.height - 3;

    if (view->overlay == OVERLAY_HELP && (key == 'j' || key == 'k' || key == ' '))
        return key == ' ' ? page : key == 'j' ? 1 : -1;
    if (key == INPUT_UP || key == INPUT_WHEEL_UP)
        return -1;
    if (key == INPUT_DOWN || key == INPUT_WHEEL_DOWN)
        return 1;
    return key == INPUT_PAGE_UP ? -page : key == INPUT_PAGE_DOWN ? page : 0;
}

static void overlay_handle(struct view_state *view, const struct user_input *input)
{
    int lines = lines_to_move(view, input->key);

    if (lines)
        view->overlay_row = max_i64(0, view->overlay_row + lines);
    else if (view->overlay != OVERLAY_HELP)
        picker_handle(view, input);
    else if (input->key != INPUT_RELEASE)
        view->overlay = OVERLAY_NONE;
}

static void type_into_prompt(struct view_state *view, int key)
{
    struct prompt *prompt = &view->prompt;
    struct error error;

    if (prompt_key(prompt, key) != PROMPT_ENTERED)
        return;

    const char *text = buffer_string(&prompt->text);
    if (prompt->command ? view_command_run(view, prompt->command, text, &error)
                        : view_command_run_line(view, text, &error))
        prompt->is_open = false;
    else
        prompt_refuse(prompt, &error);
}

static void run_binding(struct view_state *view, int key)
{
    for (const struct key_binding *binding = key_bindings; binding->run; binding++) {
        for (int i = 0; i < KEYS_MAX; i++) {
            if (binding->keys[i] == key) {
                binding->run(view, binding->argument);
                return;
            }
        }
    }
}

void keys_handle(struct view_state *view, const struct user_input *input)
{
    view->seek.stage = SEEK_NONE;
    if (input->key != INPUT_RELEASE)
        view->message.message[0] = '\0';
    if (view->overlay != OVERLAY_NONE)
        overlay_handle(view, input);
    else if (view->prompt.is_open)
        type_into_prompt(view, input->key);
    else if (input->key >= INPUT_PRESS)
        act_mouse(view, input);
    else
        run_binding(view, input->key);
    view_refresh(view);
}
