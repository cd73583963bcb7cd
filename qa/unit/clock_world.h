/*
 * Simulated hosts with wrong clocks on a network with delay and loss. They run the agent's own
 * probing and steering, packet by packet, and are judged against the true time.
 */
#pragma once

#include "pmda/clock/node.h"
#include "pmda/clock/discipline.h"

enum {
    WORLD_HOSTS = 6,
    WORLD_PACKETS = 512
};

struct world_host {
    /* Its clock: a test may change these as it goes. */
    double rate, wander; /* wander is the size of a swing that takes WANDER_PERIOD */
    int64_t raw;
    int64_t wall_less_raw;
    bool is_cut_off;
    /* A guest's packets have no kernel stamps. It may read host 0's wall clock, as through KVM. */
    bool is_guest, has_kvm;
    int64_t kvm_delay, kvm_error; /* how long a reading takes at most, and how wrong it is */

    struct node_settings settings;
    struct clock_node *node;
    struct discipline discipline;
    struct timeline *timeline;

    /* Of times as they were placed, since world_judge_afresh(). */
    int64_t worst_error, worst_bound;
    unsigned outside_bound, backwards, unbounded;
    int64_t time;
    struct clock_tag tag;

    double fraction;
    int64_t next_tick;
    uint64_t steps;
};

struct world_packet {
    int64_t arrives;
    size_t from, to, length;
    bool is_request;
    uint8_t data[PROBE_SIZE];
};

/* The true time is the wall clock of host 0. */
struct world {
    int64_t now;
    int64_t delay_up, delay_down; /* towards a lower-numbered host, and away from it */
    double jitter, loss;          /* the mean of an exponential delay in ns; a probability */
    struct world_host hosts[WORLD_HOSTS];
    size_t host_count;

    uint64_t random;
    int64_t next_look;
    struct world_packet packets[WORLD_PACKETS];
    size_t packet_count;
};

/* 50 us each way, with 20 us of jitter. */
struct world *world_new(uint64_t seed);
void world_free(struct world *world);

/* `peers` has a digit for each host that it probes. */
struct world_host *world_add_host(struct world *world, bool is_reference, const char *peers,
                                  int64_t offset, double rate);
/* Puts changed settings in force. */
void world_configure(struct world_host *host);
/* A new agent on the old state directory. */
void world_restart(struct world *world, struct world_host *host);

void world_run(struct world *world, int64_t duration);
/* Clears the worst error and bound, and the count of unbounded times. */
void world_judge_afresh(struct world *world);
int64_t world_truth(const struct world *world);
