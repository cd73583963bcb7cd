#include "client/feed/file/foreign.h"

#include "client/feed/counters/name_space.h"

#include <stdlib.h>

#define PROGRESS_STEP 0.01

struct trace_output {
    struct host_output output;
    struct stored stored;
    double reported;
    struct stamp last;
};

bool trace_emit(struct trace_output *trace, const struct event *event)
{
    struct event copy = *event;

    trace->last = (struct stamp){event->head.time, event->head.clock};
    output_put_event(&trace->output, &copy);
    return !output_is_cancelled(&trace->output);
}

bool trace_progress(struct trace_output *trace, double done)
{
    struct host_output *output = &trace->output;

    output->status.progress = done;
    if (done - trace->reported >= PROGRESS_STEP) {
        trace->reported = done;
        output_advance(output, trace->last);
        output_flush(output);
    }
    if (hub_pending(output->hub, output->host) & HUB_LIST_METRICS)
        name_space_list(output, false);
    return !output_is_cancelled(output);
}

void trace_notice(struct trace_output *trace, const char *message)
{
    output_notice(&trace->output, NOTICE_OTHER, "", "%s", message);
}

static void read_window(struct trace_output *trace)
{
    struct host_output *output = &trace->output;
    const struct read_request *request = &output->request;
    /* A corrected window says nothing of the trace's own clock. */
    struct time_range window = output->offline.correct || request->options.raw
                                   ? (struct time_range){TIME_MIN, TIME_MAX}
                                   : request->window;
    struct error error;

    trace->reported = 0;
    trace->last = (struct stamp){.time = trace->stored.info.range.start};
    for (size_t i = 0; i < request->metric_count && !request->options.metrics_optional; i++)
        output_notice(output, NOTICE_METRIC, request->metrics[i], "no metric %s in a %s trace",
                      request->metrics[i], trace->stored.format->name);
    if (!request->no_events &&
        !trace->stored.format->read(trace->stored.trace, window, trace, &error) &&
        !output_is_cancelled(output)) {
        output_put_event(output, &(struct event){.head = {.time = trace->last.time,
                                                          .clock = trace->last.tag,
                                                          .count = COUNT_UNKNOWN,
                                                          .uid = UID_UNKNOWN,
                                                          .type = EVENT_LOSS,
                                                          .cause = LOSS_ARCHIVE_DAMAGED}});
        output_notice(output, NOTICE_DAMAGE, "", "%s", error.message);
        output_set_state(output, HOST_DAMAGED, &error);
    }
    output_advance(output, trace->last);
    output_end(output);
}

static void serve(void *argument)
{
    struct trace_output *trace = argument;
    struct host_output *output = &trace->output;

    for (unsigned pending;
         !((pending = hub_await_pending(output->hub, output->host, TIME_MAX)) & HUB_CLOSED);) {
        if (pending & HUB_LIST_METRICS)
            name_space_list(output, false);
        if (pending & HUB_NEW_REQUEST) {
            output_take_request(output);
            read_window(trace);
        }
    }
    stored_free(&trace->stored);
    output_free(output);
    free(trace);
}

void foreign_start(struct hub *hub, size_t host, const struct stored *stored,
                   struct feed_host *status)
{
    struct trace_output *trace = must_calloc(1, sizeof *trace);

    trace->stored = *stored;
    output_init(&trace->output, hub, host, stored->source, stored->info.host, "");
    trace->output.status.range = stored->info.range;
    trace->output.status.tracer = stored->info.tracer;
    *status = trace->output.status;
    hub_start_thread(hub, serve, trace);
}
