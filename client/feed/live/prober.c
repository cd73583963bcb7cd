#include "client/feed/live/prober.h"

#include "client/feed/clock/axis.h"
#include "client/base/pcp.h"

enum {
    BURST_LENGTH = 16,
    HOSTS_A_SECOND = 8 /* with more hosts each is probed less often, down to PERIOD_MAX */
};

#define PERIOD_FIRST (100 * MILLISECOND)
#define PERIOD_MAX (4 * SECOND)
#define BURST_TIME_MAX (50 * MILLISECOND)

/* Returns 1, 0 if the clock had no value, or an error. */
static int exchange(struct host_output *output, const struct probe_target *target,
                    struct feed_probe *probe)
{
    pmID pmid = target->pmid;
    pcp_result *result;

    hub_set_waiting(output->hub, output->host, true);
    probe->sent = hub_now(output->hub);
    int code = pmFetchHighRes(1, &pmid, &result);
    probe->received = hub_now(output->hub);
    hub_set_waiting(output->hub, output->host, false);
    if (code < 0)
        return code;
    probe->remote = nanoseconds_of(result->timestamp);
    code = !target->is_agents_clock || pcp_integer_value(result->vset[0], &probe->remote);
    pcp_free_result(result);
    return code && clock_time_is_valid(probe->remote);
}

/* Back to back, since a pause lets both sides fall asleep, which biases the next probe. */
static int make_burst(struct host_output *output, const struct probe_target *target,
                      struct probe_burst *burst)
{
    struct feed_probe probe, out = {0}, back = {0};
    int64_t limit = hub_now(output->hub) + BURST_TIME_MAX;

    for (int i = 0; i < BURST_LENGTH && (i < 2 || hub_now(output->hub) < limit); i++) {
        int code = exchange(output, target, &probe);
        if (code <= 0)
            return code;
        if (i == 0 || probe.remote - probe.sent < out.remote - out.sent)
            out = probe;
        if (i == 0 || probe.received - probe.remote < back.received - back.remote)
            back = probe;
    }
    *burst =
        (struct probe_burst){{out.sent < back.sent ? out : back, out.sent < back.sent ? back : out},
                             target->clock->tag.epoch};
    return 1;
}

/* The true times of sending and receiving are inside the new ones, so the bounds stay true. */
static void move_to_axis(struct shared_axis *axis, struct probe_burst *burst)
{
    struct clock_line line;

    if (!axis_line(axis, &line))
        return;
    for (struct feed_probe *probe = burst->probes; probe < burst->probes + PROBES_KEPT; probe++) {
        int64_t bound = clock_line_move(line, probe->received).bound;
        probe->sent = clock_line_at(&line, probe->sent) - bound;
        probe->received = clock_line_at(&line, probe->received) + bound;
    }
}

static void anchor_axis(struct prober *prober, struct shared_axis *axis,
                        const struct probe_burst *burst, int64_t agents_bound)
{
    struct clock_line line;
    bool stepped;

    if (probe_burst_fit(burst, &prober->anchor_link, &line, &stepped)) {
        line.bound += max_i64(0, min_i64(agents_bound, CLOCK_TIME_MAX));
        axis_set_line(axis, &line);
    }
}

int prober_run(struct prober *prober, struct host_output *output, const struct probe_target *target,
               struct probe_burst *burst)
{
    size_t hosts = hub_host_count(output->hub);
    struct shared_axis *axis = hub_axis(output->hub);

    if (prober->agent_epoch != target->clock->tag.epoch)
        prober->due = prober->period = 0;
    if ((hosts == 1 && !output->request.options.probes) || hub_now(output->hub) < prober->due)
        return 0;
    enum axis_role role = axis_report(axis, output->host, target->clock->reference);
    int64_t longest = max_i64(SECOND, min_i64(SECOND * hosts / HOSTS_A_SECOND, PERIOD_MAX));
    prober->agent_epoch = target->clock->tag.epoch;
    prober->period = max_i64(PERIOD_FIRST, min_i64(2 * prober->period, longest));
    prober->due = hub_now(output->hub) + prober->period;

    int code = role == ROLE_ON_AXIS ? 0 : make_burst(output, target, burst);
    if (code <= 0)
        return code;
    if (role == ROLE_ANCHOR) {
        anchor_axis(prober, axis, burst, target->clock->tag.bound);
        return 0;
    }
    move_to_axis(axis, burst);
    if (hosts > 1)
        correction_add(&output->probes, burst);
    output_put_probes(output, burst);
    return 1;
}

void prober_free(struct prober *prober)
{
    clock_link_free(&prober->anchor_link);
}
