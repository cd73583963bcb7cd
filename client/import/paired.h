/* The events of one trace's kernel, or of its programs, on their way to the relay: they are paired
 * into spans as the agent's are, and those that are messages get their keys. */
#pragma once

#include "client/import/relay.h"
#include "metrics/pairing/tasks.h"

struct paired_trace;

/* These return NULL if the configuration has a bad rule. */
struct paired_trace *paired_trace_of_kernel(struct relay_output *output, task_finder *find,
                                            void *context, struct error *error);
/* Their spans join the tree of all hosts, so `seed` must tell this trace's ids from any other's. */
struct paired_trace *paired_trace_of_programs(struct relay_output *output, uint64_t seed,
                                              struct error *error);
/* Ends the spans that are open, and frees the trace. */
void paired_trace_finish(struct paired_trace *trace);

/* For each kernel point, in order of time: these three. The first is as tasks_learn(). */
struct text paired_trace_learn(struct paired_trace *trace, struct event *point, int cpu);
/* The point's fields are those in `fields`, which this may add to. */
void paired_trace_put(struct paired_trace *trace, struct event *point, struct buffer *fields);
void paired_trace_pair(struct paired_trace *trace, struct event *point, int cpu);

/* For each point of a program, this alone. */
void paired_trace_add(struct paired_trace *trace, struct event *point, int cpu);

/* Events were lost after `time`. The caller reports that. */
void paired_trace_break(struct paired_trace *trace, int64_t time);
