#include "client/record/host_archive.h"

#include "client/archive/archive.h"
#include "client/feed/events/marks.h"
#include "client/feed/index/follower.h"
#include "client/record/describer.h"
#include "client/record/pace.h"
#include "client/record/unpacker.h"

/* A record of the archive takes 700 bytes besides its events, so a few events wait for more. */
#define LONGEST_HOLD (400 * MILLISECOND)
#define LARGEST_HELD (16 * KIBIBYTE)
/* The end of a recording waits for no more events than this to be indexed. */
#define INDEXED_AT_END_MAX 500000

struct host_archive {
    struct archive_writer *writer;
    struct index_follower *follower;
    struct allowance *allowance;
    struct describer describer;
    struct unpacker *unpacker;
    struct pace pace;
    struct root_span *root; /* or NULL */
    char *host;
    int domain;
    uint32_t number;
    bool always_packs, is_whole, has_told_of_stop;
    int64_t time;       /* of the last fetch, as is the stamp */
    int64_t held_since; /* of the unpacker's open batch; or 0 */
    struct stamp stamp, stopped_at;
    ARRAY_OF(const pmValueSet *) sets; /* for the next record */
    struct event_count written, dropped;
    uint64_t packed;
};

static bool put_record(struct host_archive *archive, const pmValueBlock *batch,
                       enum recording_mark mark)
{
    pmValueSet marked = mark_make(mark, archive->domain, archive->number);
    pmValueSet stopped = mark_make(MARK_STOPPED, archive->domain, archive->number);
    struct error error;

    if (archive->has_told_of_stop)
        *ARRAY_PUSH(archive->sets) = &stopped;
    *ARRAY_PUSH(archive->sets) = &marked;
    bool ok = archive_writer_put(archive->writer, archive->time, batch, archive->sets.items,
                                 archive->sets.count, &error);
    archive->sets.count = 0;
    if (!ok)
        allowance_stop(archive->allowance, &error);
    else if (!archive->allowance->max_size) /* all of which is for events */
        follower_notify(archive->follower, archive_writer_size(archive->writer));
    return ok;
}

static void drop_batch(struct host_archive *archive, const pmValueBlock *batch,
                       struct event_count count, bool may_have_root)
{
    count.events -= archive->root && may_have_root && root_span_rescue(archive->root, batch);
    event_count_sum(&archive->dropped, count);
}

static bool put_batch(struct host_archive *archive, const pmValueBlock *batch,
                      struct event_count count)
{
    bool ok = !archive->allowance->stopped && put_record(archive, batch, MARK_OPEN);

    if (ok)
        event_count_sum(&archive->written, count);
    else
        drop_batch(archive, batch, count, true);
    return ok;
}

static void put_open_batch(struct host_archive *archive)
{
    struct event_count count;
    pmValueBlock *batch = unpacker_finish(archive->unpacker, &count);

    if (batch)
        put_batch(archive, batch, count);
    free(batch);
    archive->held_since = 0;
}

/* In a batch of no stream, from which our readers take only reports of loss and spans. */
static bool put_own_event(struct host_archive *archive, const struct event *event)
{
    struct batch_writer *writer = batch_writer_new(BATCH_RECORDS, archive->domain);

    batch_write(writer, event, event->head.type == EVENT_SPAN && archive->root->was_running);
    pmValueBlock *batch = batch_finish(writer, &(struct batch_header){0});
    bool ok = put_record(archive, batch, MARK_OPEN);
    free(batch);
    batch_writer_free(writer);
    return ok;
}

static struct event_head head_at(struct stamp stamp, enum event_type type)
{
    return (struct event_head){
        .time = stamp.time, .clock = stamp.tag, .uid = UID_UNKNOWN, .type = type};
}

/* Of what has been dropped since recording stopped. */
static bool put_loss(struct host_archive *archive, int64_t count)
{
    struct event loss = {.head = head_at(archive->stopped_at, EVENT_LOSS)};

    loss.head.duration = max_i64(0, wrapping_sub(archive->stamp.time, archive->stopped_at.time));
    loss.head.count = count;
    loss.head.cause = LOSS_RECORDING_LIMIT;
    bool ok = put_own_event(archive, &loss);
    if (ok)
        event_count_add(&archive->written, &loss.head);
    return ok;
}

