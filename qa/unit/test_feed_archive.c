/* The feed on archives that are written here, whole and damaged. */
#include "client/archive/writer.h"
#include "client/feed/feed.h"
#include "client/base/files.h"
#include "client/host/daemon.h"
#include "metrics/batch/batch.h"
#include "metrics/catalog/catalog.h"
#include "qa/unit/unit.h"

#include <stdlib.h>

#define START (1800000000 * SECOND)
#define COUNTER "test.bytes"

struct fixture {
    char *directory, *base;
    struct archive_writer *writer;
    struct batch_writer *batch;
    struct batch_header header;
    struct loss_tally losses;
    struct buffer padding;
};

static const pmDesc counter = {
    60 << 22 | 1, PM_TYPE_U32, PM_INDOM_NULL, PM_SEM_COUNTER, {.dimSpace = 1}};

static struct fixture begin(enum batch_format format, size_t padding)
{
    struct error error;
    struct fixture fixture = {.directory = directory_make_scratch(&error),
                              .batch = batch_writer_new(format, WEAVE_DEFAULT_DOMAIN),
                              .header = {.stream = 1, .resume.epoch = 1}};
    char *filler = memset(must_calloc(padding + 1, 1), 'x', padding);

    fields_add_string(&fixture.padding, TEXT("filler"), text_of(filler));
    free(filler);
    fixture.base = must_format("%s/a", fixture.directory);
    fixture.writer =
        archive_writer_open(fixture.base, "web1", "UTC", START, WEAVE_DEFAULT_DOMAIN, &error);
    ck_assert_ptr_nonnull(fixture.writer);
    archive_writer_describe(fixture.writer, &counter, COUNTER, "bytes so far", NULL);
    return fixture;
}

static void add_span(struct fixture *fixture, uint64_t id, int start, int end,
                     enum span_state state)
{
    struct event span = {.head = {.time = START + start * SECOND,
                                  .duration = (end - start) * SECOND,
                                  .id = id,
                                  .type = EVENT_SPAN,
                                  .source = SOURCE_MARKER,
                                  .state = state},
                         .name = id % 2 ? TEXT("odd") : TEXT("even"),
                         .fields = buffer_text(&fixture->padding)};

    batch_write(fixture->batch, &span, false);
    fixture->header.resume.index += state != SPAN_RUNNING;
}

static void add_loss(struct fixture *fixture, int second, int64_t count)
{
    struct event loss = {
        .head = {.time = START + second * SECOND, .count = count, .type = EVENT_LOSS}};

    batch_write(fixture->batch, &loss, false);
    loss_tally_add(&fixture->losses, &loss.head);
    fixture->header.resume.index++;
}

/* The counter grows by 100 a second. */
static void fetch(struct fixture *fixture, int second, int copies)
{
    pmValueSet values = {counter.pmid, 1, PM_VAL_INSITU, {{PM_IN_NULL, {.lval = 100 * second}}}};
    pmValueBlock *batch = batch_finish(fixture->batch, &fixture->header);
    struct error error;

    while (copies-- > 0)
        ck_assert(archive_writer_put(fixture->writer, START + second * SECOND, batch,
                                     (const pmValueSet *[]){&values}, 1, &error));
    fixture->header.sequence = fixture->header.resume.index;
    fixture->header.losses = fixture->losses;
    free(batch);
}

static struct feed *open_feed(struct fixture *fixture, struct feed_options options)
{
    enum feed_failure failure;
    struct error error;

    if (fixture->writer)
        ck_assert(archive_writer_close(fixture->writer, &error));
    fixture->writer = NULL;
    options.archives = (struct string_list){(const char *const *)&fixture->base, 1};
    struct feed *feed = feed_open(&options, &failure, &error);
    ck_assert_msg(feed, "%s", error.message);
    return feed;
}

static void end(struct fixture *fixture, struct feed *feed)
{
    feed_close(feed);
    directory_remove(fixture->directory);
    batch_writer_free(fixture->batch);
    buffer_free(&fixture->padding);
    free(fixture->directory);
    free(fixture->base);
}

