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
    ck_assert(!policy_is_admin(&rig.core->settings->policy, &pcp.who));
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
    const struct history_record *told = (const struct history_record *)records.data;
    ck_assert(told && told->head.count == 1 && told->head.pid == 0 && told->name_length == 0);
    buffer_free(&records);
    rig_close(&rig);
}
END_TEST

static void add_name(void *names, const struct metric_instance *instance)
{
    buffer_format(names, "%s\n", instance->name);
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

static void add_count(void *text, const struct metric_instance *instance)
{
    buffer_format(text, "%s=%llu ", instance->name, (unsigned long long)instance->value.ull);
}

/* "INSTANCE=VALUE " for each instance that the user is shown. Valid until the next call. */
static const char *counters_of(uint32_t uid, enum metric_id metric)
{
    static struct buffer text;
    struct client client = rig_connect(&rig, uid);

    text.length = 0;
    core_visit_counters(rig.core, &client.who,
                        (struct counter_query){.indom = catalog_metrics[metric].indom,
                                               .metric = &catalog_metrics[metric],
                                               .visit = add_count,
                                               .context = &text});
    return buffer_string(&text);
}

static const char *hits_of(uint32_t uid)
{
    return counters_of(uid, METRIC_HITS_COUNT);
}

#define ALL_HITS "1001:shell:alices=1 999:shell:pcps=1 1002:log:open=1 1002:log:secret=1 "

START_TEST(hits_follow_their_events_and_the_rest_is_summed_by_source)
{
    open_with_events("[log open]\nreaders = 1001\n[log secret]");
    ck_assert_str_eq(hits_of(0), ALL_HITS);
    ck_assert_str_eq(hits_of(OWNER), ALL_HITS);
    ck_assert_str_eq(hits_of(ALICE),
                     "1001:shell:alices=1 1002:log:open=1 *:shell:(other)=1 *:log:(other)=1 ");
    for (const uint32_t *uid = (uint32_t[]){BOB, PCP, UID_UNKNOWN, 0}; *uid; uid++)
        ck_assert_str_eq(hits_of(*uid), "*:shell:(other)=2 *:log:(other)=2 ");
    rig_start_span(&rig, ALICE, 1, 0);
    rig_end_span(&rig, ALICE, 1, SECOND, 0);
    ck_assert_str_ne(counters_of(ALICE, METRIC_HITS_MAX), "");
    ck_assert_str_eq(counters_of(BOB, METRIC_HITS_MAX), "");
    rig_close(&rig);

    open_with_events("[access]\ncounters = all");
    ck_assert_str_eq(hits_of(UID_UNKNOWN), ALL_HITS);
    ck_assert_int_eq(seen_by(rig_connect(&rig, UID_UNKNOWN)), -1);
    rig_close(&rig);
}
END_TEST

START_TEST(a_rule_shows_a_counter_only_if_it_shows_all_of_its_events)
{
    rig_open(&rig, "[access]\nremote = name != '/secret/run'\npcp = status != 0");
    add(SOURCE_SHELL, EVENT_POINT, ALICE, "run");
    ck_assert_str_eq(hits_of(UID_UNKNOWN), "1001:shell:run=1 ");
    ck_assert_str_eq(hits_of(PCP), "*:shell:(other)=1 ");
    add(SOURCE_SHELL, EVENT_POINT, ALICE, "/secret/run");
    ck_assert_str_eq(hits_of(UID_UNKNOWN), "*:shell:(other)=2 ");

    /* A gauge may come from a script or from a marker. */
    rig_configure(&rig, "[access]\nremote = source != 'log'\npcp = source == 'shell'");
    sink_begin_batch(rig.sink);
    sink_set_value(rig.sink, ALICE, TEXT("depth"), 0);
    sink_commit(rig.sink, NULL);
    ck_assert_str_eq(counters_of(ALICE, METRIC_VALUE), "1001:depth=0 ");
    ck_assert_str_eq(counters_of(UID_UNKNOWN, METRIC_VALUE), "1001:depth=0 ");
    ck_assert_str_eq(counters_of(PCP, METRIC_VALUE), "");
    ck_assert_str_eq(counters_of(BOB, METRIC_VALUE), "");
    rig_close(&rig);
}
END_TEST

START_TEST(two_logs_with_one_event_name_show_their_readers_nothing_of_each_other)
{
    struct event line = {
        {.source = SOURCE_LOG, .audience = sink_audience("log", "secret")}, TEXT("open"), {0}};

    rig_open(&rig, "[log open]\nreaders = 1001\n[log secret]");
    add(SOURCE_LOG, EVENT_POINT, 0, "open");
    ck_assert_str_eq(hits_of(ALICE), "0:log:open=1 ");
    sink_begin_batch(rig.sink);
    sink_add(rig.sink, &line, STAMP_RAW);
    sink_commit(rig.sink, NULL);
    ck_assert_str_eq(hits_of(ALICE), "*:log:(other)=2 ");
    rig_close(&rig);
}
END_TEST

START_TEST(a_sources_instance_is_roots_until_it_has_an_owner)
{
    rig_open(&rig, "[access]\nremote = source != 'log'");
    registry_post_int(METRIC_RING_SIZE, "1001", 7);
    ck_assert_str_eq(counters_of(0, METRIC_RING_SIZE), "1001=7 ");
    ck_assert_str_eq(counters_of(ALICE, METRIC_RING_SIZE), "");
    ck_assert_str_eq(counters_of(UID_UNKNOWN, METRIC_RING_SIZE), "");
    registry_set_owner(INDOM_RING, "1001", &(struct counter_owner){.uid = ALICE});
    ck_assert_str_eq(counters_of(ALICE, METRIC_RING_SIZE), "1001=7 ");
    ck_assert_str_eq(counters_of(BOB, METRIC_RING_SIZE), "");
    registry_remove(INDOM_RING, "1001");
    ck_assert_str_eq(counters_of(0, METRIC_RING_SIZE), "");
    rig_close(&rig);
}
END_TEST

START_TEST(names_of_hits_hold_no_arguments_or_paths_and_are_capped)
{
    char name[32];

    rig_open(&rig, "");
    add(SOURCE_SHELL, EVENT_POINT, ALICE, "/home/alice/secret/run.sh --token x");
    add(SOURCE_SHELL, EVENT_POINT, ALICE, "/home/alice/secret plan/run.sh");
    add(SOURCE_SHELL, EVENT_POINT, ALICE, "PASSWORD=hunter2");
    add(SOURCE_SHELL, EVENT_POINT, ALICE, "a,\"b");
    ck_assert_str_eq(hits_of(0),
                     "1001:shell:run.sh=1 1001:shell:_=1 1001:shell:PASSWORD=1 1001:shell:a__b=1 ");
    for (int i = 0; i < 2 * HIT_NAMES_PER_USER; i++) {
        snprintf(name, sizeof name, "name%d", i);
        add(SOURCE_MARKER, EVENT_POINT, ALICE, name);
    }
    add(SOURCE_MARKER, EVENT_POINT, BOB, "bobs");
    ck_assert_ptr_nonnull(
        strstr(hits_of(0), ":name507=1 1001:marker:(other)=516 1002:marker:bobs=1 "));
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
        histogram_clear(&histogram);
    }
}
END_TEST

