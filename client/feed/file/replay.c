#include "client/feed/file/replay.h"

#include "client/archive/input.h"
#include "client/feed/counters/name_space.h"
#include "client/feed/file/walk.h"

#define SETTLED_AFTER (60 * SECOND)
#define GUESSED_SIZE_MAX (16 * MEBIBYTE) /* of what no index covers, for an estimate */
#define GUESSED_EVENT_SIZE 32

static const struct archive_position past_the_end = {SIZE_MAX, 0};

static bool is_compressed(const struct archive *archive)
{
    return input_suffix_length(archive->volumes[0].path) > 0;
}

/* A few records are read sooner than indexed, unless their archive could otherwise stay closed. An
 * archive without metadata gives no sure domain. */
static bool is_worth_indexing(const struct scan *scan, const struct archive_index *index)
{
    const struct archive *archive = scan->archive;
    int64_t modified = archive->volumes[archive->volume_count - 1].file.modified;

    return !scan->skips_events && scan->replay->member.context >= 0 &&
           (archive_bytes_after(archive, scan->position) >= LEAF_SIZE || is_compressed(archive) ||
            (index && !(index->root.head.flags & INDEX_REACHED_END)) ||
            (scan->replay->stored.archive_count > 1 &&
             (scan->position.offset == 0 ||
              modified < clock_read(CLOCK_REALTIME) - SETTLED_AFTER)));
}

/* Reads what `*index`, which may be NULL, does not cover. False if that was cancelled. */
static bool read_the_rest(struct scan *scan, struct archive_index **index)
{
    struct indexer *indexer = NULL;

    scan_open_archive(scan);
    if (is_worth_indexing(scan, *index) &&
        position_compare(scan->position,
                         *index ? (*index)->root.head.end : (struct archive_position){0}) == 0 &&
        (*index = index_open_to_extend(*index, scan->archive, scan->domain)))
        indexer = indexer_new();
    bool indexes = indexer && indexer_start(indexer, *index, scan->archive);
    bool is_done = scan_read(scan, past_the_end, indexes ? indexer : NULL);

    if (indexes)
        indexer_finish(indexer, is_done);
    indexer_free(indexer);
    return is_done;
}

/* False if it was cancelled. */
static bool read_archive(struct scan *scan, size_t number)
{
    struct replay *replay = scan->replay;
    const struct archive *archive = &replay->stored.archives[number];
    struct archive_index *index = replay->unsaved[number] ?: index_open(archive);

    scan_begin_archive(scan, archive);
    enum walk_result result = index ? walk_index(scan, index) : WALK_DONE;
    bool is_done = result == WALK_DONE;

    if (result == WALK_MISLED) {
        index_discard(archive, scan->domain);
        index_close(index);
        index = NULL;
        is_done = scan_read(scan, past_the_end, NULL);
    } else if (is_done && (!index || !index->is_whole || archive->is_cut_short)) {
        is_done = read_the_rest(scan, &index);
    }
    replay->unsaved[number] = index && index->file < 0 && !index->has_failed ? index : NULL;
    if (!replay->unsaved[number])
        index_close(index);
    if (is_done)
        scan_end_archive(scan);
    return is_done;
}

static void read_derived(struct scan *scan, const bool *was_opened)
{
    struct replay *replay = scan->replay;

    if (!sampler_has_derived(replay->sampler))
        return;
    if (scan->has_damage) {
        output_notice(scan->output, NOTICE_METRIC, "",
                      "derived metrics cannot be computed from a damaged archive");
        return;
    }
    for (size_t i = 0; i < replay->stored.archive_count; i++) {
        if (!was_opened[i])
            continue;
        scan->archive = &replay->stored.archives[i];
        scan_open_archive(scan);
        derived_read(replay->sampler, scan->output, &scan->clock_notes);
    }
}

static void conclude(struct scan *scan, const bool *was_opened)
{
    struct host_output *output = scan->output;
    struct error problem;

    streams_end(scan->streams);
    if (scan->replay->member.archive)
        read_derived(scan, was_opened);
    else if (output->request.metric_count > 0 && !output->request.options.metrics_optional)
        scan_open_archive(scan); /* to say which it lacks */
    if (scan->cut_short)
        output_notice(output, NOTICE_OTHER, "", "%s lacks the end of its recording",
                      scan->cut_short);
    if (scan->stopped)
        output_notice(output, NOTICE_OTHER, "", "%s lacks what came after its recording limit",
                      scan->stopped);
    if (!scan->has_events && !output->request.no_events && output->status.state == HOST_CONNECTED) {
        error_set(&problem,
                  "%s holds no events: weave.events was not logged, or pmlogger was denied it; "
                  "name a metric to see its values",
                  output->status.source);
        output_set_state(output, HOST_NO_AGENT, &problem);
    }
    output_end(output);
}

