#include "qa/unit/core_rig.h"
#include "qa/unit/unit.h"

/* With the least memory, the history holds some 15,000 of the rig's points, and the queues 11,000.
 */
enum {
    FLOOD = 100000
};

static struct rig rig;

static struct subscription *subscribe(uint32_t uid, const char *name)
{
    struct client client = rig_connect(&rig, uid);
    struct subscription *subscription = rig_subscribe(&rig, &client, name);

    ck_assert_msg(subscription, "%s", client.refusal.message);
    return subscription;
}

static struct tally fetch(struct subscription *subscription)
{
    struct tally tally = {0};

    rig_fetch(&rig, subscription, &tally);
    return tally;
}

START_TEST(each_client_starts_at_its_first_fetch)
{
    rig_open(&rig, "");
    struct subscription *early = subscribe(0, "");
    rig_mark(&rig, 0, 0, 10);
    struct subscription *late = subscribe(0, ""), *recent = subscribe(0, "@recent?");
    rig_mark(&rig, 0, 10, 5);
    ck_assert_int_eq(fetch(early).events, 15);
    ck_assert_int_eq(fetch(late).events, 5);
    ck_assert_int_eq(fetch(recent).events, 15);
    ck_assert_int_eq(fetch(early).events, 0);
    rig_close(&rig);
}
END_TEST

START_TEST(a_stalled_client_is_told_what_it_missed_and_costs_the_others_nothing)
{
    struct tally quick = {0};

    rig_open(&rig, "");
    struct subscription *stalled = subscribe(0, ""), *keen = subscribe(0, "");
    struct subscription *choosy = subscribe(0, "?name == 'hundredth'");
    for (int64_t n = 0; n < FLOOD; n += 20000) {
        rig_mark(&rig, 0, n, 20000); /* more than the history holds, so `keen` needs a queue */
        rig_fetch(&rig, keen, &quick);
    }
    ck_assert(quick.events == FLOOD && quick.lost == 0);
    struct tally few = fetch(choosy), slow = fetch(stalled);
    ck_assert(few.events == FLOOD / 100 && few.lost == 0);
    ck_assert(slow.lost > 0 && slow.uncounted_losses == 0 && slow.next == FLOOD);
    ck_assert_int_eq(slow.events + slow.lost, FLOOD);
    rig_close(&rig);
}
END_TEST

START_TEST(one_users_flood_evicts_nothing_of_anothers)
{
    rig_open(&rig, "");
    struct subscription *alice = subscribe(ALICE, "");
    subscribe(BOB, "");
    rig_mark(&rig, ALICE, 0, 50);
    rig_mark(&rig, BOB, 50, FLOOD);
    struct tally tally = fetch(alice);
    ck_assert(tally.events == 50 && tally.lost == 0 && tally.uncounted_losses == 0);
    rig_close(&rig);
}
END_TEST

START_TEST(one_users_many_stalled_clients_take_no_more_than_half)
{
    rig_open(&rig, "");
    struct subscription *alice = subscribe(ALICE, "");
    for (int i = 0; i < 30; i++)
        subscribe(BOB, "");
    rig_mark(&rig, ALICE, 0, 4000);
    rig_mark(&rig, BOB, 4000, 30000);
    ck_assert_int_eq(fetch(alice).events, 4000);
    rig_close(&rig);
}
END_TEST

static struct subscription *resume(struct position position, const char *filter)
{
    char *name = request_format(
        &(struct request){.start = START_AT, .position = position, .filter = (char *)filter});
    struct subscription *subscription = subscribe(0, name);

    free(name);
    return subscription;
}