static void describe(struct buffer *text, const struct feed_item *item)
{
    const struct event_head *head = item->type == FEED_EVENT ? &item->event->head : NULL;

    if (item->type == FEED_SAMPLE)
        buffer_format(text, "%g@%d ", item->sample->value, (int)((item->time - START) / SECOND));
    else if (item->type == FEED_FOLD)
        buffer_format(text, "%dx%d:%d ", (int)item->fold->sums.count,
                      (int)item->fold->longest.head.id, (int)(item->fold->sums.busy / SECOND));
    else if (head && head->type == EVENT_LOSS)
        buffer_format(text, "lost:%d ", (int)head->count);
    else if (head && head->state == SPAN_RUNNING)
        buffer_format(text, "%d:running:%d ", (int)head->id, (int)(head->duration / SECOND));
    else if (head)
        buffer_format(text, "%d ", (int)head->id);
}

/* Events, and then samples. How they interleave depends on whether there is an index yet. */
static void expect(struct feed *feed, const char *expected)
{
    struct buffer text = {0}, samples = {0};
    struct feed_item item;

    while (feed_next(feed, &item, WAIT_FOREVER) == FEED_ITEM)
        describe(item.type == FEED_SAMPLE ? &samples : &text, &item);
    buffer_add_text(&text, text_of(buffer_string(&samples)));
    ck_assert_str_eq(buffer_string(&text), expected);
    ck_assert_double_eq(feed_progress(feed), 1);
    buffer_free(&samples);
    buffer_free(&text);
}

static struct time_range seconds(int from, int to)
{
    return (struct time_range){START + from * SECOND + 1, START + to * SECOND};
}

START_TEST(a_gap_includes_the_losses_that_its_batches_reported)
{
    for (enum batch_format format = BATCH_RECORDS; format <= BATCH_PACKED; format++) {
        struct fixture fixture = begin(format, 0);
        add_loss(&fixture, 1, 30);
        fetch(&fixture, 1, 2);
        add_span(&fixture, 1, 1, 2, SPAN_DONE);
        add_loss(&fixture, 2, 500);
        fetch(&fixture, 2, 0);
        add_span(&fixture, 2, 3, 3, SPAN_DONE);
        fetch(&fixture, 4, 1);
        add_loss(&fixture, 5, COUNT_UNKNOWN);
        fetch(&fixture, 5, 0);
        fetch(&fixture, 6, 1);

        struct feed *feed = open_feed(&fixture, (struct feed_options){0});
        expect(feed, "lost:30 lost:501 2 lost:-1 ");
        end(&fixture, feed);
    }
}
END_TEST

START_TEST(a_summary_folds_short_spans_of_one_name)
{
    struct fixture fixture = begin(BATCH_PACKED, 0);

    add_span(&fixture, 1, 0, 1, SPAN_DONE);
    add_span(&fixture, 2, 1, 2, SPAN_DONE);
    add_span(&fixture, 3, 2, 5, SPAN_DONE);
    add_loss(&fixture, 5, 7);
    add_span(&fixture, 5, -100000, 6, SPAN_DONE);
    fetch(&fixture, 6, 1);

    struct feed *feed = open_feed(&fixture, (struct feed_options){0});
    feed_read_summary(feed, seconds(-1, 6), 10000 * SECOND);
    expect(feed, "2x3:4 2 lost:7 5 ");
    feed_read_window(feed, seconds(-1, 6));
    expect(feed, "1 2 3 lost:7 5 ");
    end(&fixture, feed);
}
END_TEST

