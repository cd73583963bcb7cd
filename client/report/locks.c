#include "client/report/locks.h"

#include "client/base/spill.h"
#include "client/reading/reading.h"
#include "client/report/lock_ledger.h"
#include "metrics/util/format.h"
#include "metrics/event/json.h"

#include <inttypes.h>

enum {
    LINES_SHOWN = 40, /* of each list in the text */
    DETAILS_SHOWN = 3 /* holders of a lock, and what each did */
};

struct lock_report {
    struct feed *feed;
    struct lock_ledger ledger;
    struct buffer out;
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

static void add_holder_text(struct buffer *out, const struct lock_holder *holder)
{
    buffer_format(out, "%9s  ", format_duration(holder->delaying).text);
    if (holder->tid)
        buffer_format(out, "thread %d", holder->tid);
    else
        buffer_format(out, "a thread");
    if (*holder->site)
        buffer_format(out, " at %s", holder->site);
    if (holder->holds == 0)
        buffer_format(out, ", whose release was not recorded");
    else if (holder->holds == 1)
        buffer_format(out, " held it for %s", format_duration(holder->held).text);
    else
        buffer_format(out, "%s held it %" PRIu64 " times, for %s",
                      holder->has_other_threads ? " and others" : "", holder->holds,
                      format_duration(holder->held).text);
    for (size_t i = 0; i < min_size(holder->meanwhile.count, DETAILS_SHOWN); i++)
        buffer_format(out, "%s %s %s", i ? "," : "; meanwhile", holder->meanwhile.items[i].name,
                      format_duration(holder->meanwhile.items[i].time).text);
    buffer_add_char(out, '\n');
}

static void add_holders_text(struct lock_report *report)
{
    for (size_t i = 0; i < min_size(report->ledger.resources.count, LINES_SHOWN); i++) {
        const struct lock_resource *resource = report->ledger.resources.items[i];
        const struct lock_holders *holders = &resource->holders;

        if (holders->ranked.count == 0 || !lock_holder_delayed(holders->ranked.items[0]))
            continue;
        buffer_format(&report->out, "\nWho made others wait for ");
        add_resource_text(report, resource);
        buffer_add_char(&report->out, '\n');
        for (size_t j = 0; j < min_size(holders->ranked.count, DETAILS_SHOWN); j++)
            if (lock_holder_delayed(holders->ranked.items[j]))
                add_holder_text(&report->out, holders->ranked.items[j]);
    }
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
    add_holders_text(report);
    if (has_dlm && feed_host_count(report->feed) > 1)
        add_conflicts_text(report);
    if (ledger->lost.records > 0)
        buffer_format(&report->out,
                      "\n%s%" PRId64 " records were lost, so this may be incomplete.\n",
                      ledger->lost.uncounted ? "More than " : "", ledger->lost.records);
    else if (ledger->lost.uncounted > 0)
        buffer_format(&report->out, "\nRecords were lost, so this may be incomplete.\n");
}

static void open_resource(struct lock_report *report, const struct lock_resource *resource)
{
    struct buffer *out = &report->out;

    JSON_OPEN(out, NULL, '{');
    JSON_STRING(out, "kind", resource->is_dlm ? "dlm" : "process");
    if (resource->is_dlm) {
        JSON_INT(out, "lockspace", resource->lockspace);
    } else {
        JSON_STRING(out, "host", host_name(report, resource->host));
        JSON_INT(out, "pid", resource->pid);
    }
    JSON_STRING(out, "resource", resource->name);
}

static void add_holder_json(struct buffer *out, const struct lock_holder *holder)
{
    JSON_OPEN(out, NULL, '{');
    if (*holder->site)
        JSON_STRING(out, "site", holder->site);
    if (holder->tid)
        JSON_INT(out, "tid", holder->tid);
    JSON_INT(out, "holds", holder->holds);
    JSON_INT(out, "held_ns", holder->held);
    JSON_INT(out, "delaying_ns", holder->delaying);
    JSON_OPEN(out, "meanwhile", '[');
    for (size_t i = 0; i < holder->meanwhile.count; i++) {
        JSON_OPEN(out, NULL, '{');
        JSON_STRING(out, "name", holder->meanwhile.items[i].name);
        JSON_INT(out, "total_ns", holder->meanwhile.items[i].time);
        JSON_CLOSE(out, '}');
    }
    buffer_add_text(out, TEXT("]}"));
}

static void add_resource_json(struct lock_report *report, const struct lock_resource *resource)
{
    struct buffer *out = &report->out;

    open_resource(report, resource);
    JSON_INT(out, "holds", resource->holds.count);
    JSON_INT(out, "held_ns", resource->holds.total);
    JSON_INT(out, "longest_hold_ns", resource->holds.longest);
    JSON_INT(out, "waits", resource->waits.count);
    JSON_INT(out, "waited_ns", resource->waits.total);
    JSON_INT(out, "longest_wait_ns", resource->waits.longest);
    JSON_INT(out, "contended", resource->contended);
    JSON_INT(out, "refused", resource->refused);
    JSON_OPEN(out, "holders", '[');
    for (size_t i = 0; i < resource->holders.ranked.count; i++)
        add_holder_json(out, resource->holders.ranked.items[i]);
    buffer_add_text(out, TEXT("]}"));
}

static void add_hold_json(struct lock_report *report, const struct lock_use *hold)
{
    struct buffer *out = &report->out;

    JSON_OPEN(out, NULL, '{');
    JSON_STRING(out, "host", host_name(report, hold->host));
    JSON_STRING(out, "mode", lock_mode_name(hold->mode));
    JSON_INT(out, "lkb_id", hold->lock_id);
    JSON_INT(out, "time_ns", hold->start);
    JSON_INT(out, "duration_ns", wrapping_sub(hold->end, hold->start));
    JSON_CLOSE(out, '}');
}

static void add_conflict_json(struct lock_report *report, const struct lock_conflict *conflict)
{
    static const char *const certainties[] = {"certain", "within bound", "unsynchronised"};
    struct buffer *out = &report->out;

    open_resource(report, conflict->resource);
    JSON_STRING(out, "certainty", certainties[conflict->certainty]);
    JSON_INT(out, "time_ns", conflict->start);
    JSON_INT(out, "duration_ns", conflict->duration);
    if (conflict->bound != NO_BOUND)
        JSON_INT(out, "bound_ns", conflict->bound);
    JSON_OPEN(out, "holds", '[');
    add_hold_json(report, conflict->first);
    add_hold_json(report, conflict->second);
    buffer_add_text(out, TEXT("]}"));
}

static void add_json(struct lock_report *report)
{
    const struct lock_ledger *ledger = &report->ledger;
    struct buffer *out = &report->out;

    JSON_OPEN(out, NULL, '{');
    JSON_OPEN(out, "resources", '[');
    for (size_t i = 0; i < ledger->resources.count; i++)
        add_resource_json(report, ledger->resources.items[i]);
    JSON_CLOSE(out, ']');
    JSON_OPEN(out, "conflicts", '[');
    for (size_t i = 0; i < ledger->conflicts.count; i++)
        add_conflict_json(report, &ledger->conflicts.items[i]);
    JSON_CLOSE(out, ']');
    JSON_INT(out, "conflict_count", count_conflicts(ledger));
    JSON_INT(out, "lost", ledger->lost.records);
    JSON_INT(out, "uncounted_losses", ledger->lost.uncounted);
    buffer_add_text(out, TEXT("}\n"));
}

static bool take_item(void *ledger, const struct feed_item *item)
{
    MAY_SPILL();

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
    spill_allow(true);
    lock_ledger_finish(&report.ledger);
    if (status == EXIT_OK || report.ledger.resources.count > 0) {
        (as_json ? add_json : add_text)(&report);
        fwrite(report.out.data, 1, report.out.length, stdout);
    }
    spill_allow(false);
    feed_close(report.feed);
    lock_ledger_free(&report.ledger);
    buffer_free(&report.out);
    return status;
}
