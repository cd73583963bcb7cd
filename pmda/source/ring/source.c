/* The source of shell and marker events: it drains the rings that programs write to. */
#include "pmda/counters/registry.h"
#include "pmda/clock/clock.h"
#include "pmda/ring/system.h"
#include "pmda/source/process/shell_spans.h"
#include "pmda/source/ring/drain.h"
#include "pmda/source/ring/markers.h"

#include <errno.h>
#include <fcntl.h>

#define RETIRE_AFTER (60 * SECOND)
#define QUIET_LOOK_PERIOD SECOND /* for damage to a ring that nobody writes to */

enum {
    BUSY_SLEEP_MS = 2,
    IDLE_SLEEP_MS = 50,
    BUSY_BYTES = 4096,
    RINGS_A_MILLISECOND = 128, /* each look costs time, so many rings are looked at less often */
    RINGS_ALWAYS_PROBED = 16,
    QUIET_USERS_MAX = 8, /* with more, they are looked at no more often than by an idle agent */
    PROBE_SPACING =
        200000, /* ns between probes of any more, each of which may be two system calls */
    MARKERS_AT_ONCE = 20000, /* of a user's, whose modes are worked out */
};

struct ring_source {
    struct sink *sink;
    int64_t time_shift;
    struct ring_files files;
    struct rule_store rules;
    struct reaper *reaper;
    struct drainer *drainer;
    int64_t checkpoint; /* see follow_backlog(); 0 for none */
    int64_t next_full_pass;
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
    ring_files_open(&source->files, context->ring_directory, source->sink);
    rule_store_open(&source->rules, &source->files, settings);
    registry_post_int(METRIC_RING_DAMAGED, NULL, 0);
    registry_post_int(METRIC_RING_LOST_VALUES, NULL, 0);
    return source;
}

static void reconfigure(void *opaque, const void *settings)
{
    struct ring_source *source = opaque;
    rule_store_configure(&source->rules, settings);
}

static int control(void *opaque, const struct control *request, struct error *error)
{
    struct ring_source *source = opaque;
    return rule_store_add(&source->rules, request, error);
}

static void drop_ring(struct ring_source *source, struct ring_user *user, struct ring_file *ring,
                      bool unlink)
{
    markers_forget(user, ring);
    ring_files_remove(&source->files, user, ring, unlink);
    char instance[16];
    snprintf(instance, sizeof instance, "%u", user->uid);
    if (user->ring_count == 0) {
        registry_remove(INDOM_RING, instance);
        user->posted_size = -1;
    }
}

static void close_source(void *opaque)
{
    struct ring_source *source = opaque;
    for (struct ring_user *user = source->files.users; user; user = user->next)
        FOR_EACH_RING (ring, user)
            drop_ring(source, user, ring, false);
    rule_store_close(&source->rules);
    ring_files_close(&source->files);
    drainer_free(source->drainer);
    reaper_free(source->reaper);
    free(source);
}

static bool is_damaged(const struct ring_file *ring)
{
    return ring->health == RING_TRUNCATED || ring->health == RING_RUINED;
}

/* Tells the ring's writers to move to another. */
static void retire(struct ring_file *ring, enum ring_state state)
{
    if (!ring->header || SHARED_LOAD(ring->header->state) == state)
        return;
    SHARED_STORE(ring->header->state, state);
    markers_unbind(ring);
}

static bool needs_look(const struct ring_source *source, const struct ring_file *ring, int64_t now)
{
    return now >= ring->next_look || ring->is_abandoned || ring->health != RING_SOUND ||
           (!source->files.is_scanning && ring->last_scan != source->files.scans) ||
           ring_file_digest(ring) != ring->quiet_digest;
}