START_TEST(gaps_are_counted_and_repeats_dropped)
{
    for (enum batch_format format = BATCH_RECORDS; format <= BATCH_PACKED; format++) {
        struct fixture fixture = begin(format, 0);
        add_span(&fixture, 1, 0, 1, SPAN_DONE);
        add_span(&fixture, 7, 0, 1, SPAN_RUNNING);
        add_span(&fixture, 8, 1, 1, SPAN_RUNNING);
        fetch(&fixture, 1, 2);
        add_span(&fixture, 2, 1, 2, SPAN_DONE);
        add_span(&fixture, 3, 1, 2, SPAN_DONE);
        fetch(&fixture, 2, 0);
        add_span(&fixture, 7, 0, 3, SPAN_DONE);
        fetch(&fixture, 3, 1);
        fetch(&fixture, 9, 1);

        struct feed *feed = open_feed(&fixture, (struct feed_options){0});
        ck_assert_int_eq(feed_range(feed).end, START + 9 * SECOND);
        expect(feed, "1 lost:2 7 8:running:8 ");
        ck_assert_int_eq(feed_host(feed, 0)->state, HOST_ENDED);
        feed_close(feed);
        feed = open_feed(&fixture,
                         (struct feed_options){.early_spans = true, .filter = "name == 'odd'"});
        expect(feed, "1 7:running:1 lost:2 7 ");
        end(&fixture, feed);
    }
}

/* Many stretches: one span a second, under one that ends late and one that never does. */
static struct fixture write_long_archive(void)
{
    struct fixture fixture = begin(BATCH_RECORDS, 50000);

    add_span(&fixture, 1001, 0, 0, SPAN_RUNNING);
    add_span(&fixture, 1002, 0, 0, SPAN_RUNNING);
    add_span(&fixture, 1003, 0, 0, SPAN_RUNNING);
    for (int second = 1; second <= 200; second++) {
        add_span(&fixture, second, second - 1, second, SPAN_DONE);
        if (second == 20 || second == 190)
            add_span(&fixture, second == 20 ? 1003 : 1001, 0, second, SPAN_DONE);
        fetch(&fixture, second, 1);
    }
    return fixture;
}

START_TEST(a_window_is_the_same_however_it_is_reached)
{
    const char *const expected = "101 102 103 1001 1002:running:200 100@101 100@102 ";
    struct feed_options options = {.metrics = {(const char *[]){COUNTER}, 1}};
    struct fixture fixture = write_long_archive();
    struct feed *feed = open_feed(&fixture, options);
    struct feed_item item;
    struct error error;

    for (int i = 0; i < 10; i++)
        ck_assert_int_eq(feed_next(feed, &item, WAIT_FOREVER), FEED_ITEM);
    for (int round = 0; round < 2; round++) {
        feed_read_window(feed, seconds(100, 102));
        expect(feed, expected);
    }
    ck_assert(feed_set_filter(feed, "name == 'odd'", &error));
    ck_assert(feed_set_metrics(feed, (struct string_list){0}, &error));
    feed_read_window(feed, seconds(9, 11));
    expect(feed, "11 1003 1001 ");

    feed_list_metrics(feed, 0);
    while (feed_next(feed, &item, WAIT_FOREVER) != FEED_ITEM)
        continue;
    ck_assert_int_eq(item.type, FEED_METRICS);
    size_t described = 0; /* PCP may add derived metrics of its own */
    for (size_t i = 0; i < item.metrics.count; i++)
        described += strcmp(item.metrics.items[i].summary, "bytes so far") == 0;
    ck_assert_uint_eq(described, 1);
    feed_close(feed);

    options.start = "100.5";
    options.finish = "1.5";
    feed = open_feed(&fixture, options);
    expect(feed, expected);
    end(&fixture, feed);
}

/* No index of fetch times could find these. */
START_TEST(a_window_has_events_that_were_fetched_far_from_it)
{
    struct fixture fixture = begin(BATCH_RECORDS, 50000);

    for (int second = 1; second <= 200; second++) {
        add_span(&fixture, second, second, second, SPAN_DONE);
        if (second == 2 || second == 199)
            add_span(&fixture, 1000 + second, 100, 100, SPAN_DONE);
        fetch(&fixture, second, 1);
    }
    struct feed *feed = open_feed(&fixture, (struct feed_options){.start = "99.5", .finish = "1"});
    expect(feed, "1002 100 1199 ");
    end(&fixture, feed);
}

