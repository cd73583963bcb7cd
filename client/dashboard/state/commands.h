/* The commands that are typed after a colon. A saved view is a list of them. */
#pragma once

#include "client/dashboard/state/view.h"

enum command_kind {
    COMMAND_ACTION,
    COMMAND_SETTING,  /* may be in a saved view, and works before the view has a model */
    COMMAND_POSITION, /* may be in a saved view, and needs the model */
};

struct view_command {
    const char *name, *usage, *help;
    enum command_kind kind;
    bool (*run)(struct view *view, const char *argument, struct error *error);
};

/* Up to one with no name. */
extern const struct view_command view_commands[];

/* NULL if there is none. */
const struct view_command *command_named(const char *name);
bool command_run(struct view *view, const char *name, const char *argument, struct error *error);
/* "NAME ARGUMENT", where NAME may be cut short as long as it is the only one. */
bool command_run_line(struct view *view, const char *line, struct error *error);
