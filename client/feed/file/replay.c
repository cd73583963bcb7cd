#include "client/feed/file/replay.h"

#include "client/base/pcp.h"
#include "client/feed/clock/probe_record.h"
#include "client/feed/counters/name_space.h"
#include "client/feed/events/marks.h"
#include "client/feed/events/streams.h"
#include "client/feed/file/derived.h"
#include "metrics/catalog/catalog.h"

enum {
    SEGMENT_SIZE = 256 * 1024
};

#define PROGRESS_STEP 0.005

struct replay_position {
    size_t member;
    struct archive_position position;
};

struct segment {
    struct replay_position start;
    size_t records;
    int domain;
    struct agent_clock clock; /* after its first record */
    struct time_range extent; /* on the axis */
};

/* What the first reading has learnt, up to the reached. */
struct archive_scan {
    struct replay_position reached;
    ARRAY_OF(struct segment) segments;
    struct streams *streams;
    struct agent_clock clock;
    struct stamp last;
    ARRAY_OF(struct error) damage;
    open_recordings open;
    const char *cut_short; /* an archive in which a recording lacks its end, or NULL */
    const char *stopped;   /* one whose recording reached a limit, or NULL */
    clock_notes clock_notes;
    bool has_events, skips_events, has_torn_record;
    uint64_t first_slot; /* or 0 */
    bool has_second_slot;
};

struct replay {
    struct host_output output;
    struct stored stored;
    struct sampler *sampler;
    struct archive_scan scan;
    struct archive_member member;
    struct first_clock first;
    off_t total_size;
    double reported;
};

static void report_damage(struct replay *replay, const struct error *damage)
{
    output_notice(&replay->output, NOTICE_DAMAGE, "", "%s", damage->message);
    output_set_state(&replay->output, HOST_DAMAGED, damage);
}

static void found_damage(struct replay *replay, const struct error *damage)
{
    *ARRAY_PUSH(replay->scan.damage) = *damage;
    report_damage(replay, damage);
}

/* Events can be read without the metadata; counters cannot. */
static void check_metadata(struct replay *replay)
{
    const struct host_output *output = &replay->output;
    const char *base = replay->member.archive->base;
    struct error damage;

    if (!strchr(base, ','))
        error_set(&damage,
                  "%s has no counters to show, since its .meta or .index is unreadable: %s", base,
                  PCP_ERROR(replay->member.context));
    else if (output->request.metric_count > 0 || output->request.options.every_metric)
        error_set(&damage, "PCP cannot read the counters of %s, whose name has a comma: rename it",
                  base);
    else
        return;
    report_damage(replay, &damage);
}

static void go_to(struct replay *replay, struct replay_position place)
{
    const struct archive *archive = &replay->stored.archives[place.member];

    if (archive != replay->member.archive) {
        member_open(&replay->member, archive);
        sampler_break(replay->sampler);
        sampler_unbind(replay->sampler);
        if (replay->member.context >= 0)
            sampler_bind(replay->sampler, &replay->member.names, NOTICE_METRIC);
        else
            check_metadata(replay);
    }
    archive_reader_seek(replay->member.reader, place.position);
}

static bool holds_batches(const pmValueSet *values, int domain)
{
    return values->pmid == catalog_pmid(METRIC_EVENTS, domain) ||
           values->pmid == catalog_pmid(METRIC_FILTERED, domain) ||
           values->pmid == catalog_pmid(METRIC_PACKED, domain);
}

/* A recorder's one stream goes back and forth between weave.events and weave.packed. */
static uint64_t slot_of(const struct archive_record *record, const pmValueSet *values,
                        const pmValue *value)
{
    int domain = (int)pmID_domain(values->pmid);

    if (record_has_mark(record, MARK_OPEN, domain))
        return (uint64_t)catalog_pmid(METRIC_EVENTS, domain) << 32 | PM_IN_NULL;
    return (uint64_t)values->pmid << 32 | (uint32_t)value->inst;
}

