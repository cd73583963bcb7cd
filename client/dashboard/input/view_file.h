/* Saved views: files in the syntax of weave.conf, whose entries are commands. */
#pragma once

#include "client/dashboard/state/view.h"
#include "metrics/config/config.h"

/* Adds what the file would hold. */
void view_file_add(const struct view_state *view, struct buffer *text);
/* Replaces an existing file only if that is a view, and only once the new one is whole. */
bool view_file_write(struct view_state *view, const char *path, struct error *error);
/* Checks the syntax and the version, but not the entries. */
struct config *view_file_read(const char *path, struct error *error);
