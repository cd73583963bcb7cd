/* The feed's parts that need no host: sorting, correcting, units and requests for metrics. */
#include "client/feed/clock/correction.h"
#include "client/feed/counters/metric_request.h"
#include "client/feed/consumer/sorter.h"
#include "client/feed/counters/units.h"
#include "qa/unit/unit.h"

#include <stdlib.h>

#define START (1800000000 * SECOND)

static void add_events(struct sorter *sorter, size_t host, const int64_t *times, size_t count,
                       int64_t arrival)
{
    static uint64_t serial;
    struct item_chunk *chunk = chunk_new(host);

    for (size_t i = 0; i < count; i++) {
        struct event event = {.head = {.time = times[i], .id = ++serial},
                              .name = {"abcdefghijklmnop", times[i] % 16}};
        chunk_add_event(chunk, &event);
    }
    chunk_add_notice(chunk, &(struct notice){NOTICE_OTHER, "", "this is not sorted"});
    sorter_add(sorter, chunk, arrival);
}

static void check_sorting(size_t memory)
{
    enum {
        CHUNKS = 60,
        EACH = 100
    };
    struct sorter *sorter = sorter_new(memory);
    struct feed_item item, last = {.time = TIME_MIN};
    unsigned seed = 1;
    uint64_t last_id = 0;
    size_t count = 0;

    for (int64_t i = 0; i < CHUNKS; i++) {
        int64_t times[EACH];
        for (size_t k = 0; k < EACH; k++)
            times[k] = rand_r(&seed) % 20 ? 10 * i + rand_r(&seed) % 30 : rand_r(&seed) % 600;
        add_events(sorter, i % 3, times, EACH, 0);
    }
    sorter_release_all(sorter);
    for (struct packed_item *packed; (packed = sorter_next(sorter)); count++) {
        item_unpack(packed, &item);
        bool is_tie = item.time == last.time;
        ck_assert(item.time >= last.time && (!is_tie || item.host >= last.host));
        ck_assert(!is_tie || item.host != last.host || item.event->head.id > last_id);
        ck_assert(text_equal(item.event->name, (struct text){"abcdefghijklmnop", item.time & 15}));
        last = item;
        last_id = item.event->head.id;
    }
    ck_assert_uint_eq(count, CHUNKS * EACH);
    sorter_free(sorter);
}

START_TEST(sorting_is_stable_in_memory_and_on_disk)
{
    check_sorting(SIZE_MAX);
    check_sorting(100 * KIBIBYTE);
    check_sorting(0);
}

static void expect_released(struct sorter *sorter, const char *expected)
{
    struct buffer times = {0};

    for (struct packed_item *packed; (packed = sorter_next(sorter));)
        buffer_format(&times, "%d ", (int)packed->time);
    ck_assert_str_eq(buffer_string(&times), expected);
    buffer_free(&times);
}

START_TEST(live_items_wait_for_the_slowest_host_but_not_for_ever)
{
    struct sorter *sorter = sorter_new(SIZE_MAX);

    add_events(sorter, 0, (int64_t[]){30, 10, 90}, 3, 100);
    sorter_release(sorter, 5, 0);
    expect_released(sorter, "");
    add_events(sorter, 1, (int64_t[]){20, 95}, 2, 200);
    sorter_release(sorter, 30, 0);
    expect_released(sorter, "10 20 30 ");
    add_events(sorter, 1, (int64_t[]){1}, 1, 300);
    sorter_release(sorter, 30, 150);
    expect_released(sorter, "1 90 ");
    sorter_release_all(sorter);
    expect_released(sorter, "95 ");
    sorter_free(sorter);
}

/* A host whose clock is wrong by `offset` and 50 ppm. */
static int64_t remote_at(int64_t truth, int64_t offset)
{
    return truth + offset + (truth - START) / 20000;
}

static void probe_at(struct correction *correction, int64_t truth, int64_t offset, uint16_t epoch)
{
    static unsigned seed = 7;
    struct probe_burst burst = {.agent_epoch = epoch};

    for (size_t i = 0; i < PROBES_KEPT; i++) {
        int64_t out = 10000 + rand_r(&seed) % 30000, back = 10000 + rand_r(&seed) % 30000;
        burst.probes[i] = (struct feed_probe){.sent = truth,
                                              .remote = remote_at(truth + out, offset),
                                              .received = truth + out + back};
        truth += 100 * MICROSECOND;
    }
    correction_add(correction, &burst);
}

static int64_t place(struct correction *correction, int64_t truth, int64_t offset,
                     struct clock_tag *tag)
{
    int64_t remote = remote_at(truth, offset), time = remote;

    ck_assert(correction_apply(correction, &time, tag));
    ck_assert_int_eq(clock_tag_raw_time(tag, time), remote);
    ck_assert_int_le(llabs(time - truth), tag->bound);
    return time;
}

