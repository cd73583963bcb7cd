/* The tables spans, points and losses, over one store. No I/O. */
#pragma once

#include "client/query/table.h"
#include "client/trace/losses.h"
#include "client/trace/tree.h"

struct event_tables;

struct event_tables *event_tables_new(void);
void event_tables_free(struct event_tables *tables);

struct query_table *event_tables_get(struct event_tables *tables, enum event_type type);

/* The rest is for after the statement is prepared. */

/* `has_early_spans`: a span may come as running, and again when it is final. Returns whether the
 * statement needs the events' fields. */
bool event_tables_begin(struct event_tables *tables, bool has_early_spans);
/* `name` is the host's, and must outlast the tables. */
void event_tables_add(struct event_tables *tables, size_t host, const char *name,
                      const struct event *event);
/* For a sample: a span that is running lasts until its host was last heard of. */
void event_tables_hear_of(struct event_tables *tables, size_t host, const char *name, int64_t time);
/* Self time counts only within `window`. Returns all that was lost, wanted or not. */
struct loss_total event_tables_finish(struct event_tables *tables, struct time_range window);
/* Whether nothing more may be added. */
bool event_tables_are_full(const struct event_tables *tables);
/* Whether any host has given anything. */
bool event_tables_have_heard(const struct event_tables *tables);
