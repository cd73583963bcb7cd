/* The parts of the recorder that need no host. */
#include "client/record/counters.h"
#include "client/record/pace.h"
#include "client/record/unpacker.h"
#include "metrics/catalog/catalog.h"
#include "qa/unit/unit.h"

enum {
    HISTORY = 100000 /* records without text */
};

/* A fetch that takes `records` of all that has been `produced`, and leaves `left`. */
static bool packs(struct pace *pace, int64_t now, int64_t produced, size_t records, int64_t left)
{
    struct batch_summary summary = {.header.resume.index = produced - left, .records = records};
    struct fetched fetched = {
        .summary = &summary, .produced = produced, .memory = INT64_C(2) * 112 * HISTORY};

    return pace_needs_packing(pace, &fetched, now);
}

START_TEST(only_a_backlog_that_lasts_or_a_flood_is_packed)
{
    struct pace old_history = {0}, burst = {0}, steady = {0}, flood = {0};

    for (int64_t left = 90000; left >= 0; left -= 10000)
        ck_assert(!packs(&old_history, 0, HISTORY, 10000, left));

    ck_assert(!packs(&burst, 0, 0, 0, 0));
    ck_assert(!packs(&burst, 1, 60000, 60000, 0));
    ck_assert(!packs(&burst, 2, 61000, 1000, 0));

    ck_assert(!packs(&steady, 0, 0, 0, 0));
    ck_assert(!packs(&steady, 1, 50000, 50000, 0));
    ck_assert(packs(&steady, 2, 100000, 50000, 0));
    ck_assert(packs(&steady, SECOND, 101000, 1000, 0));
    ck_assert(!packs(&steady, 2 * SECOND, 102000, 1000, 0));

    ck_assert(!packs(&flood, 0, 0, 0, 0));
    ck_assert(packs(&flood, 1, 75000, 30000, 45000));
    /* Packed blocks keep up with it, but standard records would not. */
    for (int64_t i = 1; i <= 600; i++)
        ck_assert(packs(&flood, i * 5 * MILLISECOND, 75000 + i * 20000, 20000, 0));
    ck_assert(!packs(&flood, 5 * SECOND, 12076000, 1000, 0));
}

START_TEST(a_large_block_becomes_batches_that_follow_each_other)
{
    enum {
        EVENTS = 30000
    };
    struct batch_writer *writer = batch_writer_new(BATCH_PACKED, WEAVE_DEFAULT_DOMAIN);
    struct batch_reader *reader = batch_reader_new();
    struct unpacker *unpacker = unpacker_new(WEAVE_DEFAULT_DOMAIN);
    struct batch_header next = {.stream = 7, .sequence = 40, .resume = {1, 40 + EVENTS}}, header;
    struct event_count count;
    struct error error;
    size_t batches = 0, running = 0;

    for (int i = 0; i < EVENTS; i++) {
        struct event event = {
            .head = {.time = i, .id = 5, .type = i % 100 ? EVENT_SPAN : EVENT_LOSS}};
        batch_write(writer, &event, false);
        event.head.state = SPAN_RUNNING;
        if (i % 100 == 1)
            batch_write(writer, &event, false);
    }
    pmValueBlock *block = batch_finish(writer, &next);
    unpacker_start(unpacker, block, 0);
    for (bool has_more = true; has_more; batches++) {
        has_more = unpacker_fill(unpacker, SIZE_MAX);
        pmValueBlock *batch = unpacker_finish(unpacker, &count);
        ck_assert(batch_open(reader, batch, &header, &error));
        ck_assert_uint_eq(header.sequence, next.sequence);
        ck_assert_uint_eq(header.losses.surplus, next.losses.surplus);
        for (struct event event; batch_read(reader, &event, &error) > 0;) {
            if (event.head.type == EVENT_LOSS)
                loss_tally_add(&next.losses, &event.head);
            if (event.head.type == EVENT_SPAN && event.head.state == SPAN_RUNNING)
                running++;
            else
                ck_assert_int_eq(event.head.time, next.sequence++ - 40);
        }
        free(batch);
    }
    ck_assert_uint_gt(batches, 3);
    ck_assert_uint_eq(next.sequence, 40 + EVENTS);
    ck_assert_uint_eq(running, EVENTS / 100);
    free(block);
    unpacker_free(unpacker);
    batch_reader_free(reader);
    batch_writer_free(writer);
}

static int64_t interval_at(int64_t age, int64_t given)
{
    struct record_options options = {.sources.interval = given};
    pmid_list none = {0};

    return counter_plan_choose(&(struct counter_plan){0}, &options,
                               (struct sample_occasion){.age = age}, &none);
}

START_TEST(the_interval_widens_unless_it_is_given)
{
    ck_assert_int_eq(interval_at(10 * SECOND, 0), 100 * MILLISECOND);
    ck_assert_int_eq(interval_at(1000 * SECOND, 0), 5 * SECOND);
    ck_assert_int_eq(interval_at(86400 * SECOND, 0), 30 * SECOND);
    ck_assert_int_eq(interval_at(86400 * SECOND, MILLISECOND), MILLISECOND);
}

UNIT_SUITE("recorder", only_a_backlog_that_lasts_or_a_flood_is_packed,
           a_large_block_becomes_batches_that_follow_each_other,
           the_interval_widens_unless_it_is_given)