START_TEST(a_position_resumes_exactly_or_reports_what_is_gone)
{
    rig_open(&rig, "");
    struct subscription *first = subscribe(0, "");
    rig_mark(&rig, 0, 0, 10);
    fetch(first);
    struct position position = subscription_position(rig.core->subscriptions, first);
    rig_mark(&rig, 0, 10, 7);
    struct tally tally = fetch(resume(position, ""));
    ck_assert(tally.events == 7 && tally.lost == 0);

    rig_mark(&rig, 0, 17, FLOOD);
    tally = fetch(resume(position, ""));
    ck_assert(tally.lost > 0 && tally.events + tally.lost == FLOOD + 7);
    tally = fetch(resume(position, "n > 0"));
    ck_assert(tally.lost == 0 && tally.uncounted_losses == 1);
    sink_begin_batch(rig.sink);
    sink_add(rig.sink, &(struct event){.head = {.type = EVENT_LOSS, .count = 500}}, STAMP_RAW);
    sink_commit(rig.sink, NULL);
    rig_mark(&rig, 0, 17 + FLOOD, FLOOD);
    ck_assert_int_eq(fetch(resume(position, "")).uncounted_losses, 1);
    ck_assert_int_eq(
        fetch(resume((struct position){position.epoch, UINT32_MAX}, "")).uncounted_losses, 1);
    position.epoch++;
    ck_assert_int_eq(fetch(resume(position, "")).uncounted_losses, 1);
    rig_close(&rig);
}
END_TEST

START_TEST(a_span_is_one_record_unless_a_fetch_finds_it_running)
{
    int64_t now = clock_raw_now();

    rig_open(&rig, "");
    struct subscription *watcher = subscribe(0, ""), *sleeper = subscribe(0, "");
    rig_start_span(&rig, ALICE, 7, now);
    ck_assert_int_eq(fetch(watcher).running, 1);
    ck_assert_int_eq(fetch(watcher).running, 0);
    ck_assert(!rig_end_span(&rig, BOB, 7, now, 0));
    ck_assert(rig_end_span(&rig, ALICE, 7, now + 5000, 3));
    ck_assert_int_eq(fetch(watcher).ends, 1);
    struct tally whole = fetch(sleeper);
    ck_assert(whole.events == 1 && whole.ends == 0 && whole.running == 0);
    ck_assert(llabs(whole.last.duration - 5000) < 10 && whole.last.status == 3);
    rig_close(&rig);
}
END_TEST

START_TEST(a_span_is_delivered_as_soon_as_its_filter_is_certain)
{
    int64_t start = clock_raw_now() - 10 * SECOND;

    rig_open(&rig, "");
    struct subscription *slow = subscribe(0, "?duration > 1s"),
                        *failed = subscribe(0, "?status != 0");
    rig_start_span(&rig, 0, 1, start);
    rig.sink->drained = start + SECOND / 2;
    ck_assert_int_eq(fetch(slow).running, 0);
    rig.sink->drained = start + 2 * SECOND;
    ck_assert_int_eq(fetch(slow).running, 1);
    ck_assert_int_eq(fetch(failed).running, 0);
    rig_end_span(&rig, 0, 1, start + 3 * SECOND, 1);
    ck_assert_int_eq(fetch(slow).ends, 1);
    ck_assert_int_eq(fetch(failed).events, 1);
    rig_close(&rig);
}
END_TEST

START_TEST(a_user_with_too_many_running_spans_loses_only_their_own)
{
    int64_t refused = 0;

    rig_open(&rig, "");
    struct subscription *root = subscribe(0, "");
    for (uint64_t id = 1; id <= 2000; id++)
        refused += !rig_start_span(&rig, BOB, id, clock_raw_now());
    ck_assert(rig_start_span(&rig, ALICE, 1, clock_raw_now()));
    struct tally tally = fetch(root);
    ck_assert(refused > 0 && tally.lost == refused && tally.running == 2001 - refused);
    rig_close(&rig);
}
END_TEST

START_TEST(no_uid_shares_its_limits_with_a_flooder)
{
    rig_open(&rig, "");
    for (uint64_t id = 1; rig_start_span(&rig, BOB, id, clock_raw_now()); id++)
        continue;
    /* One of these falls in Bob's place in the table of users. */
    for (uint32_t step = USER_SLOT_COUNT - 8; step <= USER_SLOT_COUNT; step++)
        ck_assert(rig_start_span(&rig, BOB + step, 1, clock_raw_now()));
    rig_close(&rig);
}
END_TEST

