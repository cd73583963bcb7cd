/* The kernel events of one trace, on their way to the relay: they are paired into spans as the
 * agent's are, and those that are messages get their keys. */
#pragma once

#include "client/import/relay.h"
#include "metrics/pairing/tasks.h"

struct kernel_trace;

/* `find` may be NULL. NULL if the configuration has a bad rule. */
struct kernel_trace *kernel_trace_new(struct relay_output *output, task_finder *find, void *context,
                                      struct error *error);
/* Ends the spans that are open, and frees the trace. */
void kernel_trace_finish(struct kernel_trace *trace);

/* For each point, in order of time: these three. The first is as tasks_learn(). */
struct text kernel_trace_learn(struct kernel_trace *trace, struct event *point, int cpu);
/* The point's fields are those in `fields`, which this may add to. */
void kernel_trace_put(struct kernel_trace *trace, struct event *point, struct buffer *fields);
void kernel_trace_pair(struct kernel_trace *trace, struct event *point, int cpu);

void kernel_trace_lose(struct kernel_trace *trace, const struct event *loss);
