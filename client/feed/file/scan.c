#include "client/feed/file/scan.h"

#include "client/base/pcp.h"
#include "client/feed/counters/name_space.h"
#include "client/feed/events/slots.h"
#include "metrics/util/glob.h"

#define PROGRESS_STEP 0.005

void scan_init(struct scan *scan, struct replay *replay)
{
    *scan = (struct scan){.replay = replay,
                          .output = &replay->output,
                          .streams = streams_new(&replay->output),
                          .skips_events = replay->output.request.no_events,
                          .last.time = replay->stored.archives[0].label.start,
                          .probe_bounds = {NO_RANGE, NO_RANGE, 0}};
    for (size_t i = 0; i < replay->stored.archive_count; i++)
        scan->total_size +=
            archive_bytes_after(&replay->stored.archives[i], (struct archive_position){0});
    if (replay->first.has_probes)
        probe_bounds_add(&scan->probe_bounds, &replay->first.probes);
}

void scan_free(struct scan *scan)
{
    streams_free(scan->streams);
    free(scan->open.items);
    free(scan->clock_notes.items);
    free(scan->given.items);
}

static void report_damage(struct scan *scan, const struct error *damage)
{
    scan->has_damage = true;
    output_notice(scan->output, NOTICE_DAMAGE, "", "%s", damage->message);
    output_set_state(scan->output, HOST_DAMAGED, damage);
}

static void report_gap(struct scan *scan, const struct error *damage)
{
    if (!scan->skips_events)
        streams_lose(scan->streams, LOSS_ARCHIVE_DAMAGED, scan->last);
    report_damage(scan, damage);
}

/* Events can be read without the metadata; counters cannot. */
static void check_metadata(struct scan *scan)
{
    const struct read_request *request = &scan->output->request;
    const char *base = scan->archive->base;
    struct error damage;

    if (scan->replay->member.context == PM_ERR_LOGFILE &&
        glob_match(TEXT("*.zst"), text_of(scan->archive->volumes[0].path)))
        error_set(&damage, "this release of PCP cannot read the counters of %s: run unzstd on it",
                  base);
    else if (!strchr(base, ','))
        error_set(&damage,
                  "%s has no counters to show, since its .meta or .index is unreadable: %s", base,
                  PCP_ERROR(scan->replay->member.context));
    else if (request->metric_count > 0 || request->options.every_metric)
        error_set(&damage, "PCP cannot read the counters of %s, whose name has a comma: rename it",
                  base);
    else
        return;
    output_notice(scan->output, NOTICE_DAMAGE, "", "%s", damage.message);
    output_set_state(scan->output, HOST_DAMAGED, &damage);
}

void scan_open_archive(struct scan *scan)
{
    struct replay *replay = scan->replay;

    if (replay->member.archive == scan->archive)
        return;
    member_open(&replay->member, scan->archive);
    sampler_break(replay->sampler);
    sampler_unbind(replay->sampler);
    if (replay->member.context >= 0)
        sampler_bind(replay->sampler, &replay->member.names, NOTICE_METRIC);
    else
        check_metadata(scan);
    scan->domain = scan->domain < 0 ? replay->member.domain : scan->domain;
}

void scan_begin_archive(struct scan *scan, const struct archive *archive)
{
    struct error damage;

    scan->archive = archive;
    scan->domain = -1;
    scan->position = (struct archive_position){0};
    scan->inherited = scan->clock;
    if (archive->lacks_start) {
        error_set(&damage, "%s.%d is missing", archive->base, archive->volumes[0].number - 1);
        report_gap(scan, &damage);
    }
}

void scan_end_archive(struct scan *scan)
{
    for (size_t i = 0; i < scan->open.count && !scan->archive->is_growing; i++) {
        scan->cut_short = scan->archive->base;
        if (!scan->skips_events)
            streams_lose_at(scan->streams, LOSS_RECORDING_CUT, scan->open.items[i].last);
    }
    scan->open.count = 0;
    scan->size_before += archive_bytes_after(scan->archive, (struct archive_position){0});
}

