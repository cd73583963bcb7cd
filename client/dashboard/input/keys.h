/* The one table of keys, from which come the key map, the help, the hints and the manual's list. */
#pragma once

#include "client/dashboard/terminal/user_input.h"
#include "client/dashboard/state/view.h"
#include "metrics/util/format.h"

enum {
    KEYS_MAX = 3
};

struct key_binding {
    int keys[KEYS_MAX]; /* the unused are 0 */
    int argument;
    view_action *run;
    const char *help;
    const char *hint_keys, *hint; /* for the last line of the screen; mostly NULL */
};

/* The last has no `run`. */
extern const struct key_binding key_bindings[];

/* "w + =", "Space". */
struct short_text format_keys(const struct key_binding *binding);

/* Acts on a key or a click. The view must be fresh from view_update(), and is left so. */
void keys_handle(struct view_state *view, const struct user_input *input);
