/* What simulated hosts make of partitions, restarts and wrong settings. */
#include "qa/unit/clock_world.h"
#include "qa/unit/unit.h"

#include <stdlib.h>

static struct world *world;

static struct world_host *add_reference(const char *peers, int64_t offset)
{
    if (!world)
        world = world_new(1);
    return world_add_host(world, true, peers, offset, 0);
}

static struct world_host *add_follower(const char *peers)
{
    if (!world)
        world = world_new(1);
    return world_add_host(world, false, peers, (int64_t)(world->host_count + 1) * SECOND, 50 * PPM);
}

static void end_world(void)
{
    for (size_t i = 0; i < world->host_count; i++)
        ck_assert_uint_eq(world->hosts[i].backwards, 0);
    world_free(world);
    world = NULL;
}

/* Returns the epoch that the host has settled in. */
static uint16_t settle(const struct world_host *host)
{
    world_run(world, 20 * SECOND);
    world_judge_afresh(world);
    return host->tag.epoch;
}

/* And that every time since it settled had a true bound. */
static void assert_locked_in(const struct world_host *host, uint16_t epoch)
{
    ck_assert_int_eq(host->node->state, NODE_LOCKED);
    ck_assert_uint_eq(host->tag.epoch, epoch);
    ck_assert_uint_eq(host->unbounded + host->outside_bound, 0);
}

#define ASSERT_STATE(host, expected, part_of_detail) \
    do { \
        ck_assert_int_eq((host)->node->state, expected); \
        ck_assert_ptr_nonnull(strstr((host)->node->detail.message, part_of_detail)); \
    } while (0)

START_TEST(locks_within_a_second_in_a_new_epoch)
{
    struct world_host *reference = add_reference("", 0), *host = add_follower("0");

    ck_assert_int_eq(host->node->state, NODE_SEARCHING);
    world_run(world, SECOND);
    ck_assert_int_eq(host->node->state, NODE_LOCKED);
    ck_assert_str_eq(host->node->status.reference_name, "0");
    ck_assert_uint_eq(host->tag.epoch, 1);
    ck_assert_int_eq(host->tag.quality, CLOCK_LOCKED);
    ck_assert_int_le(
        llabs(clock_tag_raw_time(&host->tag, host->time) - (host->raw + host->wall_less_raw)), 250);
    ck_assert_mem_eq(&reference->tag, &(struct clock_tag){.quality = CLOCK_REFERENCE},
                     sizeof reference->tag);
    end_world();
}
END_TEST

START_TEST(probes_are_inverted_before_correction_only)
{
    add_reference("", 0);
    const struct inversions *count = &add_follower("0")->node->peers[0]->inversions;

    world_run(world, 10 * SECOND);
    ck_assert_uint_gt(count->messages, 200);
    ck_assert_uint_eq(count->raw, count->messages / 2);
    ck_assert_uint_eq(count->corrected, 0);
    end_world();
}
END_TEST

START_TEST(a_partition_leads_to_holdover_and_back)
{
    struct world_host *reference = add_reference("", 0), *host = add_follower("0");
    struct world_host *next = add_follower("1");

    world_run(world, 20 * SECOND);
    uint16_t epoch = host->tag.epoch;
    int64_t bound = host->tag.bound;

    reference->is_cut_off = true;
    host->rate += 4 * PPM;
    for (int i = 0; i < 3; i++) {
        world_run(world, 30 * SECOND);
        ck_assert_int_ge(host->tag.bound, bound + clock_scale(30 * SECOND, CLOCK_WANDER));
        bound = host->tag.bound;
    }
    ASSERT_STATE(host, NODE_HOLDOVER, "peer 0 does not answer");
    ASSERT_STATE(next, NODE_HOLDOVER, "peer 1 has lost the reference");
    ck_assert_int_eq(next->tag.quality, CLOCK_HOLDOVER);

    reference->is_cut_off = false;
    world_run(world, 20 * SECOND);
    ck_assert_int_eq(next->node->state, NODE_LOCKED);
    ck_assert_int_lt(host->tag.bound, 85 * MICROSECOND);
    ck_assert_uint_eq(host->tag.epoch, epoch);
    ck_assert_uint_eq(host->outside_bound + next->outside_bound, 0);
    end_world();
}
END_TEST

