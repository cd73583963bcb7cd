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
    char *name = request_format(&(struct request){START_AT, position, (char *)filter});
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
    for (uint32_t step = SHARE_COUNT - 8; step <= SHARE_COUNT; step++)
        ck_assert(rig_start_span(&rig, BOB + step, 1, clock_raw_now()));
    rig_close(&rig);
}
END_TEST

START_TEST(a_costly_filter_is_rationed_and_its_client_told)
{
    struct buffer fields = {0}, records = {0};

    rig_open(&rig, "");
    struct subscription *costly = subscribe(ALICE, "?text =~ '^(a|aa)+$'");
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
    ck_assert_uint_lt(subscriptions_abandoned_matches(rig.core->subscriptions), FLOOD / 2);
    subscription_deliver(rig.core->subscriptions, costly, &records);
    const struct event_head *first = &((const struct record *)records.data)->head;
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

UNIT_SUITE("delivery", each_client_starts_at_its_first_fetch,
           a_stalled_client_is_told_what_it_missed_and_costs_the_others_nothing,
           one_users_flood_evicts_nothing_of_anothers,
           one_users_many_stalled_clients_take_no_more_than_half,
           a_position_resumes_exactly_or_reports_what_is_gone,
           a_span_is_one_record_unless_a_fetch_finds_it_running,
           a_span_is_delivered_as_soon_as_its_filter_is_certain,
           a_user_with_too_many_running_spans_loses_only_their_own,
           no_uid_shares_its_limits_with_a_flooder, a_costly_filter_is_rationed_and_its_client_told,
           a_reload_judges_earlier_events_by_the_earlier_filter,
           memory_can_change_with_events_waiting)
