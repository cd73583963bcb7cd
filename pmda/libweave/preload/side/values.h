/* The arguments of one of libside's events, read by their description. */
#pragma once

#include "pmda/libweave/preload/side/layout.h"
#include "pmda/libweave/preload/side/object.h"

/* Adds a member for each field, and for each of `more`, which may be NULL. False if the arguments
 * do not fit the description. */
bool side_add_fields(struct object_writer *out, const struct side_list *fields,
                     const struct side_list *arguments, const struct side_list *more);
