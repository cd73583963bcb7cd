#include "client/dashboard/input/screen_actions.h"

#include "client/dashboard/pane/panes.h"

void act_pane(struct view_state *view, int direction)
{
    bool is_hidden = view->geometry.pane_height == 0;

    view->pane_is_in_use = true;
    pane_show(view, (view->pane + PANE_COUNT + (is_hidden ? 0 : direction)) % PANE_COUNT);
    view->pane_has_focus = view->pane == PANE_LEGEND || view->pane == PANE_CAUSES;
}

void act_pane_size(struct view_state *view, int unused)
{
    (void)unused;
    view->pane_size = (view->pane_size + 1) % PANE_SIZE_COUNT;
}

void act_prompt(struct view_state *view, int kind)
{
    const struct {
        const char *label, *command, *text;
    } prompts[] = {
        [PROMPT_SEARCH] = {"/", "find", ""},
        [PROMPT_FILTER] = {"filter: ", "filter", view->filter_text},
        [PROMPT_SERVER] = {"server filter: ", "server", view->server_filter},
        [PROMPT_GROUP] = {"group by: ", "group", view->group},
        [PROMPT_COLOUR] = {"colour by: ", "colour", view->palette.field ?: ""},
        [PROMPT_COMMAND] = {":", NULL, ""},
    };

    prompt_open(&view->prompt, prompts[kind].label, prompts[kind].command, prompts[kind].text);
}

void act_overlay(struct view_state *view, int overlay)
{
    view->overlay = overlay;
    view->overlay_row = 0;
    if (overlay == OVERLAY_METRICS) {
        view->wants |= WANTS_METRIC_LIST;
        prompt_open(&view->prompt, "metric: ", NULL, "");
    } else if (overlay == OVERLAY_RUNS) {
        view->wants |= WANTS_RUN_LIST;
        view->runs.is_listed = false;
        prompt_open(&view->prompt, "run: ", NULL, "");
    }
}

void act_back(struct view_state *view, int unused)
{
    (void)unused;
    if (view->pane_size == PANE_LARGE)
        view->pane_size = PANE_NORMAL;
    else
        view->wants |= WANTS_QUIT;
}