/* Finds out whether the file is still there, and whether any process has it mapped. */
static void probe(struct ring_source *source, struct ring_file *ring, int64_t now)
{
    int64_t crowd = max_i64((int64_t)source->files.rings.count - RINGS_ALWAYS_PROBED, 0);
    /* A young process is the likeliest to exit. */
    ring->next_probe = now + min_i64(crowd * PROBE_SPACING, now - ring->found);
    if (ring->is_active)
        ring->last_active = now;
    ring->is_active = false;
    if ((ring->name.role == RING_PRIVATE && ring->header) || !ring->name.is_of_this_boot ||
        ring->is_unlinked || now - ring->last_active > RETIRE_AFTER)
        ring->is_abandoned = system_lock(ring->fd, F_WRLCK);
    if (needs_look(source, ring, now)) {
        ring_file_check(ring, source->sink, true);
        ring->next_look = now + QUIET_LOOK_PERIOD;
        ring->quiet_digest = 0;
        if (!source->files.is_scanning)
            ring->last_scan = source->files.scans;
    }
    if (ring->is_unlinked && source->files.directory && !is_damaged(ring))
        retire(ring, RING_REMOVED);
}

static size_t read_user(struct ring_source *source, struct ring_user *user)
{
    int64_t now = clock_raw_now();
    FOR_EACH_RING (ring, user) {
        ring_file_check(ring, source->sink, false);
        if (now >= ring->next_probe && !ring->is_abandoned)
            probe(source, ring, now);
    }
    return drainer_pass(source->drainer, user, !source->files.is_scanning);
}

/* Each user gets a bounded share, so one user's flood holds up no other. */
static size_t read_rings(struct ring_source *source)
{
    int64_t next = clock_raw_now() + IDLE_SLEEP_MS * MILLISECOND;
    size_t bytes = 0;
    for (struct ring_user *user = source->files.users; user; user = user->next) {
        size_t read = read_user(source, user);
        user->is_busy = read > 0 || user->backlog;
        bytes += read;
    }
    source->next_full_pass = ring_files_sort_users(&source->files) > QUIET_USERS_MAX ? next : 0;
    return bytes;
}

/* Lets a user's private rings grow by as much as the agent has read. */
static void settle_accounts(struct ring_source *source, const struct ring_user *user,
                            struct ring_file *ring)
{
    if (ring->name.role == RING_PRIVATE || !ring->header || ring->health == RING_RUINED)
        return;
    losses_report_ring(ring, source->sink, source->time_shift);
    if (ring->name.is_version_1 || !ring_files_have_room(&source->files, user))
        return;
    if (SHARED_LOAD(ring->header->new_rings))
        SHARED_STORE(ring->header->new_rings, 0);
    if (SHARED_LOAD(ring->header->new_chunks) > user->backlog)
        SHARED_STORE(ring->header->new_chunks, user->backlog);
}

/* Returns how many writers it has. */
static uint32_t note_writers(struct ring_source *source, const struct ring_file *ring, int64_t now)
{
    uint32_t writers = 0;
    for (uint32_t i = 0, count = ring_file_slots_used(ring); i < count; i++) {
        if (ring_file_has_writer(ring, i)) {
            reaper_note_alive(source->reaper, ring->name.uid, SHARED_LOAD(ring->slots[i].token),
                              now);
            writers++;
        }
    }
    return writers;
}

static bool drop_if_spent(struct ring_source *source, struct ring_user *user,
                          struct ring_file *ring)
{
    if (is_damaged(ring) && (!ring->allocated || !user->backlog)) {
        pmNotifyErr(LOG_WARNING, "removing the damaged ring %s", ring->name.text);
        report_uncounted_loss(source->sink, user->uid, LOSS_RING_DAMAGED);
        retire(ring, RING_DAMAGED);
    } else if (!ring->is_abandoned || ring->chunks_used || ring->has_faulted) {
        return false;
    }
    drop_ring(source, user, ring, true);
    return true;
}

/* All that follows the reading of a user's records. */
static void update_user(struct ring_source *source, struct ring_user *user)
{
    int64_t now = clock_raw_now(), allowance = MARKERS_AT_ONCE, size = 0, used = 0, writers = 0;
    user->has_more_rules = false;
    FOR_EACH_RING (ring, user) {
        settle_accounts(source, user, ring);
        uint32_t token = markers_update(user, ring, &source->rules, source->sink, &allowance);
        if (token)
            reaper_note_alive(source->reaper, user->uid, token, now);
        if (drop_if_spent(source, user, ring))
            continue;
        writers += note_writers(source, ring, now);
        size += (int64_t)ring->mapped_size;
        used += (int64_t)ring->chunks_used * RING_CHUNK_SIZE;
    }
    if (user->ring_count == 0 ||
        (size == user->posted_size && used == user->posted_used && writers == user->posted_writers))
        return;
    user->posted_size = size;
    user->posted_used = used;
    user->posted_writers = writers;
    char instance[16];
    snprintf(instance, sizeof instance, "%u", user->uid);
    registry_post_int(METRIC_RING_SIZE, instance, size);
    registry_post_int(METRIC_RING_USED, instance, used);
    registry_post_int(METRIC_RING_WRITERS, instance, writers);
    registry_set_owner(INDOM_RING, instance, &(struct counter_owner){.uid = user->uid});
}

