/* The source of shell and marker events: it drains the rings that programs write to. */
#include "pmda/counters/registry.h"
#include "pmda/clock/clock.h"
#include "pmda/ring/system.h"
#include "pmda/source/ring/drain.h"
#include "pmda/source/ring/markers.h"

#include <errno.h>
#include <fcntl.h>

#define RETIRE_AFTER (60 * SECOND)

enum {
    BUSY_SLEEP_MS = 2,
    IDLE_SLEEP_MS = 50,
    BUSY_BYTES = 4096,
    RINGS_A_MILLISECOND = 8 /* each look costs time, so many rings are looked at less often */
};

struct ring_source {
    struct sink *sink;
    int64_t time_shift;
    struct finder finder;
    struct rulebook book;
    struct reaper *reaper;
    struct drainer *drainer;
    int64_t checkpoint; /* see follow_backlog(); 0 for none */
    int sleep_ms;
};

static void *read_settings(const struct config *config, struct error *error)
{
    return ring_settings_read(config, error);
}

static void free_settings(void *settings)
{
    ring_settings_free(settings);
}

static void *open_source(const struct source_context *context, const void *settings)
{
    struct ring_source *source = must_calloc(1, sizeof *source);
    source->sink = context->sink;
    source->time_shift = system_time_shift();
    source->reaper = reaper_new(context);
    source->drainer = drainer_new(source->sink, source->reaper, source->time_shift);
    source->sleep_ms = IDLE_SLEEP_MS;
    finder_open(&source->finder, context->ring_directory, source->sink);
    rulebook_open(&source->book, &source->finder, settings);
    registry_post_int(METRIC_RING_DAMAGED, NULL, 0);
    registry_post_int(METRIC_RING_LOST_VALUES, NULL, 0);
    return source;
}

static void reconfigure(void *opaque, const void *settings)
{
    struct ring_source *source = opaque;
    rulebook_configure(&source->book, settings);
}

static int control(void *opaque, const struct control *request, struct error *error)
{
    struct ring_source *source = opaque;
    return rulebook_add(&source->book, request, error);
}

static void drop_ring(struct ring_source *source, struct ring_file *ring, bool unlink)
{
    char instance[16];
    snprintf(instance, sizeof instance, "%u", ring->name.uid);
    registry_remove(INDOM_RING, instance);
    markers_forget(ring);
    finder_remove(&source->finder, ring, unlink);
}

static void close_source(void *opaque)
{
    struct ring_source *source = opaque;
    while (source->finder.rings)
        drop_ring(source, source->finder.rings, false);
    rulebook_close(&source->book);
    finder_close(&source->finder);
    drainer_free(source->drainer);
    reaper_free(source->reaper);
    free(source);
}

static size_t read_ring(struct ring_source *source, struct ring_file *ring)
{
    ring_file_check(ring, source->sink);
    ring->is_caught_up = true;
    if (!ring->allocated)
        return 0;
    size_t bytes = drainer_pass(source->drainer, ring);
    losses_report_ring(ring, source->sink, source->time_shift);
    ring->owed = ring->is_caught_up ? 0 : ring->owed - (int64_t)bytes;
    if (bytes)
        ring->last_active = clock_raw_now();
    return bytes;
}

/* Each ring gets the same share, so one user's flood holds up no other. */
static size_t read_rings(struct ring_source *source)
{
    size_t bytes = 0;
    for (struct ring_file *ring = source->finder.rings; ring; ring = ring->next)
        bytes += read_ring(source, ring);
    return bytes;
}

/* A ring that no process has mapped only takes up memory. The lock keeps newcomers out. */
static bool may_retire(struct ring_source *source, struct ring_file *ring)
{
    if (ring->name.is_of_this_boot && !ring->is_unlinked &&
        clock_raw_now() - ring->last_active < RETIRE_AFTER)
        return false;
    ring->last_active = clock_raw_now();
    if (!system_lock_byte(ring->fd, F_WRLCK, RING_LOCK_MAPPED))
        return false;
    if (read_ring(source, ring) == 0 && ring->is_caught_up)
        return true;
    system_lock_byte(ring->fd, F_UNLCK, RING_LOCK_MAPPED);
    return false;
}

