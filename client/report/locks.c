#include "client/report/locks.h"

#include "client/reading/reading.h"
#include "client/report/lock_ledger.h"
#include "metrics/util/format.h"
#include "metrics/event/json.h"

#include <inttypes.h>

enum {
    LINES_SHOWN = 40 /* of each list in the text */
};

struct lock_report {
    struct feed *feed;
    struct lock_ledger ledger;
    struct buffer out, fields;
};

static const char *host_name(const struct lock_report *report, size_t host)
{
    return feed_host(report->feed, host)->name;
}

static void add_resource_text(struct lock_report *report, const struct lock_resource *resource)
{
    if (resource->is_dlm)
        buffer_format(&report->out, "dlm %" PRId64 " %s", resource->lockspace, resource->name);
    else
        buffer_format(&report->out, "%s pid %d %s", host_name(report, resource->host),
                      resource->pid, resource->name);
}

static void add_times_text(struct buffer *out, const struct lock_times *times)
{
    buffer_format(out, "%7" PRIu64 " %8s %8s ", times->count,
                  times->count ? format_duration(times->total).text : "-",
                  times->count ? format_duration(times->longest).text : "-");
}

static void add_resources_text(struct lock_report *report)
{
    const struct lock_ledger *ledger = &report->ledger;
    struct buffer *out = &report->out;

    buffer_format(out, "%7s %8s %8s %7s %8s %8s %9s %7s  %s\n", "HOLDS", "HELD", "LONGEST", "WAITS",
                  "WAITED", "LONGEST", "CONTENDED", "REFUSED", "RESOURCE");
    for (size_t i = 0; i < min_size(ledger->resources.count, LINES_SHOWN); i++) {
        const struct lock_resource *resource = ledger->resources.items[i];
        add_times_text(out, &resource->holds);
        add_times_text(out, &resource->waits);
        buffer_format(out, "%9" PRIu64 " %7" PRIu64 "  ", resource->contended, resource->refused);
        add_resource_text(report, resource);
        buffer_add_char(out, '\n');
    }
    if (ledger->resources.count > LINES_SHOWN)
        buffer_format(out, "and %zu more, which --json lists\n",
                      ledger->resources.count - LINES_SHOWN);
}

static void add_conflict_text(struct lock_report *report, const struct lock_conflict *conflict)
{
    struct buffer *out = &report->out;

    buffer_format(out, "  %s %s  ", format_date(conflict->start, "%F").text,
                  format_time(conflict->start, MICROSECOND).text);
    add_resource_text(report, conflict->resource);
    buffer_format(out, ": %s %s and %s %s for %s, ", host_name(report, conflict->first->host),
                  lock_mode_name(conflict->first->mode), host_name(report, conflict->second->host),
                  lock_mode_name(conflict->second->mode), format_duration(conflict->duration).text);
    if (conflict->certainty == CONFLICT_UNBOUNDED)
        buffer_format(out, "but the clocks are not synchronised\n");
    else
        buffer_format(out, "%s %s\n",
                      conflict->certainty == CONFLICT_CERTAIN ? "certain: the clock bound is"
                                                              : "within the clock bound of",
                      format_duration(conflict->bound).text);
}

static uint64_t count_conflicts(const struct lock_ledger *ledger)
{
    uint64_t count = 0;

    for (size_t i = 0; i < COUNT_OF(ledger->conflict_counts); i++)
        count += ledger->conflict_counts[i];
    return count;
}

static void add_conflicts_text(struct lock_report *report)
{
    const struct lock_ledger *ledger = &report->ledger;
    uint64_t count = count_conflicts(ledger);

    if (count == 0) {
        buffer_format(&report->out, "\nNo two hosts held incompatible modes.\n");
        return;
    }
    buffer_format(&report->out, "\nIncompatible holds: %" PRIu64 ", of which %" PRIu64 " certain\n",
                  count, ledger->conflict_counts[CONFLICT_CERTAIN]);
    for (size_t i = 0; i < min_size(count, LINES_SHOWN); i++)
        add_conflict_text(report, &ledger->conflicts.items[i]);
    if (count > LINES_SHOWN)
        buffer_format(&report->out, "  and %" PRIu64 " more; see --json\n", count - LINES_SHOWN);
}

static void add_text(struct lock_report *report)
{
    const struct lock_ledger *ledger = &report->ledger;
    bool has_dlm = false;

    for (size_t i = 0; i < ledger->resources.count; i++)
        has_dlm |= ledger->resources.items[i]->is_dlm;
    if (ledger->resources.count == 0)
        buffer_format(&report->out, "No locks were traced; see pmweave-locks(7).\n");
    else
        add_resources_text(report);
    if (has_dlm && feed_host_count(report->feed) > 1)
        add_conflicts_text(report);
    if (ledger->lost > 0)
        buffer_format(&report->out,
                      "\n%s%" PRId64 " records were lost, so this may be incomplete.\n",
                      ledger->uncounted_losses ? "More than " : "", ledger->lost);
    else if (ledger->uncounted_losses > 0)
        buffer_format(&report->out, "\nRecords were lost, so this may be incomplete.\n");
}