static void replace_in_volume(const struct fixture *fixture, const char *old, char first)
{
    char *path = must_format("%s.0", fixture->base);
    struct buffer bytes = {0};
    struct error error;

    ck_assert(file_read(path, &bytes, &error));
    *(char *)memmem(bytes.data, bytes.length, old, strlen(old)) = first;
    ck_assert(file_write(path, buffer_text(&bytes), &error));
    buffer_free(&bytes);
    free(path);
}

START_TEST(damaged_fields_cost_one_event_in_whichever_window_has_it)
{
    struct fixture fixture = begin(BATCH_RECORDS, 4);

    for (int id = 1; id <= 3; id++)
        add_span(&fixture, id, 10 * id, 10 * id, SPAN_DONE);
    fetch(&fixture, 30, 1);
    replace_in_volume(&fixture, "{\"filler", '!');
    struct feed *feed = open_feed(&fixture, (struct feed_options){.start = "15"});
    expect(feed, "2 3 ");
    feed_read_window(feed, seconds(0, 25));
    expect(feed, "lost:1 2 ");
    ck_assert_int_eq(feed_host(feed, 0)->state, HOST_DAMAGED);
    end(&fixture, feed);
}

/* The second slot, weave.packed, appears late and starts in the past. */
START_TEST(what_a_second_slot_repeats_is_given_once)
{
    struct fixture fixture = begin(BATCH_RECORDS, 50000);

    for (int second = 1; second <= 20; second++) {
        add_span(&fixture, second, second, second, SPAN_DONE);
        fetch(&fixture, second, 1);
    }
    batch_writer_free(fixture.batch);
    fixture.batch = batch_writer_new(BATCH_PACKED, WEAVE_DEFAULT_DOMAIN);
    fixture.header = (struct batch_header){.stream = 2, .resume.epoch = 1};
    for (int second = 1; second <= 21; second++)
        add_span(&fixture, second, second, second, SPAN_DONE);
    fetch(&fixture, 21, 1);

    struct feed *feed = open_feed(&fixture, (struct feed_options){.start = "9.5"});
    expect(feed, "10 11 12 13 14 15 16 17 18 19 20 21 ");
    feed_read_window(feed, seconds(0, 3));
    expect(feed, "1 2 3 ");
    end(&fixture, feed);
}

START_TEST(a_record_that_is_being_written_is_no_damage)
{
    struct fixture fixture = begin(BATCH_RECORDS, 0);
    char *path = must_format("%s.0", fixture.base);

    add_span(&fixture, 1, 0, 1, SPAN_DONE);
    fetch(&fixture, 1, 1);
    struct feed *feed = open_feed(&fixture, (struct feed_options){0});
    expect(feed, "1 ");
    FILE *volume = fopen(path, "a");
    fwrite("\0\0\1\0half", 1, 8, volume);
    fclose(volume);
    feed_set_correction(feed, 0, NULL, NULL, NULL); /* so that it reads all again */
    feed_read_window(feed, seconds(0, 9));
    expect(feed, "1 ");
    feed_close(feed);

    feed = open_feed(&fixture, (struct feed_options){0});
    expect(feed, "1 lost:-1 ");
    free(path);
    end(&fixture, feed);
}

START_TEST(a_volume_may_be_compressed_or_removed_between_windows)
{
    struct fixture fixture = begin(BATCH_RECORDS, 0);
    char *packed = must_format("%s.0.xz", fixture.base), *path = must_format("%s.0", fixture.base);
    struct error error;

    add_span(&fixture, 1, 0, 1, SPAN_DONE);
    fetch(&fixture, 1, 1);
    struct feed *feed = open_feed(&fixture, (struct feed_options){0});
    expect(feed, "1 ");
    ck_assert(daemon_run(
        &(struct daemon_options){.arguments = (const char *[]){"/usr/bin/xz", path, NULL},
                                 .directory = fixture.directory,
                                 .log = "log"},
        &error));
    feed_read_window(feed, seconds(0, 9));
    expect(feed, "1 ");
    ck_assert_int_eq(unlink(packed), 0);
    feed_read_window(feed, seconds(0, 9));
    expect(feed, "");
    ck_assert_int_eq(feed_host(feed, 0)->state, HOST_DAMAGED);
    ck_assert_ptr_nonnull(strstr(feed_host(feed, 0)->problem.message, fixture.base));
    free(packed);
    free(path);
    end(&fixture, feed);
}

