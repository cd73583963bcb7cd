/* Finds a [journal] section's files, and reports the entries that went before they were read. */
#pragma once

#include "pmda/source/journal/reader.h"

void journal_scan(struct journal_reader *reader);