/* Returns whether to read on. */
static bool tell_progress(struct scan *scan)
{
    struct host_output *output = scan->output;
    off_t done = scan->size_before + archive_bytes_before(scan->archive, scan->position);

    output->status.progress = (double)done / (double)max_i64(scan->total_size, done + 1);
    if (output->status.progress - scan->reported >= PROGRESS_STEP) {
        scan->reported = output->status.progress;
        output_flush(output);
    }
    if (scan->replay->member.archive && hub_pending(output->hub, output->host) & HUB_LIST_METRICS)
        name_space_list(output, scan->replay->member.context >= 0);
    return !output_is_cancelled(output);
}

static void recall_record(struct streams *streams, const struct archive_record *record, int domain)
{
    for (size_t i = 0; i < record->count; i++) {
        const pmValueSet *values = record->sets[i];
        if (!holds_batches(values, domain) || values->valfmt == PM_VAL_INSITU)
            continue;
        for (const pmValue *value = values->vlist; value - values->vlist < values->numval; value++)
            streams_recall(streams, slot_of(record, values, value), value->value.pval);
    }
}

static void recall_stretch(struct streams *streams, const struct read_stretch *stretch)
{
    struct archive_reader *reader = archive_reader_new(stretch->archive);
    struct archive_record record;
    struct error known;

    archive_reader_seek(reader, stretch->start);
    for (int got = 1; got != 0 && position_compare(archive_reader_tell(reader), stretch->end) < 0;)
        if ((got = archive_reader_next(reader, &record, &known)) > 0)
            recall_record(streams, &record, stretch->domain);
    archive_reader_free(reader);
}

/* Repeats are looked for only where there can be any. The metadata cannot tell: it lists every
 * instance, logged or not. A second slot may repeat any event so far, since a durable subscription
 * starts in the past. */
static void count_slot(struct scan *scan, uint64_t slot)
{
    scan->first_slot = scan->first_slot ?: slot;
    if (slot == scan->first_slot || scan->has_second_slot)
        return;
    scan->has_second_slot = true;
    streams_expect_overlap(scan->streams);
    for (size_t i = 0; i < scan->given.count; i++)
        recall_stretch(scan->streams, &scan->given.items[i]);
}

static void count_slots(struct scan *scan, const struct archive_record *record)
{
    for (size_t i = 0; i < record->count && !scan->skips_events; i++) {
        const pmValueSet *values = record->sets[i];
        if (!holds_batches(values, scan->domain))
            continue;
        for (const pmValue *value = values->vlist; value - values->vlist < values->numval; value++)
            count_slot(scan, slot_of(record, values, value));
    }
}

static void move_to(struct scan *scan, struct archive_position next, bool has_given)
{
    struct read_stretch *last = scan->given.count ? &ARRAY_LAST(scan->given) : NULL;

    if (has_given && last && last->archive == scan->archive &&
        position_compare(last->end, scan->position) == 0)
        last->end = next;
    else if (has_given)
        *ARRAY_PUSH(scan->given) =
            (struct read_stretch){scan->archive, scan->domain, scan->position, next};
    scan->position = next;
}

void probe_bounds_add(struct probe_bounds *bounds, const struct probe_burst *burst)
{
    for (size_t i = 0; i < PROBES_KEPT; i++) {
        int64_t remote = time_clamp(burst->probes[i].remote);
        int64_t least = time_clamp(time_clamp(burst->probes[i].sent) - remote);
        int64_t most = time_clamp(time_clamp(burst->probes[i].received) - remote);
        if (!range_is_empty(bounds->probed))
            bounds->longest_gap = max_i64(bounds->longest_gap, remote - bounds->probed.end);
        bounds->probed = range_union(bounds->probed, (struct time_range){remote, remote});
        bounds->shifts = range_union(
            bounds->shifts, (struct time_range){min_i64(least, most), max_i64(least, most)});
    }
}

/* The correction outlasts the pass, since fitting it takes time. */
static void take_probes(struct scan *scan, const struct probe_burst *burst)
{
    if (scan->probes_passed++ == scan->replay->probes_added) {
        correction_add(&scan->output->probes, burst);
        scan->replay->probes_added++;
    }
    probe_bounds_add(&scan->probe_bounds, burst);
    output_put_probes(scan->output, burst);
}

