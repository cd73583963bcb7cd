/*
 * Checks an archive's .meta file before libpcp reads it. libpcp trusts the lengths inside each
 * record, and a damaged one overruns its stack. Any thread.
 */
#pragma once

#include "client/archive/archive.h"

/* False for damage that libpcp is not to see. Whether the file exists is for libpcp to say. */
bool metadata_is_sound(const struct archive *archive);
