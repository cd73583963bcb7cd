#include "pmda/source/process/proc/lapse.h"
#include "pmda/source/process/job.h"
#include "pmda/source/process/wait/timeline.h"
#include "qa/unit/unit.h"

#define MS MILLISECOND

static const struct wait on_pipe = {.key = 1, .reason = WAIT_PIPE};
static const struct wait on_lock = {.key = 3, .reason = WAIT_LOCK};

static struct thread_timeline timeline;
static wait_span_list spans;

static void begin(void)
{
    free(spans.items);
    spans = (wait_span_list){0};
    timeline = (struct thread_timeline){.last.time = 1000 * MS};
}

/* All three in ms since the start. */
static void look(int64_t time, int64_t cpu, int64_t runnable, const struct wait *wait)
{
    timeline_add_look(&timeline,
                      (struct thread_counters){(1000 + time) * MS, cpu * MS, runnable * MS}, wait,
                      &spans);
}

static void assert_span(size_t index, enum wait_reason reason, int64_t start, int64_t end)
{
    ck_assert_uint_gt(spans.count, index);
    ck_assert_int_eq(spans.items[index].wait.reason, reason);
    ck_assert_int_eq(spans.items[index].start, (1000 + start) * MS);
    ck_assert_int_eq(spans.items[index].end, end < 0 ? 0 : (1000 + end) * MS);
}

START_TEST(the_counters_place_the_ends_between_two_looks)
{
    begin();
    look(10, 3, 0, &on_pipe);
    look(50, 3, 0, &on_pipe);
    look(90, 7, 2, NULL);
    ck_assert_uint_eq(spans.count, 1);
    assert_span(0, WAIT_PIPE, 3, 84);
}
END_TEST

static const struct wait *timed(enum wait_reason reason, int64_t deadline)
{
    static struct wait wait;

    wait = (struct wait){.key = 5, .reason = reason, .timer.deadline = (1000 + deadline) * MS};
    return &wait;
}

START_TEST(a_timer_says_how_a_wait_ended)
{
    static const struct {
        enum wait_reason reason;
        int first, second; /* deadlines; it ends between 50 and 90 */
        enum wait_ending ending;
    } cases[] = {
        {WAIT_FUTEX, 80, 80, ENDING_EXPIRED},   {WAIT_FUTEX, 30, 80, ENDING_UNKNOWN},
        {WAIT_FUTEX, 500, 500, ENDING_UNKNOWN}, {WAIT_SLEEP, 80, 80, ENDING_EXPIRED},
        {WAIT_SLEEP, 30, 500, ENDING_EARLY},    {WAIT_SLEEP, 30, 80, ENDING_UNKNOWN},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        begin();
        look(10, 3, 0, timed(cases[i].reason, cases[i].first));
        look(50, 4, 0, timed(cases[i].reason, cases[i].second));
        look(90, 7, 0, NULL);
        ck_assert_uint_eq(spans.count, 1);
        ck_assert_int_eq(spans.items[0].ending, cases[i].ending);
    }
    begin();
    look(40, 3, 0, timed(WAIT_FUTEX, 45));
    look(80, 7, 0, NULL);
    ck_assert_int_eq(spans.items[0].ending, ENDING_UNKNOWN);
}
END_TEST

START_TEST(going_back_to_a_wait_is_one_span_that_is_announced_once)
{
    begin();
    for (int i = 1; i <= 30; i++)
        look(10 * i, i, 0, &on_pipe);
    look(310, 32, 0, &on_lock);
    timeline_finish(&timeline, 1400 * MS, &spans);
    ck_assert_uint_eq(spans.count, 3);
    assert_span(0, WAIT_PIPE, 1, -1);
    assert_span(1, WAIT_PIPE, 1, 304);
    ck_assert(spans.items[1].was_announced);
    ck_assert_int_eq(spans.items[1].cpu, 29 * MS);
    assert_span(2, WAIT_LOCK, 306, 400);
}
END_TEST

START_TEST(a_running_wait_starts_again_when_its_holder_is_found_or_changes)
{
    struct wait wait = {.key = 3, .reason = WAIT_LOCK, .is_incomplete = true};

    begin();
    look(1500, 0, 0, &wait);
    wait = (struct wait){.key = 3, .reason = WAIT_LOCK, .holder_pid = 7};
    look(2000, 0, 0, &wait);
    look(2200, 0, 0, &wait);
    wait.holder_pid = 8;
    look(2240, 0, 0, &wait);
    ck_assert_uint_eq(spans.count, 4);
    assert_span(1, WAIT_LOCK, 0, 2000);
    assert_span(2, WAIT_LOCK, 2000, -1);
    assert_span(3, WAIT_LOCK, 2000, 2220);
    for (size_t i = 1; i < spans.count; i++)
        ck_assert_int_eq(spans.items[i].wait.holder_pid, 7);
}
END_TEST

