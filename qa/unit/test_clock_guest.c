/* Simulated guests of host 0. No socket is opened, and no device. */
#include "pmda/clock/vsock.h"
#include "qa/unit/clock_world.h"
#include "qa/unit/unit.h"

#include <linux/vm_sockets.h>

static struct world *world;
static struct world_host *guest;
static const struct clock_peer *peer;

/* VSOCK is slower one way, so that its estimate is 100 us out. */
static void start_guest(uint64_t seed, bool has_kvm)
{
    world = world_new(seed);
    world->delay_up = 300 * MICROSECOND;
    world->delay_down = 100 * MICROSECOND;
    world_add_host(world, true, "", 0, 0);
    guest = world_add_host(world, false, "0", 2 * SECOND, 50 * PPM);
    guest->is_guest = true;
    guest->has_kvm = has_kvm;
    peer = guest->node->peers[0];
}

/* Returns the widest bound, once it has settled. */
static int64_t run_guest(int64_t settling)
{
    world_run(world, settling);
    world_judge_afresh(world);
    world_run(world, 10 * SECOND);
    ck_assert_int_eq(guest->node->state, NODE_LOCKED);
    ck_assert_uint_eq(guest->outside_bound + guest->unbounded + guest->backwards, 0);
    ck_assert_uint_eq(peer->steps, 0);
    return guest->worst_bound;
}

START_TEST(kvm_tightens_a_bound_that_still_holds)
{
    for (uint64_t seed = 1; seed <= 8; seed++) {
        start_guest(seed, false);
        ck_assert_int_ge(run_guest(5 * SECOND), 200 * MICROSECOND);
        ck_assert(!peer->has_kvm);
        guest->has_kvm = true;
        guest->kvm_delay = seed % 2 ? 0 : 3 * MICROSECOND;
        ck_assert_int_le(run_guest(5 * SECOND), 8 * MICROSECOND);
        ck_assert(peer->has_kvm);
        ck_assert_uint_le(peer->inversions.corrected, 3 * PEER_BURST);
        ck_assert_uint_eq(guest->tag.epoch, 1);
        world_free(world);
    }
}
END_TEST

START_TEST(probes_take_over_when_kvm_refuses)
{
    start_guest(1, true);
    run_guest(5 * SECOND);
    guest->has_kvm = false;
    ck_assert_int_ge(run_guest(60 * SECOND), 200 * MICROSECOND);
    ck_assert(!peer->has_kvm);
    ck_assert_uint_eq(guest->tag.epoch, 1);
    world_free(world);
}
END_TEST

START_TEST(a_time_that_is_not_the_hosts_is_refused_with_the_reason)
{
    static const struct {
        int64_t error;
        const char *reason;
    } cases[] = {
        {-MILLISECOND, "contradicts the probes"},
        {-1000000000 * SECOND, "does not know that time"},
        {MILLISECOND, "does not know that time"},
        {1000000000 * SECOND, "does not know that time"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start_guest(i, true);
        guest->kvm_error = cases[i].error;
        ck_assert_int_ge(run_guest(5 * SECOND), 200 * MICROSECOND);
        ck_assert(!peer->has_kvm);
        ck_assert_ptr_nonnull(strstr(peer->kvm_problem.message, cases[i].reason));
        guest->kvm_error = 0;
        ck_assert_int_le(run_guest(60 * SECOND), 8 * MICROSECOND);
        world_free(world);
    }
}
END_TEST

START_TEST(only_a_guests_reading_is_placed)
{
    start_guest(1, true);
    guest->is_guest = false;
    run_guest(5 * SECOND);
    ck_assert(!peer->has_kvm);
    world_free(world);
}
END_TEST

START_TEST(a_machine_replaces_only_its_own_callers)
{
    static struct callers callers;

    for (size_t i = 0; i < CALLERS_MAX; i++) {
        unsigned cid = 3 + (unsigned)i / CALLERS_PER_MACHINE;

        ck_assert_uint_eq(callers_find_place(&callers, cid), i);
        callers.all[callers.count++] = (struct caller){.cid = cid, .answered = i == 6 ? 0 : SECOND};
    }
    ck_assert_uint_eq(callers_find_place(&callers, 3), 0);
    ck_assert_uint_eq(callers_find_place(&callers, 4), 6);
    ck_assert_uint_eq(callers_find_place(&callers, 1000), CALLERS_MAX);
}
END_TEST

START_TEST(vsock_addresses_are_read)
{
    struct endpoint endpoint;
    struct address address;
    struct sockaddr_vm vsock;
    struct error error;

    ck_assert(endpoint_parse("vsock:2:4294967294", &endpoint, &error));
    ck_assert(endpoint_address(&endpoint, &address));
    ck_assert_uint_eq(address.length, sizeof vsock);
    memcpy(&vsock, &address.socket, sizeof vsock);
    ck_assert_uint_eq(vsock.svm_family, AF_VSOCK);
    ck_assert_uint_eq(vsock.svm_cid, VMADDR_CID_HOST);
    ck_assert_uint_eq(vsock.svm_port, 4294967294);

    ck_assert(endpoint_parse("vsock:7", &endpoint, &error));
    ck_assert(!endpoint.is_vsock);
    ck_assert_str_eq(endpoint.host, "vsock");
}
END_TEST

UNIT_SUITE("clock guest", kvm_tightens_a_bound_that_still_holds, probes_take_over_when_kvm_refuses,
           a_time_that_is_not_the_hosts_is_refused_with_the_reason, only_a_guests_reading_is_placed,
           a_machine_replaces_only_its_own_callers, vsock_addresses_are_read)
