/* Markers that are kept packed, on their way from the history to each kind of client. */
#include "qa/unit/core_rig.h"
#include "qa/unit/unit.h"

/* With the least memory, the history holds some 300,000 of the rig's points. */
enum {
    FLOOD = 800000
};

static struct rig rig;

static void open_rig(const char *config)
{
    rig_open(&rig, config);
    rig.makes_bundles = true;
}

static struct subscription *subscribe(uint32_t uid, const char *name, bool is_packed)
{
    struct client client = rig_connect(&rig, uid);

    rig.subscribes_packed = is_packed;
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

START_TEST(only_a_packed_stream_that_wants_everything_is_given_bundles)
{
    open_rig("");
    rig_mark(&rig, 0, 0, 20000);
    ck_assert_uint_lt(rig.core->history.head, 8 * 20000);
    struct tally packed = fetch(subscribe(0, "@recent?", true));
    struct tally records = fetch(subscribe(0, "@recent?", false));
    struct tally few = fetch(subscribe(0, "@recent?name == 'hundredth' && n >= 100", true));
    ck_assert(packed.events == 20000 && packed.bundles > 0);
    ck_assert(records.events == 20000 && records.bundles == 0);
    ck_assert(few.events == 199 && few.bundles == 0);
    rig_close(&rig);
}
END_TEST

START_TEST(a_bundle_shows_nothing_that_its_events_would_not)
{
    open_rig("[access]\nremote = name == 'hundredth'\n");
    struct subscription *alice = subscribe(ALICE, "?", true),
                        *remote = subscribe(UID_UNKNOWN, "?", true);
    rig_mark(&rig, 0, 0, 1000);
    rig_mark(&rig, ALICE, 1000, 500);
    sink_begin_batch(rig.sink);
    sink_make_bundles(rig.sink);
    for (uint32_t i = 0; i < 10; i++)
        sink_add(rig.sink,
                 &(struct event){{.source = SOURCE_MARKER, .uid = i % 2 * ALICE}, TEXT("a"), {0}},
                 STAMP_RAW);
    sink_commit(rig.sink, NULL);
    ck_assert_int_eq(fetch(alice).events, 505);
    ck_assert_int_eq(fetch(remote).events, 15);
    rig_close(&rig);
}
END_TEST

START_TEST(a_position_may_lie_inside_a_bundle)
{
    open_rig("");
    rig_mark(&rig, 0, 0, 10000);
    char *name = request_format(&(struct request){
        .start = START_AT, .position = {rig.core->history.epoch, 4321}, .filter = ""});
    struct subscription *subscription = subscribe(0, name, true);
    struct tally tally = {.next = 4321};
    rig_fetch(&rig, subscription, &tally);
    ck_assert(tally.events == 10000 - 4321 && tally.lost == 0);
    ck_assert_uint_eq(subscription->progress.sequence, tally.events);
    free(name);
    rig_close(&rig);
}
END_TEST

/* Each call ends in the middle of a queued bundle, which the flood or a restart then overtakes. */
START_TEST(a_slow_client_is_told_exactly_what_it_missed)
{
    struct tally tally = {0};

    open_rig("");
    struct client client = rig_connect(&rig, 0);
    struct subscription *slow = rig_subscribe(&rig, &client, "");
    for (int64_t n = 0; n < FLOOD; n += FLOOD / 16) {
        rig_mark(&rig, 0, n, FLOOD / 16);
        rig_fetch_once(&rig, slow, &tally);
        ck_assert_uint_eq(subscription_position(rig.core->subscriptions, slow).index, tally.next);
        ck_assert_uint_eq(subscription_backlog(rig.core->subscriptions, slow),
                          n + FLOOD / 16 - tally.next);
        rig_stop(&rig);
        rig_start(&rig, "");
        slow = rig_subscribe(&rig, &client, "");
    }
    rig_fetch(&rig, slow, &tally);
    ck_assert(tally.lost > 0 && tally.uncounted_losses == 0);
    ck_assert_int_eq(tally.events + tally.lost, FLOOD);
    rig_close(&rig);
}
END_TEST

START_TEST(damage_inside_a_stored_bundle_is_a_loss)
{
    open_rig("");
    struct client client = rig_connect(&rig, 0);
    rig_subscribe(&rig, &client, "");
    rig_mark(&rig, 0, 0, 1000);
    ((struct history_record *)history_at(&rig.core->history, 0))->bytes[2000] ^= 2;
    rig_stop(&rig);
    rig_start(&rig, "");
    struct tally tally = fetch(rig_subscribe(&rig, &client, ""));
    ck_assert(tally.events == 0 && tally.uncounted_losses == 1);
    rig_close(&rig);
}
END_TEST

UNIT_SUITE("bundles", only_a_packed_stream_that_wants_everything_is_given_bundles,
           a_bundle_shows_nothing_that_its_events_would_not, a_position_may_lie_inside_a_bundle,
           a_slow_client_is_told_exactly_what_it_missed, damage_inside_a_stored_bundle_is_a_loss)
