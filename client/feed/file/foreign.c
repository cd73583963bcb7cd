#include "client/feed/file/foreign.h"

#include "client/feed/counters/name_space.h"

#include <stdlib.h>

#define PROGRESS_STEP 0.01

struct trace_output {
    struct outlet outlet;
    struct stored stored;
    double reported;
    struct stamp last;
};

bool trace_emit(struct trace_output *output, const struct event *event)
{
    struct event copy = *event;

    output->last = (struct stamp){event->head.time, event->head.clock};
    outlet_put_event(&output->outlet, &copy);
    return !outlet_is_recalled(&output->outlet);
}

bool trace_progress(struct trace_output *output, double done)
{
    struct outlet *outlet = &output->outlet;

    outlet->status.progress = done;
    if (done - output->reported >= PROGRESS_STEP) {
        output->reported = done;
        outlet_advance(outlet, output->last);
        outlet_flush(outlet);
    }
    if (hub_news(outlet->hub, outlet->host) & HUB_LIST_METRICS)
        name_space_list(outlet, false);
    return !outlet_is_recalled(outlet);
}

static void read_window(struct trace_output *output)
{
    struct outlet *outlet = &output->outlet;
    const struct orders *orders = &outlet->orders;
    /* A corrected window says nothing of the trace's own clock. */
    struct time_range window = outlet->offline.correct || orders->fixed.raw
                                   ? (struct time_range){TIME_MIN, TIME_MAX}
                                   : orders->window;
    struct error error;

    output->reported = 0;
    output->last = (struct stamp){.time = output->stored.info.range.start};
    for (size_t i = 0; i < orders->metric_count && !orders->fixed.metrics_optional; i++)
        outlet_notice(outlet, NOTICE_METRIC, orders->metrics[i], "no metric %s in a %s trace",
                      orders->metrics[i], output->stored.format->name);
    if (!orders->no_events &&
        !output->stored.format->read(output->stored.trace, window, output, &error) &&
        !outlet_is_recalled(outlet)) {
        outlet_put_event(outlet, &(struct event){.head = {.time = output->last.time,
                                                          .clock = output->last.tag,
                                                          .count = COUNT_UNKNOWN,
                                                          .uid = UID_UNKNOWN,
                                                          .type = EVENT_LOSS,
                                                          .cause = LOSS_ARCHIVE_DAMAGED}});
        outlet_notice(outlet, NOTICE_DAMAGE, "", "%s", error.message);
        outlet_set_state(outlet, HOST_DAMAGED, &error);
    }
    outlet_advance(outlet, output->last);
    outlet_end(outlet);
}

static void serve(void *argument)
{
    struct trace_output *output = argument;
    struct outlet *outlet = &output->outlet;

    for (unsigned news;
         !((news = hub_await_news(outlet->hub, outlet->host, TIME_MAX)) & HUB_CLOSED);) {
        if (news & HUB_LIST_METRICS)
            name_space_list(outlet, false);
        if (news & HUB_NEW_ORDERS) {
            outlet_take_orders(outlet);
            read_window(output);
        }
    }
    stored_free(&output->stored);
    outlet_free(outlet);
    free(output);
}

void foreign_start(struct hub *hub, size_t host, const struct stored *stored,
                   struct feed_host *status)
{
    struct trace_output *output = must_calloc(1, sizeof *output);

    output->stored = *stored;
    outlet_init(&output->outlet, hub, host, stored->source, stored->info.host, "");
    output->outlet.status.range = stored->info.range;
    *status = output->outlet.status;
    hub_start_thread(hub, serve, output);
}
