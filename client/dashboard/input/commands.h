/* The commands that are typed after a colon. A saved view is a list of them. */
#pragma once

#include "client/dashboard/state/view.h"
#include "metrics/config/config.h"

enum command_kind {
    COMMAND_ACTION,
    COMMAND_SETTING,  /* may be in a saved view, and works before the view has a model */
    COMMAND_POSITION, /* may be in a saved view, and needs the model */
};

struct view_command {
    const char *name, *usage, *help;
    enum command_kind kind;
    bool (*run)(struct view_state *view, const char *argument, struct error *error);
};

/* The last has no name. */
extern const struct view_command view_commands[];

bool view_command_run(struct view_state *view, const char *name, const char *argument,
                      struct error *error);
/* "NAME ARGUMENT", where NAME may be any start of a name that is unambiguous. */
bool view_command_run_line(struct view_state *view, const char *line, struct error *error);

/*
 * Applies the settings of a saved view, or none if the file has any fault. Those that it does not
 * mention go back to their defaults, except the charts and the server's filter. The caller frees
 * the result, after passing it to view_load_position() once the view has a model and a size.
 */
struct config *view_load_settings(struct view_state *view, const char *path, struct error *error);
bool view_load_position(struct view_state *view, const struct config *saved, struct error *error);
