/* The keys that go from event to event, and those that mark or hide some. */
#pragma once

#include "client/dashboard/state/view.h"

view_action act_step, act_parent, act_child, act_other_end, act_critical, act_match, act_failure,
    act_hide, act_show_all;
