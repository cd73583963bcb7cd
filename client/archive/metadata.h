/*
 * Checks an archive's .meta file before libpcp reads it. libpcp trusts the lengths inside each
 * record, and a damaged one overruns its stack. Any thread.
 */
#pragma once

#include "client/archive/archive.h"
#include "client/archive/instances.h"

/* False for damage that libpcp is not to see. Whether the file exists is for libpcp to say. Adds to
 * `names`, since libpcp knows a name at a given time only by moving its context there. */
bool metadata_read(const struct archive *archive, struct instance_names *names);