static void add_resource_fields(struct lock_report *report, const struct lock_resource *resource)
{
    struct buffer *fields = &report->fields;

    fields->length = 0;
    fields_add_string(fields, TEXT("kind"), resource->is_dlm ? TEXT("dlm") : TEXT("process"));
    if (resource->is_dlm) {
        fields_add_int(fields, TEXT("lockspace"), resource->lockspace);
    } else {
        fields_add_string(fields, TEXT("host"), text_of(host_name(report, resource->host)));
        fields_add_int(fields, TEXT("pid"), resource->pid);
    }
    fields_add_string(fields, TEXT("resource"), text_of(resource->name));
}

static void add_resource_json(struct lock_report *report, const struct lock_resource *resource)
{
    struct buffer *fields = &report->fields;

    add_resource_fields(report, resource);
    fields_add_uint(fields, TEXT("holds"), resource->holds.count);
    fields_add_int(fields, TEXT("held_ns"), resource->holds.total);
    fields_add_int(fields, TEXT("longest_hold_ns"), resource->holds.longest);
    fields_add_uint(fields, TEXT("waits"), resource->waits.count);
    fields_add_int(fields, TEXT("waited_ns"), resource->waits.total);
    fields_add_int(fields, TEXT("longest_wait_ns"), resource->waits.longest);
    fields_add_uint(fields, TEXT("contended"), resource->contended);
    fields_add_uint(fields, TEXT("refused"), resource->refused);
    json_add_fields(&report->out, buffer_text(fields));
}

static void add_conflict_json(struct lock_report *report, const struct lock_conflict *conflict)
{
    static const char *const certainties[] = {"certain", "within bound", "unsynchronised"};
    const struct lock_use *const holds[] = {conflict->first, conflict->second};
    struct buffer *fields = &report->fields, list = {0};

    for (size_t i = 0; i < COUNT_OF(holds); i++) {
        buffer_format(&list, "%c{\"host\":", i ? ',' : '[');
        json_add_string(&list, text_of(host_name(report, holds[i]->host)));
        buffer_format(&list,
                      ",\"mode\":\"%s\",\"lkb_id\":%" PRId64 ",\"time_ns\":%" PRId64
                      ",\"duration_ns\":%" PRId64 "}",
                      lock_mode_name(holds[i]->mode), holds[i]->lock_id, holds[i]->start,
                      wrapping_sub(holds[i]->end, holds[i]->start));
    }
    buffer_add_char(&list, ']');
    add_resource_fields(report, conflict->resource);
    fields_add_string(fields, TEXT("certainty"), text_of(certainties[conflict->certainty]));
    fields_add_int(fields, TEXT("time_ns"), conflict->start);
    fields_add_int(fields, TEXT("duration_ns"), conflict->duration);
    if (conflict->bound != NO_BOUND)
        fields_add_int(fields, TEXT("bound_ns"), conflict->bound);
    fields_add_json(fields, TEXT("holds"), buffer_text(&list));
    json_add_fields(&report->out, buffer_text(fields));
    buffer_free(&list);
}

static void add_json(struct lock_report *report)
{
    const struct lock_ledger *ledger = &report->ledger;
    struct buffer *out = &report->out;

    buffer_add_text(out, TEXT("{\"resources\":["));
    for (size_t i = 0; i < ledger->resources.count; i++) {
        buffer_add(out, ",", i > 0);
        add_resource_json(report, ledger->resources.items[i]);
    }
    buffer_add_text(out, TEXT("],\"conflicts\":["));
    for (size_t i = 0; i < ledger->conflicts.count; i++) {
        buffer_add(out, ",", i > 0);
        add_conflict_json(report, &ledger->conflicts.items[i]);
    }
    buffer_format(out,
                  "],\"conflict_count\":%" PRIu64 ",\"lost\":%" PRId64
                  ",\"uncounted_losses\":%" PRId64 "}\n",
                  count_conflicts(ledger), ledger->lost, ledger->uncounted_losses);
}

static bool take_item(void *ledger, const struct feed_item *item)
{
    if (item && item->type == FEED_EVENT)
        lock_ledger_add(ledger, item->host, item->event);
    return true;
}

int report_locks(const struct feed_options *sources, bool as_json)
{
    struct feed_options options = *sources;
    struct lock_report report = {0};
    int status;

    options.sorted = true;
    options.recent = options.until_now = options.archives.count == 0 && !options.finish;
    if (!(report.feed = command_open_feed(&options, &status)))
        return status;
    status = command_read_feed(report.feed, take_item, &report.ledger);
    lock_ledger_finish(&report.ledger);
    if (status == EXIT_OK || report.ledger.resources.count > 0) {
        (as_json ? add_json : add_text)(&report);
        fwrite(report.out.data, 1, report.out.length, stdout);
    }
    feed_close(report.feed);
    lock_ledger_free(&report.ledger);
    buffer_free(&report.out);
    buffer_free(&report.fields);
    return status;
}
