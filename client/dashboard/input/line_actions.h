/* The keys that move among the timeline's lines, and fold, pin and order them. */
#pragma once

#include "client/dashboard/state/view.h"

view_action act_line, act_page, act_fold, act_open, act_fold_hosts, act_pin, act_order, act_flow,
    act_charts;