static void take_batches(struct scan *scan, const struct archive_record *record,
                         const pmValueSet *values, struct stamp now)
{
    struct error error;

    scan->has_events |= values->numval != PM_ERR_PERMISSION;
    if (scan->skips_events || values->valfmt == PM_VAL_INSITU)
        return;
    for (const pmValue *value = values->vlist; value - values->vlist < values->numval; value++) {
        if (streams_read(scan->streams, slot_of(record, values, value), value->value.pval, now,
                         &error))
            continue;
        error_set(&error, "%s: %s", scan->archive->base, error.message);
        report_damage(scan, &error);
    }
}

static void take_values(struct scan *scan, const struct archive_record *record, struct stamp now)
{
    for (size_t i = 0; i < record->count; i++)
        if (holds_batches(record->sets[i], scan->domain))
            take_batches(scan, record, record->sets[i], now);
        else
            sampler_take_logged(scan->replay->sampler, record->sets[i], record->time, now);
    output_advance(scan->output, now);
}

static void take_record(struct scan *scan, const struct archive_record *record)
{
    int domain = scan->domain;
    struct agent_clock before = scan->clock;
    struct stamp now =
        agent_clock_read(&scan->clock, domain, record->time, record->sets, record->count);
    uint32_t open = record_mark_number(record, MARK_OPEN, domain);
    uint32_t ended = record_mark_number(record, MARK_ENDED, domain);
    struct probe_burst burst;

    scan->has_damage |= record->is_torn;
    count_slots(scan, record);
    streams_set_recording(scan->streams, open);
    output_tell_of_step(scan->output, &before, &scan->clock);
    if (record->count == 0)
        sampler_break(scan->replay->sampler);
    if (probe_record_read(domain, record->sets, record->count, &burst))
        take_probes(scan, &burst);
    else
        take_values(scan, record, now);
    scan->last = now;
    streams_end_recording(scan->streams, ended);
    marks_note(&scan->open, open, true, now);
    marks_note(&scan->open, ended, false, now);
    if (record_has_mark(record, MARK_STOPPED, domain))
        scan->stopped = scan->archive->base;
    derived_note_clock(&scan->clock_notes, record, domain, &scan->clock);
}

bool scan_read(struct scan *scan, struct archive_position end, struct indexer *indexer)
{
    struct archive_record record;
    struct error damage;
    bool reads_on = true;

    scan_open_archive(scan);
    struct archive_reader *reader = scan->replay->member.reader;
    archive_reader_seek(reader, scan->position);
    while (reads_on && position_compare(scan->position, end) < 0) {
        int got = archive_reader_next(reader, &record, &damage);
        struct archive_position next = archive_reader_tell(reader);
        if (got > 0) {
            streams_set_tap(scan->streams, indexer ? indexer_begin_record(indexer, &record) : NULL);
            take_record(scan, &record);
        } else if (got < 0) {
            scan->gaps++;
            report_gap(scan, &damage);
        }
        if (indexer && got > 0)
            indexer_end_record(indexer, &record, next);
        else if (indexer && got < 0)
            indexer_add_gap(indexer, next);
        move_to(scan, next, true);
        if (got == 0)
            break;
        reads_on = tell_progress(scan);
    }
    streams_set_tap(scan->streams, NULL);
    return reads_on;
}

bool scan_may_pass(const struct scan *scan, const struct notes *notes)
{
    for (size_t i = 0; i < notes->streams.count; i++)
        if (streams_would_repeat(scan->streams, &notes->streams.items[i].batches))
            return false;
    return true;
}

bool scan_may_summarise(const struct scan *scan, const struct notes *notes)
{
    uint64_t slot = scan->first_slot;

    for (size_t i = 0; i < notes->streams.count; i++) {
        const struct stream_note *note = &notes->streams.items[i];
        slot = slot ?: note->batches.slot;
        if (!note->is_end && note->batches.slot != slot)
            return false;
    }
    return !scan->has_second_slot;
}

