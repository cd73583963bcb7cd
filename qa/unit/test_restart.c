#include "qa/unit/core_rig.h"
#include "qa/unit/unit.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#define DURABLE "[subscription kept]\nfilter = name == 'hundredth'\ndurable = yes"

static struct rig rig;

static void restart(const char *config)
{
    rig_stop(&rig);
    rig_start(&rig, config);
}

static int64_t next_number(void)
{
    size_t count;
    struct bookmark *bookmarks = sink_bookmarks(rig.sink, &count);
    int64_t next = 0;

    if (count == 1)
        memcpy(&next, bookmarks->value, sizeof next);
    free(bookmarks);
    return next;
}

/* Another agent on the same state marks without end, and is killed `delay` µs into that. */
static void run_and_kill_agent(const char *config, unsigned delay)
{
    int ready[2];
    char byte;

    rig_stop(&rig);
    ck_assert_int_eq(pipe(ready), 0);
    pid_t agent = fork();
    if (agent == 0) {
        rig_start(&rig, config);
        close(ready[1]);
        rig_mark(&rig, 0, next_number(), INT32_MAX);
        _exit(EXIT_FAILURE);
    }
    close(ready[1]);
    ck_assert_int_eq(read(ready[0], &byte, 1), 0);
    close(ready[0]);
    usleep(delay);
    kill(agent, SIGKILL);
    waitpid(agent, NULL, 0);
    rig_start(&rig, config);
}

START_TEST(a_kill_at_any_moment_loses_nothing_silently_and_repeats_nothing)
{
    struct tally all = {0}, few = {0};

    rig_open(&rig, DURABLE);
    struct client client = rig_connect(&rig, 0);
    rig_subscribe(&rig, &client, "");
    rig_subscribe(&rig, &client, "kept");
    rig_start_span(&rig, 0, 1, clock_raw_now());
    for (unsigned round = 0; round < 60; round++) {
        rig.makes_bundles = round / 6 % 2;
        run_and_kill_agent(DURABLE, round * 137);
        rig_fetch(&rig, rig_subscribe(&rig, &client, "kept"), &few);
        if (round % 3 == 2)
            rig_fetch(&rig, rig_subscribe(&rig, &client, ""), &all);
    }
    int64_t produced = next_number();
    ck_assert_int_eq(all.events + all.lost, produced);
    ck_assert_int_eq(few.events + few.lost, (produced + 99) / 100);
    ck_assert(all.uncounted_losses == 0 && few.uncounted_losses == 0);
    ck_assert(rig_end_span(&rig, 0, 1, clock_raw_now(), 0));
    rig_close(&rig);
}
END_TEST

/* Takes the tally of losses out of each saved progress. */
static void rewrite_subscriptions_as_version_1(void)
{
    static struct subscriptions_file file;
    char *path = must_format("%s/subscriptions", rig.directory);
    FILE *stream = fopen(path, "r");

    ck_assert_int_eq(fread(&file, sizeof file, 1, stream), 1);
    stream = freopen(path, "w", stream);
    file.header.version = 1;
    fwrite(&file, offsetof(struct subscriptions_file, places), 1, stream);
    for (const struct stored_subscription *place = file.places;
         place < file.places + SUBSCRIPTIONS_MAX; place++) {
        fwrite(place, offsetof(struct stored_subscription, saved), 1, stream);
        for (size_t i = 0; i < COUNT_OF(place->saved); i++)
            fwrite(&place->saved[i], offsetof(struct subscription_progress, losses), 1, stream);
        fwrite(&place->terms, sizeof place->terms, 1, stream);
    }
    ck_assert_int_eq(fclose(stream), 0);
    free(path);
}

START_TEST(a_position_of_version_1_goes_on)
{
    struct tally tally = {0};

    rig_open(&rig, DURABLE);
    struct client client = rig_connect(&rig, 0);
    struct subscription *subscription = rig_subscribe(&rig, &client, "kept");
    const uint64_t stream = subscription->stored->stream;
    for (int64_t first = 0; first < 3000; first += 1000) {
        rig_mark(&rig, 0, first, 1000);
        rig_stop(&rig);
        rewrite_subscriptions_as_version_1();
        rig_start(&rig, DURABLE);
        subscription = rig_subscribe(&rig, &client, "kept");
        rig_fetch(&rig, subscription, &tally);
    }
    ck_assert(tally.events == 30 && tally.lost == 0 && tally.uncounted_losses == 0);
    ck_assert(subscription->stored->stream == stream && subscription->progress.sequence == 30);
    rig_close(&rig);
}
END_TEST

