#include "client/feed/file/replay.h"

#include "client/base/pcp.h"
#include "client/feed/clock/probe_record.h"
#include "client/feed/counters/name_space.h"
#include "client/feed/events/streams.h"
#include "client/feed/file/derived.h"
#include "metrics/catalog/catalog.h"

enum {
    STRETCH_SIZE = 256 * 1024
};

#define PROGRESS_STEP 0.005

struct place {
    size_t member;
    struct archive_position position;
};

struct stretch {
    struct place start;
    size_t records;
    int domain;
    struct agent_clock clock; /* after its first record */
    struct time_range extent; /* on the axis */
};

/* What the first reading has learnt, up to the frontier. */
struct survey {
    struct place frontier;
    ARRAY_OF(struct stretch) stretches;
    struct streams *streams;
    struct agent_clock clock;
    struct stamp last;
    ARRAY_OF(struct error) damage;
    clock_notes clock_notes;
    bool has_events, skips_events, has_torn_record;
    uint64_t first_slot; /* or 0 */
    bool has_second_slot;
};

struct replay {
    struct outlet outlet;
    struct stored stored;
    struct sampler *sampler;
    struct survey survey;
    struct member member;
    struct first_clock first;
    off_t total_size;
    double reported;
};

static void report_damage(struct replay *replay, const struct error *damage)
{
    outlet_notice(&replay->outlet, NOTICE_DAMAGE, "", "%s", damage->message);
    outlet_set_state(&replay->outlet, HOST_DAMAGED, damage);
}

static void found_damage(struct replay *replay, const struct error *damage)
{
    *ARRAY_PUSH(replay->survey.damage) = *damage;
    report_damage(replay, damage);
}

/* Events can be read without the metadata; counters cannot. */
static void check_metadata(struct replay *replay)
{
    const struct outlet *outlet = &replay->outlet;
    const char *base = replay->member.archive->base;
    struct error damage;

    if (!strchr(base, ','))
        error_set(&damage,
                  "%s has no counters to show, since its .meta or .index is unreadable: %s", base,
                  PCP_ERROR(replay->member.context));
    else if (outlet->orders.metric_count > 0 || outlet->orders.fixed.every_metric)
        error_set(&damage, "PCP cannot read the counters of %s, whose name has a comma: rename it",
                  base);
    else
        return;
    report_damage(replay, &damage);
}

