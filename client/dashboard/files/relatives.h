/* Reads files for the relatives of the selection that are folded, or outside the window. */
#pragma once

#include "client/dashboard/files/pass.h"
#include "client/dashboard/state/view.h"

enum relatives_goal {
    GOAL_NONE,
    GOAL_KIN,      /* its ancestors and its message's other end, if they are near */
    GOAL_CHILDREN, /* within its time */
    GOAL_SOUGHT,   /* any relative, for SEEK_WIDENING */
};

/* All zeros is idle. */
struct relatives {
    enum relatives_goal goal;
    uint64_t selection_serial, seek_serial;
    int64_t reach;           /* on either side of the selection */
    struct time_range range; /* that is being read */

    uint64_t ancestor, parent; /* ids: of the next that is missing, and of its children's parent */
    struct buffer message, scratch;
    size_t holder_host;
    int32_t holder_pid;
    struct time_range wait;

    struct store *found;
    size_t ancestors, children, ends, holders;
};

/* `is_indexed` is as for finder_advance(). */
enum work relatives_advance(struct relatives *relatives, struct pass *pass, struct view_state *view,
                            bool is_indexed);
void relatives_clear(struct relatives *relatives);
