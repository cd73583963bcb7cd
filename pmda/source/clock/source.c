/* The source that probes and steers the agent's clock. It makes no events. */
#include "pmda/source/source.h"

#include "pmda/counters/registry.h"
#include "pmda/clock/network.h"
#include "pmda/source/clock/report.h"
#include "pmda/clock/clock.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

/* How often the wall clock is compared with the timeline, to follow NTP. */
#define TICK (250 * MILLISECOND)

struct keeper {
    struct clock *clock;
    struct host_clock host;
    struct clock_node *node;
    struct network *network;
    struct discipline discipline; /* a copy, from the last steering */
    int poller, step_watch;
    int64_t next_tick;
    uint64_t wall_steps, link_steps; /* that the discipline has been told of */
    struct error logged;
    _Atomic int64_t confirmed; /* for refresh() */
};

static void log_change(struct keeper *keeper)
{
    const struct clock_node *node = keeper->node;
    const char *problem = network_problem(keeper->network);
    const char *detail = problem ? problem : node->detail.message;
    struct error line;

    error_set(&line, "%s%s%s", node_state_name(node->state), detail[0] ? ": " : "", detail);
    if (strcmp(line.message, keeper->logged.message) != 0)
        pmNotifyErr(detail[0] && node->state != NODE_SEARCHING ? LOG_WARNING : LOG_INFO,
                    "clock: %s", line.message);
    keeper->logged = line;
}

static void steer(struct keeper *keeper, int64_t now)
{
    const struct clock_node *node = keeper->node;
    bool follows_wall = node->is_reference || node->status.reference == 0;
    bool stepped =
        follows_wall ? keeper->host.steps != keeper->wall_steps : node->steps != keeper->link_steps;

    keeper->discipline = clock_steer(keeper->clock, &keeper->host.to_local, &keeper->host.error,
                                     &node->status, stepped);
    keeper->wall_steps = keeper->host.steps;
    keeper->link_steps = node->steps;
    keeper->confirmed = follows_wall ? 0 : keeper->discipline.confirmed;
    keeper->next_tick = now + TICK;
    report_node(node, &keeper->discipline, network_problem(keeper->network), now);
    log_change(keeper);
}

static void update(struct keeper *keeper)
{
    int64_t now = host_clock_read(&keeper->host);
    struct clock_line wall = host_clock_wall(&keeper->host);

    /* A reference's own events follow its wall clock only so closely. */
    wall.bound += keeper->discipline.behind;
    if (node_update(keeper->node, now, wall) || now >= keeper->next_tick ||
        keeper->host.steps != keeper->wall_steps)
        steer(keeper, now);
}

static void remove_lost_peers(const struct clock_node *node, const struct node_settings *settings)
{
    for (size_t i = 0; i < node->peer_count; i++) {
        bool stays = false;

        for (size_t j = 0; j < settings->peer_count; j++)
            stays |= strcmp(node->peers[i]->name, settings->peers[j]) == 0;
        if (!stays)
            registry_remove(INDOM_PEER, node->peers[i]->name);
    }
}

static void configure(struct keeper *keeper, const struct clock_settings *settings)
{
    remove_lost_peers(keeper->node, &settings->node);
    node_configure(keeper->node, &settings->node, host_clock_read(&keeper->host));
    network_configure(keeper->network, settings);
    keeper->next_tick = 0;
    registry_post_int(METRIC_CLOCK_SIMULATED, NULL,
                      settings->simulation.offset != 0 || settings->simulation.rate != 0);
    if (settings->warning.message[0])
        pmNotifyErr(LOG_WARNING, "clock: %s", settings->warning.message);
}

/* Without these descriptors it still works, a tick at a time. */
static void open_poller(struct keeper *keeper)
{
    keeper->poller = epoll_create1(EPOLL_CLOEXEC);
    keeper->step_watch = host_clock_watch();
    if (keeper->poller < 0 || keeper->step_watch < 0 ||
        epoll_ctl(keeper->poller, EPOLL_CTL_ADD, keeper->step_watch,
                  &(struct epoll_event){.events = EPOLLIN}) < 0)
        pmNotifyErr(LOG_WARNING, "clock: cannot watch for steps: %s", strerror(errno));
}

static void *open_keeper(const struct source_context *context, const void *opaque)
{
    const struct clock_settings *settings = opaque;
    struct keeper *keeper = must_calloc(1, sizeof *keeper);
    /* Hosts that were cloned with their state directory still differ by name. */
    uint64_t id = (clock_identity(context->clock) ^ text_hash(text_of(context->host))) >> 1 | 1;
    struct host_status earlier;

    keeper->clock = context->clock;
    keeper->node = node_new(id, context->host);
    error_set(&keeper->logged, "%s", node_state_name(NODE_UNSYNCHRONISED));
    host_clock_init(&keeper->host, settings->simulation);
    open_poller(keeper);
    keeper->network = network_new(keeper->node, &keeper->host, keeper->poller);
    configure(keeper, settings);
    if (clock_recall(keeper->clock, &keeper->host.to_local, &earlier))
        node_resume(keeper->node, &earlier);
    update(keeper);
    return keeper;
}

static void reconfigure(void *source, const void *opaque)
{
    const struct clock_settings *settings = opaque;
    struct keeper *keeper = source;

    host_clock_simulate(&keeper->host, settings->simulation);
    configure(keeper, settings);
    update(keeper);
}

static int drain(void *source, bool flush)
{
    struct keeper *keeper = source;
    uint64_t expirations;

    (void)flush;
    /* This only ends the sleep: each reading of the clocks shows whether there was a step. */
    if (read(keeper->step_watch, &expirations, sizeof expirations) < 0 && errno == ECANCELED)
        keeper->next_tick = 0;
    /* Replies tell the time by the wall clock, so that is looked at first. */
    if (keeper->node->is_reference)
        update(keeper);
    network_receive(keeper->network);
    update(keeper);
    network_send(keeper->network);

    /* Never DRAIN_AGAIN: a flood of probes must not hold back weave.agent.drained. */
    int64_t sleep =
        min_i64(keeper->next_tick, node_due(keeper->node)) - host_clock_read(&keeper->host);

    return (int)(max_i64(0, sleep) / MILLISECOND) + 1;
}

static int wake_descriptor(void *source)
{
    return ((const struct keeper *)source)->poller;
}

static void close_keeper(void *source)
{
    struct keeper *keeper = source;

    network_free(keeper->network);
    node_free(keeper->node);
    if (keeper->step_watch >= 0)
        close(keeper->step_watch);
    if (keeper->poller >= 0)
        close(keeper->poller);
    free(keeper);
}

static void refresh(void *source)
{
    struct keeper *keeper = source;

    report_present(keeper->clock, keeper->confirmed);
}

static void *read_settings(const struct config *config, struct error *error)
{
    return clock_settings_read(config, error);
}

static void free_settings(void *settings)
{
    clock_settings_free(settings);
}

static const struct source_type clock_source = {
    .name = "clock",
    .sections = (const char *const[]){"clock", NULL},
    .read_settings = read_settings,
    .free_settings = free_settings,
    .open = open_keeper,
    .reconfigure = reconfigure,
    .drain = drain,
    .wake_descriptor = wake_descriptor,
    .close = close_keeper,
    .refresh = refresh,
};
SOURCE_REGISTER(clock_source);
