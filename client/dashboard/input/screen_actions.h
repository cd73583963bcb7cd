/* The keys for the panes, the prompt and the overlays. */
#pragma once

#include "client/dashboard/state/view.h"

/* The argument of act_prompt(). */
enum prompt_kind {
    PROMPT_SEARCH,
    PROMPT_FILTER,
    PROMPT_SERVER,
    PROMPT_GROUP,
    PROMPT_COLOUR,
    PROMPT_COMMAND,
};

view_action act_pane, act_pane_size, act_prompt, act_overlay, act_back;
