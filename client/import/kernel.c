#include "client/import/kernel.h"

#include "client/import/settings.h"
#include "metrics/event/message.h"
#include "metrics/pairing/pairing.h"

#include <stdlib.h>

struct kernel_trace {
    struct relay_output *output;
    struct pairing_rules *rules;
    struct tasks *tasks;
    struct pairing *pairing;
    int64_t latest;
};

static void take_span(void *context, const struct event *span, bool shown)
{
    (void)shown;
    relay_put(context, span);
}

struct kernel_trace *kernel_trace_new(struct relay_output *output, task_finder *find, void *context,
                                      struct error *error)
{
    struct pairing_rules *rules = pairing_rules_read(import_settings.config, error);

    if (!rules)
        return NULL;
    struct kernel_trace *trace = must_calloc(1, sizeof *trace);
    *trace = (struct kernel_trace){output, rules, tasks_new(find, context), NULL, TIME_MIN};
    /* A fixed seed gives a trace's spans the same ids at every reading, in every encoding. */
    trace->pairing =
        pairing_new(rules, trace->tasks,
                    &(struct pairing_options){.seed = 1, .take = take_span, .context = output});
    return trace;
}

void kernel_trace_finish(struct kernel_trace *trace)
{
    pairing_finish(trace->pairing, trace->latest, EVERY_RULE);
    pairing_free(trace->pairing);
    tasks_free(trace->tasks);
    pairing_rules_free(trace->rules);
    free(trace);
}

struct text kernel_trace_learn(struct kernel_trace *trace, struct event *point, int cpu)
{
    return tasks_learn(trace->tasks, point, cpu);
}

void kernel_trace_put(struct kernel_trace *trace, struct event *point, struct buffer *fields)
{
    message_add_key(point->name, fields);
    point->fields = buffer_text(fields);
    relay_put(trace->output, point);
}

void kernel_trace_pair(struct kernel_trace *trace, struct event *point, int cpu)
{
    /* A stamp that goes backwards stays on its point, but must not turn a span inside out. */
    point->head.time = trace->latest = max_i64(trace->latest, point->head.time);
    pairing_add(trace->pairing, point, cpu, EVERY_RULE);
}

void kernel_trace_lose(struct kernel_trace *trace, const struct event *loss)
{
    trace->latest = max_i64(trace->latest, loss->head.time);
    pairing_break(trace->pairing, trace->latest);
    relay_put(trace->output, loss);
}
