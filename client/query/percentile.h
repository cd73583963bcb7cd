/* The SQL aggregate percentile(X, P): exact, and by nearest rank as in every other view. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

bool percentile_add(sqlite3 *database);