static int64_t add_minute(const void *context, int64_t raw, struct clock_tag *tag)
{
    (void)context;
    *tag = (struct clock_tag){.offset = 60 * SECOND, .bound = 5, .quality = CLOCK_LOCKED};
    return raw + tag->offset;
}

START_TEST(an_offline_correction_moves_windows_too)
{
    struct fixture fixture = write_long_archive();
    struct feed *feed = open_feed(&fixture, (struct feed_options){.filter = "duration < 2s"});

    feed_read_window(feed, seconds(100, 101));
    expect(feed, "101 102 ");
    feed_set_correction(feed, 0, add_minute, must_calloc(1, 1), free);
    feed_read_window(feed, seconds(100, 101));
    expect(feed, "41 42 ");
    ck_assert_int_eq(feed_host(feed, 0)->clock_origin, ORIGIN_OFFLINE);
    ck_assert_int_eq(feed_range(feed).start, START + 60 * SECOND);
    end(&fixture, feed);
}

static void spoil(struct buffer *bytes, size_t from, unsigned *seed)
{
    size_t at = from + rand_r(seed) % (bytes->length - from - 8), length = 1 + rand_r(seed) % 7;

    if (rand_r(seed) % 4 == 0) {
        bytes->length -= length;
        memmove(bytes->data + at, bytes->data + at + length, bytes->length - at);
    } else {
        memset(bytes->data + at, rand_r(seed) % 2 ? 0xff : rand_r(seed), length);
    }
}

/* Damage in one place may spoil the records on either side of it, and no others. */
START_TEST(damage_costs_only_its_own_records)
{
    enum {
        RECORDS = 12,
        LABEL_SIZE = 808
    };
    struct feed_options options = {.every_metric = true};
    struct fixture fixture = begin(BATCH_RECORDS, 4);
    char *path = must_format("%s.0", fixture.base);
    unsigned seed = 1, named = 0;
    struct buffer whole = {0};
    struct error error;

    for (int second = 1; second <= RECORDS; second++) {
        add_span(&fixture, second, second - 1, second, SPAN_DONE);
        fetch(&fixture, second, 1);
    }
    feed_close(open_feed(&fixture, options));
    ck_assert(file_read(path, &whole, &error));
    for (int round = 0; round < 600; round++) {
        struct buffer bytes = {0};
        struct feed_item item;
        size_t spans = 0, losses = 0;
        buffer_add_text(&bytes, buffer_text(&whole));
        spoil(&bytes, LABEL_SIZE, &seed);
        ck_assert(file_write(path, buffer_text(&bytes), &error));
        struct feed *feed = open_feed(&fixture, options);
        while (feed_next(feed, &item, WAIT_FOREVER) == FEED_ITEM)
            if (item.type == FEED_EVENT)
                *(item.event->head.type == EVENT_LOSS ? &losses : &spans) += 1;
        ck_assert_msg(spans >= RECORDS - 2, "round %d gave %zu spans", round, spans);
        ck_assert(feed_host(feed, 0)->state != HOST_DAMAGED || losses > 0);
        named += feed_host(feed, 0)->state == HOST_DAMAGED;
        feed_close(feed);
        buffer_free(&bytes);
    }
    ck_assert_uint_gt(named, 200);
    buffer_free(&whole);
    free(path);
    end(&fixture, NULL);
}

UNIT_SUITE("feed on archives", a_gap_includes_the_losses_that_its_batches_reported,
           a_summary_folds_short_spans_of_one_name, gaps_are_counted_and_repeats_dropped,
           a_window_is_the_same_however_it_is_reached, an_offline_correction_moves_windows_too,
           a_window_has_events_that_were_fetched_far_from_it,
           damaged_fields_cost_one_event_in_whichever_window_has_it,
           what_a_second_slot_repeats_is_given_once, a_record_that_is_being_written_is_no_damage,
           a_volume_may_be_compressed_or_removed_between_windows, damage_costs_only_its_own_records)
