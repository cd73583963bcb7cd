/* The keys that move the axis, the cursor and the marks. */
#pragma once

#include "client/dashboard/state/view.h"

view_action act_pan, act_cursor, act_fit, act_fit_all, act_mark, act_clear, act_play, act_speed,
    act_oldest, act_newest, act_raw;
