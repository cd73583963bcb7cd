/* Runs a statement and prints its rows. */
#pragma once

#include "metrics/util/text.h"

#include <sqlite3.h>
#include <stdio.h>

enum result_format {
    RESULTS_TABLE,
    RESULTS_JSON,
    RESULTS_CSV
};

/* False, with SQLite's message, if the statement fails; the rows before that are printed. It stops
 * once `file` has an error, which is for the caller to find. */
bool results_print(sqlite3_stmt *statement, enum result_format format, FILE *file,
                   struct error *error);
