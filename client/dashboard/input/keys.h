/* The one table of keys, from which come the key map, the help, the hints and the manual's list. */
#pragma once

#include "client/dashboard/input/input.h"
#include "client/dashboard/state/view.h"
#include "metrics/util/format.h"

enum {
    KEYS_MAX = 3
};

struct binding {
    int keys[KEYS_MAX]; /* the unused are 0 */
    int argument;
    void (*run)(struct view *view, int argument);
    const char *help;
    const char *hint_keys, *hint; /* for the last line of the screen; mostly NULL */
};

/* Up to one with no `run`. */
extern const struct binding bindings[];

/* "w + =", "Space". */
struct short_text format_keys(const struct binding *binding);

/* Acts on a key or a click. The view must be fresh from view_update(), and is left so. */
void keys_handle(struct view *view, const struct input *input);