START_TEST(the_tally_of_losses_outlives_the_agent)
{
    struct tally tally = {0};

    rig_open(&rig, "");
    struct client client = rig_connect(&rig, 0);
    struct subscription *subscription = rig_subscribe(&rig, &client, "");
    rig_mark(&rig, 0, 0, 100000);
    rig_fetch(&rig, subscription, &tally);
    ck_assert_int_gt(tally.lost, 1);
    restart("");
    const struct subscription_progress *progress = &rig_subscribe(&rig, &client, "")->progress;
    ck_assert_int_eq(progress->sequence + progress->losses.surplus, 100000);
    rig_close(&rig);
}
END_TEST

START_TEST(a_running_span_outlives_the_history_and_the_agent)
{
    struct tally tally = {0};
    int64_t start = clock_raw_now();

    rig_open(&rig, "");
    rig_start_span(&rig, ALICE, 1, start);
    rig_start_span(&rig, ALICE, 2, start);
    rig_mark(&rig, 0, 0, 100000);
    rig_end_span(&rig, ALICE, 2, start, 0);
    restart("");
    struct client client = rig_connect(&rig, ALICE);
    struct subscription *subscription = rig_subscribe(&rig, &client, "");
    ck_assert(!rig_end_span(&rig, ALICE, 2, start, 0));
    ck_assert(rig_end_span(&rig, ALICE, 1, start + SECOND, 0));
    rig_fetch(&rig, subscription, &tally);
    ck_assert(tally.events == 1 && llabs(tally.last.duration - SECOND) < 10 * MILLISECOND);
    rig_close(&rig);
}
END_TEST

START_TEST(a_durable_position_waits_for_the_same_program_of_the_same_user)
{
    struct tally logged = {0}, looked = {0};

    rig_open(&rig, DURABLE);
    struct client logger = rig_connect(&rig, 0), look = rig_connect(&rig, 0);
    memcpy(logger.who.program, "pmlogger", 8);
    rig_subscribe(&rig, &logger, "kept");
    streams_disconnect(rig.core->subscriptions, &logger);
    rig_mark(&rig, 0, 0, 100000);
    restart(DURABLE);
    rig_fetch(&rig, rig_subscribe(&rig, &look, "kept"), &looked);
    logger.context = rig.contexts++;
    rig_fetch(&rig, rig_subscribe(&rig, &logger, "kept"), &logged);
    ck_assert(looked.events == 0 && logged.events == 1000 && logged.lost == 0);
    rig_close(&rig);
}
END_TEST

START_TEST(a_request_comes_back_by_its_number_to_its_own_user_only)
{
    struct tally tally = {0};
    int status;

    rig_open(&rig, "");
    struct client alice = rig_connect(&rig, ALICE), bob = rig_connect(&rig, BOB);
    int number = rig_subscribe(&rig, &alice, "?n < 3")->terms->instance;
    streams_disconnect(rig.core->subscriptions, &alice);
    rig_mark(&rig, ALICE, 0, 10);
    restart("");
    struct subscriptions *subscriptions = rig.core->subscriptions;
    streams_reclaim(subscriptions, &bob, STREAM_FILTERED, number);
    ck_assert_ptr_null(streams_open(subscriptions, &bob, STREAM_FILTERED, number, &status));
    alice = rig_connect(&rig, ALICE);
    streams_reclaim(subscriptions, &alice, STREAM_FILTERED, number);
    rig_fetch(&rig, rig_subscribe(&rig, &alice, "?n < 3"), &tally);
    ck_assert_int_eq(tally.events, 3);
    rig_close(&rig);
}
END_TEST

START_TEST(those_who_never_come_back_are_forgotten)
{
    rig_open(&rig, DURABLE);
    struct client client = rig_connect(&rig, 0);
    rig_subscribe(&rig, &client, "");
    rig_subscribe(&rig, &client, "kept");
    restart(DURABLE);
    streams_expire(rig.core->subscriptions, time(NULL) + RESTART_TIMEOUT_SECONDS + 5);
    ck_assert_uint_eq(rig.core->subscriptions->count, 1);
    streams_expire(rig.core->subscriptions, time(NULL) + ABSENCE_TIMEOUT_SECONDS + 5);
    ck_assert_uint_eq(rig.core->subscriptions->count, 0);
    rig_close(&rig);
}
END_TEST

