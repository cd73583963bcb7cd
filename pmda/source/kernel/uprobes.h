/*
 * The uprobes of one tracing session: a kernel event for each site of the patterns uprobe:FILE:...
 * and usdt:FILE:.... Definitions are global in the kernel, so they are made in a group of the
 * session's own. For one thread.
 */
#pragma once

#include "metrics/util/table.h"
#include "pmda/source/kernel/settings.h"

struct uprobes {
    const char *group;
    struct table patterns; /* each one's events, as requests */
    struct table events;   /* each one's sites */
    ARRAY_OF(struct uprobe_site) sites;
    ARRAY_OF(int) files; /* the descriptors that the sites name */
    size_t bundle_count;
    struct error notice;
};

void uprobes_init(struct uprobes *uprobes, const char *group);

/* Defines `pattern` unless that has been done, and returns a request for each of its events, which
 * is valid until the next call. NULL on failure. */
const struct trace_requests *uprobes_define(struct uprobes *uprobes,
                                            const struct kernel_settings *settings,
                                            const char *pattern, struct error *error);

/* Whether `pattern` has been defined, or is a glob for some of their events. */
bool uprobes_know(const struct uprobes *uprobes, const char *pattern);

/* Adds the names of all their events, a line each. */
void uprobes_list(const struct uprobes *uprobes, struct buffer *names);

/* The kernel's GROUP/EVENT for a site of one of those, for the caller to free; else NULL. */
char *uprobes_site(const struct uprobes *uprobes, const char *name, size_t index);

/* The names and types of the fields of `event`, if uprobes_site() gave it; else NULL. */
const char *uprobes_shape(const struct uprobes *uprobes, const char *event);

/* Defines one more kernel event, at the sites of all `events`, which have one shape. Its last field
 * is the index in `events`, as 16 bits. Returns its name, for the caller to free; or NULL. */
char *uprobes_bundle(struct uprobes *uprobes, const char *const *events, size_t count);

/* No instance may have them enabled. */
void uprobes_remove(struct uprobes *uprobes);
