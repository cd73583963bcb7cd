/* The counting that panes and searches need, done in short steps between keys. */
#pragma once

#include "client/dashboard/state/view.h"

/* Does one step. Returns whether there was anything to do. */
bool view_advance(struct view_state *view);
