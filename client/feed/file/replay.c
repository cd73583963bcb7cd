#include "client/feed/file/replay.h"

#include "client/archive/reader.h"
#include "client/feed/clock/agent_clock.h"
#include "client/feed/counters/name_space.h"
#include "client/base/pcp.h"
#include "client/feed/clock/probe_record.h"
#include "client/feed/counters/sampler.h"
#include "client/feed/events/streams.h"
#include "metrics/catalog.h"

#include <stdlib.h>

enum {
    STRETCH_SIZE = 256 * 1024,
    PREVIEW_RECORDS = 4096,
    NO_MEMBER = -1
};

#define PROGRESS_STEP 0.005

struct place {
    size_t member;
    struct archive_position position;
};

struct stretch {
    struct place start;
    size_t records;
    struct agent_clock clock; /* after its first record */
    struct time_range extent; /* on the axis */
};

/* The agent's clock as of a record of counters, for placing what is derived from them. */
struct clock_note {
    int64_t time; /* pmcd's */
    struct agent_clock clock;
};

/* What the first reading has learnt, up to the frontier. */
struct survey {
    struct place frontier;
    struct stretch *stretches;
    size_t stretch_count;
    struct streams *streams;
    struct agent_clock clock;
    struct stamp last;
    struct buffer damage; /* struct error, one after the other */
    struct buffer clock_notes;
    bool has_events, skips_events;
};

/* The archive that is open. */
struct member {
    size_t index;
    struct archive_reader *reader;
    int context; /* for the metadata; negative if that is unreadable */
    int domain;
};

struct replay {
    struct outlet outlet;
    struct stored stored;
    struct sampler *sampler;
    struct survey survey;
    struct member member;
    struct probe_burst first_probes; /* all zeros for none */
    off_t total_size;
    double reported;
};

static void close_member(struct member *member)
{
    archive_reader_free(member->reader);
    if (member->reader && member->context >= 0)
        pmDestroyContext(member->context);
    *member = (struct member){.index = (size_t)NO_MEMBER, .context = -1};
}

static int find_domain(void)
{
    static const char *const names[] = {"weave.events", "weave.filtered", "weave.packed",
                                        "weave.clock.now", "weave.probe.epoch"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        pmID pmid = pcp_lookup(names[i]);
        if (pmid != PM_ID_NULL)
            return (int)pmID_domain(pmid);
    }
    return WEAVE_DEFAULT_DOMAIN;
}

static void open_member(struct replay *replay, size_t index)
{
    struct member *member = &replay->member;
    const struct archive *archive = &replay->stored.archives[index];

    close_member(member);
    member->index = index;
    member->reader = archive_reader_new(archive);
    member->context = pmNewContext(PM_CONTEXT_ARCHIVE, archive->base);
    member->domain = member->context >= 0 ? find_domain() : WEAVE_DEFAULT_DOMAIN;
}

static int count_slots(enum metric_id metric)
{
    pmID pmid = pcp_lookup(catalog_metrics[metric].name);
    int *numbers, count;
    char **names;
    pmDesc desc;

    if (pmid == PM_ID_NULL || pmLookupDesc(pmid, &desc) < 0)
        return 0;
    if (desc.indom == PM_INDOM_NULL ||
        (count = pmGetInDomArchive(desc.indom, &numbers, &names)) <= 0)
        return 1;
    free(numbers);
    free(names);
    return count;
}

static void report_damage(struct replay *replay, const struct error *damage)
{
    outlet_notice(&replay->outlet, NOTICE_DAMAGE, "", "%s", damage->message);
    outlet_set_state(&replay->outlet, HOST_DAMAGED, damage);
}

static void found_damage(struct replay *replay, const struct error *damage)
{
    buffer_add(&replay->survey.damage, damage, sizeof *damage);
    report_damage(replay, damage);
}

/* Events can be read without the metadata; counters cannot. */
static void check_metadata(struct replay *replay)
{
    const struct outlet *outlet = &replay->outlet;
    const char *base = replay->stored.archives[replay->member.index].base;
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
    if (place.member != replay->member.index) {
        open_member(replay, place.member);
        sampler_break(replay->sampler);
        sampler_bind(replay->sampler, replay->member.context >= 0);
        if (replay->member.context < 0)
            check_metadata(replay);
        else if (count_slots(METRIC_EVENTS) + count_slots(METRIC_FILTERED) +
                     count_slots(METRIC_PACKED) >
                 1)
            streams_expect_overlap(replay->survey.streams);
    }
    archive_reader_seek(replay->member.reader, place.position);
}

