/* Archives that are made at random give the same windows with their indexes as without. */
#include "client/archive/archive.h"
#include "client/base/cache.h"
#include "client/feed/clock/probe_record.h"
#include "client/feed/events/marks.h"
#include "client/feed/feed.h"
#include "client/feed/index/follower.h"
#include "client/feed/index/index.h"
#include "metrics/catalog/catalog.h"
#include "qa/unit/unit.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#define START (1800000000 * SECOND)
#define DOMAIN WEAVE_DEFAULT_DOMAIN
#define COUNTER "test.bytes"
#define BALLAST_SIZE (48 * KIBIBYTE) /* in each record, so that few events fill many leaves */

enum {
    ARCHIVES_MAX = 3,
    RUNNING_MAX = 8
};

struct world {
    uint64_t random;
    bool has_troubles, has_probes, has_second_slot;
    char *directory, *cache;
    struct archive_writer *writer;
    int archives;
    struct batch_header header;
    struct loss_tally losses;
    int64_t time, lead;
    uint32_t recording;
    uint64_t last_id, finished;
    struct event_head running[RUNNING_MAX];
    pmValueBlock *ballast;
};

static const pmDesc counter = {
    60 << 22 | 1, PM_TYPE_U32, PM_INDOM_NULL, PM_SEM_COUNTER, {.dimSpace = 1}};
static const pmDesc ballast = {60 << 22 | 2, PM_TYPE_AGGREGATE, PM_INDOM_NULL, PM_SEM_INSTANT, {0}};

static int64_t below(struct world *world, int64_t limit)
{
    world->random = world->random * 6364136223846793005 + 1442695040888963407;
    return (int64_t)((world->random >> 16) % (uint64_t)limit);
}

static bool troubles(struct world *world, int one_in)
{
    return below(world, one_in) == 0 && world->has_troubles;
}

static struct world begin(uint64_t seed)
{
    struct error error;
    struct world world = {.random = seed,
                          .directory = directory_make_scratch(&error),
                          .cache = directory_make_scratch(&error),
                          .header = {.stream = 1, .resume.epoch = 1},
                          .time = START,
                          .ballast = must_calloc(1, BALLAST_SIZE)};

    world.ballast->vtype = PM_TYPE_AGGREGATE;
    world.ballast->vlen = BALLAST_SIZE;
    setenv("XDG_CACHE_HOME", world.cache, 1);
    setenv("PCP_DERIVED_CONFIG", "", 1); /* libpcp would bind them in every context */
    return world;
}

static void end(struct world *world)
{
    directory_remove(world->directory);
    directory_remove(world->cache);
    free(world->directory);
    free(world->cache);
    free(world->ballast);
}

static const char *path_of(const struct world *world, int archive, const char *ending)
{
    static char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/a%d%s", world->directory, archive, ending);
    return path;
}

static void describe(struct archive_writer *writer, enum metric_id metric)
{
    pmDesc desc = catalog_describe(&catalog_metrics[metric], DOMAIN);

    archive_writer_describe(writer, &desc, catalog_metrics[metric].name, NULL, NULL);
}

static void open_archive(struct world *world)
{
    struct probe_record probes;
    struct error error;

    world->writer = archive_writer_open(path_of(world, world->archives++, ""), "web1", "UTC",
                                        world->time, DOMAIN, &error);
    ck_assert_ptr_nonnull(world->writer);
    archive_writer_limit(world->writer, (struct archive_limits){.volume_size = 3 * MEBIBYTE});
    archive_writer_describe(world->writer, &counter, COUNTER, NULL, NULL);
    archive_writer_describe(world->writer, &ballast, "test.ballast", NULL, NULL);
    describe(world->writer, METRIC_CLOCK_NOW);
    describe(world->writer, METRIC_FILTERED);
    probe_record_make(&probes, DOMAIN, &(struct probe_burst){0});
    for (size_t i = 0; world->has_probes && i < PROBE_METRICS; i++) {
        const char *name, *summary;
        pmDesc desc;
        ck_assert(probe_metric_describe(probes.sets[i]->pmid, DOMAIN, &desc, &name, &summary));
        archive_writer_describe(world->writer, &desc, name, summary, NULL);
    }
}

static void close_archive(struct world *world)
{
    struct error error;

    ck_assert(archive_writer_close(world->writer, &error));
}

