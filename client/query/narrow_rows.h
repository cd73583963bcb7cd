/*
 * Rows for a statement that reads only integers and the columns of a class, as most statistics do.
 * Just those values are kept, in blocks of one class, so grouping handles a block at a time.
 */
#pragma once

#include "client/query/table.h"

bool narrow_rows_suffice(const struct query_table *table);
/* Takes over the reading of the table, which has no rows yet. */
void narrow_rows_begin(struct query_table *table);
/* Rows are of one class if they have the same name and kind. False once it is full. */
bool narrow_rows_add(struct query_table *table, struct text name, uint32_t kind,
                     candidate_reader *read, void *candidate);
/* Does nothing if the table's rows are not narrow. */
void narrow_rows_free(struct query_table *table);