static void go_to(struct replay *replay, struct place place)
{
    const struct archive *archive = &replay->stored.archives[place.member];

    if (archive != replay->member.archive) {
        member_open(&replay->member, archive);
        sampler_break(replay->sampler);
        sampler_unbind(replay->sampler);
        if (replay->member.context >= 0)
            sampler_bind(replay->sampler, NOTICE_METRIC);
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

static uint64_t slot_of(const pmValueSet *values, const pmValue *value)
{
    return (uint64_t)values->pmid << 32 | (uint32_t)value->inst;
}

static bool is_wanted(const struct replay *replay, size_t index)
{
    struct time_range window = replay->outlet.orders.window;
    const struct stretch *stretch = &replay->survey.stretches.items[index];

    return index < replay->survey.stretches.count && stretch->extent.start <= window.end &&
           stretch->extent.end >= window.start;
}

static void recall_record(struct streams *streams, const struct archive_record *record, int domain)
{
    for (size_t i = 0; i < record->count; i++) {
        const pmValueSet *values = record->sets[i];
        if (!holds_batches(values, domain) || values->valfmt == PM_VAL_INSITU)
            continue;
        for (const pmValue *value = values->vlist; value - values->vlist < values->numval; value++)
            streams_recall(streams, slot_of(values, value), value->value.pval);
    }
}

/* A second slot may repeat any event so far: a durable subscription starts in the past. */
static void expect_overlap(struct replay *replay)
{
    struct survey *survey = &replay->survey;
    struct archive_reader *reader = NULL;
    struct archive_record record;
    struct error known;

    survey->has_second_slot = true;
    streams_expect_overlap(survey->streams);
    for (size_t i = 0, member = SIZE_MAX; i < survey->stretches.count; i++) {
        const struct stretch *stretch = &survey->stretches.items[i];
        if (!is_wanted(replay, i) && i + 1 < survey->stretches.count)
            continue;
        if (member != stretch->start.member) {
            member = stretch->start.member;
            archive_reader_free(reader);
            reader = archive_reader_new(&replay->stored.archives[member]);
        }
        archive_reader_seek(reader, stretch->start.position);
        for (size_t k = 0; k < stretch->records; k++)
            if (archive_reader_next(reader, &record, &known) > 0)
                recall_record(survey->streams, &record, stretch->domain);
    }
    archive_reader_free(reader);
}

/* Repeats are looked for only where there can be any. The metadata cannot tell: it lists every
 * instance, logged or not. */
static void count_slots(struct replay *replay, const struct archive_record *record)
{
    struct survey *survey = &replay->survey;

    for (size_t i = 0; i < record->count && !survey->skips_events; i++) {
        const pmValueSet *values = record->sets[i];
        if (!holds_batches(values, replay->member.domain))
            continue;
        for (const pmValue *value = values->vlist; value - values->vlist < values->numval; value++)
            if (!survey->first_slot)
                survey->first_slot = slot_of(values, value);
            else if (survey->first_slot != slot_of(values, value) && !survey->has_second_slot)
                expect_overlap(replay);
    }
}

static void take_batches(struct replay *replay, const pmValueSet *values, struct stamp now,
                         bool is_first_reading)
{
    struct survey *survey = &replay->survey;
    struct error error;

    survey->has_events |= values->numval != PM_ERR_PERMISSION;
    if (survey->skips_events || values->valfmt == PM_VAL_INSITU)
        return;
    for (const pmValue *value = values->vlist; value - values->vlist < values->numval; value++) {
        uint64_t slot = slot_of(values, value);
        if (is_first_reading ? streams_read(survey->streams, slot, value->value.pval, now, &error)
                             : streams_reread(survey->streams, slot, value->value.pval, &error))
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

    agent_clock_tell_of_step(&before, clock, &replay->outlet);
    if (record->count == 0)
        sampler_break(replay->sampler);
    if (probe_record_read(domain, record->sets, record->count, &burst)) {
        if (is_first_reading)
            correction_add(&replay->outlet.probes, &burst);
        outlet_put_probes(&replay->outlet, &burst);
        return now;
    }
    for (size_t i = 0; i < record->count; i++)
        if (holds_batches(record->sets[i], domain))
            take_batches(replay, record->sets[i], now, is_first_reading);
        else
            sampler_take(replay->sampler, record->sets[i], now);
    outlet_advance(&replay->outlet, now);
    return now;
}

static off_t size_of(const struct archive *archive)
{
    return archive_bytes_before(archive, (struct archive_position){archive->volume_count, 0});
}

/* Returns whether to read on. */
static bool between_stretches(struct replay *replay, struct place place)
{
    struct outlet *outlet = &replay->outlet;
    off_t done = archive_bytes_before(&replay->stored.archives[place.member], place.position);

    for (size_t i = 0; i < place.member; i++)
        done += size_of(&replay->stored.archives[i]);
    outlet->status.progress = (double)done / (double)max_i64(replay->total_size, done + 1);
    if (outlet->status.progress - replay->reported >= PROGRESS_STEP) {
        replay->reported = outlet->status.progress;
        outlet_flush(outlet);
    }
    if (hub_news(outlet->hub, outlet->host) & HUB_LIST_METRICS)
        name_space_list(outlet, replay->member.context >= 0);
    return !outlet_is_recalled(outlet);
}

static bool is_known_damage(const struct survey *survey, const struct error *damage)
{
    for (size_t i = 0; i < survey->damage.count; i++)
        if (!strcmp(survey->damage.items[i].message, damage->message))
            return true;
    return false;
}

/* The files may be gone by now, as after pmlogger_daily has merged them. */
static void reread_stretch(struct replay *replay, const struct stretch *stretch)
{
    struct agent_clock clock = stretch->clock;
    struct archive_record record;
    struct error damage;

    go_to(replay, stretch->start);
    for (size_t i = 0; i < stretch->records; i++) {
        int got = archive_reader_next(replay->member.reader, &record, &damage);
        if (got > 0) {
            take_record(replay, &record, &clock, false);
        } else if (got < 0 && !is_known_damage(&replay->survey, &damage)) {
            report_damage(replay, &damage);
            return;
        }
    }
}

static bool reread(struct replay *replay)
{
    const struct survey *survey = &replay->survey;

    for (size_t i = 0; i < survey->stretches.count; i++) {
        const struct stretch *stretch = &survey->stretches.items[i];
        /* A rate needs the sample before it. */
        if (!is_wanted(replay, i) && !is_wanted(replay, i + 1) && i + 1 < survey->stretches.count) {
            sampler_break(replay->sampler);
            continue;
        }
        reread_stretch(replay, stretch);
        if (!between_stretches(replay, stretch->start))
            return false;
    }
    return true;
}

static bool is_long_enough(struct archive_position from, struct archive_position to)
{
    return to.volume != from.volume || to.offset - from.offset >= STRETCH_SIZE;
}

static void found_gap(struct replay *replay, const struct error *damage)
{
    if (!replay->survey.skips_events)
        streams_lose(replay->survey.streams, LOSS_ARCHIVE_DAMAGED, replay->survey.last);
    found_damage(replay, damage);
}

/* Reads one more stretch at the frontier, and moves that on. */
static void survey_stretch(struct replay *replay)
{
    struct survey *survey = &replay->survey;
    const struct archive *archive = replay->member.archive;
    struct stretch *stretch = ARRAY_PUSH(survey->stretches);
    struct archive_record record;
    struct error damage;
    int got;

    *stretch = (struct stretch){.start = survey->frontier, .domain = replay->member.domain};
    replay->outlet.extent = (struct time_range){TIME_MAX, TIME_MIN};
    if (archive->lacks_start && archive_bytes_before(archive, stretch->start.position) == 0) {
        error_set(&damage, "%s.%d is missing", archive->base, archive->volumes[0].number - 1);
        found_gap(replay, &damage);
    }
    while ((got = archive_reader_next(replay->member.reader, &record, &damage)) != 0) {
        if (got > 0) {
            survey->has_torn_record |= record.is_torn;
            count_slots(replay, &record);
            survey->last = take_record(replay, &record, &survey->clock, true);
            derived_note_clock(&survey->clock_notes, &record, stretch->domain, &survey->clock);
        } else {
            found_gap(replay, &damage);
        }
        if (stretch->records++ == 0)
            stretch->clock = survey->clock;
        survey->frontier.position = archive_reader_tell(replay->member.reader);
        if (is_long_enough(stretch->start.position, survey->frontier.position))
            break;
    }
    if (got == 0)
        survey->frontier = (struct place){.member = survey->frontier.member + 1};
    stretch->extent = replay->outlet.extent;
    survey->stretches.count -= stretch->records == 0;
}

static bool survey_the_rest(struct replay *replay)
{
    struct place *frontier = &replay->survey.frontier;

    for (size_t open = SIZE_MAX; frontier->member < replay->stored.archive_count;) {
        struct place start = *frontier;
        if (open != start.member)
            go_to(replay, start);
        open = start.member;
        survey_stretch(replay);
        if (!between_stretches(replay, start))
            return false;
    }
    return true;
}

static void read_derived(struct replay *replay)
{
    if (!sampler_has_derived(replay->sampler))
        return;
    if (replay->survey.damage.count > 0 || replay->survey.has_torn_record) {
        outlet_notice(&replay->outlet, NOTICE_METRIC, "",
                      "derived metrics cannot be computed from a damaged archive");
        return;
    }
    for (size_t i = 0; i < replay->stored.archive_count; i++) {
        go_to(replay, (struct place){.member = i});
        derived_read(replay->sampler, &replay->outlet, &replay->survey.clock_notes);
    }
}

static void forget_survey(struct replay *replay)
{
    struct survey *survey = &replay->survey;

    free(survey->stretches.items);
    streams_free(survey->streams);
    free(survey->damage.items);
    free(survey->clock_notes.items);
    *survey = (struct survey){0};
    correction_clear(&replay->outlet.probes);
}

static void start_reading(struct replay *replay)
{
    struct outlet *outlet = &replay->outlet;
    struct survey *survey = &replay->survey;

    if (outlet_take_orders(outlet) || !survey->streams ||
        survey->skips_events != outlet->orders.no_events) {
        forget_survey(replay);
        survey->streams = streams_new(outlet);
        survey->skips_events = outlet->orders.no_events;
        if (replay->first.has_probes)
            correction_add(&outlet->probes, &replay->first.probes);
        survey->last.time = replay->stored.archives[0].label.start;
    }
    member_close(&replay->member);
    replay->reported = 0;
    streams_rewind(survey->streams);
    for (size_t i = 0; i < survey->damage.count; i++)
        report_damage(replay, &survey->damage.items[i]);
}

static void read_window(struct replay *replay)
{
    struct outlet *outlet = &replay->outlet;
    struct error problem;

    start_reading(replay);
    if (!reread(replay) || !survey_the_rest(replay))
        return;
    streams_end(replay->survey.streams);
    read_derived(replay);
    if (!replay->survey.has_events && !outlet->orders.no_events &&
        outlet->status.state == HOST_CONNECTED) {
        error_set(&problem,
                  "%s holds no events: weave.events was not logged, or pmlogger was denied it; "
                  "name a metric to see its values",
                  outlet->status.source);
        outlet_set_state(outlet, HOST_NO_AGENT, &problem);
    }
    outlet_end(outlet);
}

static void serve(void *argument)
{
    struct replay *replay = argument;
    struct outlet *outlet = &replay->outlet;

    for (unsigned news;
         !((news = hub_await_news(outlet->hub, outlet->host, TIME_MAX)) & HUB_CLOSED);) {
        if (news & HUB_NEW_ORDERS)
            read_window(replay);
        else if (!replay->member.reader)
            member_open(&replay->member, &replay->stored.archives[0]);
        else
            name_space_list(outlet, replay->member.context >= 0);
    }
    member_close(&replay->member);
    forget_survey(replay);
    sampler_free(replay->sampler);
    stored_free(&replay->stored);
    outlet_free(outlet);
    free(replay);
}

/* The first records tell how the host's times are corrected, and so roughly what it covers. */
static void preview(struct replay *replay, bool raw)
{
    struct outlet *outlet = &replay->outlet;
    const struct stored *stored = &replay->stored;
    struct time_range range = {stored->archives[0].label.start,
                               stored->archives[stored->archive_count - 1].end};
    const struct agent_clock *clock = &replay->first.clock;

    replay->first = member_read_first_clock(&stored->archives[0]);
    if (replay->first.has_probes)
        correction_add(&outlet->probes, &replay->first.probes);
    outlet->orders.fixed.raw = raw;
    outlet_advance(outlet, (struct stamp){wrapping_add(range.start, clock->lead), clock->tag});
    int64_t shift = wrapping_sub(outlet->status.delivered, range.start);
    outlet->status.range =
        (struct time_range){outlet->status.delivered, wrapping_add(range.end, shift)};
    outlet->status.delivered = TIME_MIN;
}

void replay_start(struct hub *hub, size_t host, const struct stored *stored, bool raw,
                  struct feed_host *status)
{
    struct replay *replay = must_calloc(1, sizeof *replay);
    const struct archive_label *label = &stored->archives[0].label;

    replay->stored = *stored;
    outlet_init(&replay->outlet, hub, host, stored->source, label->host, label->zone);
    replay->sampler = sampler_new(&replay->outlet);
    for (size_t i = 0; i < stored->archive_count; i++)
        replay->total_size += size_of(&stored->archives[i]);
    preview(replay, raw);
    *status = replay->outlet.status;
    hub_start_thread(hub, serve, replay);
}
