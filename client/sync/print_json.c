#include "client/sync/print.h"

#include "metrics/event/json.h"

#include <math.h>

/* What is not known is left out. */
static void add_string(struct buffer *out, const char *key, const char *value)
{
    if (value && value[0])
        JSON_STRING(out, key, value);
}

static void add_integer(struct buffer *out, const char *key, int64_t value)
{
    if (value != NOT_KNOWN)
        JSON_INT(out, key, value);
}

static void add_rate(struct buffer *out, const char *key, double rate)
{
    if (isfinite(rate * 1e12))
        JSON_DOUBLE(out, key, round(rate * 1e12) / 1e6);
}

static void add_estimate(struct buffer *out, const char *key, const struct fit_estimate *estimate)
{
    if (estimate->offset_low == NOT_KNOWN && estimate->offset_high == NOT_KNOWN)
        return;
    JSON_OPEN(out, key, '{');
    add_integer(out, "offset_ns", estimate->offset);
    add_integer(out, "offset_low_ns", estimate->offset_low);
    add_integer(out, "offset_high_ns", estimate->offset_high);
    add_rate(out, "rate_ppm", estimate->rate);
    add_rate(out, "rate_low_ppm", estimate->rate_low);
    add_rate(out, "rate_high_ppm", estimate->rate_high);
    JSON_CLOSE(out, '}');
}

static void add_host(struct buffer *out, const struct host_row *row)
{
    JSON_OPEN(out, NULL, '{');
    add_string(out, "type", "host");
    add_string(out, "host", row->name);
    add_string(out, "state", row->state);
    add_string(out, "method", row->method);
    add_string(out, "reference", row->reference);
    add_integer(out, "time_ns", row->time);
    add_integer(out, "offset_ns", row->offset);
    add_rate(out, "rate_ppm", row->rate);
    add_integer(out, "bound_ns", row->bound);
    add_integer(out, "epoch", row->epoch);
    add_integer(out, "hops", row->hops);
    add_integer(out, "age_ns", row->age);
    if (row->is_simulated)
        JSON_BOOL(out, "simulated", true);
    add_string(out, "detail", row->detail);
    buffer_add_text(out, TEXT("}\n"));
}

static void add_link(struct buffer *out, const struct link_row *row)
{
    JSON_OPEN(out, NULL, '{');
    add_string(out, "type", "link");
    add_string(out, "host", row->host);
    add_string(out, "peer", row->peer);
    add_string(out, "address", row->address);
    add_string(out, "state", row->state);
    add_string(out, "method", row->method);
    add_integer(out, "time_ns", row->time);
    add_estimate(out, "hull", &row->hull);
    add_estimate(out, "regression", &row->regression);
    add_integer(out, "hull_points", row->hull_points);
    add_integer(out, "round_trip_ns", row->round_trip);
    add_integer(out, "age_ns", row->age);
    add_integer(out, "segments", row->segments);
    add_integer(out, "steps", row->steps);
    add_integer(out, "messages", row->messages);
    add_integer(out, "outbound", row->outbound);
    add_integer(out, "inbound", row->inbound);
    add_integer(out, "ambiguous", row->ambiguous);
    add_integer(out, "inverted_raw", row->inverted_raw);
    add_integer(out, "inverted_corrected", row->inverted_corrected);
    add_string(out, "detail", row->detail);
    buffer_add_text(out, TEXT("}\n"));
}

void sync_rows_format_json(const struct sync_rows *result, struct buffer *out)
{
    for (size_t i = 0; i < result->host_count; i++)
        add_host(out, &result->hosts[i]);
    for (size_t i = 0; i < result->link_count; i++)
        add_link(out, &result->links[i]);
}