static bool holds_batches(const pmValueSet *values, int domain)
{
    return values->pmid == catalog_pmid(METRIC_EVENTS, domain) ||
           values->pmid == catalog_pmid(METRIC_FILTERED, domain) ||
           values->pmid == catalog_pmid(METRIC_PACKED, domain);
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
        uint64_t slot = (uint64_t)values->pmid << 32 | (uint32_t)value->inst;
        if (!is_first_reading) {
            streams_reread(survey->streams, slot, value->value.pval);
        } else if (!streams_read(survey->streams, slot, value->value.pval, now, &error)) {
            error_set(&error, "%s: %s", replay->stored.archives[replay->member.index].base,
                      error.message);
            found_damage(replay, &error);
        }
    }
}

static struct stamp take_record(struct replay *replay, const struct archive_record *record,
                                struct agent_clock *clock, bool is_first_reading)
{
    int domain = replay->member.domain;
    struct stamp now = agent_clock_read(clock, domain, record->time, record->sets, record->count);
    struct probe_burst burst;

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

static bool is_wanted(const struct replay *replay, size_t index)
{
    struct time_range window = replay->outlet.orders.window;
    const struct stretch *stretch = &replay->survey.stretches[index];

    return index < replay->survey.stretch_count && stretch->extent.start <= window.end &&
           stretch->extent.end >= window.start;
}

static bool reread(struct replay *replay)
{
    const struct survey *survey = &replay->survey;
    struct archive_record record;
    struct error known;

    for (size_t i = 0; i < survey->stretch_count; i++) {
        const struct stretch *stretch = &survey->stretches[i];
        struct agent_clock clock = stretch->clock;
        /* A rate needs the sample before it. */
        if (!is_wanted(replay, i) && !is_wanted(replay, i + 1) && i + 1 < survey->stretch_count) {
            sampler_break(replay->sampler);
            continue;
        }
        go_to(replay, stretch->start);
        for (size_t k = 0; k < stretch->records; k++)
            if (archive_reader_next(replay->member.reader, &record, &known) > 0)
                take_record(replay, &record, &clock, false);
        if (!between_stretches(replay, stretch->start))
            return false;
    }
    return true;
}

static bool is_long_enough(struct archive_position from, struct archive_position to)
{
    return to.volume != from.volume || to.offset - from.offset >= STRETCH_SIZE;
}

static void note_clock(struct replay *replay, const struct archive_record *record)
{
    struct survey *survey = &replay->survey;
    const struct clock_note *notes = (const struct clock_note *)survey->clock_notes.data;
    size_t count = survey->clock_notes.length / sizeof *notes;
    bool has_counters = false;

    for (size_t i = 0; i < record->count && !has_counters; i++)
        has_counters = (int)pmID_domain(record->sets[i]->pmid) != replay->member.domain;
    if (count == 0 || (has_counters && notes[count - 1].clock.lead != survey->clock.lead))
        buffer_add(&survey->clock_notes, &(struct clock_note){record->time, survey->clock},
                   sizeof *notes);
}

/* Reads one more stretch at the frontier, and moves that on. */
static void survey_stretch(struct replay *replay)
{
    struct survey *survey = &replay->survey;
    struct stretch stretch = {.start = survey->frontier};
    struct archive_record record;
    struct error damage;
    int got;

    replay->outlet.extent = (struct time_range){TIME_MAX, TIME_MIN};
    while ((got = archive_reader_next(replay->member.reader, &record, &damage)) != 0) {
        if (got > 0) {
            survey->last = take_record(replay, &record, &survey->clock, true);
            note_clock(replay, &record);
        } else {
            if (!survey->skips_events)
                streams_lose(survey->streams, LOSS_ARCHIVE_DAMAGED, survey->last);
            found_damage(replay, &damage);
        }
        if (stretch.records++ == 0)
            stretch.clock = survey->clock;
        survey->frontier.position = archive_reader_tell(replay->member.reader);
        if (is_long_enough(stretch.start.position, survey->frontier.position))
            break;
    }
    if (got == 0)
        survey->frontier = (struct place){.member = survey->frontier.member + 1};
    if (stretch.records == 0)
        return;
    stretch.extent = replay->outlet.extent;
    survey->stretches = must_realloc(survey->stretches, survey->stretch_count + 1, sizeof stretch);
    survey->stretches[survey->stretch_count++] = stretch;
}

static bool survey_the_rest(struct replay *replay)
{
    struct place *frontier = &replay->survey.frontier;

    for (size_t open = (size_t)NO_MEMBER; frontier->member < replay->stored.archive_count;) {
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

/* Only pmFetch() computes them, so libpcp has to read the archive too. */
static void read_derived(struct replay *replay, size_t member)
{
    const struct survey *survey = &replay->survey;
    const struct clock_note *note = (const struct clock_note *)survey->clock_notes.data;
    size_t notes_left = survey->clock_notes.length / sizeof *note;
    struct buffer derived = {0};
    pcp_result *result;
    size_t count;

    go_to(replay, (struct place){.member = member});
    const pmID *pmids = sampler_metrics(replay->sampler, &count);
    for (size_t i = 0; i < count; i++)
        if (pmid_is_derived(pmids[i]))
            buffer_add(&derived, &pmids[i], sizeof *pmids);
    count = derived.length / sizeof *pmids;
    if (count > 0 && survey->damage.length > 0) {
        outlet_notice(&replay->outlet, NOTICE_OTHER, "",
                      "derived metrics cannot be computed from a damaged archive");
        count = 0;
    }
    while (count > 0 && notes_left > 0 && !outlet_is_recalled(&replay->outlet) &&
           pmFetchHighRes((int)count, (pmID *)derived.data, &result) >= 0) {
        int64_t time = nanoseconds_of(result->timestamp);
        for (; notes_left > 1 && note[1].time <= time; notes_left--)
            note++;
        for (int i = 0; i < result->numpmid; i++)
            sampler_take(replay->sampler, result->vset[i],
                         (struct stamp){wrapping_add(time, note->clock.lead), note->clock.tag});
        pcp_free_result(result);
    }
    buffer_free(&derived);
}

static void forget_survey(struct replay *replay)
{
    struct survey *survey = &replay->survey;

    free(survey->stretches);
    streams_free(survey->streams);
    buffer_free(&survey->damage);
    buffer_free(&survey->clock_notes);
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
        if (replay->first_probes.probes[0].sent)
            correction_add(&outlet->probes, &replay->first_probes);
        survey->last.time = replay->stored.archives[0].label.start;
    }
    close_member(&replay->member);
    replay->reported = 0;
    streams_rewind(survey->streams);
    const struct error *damage = (const struct error *)survey->damage.data;
    for (size_t i = 0; i < survey->damage.length / sizeof *damage; i++)
        report_damage(replay, &damage[i]);
}

static void read_window(struct replay *replay)
{
    struct outlet *outlet = &replay->outlet;
    struct error problem;

    start_reading(replay);
    if (!reread(replay) || !survey_the_rest(replay))
        return;
    streams_end(replay->survey.streams);
    for (size_t i = 0; i < replay->stored.archive_count && sampler_has_derived(replay->sampler);
         i++)
        read_derived(replay, i);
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
            open_member(replay, 0);
        else
            name_space_list(outlet, replay->member.context >= 0);
    }
    close_member(&replay->member);
    forget_survey(replay);
    sampler_free(replay->sampler);
    stored_free(&replay->stored);
    outlet_free(outlet);
    free(replay);
}

/* In an archive that was cut, events come before the first probes, which must place them too. */
static struct agent_clock read_first_clock(struct replay *replay)
{
    struct agent_clock clock = {0};
    struct archive_record record;
    struct probe_burst burst;
    struct error found_later;

