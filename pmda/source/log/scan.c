/*
 * Works out from a listing what has happened to a log's files, whether a moment ago or while the
 * agent was down. Each step is stored as it is taken, and any may be the last before a crash.
 *
 *   0. After an absence, signs of a file that came and went meanwhile are a loss.
 *   1. A tail is paired with the file that has its inode, under whatever name.
 *   2. A file that is truncated gets a new tail.
 *   3. A tail whose file is truncated or gone moves to a copy. That is a loss, unless it is known
 *      that nothing is missing.
 *   4. Files that are left over get new tails, unless they are old or are copies in the making.
 */
#include "pmda/source/log/follower.h"

#include "pmda/clock/clock.h"
#include "pmda/source/log/copies.h"
#include "pmda/source/log/gaps.h"
#include "pmda/source/log/names.h"

#include <stdlib.h>
#include <unistd.h>

/* How long a rotated file must be quiet to be finished: with no writer, and if we cannot tell. */
#define QUIET_UNUSED (5 * SECOND)
#define QUIET_UNKNOWN (600 * SECOND)

/* How long after it was written a copy may wait for the truncation of its original. */
#define COPY_WAIT (10 * SECOND)

/* Scans come every second, unless the agent is down, stopped or stuck. */
#define ABSENCE (3 * SECOND)

enum {
    FILES_MAX = 2000
};

struct scan {
    struct follower *follower;
    struct listing listing;
    int64_t started; /* wall time */
    bool is_first;   /* with these globs */
    bool unsettled;  /* a file is still to be decided on, so the horizon must not pass it */
    bool was_away;
    bool has_gap; /* a loss is reported that covers all of the absence */
};

static uint64_t hash_globs(const struct file_settings *settings)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < settings->glob_count; i++)
        hash += text_hash(text_of(settings->globs[i]));
    return hash | 1;
}

/* Marks every name that the tail's file has, and returns the best. */
static struct found_file *take_names(struct scan *scan, const struct tail *tail)
{
    struct found_file *best = NULL;
    for (struct found_file *file = NULL;
         (file = listing_find(&scan->listing, tail->mark.inode, file));) {
        if (!tail_is_of(tail, &file->facts))
            continue;
        file->taken = true;
        if (!best || file->kind < best->kind || (file->kind == best->kind && best->unsafe))
            best = file;
    }
    return best;
}

/* `file` is NULL if the tail's file has no name here. */
static void note_name(struct follower *follower, struct tail *tail, const struct found_file *file)
{
    tail->listed = file != NULL;
    if (file) {
        free(tail->name);
        tail->name = must_strdup(file->name);
    }
    if (file && file->kind == FOUND_MATCH) {
        tail->rotated_at = 0;
    } else if (tail->rotated_at == 0) {
        tail->rotated_at = clock_raw_now();
        follower->output.counters.rotations += !tail->mark.retired;
        tail->mark.retired = true;
        struct bookmark bookmark = tail_bookmark(tail);
        log_store_bookmark(follower->output.sink, &bookmark);
    }
}

static void reopen(struct scan *scan, struct tail *tail, const struct found_file *file)
{
    int opened = listing_open(&scan->listing, file);
    if (opened < 0)
        return;
    tail_attach(tail, opened, &file->facts);
    tail_check(tail);
    if (tail->truncated)
        tail->size = tail->mark.offset; /* all that is known of what it held */
}

static void pair_tails(struct scan *scan)
{
    struct follower *follower = scan->follower;
    for (size_t i = 0; i < follower->tails.count; i++) {
        struct tail *tail = follower->tails.items[i];
        for (struct found_file *name = NULL;
             tail->file < 0 && (name = listing_find(&scan->listing, tail->mark.inode, name));)
            if (tail_is_of(tail, &name->facts))
                reopen(scan, tail, name);

        const struct found_file *file = take_names(scan, tail);
        tail->listed = file != NULL;
        if (scan->is_first && (!file || file->kind >= FOUND_RELATED))
            follower_drop(follower, i--, false); /* it is no longer asked for */
        else if (tail->file >= 0 && !tail->truncated)
            note_name(follower, tail, file);
    }
}