static void take_value(void *value, const struct metric_instance *instance)
{
    *(int64_t *)value = instance->value.ll;
}

static int64_t lost_total(void)
{
    int64_t total = -1;

    hits_post_losses(rig.core->hits);
    registry_visit(&(struct counter_query){.indom = INDOM_NONE,
                                           .metric = &catalog_metrics[METRIC_LOST_TOTAL],
                                           .visit = take_value,
                                           .context = &total});
    return total;
}

START_TEST(what_a_client_from_before_a_restart_misses_is_counted_only_if_it_comes_back)
{
    struct tally tally = {0};

    rig_open(&rig, "");
    struct client gone = rig_connect(&rig, 0), back = rig_connect(&rig, 0);
    rig_subscribe(&rig, &gone, "");
    rig_subscribe(&rig, &back, "");
    restart("");
    rig_mark(&rig, 0, 0, 100000);
    ck_assert_int_eq(lost_total(), 0);
    rig_fetch(&rig, rig_subscribe(&rig, &back, ""), &tally);
    ck_assert(tally.lost > 0 && tally.events + tally.lost == 100000);
    ck_assert_int_eq(lost_total(), tally.lost);
    rig_close(&rig);
}
END_TEST

static void overwrite(const char *name, off_t offset, size_t size)
{
    char *path = must_format("%s/%s", rig.directory, name);
    int file = open(path, O_WRONLY);

    ck_assert_int_eq(pwrite(file, (char[4096]){9}, size, offset), size);
    close(file);
    free(path);
}

START_TEST(a_crash_of_the_host_is_reported_to_everyone_and_a_reboot_is_not)
{
    enum {
        BOOT_ID_AT = sizeof(struct state_header) + sizeof(uint64_t)
    };

    for (int crashed = 0; crashed <= 1; crashed++) {
        struct tally tally = {0};
        int status;
        rig_open(&rig, "");
        struct client client = rig_connect(&rig, ALICE);
        rig_subscribe(&rig, &client, "");
        rig_mark(&rig, ALICE, 0, 10);
        rig_stop(&rig);
        if (crashed && fork() == 0) {
            rig_start(&rig, "");
            raise(SIGKILL);
        }
        wait(&status);
        overwrite("history", BOOT_ID_AT, 1);
        rig_start(&rig, "");
        rig_fetch(&rig, rig_subscribe(&rig, &client, ""), &tally);
        ck_assert(tally.events == 10 && tally.uncounted_losses == crashed);
        rig_close(&rig);
    }
}
END_TEST

START_TEST(damaged_state_is_reported_as_loss)
{
    static const struct {
        const char *file;
        off_t offset;
    } damage[] = {{"history", 2 << 20}, {"history", 0}, {"queues", 0}, {"queues", 1 << 17}};

    for (size_t i = 0; i < COUNT_OF(damage); i++) {
        struct tally tally = {0};
        rig_open(&rig, "");
        struct client client = rig_connect(&rig, 0);
        rig_subscribe(&rig, &client, "");
        rig_mark(&rig, 0, 0, 20000);
        rig_stop(&rig);
        overwrite(damage[i].file, damage[i].offset, 4096);
        rig_start(&rig, "");
        rig_mark(&rig, 0, 20000, 1);
        rig_fetch(&rig, rig_subscribe(&rig, &client, ""), &tally);
        ck_assert_int_eq(tally.next, 20001);
        ck_assert_msg(tally.uncounted_losses == 1 || tally.events + tally.lost == 20001, "case %zu",
                      i);
        rig_close(&rig);
    }
}
END_TEST

UNIT_SUITE("restart", a_kill_at_any_moment_loses_nothing_silently_and_repeats_nothing,
           a_position_of_version_1_goes_on, the_tally_of_losses_outlives_the_agent,
           a_running_span_outlives_the_history_and_the_agent,
           a_durable_position_waits_for_the_same_program_of_the_same_user,
           a_request_comes_back_by_its_number_to_its_own_user_only,
           those_who_never_come_back_are_forgotten,
           a_crash_of_the_host_is_reported_to_everyone_and_a_reboot_is_not,
           what_a_client_from_before_a_restart_misses_is_counted_only_if_it_comes_back,
           damaged_state_is_reported_as_loss)