START_TEST(a_thread_with_a_cpu_to_itself_is_not_starved)
{
    begin();
    for (int i = 1; i <= 100; i++)
        look(10 * i, 9 * i, i, NULL);
    timeline_finish(&timeline, 2000 * MS, &spans);
    ck_assert_uint_eq(spans.count, 0);
}
END_TEST

START_TEST(starvation_lasts_while_the_cpu_is_shared)
{
    begin();
    for (int i = 1; i <= 50; i++)
        look(10 * i, 2 * i, 8 * i, NULL);
    for (int i = 1; i <= 20; i++)
        look(500 + 10 * i, 100 + 10 * i, 400, NULL);
    ck_assert_uint_eq(spans.count, 1);
    assert_span(0, WAIT_STARVED, 0, 500);
    ck_assert_int_eq(spans.items[0].runnable, 400 * MS);
}
END_TEST

START_TEST(a_thread_that_never_gets_its_turn_is_starved)
{
    begin();
    for (int i = 1; i <= 30; i++)
        look(10 * i, 0, 0, NULL);
    timeline_finish(&timeline, 1300 * MS, &spans);
    assert_span(0, WAIT_STARVED, 0, 300);
}
END_TEST

START_TEST(requests_are_read_or_refused)
{
    static const char *const refused[] = {
        "process:",
        "process:tree x",
        "process:trees",
        "process:exit 1 2 3 4",
        "process:start 00 1 0 7 sh",
        "process:start 000102030405060708090a0b0c0d0e0f 0 0 7 sh"};
    struct job_request request;
    struct error error;

    ck_assert(job_request_parse(
        "process:start 000102030405060708090a0b0c0d0e0f ffffffffffffffff a 7 my job", 9, &request,
        &error));
    ck_assert(request.kind == JOB_START && request.trace[15] == 15 && request.id == UINT64_MAX &&
              request.parent == 10 && request.subreaper == 7);
    ck_assert_str_eq(request.name, "my job");
    ck_assert(job_request_parse("process:exit 2304 5 6 7 8", 9, &request, &error));
    ck_assert(request.kind == JOB_EXIT && request.wait_status == 2304 && request.major_faults == 8);
    ck_assert(!job_request_parse("process:tree", 0, &request, &error));
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        ck_assert_msg(!job_request_parse(refused[i], 9, &request, &error), "%s", refused[i]);
}
END_TEST

START_TEST(a_lapse_is_time_that_scheduling_does_not_explain)
{
    static const struct {
        int64_t length, cpu, runnable, planned_sleep; /* in ms */
        bool was_stopped, is_lapse;
    } cases[] = {
        {250, 0, 0, 240, false, false},     {3000, 0, 2900, 10, false, false},
        {120, 0, 10, 100, true, false},     {1000, 0, 20, 40, false, true},
        {200, 0, 0, 10, true, true},        {200, 0, 0, 10, false, false},
        {12000, 0, 11990, 10, false, true}, {9000, 500, 5000, 0, false, false},
        {1500, 1, 0, 0, true, true},        {2500, 1, 0, 0, false, true},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_msg(cases[i].is_lapse ==
                          stretch_is_lapse((struct stretch){
                              cases[i].length * MILLISECOND, cases[i].cpu * MILLISECOND,
                              cases[i].runnable * MILLISECOND, cases[i].planned_sleep * MILLISECOND,
                              cases[i].was_stopped}),
                      "case %zu", i);
}
END_TEST

UNIT_SUITE("process timeline", the_counters_place_the_ends_between_two_looks,
           a_timer_says_how_a_wait_ended, going_back_to_a_wait_is_one_span_that_is_announced_once,
           a_running_wait_starts_again_when_its_holder_is_found_or_changes,
           a_thread_with_a_cpu_to_itself_is_not_starved, starvation_lasts_while_the_cpu_is_shared,
           a_thread_that_never_gets_its_turn_is_starved, requests_are_read_or_refused,
           a_lapse_is_time_that_scheduling_does_not_explain)
