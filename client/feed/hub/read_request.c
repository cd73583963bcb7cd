#include "client/feed/hub/read_request.h"

#include <stdlib.h>

void read_request_set_filter(struct read_request *request, const char *filter)
{
    free(request->filter);
    request->filter = must_strdup(filter ? filter : "");
}

void read_request_set_metrics(struct read_request *request, struct string_list metrics)
{
    while (request->metric_count > 0)
        free(request->metrics[--request->metric_count]);
    free(request->metrics);
    request->metrics = metrics.count ? must_calloc(metrics.count, sizeof *request->metrics) : NULL;
    for (; request->metric_count < metrics.count; request->metric_count++)
        request->metrics[request->metric_count] = must_strdup(metrics.items[request->metric_count]);
}

void read_request_copy(struct read_request *to, const struct read_request *from)
{
    to->generation = from->generation;
    to->window = from->window;
    to->resolution = from->resolution;
    to->no_events = from->no_events;
    to->options = from->options;
    read_request_set_filter(to, from->filter);
    read_request_set_metrics(
        to, (struct string_list){(const char *const *)from->metrics, from->metric_count});
}

void read_request_free(struct read_request *request)
{
    read_request_set_metrics(request, (struct string_list){0});
    free(request->filter);
}

void offline_correction_release(struct offline_correction *correction)
{
    if (correction->release)
        correction->release(correction->context);
    *correction = (struct offline_correction){0};
}