START_TEST(restarts_keep_the_epoch)
{
    struct world_host *reference = add_reference("", 0), *host = add_follower("0");

    uint16_t epoch = settle(host);

    world_restart(world, host);
    ck_assert_int_eq(host->node->state, NODE_HOLDOVER);
    world_run(world, 5 * SECOND);
    world_restart(world, reference);
    world_run(world, 5 * SECOND);
    assert_locked_in(host, epoch);
    end_world();
}
END_TEST

START_TEST(a_step_of_a_followers_wall_clock_moves_only_the_offset)
{
    add_reference("", 0);
    struct world_host *host = add_follower("0");

    world_run(world, 20 * SECOND);
    struct clock_tag before = host->tag;

    host->wall_less_raw -= 3600 * SECOND;
    world_run(world, SECOND);
    ck_assert_uint_eq(host->tag.epoch, before.epoch);
    ck_assert_int_lt(llabs(host->tag.offset - before.offset - 3600 * SECOND), MILLISECOND);
    ck_assert_uint_eq(host->outside_bound, 0);
    end_world();
}
END_TEST

START_TEST(another_path_takes_over)
{
    add_reference("", 0);
    struct world_host *first = add_follower("0"), *second = add_follower("0");
    struct world_host *host = add_follower("12");

    uint16_t epoch = settle(host);

    (host->node->peers[0]->state == PEER_SELECTED ? first : second)->is_cut_off = true;
    world_run(world, 20 * SECOND);
    assert_locked_in(host, epoch);
    end_world();
}
END_TEST

START_TEST(hosts_that_all_probe_each_other_miss_their_reference)
{
    struct world_host *reference = add_reference("12", 0);
    struct world_host *a = add_follower("02"), *b = add_follower("01");

    world_run(world, 10 * SECOND);
    ck_assert_int_eq(reference->node->state, NODE_REFERENCE);
    ck_assert_int_eq(reference->node->peers[0]->state, PEER_FOLLOWER);
    ck_assert_int_eq(a->node->state, NODE_LOCKED);
    reference->is_cut_off = true;
    world_run(world, 5 * SECOND);
    for (int i = 0; i < 40; i++) {
        world_run(world, 250 * MILLISECOND);
        ck_assert_int_eq(a->node->state, NODE_HOLDOVER);
        ck_assert_int_eq(b->node->state, NODE_HOLDOVER);
    }
    ck_assert_uint_eq(a->outside_bound + b->outside_bound, 0);
    end_world();
}
END_TEST

START_TEST(a_loop_is_named_until_it_has_a_reference)
{
    struct world_host *first = add_follower("2");

    add_follower("0");
    add_follower("1");
    world_run(world, 5 * SECOND);
    for (int i = 0; i < 30; i++) {
        world_run(world, 100 * MILLISECOND);
        ASSERT_STATE(&world->hosts[i % 3], NODE_LOOP, "leads back to this host");
        ck_assert_int_eq(world->hosts[i % 3].tag.quality, CLOCK_UNSYNCHRONISED);
    }
    first->settings.is_reference = true;
    world_configure(first);
    world_run(world, 3 * SECOND);
    ck_assert_int_eq(world->hosts[2].node->state, NODE_LOCKED);
    end_world();
}
END_TEST

START_TEST(a_host_that_probes_itself_is_in_a_loop)
{
    struct world_host *host = add_follower("0");

    world_run(world, SECOND);
    ck_assert_int_eq(host->node->state, NODE_LOOP);
    end_world();
}
END_TEST

START_TEST(a_peer_without_a_reference_is_not_followed)
{
    struct world_host *alone = add_follower(""), *host = add_follower("0");

    world_run(world, 2 * SECOND);
    ck_assert_int_eq(alone->node->state, NODE_UNSYNCHRONISED);
    ASSERT_STATE(host, NODE_NO_REFERENCE, "peer 0 has no reference");
    ck_assert_int_eq(host->time, host->raw + host->wall_less_raw);
    end_world();
}
END_TEST

START_TEST(two_references_are_named_and_the_first_is_followed)
{
    add_reference("", 0);
    struct world_host *other = add_reference("", 7 * SECOND), *host = add_follower("01");

    world_run(world, 3 * SECOND);
    ASSERT_STATE(host, NODE_TWO_REFERENCES, "both 0 and 1");
    ASSERT_STATE(other, NODE_TWO_REFERENCES, "both 1 and 0");
    ck_assert_int_eq(host->node->peers[1]->state, PEER_OTHER_REFERENCE);
    ck_assert_int_le(llabs(host->time - world_truth(world)), host->tag.bound);

    other->settings = host->settings;
    other->settings.peer_count = 1;
    world_configure(other);
    world_run(world, 8 * SECOND);
    ck_assert_int_eq(host->node->state, NODE_LOCKED);
    ck_assert_int_eq(other->node->state, NODE_LOCKED);
    end_world();
}
END_TEST