/* Takes over `opened`. */
static void start_tail(struct scan *scan, int opened, const struct file_facts *facts)
{
    struct follower *follower = scan->follower;
    const struct log_settings *settings = &follower->settings->shared;
    struct tail *tail = tail_new(follower->watcher, settings->key, opened, facts,
                                 scan->is_first && !settings->from_beginning);
    /* A copy may be waiting already. */
    if (!scan->is_first)
        tail->mark.copies_since = min_i64(tail->mark.copies_since, follower->mark.horizon);
    struct bookmark bookmark = tail_bookmark(tail);
    if (!log_store_bookmark(follower->output.sink, &bookmark)) {
        listing_fail(&scan->listing, "too many files", follower->settings->globs[0]);
        tail_free(tail);
        return;
    }
    *ARRAY_PUSH(follower->tails) = tail;
    note_name(follower, tail, take_names(scan, tail));
}

static void mark_rewritten(struct scan *scan, const struct tail *tail)
{
    for (struct found_file *file = NULL;
         (file = listing_find(&scan->listing, tail->mark.inode, file));)
        file->rewritten |= file->facts.device == tail->device;
}

/* By now the file may have any name or none. But what overwrites a retired file is a new copy. */
static void restart_truncated(struct scan *scan)
{
    struct follower *follower = scan->follower;
    for (size_t i = 0; i < follower->tails.count; i++) {
        struct tail *tail = follower->tails.items[i];
        struct file_facts facts;
        if (!tail->truncated || tail->file < 0)
            continue;
        if (!tail->mark.retired && file_facts_read(tail->file, "", &facts) &&
            !follower_tail_of(follower, &facts))
            start_tail(scan, tail->file, &facts);
        else
            close(tail->file);
        tail->file = -1;
        mark_rewritten(scan, tail);
    }
}

static void move_to_copy(struct scan *scan, struct tail *tail, const struct found_file *copy,
                         int opened)
{
    struct follower *follower = scan->follower;
    /* What is written between the copy and the truncation is in neither file. */
    bool lost = tail->truncated ? copy_may_lack_lines(tail, copy)
                                : !tail->mark.retired && copy->kind != FOUND_MATCH;
    follower->output.counters.rotations += tail->truncated;
    tail->mark.retired |= tail->truncated;
    tail_attach(tail, opened, &copy->facts);
    if (tail->mark.offset > copy->facts.size || tail->mark.head_length > copy->facts.size)
        tail_skip(tail);

    struct bookmark bookmark = tail_bookmark(tail);
    if (lost && !scan->has_gap)
        follower_lose(follower, tail->mark.last_read, &bookmark);
    else
        log_store_bookmark(follower->output.sink, &bookmark);
    note_name(follower, tail, take_names(scan, tail));
}

static void settle_orphans(struct scan *scan)
{
    struct follower *follower = scan->follower;
    for (size_t i = 0; i < follower->tails.count; i++) {
        struct tail *tail = follower->tails.items[i];
        if (tail->file >= 0 || tail->listed)
            continue;
        int opened = -1;
        const struct found_file *copy = copy_find(&scan->listing, tail, &opened);
        if (copy) {
            move_to_copy(scan, tail, copy, opened);
        } else if (!tail->searched && listing_changed_since(&scan->listing, scan->started)) {
            tail->searched = follower->needs_scan = true; /* a listing can miss a moving file */
        } else if (tail->truncated || scan->listing.directories.count > 0) {
            /* With no directory at all, a file system may be yet to be mounted. */
            bool lost = !tail->truncated || copy_may_lack_lines(tail, NULL);
            follower->output.counters.rotations += !tail->mark.retired;
            follower_drop(follower, i--, lost && !scan->has_gap);
        }
    }
}

