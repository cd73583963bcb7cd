#include "client/feed/hub/orders.h"

#include <stdlib.h>

void orders_set_filter(struct orders *orders, const char *filter)
{
    free(orders->filter);
    orders->filter = must_strdup(filter ? filter : "");
}

void orders_set_metrics(struct orders *orders, struct string_list metrics)
{
    while (orders->metric_count > 0)
        free(orders->metrics[--orders->metric_count]);
    free(orders->metrics);
    orders->metrics = metrics.count ? must_calloc(metrics.count, sizeof *orders->metrics) : NULL;
    for (; orders->metric_count < metrics.count; orders->metric_count++)
        orders->metrics[orders->metric_count] = must_strdup(metrics.items[orders->metric_count]);
}

void orders_copy(struct orders *to, const struct orders *from)
{
    to->generation = from->generation;
    to->window = from->window;
    to->no_events = from->no_events;
    to->fixed = from->fixed;
    orders_set_filter(to, from->filter);
    orders_set_metrics(
        to, (struct string_list){(const char *const *)from->metrics, from->metric_count});
}

void orders_free(struct orders *orders)
{
    orders_set_metrics(orders, (struct string_list){0});
    free(orders->filter);
}

void offline_correction_release(struct offline_correction *correction)
{
    if (correction->release)
        correction->release(correction->context);
    *correction = (struct offline_correction){0};
}