START_TEST(a_change_of_reference_is_a_new_epoch)
{
    struct world_host *first = add_reference("", 0);

    add_reference("", 100 * MICROSECOND);
    struct world_host *host = add_follower("01");

    world_run(world, 3 * SECOND);
    uint16_t epoch = host->tag.epoch;

    first->is_cut_off = true;
    world_run(world, 3 * SECOND);
    ck_assert_str_eq(host->node->status.reference_name, "1");
    ck_assert_int_eq(host->node->state, NODE_LOCKED);
    ck_assert_uint_eq(host->tag.epoch, epoch + 1);
    end_world();
}
END_TEST

START_TEST(a_wrong_key_is_named_until_it_is_mended)
{
    struct world_host *reference = add_reference("", 0), *host = add_follower("0");

    host->settings.key = probe_key_derive(TEXT("another"));
    world_restart(world, host);
    world_run(world, SECOND);
    ASSERT_STATE(host, NODE_WRONG_KEY, "peer 0 refuses this host's key");
    ck_assert_uint_gt(reference->node->rejected[REJECT_WRONG_KEY], 0);
    ck_assert_uint_eq(reference->node->answered, 0);

    host->settings.key = reference->settings.key;
    world_configure(host);
    world_run(world, 2 * SECOND);
    ck_assert_int_eq(host->node->state, NODE_LOCKED);
    end_world();
}
END_TEST

START_TEST(a_distant_peer_gives_a_wide_and_true_bound)
{
    add_reference("", 0);
    world->delay_up = 120 * MILLISECOND;
    world->delay_down = 80 * MILLISECOND;
    world->jitter = 2 * MILLISECOND;
    struct world_host *host = add_follower("0");

    world_run(world, 5 * SECOND);
    world_judge_afresh(world);
    world_run(world, 200 * SECOND);
    ck_assert_uint_eq(host->unbounded + host->outside_bound, 0);
    ck_assert_uint_eq(host->tag.epoch, 1);
    ck_assert_int_lt(host->worst_bound, 110 * MILLISECOND);
    end_world();
}
END_TEST

START_TEST(wander_on_a_short_link_closes_segments)
{
    add_reference("", 0);
    world->delay_up = world->delay_down = 500;
    world->jitter = 100;
    struct world_host *host = add_follower("0");

    host->wander = 4 * PPM;
    world_run(world, 150 * SECOND);
    ck_assert_uint_gt(host->node->peers[0]->segments, 0);
    ck_assert_uint_eq(host->node->peers[0]->steps, 0);
    ck_assert_uint_eq(host->outside_bound, 0);
    ck_assert_uint_eq(host->tag.epoch, 1);
    end_world();
}
END_TEST

START_TEST(a_reference_that_ntp_slews_is_followed_without_a_jump)
{
    struct world_host *reference = add_reference("", 0), *host = add_follower("0");

    world_run(world, 20 * SECOND);
    for (int i = 0; i < 1000; i++) {
        reference->wall_less_raw -= MICROSECOND;
        world_run(world, 10 * MILLISECOND);
    }
    world_run(world, 2 * SECOND);
    ck_assert_int_eq(reference->time, world_truth(world));
    ck_assert_uint_eq(reference->tag.epoch, 0);
    ck_assert_uint_eq(host->tag.epoch, 1);
    ck_assert_int_le(llabs(host->time - world_truth(world)), 10 * MICROSECOND);
    end_world();
}
END_TEST

UNIT_SUITE("clock states", locks_within_a_second_in_a_new_epoch,
           probes_are_inverted_before_correction_only, a_partition_leads_to_holdover_and_back,
           restarts_keep_the_epoch, a_step_of_a_followers_wall_clock_moves_only_the_offset,
           another_path_takes_over, hosts_that_all_probe_each_other_miss_their_reference,
           a_loop_is_named_until_it_has_a_reference, a_host_that_probes_itself_is_in_a_loop,
           a_peer_without_a_reference_is_not_followed,
           two_references_are_named_and_the_first_is_followed, a_change_of_reference_is_a_new_epoch,
           a_wrong_key_is_named_until_it_is_mended, a_distant_peer_gives_a_wide_and_true_bound,
           wander_on_a_short_link_closes_segments,
           a_reference_that_ntp_slews_is_followed_without_a_jump)