START_TEST(merged_histograms_give_the_percentiles_of_one)
{
    static const uint64_t sizes[] = {0, 5, 300, 200, 1000, 7, 2000};
    struct histogram whole = {0}, sum = {0};

    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        struct histogram part = {0};
        for (uint64_t n = 0; n < sizes[i]; n++) {
            histogram_add(&part, (n + 1) * (i + 3) * 977);
            histogram_add(&whole, (n + 1) * (i + 3) * 977);
        }
        histogram_merge(&sum, &part);
        histogram_clear(&part);
        ck_assert(sum.count == whole.count && sum.longest == whole.longest);
        for (unsigned percent = 0; percent <= 100; percent += 10)
            ck_assert_uint_eq(histogram_percentile(&sum, percent),
                              histogram_percentile(&whole, percent));
    }
    histogram_clear(&sum);
    histogram_clear(&whole);
}
END_TEST

UNIT_SUITE("access", merged_histograms_give_the_percentiles_of_one,
           by_default_users_see_their_own_and_strangers_nothing,
           access_rules_and_readers_open_just_what_they_name,
           withdrawn_access_covers_what_is_already_queued, a_loss_that_may_be_anothers_names_nobody,
           requests_are_private_and_limited, a_users_regular_expressions_are_capped,
           a_request_from_before_a_restart_is_listed_but_waits_to_be_fetched,
           hits_follow_their_events_and_the_rest_is_summed_by_source,
           a_rule_shows_a_counter_only_if_it_shows_all_of_its_events,
           two_logs_with_one_event_name_show_their_readers_nothing_of_each_other,
           a_sources_instance_is_roots_until_it_has_an_owner,
           names_of_hits_hold_no_arguments_or_paths_and_are_capped,
           percentiles_are_within_seven_percent)