/* Returns whether all that was dropped so far is reported. */
static bool report_dropped(struct host_archive *archive)
{
    struct event_count *dropped = &archive->dropped;
    int64_t count = (int64_t)(dropped->events + dropped->lost);

    if (count > 0 && put_loss(archive, count))
        dropped->events = dropped->lost = 0;
    if (dropped->uncounted && put_loss(archive, COUNT_UNKNOWN))
        dropped->uncounted = 0;
    return !dropped->events && !dropped->lost && !dropped->uncounted;
}

/* For the last records, for which room was set aside. */
static void lift_limit(struct host_archive *archive)
{
    archive_writer_limit(archive->writer,
                         (struct archive_limits){.volume_size = (off_t)largest_file_size()});
}

/* At once, so that whoever reads the archive meanwhile is told. */
static void tell_of_stop(struct host_archive *archive)
{
    put_open_batch(archive);
    archive->has_told_of_stop = true;
    archive->stopped_at = archive->stamp;
    archive->sets.count = 0;
    archive->dropped.uncounted += archive->dropped.events + archive->dropped.lost == 0;
    lift_limit(archive);
    report_dropped(archive);
}

/* PCP's tools cannot read a packed block, so weave.events tells them what they are missing. */
static void put_packed(struct host_archive *archive, const struct fetched *fetched)
{
    struct event_count count = fetched->summary->count;
    struct buffer fields = {0};

    unpacker_forget_spans(archive->unpacker);
    if (!put_batch(archive, fetched->batch, count) || archive->always_packs)
        return;
    archive->packed += count.events;
    fields_add_uint(&fields, TEXT("events"), count.events);
    fields_add_string(
        &fields, TEXT("message"),
        TEXT("too fast for event records, so in weave.packed: read them with pmweave"));
    put_own_event(archive, &(struct event){head_at(archive->stamp, EVENT_POINT),
                                           TEXT("weave.packed"), buffer_text(&fields)});
    buffer_free(&fields);
}

static void put_unpacked(struct host_archive *archive, const struct fetched *fetched)
{
    if (fetched->summary->records > 0 || !archive->held_since) {
        unpacker_start(archive->unpacker, fetched->batch, archive->stamp.time);
        while (unpacker_fill(archive->unpacker, allowance_room(archive->allowance)))
            put_open_batch(archive);
    }
    archive->held_since = archive->held_since ?: clock_read(CLOCK_MONOTONIC);
    if (fetched->has_samples || unpacker_size(archive->unpacker) > LARGEST_HELD ||
        clock_read(CLOCK_MONOTONIC) - archive->held_since >= LONGEST_HOLD)
        put_open_batch(archive);
    archive->sets.count = 0;
}

static void put_fetched(struct host_archive *archive, const struct fetched *fetched,
                        const struct set_facts *facts, bool packs)
{
    struct error error;

    if (!fetched->batch || packs || fetched->after_gap ||
        (fetched->summary->records > 0 &&
         !unpacker_can_join(archive->unpacker, &fetched->summary->header)))
        put_open_batch(archive);
    if (fetched->after_gap && !archive_writer_put(archive->writer, 0, NULL, NULL, 0, &error))
        allowance_stop(archive->allowance, &error);
    if (!fetched->has_samples && !archive->held_since &&
        !(fetched->batch && fetched->summary->records > 0))
        return;
    for (size_t i = 0; i < fetched->count; i++)
        if (describer_add(&archive->describer, archive->writer, fetched->sets[i],
                          facts ? &facts[i] : NULL, archive->domain, fetched->time))
            *ARRAY_PUSH(archive->sets) = fetched->sets[i];
    if (!fetched->batch)
        put_record(archive, NULL, MARK_OPEN);
    else if (packs)
        put_packed(archive, fetched);
    else
        put_unpacked(archive, fetched);
}

static int64_t lead_of(const struct host_archive *archive)
{
    return wrapping_sub(archive->stamp.time, archive->time);
}

static void add_fetched(struct host_archive *archive, const struct fetched *fetched,
                        const struct set_facts *facts, bool packs)
{
    archive->time = fetched->time;
    archive->stamp = fetched->stamp;
    archive->is_whole |= fetched->is_last;
    if (archive->root && !archive->allowance->stopped && fetched->batch &&
        fetched->summary->has_root && root_span_note(archive->root, fetched->batch)) {
        root_span_take_exit(archive->root, lead_of(archive));
        unpacker_amend(archive->unpacker, &archive->root->head);
        packs = false;
    }
    /* A block is all or nothing, while standard records can fill what room is left. */
    if (packs && !archive->always_packs)
        packs = fetched->batch->vlen < allowance_room(archive->allowance);
    if (!archive->allowance->stopped)
        put_fetched(archive, fetched, facts, packs);
    else if (fetched->batch)
        drop_batch(archive, fetched->batch, fetched->summary->count, fetched->summary->has_root);
    if (archive->allowance->stopped && !archive->has_told_of_stop)
        tell_of_stop(archive);
}