static bool is_alive(int32_t pid)
{
    /* One that is not listed may be about to be. */
    return markers_have_pid(pid) || (pid > 0 && (kill(pid, 0) == 0 || errno == EPERM));
}

/* False if there is more to do. */
static bool end_abandoned_spans(struct ring_source *source)
{
    if (!reaper_mark(source->reaper))
        return true;
    ring_files_scan(&source->files);
    read_rings(source);
    return !source->files.is_scanning && reaper_end_marked(source->reaper, source->files.users);
}

/* Under a flood no drain ever finishes, yet other users' clients must learn that they have all of
 * their events. So it is noted when all chunks from before a checkpoint have been read. */
static void follow_backlog(struct ring_source *source)
{
    for (const struct ring_user *user = source->files.users; user; user = user->next)
        if (user->is_behind)
            return;
    sink_note_drained(source->sink, source->checkpoint);
    shell_spans_read_until(source->checkpoint);
    source->checkpoint = source->files.known_until;
    for (const struct ring_user *user = source->files.users; user; user = user->next)
        FOR_EACH_RING (ring, user)
            ring->checkpoint = ring->header ? SHARED_LOAD(ring->header->sequence) : 0;
}

static int plan_sleep(struct ring_source *source, size_t bytes)
{
    int64_t wanted =
        bytes >= BUSY_BYTES
            ? max_i64(BUSY_SLEEP_MS, (int64_t)source->files.rings.count / RINGS_A_MILLISECOND)
            : 2 * (int64_t)source->sleep_ms;
    return source->sleep_ms = (int)min_i64(wanted, IDLE_SLEEP_MS);
}

/* Between two full passes, so that the cost of a busy user does not grow with the quiet ones. */
static int drain_busy_users(struct ring_source *source, int64_t now)
{
    size_t bytes = 0;
    bool is_done = !source->files.is_scanning;
    for (struct ring_user *user = source->files.users; user && user->is_busy; user = user->next) {
        bytes += read_user(source, user);
        FOR_EACH_RING (ring, user)
            settle_accounts(source, user, ring);
        is_done &= !user->backlog;
    }
    int sleep_ms =
        (int)min_i64(plan_sleep(source, bytes), (source->next_full_pass - now) / MILLISECOND + 1);
    return is_done ? DRAIN_PARTLY + sleep_ms : DRAIN_AGAIN;
}

static int drain(void *opaque, bool flush)
{
    struct ring_source *source = opaque;
    struct ring_files *files = &source->files;
    int64_t began = clock_raw_now();
    ring_files_scan(files);
    rule_store_publish(&source->rules, files);
    if (!files->known_until)
        return DRAIN_AGAIN; /* an unfinished commit may be for a ring that is yet to be found */
    if (began < source->next_full_pass && !flush)
        return drain_busy_users(source, began);
    bool is_done = !files->is_scanning;
    reaper_resume_scripts(source->reaper);
    size_t bytes = read_rings(source);
    for (struct ring_user *user = files->users; user; user = user->next) {
        update_user(source, user);
        is_done &= !user->backlog && !user->has_more_rules;
    }
    rule_store_prune(&source->rules, is_alive);
    bool has_ended_all = end_abandoned_spans(source);
    if (is_done)
        shell_spans_read_until(began);
    if (!has_ended_all)
        is_done = false;
    else if (!is_done)
        follow_backlog(source);

    int sleep_ms = plan_sleep(source, bytes);
    return is_done ? sleep_ms : DRAIN_AGAIN;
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