static const struct agent_clock *clock_or_inherited(const struct scan *scan,
                                                    const struct agent_clock *clock)
{
    return clock->is_known ? clock : &scan->inherited;
}

static struct stamp stamp_of(const struct scan *scan, struct moment moment)
{
    if (moment.is_known)
        return moment.stamp;
    return (struct stamp){wrapping_add(moment.stamp.time, scan->inherited.lead),
                          scan->inherited.tag};
}

static void start_span(void *streams, const struct held_event *span)
{
    streams_start_span(streams, &span->event, span->epoch);
}

static void pass_streams(struct scan *scan, const struct notes *notes)
{
    for (size_t i = 0; i < notes->streams.count; i++) {
        const struct stream_note *note = &notes->streams.items[i];
        if (note->is_end) {
            streams_end_recording(scan->streams, (uint32_t)note->batches.recording);
            continue;
        }
        count_slot(scan, note->batches.slot);
        streams_pass(scan->streams, &note->batches, stamp_of(scan, note->first),
                     stamp_of(scan, note->last));
    }
    for (size_t i = 0; i < notes->ends.count; i++)
        streams_end_span(scan->streams, notes->ends.items[i].id, notes->ends.items[i].uid);
    running_visit(&notes->running, start_span, scan->streams);
    for (size_t i = 0; i < notes->own.count; i++) {
        struct event event = notes->own.items[i]->event;
        output_put_event(scan->output, &event);
    }
}

void scan_pass_probes(struct scan *scan, const struct notes *notes)
{
    for (size_t i = 0; i < notes->probes.count; i++) {
        if (notes->probes.items[i].follows_fetch)
            output_advance(scan->output, stamp_of(scan, notes->probes.items[i].when));
        take_probes(scan, &notes->probes.items[i].burst);
    }
}

bool scan_pass(struct scan *scan, const struct index_node *node, const struct notes *notes,
               bool has_given)
{
    for (size_t i = 0; i < notes->steps.count; i++)
        output_tell_of_step(scan->output, clock_or_inherited(scan, &notes->steps.items[i].before),
                            &notes->steps.items[i].after);
    if (!scan->skips_events)
        pass_streams(scan, notes);
    for (size_t i = 0; i < notes->recordings.count; i++) {
        const struct recording_note *note = &notes->recordings.items[i];
        marks_note(&scan->open, note->number, note->is_open, stamp_of(scan, note->last));
    }
    scan->has_events |= !!(node->flags & NODE_HAS_BATCHES);
    if (node->flags & NODE_HAS_STOPPED)
        scan->stopped = scan->archive->base;
    scan->clock = *clock_or_inherited(scan, &node->end_clock);
    scan->last = (struct stamp){wrapping_add(node->last_time, scan->clock.lead), scan->clock.tag};
    output_advance(scan->output, scan->last);
    move_to(scan, node->end, has_given);
    return tell_progress(scan);
}

void scan_read_counters(struct scan *scan, const struct index_node *leaf)
{
    struct agent_clock clock = *clock_or_inherited(scan, &leaf->start_clock);
    struct sampler *sampler = scan->replay->sampler;
    struct archive_record record;
    struct probe_burst burst;
    struct error damage;
    int got = 1;

    scan_open_archive(scan);
    struct archive_reader *reader = scan->replay->member.reader;
    archive_reader_seek(reader, leaf->start);
    while (position_compare(archive_reader_tell(reader), leaf->end) < 0 &&
           (got = archive_reader_next(reader, &record, &damage)) > 0) {
        struct stamp now =
            agent_clock_read(&clock, scan->domain, record.time, record.sets, record.count);
        bool has_probes = probe_record_read(scan->domain, record.sets, record.count, &burst);
        scan->has_damage |= record.is_torn;
        if (record.count == 0)
            sampler_break(sampler);
        for (size_t i = 0; i < record.count && !has_probes; i++)
            if (!holds_batches(record.sets[i], scan->domain))
                sampler_take_logged(sampler, record.sets[i], record.time, now);
        derived_note_clock(&scan->clock_notes, &record, scan->domain, &clock);
    }
    if (got < 0)
        report_damage(scan, &damage);
}
