#include "client/import/paired.h"

#include "client/import/settings.h"
#include "metrics/event/message.h"
#include "metrics/pairing/select.h"

#include <stdlib.h>

struct paired_trace {
    struct relay_output *output;
    struct pairing_rules *rules;
    struct tasks *tasks;
    struct pairing *pairing;
    uint64_t applied; /* of the rules */
    int64_t latest;
};

static void take_span(void *context, const struct event *span, bool shown)
{
    (void)shown;
    relay_put(context, span);
}

/* A fixed seed gives a trace's spans the same ids at every reading, in every encoding. */
static struct paired_trace *make_trace(struct relay_output *output, task_finder *find,
                                       void *context, uint64_t seed, struct error *error)
{
    struct pairing_rules *rules = pairing_rules_read(import_settings.config, error);

    if (!rules)
        return NULL;
    struct paired_trace *trace = must_calloc(1, sizeof *trace);
    *trace =
        (struct paired_trace){output, rules, tasks_new(find, context), NULL, EVERY_RULE, TIME_MIN};
    trace->pairing =
        pairing_new(rules, trace->tasks,
                    &(struct pairing_options){.seed = seed, .take = take_span, .context = output});
    return trace;
}

struct paired_trace *paired_trace_of_kernel(struct relay_output *output, task_finder *find,
                                            void *context, struct error *error)
{
    return make_trace(output, find, context, 1, error);
}

struct paired_trace *paired_trace_of_programs(struct relay_output *output, uint64_t seed,
                                              struct error *error)
{
    struct paired_trace *trace = make_trace(output, NULL, NULL, seed, error);

    if (trace)
        trace->applied = pairing_rules_for_programs(trace->rules);
    return trace;
}

void paired_trace_finish(struct paired_trace *trace)
{
    pairing_finish(trace->pairing, trace->latest, EVERY_RULE);
    pairing_free(trace->pairing);
    tasks_free(trace->tasks);
    pairing_rules_free(trace->rules);
    free(trace);
}

struct text paired_trace_learn(struct paired_trace *trace, struct event *point, int cpu)
{
    return tasks_learn(trace->tasks, point, cpu);
}

void paired_trace_put(struct paired_trace *trace, struct event *point, struct buffer *fields)
{
    message_add_key(point->name, fields);
    point->fields = buffer_text(fields);
    relay_put(trace->output, point);
}

void paired_trace_pair(struct paired_trace *trace, struct event *point, int cpu)
{
    /* A stamp that goes backwards stays on its point, but must not turn a span inside out. */
    point->head.time = trace->latest = max_i64(trace->latest, point->head.time);
    pairing_add(trace->pairing, point, cpu, trace->applied);
}

void paired_trace_add(struct paired_trace *trace, struct event *point, int cpu)
{
    relay_put(trace->output, point);
    tasks_get(trace->tasks, point->head.tid)->pid = point->head.pid;
    paired_trace_pair(trace, point, cpu);
}

void paired_trace_break(struct paired_trace *trace, int64_t time)
{
    trace->latest = max_i64(trace->latest, time);
    pairing_break(trace->pairing, trace->latest);
}