static void write_event(struct world *world, struct batch_writer *batch, struct event_head head)
{
    static const char *const names[] = {"read", "parse", "write"};
    struct buffer fields = {0};

    fields_add_int(&fields, TEXT("size"), below(world, 1000));
    batch_write(batch, &(struct event){head, text_of(names[head.id % 3]), buffer_text(&fields)},
                false);
    buffer_free(&fields);
    if (head.type == EVENT_LOSS)
        loss_tally_add(&world->losses, &head);
    world->header.resume.index += head.type != EVENT_SPAN || head.state != SPAN_RUNNING;
}

static struct event_head span_of(struct world *world, int64_t end, int64_t duration)
{
    return (struct event_head){.time = end - duration,
                               .duration = duration,
                               .id = ++world->last_id,
                               .clock.offset = world->lead,
                               .pid = 10,
                               .tid = 10 + (int)below(world, 2),
                               .status = below(world, 50) == 0,
                               .has_status = true,
                               .type = EVENT_SPAN,
                               .source = SOURCE_MARKER};
}

static void write_events(struct world *world, struct batch_writer *batch, int64_t period)
{
    int64_t now = world->time + world->lead, count = below(world, 60);
    struct event_head *running = &world->running[below(world, RUNNING_MAX)];

    for (int64_t i = count; i > 0; i--)
        write_event(world, batch,
                    span_of(world, now - period * i / count, below(world, MILLISECOND)));
    if (below(world, 10) == 0)
        write_event(world, batch, span_of(world, now, below(world, 300 * SECOND)));
    if (troubles(world, 30))
        write_event(world, batch, span_of(world, now - below(world, 300 * SECOND), 0));
    if (troubles(world, 20))
        write_event(world, batch,
                    (struct event_head){.time = now, .count = below(world, 9), .type = EVENT_LOSS});
    if (below(world, 8) > 0)
        return;
    bool ends = running->id && below(world, 3) > 0;
    *running = running->id ? *running : span_of(world, now, below(world, period));
    running->duration = now - running->time;
    running->state = ends ? SPAN_DONE : SPAN_RUNNING;
    write_event(world, batch, *running);
    running->id = ends ? 0 : running->id;
}

static pmValueSet set_of(pmID pmid, int instance, pmValueBlock *block)
{
    return (pmValueSet){pmid, 1, PM_VAL_DPTR, {{instance, {.pval = block}}}};
}

static void put(struct world *world, const pmValueBlock *batch, enum recording_mark mark)
{
    int64_t now = world->time + world->lead;
    pmValueBlock *clock = must_calloc(1, sizeof *clock + sizeof now);
    pmValueSet sets[] = {
        set_of(ballast.pmid, (int)PM_IN_NULL, world->ballast),
        set_of(catalog_pmid(METRIC_CLOCK_NOW, DOMAIN), (int)PM_IN_NULL, clock),
        {counter.pmid, 1, PM_VAL_INSITU, {{PM_IN_NULL, {.lval = (int)(world->last_id)}}}},
        mark_make(mark, DOMAIN, world->recording),
        set_of(catalog_pmid(METRIC_FILTERED, DOMAIN), 7, (pmValueBlock *)batch)};
    bool is_present[] = {true, below(world, 4) > 0, below(world, 12) == 0, world->recording,
                         batch && world->has_second_slot && world->time > START + 100 * SECOND};
    const pmValueSet *chosen[COUNT_OF(sets)];
    size_t count = 0;
    struct error error;

    clock->vtype = PM_TYPE_64;
    clock->vlen = PM_VAL_HDR_SIZE + sizeof now;
    memcpy((char *)clock + PM_VAL_HDR_SIZE, &now, sizeof now);
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        if (is_present[i])
            chosen[count++] = &sets[i];
    ck_assert(archive_writer_put(world->writer, world->time, batch, chosen, count, &error));
    free(clock);
}

/* The prober is 20 s ahead, and gains 100 ppm. */
static void put_probes(struct world *world)
{
    int64_t remote = world->time + world->lead;
    int64_t sent = remote + 20 * SECOND + (world->time - START) / 10000;
    struct feed_probe probe = {sent - below(world, 50000), sent + below(world, 50000), remote};
    struct probe_record record;
    struct error error;

    probe_record_make(&record, DOMAIN, &(struct probe_burst){.probes = {probe, probe}});
    ck_assert(
        archive_writer_put(world->writer, world->time, NULL, record.sets, PROBE_METRICS, &error));
}

