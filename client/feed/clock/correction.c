#include "client/feed/clock/correction.h"

#include <math.h>
#include <stdlib.h>

#define SLEW_PERIOD SECOND
#define SLEW_MAX (500 * MICROSECOND) /* in a period; a larger error starts a new epoch */
#define RATE_UNKNOWN (100 * PPM)
#define HOLDOVER_AFTER (5 * SECOND)

struct correction_piece {
    struct clock_line line; /* from the agent's time to the axis; holds from line.from on */
    uint16_t agent_epoch, epoch;
};

bool probe_burst_fit(const struct probe_burst *burst, struct clock_link *link,
                     struct clock_line *line, bool *stepped)
{
    bool added = false;

    for (const struct feed_probe *probe = burst->probes; probe < burst->probes + PROBES_KEPT;
         probe++)
        added |= clock_link_add(link, &(struct clock_exchange){probe->sent, probe->remote,
                                                               probe->remote, probe->received});
    *stepped = added && clock_link_update(link);
    if (!added || !link->is_fitted)
        return false;
    struct fit_estimate estimate = clock_link_estimate(link, link->last);
    /* Until the probes span some time, the middle of the range is far less likely than zero. */
    if (estimate.rate_high - estimate.rate_low > RATE_UNKNOWN)
        estimate.rate = fmin(fmax(0, estimate.rate_low), estimate.rate_high);
    *line = fit_estimate_line(&estimate, link->last);
    return true;
}

static struct correction_piece *last_piece(const struct correction *correction)
{
    return correction->pieces.count ? &correction->pieces.items[correction->pieces.count - 1]
                                    : NULL;
}

static void append(struct correction *correction, struct clock_line line, uint16_t agent_epoch)
{
    if (correction->pieces_max && correction->pieces.count >= correction->pieces_max)
        ARRAY_DROP_FIRST(correction->pieces, correction->pieces.count / 2);
    *ARRAY_PUSH(correction->pieces) =
        (struct correction_piece){line, agent_epoch, correction->epoch};
}

/* Leaves the piece that is in force at `time` last, or returns NULL if the epoch has none. */
static const struct correction_piece *drop_future(struct correction *correction, int64_t time,
                                                  uint16_t agent_epoch)
{
    const struct correction_piece *last;

    while ((last = last_piece(correction)) && last->agent_epoch == agent_epoch &&
           last->line.from >= time)
        correction->pieces.count--;
    return last && last->agent_epoch == agent_epoch ? last : NULL;
}

void correction_add(struct correction *correction, const struct probe_burst *burst)
{
    struct clock_line aim;
    bool stepped;

    if (correction->pieces.count && last_piece(correction)->agent_epoch != burst->agent_epoch)
        clock_link_free(&correction->link);
    if (!probe_burst_fit(burst, &correction->link, &aim, &stepped))
        return;
    correction->probed = aim.from;
    aim = clock_line_invert(aim);
    if (!correction->is_in_use)
        correction->pieces.count = 0;

    const struct correction_piece *current = drop_future(correction, aim.from, burst->agent_epoch);
    int64_t error = current ? aim.to - clock_line_at(&current->line, aim.from) : 0;
    if (!current || stepped || llabs(error) > SLEW_MAX) {
        correction->epoch += correction->is_in_use;
    } else if (error != 0) {
        struct clock_line slew = aim;
        slew.to -= error;
        slew.rate += (double)error / SLEW_PERIOD;
        slew.bound += llabs(error);
        append(correction, slew, burst->agent_epoch);
        aim = clock_line_move(aim, aim.from + SLEW_PERIOD);
    }
    append(correction, aim, burst->agent_epoch);
}

static bool holds_at(const struct correction *correction, size_t index, int64_t time,
                     uint16_t agent_epoch)
{
    const struct correction_piece *piece = &correction->pieces.items[index];
    bool is_first = index == 0 || piece[-1].agent_epoch != agent_epoch;
    bool is_last = index + 1 == correction->pieces.count || piece[1].agent_epoch != agent_epoch;

    return piece->agent_epoch == agent_epoch && (is_first || piece->line.from <= time) &&
           (is_last || time < piece[1].line.from);
}

/* Times come close to each other, so the search spreads out from the last hit. */
static const struct correction_piece *find_piece(struct correction *correction, int64_t time,
                                                 uint16_t agent_epoch)
{
    size_t count = correction->pieces.count, start = min_size(correction->last_used, count - 1);

    for (size_t distance = 0; distance <= start || start + distance < count; distance++) {
        const size_t candidates[] = {start + distance, start - distance};
        for (size_t i = 0; i < COUNT_OF(candidates); i++)
            if (candidates[i] < count && holds_at(correction, candidates[i], time, agent_epoch))
                return &correction->pieces.items[correction->last_used = candidates[i]];
    }
    return NULL;
}

bool correction_apply(struct correction *correction, int64_t *time, struct clock_tag *tag)
{
    if (correction->pieces.count == 0 || !clock_time_is_valid(*time))
        return false;
    const struct correction_piece *piece = find_piece(correction, *time, tag->epoch);
    enum clock_quality quality = CLOCK_LOCKED;

    if (!piece && tag->quality != CLOCK_UNSYNCHRONISED)
        return false;
    if (!piece || tag->quality == CLOCK_UNCERTAIN)
        quality = CLOCK_UNCERTAIN; /* the host's clock was stepped between it and the probes */
    else if (llabs(*time - piece->line.from) > HOLDOVER_AFTER)
        quality = CLOCK_HOLDOVER;
    if (!piece)
        piece = last_piece(correction);

    int64_t agents_share = wrapping_sub(*time, clock_tag_raw_time(tag, *time));
    *time = clock_line_correct(&piece->line, *time, tag);
    tag->offset = wrapping_add(tag->offset, agents_share);
    tag->epoch = piece->epoch;
    tag->quality = quality;
    correction->is_in_use = true;
    return true;
}

void correction_clear(struct correction *correction)
{
    clock_link_free(&correction->link);
    free(correction->pieces.items);
    *correction = (struct correction){.pieces_max = correction->pieces_max};
}