void host_archive_add(struct host_archive *archive, const struct fetched *fetched)
{
    if (fetched->batch && fetched->summary->header.more)
        follower_hold(archive->follower);
    add_fetched(archive, fetched, NULL,
                fetched->batch &&
                    (pace_needs_packing(&archive->pace, fetched, clock_read(CLOCK_MONOTONIC)) ||
                     archive->always_packs));
}

void host_archive_add_held(struct host_archive *archive, const struct fetched *fetched,
                           const struct set_facts *facts, bool packs)
{
    add_fetched(archive, fetched, facts,
                fetched->batch &&
                    (archive->always_packs || (packs && fetched->summary->records > 0)));
}

void host_archive_watch_root(struct host_archive *archive, struct root_span *root)
{
    archive->root = root;
}

void host_archive_end_root(struct host_archive *archive, const char *filter)
{
    struct event span;

    put_open_batch(archive);
    root_span_take_exit(archive->root, lead_of(archive));
    if (!root_span_is_owed(archive->root, filter, archive->host, &span))
        return;
    if (!archive->root->was_seen)
        span.head.clock = archive->stamp.tag;
    lift_limit(archive);
    event_count_add(put_own_event(archive, &span) ? &archive->written : &archive->dropped,
                    &span.head);
}

bool host_archive_is_in_place(const struct host_archive *archive)
{
    return archive_writer_is_in_place(archive->writer);
}

void host_archive_mark_whole(struct host_archive *archive)
{
    archive->is_whole = true;
}

void host_archive_report(struct host_archive *archive, const struct event *loss)
{
    bool ok = !archive->allowance->stopped && put_own_event(archive, loss);

    event_count_add(ok ? &archive->written : &archive->dropped, &loss->head);
}

struct host_archive *host_archive_open(const char *base, const struct fetched *first,
                                       bool always_packs, struct allowance *allowance,
                                       struct error *error)
{
    struct archive_writer *writer = archive_writer_open(base, first->host->name, first->host->zone,
                                                        first->time, first->domain, error);
    if (!writer)
        return NULL;
    struct host_archive *archive = must_calloc(1, sizeof *archive);
    const int64_t identity[] = {first->time, getpid()};

    *archive = (struct host_archive){.writer = writer,
                                     .follower = follower_new(base, first->domain),
                                     .allowance = allowance,
                                     .host = must_strdup(first->host->name),
                                     .unpacker = unpacker_new(first->domain),
                                     .domain = first->domain,
                                     .number = (uint32_t)text_hash(KEY_OF(identity)),
                                     .always_packs = always_packs,
                                     .time = first->time};
    archive_writer_limit(
        writer, (struct archive_limits){(off_t)largest_file_size(), allowance_take, allowance});
    /* This record brings all the metadata that the end of the archive may need. */
    marks_describe(writer, archive->domain);
    archive_writer_describe_events(writer);
    if (put_record(archive, NULL, MARK_OPEN))
        return archive;
    *error = allowance->cause;
    host_archive_close(archive, &(struct recorded_totals){0});
    archive_remove(base);
    return NULL;
}

void host_archive_close(struct host_archive *archive, struct recorded_totals *totals)
{
    struct error error;

    put_open_batch(archive);
    if (archive->dropped.events + archive->dropped.lost > 0 && !archive->has_told_of_stop)
        tell_of_stop(archive);
    lift_limit(archive);
    bool is_whole =
        report_dropped(archive) && archive->is_whole && put_record(archive, NULL, MARK_ENDED);
    if (!archive_writer_close(archive->writer, &error))
        allowance_stop(archive->allowance, &error);
    follower_finish(archive->follower, archive->written.events,
                    archive->allowance->stopped ? 0 : INDEXED_AT_END_MAX);
    event_count_sum(&totals->count, archive->written);
    totals->packed += archive->packed;
    totals->archives++;
    totals->cut_short += !is_whole;
    describer_free(&archive->describer);
    unpacker_free(archive->unpacker);
    free(archive->sets.items);
    free(archive->host);
    free(archive);
}