static void put_own_loss(struct world *world)
{
    struct batch_writer *batch = batch_writer_new(BATCH_RECORDS, DOMAIN);

    batch_write(batch,
                &(struct event){.head = {.time = world->time, .count = 3, .type = EVENT_LOSS}},
                false);
    pmValueBlock *value = batch_finish(batch, &(struct batch_header){0});
    put(world, value, MARK_OPEN);
    free(value);
    batch_writer_free(batch);
}

static void make_trouble(struct world *world)
{
    struct error error;

    if (troubles(world, 25))
        put_own_loss(world);
    if (troubles(world, 80))
        ck_assert(archive_writer_put(world->writer, world->time, NULL, NULL, 0, &error));
    if (world->recording && troubles(world, 80)) {
        put(world, NULL, MARK_ENDED);
        world->recording++;
    }
    if (troubles(world, 60)) {
        world->header.stream++;
        world->header.resume.index += 5;
        world->header.sequence = below(world, 2);
    }
}

/* Batches go missing, or come twice. */
static void fetch(struct world *world, int count)
{
    for (; count > 0; count--) {
        bool packs = !world->recording || below(world, 2);
        struct batch_writer *batch = batch_writer_new(packs ? BATCH_PACKED : BATCH_RECORDS, DOMAIN);
        int64_t period = 500 * MILLISECOND + below(world, SECOND);
        uint64_t index = world->header.resume.index;

        world->time += period;
        if (world->has_probes && below(world, 3) == 0)
            put_probes(world);
        write_events(world, batch, period);
        pmValueBlock *value = batch_finish(batch, &world->header);
        for (int copies = troubles(world, 30) ? 0 : troubles(world, 100) ? 7 : 1; copies--;)
            put(world, value, MARK_OPEN);
        world->finished += world->header.resume.index - index;
        world->header.sequence += world->header.resume.index - index;
        world->header.losses = world->losses;
        free(value);
        batch_writer_free(batch);
        make_trouble(world);
    }
}

static void write_archive(struct world *world, int fetches)
{
    open_archive(world);
    fetch(world, fetches);
    close_archive(world);
}

static void index_beside(const struct world *world, int archive)
{
    struct index_follower *follower = follower_new(path_of(world, archive, ""), DOMAIN);

    follower_notify(follower, MEBIBYTE);
    follower_finish(follower, 0, 0);
}

static void empty_cache(const struct world *world)
{
    char *path = must_format("%s/weave", world->cache);

    directory_remove(path);
    free(path);
}

static void overwrite(const char *path, off_t offset, size_t length)
{
    int file = open(path, O_WRONLY);

    for (size_t i = 0; i < length; i++)
        ck_assert_int_eq(pwrite(file, "\x5a", 1, offset + (off_t)i), 1);
    close(file);
}

struct query {
    struct time_range window;
    int64_t resolution;
    bool raw, moves, has_counters;
    bool cancels_nothing; /* the feed's first window is read to its end */
    const char *filter;
};

static int64_t move_clock(const void *context, int64_t raw, struct clock_tag *tag)
{
    (void)context;
    tag->offset = -30 * SECOND;
    return wrapping_add(raw, tag->offset);
}

static struct feed *open_feed(const struct world *world, const struct query *query)
{
    struct feed_options options = {.archives = {(const char *const *)&world->directory, 1},
                                   .metrics = {(const char *[]){COUNTER}, query->has_counters},
                                   .filter = query->filter,
                                   .metrics_optional = true,
                                   .probes = true,
                                   .raw = query->raw};
    enum feed_failure failure;
    struct error error;

    options.start = "+1000hour"; /* a feed starts to read at once, and this needs no record */
    options.finish = "+1sec";
    struct feed *feed = feed_open(&options, &failure, &error);
    ck_assert_msg(feed, "%s", error.message);
    ck_assert_uint_eq(feed_host_count(feed), 1);
    for (struct feed_item item;
         query->cancels_nothing && feed_next(feed, &item, WAIT_FOREVER) == FEED_ITEM;)
        continue;
    if (query->moves)
        feed_set_correction(feed, 0, move_clock, NULL, NULL);
    feed_read_summary(feed, query->window, query->resolution);
    return feed;
}

/* All that was delivered, in any order. */
struct digest {
    uint64_t hash, items, events, busy, failures;
};

