#include "pmda/source/clock/report.h"

#include "pmda/counters/registry.h"

const char *node_state_name(enum node_state state)
{
    static const char *const names[NODE_STATE_COUNT] = {
        [NODE_UNSYNCHRONISED] = "unsynchronised",
        [NODE_REFERENCE] = "reference",
        [NODE_SEARCHING] = "searching",
        [NODE_LOCKED] = "locked",
        [NODE_HOLDOVER] = "holdover",
        [NODE_WRONG_KEY] = "wrong key",
        [NODE_NO_REFERENCE] = "no reference",
        [NODE_LOOP] = "loop",
        [NODE_TWO_REFERENCES] = "two references",
    };

    return names[state];
}

static const char *const peer_state_names[PEER_STATE_COUNT] = {
    [PEER_SEARCHING] = "searching",
    [PEER_SILENT] = "silent",
    [PEER_UNREACHABLE] = "unreachable",
    [PEER_WRONG_KEY] = "wrong key",
    [PEER_UNSYNCHRONISED] = "unsynchronised",
    [PEER_LOOP] = "loop",
    [PEER_FOLLOWER] = "follower",
    [PEER_TOO_FAR] = "too far",
    [PEER_OTHER_REFERENCE] = "other reference",
    [PEER_USABLE] = "usable",
    [PEER_SELECTED] = "selected",
};

static const char *const rejection_names[REJECTION_COUNT] = {
    [REJECT_MALFORMED] = "malformed",
    [REJECT_WRONG_KEY] = "wrong_key",
    [REJECT_REPLAYED] = "replayed",
    [REJECT_TOO_FAST] = "too_fast",
};

static void post_if(bool is_known, enum metric_id metric, int64_t value)
{
    if (is_known)
        registry_post_int(metric, NULL, value);
    else
        registry_withdraw(metric, NULL);
}

void report_present(struct clock *clock, int64_t confirmed)
{
    int64_t raw = clock_raw_now();
    struct placed_time now = clock_place_raw(clock, raw);

    registry_post_int(METRIC_CLOCK_QUALITY, NULL, now.tag.quality);
    registry_post_int(METRIC_CLOCK_OFFSET, NULL, now.time - clock_tag_raw_time(&now.tag, now.time));
    registry_post_double(METRIC_CLOCK_RATE, NULL, now.tag.rate_ppb / 1000.0);
    registry_post_int(METRIC_CLOCK_EPOCH, NULL, now.tag.epoch);
    post_if(clock_tag_is_bounded(&now.tag), METRIC_CLOCK_BOUND, now.tag.bound);
    post_if(confirmed != 0, METRIC_CLOCK_AGE, max_i64(0, raw - confirmed));
}

/* A link joins two raw clocks, which mean nothing to people. This moves an estimate to the peer's
 * corrected time and this host's wall clock. */
static struct fit_estimate for_people(struct fit_estimate estimate, const struct clock_peer *peer,
                                      const struct clock_line *wall, int64_t now)
{
    struct clock_line link = fit_estimate_line(&estimate, now);
    struct clock_line time = clock_line_compose(link, peer->status.time);
    int64_t shift = wrapping_sub(wrapping_sub(time.to, clock_line_at(wall, now)), estimate.offset);
    double turn = (1 + time.rate) / (1 + wall->rate) - 1 - estimate.rate;

    return (struct fit_estimate){
        .offset = wrapping_add(estimate.offset, shift),
        .offset_low = wrapping_add(estimate.offset_low, shift),
        .offset_high = wrapping_add(estimate.offset_high, shift),
        .rate = (estimate.rate + turn) / PPM,
        .rate_low = (estimate.rate_low + turn) / PPM,
        .rate_high = (estimate.rate_high + turn) / PPM,
    };
}

static void report_regression(const struct clock_peer *peer, const struct clock_line *wall,
                              int64_t now)
{
    const char *name = peer->name;
    struct fit_estimate fit;

    if (!clock_fit_regression(&peer->link.fit, now, &fit)) {
        registry_withdraw(METRIC_CLOCK_PEER_REGRESSION_OFFSET, name);
        registry_withdraw(METRIC_CLOCK_PEER_REGRESSION_OFFSET_ERROR, name);
        registry_withdraw(METRIC_CLOCK_PEER_REGRESSION_RATE, name);
        registry_withdraw(METRIC_CLOCK_PEER_REGRESSION_RATE_ERROR, name);
        return;
    }
    fit = for_people(fit, peer, wall, now);
    registry_post_int(METRIC_CLOCK_PEER_REGRESSION_OFFSET, name, fit.offset);
    registry_post_int(METRIC_CLOCK_PEER_REGRESSION_OFFSET_ERROR, name,
                      wrapping_sub(fit.offset_high, fit.offset));
    registry_post_double(METRIC_CLOCK_PEER_REGRESSION_RATE, name, fit.rate);
    registry_post_double(METRIC_CLOCK_PEER_REGRESSION_RATE_ERROR, name, fit.rate_high - fit.rate);
}

