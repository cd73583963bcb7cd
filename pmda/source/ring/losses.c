#include "pmda/source/ring/losses.h"

#include "pmda/counters/registry.h"

static void add_loss(struct sink *sink, enum ring_account account, struct event_head head,
                     enum stamp stamp)
{
    static int64_t lost_values;
    if (account == RING_GAUGE) {
        lost_values = wrapping_add(lost_values, head.count);
        registry_post_int(METRIC_RING_LOST_VALUES, NULL, lost_values);
        return;
    }
    struct event loss = {.head = head};
    loss.head.type = EVENT_LOSS;
    loss.head.source = account == RING_SHELL ? SOURCE_SHELL : SOURCE_MARKER;
    loss.head.duration = max_i64(head.duration, 0);
    sink_add(sink, &loss, stamp);
}

static void report_counter(struct ring_file *ring, struct sink *sink, struct ring_loss *loss,
                           enum ring_loss_cause cause, enum ring_account account, int64_t shift)
{
    uint64_t count = SHARED_LOAD(loss->count), reported = SHARED_LOAD(loss->reported);
    if (count == reported)
        return;
    int64_t first = SHARED_LOAD(loss->first), last = SHARED_LOAD(loss->last);
    struct event_head head = {.time = wrapping_add(first, shift),
                              .duration = wrapping_sub(last, first),
                              .count = (int64_t)(count - reported),
                              .uid = ring->name.uid,
                              .cause = cause == RING_WAS_FULL ? LOSS_RING_FULL : LOSS_NO_RING};
    /* For a run of losses that goes on meanwhile. */
    SHARED_SWAP_IF(loss->first, first, last);
    sink_begin_batch(sink);
    add_loss(sink, account, head, ring_file_stamp(ring));
    ring_file_commit(ring, sink, UINT32_MAX, &loss->reported, count);
}

void losses_report_ring(struct ring_file *ring, struct sink *sink, int64_t time_shift)
{
    struct ring_header *header = ring->header;
    int64_t shift = ring->name.is_of_this_boot ? time_shift : SHARED_LOAD(header->wall_offset);
    if (SHARED_LOAD(header->has_vanished)) {
        report_uncounted_loss(sink, ring->name.uid, LOSS_RING_DAMAGED);
        SHARED_STORE(header->has_vanished, 0);
    }
    for (int stripe = 0; stripe < RING_LOSS_STRIPES; stripe++)
        for (int cause = 0; cause < RING_LOSS_CAUSES; cause++)
            for (int account = 0; account < RING_ACCOUNTS; account++)
                report_counter(ring, sink, &ring->losses[stripe][cause][account], cause, account,
                               shift);
}

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * SECOND + time.tv_nsec);
}

void losses_report_tally(struct tally_file *tally, const struct stat *status, struct sink *sink)
{
    struct tally_mark *mark = &tally->mark;
    int64_t made = nanoseconds(status->st_atim), changed = nanoseconds(status->st_ctim);
    if (!(status->st_mode & S_IXUSR))
        return;
    if (mark->inode != status->st_ino || mark->made != made)
        *mark = (struct tally_mark){status->st_ino, made, 0, made};
    int64_t count = wrapping_sub(status->st_mtime, mark->count) & (RING_TALLY_MODULUS - 1);
    if (count == 0)
        return;

    struct event_head head = {.time = mark->time,
                              .duration = wrapping_sub(changed, mark->time),
                              .count = count,
                              .uid = tally->name.uid,
                              .cause = LOSS_NO_RING};
    mark->count = status->st_mtime;
    mark->time = changed;
    struct bookmark bookmark = {ring_name_bookmark_key(&tally->name), sizeof *mark, {0}};
    memcpy(bookmark.value, mark, sizeof *mark);
    sink_begin_batch(sink);
    add_loss(sink, tally->account, head, STAMP_WALL);
    sink_commit(sink, &bookmark);
}
