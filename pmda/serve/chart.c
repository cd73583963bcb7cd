#include "pmda/serve/chart.h"

#include "metrics/batch/chart.h"
#include "pmda/subscription/delivery.h"

#define CHART_BYTES (2 * MEBIBYTE)

void chart_list_lanes(instance_visitor *visit, void *context)
{
    for (int lane = 0; lane < CHART_LANES; lane++)
        visit(context, &(struct metric_instance){lane, chart_lane_name(lane).text, {0}});
}

static int compare_records(const void *a, const void *b)
{
    const struct history_record *left = *(void *const *)a, *right = *(void *const *)b;

    /* A span ends after its children, and so comes after them. */
    return ORDER(right->kind == RECORD_END, left->kind == RECORD_END)
               ?: ORDER(left->head.time, right->head.time)
               ?: ORDER(right->head.duration, left->head.duration) ?: ORDER(right, left);
}

static void add_records(struct chart *chart, const struct buffer *records)
{
    ARRAY_OF(const struct history_record *) sorted = {0};
    struct clock_gaps gaps = clock_gaps(served.core->clock);

    for (size_t at = 0; at < records->length; at += ARRAY_LAST(sorted)->size)
        *ARRAY_PUSH(sorted) = (const struct history_record *)(records->data + at);
    ARRAY_SORT(sorted, compare_records);
    for (size_t i = 0; i < sorted.count; i++) {
        struct event event = record_event(sorted.items[i]);
        clock_gaps_apply(&gaps, &event.head);
        chart_add(chart, &event);
    }
    free(sorted.items);
}

void reply_with_chart(struct reply *reply, struct client *client, int domain, int64_t deadline)
{
    struct core *core = served.core;
    struct buffer records = {0};
    struct subscription *subscription;
    bool has_more;

    do {
        lock_take(&core->lock);
        subscription = streams_open(core->subscriptions, client, STREAM_CHART, (int)PM_IN_NULL,
                                    &reply->status);
        if (subscription)
            subscription_collect(core->subscriptions, subscription);
        has_more = subscription && subscription_deliver(core->subscriptions, subscription,
                                                        &records) == DELIVERED_PART;
        lock_release(&core->lock);
    } while (has_more && records.length < CHART_BYTES && clock_raw_now() < deadline);
    if (!subscription)
        return;
    if (!client->chart)
        client->chart = chart_new(domain);
    add_records(client->chart, &records);
    buffer_free(&records);
    for (int lane = 0; lane < CHART_LANES; lane++) {
        pmValueBlock *value = chart_take(client->chart, lane, INT64_MAX);
        if (reply_wants(reply, lane))
            reply_add_block(reply, lane, value);
        else
            free(value);
    }
    runners_wake_waiting(served.runners);
}