static void report_link(const struct clock_peer *peer, const struct clock_line *wall, int64_t now)
{
    const struct clock_link *link = &peer->link;
    const char *name = peer->name;
    struct fit_estimate hull = for_people(clock_link_estimate(link, now), peer, wall, now);

    registry_post_string(METRIC_CLOCK_PEER_HOST, name, peer->status.name);
    registry_post_int(METRIC_CLOCK_PEER_OFFSET, name, hull.offset);
    registry_post_int(METRIC_CLOCK_PEER_OFFSET_LOW, name, hull.offset_low);
    registry_post_int(METRIC_CLOCK_PEER_OFFSET_HIGH, name, hull.offset_high);
    registry_post_double(METRIC_CLOCK_PEER_RATE, name, hull.rate);
    registry_post_double(METRIC_CLOCK_PEER_RATE_LOW, name, hull.rate_low);
    registry_post_double(METRIC_CLOCK_PEER_RATE_HIGH, name, hull.rate_high);
    registry_post_int(METRIC_CLOCK_PEER_BOUND, name, clock_link_line(link, now).bound);
    registry_post_int(METRIC_CLOCK_PEER_HULL_POINTS, name,
                      (int64_t)clock_fit_hull_points(&link->fit));
    registry_post_int(METRIC_CLOCK_PEER_ROUND_TRIP, name, link->round_trip);
    registry_post_int(METRIC_CLOCK_PEER_AGE, name, now - link->last);
    registry_post_int(METRIC_CLOCK_PEER_KERNEL_STAMPS, name, peer->has_kernel_stamps);
    registry_post_int(METRIC_CLOCK_PEER_MESSAGES, name, (int64_t)peer->inversions.messages);
    registry_post_int(METRIC_CLOCK_PEER_INVERTED_RAW, name, (int64_t)peer->inversions.raw);
    registry_post_int(METRIC_CLOCK_PEER_INVERTED_CORRECTED, name,
                      (int64_t)peer->inversions.corrected);
    report_regression(peer, wall, now);
}

static void report_method(const struct clock_peer *peer)
{
    const char *transport = peer->is_vsock ? "vsock" : "agent";
    struct error detail = {0};

    if (!peer->has_kvm && peer->kvm_problem.message[0])
        error_set(&detail, "ptp_kvm is not used: %s", peer->kvm_problem.message);
    registry_post_string(METRIC_CLOCK_PEER_METHOD, peer->name,
                         peer->has_kvm ? "ptp_kvm" : transport);
    registry_post_string(METRIC_CLOCK_PEER_DETAIL, peer->name, detail.message);
}

static void report_peer(const struct clock_peer *peer, const struct clock_line *wall, int64_t now)
{
    registry_post_string(METRIC_CLOCK_PEER_STATE, peer->name, peer_state_names[peer->state]);
    registry_post_int(METRIC_CLOCK_PEER_SENT, peer->name, (int64_t)peer->sent);
    registry_post_int(METRIC_CLOCK_PEER_RECEIVED, peer->name, (int64_t)peer->received);
    registry_post_int(METRIC_CLOCK_PEER_SEGMENTS, peer->name, (int64_t)peer->segments);
    registry_post_int(METRIC_CLOCK_PEER_STEPS, peer->name, (int64_t)peer->steps);
    report_method(peer);
    if (peer->link.is_fitted)
        report_link(peer, wall, now);
}

void report_node(const struct clock_node *node, const struct discipline *discipline,
                 const char *problem, int64_t now)
{
    const struct host_status *status = &node->status;

    for (size_t i = 0; i < node->peer_count; i++)
        report_peer(node->peers[i], &status->wall, now);
    for (int i = REJECT_NONE + 1; i < REJECTION_COUNT; i++)
        registry_post_int(METRIC_CLOCK_REJECTED, rejection_names[i], (int64_t)node->rejected[i]);
    registry_post_int(METRIC_CLOCK_ANSWERED, NULL, (int64_t)node->answered);
    post_if(discipline->gap_end != 0, METRIC_CLOCK_GAP_START, discipline->gap_start);
    post_if(discipline->gap_end != 0, METRIC_CLOCK_GAP_END, discipline->gap_end);
    post_if(node->is_reference || (status->reference && status->path[1]), METRIC_CLOCK_HOPS,
            (int64_t)host_status_path_length(status) - 1);
    registry_post_string(METRIC_CLOCK_REFERENCE, NULL, status->reference_name);
    registry_post_int(METRIC_CLOCK_REFERENCE_ID, NULL, (int64_t)status->reference);
    registry_post_string(METRIC_CLOCK_DETAIL, NULL, problem ? problem : node->detail.message);
    registry_post_string(METRIC_CLOCK_STATE, NULL,
                         problem ? "cannot listen" : node_state_name(node->state));
}
