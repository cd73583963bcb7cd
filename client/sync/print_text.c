#include "client/sync/print.h"

#include "metrics/util/format.h"

#include <inttypes.h>
#include <math.h>

static const char *or_dash(const char *string)
{
    return string && string[0] ? string : "-";
}

/* In seconds, to the nanosecond. */
static struct short_text offset_cell(int64_t offset)
{
    uint64_t size = offset < 0 ? -(uint64_t)offset : (uint64_t)offset;

    if (offset == NOT_KNOWN)
        return format_short("?");
    return format_short("%c%" PRIu64 ".%09" PRIu64, offset < 0 ? '-' : '+', size / SECOND,
                        size % SECOND);
}

static struct short_text length_cell(int64_t length)
{
    return length == NOT_KNOWN ? format_short("-") : format_duration(length);
}

static struct short_text count_cell(int64_t count)
{
    return count == NOT_KNOWN ? format_short("-") : format_short("%" PRId64, count);
}

static int widest(int width, const char *text)
{
    return (int)max_i64(width, (int64_t)strlen(or_dash(text)));
}

static void add_hosts(const struct sync_rows *result, struct buffer *out)
{
    const struct host_row *const end = result->hosts + result->host_count;
    int name = widest(0, "HOST"), state = widest(0, "STATE"), reference = widest(0, "REFERENCE");
    int offset = 0;

    for (const struct host_row *row = result->hosts; row < end; row++) {
        name = widest(name, row->name);
        state = widest(state, row->state);
        reference = widest(reference, row->reference);
        offset = widest(offset, offset_cell(row->offset).text);
    }
    buffer_format(out, "%-*s  %-*s  %-8s  %-*s  %*s  %9s  %9s  %4s  %8s\n", name, "HOST", state,
                  "STATE", "BY", reference, "REFERENCE", offset, "OFFSET s", "RATE ppm", "BOUND",
                  "HOPS", "AGE");
    for (const struct host_row *row = result->hosts; row < end; row++)
        buffer_format(out, "%-*s  %-*s  %-8s  %-*s  %*s  %+9.3f  %9s  %4s  %8s\n", name, row->name,
                      state, or_dash(row->state), row->method, reference, or_dash(row->reference),
                      offset, offset_cell(row->offset).text, row->rate / PPM,
                      row->bound == NOT_KNOWN ? "unbounded" : length_cell(row->bound).text,
                      count_cell(row->hops).text, length_cell(row->age).text);
    for (const struct host_row *row = result->hosts; row < end; row++) {
        if (row->detail && row->detail[0])
            buffer_format(out, "%s: %s\n", row->name, row->detail);
        if (row->is_simulated)
            buffer_format(out, "%s: its clock is wrong on purpose (simulate)\n", row->name);
    }
}

static void add_estimate(struct buffer *out, const char *method,
                         const struct fit_estimate *estimate)
{
    if (estimate->offset != NOT_KNOWN)
        buffer_format(out, "  %-10s  offset %s s, from %s to %s\n", method,
                      offset_cell(estimate->offset).text, offset_cell(estimate->offset_low).text,
                      offset_cell(estimate->offset_high).text);
    else if (estimate->offset_low != NOT_KNOWN)
        buffer_format(out, "  %-10s  offset at least %s s\n", method,
                      offset_cell(estimate->offset_low).text);
    else if (estimate->offset_high != NOT_KNOWN)
        buffer_format(out, "  %-10s  offset at most %s s\n", method,
                      offset_cell(estimate->offset_high).text);
    if (isfinite(estimate->rate))
        buffer_format(out, "  %-10s  rate %+.4f ppm, from %+.4f to %+.4f\n", "",
                      estimate->rate / PPM, estimate->rate_low / PPM, estimate->rate_high / PPM);
}

static void add_messages(struct buffer *out, const struct link_row *row)
{
    buffer_format(out, "  %-10s  %" PRId64, "messages", row->messages);
    if (row->outbound != NOT_KNOWN)
        buffer_format(out, " (%" PRId64 " out, %" PRId64 " back)", row->outbound, row->inbound);
    if (row->ambiguous > 0)
        buffer_format(out, "; %" PRId64 " left out as ambiguous", row->ambiguous);
    buffer_format(out, "\n  %-10s  arrived before they were sent: %s raw, %s corrected\n", "",
                  count_cell(row->inverted_raw).text, count_cell(row->inverted_corrected).text);
}

static void add_link(struct buffer *out, const struct link_row *row)
{
    buffer_format(out, "\n%s -> ", row->host);
    if (row->peer)
        buffer_format(out, "%s%s", row->peer, row->address ? " at " : "");
    if (row->address)
        buffer_add_printable(out, text_of(row->address));
    buffer_format(out, ", by %s: %s\n", row->method, or_dash(row->state));
    if (row->detail && row->detail[0])
        buffer_format(out, "  %s\n", row->detail);
    if (row->hull_points != NOT_KNOWN) {
        if (row->time >= 0)
            buffer_format(out, "  %-10s  %s %s\n", "at", format_date(row->time, "%F").text,
                          format_time(row->time, 1).text);
        add_estimate(out, "hull", &row->hull);
        add_estimate(out, "regression", &row->regression);
        buffer_format(out, "  %-10s  hull points %" PRId64 ", segments %s, steps %s", "fit",
                      row->hull_points, count_cell(row->segments).text,
                      count_cell(row->steps).text);
        if (row->round_trip != NOT_KNOWN)
            buffer_format(out, ", minimum round trip %s", length_cell(row->round_trip).text);
        if (row->age != NOT_KNOWN)
            buffer_format(out, ", age %s", length_cell(row->age).text);
        buffer_add_char(out, '\n');
    }
    if (row->messages != NOT_KNOWN)
        add_messages(out, row);
}

void sync_rows_format_text(const struct sync_rows *result, struct buffer *out)
{
    add_hosts(result, out);
    for (size_t i = 0; i < result->link_count; i++)
        add_link(out, &result->links[i]);
}
