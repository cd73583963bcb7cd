/* What keys do: keys.c says which is which, and act_*.c how. A direction is -1 or 1. */
#pragma once

#include "client/dashboard/input/input.h"
#include "client/dashboard/state/view.h"

enum prompt_kind {
    PROMPT_SEARCH,
    PROMPT_FILTER,
    PROMPT_SERVER,
    PROMPT_GROUP,
    PROMPT_COMMAND,
};

typedef void action(struct view *view, int argument);

/* In time. */
action act_zoom, act_pan, act_cursor, act_fit, act_fit_all, act_mark, act_clear, act_play,
    act_speed, act_oldest, act_newest, act_raw;
/* Among events. */
action act_step, act_parent, act_child, act_other_end, act_critical, act_match, act_failure,
    act_hide, act_show_all;
/* Among lines. */
action act_line, act_page, act_open, act_fold, act_fold_hosts, act_pin, act_order, act_flow,
    act_charts;
/* The rest of the screen. */
action act_pane, act_pane_line, act_pane_size, act_prompt, act_overlay, act_back;

void act_mouse(struct view *view, const struct input *input);
