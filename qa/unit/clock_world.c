#include "qa/unit/clock_world.h"

#include <math.h>
#include <sodium.h>
#include <stdlib.h>

#define WANDER_PERIOD (300 * SECOND)
#define LOOK_INTERVAL (47 * MILLISECOND)
#define TICK (250 * MILLISECOND)
#define WALL_START (1798185600 * SECOND)
/* How long before its kernel stamp a packet is stamped by the agent. */
#define SEND_DELAY (8 * MICROSECOND)
#define READING_ERROR 40 /* ns, of a host's own wall clock */

static char *const host_names[WORLD_HOSTS] = {"0", "1", "2", "3", "4", "5"};
static const struct clock_line same_clock = {0};

static uint64_t next_random(struct world *world)
{
    uint64_t mixed = world->random += UINT64_C(0x9e3779b97f4a7c15);

    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ mixed >> 31;
}

static double uniform(struct world *world)
{
    return (double)(next_random(world) >> 11) / (double)(UINT64_C(1) << 53);
}

struct world *world_new(uint64_t seed)
{
    struct world *world = must_calloc(1, sizeof *world);

    if (sodium_init() < 0)
        abort();
    world->random = seed;
    world->delay_up = world->delay_down = 50 * MICROSECOND;
    world->jitter = 20 * MICROSECOND;
    return world;
}

void world_free(struct world *world)
{
    for (size_t i = 0; i < world->host_count; i++) {
        node_free(world->hosts[i].node);
        free(world->hosts[i].timeline);
    }
    free(world);
}

static struct clock_line wall_of(const struct world_host *host)
{
    return (struct clock_line){.from = host->raw, .to = host->raw + host->wall_less_raw};
}

int64_t world_truth(const struct world *world)
{
    return wall_of(&world->hosts[0]).to;
}

static void update(struct world_host *host)
{
    if (!node_update(host->node, host->raw, wall_of(host)) && host->raw < host->next_tick)
        return;
    discipline_steer(&host->discipline, host->timeline, host->raw, &same_clock, &host->node->status,
                     host->node->steps != host->steps);
    host->steps = host->node->steps;
    host->next_tick = host->raw + TICK;
}

void world_configure(struct world_host *host)
{
    node_configure(host->node, &host->settings, host->raw);
    host->next_tick = 0;
}

static void start_agent(struct world *world, struct world_host *host)
{
    size_t index = (size_t)(host - world->hosts);
    struct host_status earlier;

    host->node = node_new(index + 1, host_names[index]);
    host->steps = 0;
    world_configure(host);
    /* The timing of bursts follows from the session, and must follow from the seed. */
    for (size_t i = 0; i < host->node->peer_count; i++)
        host->node->peers[i]->session = next_random(world);
    if (discipline_recall(&host->discipline, host->timeline, &same_clock, &earlier))
        node_resume(host->node, &earlier);
    update(host);
}

struct world_host *world_add_host(struct world *world, bool is_reference, const char *peers,
                                  int64_t offset, double rate)
{
    struct world_host *host = &world->hosts[world->host_count++];

    host->rate = rate;
    host->raw = SECOND + (int64_t)(uniform(world) * 1e15);
    host->wall_less_raw = WALL_START + world->now + offset - host->raw;
    host->timeline = must_calloc(1, sizeof *host->timeline);
    timeline_restart(host->timeline, &(struct clock_aim){.line = wall_of(host), .is_wall = true});
    host->settings.is_reference = is_reference;
    host->settings.interval = 500 * MILLISECOND;
    for (; *peers; peers++)
        host->settings.peers[host->settings.peer_count++] = host_names[*peers - '0'];
    start_agent(world, host);
    return host;
}

void world_restart(struct world *world, struct world_host *host)
{
    node_free(host->node);
    start_agent(world, host);
}

static void transmit(struct world *world, struct world_packet packet)
{
    int64_t delay = packet.to < packet.from ? world->delay_up : world->delay_down;

    packet.arrives =
        world->now + SEND_DELAY + delay - (int64_t)(world->jitter * log(1 - uniform(world)));
    if (uniform(world) >= world->loss && world->packet_count < WORLD_PACKETS &&
        packet.to < world->host_count && !world->hosts[packet.from].is_cut_off &&
        !world->hosts[packet.to].is_cut_off)
        world->packets[world->packet_count++] = packet;
}

static int64_t kernel_stamp(const struct world_host *host)
{
    return host->raw + SEND_DELAY + clock_scale(SEND_DELAY, host->rate);
}