static bool is_wanted(const struct replay *replay, size_t index)
{
    struct time_range window = replay->output.request.window;
    const struct segment *segment = &replay->scan.segments.items[index];

    return index < replay->scan.segments.count && segment->extent.start <= window.end &&
           segment->extent.end >= window.start;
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

/* A second slot may repeat any event so far: a durable subscription starts in the past. */
static void expect_overlap(struct replay *replay)
{
    struct archive_scan *scan = &replay->scan;
    struct archive_reader *reader = NULL;
    struct archive_record record;
    struct error known;

    scan->has_second_slot = true;
    streams_expect_overlap(scan->streams);
    for (size_t i = 0, member = SIZE_MAX; i < scan->segments.count; i++) {
        const struct segment *segment = &scan->segments.items[i];
        if (!is_wanted(replay, i) && i + 1 < scan->segments.count)
            continue;
        if (member != segment->start.member) {
            member = segment->start.member;
            archive_reader_free(reader);
            reader = archive_reader_new(&replay->stored.archives[member]);
        }
        archive_reader_seek(reader, segment->start.position);
        for (size_t k = 0; k < segment->records; k++)
            if (archive_reader_next(reader, &record, &known) > 0)
                recall_record(scan->streams, &record, segment->domain);
    }
    archive_reader_free(reader);
}

/* Repeats are looked for only where there can be any. The metadata cannot tell: it lists every
 * instance, logged or not. */
static void count_slots(struct replay *replay, const struct archive_record *record)
{
    struct archive_scan *scan = &replay->scan;

    for (size_t i = 0; i < record->count && !scan->skips_events; i++) {
        const pmValueSet *values = record->sets[i];
        if (!holds_batches(values, replay->member.domain))
            continue;
        for (const pmValue *value = values->vlist; value - values->vlist < values->numval; value++)
            if (!scan->first_slot)
                scan->first_slot = slot_of(record, values, value);
            else if (scan->first_slot != slot_of(record, values, value) && !scan->has_second_slot)
                expect_overlap(replay);
    }
}

static void take_batches(struct replay *replay, const struct archive_record *record,
                         const pmValueSet *values, struct stamp now, bool is_first_reading)
{
    struct archive_scan *scan = &replay->scan;
    struct error error;

    scan->has_events |= values->numval != PM_ERR_PERMISSION;
    if (scan->skips_events || values->valfmt == PM_VAL_INSITU)
        return;
    for (const pmValue *value = values->vlist; value - values->vlist < values->numval; value++) {
        uint64_t slot = slot_of(record, values, value);
        if (is_first_reading ? streams_read(scan->streams, slot, value->value.pval, now, &error)
                             : streams_reread(scan->streams, slot, value->value.pval, &error))
            continue;
        error_set(&error, "%s: %s", replay->member.archive->base, error.message);
        (is_first_reading ? found_damage : report_damage)(replay, &error);
    }
}

static struct stamp take_record(struct replay *replay, const struct archive_record *record,
                                struct agent_clock *clock, bool is_first_reading)
{
    int domain = replay->member.domain;
    struct agent_clock before = *clock;
    struct stamp now = agent_clock_read(clock, domain, record->time, record->sets, record->count);
    struct probe_burst burst;

    output_tell_of_step(&replay->output, &before, clock);
    if (record->count == 0)
        sampler_break(replay->sampler);
    if (probe_record_read(domain, record->sets, record->count, &burst)) {
        if (is_first_reading)
            correction_add(&replay->output.probes, &burst);
        output_put_probes(&replay->output, &burst);
        return now;
    }
    for (size_t i = 0; i < record->count; i++)
        if (holds_batches(record->sets[i], domain))
            take_batches(replay, record, record->sets[i], now, is_first_reading);
        else
            sampler_take_logged(replay->sampler, record->sets[i], record->time, now);
    output_advance(&replay->output, now);
    return now;
}

static off_t size_of(const struct archive *archive)
{
    return archive_bytes_before(archive, (struct archive_position){archive->volume_count, 0});
}

/* Returns whether to read on. */
static bool between_segments(struct replay *replay, struct replay_position place)
{
    struct host_output *output = &replay->output;
    off_t done = archive_bytes_before(&replay->stored.archives[place.member], place.position);

    for (size_t i = 0; i < place.member; i++)
        done += size_of(&replay->stored.archives[i]);
    output->status.progress = (double)done / (double)max_i64(replay->total_size, done + 1);
    if (output->status.progress - replay->reported >= PROGRESS_STEP) {
        replay->reported = output->status.progress;
        output_flush(output);
    }
    if (hub_pending(output->hub, output->host) & HUB_LIST_METRICS)
        name_space_list(output, replay->member.context >= 0);
    return !output_is_cancelled(output);
}

static bool is_known_damage(const struct archive_scan *scan, const struct error *damage)
{
    for (size_t i = 0; i < scan->damage.count; i++)
        if (!strcmp(scan->damage.items[i].message, damage->message))
            return true;
    return false;
}

/* The files may be gone by now, as after pmlogger_daily has merged them. */
static void reread_segment(struct replay *replay, const struct segment *segment)
{
    struct agent_clock clock = segment->clock;
    struct archive_record record;
    struct error damage;

    go_to(replay, segment->start);
    for (size_t i = 0; i < segment->records; i++) {
        int got = archive_reader_next(replay->member.reader, &record, &damage);
        if (got > 0) {
            take_record(replay, &record, &clock, false);
        } else if (got < 0 && !is_known_damage(&replay->scan, &damage)) {
            report_damage(replay, &damage);
            return;
        }
    }
}

static bool reread(struct replay *replay)
{
    const struct archive_scan *scan = &replay->scan;

    for (size_t i = 0; i < scan->segments.count; i++) {
        const struct segment *segment = &scan->segments.items[i];
        /* A rate needs the sample before it. */
        if (!is_wanted(replay, i) && !is_wanted(replay, i + 1) && i + 1 < scan->segments.count) {
            sampler_break(replay->sampler);
            continue;
        }
        reread_segment(replay, segment);
        if (!between_segments(replay, segment->start))
            return false;
    }
    return true;
}

static bool is_long_enough(struct archive_position from, struct archive_position to)
{
    return to.volume != from.volume || to.offset - from.offset >= SEGMENT_SIZE;
}

static void found_gap(struct replay *replay, const struct error *damage)
{
    if (!replay->scan.skips_events)
        streams_lose(replay->scan.streams, LOSS_ARCHIVE_DAMAGED, replay->scan.last);
    found_damage(replay, damage);
}

static void end_member(struct replay *replay)
{
    struct archive_scan *scan = &replay->scan;

    for (size_t i = 0; i < scan->open.count && !replay->member.archive->is_growing; i++) {
        scan->cut_short = replay->member.archive->base;
        if (!scan->skips_events)
            streams_lose_at(scan->streams, LOSS_RECORDING_CUT, scan->open.items[i].last);
    }
    scan->open.count = 0;
    scan->reached = (struct replay_position){.member = scan->reached.member + 1};
}

/* Reads one more segment at the reached, and moves that on. */
static void scan_segment(struct replay *replay)
{
    struct archive_scan *scan = &replay->scan;
    const struct archive *archive = replay->member.archive;
    struct segment *segment = ARRAY_PUSH(scan->segments);
    struct archive_record record;
    struct error damage;
    int got;

    *segment = (struct segment){.start = scan->reached, .domain = replay->member.domain};
    replay->output.extent = (struct time_range){TIME_MAX, TIME_MIN};
    if (archive->lacks_start && archive_bytes_before(archive, segment->start.position) == 0) {
        error_set(&damage, "%s.%d is missing", archive->base, archive->volumes[0].number - 1);
        found_gap(replay, &damage);
    }
    while ((got = archive_reader_next(replay->member.reader, &record, &damage)) != 0) {
        if (got > 0) {
            scan->has_torn_record |= record.is_torn;
            count_slots(replay, &record);
            streams_set_recording(scan->streams,
                                  record_mark_number(&record, MARK_OPEN, segment->domain));
            scan->last = take_record(replay, &record, &scan->clock, true);
            streams_end_recording(scan->streams,
                                  record_mark_number(&record, MARK_ENDED, segment->domain));
            marks_read(&scan->open, &record, segment->domain, scan->last);
            if (record_has_mark(&record, MARK_STOPPED, segment->domain))
                scan->stopped = archive->base;
            derived_note_clock(&scan->clock_notes, &record, segment->domain, &scan->clock);
        } else {
            found_gap(replay, &damage);
        }
        if (segment->records++ == 0)
            segment->clock = scan->clock;
        scan->reached.position = archive_reader_tell(replay->member.reader);
        if (is_long_enough(segment->start.position, scan->reached.position))
            break;
    }
    if (got == 0)
        end_member(replay);
    segment->extent = replay->output.extent;
    scan->segments.count -= segment->records == 0;
}

static bool scan_the_rest(struct replay *replay)
{
    struct replay_position *reached = &replay->scan.reached;

    for (size_t open = SIZE_MAX; reached->member < replay->stored.archive_count;) {
        struct replay_position start = *reached;
        if (open != start.member)
            go_to(replay, start);
        open = start.member;
        scan_segment(replay);
        if (!between_segments(replay, start))
            return false;
    }
    return true;
}

static void read_derived(struct replay *replay)
{
    if (!sampler_has_derived(replay->sampler))
        return;
    if (replay->scan.damage.count > 0 || replay->scan.has_torn_record) {
        output_notice(&replay->output, NOTICE_METRIC, "",
                      "derived metrics cannot be computed from a damaged archive");
        return;
    }
    for (size_t i = 0; i < replay->stored.archive_count; i++) {
        go_to(replay, (struct replay_position){.member = i});
        derived_read(replay->sampler, &replay->output, &replay->scan.clock_notes);
    }
}

static void forget_scan(struct replay *replay)
{
    struct archive_scan *scan = &replay->scan;

    free(scan->segments.items);
    streams_free(scan->streams);
    free(scan->damage.items);
    free(scan->open.items);
    free(scan->clock_notes.items);
    *scan = (struct archive_scan){0};
    correction_clear(&replay->output.probes);
}

static void start_reading(struct replay *replay)
{
    struct host_output *output = &replay->output;
    struct archive_scan *scan = &replay->scan;

    if (output_take_request(output) || !scan->streams ||
        scan->skips_events != output->request.no_events) {
        forget_scan(replay);
        scan->streams = streams_new(output);
        scan->skips_events = output->request.no_events;
        if (replay->first.has_probes)
            correction_add(&output->probes, &replay->first.probes);
        scan->last.time = replay->stored.archives[0].label.start;
    }
    member_close(&replay->member);
    replay->reported = 0;
    streams_rewind(scan->streams);
    for (size_t i = 0; i < scan->damage.count; i++)
        report_damage(replay, &scan->damage.items[i]);
}

static void read_window(struct replay *replay)
{
    struct host_output *output = &replay->output;
    struct error problem;

    start_reading(replay);
    if (!reread(replay) || !scan_the_rest(replay))
        return;
    streams_end(replay->scan.streams);
    read_derived(replay);
    if (replay->scan.cut_short)
        output_notice(output, NOTICE_OTHER, "", "%s lacks the end of its recording",
                      replay->scan.cut_short);
    if (replay->scan.stopped)
        output_notice(output, NOTICE_OTHER, "", "%s lacks what came after its recording limit",
                      replay->scan.stopped);
    if (!replay->scan.has_events && !output->request.no_events &&
        output->status.state == HOST_CONNECTED) {
        error_set(&problem,
                  "%s holds no events: weave.events was not logged, or pmlogger was denied it; "
                  "name a metric to see its values",
                  output->status.source);
        output_set_state(output, HOST_NO_AGENT, &problem);
    }
    output_end(output);
}

static void serve(void *argument)
{
    struct replay *replay = argument;
    struct host_output *output = &replay->output;

    for (unsigned pending;
         !((pending = hub_await_pending(output->hub, output->host, TIME_MAX)) & HUB_CLOSED);) {
        if (pending & HUB_NEW_REQUEST)
            read_window(replay);
        else if (!replay->member.reader)
            member_open(&replay->member, &replay->stored.archives[0]);
        else
            name_space_list(output, replay->member.context >= 0);
    }
    member_close(&replay->member);
    forget_scan(replay);
    counter_sampler_free(replay->sampler);
    stored_free(&replay->stored);
    output_free(output);
    free(replay);
}

/* The first records tell how the host's times are corrected, and so roughly what it covers. */
static void preview(struct replay *replay, bool raw)
{
    struct host_output *output = &replay->output;
    const struct stored *stored = &replay->stored;
    struct time_range range = {stored->archives[0].label.start,
                               stored->archives[stored->archive_count - 1].end};
    const struct agent_clock *clock = &replay->first.clock;

    replay->first = member_read_first_clock(&stored->archives[0]);
    if (replay->first.has_probes)
        correction_add(&output->probes, &replay->first.probes);
    output->request.options.raw = raw;
    output_advance(output, (struct stamp){wrapping_add(range.start, clock->lead), clock->tag});
    int64_t shift = wrapping_sub(output->status.delivered, range.start);
    output->status.range =
        (struct time_range){output->status.delivered, wrapping_add(range.end, shift)};
    output->status.delivered = TIME_MIN;
}

void replay_start(struct hub *hub, size_t host, const struct stored *stored, bool raw,
                  struct feed_host *status)
{
    struct replay *replay = must_calloc(1, sizeof *replay);
    const struct archive_label *label = &stored->archives[0].label;

    replay->stored = *stored;
    output_init(&replay->output, hub, host, stored->source, label->host, label->zone);
    replay->sampler = counter_sampler_new(&replay->output);
    for (size_t i = 0; i < stored->archive_count; i++)
        replay->total_size += size_of(&stored->archives[i]);
    preview(replay, raw);
    *status = replay->output.status;
    hub_start_thread(hub, serve, replay);
}
