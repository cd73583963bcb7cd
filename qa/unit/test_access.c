#include "metrics/util/histogram.h"
#include "qa/unit/core_rig.h"
#include "qa/unit/unit.h"

static struct rig rig;

static void add(enum event_source source, enum event_type type, uint32_t uid, const char *name)
{
    struct event event = {{.source = source, .type = type, .uid = uid}, text_of(name), {0}};

    event.head.count = type == EVENT_LOSS;
    event.head.audience = source == SOURCE_LOG ? sink_audience("log", name) : 0;
    sink_begin_batch(rig.sink);
    sink_add(rig.sink, &event, STAMP_RAW);
    sink_commit(rig.sink, NULL);
}

/* Of each kind, a point and a loss. */
static void open_with_events(const char *config)
{
    rig_open(&rig, config);
    for (enum event_type type = EVENT_POINT; type <= EVENT_LOSS; type += EVENT_LOSS) {
        add(SOURCE_SHELL, type, ALICE, "alices");
        add(SOURCE_SHELL, type, PCP, "pcps");
        add(SOURCE_LOG, type, BOB, "open");
        add(SOURCE_LOG, type, BOB, "secret");
    }
}

/* -1 if it is refused. */
static int64_t seen_by(struct client client)
{
    struct subscription *subscription = rig_subscribe(&rig, &client, "@recent?");
    struct tally tally = {0};

    if (!subscription)
        return -1;
    rig_fetch(&rig, subscription, &tally);
    ck_assert_int_eq(tally.lost, tally.events);
    return tally.events;
}

START_TEST(by_default_users_see_their_own_and_strangers_nothing)
{
    open_with_events("");
    ck_assert_int_eq(seen_by(rig_connect(&rig, 0)), 4);
    ck_assert_int_eq(seen_by(rig_connect(&rig, ALICE)), 1);
    ck_assert_int_eq(seen_by(rig_connect(&rig, BOB)), 0);
    ck_assert_int_eq(seen_by(rig_connect(&rig, PCP)), -1);
    ck_assert_int_eq(seen_by(rig_connect(&rig, UID_UNKNOWN)), -1);
    rig_close(&rig);
}
END_TEST

START_TEST(access_rules_and_readers_open_just_what_they_name)
{
    open_with_events("[access]\nremote = source != 'log'\npcp = all\n"
                     "[log open]\nreaders = 1001, @2000\n[log secret]");
    struct client in_group = rig_connect(&rig, BOB), pcp = rig_connect(&rig, PCP);
    in_group.who.gid = 2000;
    ck_assert_int_eq(seen_by(rig_connect(&rig, UID_UNKNOWN)), 2);
    ck_assert_int_eq(seen_by(pcp), 4);
    ck_assert_int_eq(seen_by(rig_connect(&rig, ALICE)), 2);
    ck_assert_int_eq(seen_by(in_group), 1);
    ck_assert(!policy_lets_control(rig.policy, &pcp.who));
    rig_close(&rig);
}
END_TEST

START_TEST(withdrawn_access_covers_what_is_already_queued)
{
    struct tally tally = {0};

    rig_open(&rig, "[access]\nremote = all");
    struct client client = rig_connect(&rig, UID_UNKNOWN);
    struct subscription *subscription = rig_subscribe(&rig, &client, "");
    rig_mark(&rig, 0, 0, 20000);
    rig_configure(&rig, "[access]\nremote = n < 10");
    rig_fetch(&rig, subscription, &tally);
    ck_assert_int_eq(tally.events, 10);
    rig_close(&rig);
}
END_TEST

START_TEST(a_loss_that_may_be_anothers_names_nobody)
{
    struct event loss = {
        {.type = EVENT_LOSS, .source = SOURCE_SHELL, .count = 1, .pid = 7}, TEXT("secret"), {0}};
    struct buffer records = {0};

    rig_open(&rig, "[access]\nremote = tenant == 'a'");
    struct client client = rig_connect(&rig, UID_UNKNOWN);
    struct subscription *subscription = rig_subscribe(&rig, &client, "");
    sink_begin_batch(rig.sink);
    sink_add(rig.sink, &loss, STAMP_RAW);
    sink_commit(rig.sink, NULL);
    subscription_deliver(rig.core->subscriptions, subscription, &records);
    const struct record *told = (const struct record *)records.data;
    ck_assert(told && told->head.count == 1 && told->head.pid == 0 && told->name_length == 0);
    buffer_free(&records);
    rig_close(&rig);
}
END_TEST

static void add_name(void *names, int instance, const char *name)
{
    (void)instance;
    buffer_format(names, "%s\n", name);
}

START_TEST(requests_are_private_and_limited)
{
    struct buffer names = {0};
    char name[32];

    rig_open(&rig, "[subscription shared]");
    struct subscriptions *subscriptions = rig.core->subscriptions;
    struct client client = rig_connect(&rig, ALICE), other = rig_connect(&rig, ALICE);
    for (int i = 0; i <= SUBSCRIPTIONS_PER_USER; i++) {
        snprintf(name, sizeof name, "?n == %d", i);
        if (i % REQUESTS_PER_CLIENT == 0 && i > 0) {
            ck_assert_int_eq(streams_request(subscriptions, &client, STREAM_FILTERED, name),
                             PM_ERR_TOOBIG);
            client = rig_connect(&rig, ALICE);
        }
        ck_assert((streams_request(subscriptions, &client, STREAM_FILTERED, name) > 0) ==
                  (i < SUBSCRIPTIONS_PER_USER));
    }
    ck_assert_str_eq(client.refusal.message, "a user may have only 128 subscriptions");
    streams_list(subscriptions, &other, STREAM_FILTERED, add_name, &names);
    ck_assert_str_eq(buffer_string(&names), "shared\n");
    ck_assert_int_eq(seen_by(rig_connect(&rig, BOB)), 0);
    buffer_free(&names);
    rig_close(&rig);
}
END_TEST

