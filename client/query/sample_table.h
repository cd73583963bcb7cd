/* The table samples. No I/O. */
#pragma once

#include "client/feed/types/item.h"
#include "client/feed/types/options.h"
#include "client/query/table.h"

/* The other functions take only a table that this has made. */
struct query_table *sample_table_new(void);
void sample_table_free(struct query_table *table);

/* Once the statement is prepared: the metrics that it names in conditions such as metric = 'NAME'.
 * Returns whether it needs no others. The list lasts as long as the table. */
bool sample_table_metrics(struct query_table *table, struct string_list *metrics);

/* `host` and the sample's series must outlast the table. */
void sample_table_add(struct query_table *table, const char *host, const struct sample *sample);
/* Whether any sample of the metric was offered, wanted or not. */
bool sample_table_has_seen(const struct query_table *table, const char *metric);
