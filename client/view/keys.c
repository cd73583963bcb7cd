#include "client/view/keys.h"

#include "client/view/actions.h"
#include "client/view/commands.h"
#include "client/view/overlay.h"

#define NO_HINT NULL, NULL

const struct binding bindings[] = {
    {{'?'}, act_overlay, OVERLAY_HELP, "show this help", "?", "Help"},
    {{'w', '+', '='}, act_zoom, 1, "zoom in about the cursor", "w/s", "Zoom"},
    {{'s', '-'}, act_zoom, -1, "zoom out", NO_HINT},
    {{'a'}, act_pan, -1, "pan left", "a/d", "Pan"},
    {{'d'}, act_pan, 1, "pan right", NO_HINT},
    {{'h', INPUT_LEFT}, act_cursor, -1, "move the cursor left", NO_HINT},
    {{'l', INPUT_RIGHT}, act_cursor, 1, "move the cursor right", NO_HINT},
    {{'H'}, act_cursor, -10, "move it ten columns left", NO_HINT},
    {{'L'}, act_cursor, 10, "move it ten columns right", NO_HINT},
    {{'k', INPUT_UP}, act_line, -1, "go up a line", NO_HINT},
    {{'j', INPUT_DOWN}, act_line, 1, "go down a line", NO_HINT},
    {{INPUT_PAGE_UP}, act_page, -1, "go up a page", NO_HINT},
    {{INPUT_PAGE_DOWN}, act_page, 1, "go down a page", NO_HINT},
    {{','}, act_step, -1, "select the previous span or point on the line", NO_HINT},
    {{'.'}, act_step, 1, "select the next", ",/.", "Span"},
    {{'['}, act_parent, 0, "select the parent, on any host", NO_HINT},
    {{']'}, act_child, 0, "select a child, on any host", NO_HINT},
    {{'%'}, act_other_end, 0, "go from a send to its receive, or back", NO_HINT},
    {{'C'}, act_critical, 0, "mark the critical path, or stop", NO_HINT},
    {{'f'}, act_fit, 0, "fit the marked range or the selected span", "f", "Fit"},
    {{'0'}, act_fit_all, 0, "fit everything", NO_HINT},
    {{'m'}, act_mark, 0, "set mark A, then mark B", "m", "Mark"},
    {{INPUT_ESCAPE}, act_clear, 0, "clear the marks, else the selection, else the search", NO_HINT},
    {{'/'}, act_prompt, PROMPT_SEARCH, "search names and fields", "/", "Search"},
    {{'n'}, act_match, 1, "go to the next match", NO_HINT},
    {{'N'}, act_match, -1, "go to the previous match", NO_HINT},
    {{'e'}, act_failure, 1, "go to the next failure or loss", NO_HINT},
    {{'E'}, act_failure, -1, "go to the previous failure or loss", NO_HINT},
    {{'\\'}, act_prompt, PROMPT_FILTER, "filter the view", "\\", "Filter"},
    {{'F'}, act_prompt, PROMPT_SERVER, "filter at the server", NO_HINT},
    {{'x'}, act_hide, 0, "hide or show the selected name", NO_HINT},
    {{'X'}, act_show_all, 0, "show all names", NO_HINT},
    {{' '}, act_play, 0, "pause or go live; replay an archive", "Space", "Play"},
    {{'<'}, act_speed, -1, "replay more slowly", NO_HINT},
    {{'>'}, act_speed, 1, "replay faster", NO_HINT},
    {{'g', INPUT_HOME}, act_oldest, 0, "go to the oldest data", NO_HINT},
    {{'G', INPUT_END}, act_newest, 0, "go live, or to the end of an archive", NO_HINT},
    {{'r'}, act_raw, 0, "switch between corrected and raw time", NO_HINT},
    {{INPUT_ENTER}, act_open, 0, "open a span, fold a group, resize a chart", NO_HINT},
    {{'z'}, act_fold, 0, "fold or unfold the lane or host", NO_HINT},
    {{'Z'}, act_fold_hosts, 0, "fold or unfold every host", NO_HINT},
    {{'p'}, act_pin, 0, "pin the lane or chart to the top", NO_HINT},
    {{'o'}, act_order, 0, "sort lanes by start, name, busy time or count", NO_HINT},
    {{'b'}, act_prompt, PROMPT_GROUP, "group lanes by a field", NO_HINT},
    {{'t'}, act_flow, 0, "switch to the control flow of threads, or back", NO_HINT},
    {{'c'}, act_charts, 0, "show all charts, the first only, or none", NO_HINT},
    {{'M'}, act_overlay, OVERLAY_PICKER, "pick the metrics to chart", NO_HINT},
    {{INPUT_TAB}, act_pane, 1, "show the next pane", "Tab", "Pane"},
    {{INPUT_BACK_TAB}, act_pane, -1, "show the previous pane", NO_HINT},
    {{'K'}, act_pane_line, -1, "go up in the pane", NO_HINT},
    {{'J'}, act_pane_line, 1, "go down in the pane", NO_HINT},
    {{'v'}, act_pane_size, 0, "make the pane large, hidden or small", NO_HINT},
    {{':'}, act_prompt, PROMPT_COMMAND, "type a command", ":", "Cmd"},
    {{'q'}, act_back, 0, "go back, or quit", "q", "Quit"},
    {{0}, NULL, 0, NULL, NO_HINT},
};

static struct words say_key(int key)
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
            return say("%s", names[i].name);
    return say("%c", key);
}

struct words say_keys(const struct binding *binding)
{
    struct words words = say_key(binding->keys[0]);

    for (int i = 1; i < KEYS_MAX && binding->keys[i]; i++)
        words = say("%s %s", words.text, say_key(binding->keys[i]).text);
    return words;
}

static void type_into_prompt(struct view *view, int key)
{
    struct prompt *prompt = &view->prompt;
    struct error error;

    if (prompt_key(prompt, key) != PROMPT_ENTERED)
        return;

    const char *text = buffer_string(&prompt->text);
    if (prompt->command ? command_run(view, prompt->command, text, &error)
                        : command_run_line(view, text, &error))
        prompt->is_open = false;
    else
        prompt_refuse(prompt, &error);
}

static void run_binding(struct view *view, int key)
{
    for (const struct binding *binding = bindings; binding->run; binding++) {
        for (int i = 0; i < KEYS_MAX; i++) {
            if (binding->keys[i] == key) {
                binding->run(view, binding->argument);
                return;
            }
        }
    }
}

void keys_handle(struct view *view, const struct input *input)
{
    view->is_searching = false;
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