START_TEST(corrected_times_rise_stay_put_and_hold_the_truth)
{
    const int64_t offset = 2500 * MILLISECOND;
    struct correction correction = {0};
    struct clock_tag tag = {0};
    int64_t early = 0;

    for (int64_t second = 0; second < 60; second++) {
        int64_t probed = START + second * SECOND, last = 0;
        probe_at(&correction, probed, offset, 0);
        for (int64_t truth = probed - 300 * MICROSECOND; truth < probed + MILLISECOND;
             truth += MICROSECOND) {
            tag = (struct clock_tag){0};
            int64_t time = place(&correction, truth, offset, &tag);
            ck_assert(time > last && tag.epoch == 0);
            last = time;
        }
        if (second == 3)
            early = place(&correction, START + 2500 * MILLISECOND, offset, &(struct clock_tag){0});
    }
    ck_assert_int_eq(tag.quality, CLOCK_LOCKED);
    ck_assert_int_lt(tag.bound, 50 * MICROSECOND);
    ck_assert_int_eq(place(&correction, START + 2500 * MILLISECOND, offset, &(struct clock_tag){0}),
                     early);

    struct clock_tag later = {0};
    place(&correction, START + 200 * SECOND, offset, &later);
    ck_assert(later.quality == CLOCK_HOLDOVER && later.bound > 10 * tag.bound);
    correction_clear(&correction);
}

START_TEST(a_clock_set_back_is_placed_by_its_epoch)
{
    struct correction correction = {.pieces_max = 64};
    struct clock_tag before = {.epoch = 1}, after = {.epoch = 2}, unknown = {.epoch = 9};
    int64_t time = START;

    ck_assert(!correction_apply(&correction, &time, &before));
    for (int64_t second = 0; second < 100; second++) {
        probe_at(&correction, START + second * SECOND, second < 90 ? 0 : -5 * SECOND,
                 second < 90 ? 1 : 2);
        place(&correction, START + second * SECOND, second < 90 ? 0 : -5 * SECOND,
              &(struct clock_tag){.epoch = second < 90 ? 1 : 2});
    }
    ck_assert_uint_le(correction.pieces.count, 64);
    place(&correction, START + 88 * SECOND, 0, &before);
    place(&correction, START + 93 * SECOND, -5 * SECOND, &after);
    ck_assert_int_ne(before.epoch, after.epoch);
    ck_assert(correction_apply(&correction, &time, &unknown));
    ck_assert(!clock_tag_is_bounded(&unknown));
    correction_clear(&correction);
}

static void expect_units(int semantics, pmUnits units, const char *text, double scale)
{
    struct plain_units plain =
        plain_units_of(&(pmDesc){.type = PM_TYPE_U64, .sem = semantics, .units = units});

    ck_assert_str_eq(plain.text, text);
    ck_assert_double_eq_tol(plain.scale / scale, 1, 1e-12);
    ck_assert(plain.is_utilisation == (semantics == PM_SEM_COUNTER && !*text));
}

START_TEST(units_become_plain)
{
    expect_units(PM_SEM_COUNTER, (pmUnits){.dimTime = 1, .scaleTime = PM_TIME_MSEC}, "", 1e-3);
    expect_units(PM_SEM_COUNTER, (pmUnits){.dimSpace = 1, .scaleSpace = 1}, "byte/s", 1024);
    expect_units(PM_SEM_COUNTER, (pmUnits){0}, "/s", 1);
    expect_units(PM_SEM_INSTANT, (pmUnits){.dimCount = 1, .scaleCount = 3}, "count", 1000);
    expect_units(PM_SEM_INSTANT,
                 (pmUnits){.dimSpace = 1, .scaleSpace = 2, .dimTime = -1, .scaleTime = PM_TIME_MIN},
                 "byte/s", 1048576.0 / 60);
}

START_TEST(requests_name_metrics_and_instances)
{
    static const char *const bad[] = {"", "1a", "a b", "a[", "a[]", "a[b]c", "a=", "a;b"};
    const char *request = "disk.dev.read[sda, \"a,b\",15]";
    struct error error;

    for (size_t i = 0; i < COUNT_OF(bad); i++)
        ck_assert_msg(!metric_request_check(bad[i], &error), "%s", bad[i]);
    ck_assert(metric_request_check(request, &error));
    ck_assert(text_equal(metric_request_name(request), TEXT("disk.dev.read")));
    ck_assert(metric_request_wants(request, "sda") && metric_request_wants(request, "a,b"));
    ck_assert(metric_request_wants(request, "15 minute"));
    ck_assert(!metric_request_wants(request, "sda1") && !metric_request_wants(request, "a"));
    ck_assert(metric_request_wants("disk.dev.read", "anything"));
    ck_assert_str_eq(metric_request_expression("x =a[b]*2"), "a[b]*2");
    ck_assert_ptr_null(metric_request_expression("a[b=c]"));
}

UNIT_SUITE("feed parts", sorting_is_stable_in_memory_and_on_disk,
           live_items_wait_for_the_slowest_host_but_not_for_ever,
           corrected_times_rise_stay_put_and_hold_the_truth,
           a_clock_set_back_is_placed_by_its_epoch, units_become_plain,
           requests_name_metrics_and_instances)