    open_member(replay, 0);
    bool has_metadata = replay->member.context >= 0;
    bool needs_clock = has_metadata && pcp_lookup("weave.clock.now") != PM_ID_NULL;
    bool needs_probes = has_metadata && pcp_lookup("weave.probe.epoch") != PM_ID_NULL;
    for (int i = 0; i < PREVIEW_RECORDS && (needs_clock || needs_probes) &&
                    archive_reader_next(replay->member.reader, &record, &found_later) > 0;
         i++) {
        if (needs_clock)
            agent_clock_read(&clock, replay->member.domain, record.time, record.sets, record.count);
        needs_clock &= clock.lead == 0;
        if (needs_probes &&
            probe_record_read(replay->member.domain, record.sets, record.count, &burst)) {
            replay->first_probes = burst;
            correction_add(&replay->outlet.probes, &burst);
            needs_probes = false;
        }
    }
    close_member(&replay->member);
    return clock;
}

/* The first records tell how the host's times are corrected, and so roughly what it covers. */
static void preview(struct replay *replay, bool raw)
{
    struct outlet *outlet = &replay->outlet;
    const struct stored *stored = &replay->stored;
    struct time_range range = {stored->archives[0].label.start,
                               stored->archives[stored->archive_count - 1].end};
    struct agent_clock clock = read_first_clock(replay);

    outlet->orders.fixed.raw = raw;
    outlet_advance(outlet, (struct stamp){wrapping_add(range.start, clock.lead), clock.tag});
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