static void deliver(struct world *world, const struct world_packet *packet)
{
    struct world_host *host = &world->hosts[packet->to];
    struct clock_node *node = host->node;

    if (packet->is_request) {
        struct world_packet answer = {.from = packet->to, .to = packet->from};
        bool is_guest = world->hosts[packet->from].is_guest;
        struct host_clock clocks = {.wall = wall_of(host)};

        /* As wrong as it may be. */
        clocks.wall.bound = READING_ERROR;
        clocks.wall.to += host->raw % 2 ? READING_ERROR : -READING_ERROR;
        update(host);
        answer.length = is_guest ? node_answer_guest(node, &clocks, packet->data, packet->length,
                                                     host->raw, answer.data)
                                 : node_answer(node, packet->data, packet->length, host->raw,
                                               host->raw, answer.data);
        if (answer.length == PROBE_SIZE && !is_guest)
            node_note_sent(node, NULL, answer.data, kernel_stamp(host));
        if (answer.length > 0)
            transmit(world, answer);
        return;
    }
    for (size_t i = 0; i < node->peer_count; i++) {
        if (strcmp(node->peers[i]->name, host_names[packet->from]) == 0)
            node_take_reply(node, node->peers[i], packet->data, packet->length, host->raw);
    }
}

static struct kvm_reading read_kvm(struct world *world, const struct world_host *host)
{
    int64_t ago = (int64_t)(uniform(world) * (double)host->kvm_delay);

    return (struct kvm_reading){host->raw - host->kvm_delay - 2,
                                world_truth(world) - ago + host->kvm_error, host->raw + 2};
}

static void run_agent(struct world *world, size_t index)
{
    struct world_host *host = &world->hosts[index];

    if (host->raw < min_i64(host->next_tick, node_due(host->node)))
        return;
    update(host);
    for (size_t i = 0; i < host->node->peer_count; i++) {
        struct clock_peer *peer = host->node->peers[i];
        struct world_packet packet = {
            .from = index, .to = (size_t)(peer->name[0] - '0'), .is_request = true};

        if (host->has_kvm)
            peer_note_reading(peer, read_kvm(world, host));
        packet.length = node_request(host->node, peer, host->raw, packet.data);
        if (packet.length == 0)
            continue;
        if (!host->is_guest)
            node_note_sent(host->node, peer, packet.data, kernel_stamp(host));
        transmit(world, packet);
    }
}

static void judge(const struct world *world, struct world_host *host)
{
    struct clock_tag tag;
    int64_t time = timeline_place(host->timeline, host->raw, &tag);
    int64_t error = llabs(time - world_truth(world));

    host->backwards += tag.epoch == host->tag.epoch && time < host->time;
    host->unbounded += !clock_tag_is_bounded(&tag);
    host->outside_bound += clock_tag_is_bounded(&tag) && error > tag.bound;
    host->worst_error = max_i64(host->worst_error, error);
    host->worst_bound = max_i64(host->worst_bound, tag.bound);
    host->time = time;
    host->tag = tag;
}

void world_judge_afresh(struct world *world)
{
    for (size_t i = 0; i < world->host_count; i++) {
        struct world_host *host = &world->hosts[i];

        host->worst_error = host->worst_bound = host->unbounded = 0;
    }
}

static int64_t next_event(const struct world *world, int64_t end)
{
    int64_t next = min_i64(end, world->next_look);

    for (size_t i = 0; i < world->packet_count; i++)
        next = min_i64(next, world->packets[i].arrives);
    for (size_t i = 0; i < world->host_count; i++) {
        const struct world_host *host = &world->hosts[i];
        int64_t due = min_i64(host->next_tick, node_due(host->node));

        next = min_i64(next, world->now + max_i64(due - host->raw, MICROSECOND));
    }
    return max_i64(next, world->now);
}

static void advance(struct world *world, int64_t to)
{
    int64_t elapsed = to - world->now;
    double swing = sin(2 * M_PI * (double)world->now / (double)WANDER_PERIOD);

    for (size_t i = 0; i < world->host_count; i++) {
        struct world_host *host = &world->hosts[i];
        double gain = host->fraction + (double)elapsed * (host->rate + host->wander * swing);

        host->raw += elapsed + (int64_t)floor(gain);
        host->fraction = gain - floor(gain);
    }
    world->now = to;
}

void world_run(struct world *world, int64_t duration)
{
    const int64_t end = world->now + duration;

    while (world->now < end) {
        advance(world, next_event(world, end));
        for (size_t i = 0; i < world->packet_count; i++) {
            struct world_packet packet = world->packets[i];

            if (packet.arrives <= world->now) {
                world->packets[i] = world->packets[--world->packet_count];
                deliver(world, &packet);
            }
        }
        for (size_t i = 0; i < world->host_count; i++)
            run_agent(world, i);
        if (world->now < world->next_look && world->now < end)
            continue;
        world->next_look = world->now + LOOK_INTERVAL;
        for (size_t i = 0; i < world->host_count; i++)
            judge(world, &world->hosts[i]);
    }
}