START_TEST(a_users_regular_expressions_are_capped)
{
    enum {
        FILTERS = REGEXES_PER_USER / FILTER_REGEXES_MAX
    };
    struct buffer name = {0};

    rig_open(&rig, "");
    struct subscriptions *subscriptions = rig.core->subscriptions;
    struct client clients[FILTERS], late = rig_connect(&rig, ALICE), bob = rig_connect(&rig, BOB);
    for (int i = 0; i < FILTER_REGEXES_MAX; i++)
        buffer_format(&name, "%sname =~ 'a+%d'", i ? "||" : "?", i);
    const char *request = buffer_string(&name);
    for (int i = 0; i < FILTERS; i++) {
        clients[i] = rig_connect(&rig, ALICE);
        ck_assert_int_gt(streams_request(subscriptions, &clients[i], STREAM_FILTERED, request), 0);
    }
    ck_assert_int_eq(streams_request(subscriptions, &late, STREAM_FILTERED, "?a =~ 'b+'"),
                     PM_ERR_TOOBIG);
    ck_assert_str_eq(late.refusal.message,
                     "a user's filters may have only 128 regular expressions in all");
    ck_assert_int_eq(streams_narrow(subscriptions, &late, STREAM_EVENTS, -1, "n == 1"), 0);
    ck_assert_int_eq(streams_narrow(subscriptions, &late, STREAM_EVENTS, -1, "a =~ 'b+'"),
                     PM_ERR_TOOBIG);
    ck_assert_str_eq(rig_subscribe(&rig, &late, "")->terms->narrowing, "n == 1");
    ck_assert_int_gt(streams_request(subscriptions, &bob, STREAM_FILTERED, request), 0);
    streams_disconnect(subscriptions, &clients[0]);
    ck_assert_int_gt(streams_request(subscriptions, &late, STREAM_FILTERED, request), 0);
    buffer_free(&name);
    rig_close(&rig);
}
END_TEST

/* pmweave asks afresh after a restart, and may well get its old connection's number again. */
START_TEST(a_request_from_before_a_restart_is_listed_but_waits_to_be_fetched)
{
    struct buffer names = {0};

    rig_open(&rig, "");
    struct client client = rig_connect(&rig, ALICE);
    client.who.pid = 812;
    rig_subscribe(&rig, &client, "?n > 0");
    rig_stop(&rig);
    rig_start(&rig, "");
    struct subscriptions *subscriptions = rig.core->subscriptions;
    rig_subscribe(&rig, &client, "@recent?n > 0");
    streams_list(subscriptions, &client, STREAM_FILTERED, add_name, &names);
    ck_assert_str_eq(buffer_string(&names), "?n > 0\n@recent?n > 0\n");
    streams_expire(subscriptions, time(NULL) + RESTART_TIMEOUT_SECONDS + 1);
    ck_assert_uint_eq(subscriptions->all[0]->terms->phase, PHASE_DORMANT);
    buffer_free(&names);
    rig_close(&rig);
}
END_TEST

START_TEST(public_names_hold_no_arguments_or_paths_and_are_capped)
{
    struct buffer names = {0};
    char name[32];

    rig_open(&rig, "");
    add(SOURCE_SHELL, EVENT_POINT, ALICE, "/home/alice/secret/run.sh --token x");
    add(SOURCE_SHELL, EVENT_POINT, ALICE, "/home/alice/secret plan/run.sh");
    add(SOURCE_SHELL, EVENT_POINT, ALICE, "PASSWORD=hunter2");
    registry_visit_instances(INDOM_HITS, add_name, &names);
    ck_assert_str_eq(buffer_string(&names),
                     "1001:shell:run.sh\n1001:shell:_\n1001:shell:PASSWORD\n");
    for (int i = 0; i < 2 * HIT_NAMES_PER_USER; i++) {
        snprintf(name, sizeof name, "name%d", i);
        add(SOURCE_MARKER, EVENT_POINT, ALICE, name);
    }
    add(SOURCE_MARKER, EVENT_POINT, BOB, "bobs");
    registry_visit_instances(INDOM_HITS, add_name, &names);
    ck_assert_ptr_nonnull(
        strstr(buffer_string(&names), ":name508\n1001:marker:(other)\n1002:marker:bobs\n"));
    buffer_free(&names);
    rig_close(&rig);
}
END_TEST

START_TEST(percentiles_are_within_seven_percent)
{
    for (uint64_t unit = 1; unit < 100 * (uint64_t)SECOND; unit *= 7) {
        struct histogram histogram = {0};
        for (uint64_t i = 1; i <= 100; i++)
            histogram_add(&histogram, i * unit);
        for (unsigned percent = 1; percent <= 100; percent += 7)
            ck_assert_double_eq_tol((double)histogram_percentile(&histogram, percent) /
                                        (double)unit,
                                    percent, 0.07 * percent);
    }
}
END_TEST

UNIT_SUITE("access", by_default_users_see_their_own_and_strangers_nothing,
           access_rules_and_readers_open_just_what_they_name,
           withdrawn_access_covers_what_is_already_queued, a_loss_that_may_be_anothers_names_nobody,
           requests_are_private_and_limited, a_users_regular_expressions_are_capped,
           a_request_from_before_a_restart_is_listed_but_waits_to_be_fetched,
           public_names_hold_no_arguments_or_paths_and_are_capped,
           percentiles_are_within_seven_percent)
