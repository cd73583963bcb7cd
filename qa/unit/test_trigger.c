/* The parts of record --trigger that need no host. */
#include "client/trigger/lookback.h"
#include "client/trigger/firings.h"
#include "metrics/catalog/catalog.h"
#include "qa/unit/unit.h"

#define MINUTE (60 * SECOND)
#define DEFAULTS \
    { \
        .before = 10 * SECOND, .after = 2 * SECOND, .holdoff = 5 * MINUTE \
    }

static void assert_firing(const struct firing *firing, int start, int end, int matches)
{
    ck_assert_int_eq(firing->window.start, start * SECOND);
    ck_assert_int_eq(firing->window.end, end * SECOND);
    ck_assert_int_eq(firing->matches, matches);
}

START_TEST(matches_whose_windows_meet_are_one_firing)
{
    static const int times[] = {100, 112, 99, 125, 137, 149, 161, 173, 185, 186, 180};
    struct firings firings = DEFAULTS;

    for (size_t i = 0; i < COUNT_OF(times); i++)
        firings_add_match(&firings, times[i] * SECOND);
    ck_assert_int_eq(firings.queue.count, 3);
    assert_firing(&firings.queue.items[0], 89, 114, 3);
    assert_firing(&firings.queue.items[1], 115, 187, 6);
    assert_firing(&firings.queue.items[2], 187, 188, 2);
    free(firings.queue.items);
}

START_TEST(a_storm_is_limited_and_every_match_is_counted)
{
    struct firings firings = DEFAULTS;
    uint64_t counted = 0;

    for (int64_t time = 0; time < 86400; time++)
        firings_add_match(&firings, time * SECOND);
    ck_assert_int_eq(firings.queue.count, FIRINGS_BURST + 86399 / 300);
    for (size_t i = 0; i < firings.queue.count; i++) {
        const struct firing *firing = &firings.queue.items[i];
        counted += firing->matches + firing->skipped;
        ck_assert(i == 0 || firing->window.start >= firing[-1].window.end);
    }
    ck_assert_int_eq(counted + firings.skipped, 86400);
    free(firings.queue.items);
}

static void put_event(struct batch_writer *writer, int64_t time, uint64_t span, bool is_running)
{
    batch_write(writer,
                &(struct event){.head = {.time = time,
                                         .id = span,
                                         .type = span ? EVENT_SPAN : EVENT_POINT,
                                         .state = is_running ? SPAN_RUNNING : SPAN_DONE},
                                .name = TEXT("step")},
                false);
}

/* Second N starts the span N, ends the one before it unless that is 1, and has points at each tenth
 * from N.1 on. */
static void add_seconds(struct lookback *lookback, int64_t count)
{
    struct batch_writer *writer = batch_writer_new(BATCH_PACKED, WEAVE_DEFAULT_DOMAIN);
    struct batch_summary summary = {.header = {.stream = 1, .resume.epoch = 1}};

    for (int64_t second = 1; second <= count; second++) {
        put_event(writer, second * SECOND, second, true);
        if (second > 2)
            put_event(writer, second * SECOND, second - 1, false);
        for (int64_t tenth = 1; tenth < 10; tenth++)
            put_event(writer, second * SECOND + tenth * SECOND / 10, 0, false);
        summary.count.events = 9 + (second > 2);
        summary.records = summary.count.events + 1;
        pmValueBlock *batch = batch_finish(writer, &summary.header);
        struct fetched fetched = {
            .stamp.time = (second + 1) * SECOND, .batch = batch, .summary = &summary};
        lookback_add(lookback, held_fetch_new(&fetched, (struct fetch_timing){0, TIME_MIN}, NULL));
        summary.header.sequence += summary.count.events;
        free(batch);
    }
    batch_writer_free(writer);
}

/* Each batch as its sequence, then "r" for a running span, "e" for an end and "." for a point. */
static void assert_lookback(struct lookback *lookback, const char *expected)
{
    struct batch_reader *reader = batch_reader_new();
    struct buffer seen = {0};
    struct batch_header header;
    struct event event;
    struct error error;

    for (const struct held_fetch *held = lookback->first; held; held = held->next) {
        if (held->summary.records == 0)
            continue;
        ck_assert(batch_open(reader, held->fetched.batch, &header, &error));
        buffer_format(&seen, "[%d]", (int)header.sequence);
        while (batch_read(reader, &event, &error) > 0)
            buffer_format(&seen, event.head.id ? "%c%d" : ".",
                          event.head.state == SPAN_RUNNING ? 'r' : 'e', (int)event.head.id);
    }
    ck_assert_str_eq(buffer_string(&seen), expected);
    buffer_free(&seen);
    batch_reader_free(reader);
}

START_TEST(a_cut_keeps_the_sequence_and_the_spans_that_run)
{
    struct lookback_pool pool = {.limit = MEBIBYTE, .share = MEBIBYTE};
    struct lookback lookback;

    lookback_init(&lookback, &pool);
    add_seconds(&lookback, 6);
    lookback_forget_before(&lookback, 4 * SECOND);
    lookback_cut(&lookback, 5 * SECOND + 7 * SECOND / 10, NULL);
    assert_lookback(&lookback, "[45]r1r5[45]...[48]r6e5.........");
    ck_assert_int_eq(lookback.events, 13);
    lookback_free(&lookback);
    ck_assert_int_eq(pool.used, 0);
}

START_TEST(an_empty_batch_before_a_cut_leaves_no_gap)
{
    struct lookback_pool pool = {.limit = MEBIBYTE, .share = MEBIBYTE};
    struct batch_writer *writer = batch_writer_new(BATCH_PACKED, WEAVE_DEFAULT_DOMAIN);
    struct batch_summary summary = {.header = {.stream = 1, .resume.epoch = 1}};
    pmValueBlock *empty = batch_finish(writer, &summary.header);
    struct fetched fetched = {.stamp.time = SECOND, .batch = empty, .summary = &summary};
    struct lookback lookback;

    lookback_init(&lookback, &pool);
    lookback_add(&lookback, held_fetch_new(&fetched, (struct fetch_timing){0, TIME_MIN}, NULL));
    add_seconds(&lookback, 3);
    lookback_cut(&lookback, 3 * SECOND, NULL);
    for (const struct held_fetch *held = lookback.first; held; held = held->next)
        ck_assert(!held->summary.header.stream || held->summary.header.sequence == 18);
    lookback_free(&lookback);
    free(empty);
    batch_writer_free(writer);
}

START_TEST(memory_stays_within_the_limit_and_the_drop_is_known)
{
    struct lookback_pool pool = {.limit = 64 * KIBIBYTE, .share = 32 * KIBIBYTE};
    struct lookback quiet, busy;

    lookback_init(&quiet, &pool);
    lookback_init(&busy, &pool);
    add_seconds(&quiet, 3);
    add_seconds(&busy, 20000);
    ck_assert_int_le(pool.used, pool.limit);
    ck_assert_int_gt(pool.used, pool.limit - KIBIBYTE);
    ck_assert_int_eq(busy.dropped_until, held_fetch_time(busy.first) - SECOND);
    ck_assert_int_eq(quiet.events, 28);
    lookback_free(&quiet);
    lookback_free(&busy);
    ck_assert_int_eq(pool.used, 0);
}

UNIT_SUITE("trigger", matches_whose_windows_meet_are_one_firing,
           a_storm_is_limited_and_every_match_is_counted,
           a_cut_keeps_the_sequence_and_the_spans_that_run,
           an_empty_batch_before_a_cut_leaves_no_gap,
           memory_stays_within_the_limit_and_the_drop_is_known)