static void drop_spent_rings(struct ring_source *source)
{
    for (struct ring_file *ring = source->finder.rings, *next; ring; ring = next) {
        next = ring->next;
        if (!ring->is_caught_up)
            continue;
        bool is_spent = may_retire(source, ring);
        bool is_damaged = ring->health == RING_TRUNCATED || ring->health == RING_RUINED;
        if (is_damaged) {
            pmNotifyErr(LOG_WARNING, "removing the damaged ring %s", ring->name.text);
            report_damage(source->sink, ring->name.uid);
        }
        if (is_spent || is_damaged)
            drop_ring(source, ring, true);
    }
}

static void survey_writers(struct ring_source *source, struct ring_file *ring)
{
    uint32_t writers = 0;
    for (uint32_t i = 0, count = ring_file_slot_count(ring); i < count; i++) {
        const struct ring_slot *slot = &ring->header->slots[i];
        if (ring_slot_is_held(slot)) {
            reaper_note_alive(source->reaper, ring->name.uid, SHARED_LOAD(slot->token));
            writers++;
        }
    }
    char instance[16];
    snprintf(instance, sizeof instance, "%u", ring->name.uid);
    registry_post_int(METRIC_RING_SIZE, instance, (int64_t)ring_file_size(ring->allocated));
    registry_post_int(METRIC_RING_USED, instance, (int64_t)ring->chunks_used * RING_CHUNK_SIZE);
    registry_post_int(METRIC_RING_WRITERS, instance, writers);
}

static bool has_markers(void *context, int32_t pid)
{
    const struct ring_source *source = context;
    for (const struct ring_file *ring = source->finder.rings; ring; ring = ring->next)
        if (markers_have_pid(ring, pid))
            return true;
    return pid > 0 && (kill(pid, 0) == 0 || errno == EPERM); /* it may be about to list some */
}

static void survey_processes(struct ring_source *source)
{
    for (struct ring_file *ring = source->finder.rings; ring; ring = ring->next) {
        if (ring->allocated)
            markers_tend(ring, source->finder.rings, &source->book, source->sink, source->reaper);
        if (ring->allocated && ring->name.is_of_this_boot)
            survey_writers(source, ring);
    }
    if (source->finder.has_searched)
        rulebook_prune(&source->book, has_markers, source);
}

/* False if there is more to do. */
static bool end_abandoned_spans(struct ring_source *source)
{
    if (!reaper_condemn(source->reaper) || !source->finder.has_searched)
        return true;
    read_rings(source);
    return reaper_reap(source->reaper, source->finder.rings);
}

/*
 * Under a flood no drain ever finishes, yet other users' clients must learn that they have all of
 * their events. Old records are read first, so a ring has given all that it held at a checkpoint
 * once it has given twice that much.
 */
static void follow_backlog(struct ring_source *source, int64_t began)
{
    for (const struct ring_file *ring = source->finder.rings; ring; ring = ring->next)
        if (source->checkpoint && ring->allocated && ring->owed > 0)
            return;
    sink_note_drained(source->sink, source->checkpoint);
    source->checkpoint = began;
    for (struct ring_file *ring = source->finder.rings; ring; ring = ring->next)
        ring->owed = ring->is_caught_up ? 0 : 2 * (int64_t)ring->chunks_used * RING_CHUNK_SIZE;
}

static int drain(void *opaque, bool flush)
{
    struct ring_source *source = opaque;
    int64_t began = clock_raw_now();
    (void)flush;
    finder_search(&source->finder);
    rulebook_publish(&source->book, &source->finder);
    size_t bytes = read_rings(source);
    survey_processes(source);
    bool is_done = source->finder.has_searched;
    int rings = 0;
    for (const struct ring_file *ring = source->finder.rings; ring; ring = ring->next, rings++)
        is_done &= ring->is_caught_up;
    if (!end_abandoned_spans(source))
        is_done = false;
    else if (source->finder.has_searched)
        follow_backlog(source, began);
    drop_spent_rings(source);

    int64_t wanted = bytes >= BUSY_BYTES ? max_i64(BUSY_SLEEP_MS, rings / RINGS_A_MILLISECOND)
                                         : 2 * (int64_t)source->sleep_ms;
    source->sleep_ms = (int)min_i64(wanted, IDLE_SLEEP_MS);
    return is_done ? source->sleep_ms : DRAIN_AGAIN;
}

static const struct source_type ring_source = {
    .name = "ring",
    .sections = (const char *const[]){"markers", "rings", NULL},
    .read_settings = read_settings,
    .free_settings = free_settings,
    .open = open_source,
    .reconfigure = reconfigure,
    .drain = drain,
    .close = close_source,
    .control = control,
};
SOURCE_REGISTER(ring_source);
