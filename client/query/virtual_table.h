/* Shows a query_table to SQLite, and answers its conditions, joins and groups from indexes. */
#pragma once

#include "client/query/table.h"

#include <sqlite3.h>

/* The declared type of a column whose values are JSON objects. */
#define JSON_COLUMN_TYPE "JSON TEXT"

/* The table must outlast the database. Its rows are added between preparing and stepping. */
bool virtual_table_add(sqlite3 *database, struct query_table *table);