START_TEST(a_costly_filter_is_throttled_and_its_client_told)
{
    struct buffer fields = {0}, records = {0};

    rig_open(&rig, "");
    uint64_t undecided = filter_undecided_events();
    struct subscription *costly = subscribe(ALICE, "?text =~ '^(a|aa)+\\1$'");
    struct subscription *plain = subscribe(ALICE, "?name == 'hundredth'");
    fields_add_string(&fields, TEXT("text"),
                      TEXT("aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab"));
    for (int i = 0; i < FLOOD; i++) {
        struct event event = {
            {.source = SOURCE_MARKER, .uid = ALICE}, TEXT("x"), buffer_text(&fields)};
        sink_begin_batch(rig.sink);
        sink_add(rig.sink, &event, STAMP_RAW);
        sink_commit(rig.sink, NULL);
    }
    ck_assert_uint_lt(filter_undecided_events() - undecided, FLOOD / 2);
    subscription_deliver(rig.core->subscriptions, costly, &records);
    const struct event_head *first = &((const struct history_record *)records.data)->head;
    ck_assert(records.length > 0 && first->type == EVENT_LOSS && first->cause == LOSS_AGENT_LIMIT);
    ck_assert_int_eq(fetch(plain).uncounted_losses, 0);
    buffer_free(&fields);
    buffer_free(&records);
    rig_close(&rig);
}
END_TEST

START_TEST(a_reload_judges_earlier_events_by_the_earlier_filter)
{
    rig_open(&rig, "[subscription s]\nfilter = n < 5");
    struct subscription *named = subscribe(0, "s");
    rig_mark(&rig, 0, 0, 10);
    rig_configure(&rig, "[subscription s]\nfilter = n >= 18");
    rig_mark(&rig, 0, 10, 10);
    ck_assert_int_eq(fetch(named).events, 7);
    rig_close(&rig);
}
END_TEST

START_TEST(memory_can_change_with_events_waiting)
{
    rig_open(&rig, "");
    struct subscription *all = subscribe(0, "");
    rig_start_span(&rig, 0, 1, clock_raw_now());
    rig_mark(&rig, 0, 0, 20000);
    rig_configure(&rig, "[agent]\nmemory = 32M");
    rig_mark(&rig, 0, 20000, 100000);
    ck_assert_uint_eq(subscription_backlog(rig.core->subscriptions, all), 120000);
    rig_configure(&rig, "");
    struct tally tally = fetch(all);
    ck_assert(tally.lost > 0 && tally.events + tally.lost == 120000 && tally.running == 1);
    rig_close(&rig);
}
END_TEST

static struct tally fetch_since(uint32_t uid, int64_t since)
{
    char name[64];

    snprintf(name, sizeof name, "@since=%lld?name == 'none'", (long long)since);
    return fetch(subscribe(uid, name));
}

START_TEST(looking_further_back_than_the_history_reaches_gives_a_loss)
{
    int64_t began = clock_read(CLOCK_REALTIME) - SECOND;

    rig_open(&rig, "");
    rig_mark(&rig, 0, 0, 10);
    ck_assert_int_eq(fetch_since(0, began).uncounted_losses, 0);
    rig_mark(&rig, 0, 10, FLOOD);
    for (int run = 0; run < 2; run++) {
        struct tally root = fetch_since(0, began), alice = fetch_since(ALICE, began);
        int64_t whole = root.last.time + root.last.duration;
        ck_assert(root.uncounted_losses == 1 && root.last.cause == LOSS_HISTORY_GONE);
        ck_assert(root.last.time == began && whole > began);
        ck_assert_int_eq(fetch_since(0, whole + 10 * MILLISECOND).uncounted_losses, 0);
        /* It ends where the oldest record starts, give or take the placing of the two. */
        const struct history *history = &rig.core->history;
        ck_assert_int_lt(whole, history_at(history, history->tail)->head.time + 10 * MILLISECOND);
        ck_assert(alice.uncounted_losses == 1 && alice.last.duration > root.last.duration);
        ck_assert_int_eq(fetch(subscribe(0, "@recent?")).uncounted_losses, 0);
        rig_stop(&rig);
        rig_start(&rig, "");
    }
    rig_close(&rig);
}
END_TEST

#define LOGS "[log app]\nreaders = 1001\n[log other]\n"

static bool log_has_room(const char *name)
{
    return sink_has_room(rig.sink, sink_audience("log", name));
}

/* Writes lines for as long as there is room, but no more than `most`. Returns how many. */
static int64_t write_log(int64_t most)
{
    struct event line = {.head = {.source = SOURCE_LOG, .audience = sink_audience("log", "app")}};
    int64_t written = 0;

    for (; written < most && log_has_room("app"); written += 100) {
        sink_begin_batch(rig.sink);
        for (int i = 0; i < 100; i++)
            sink_add_points(rig.sink, line, &(struct point){0}, 1);
        sink_commit(rig.sink, NULL);
    }
    return written;
}

