/* Who waited for whom, among MPI ranks and among the threads that want a lock. Times are in ms. */
#include "client/analysis/ranks.h"
#include "client/report/run.h"
#include "metrics/event/json.h"
#include "qa/unit/unit.h"

#include <inttypes.h>

static struct profiled_run *run;
static struct event_head last;
static struct clock_tag far_clock; /* of the second host, which has the ranks from 10 on */

static void begin_run(void)
{
    run = run_new(2);
    run_name_host(run, 0, "near");
    run_name_host(run, 1, "far");
    last = (struct event_head){0};
}

static void add_event(struct event_head head, const char *name, const char *json)
{
    struct buffer fields = {0};
    bool is_far = head.pid > 10;

    head.source = SOURCE_MARKER;
    head.clock = is_far ? far_clock : (struct clock_tag){.quality = CLOCK_LOCKED};
    json_to_fields(text_of(json), &fields);
    fields_add_int(&fields, TEXT("rank"), head.pid - 1);
    run_add(run, &(struct feed_item){
                     FEED_EVENT, is_far,
                     .event = &(struct event){head, text_of(name), buffer_text(&fields)}});
    buffer_free(&fields);
}

static void in_thread(int pid, int tid, int start, int end, const char *name, const char *json)
{
    last = (struct event_head){.time = SECOND + start * MILLISECOND,
                               .duration = (end - start) * MILLISECOND,
                               .id = last.id + 1,
                               .pid = pid,
                               .tid = tid,
                               .type = EVENT_SPAN,
                               .state = SPAN_DONE};
    add_event(last, name, json);
}

static void call(int rank, int start, int end, const char *name, const char *json)
{
    in_thread(rank + 1, rank + 1, start, end, name, json);
}

/* In the last call. */
static void point(int time, const char *name, const char *json)
{
    add_event((struct event_head){.time = SECOND + time * MILLISECOND,
                                  .parent = last.id,
                                  .pid = last.pid,
                                  .tid = last.tid,
                                  .type = EVENT_POINT},
              name, json);
}

static void send_to_0(int rank, int start, int end, const char *name)
{
    call(rank, start, end, name, "{}");
    point(start, "mpi.sent", "{\"send\":\"m\",\"peer\":0,\"bytes\":8}");
}

static void receive_in_0(int start, int end)
{
    call(0, start, end, "mpi.Recv", "{}");
    point(end, "mpi.received", "{\"receive\":\"m\"}");
}

/* Each is the waiter's thread, the other's and the time. It ends the run. */
static void assert_edges(const char *expected)
{
    const struct tree *tree = &run->profile.tree;
    struct wait_edges edges = {0};
    struct buffer text = {0};

    run_finish(run);
    edges_find(tree, &edges);
    for (size_t i = 0; i < edges.count; i++)
        buffer_format(&text, "%s%d>%d@%" PRId64, i ? " " : "",
                      tree_origin(tree, edges.items[i].waiter)->tid,
                      tree_origin(tree, edges.items[i].other)->tid,
                      (edges.items[i].time - SECOND) / MILLISECOND);
    ck_assert_str_eq(buffer_string(&text), expected);
    buffer_free(&text);
    free(edges.items);
    run_free(run);
}

START_TEST(a_rank_that_is_late_because_it_waited_is_not_charged)
{
    struct buffer text = {0};

    begin_run();
    for (int rank = 0; rank < 3; rank++)
        call(rank, -5, 0, "mpi.Init", "{}");
    receive_in_0(10, 101);
    send_to_0(1, 100, 101, "mpi.Send");
    call(2, 20, 105, "mpi.Barrier", "{\"collective\":\"c\"}");
    call(1, 101, 105, "mpi.Barrier", "{\"collective\":\"c\"}");
    call(0, 103, 105, "mpi.Barrier", "{\"collective\":\"c\"}");
    run_finish(run);

    struct ranks ranks = ranks_find(&run->profile.tree);
    for (const struct rank_times *rank = ranks.items; rank < ranks.items + ranks.count; rank++)
        buffer_format(&text, "%d: %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 "; ", rank->rank,
                      rank->computing / MILLISECOND, rank->waiting / MILLISECOND,
                      rank->communicating / MILLISECOND, rank->delaying / MILLISECOND);
    ck_assert_str_eq(buffer_string(&text), "0: 12 90 3 5; 1: 100 2 3 170; 2: 20 83 2 0; ");
    ck_assert_uint_eq(ranks.items[1].sent.count, 1);
    ck_assert_int_eq(ranks.items[1].sent.items[0].bytes, 8);
    buffer_free(&text);
    ranks_free(&ranks);
    run_free(run);
}
END_TEST

START_TEST(the_side_that_came_first_is_the_one_that_waited)
{
    begin_run();
    send_to_0(1, 0, 1, "mpi.Send");
    receive_in_0(50, 51);
    assert_edges("");

    begin_run();
    send_to_0(1, 0, 51, "mpi.Ssend");
    receive_in_0(50, 51);
    assert_edges("2>1@50");

    begin_run();
    send_to_0(1, 0, 51, "mpi.Isend");
    receive_in_0(50, 51);
    assert_edges("");
}
END_TEST

START_TEST(a_rank_that_came_after_a_call_had_ended_was_not_needed)
{
    begin_run();
    call(0, 0, 11, "mpi.Bcast", "{\"collective\":\"c\"}");
    call(1, 10, 11, "mpi.Bcast", "{\"collective\":\"c\"}");
    call(2, 90, 91, "mpi.Bcast", "{\"collective\":\"c\"}");
    assert_edges("1>2@10");
}
END_TEST

START_TEST(another_hosts_send_counts_within_the_clocks_bound)
{
    static const struct {
        struct clock_tag clock;
        const char *edges;
    } cases[] = {
        {{.bound = 3 * MILLISECOND, .quality = CLOCK_LOCKED}, "1>11@50"},
        {{.bound = MILLISECOND, .quality = CLOCK_LOCKED}, ""},
        {{.quality = CLOCK_UNSYNCHRONISED}, ""},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        far_clock = cases[i].clock;
        begin_run();
        receive_in_0(0, 50);
        send_to_0(10, 52, 53, "mpi.Send");
        assert_edges(cases[i].edges);
    }
}
END_TEST

START_TEST(a_wait_for_a_lock_leads_to_the_last_hold_that_excludes_it)
{
    begin_run();
    in_thread(1, 1, 0, 30, "pthread.write_hold", "{\"lock\":1}");
    in_thread(1, 2, 31, 38, "pthread.read_hold", "{\"lock\":1}");
    in_thread(1, 3, 0, 39, "pthread.write_hold", "{\"lock\":2}");
    in_thread(2, 4, 0, 39, "pthread.write_hold", "{\"lock\":1}");
    in_thread(1, 5, 10, 40, "pthread.read_lock", "{\"lock\":1}");
    in_thread(1, 6, 11, 41, "pthread.write_lock", "{\"lock\":1}");
    in_thread(1, 7, 60, 70, "pthread.write_lock", "{\"lock\":1}");
    assert_edges("5>1@30 6>2@38");
}
END_TEST

UNIT_SUITE("ranks", a_rank_that_is_late_because_it_waited_is_not_charged,
           the_side_that_came_first_is_the_one_that_waited,
           a_rank_that_came_after_a_call_had_ended_was_not_needed,
           another_hosts_send_counts_within_the_clocks_bound,
           a_wait_for_a_lock_leads_to_the_last_hold_that_excludes_it)