/* Whether the file is to be left alone for now, as the first half of a copy and truncation. */
static bool is_pending_copy(struct scan *scan, const struct found_file *file, int opened)
{
    const struct follower *follower = scan->follower;
    bool is_fresh = scan->started - max_i64(file->facts.born, file->facts.modified) < COPY_WAIT;
    if (file->kind == FOUND_MATCH && !is_fresh)
        return false;
    for (size_t i = 0; i < follower->tails.count; i++) {
        struct tail *tail = follower->tails.items[i];
        if (tail->file < 0 || tail->rotated_at != 0 ||
            !log_name_derives_from(file->name, tail->name))
            continue;
        bool is_copy = tail_is_copied_in(tail, opened, file->facts.size);
        /* The comparison is void if the original was truncated since the scan began. */
        tail_check(tail);
        scan->follower->needs_scan |= tail->truncated;
        if (is_copy || tail->truncated) {
            scan->unsettled |= is_fresh;
            return true;
        }
    }
    return false;
}

/* A tail that has read nothing cannot notice a truncation. A copy that is newer than its file, and
 * older than that file's last change, gives it away. */
static bool shows_unseen_truncation(const struct follower *follower, const struct found_file *file)
{
    for (size_t i = 0; i < follower->tails.count; i++) {
        const struct tail *tail = follower->tails.items[i];
        struct file_facts original;
        if (tail->mark.head_length == 0 && tail->file >= 0 && tail->rotated_at == 0 &&
            log_name_derives_from(file->name, tail->name) &&
            file_facts_read(tail->file, "", &original) && original.born < file->facts.born &&
            original.modified >= file->facts.modified)
            return true;
    }
    return false;
}

static const char *why_unreadable(const struct follower *follower, int opened)
{
    char start[8];
    ssize_t length = pread(opened, start, sizeof start, 0);
    if (length > 0 && log_compression((struct text){start, (size_t)length}))
        return "compressed";
    return follower->tails.count >= FILES_MAX ? "too many files" : NULL;
}

static void consider(struct scan *scan, const struct found_file *file)
{
    struct follower *follower = scan->follower;
    bool is_new = !scan->is_first &&
                  (file->rewritten || file_facts_age(&file->facts) >= follower->mark.horizon);
    if (file->kind != FOUND_MATCH && !(file->kind == FOUND_ROTATED && is_new))
        return;

    int opened = listing_open(&scan->listing, file);
    if (opened < 0)
        return;
    const char *obstacle = why_unreadable(follower, opened);
    if (obstacle)
        listing_fail(&scan->listing, obstacle, file->path);
    if (obstacle || (!scan->is_first && is_pending_copy(scan, file, opened))) {
        close(opened);
        return;
    }
    if (is_new && !follower->has_lost && shows_unseen_truncation(follower, file))
        follower_lose(follower, file->facts.modified, NULL);
    start_tail(scan, opened, &file->facts);
}

static void adopt_files(struct scan *scan)
{
    /* Short names come first, so an original has its tail before a copy must be known for one. */
    for (size_t i = 0; i < scan->listing.files.count && !scan->follower->needs_scan; i++)
        if (!scan->listing.files.items[i].taken)
            consider(scan, &scan->listing.files.items[i]);
}

static int oldest_first(const void *a, const void *b)
{
    const struct tail *one = *(struct tail *const *)a, *other = *(struct tail *const *)b;
    if (!one->rotated_at != !other->rotated_at)
        return one->rotated_at ? -1 : 1;
    if (one->modified != other->modified)
        return one->modified > other->modified ? 1 : -1;
    /* app.log.2 is older than app.log.1 */
    return strverscmp(other->name ? other->name : "", one->name ? one->name : "");
}

static void advance_horizon(struct scan *scan)
{
    struct follower *follower = scan->follower;
    /* With no new name there is nothing to pass, and an idle agent leaves the disk at rest. */
    if (!scan->is_first &&
        (scan->unsettled || !listing_changed_since(&scan->listing, follower->mark.horizon) ||
         listing_changed_since(&scan->listing, scan->started)))
        return;
    follower->mark.globs_hash = hash_globs(follower->settings);
    follower->mark.horizon = scan->started;
    struct bookmark bookmark = {.key = follower->settings->shared.key,
                                .length = sizeof follower->mark};
    memcpy(bookmark.value, &follower->mark, sizeof follower->mark);
    log_store_bookmark(follower->output.sink, &bookmark);
}