START_TEST(a_log_waits_for_a_client_and_leaves_room_for_other_sources)
{
    struct tally tally = {0};
    int64_t written = 0;

    rig_open(&rig, LOGS);
    struct subscription *root = subscribe(0, "");
    fetch(root);
    while (written < FLOOD) {
        written += write_log(FLOOD);
        ck_assert(rig.sink->is_waiting);
        rig_fetch(&rig, root, &tally);
    }
    written += write_log(FLOOD);
    rig_mark(&rig, 0, 0, 20000);
    rig_fetch(&rig, root, &tally);
    ck_assert(tally.events == written + 20000 && tally.lost == 0);
    rig_close(&rig);
}
END_TEST

START_TEST(a_log_waits_only_for_clients_that_may_see_it_and_are_there)
{
    rig_open(&rig, LOGS);
    struct client alice = rig_connect(&rig, ALICE);
    fetch(rig_subscribe(&rig, &alice, ""));
    fetch(subscribe(BOB, ""));
    rig_mark(&rig, BOB, 0, FLOOD);
    ck_assert_int_lt(write_log(FLOOD), FLOOD);
    ck_assert(log_has_room("other"));
    streams_disconnect(rig.core->subscriptions, &alice);
    ck_assert(log_has_room("app"));
    rig_close(&rig);
}
END_TEST

START_TEST(a_stuck_or_slow_client_holds_a_log_only_so_long)
{
    struct buffer records = {0};

    rig_open(&rig, LOGS);
    struct subscription *root = subscribe(0, "");
    fetch(root);
    write_log(FLOOD);
    ck_assert(!log_has_room("app"));
    root->awaited_until -= 10 * SECOND;
    ck_assert_int_eq(write_log(10000), 10000);

    /* A little fetching earns only a little more waiting. */
    subscription_deliver(rig.core->subscriptions, root, &records);
    ck_assert_int_lt(root->awaited_until, clock_raw_now() + SECOND / 4);

    fetch(root);
    write_log(FLOOD);
    rig.sink->waiting_since = clock_raw_now() - 61 * SECOND;
    ck_assert(log_has_room("app"));
    fetch(subscribe(OWNER, ""));
    ck_assert_int_lt(write_log(FLOOD), FLOOD);
    sink_note_drained(rig.sink, clock_raw_now());
    ck_assert_int_eq(rig.sink->waiting_since, 0);
    buffer_free(&records);
    rig_close(&rig);
}
END_TEST

START_TEST(with_wait_set_a_log_waits_even_for_a_client_that_has_yet_to_come)
{
    rig_open(&rig, "[agent]\nmemory = 4M\nwait = yes");
    int64_t written = write_log(FLOOD);
    ck_assert_int_lt(written, FLOOD);
    ck_assert_int_eq(fetch(subscribe(0, "@recent?")).events, written);
    ck_assert(log_has_room("app"));
    rig_close(&rig);
}
END_TEST

UNIT_SUITE("delivery", each_client_starts_at_its_first_fetch,
           a_stalled_client_is_told_what_it_missed_and_costs_the_others_nothing,
           one_users_flood_evicts_nothing_of_anothers,
           one_users_many_stalled_clients_take_no_more_than_half,
           a_position_resumes_exactly_or_reports_what_is_gone,
           a_span_is_one_record_unless_a_fetch_finds_it_running,
           a_span_is_delivered_as_soon_as_its_filter_is_certain,
           a_user_with_too_many_running_spans_loses_only_their_own,
           no_uid_shares_its_limits_with_a_flooder,
           a_costly_filter_is_throttled_and_its_client_told,
           a_reload_judges_earlier_events_by_the_earlier_filter,
           memory_can_change_with_events_waiting,
           looking_further_back_than_the_history_reaches_gives_a_loss,
           a_log_waits_for_a_client_and_leaves_room_for_other_sources,
           a_log_waits_only_for_clients_that_may_see_it_and_are_there,
           a_stuck_or_slow_client_holds_a_log_only_so_long,
           with_wait_set_a_log_waits_even_for_a_client_that_has_yet_to_come)
