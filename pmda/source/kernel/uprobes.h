/*
 * The uprobes of one tracing session. uprobe:FILE:FUNCTION(ARGUMENTS) becomes the events
 * uprobe:enter_FUNCTION and uprobe:exit_FUNCTION. Definitions are global in the kernel, so they
 * are made in a group of the session's own. For one thread.
 */
#pragma once

#include "pmda/source/kernel/settings.h"

struct uprobes {
    const char *group;
    struct uprobe {
        char *pattern, *function;
        bool has_return;
    } * all;
    size_t count;
    struct buffer notice;
};

/* Whether `pattern` names a file and a function, rather than events that exist. */
bool uprobe_is_definition(const char *pattern);

/* Defines it unless that has been done. NULL on failure. Valid until the next call. */
const struct uprobe *uprobes_define(struct uprobes *uprobes, const struct kernel_settings *settings,
                                    const char *pattern, struct error *error);

/* Whether `pattern` is the definition of one, or a glob for some of their events. */
bool uprobes_know(const struct uprobes *uprobes, const char *pattern);

/* Adds the names of all their events, a line each. */
void uprobes_list(const struct uprobes *uprobes, struct buffer *names);

/* The kernel's GROUP/EVENT for one of those names, for the caller to free; else NULL. */
char *uprobes_event(const struct uprobes *uprobes, const char *name);

/* No instance may have them enabled. */
void uprobes_remove(struct uprobes *uprobes);