static bool is_finished(const struct follower *follower, const struct tail *tail)
{
    if (tail->rotated_at == 0)
        return false;
    /* Until the horizon has passed the file, a scan would take it for a new one. */
    if (tail->listed &&
        (tail->mark.born ? tail->mark.born : tail->modified) >= follower->mark.horizon)
        return false;
    int64_t quiet = clock_raw_now() - max_i64(tail->rotated_at, tail->changed_at);
    if (quiet < QUIET_UNUSED)
        return false;
    enum tail_writers writers = tail_writers(tail);
    return writers == WRITERS_NONE || (writers == WRITERS_UNKNOWN && quiet >= QUIET_UNKNOWN);
}

static void report_state(struct scan *scan)
{
    struct follower *follower = scan->follower;
    const struct listing *listing = &scan->listing;
    bool is_following = false;
    for (size_t i = 0; i < follower->tails.count; i++) {
        const struct tail *tail = follower->tails.items[i];
        is_following |= tail->file >= 0 && tail->rotated_at == 0;
        if (tail->error != 0)
            listing_fail(&scan->listing, log_state_of_error(tail->error),
                         tail->name ? tail->name : "");
    }
    if (listing->failure.cause)
        log_output_set_state(&follower->output, listing->failure.cause, listing->failure.path);
    else if (is_following)
        log_output_set_state(&follower->output, STATE_FOLLOWING, NULL);
    else if (listing->absence.cause)
        log_output_set_state(&follower->output, listing->absence.cause, listing->absence.path);
    else
        log_output_set_state(&follower->output, "missing", follower->settings->globs[0]);
}

/* Returns how many tails must look for their file or a copy. */
static size_t check_tails(const struct follower *follower)
{
    size_t count = 0;
    for (size_t i = 0; i < follower->tails.count; i++) {
        tail_check(follower->tails.items[i]);
        count += follower->tails.items[i]->file < 0 || follower->tails.items[i]->truncated;
    }
    return count;
}

/* A listing explains only the truncations before it. False if one came while it was made. */
static bool list_files(struct scan *scan)
{
    const struct follower *follower = scan->follower;
    size_t seeking = check_tails(follower);
    scan->listing.with_others = seeking > 0 || scan->was_away;
    for (size_t i = 0; i < follower->settings->glob_count; i++)
        listing_add(&scan->listing, follower->settings->globs[i]);
    listing_finish(&scan->listing);
    return check_tails(follower) == seeking;
}

static void report_gaps(struct scan *scan)
{
    struct follower *follower = scan->follower;
    const char *suspect = gaps_find(follower, &scan->listing);
    if (!suspect)
        return;
    log_output_note(&follower->output, suspect, "rotated unseen; lines may be lost");
    int64_t since = follower->mark.horizon;
    for (size_t i = 0; i < follower->tails.count; i++)
        if (follower->tails.items[i]->file < 0 || follower->tails.items[i]->truncated)
            since = min_i64(since, follower->tails.items[i]->mark.last_read);
    follower_lose(follower, since, NULL);
    scan->has_gap = true;
}

static void act_on_listing(struct scan *scan)
{
    struct follower *follower = scan->follower;
    if (scan->was_away && !scan->is_first && !follower->has_lost)
        report_gaps(scan);
    pair_tails(scan);
    restart_truncated(scan);
    settle_orphans(scan);
    adopt_files(scan);
    if (follower->needs_scan)
        return;
    ARRAY_SORT(follower->tails, oldest_first);
    advance_horizon(scan);
    report_state(scan);
    follower->scanned_at = clock_raw_now();
    follower->has_lost = false;
    for (size_t i = 0; i < follower->tails.count; i++) {
        struct tail *tail = follower->tails.items[i];
        tail->finished = tail->file >= 0 && is_finished(follower, tail);
        tail_watch(tail);
    }
}

void follower_scan(struct follower *follower)
{
    struct scan scan = {
        .follower = follower,
        .listing = {.watcher = follower->watcher},
        .started = log_wall_now(),
        .is_first = follower->mark.globs_hash != hash_globs(follower->settings),
        .was_away = follower->scanned_at == 0 || clock_raw_now() - follower->scanned_at > ABSENCE,
    };
    follower->needs_scan = !list_files(&scan);
    if (!follower->needs_scan)
        act_on_listing(&scan);
    listing_clear(&scan.listing);
}