static void add_event(struct digest *digest, const struct event *event, const struct query *query,
                      struct buffer *line)
{
    const struct event_head *head = &event->head;
    bool may_fold = query->resolution && head->type != EVENT_LOSS && head->state != SPAN_RUNNING;

    digest->events++;
    digest->busy += head->duration;
    digest->failures += head->status != 0;
    if (!may_fold || head->duration > query->resolution)
        buffer_format(line, "%" PRId64 " %" PRId64 " %" PRIu64 " %d %d %.*s %" PRIu64, head->time,
                      head->duration, head->id, head->type, head->state, TEXT_ARGS(event->name),
                      text_hash(event->fields));
}

static struct digest read_digest(const struct world *world, const struct query *query)
{
    struct feed *feed = open_feed(world, query);
    struct digest digest = {0};
    struct buffer line = {0};

    for (struct feed_item item; feed_next(feed, &item, WAIT_FOREVER) == FEED_ITEM;) {
        line.length = 0;
        digest.items += item.type != FEED_STATE;
        if (item.type == FEED_EVENT) {
            add_event(&digest, item.event, query, &line);
        } else if (item.type == FEED_FOLD) {
            const struct fold_sums *sums = &item.fold->sums;
            ck_assert_int_le(sums->extent.end - sums->extent.start, 4 * query->resolution);
            digest.events += sums->count;
            digest.busy += sums->busy;
            digest.failures += sums->has_failed ? sums->count : 0;
        } else if (item.type == FEED_SAMPLE) {
            buffer_format(&line, "%" PRId64 " %" PRId64 " %g", item.time, item.sample->interval,
                          item.sample->value);
        } else if (item.type == FEED_PROBE) {
            buffer_format(&line, "probe %" PRId64, item.time);
        } else if (item.type == FEED_NOTICE) {
            buffer_add_text(&line, text_of(item.notice->message));
        }
        digest.hash += line.length ? text_hash(buffer_text(&line)) : 0;
    }
    buffer_free(&line);
    feed_close(feed);
    return digest;
}

static struct digest read_without_index(const struct world *world, const struct query *query)
{
    setenv("XDG_CACHE_HOME", "/dev/null", 1);
    struct digest digest = read_digest(world, query);
    setenv("XDG_CACHE_HOME", world->cache, 1);
    return digest;
}

static const struct query everything = {{TIME_MIN, TIME_MAX}, .has_counters = true};

static struct query random_query(struct world *world)
{
    int64_t start = START - 30 * SECOND + below(world, world->time - START + 60 * SECOND);
    struct query query = {{start, start + below(world, below(world, 2) ? SECOND : 40 * SECOND)},
                          .raw = below(world, 5) == 0,
                          .moves = below(world, 5) == 0,
                          .has_counters = below(world, 2),
                          .filter = below(world, 5) == 0 ? "name == 'parse'" : NULL};

    if (below(world, 4) == 0) {
        query.window = everything.window;
        query.resolution = SECOND << below(world, 8);
    }
    return query;
}

START_TEST(a_window_is_the_same_with_an_index_and_without)
{
    enum {
        QUERIES = 12
    };

    for (uint64_t seed = 1; seed <= 8; seed++) {
        struct world world = begin(seed);
        struct query queries[QUERIES];
        struct digest plain[QUERIES];
        world.has_troubles = true;
        world.has_probes = seed % 3 == 0;
        world.has_second_slot = seed % 4 == 1;
        world.recording = seed % 2 == 0;
        world.lead = below(&world, 10 * SECOND);
        for (int64_t count = 1 + below(&world, ARCHIVES_MAX); count > 0; count--)
            write_archive(&world, 60 + (int)below(&world, 80));
        if (seed % 5 == 0)
            overwrite(path_of(&world, 0, ".0"), below(&world, 2 * MEBIBYTE), BALLAST_SIZE);
        for (int i = 0; i < QUERIES; i++) {
            queries[i] = random_query(&world);
            plain[i] = read_without_index(&world, &queries[i]);
        }
        for (int i = 0; i < world.archives; i++)
            if (below(&world, 2))
                index_beside(&world, i);
        read_digest(&world, &everything);
        for (int i = 0; i < QUERIES; i++) {
            struct digest indexed = read_digest(&world, &queries[i]);
            ck_assert_msg(
                indexed.events == plain[i].events && indexed.hash == plain[i].hash &&
                    indexed.failures == plain[i].failures &&
                    (indexed.busy == plain[i].busy || (world.has_probes && queries[i].resolution)),
                "seed %d, query %d: %d items, and %d without an index", (int)seed, i,
                (int)indexed.items, (int)plain[i].items);
        }
        end(&world);
    }
}
END_TEST