static void forget_probes(struct replay *replay)
{
    correction_clear(&replay->output.probes);
    replay->probes_added = 0;
    if (replay->first.has_probes)
        correction_add(&replay->output.probes, &replay->first.probes);
}

static void read_window(struct replay *replay)
{
    size_t count = replay->stored.archive_count, done = 0;
    bool *was_opened = must_calloc(count, sizeof *was_opened);
    struct scan scan;

    if (output_take_request(&replay->output))
        forget_probes(replay);
    member_close(&replay->member);
    scan_init(&scan, replay);
    for (; done < count && read_archive(&scan, done); done++)
        was_opened[done] = replay->member.archive == scan.archive;
    if (done == count)
        conclude(&scan, was_opened);
    scan_free(&scan);
    free(was_opened);
}

static void serve(void *argument)
{
    struct replay *replay = argument;
    struct host_output *output = &replay->output;

    forget_probes(replay);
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
    for (size_t i = 0; i < replay->stored.archive_count; i++)
        index_close(replay->unsaved[i]);
    free(replay->unsaved);
    counter_sampler_free(replay->sampler);
    stored_free(&replay->stored);
    output_free(output);
    free(replay);
}

static struct first_clock find_first_clock(const struct archive *archive)
{
    struct archive_index *index = index_open(archive);
    struct first_clock first =
        index && index->is_whole ? index->root.head.first : member_read_first_clock(archive);

    index_close(index);
    return first;
}

/* The first records tell how the host's times are corrected, and so roughly what it covers. */
static void preview(struct replay *replay, bool raw)
{
    struct host_output *output = &replay->output;
    const struct stored *stored = &replay->stored;
    struct time_range range = {stored->archives[0].label.start,
                               stored->archives[stored->archive_count - 1].end};
    const struct agent_clock *clock = &replay->first.clock;

    replay->first = find_first_clock(&stored->archives[0]);
    forget_probes(replay);
    output->request.options.raw = raw;
    output_advance(output, (struct stamp){wrapping_add(range.start, clock->lead), clock->tag});
    int64_t shift = wrapping_sub(output->status.delivered, range.start);
    output->status.range =
        (struct time_range){output->status.delivered, wrapping_add(range.end, shift)};
    output->status.delivered = TIME_MIN;
}

const struct replay *replay_start(struct hub *hub, size_t host, const struct stored *stored,
                                  bool raw, struct feed_host *status)
{
    struct replay *replay = must_calloc(1, sizeof *replay);
    const struct archive_label *label = &stored->archives[0].label;

    replay->stored = *stored;
    replay->unsaved = must_calloc(stored->archive_count, sizeof(struct archive_index *));
    output_init(&replay->output, hub, host, stored->source, label->host, label->zone);
    replay->sampler = counter_sampler_new(&replay->output);
    preview(replay, raw);
    *status = replay->output.status;
    hub_start_thread(hub, serve, replay);
    return replay;
}

int64_t replay_estimate(const struct replay *replay, int64_t start, struct time_range range)
{
    const struct stored *stored = &replay->stored;
    int64_t shift =
        time_clamp(wrapping_add(stored->archives[0].label.start, replay->first.clock.lead)) -
        time_clamp(start);
    double count = 0;

    shift = clamp_i64(shift, TIME_EARLIEST, -TIME_EARLIEST);
    range = (struct time_range){time_clamp(range.start) + shift, time_clamp(range.end) + shift};
    for (size_t i = 0; i < stored->archive_count && count >= 0; i++) {
        const struct archive *archive = &stored->archives[i];
        struct archive_index *index = index_open(archive);
        off_t rest = index && index->is_whole
                         ? 0
                         : archive_bytes_after(archive, index ? index->root.head.end
                                                              : (struct archive_position){0});
        count += (index ? walk_estimate(index, range) : 0) +
                 (double)max_i64(rest, 0) / GUESSED_EVENT_SIZE;
        count = rest > (off_t)GUESSED_SIZE_MAX ? -1 : count;
        index_close(index);
    }
    return count < (double)TIME_LATEST ? (int64_t)count : TIME_LATEST;
}
