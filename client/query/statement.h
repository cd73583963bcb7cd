/* One statement of SQL over some tables, in a database that can reach nothing else. */
#pragma once

#include "client/query/table.h"

#include <sqlite3.h>

/* Fills in what the statement needs of each table; they must outlast it. On a mistake it returns
 * NULL and adds one line to `message`, which names what exists if a name was wrong. */
sqlite3_stmt *statement_prepare(const char *sql, struct query_table *const *tables, size_t count,
                                size_t memory, struct buffer *message);
void statement_free(sqlite3_stmt *statement);