/* A bit for each archive of which a file is opened. */
static unsigned archives_opened_by(const struct world *world, const struct query *query,
                                   struct digest *digest)
{
    int watch = inotify_init1(IN_NONBLOCK);
    char notes[65536] __attribute__((aligned(8)));
    unsigned opened = 0;

    ck_assert_int_ge(inotify_add_watch(watch, world->directory, IN_OPEN), 0);
    *digest = read_digest(world, query);
    for (ssize_t length; (length = read(watch, notes, sizeof notes)) > 0;) {
        for (const char *at = notes; at < notes + length;) {
            const struct inotify_event *note = (const struct inotify_event *)at;
            if (note->len > 0 && note->name[0] == 'a' && isdigit(note->name[1]) &&
                !strstr(note->name, TIME_INDEX_ENDING))
                opened |= 1U << (note->name[1] - '0');
            at += sizeof *note + note->len;
        }
    }
    close(watch);
    return opened;
}

START_TEST(archives_outside_the_window_stay_closed_though_their_spans_reach_it)
{
    struct world world = begin(1);
    struct digest indexed;

    for (int i = 0; i < ARCHIVES_MAX; i++)
        write_archive(&world, 100);
    struct query query = {{START + 150 * SECOND, START + 151 * SECOND}, .has_counters = true};
    struct digest plain = read_without_index(&world, &query);
    read_digest(&world, &everything);
    ck_assert_uint_eq(archives_opened_by(&world, &query, &indexed), 1 << 1);
    ck_assert_uint_eq(indexed.hash, plain.hash);

    query = (struct query){everything.window, .resolution = 100 * SECOND};
    ck_assert_uint_eq(archives_opened_by(&world, &query, &indexed), 0);
    ck_assert_uint_ge(indexed.events, world.finished);
    ck_assert_uint_lt(indexed.items, world.finished / 20);
    end(&world);
}
END_TEST

static bool has_whole_index(const struct world *world)
{
    struct archive archive;
    struct error error;

    ck_assert_int_eq(archive_find(path_of(world, 0, ""), NULL, &archive, &error), 1);
    struct archive_index *index = index_open(&archive);
    bool is_whole = index && index->is_whole;
    index_close(index);
    archive_free(&archive);
    return is_whole;
}

START_TEST(a_damaged_index_misleads_nobody_and_is_made_again)
{
    struct world world = begin(2);
    struct query query = {{START + 50 * SECOND, START + 60 * SECOND}, .has_counters = true};
    struct query summary = {everything.window, .resolution = 100 * SECOND};
    struct digest indexed;
    struct stat status;

    write_archive(&world, 100);
    struct digest plain = read_without_index(&world, &query);
    query.cancels_nothing = summary.cancels_nothing = true;
    for (int round = 0; round < 8; round++) {
        unlink(path_of(&world, 0, TIME_INDEX_ENDING));
        index_beside(&world, 0);
        ck_assert_int_eq(stat(path_of(&world, 0, TIME_INDEX_ENDING), &status), 0);
        overwrite(path_of(&world, 0, TIME_INDEX_ENDING), round ? below(&world, status.st_size) : 20,
                  2000);
        empty_cache(&world);
        ck_assert_uint_eq(read_digest(&world, &query).hash, plain.hash);
        for (int i = 0; i < 2; i++)
            ck_assert_uint_ge(read_digest(&world, &summary).events, world.finished);
        ck_assert(has_whole_index(&world));
        ck_assert_uint_eq(archives_opened_by(&world, &summary, &indexed), 0);
    }
    end(&world);
}
END_TEST

START_TEST(the_index_of_another_archive_is_not_used)
{
    struct world world = begin(3);
    struct query query = {{START + 20 * SECOND, START + 30 * SECOND}, .has_counters = true};

    write_archive(&world, 50);
    read_digest(&world, &everything);
    archive_remove(path_of(&world, --world.archives, ""));
    world.time = START;
    write_archive(&world, 55);
    ck_assert(!has_whole_index(&world));
    ck_assert_uint_eq(read_digest(&world, &query).hash, read_without_index(&world, &query).hash);
    ck_assert(has_whole_index(&world));
    end(&world);
}
END_TEST

