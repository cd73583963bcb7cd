/* Saved views: files in the syntax of weave.conf, whose entries are commands. */
#pragma once

#include "client/dashboard/state/view.h"
#include "metrics/config/config.h"

/* Replaces no file but a view, and that only once all of the new one is written. */
bool saved_write(struct view *view, const char *path, struct error *error);
/* Refuses a file with anything wrong in it, so that applying it changes all or nothing. */
struct config *saved_read(const char *path, struct error *error);

/* Settings that the file does not mention go back to their defaults, but for the charts and the
 * server's filter. */
bool saved_apply_settings(const struct config *saved, struct view *view, struct error *error);
/* For a view that has a model and a size. */
bool saved_apply_position(const struct config *saved, struct view *view, struct error *error);