static struct stat status_of_entry(const struct world *world)
{
    char *path = cache_path("index", path_of(world, 0, ""), false);
    struct stat status;

    ck_assert_int_eq(stat(path, &status), 0);
    free(path);
    return status;
}

START_TEST(the_index_of_a_growing_archive_is_extended_and_is_private)
{
    struct world world = begin(4);
    struct buffer before = {0}, after = {0};
    struct error error;

    open_archive(&world);
    fetch(&world, 40);
    read_digest(&world, &everything);
    ck_assert_int_eq(status_of_entry(&world).st_mode & 0777, 0600);
    char *path = cache_path("index", path_of(&world, 0, ""), false);
    ck_assert(file_read(path, &before, &error));
    for (int round = 0; round < 4; round++) {
        fetch(&world, 30);
        struct query query = {{world.time - 40 * SECOND, world.time - 9 * SECOND},
                              .has_counters = true};
        for (int i = 0; i < 2; i++)
            ck_assert_uint_eq(read_digest(&world, &query).hash,
                              read_without_index(&world, &query).hash);
        ck_assert(has_whole_index(&world));
    }
    ck_assert(file_read(path, &after, &error));
    ck_assert_uint_gt(after.length, before.length);
    ck_assert_mem_eq(after.data + 64, before.data + 64, before.length - 64);
    close_archive(&world);
    buffer_free(&before);
    buffer_free(&after);
    free(path);
    end(&world);
}
END_TEST

START_TEST(events_are_estimated_once_there_is_an_index)
{
    struct world world = begin(5);

    write_archive(&world, 400);
    ck_assert(!has_whole_index(&world));
    index_beside(&world, 0);
    struct query query = {.window = {START + 100 * SECOND, START + 200 * SECOND}};
    double counted = (double)read_digest(&world, &query).events;
    struct feed *feed = open_feed(&world, &query);
    ck_assert_int_eq(feed_estimate_events(feed, everything.window), world.finished);
    ck_assert_double_eq_tol((double)feed_estimate_events(feed, query.window), counted,
                            counted / 10);
    feed_close(feed);
    end(&world);
}
END_TEST

START_TEST(the_cache_keeps_what_was_used_last_within_its_size)
{
    struct world world = begin(6);
    char *paths[4];

    for (int i = 0; i < 4; i++) {
        struct timespec used = {time(NULL) - (i == 3 ? 40 * 86400 : i * 100), 0};
        paths[i] = cache_path("index", path_of(&world, i, ""), true);
        int file = open(paths[i], O_WRONLY | O_CREAT, 0600);
        ck_assert_int_eq(ftruncate(file, i == 3 ? 1 : 900 * MEBIBYTE), 0);
        ck_assert_int_eq(futimens(file, (struct timespec[]){used, used}), 0);
        close(file);
    }
    cache_prune("index");
    for (int i = 0; i < 4; i++) {
        ck_assert_int_eq(access(paths[i], F_OK), i < 2 ? 0 : -1);
        free(paths[i]);
    }
    end(&world);
}
END_TEST

START_TEST(a_million_threads_and_names_make_few_folds)
{
    struct folder *folder = folder_new(0, 1000);
    uint64_t count = 0;

    for (int i = 0; i < 1000000; i++)
        folder_add_event(folder,
                         &(struct event){.head = {.time = i * MICROSECOND, .pid = i, .tid = i},
                                         .name = KEY_OF(i)},
                         0);
    for (size_t i = 0; i < folder_count(folder); i++)
        count += folder_get(folder, i).sums.count;
    ck_assert_uint_eq(count, 1000000);
    ck_assert_uint_lt(folder_count(folder), 4000);
    folder_free(folder);
}
END_TEST

UNIT_SUITE("index by time", a_window_is_the_same_with_an_index_and_without,
           archives_outside_the_window_stay_closed_though_their_spans_reach_it,
           a_damaged_index_misleads_nobody_and_is_made_again,
           the_index_of_another_archive_is_not_used,
           the_index_of_a_growing_archive_is_extended_and_is_private,
           events_are_estimated_once_there_is_an_index,
           the_cache_keeps_what_was_used_last_within_its_size,
           a_million_threads_and_names_make_few_folds)
