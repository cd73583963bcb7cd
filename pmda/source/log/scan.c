/*
 * Each step is stored as it is taken, and any may be the last before a crash.
 *
 *   0. The files are listed, and listed again if they moved meanwhile. After an absence, signs of a
 *      file that came and went are a loss.
 *   1. A tail is paired with the file that has its inode, under whatever name.
 *   2. A file that is truncated gets a new tail.
 *   3. A tail whose file is truncated or gone moves to a copy. That is a loss, unless it is known
 *      that nothing is missing.
 *   4. Files that are left over get new tails, unless they are old. A mere copy gets an idle one.
 *   5. Rotated files that are quiet are let go.
 */
#include "pmda/source/log/scan.h"

#include "pmda/clock/clock.h"
#include "pmda/source/log/copies.h"
#include "pmda/source/log/gaps.h"
#include "pmda/source/log/names.h"

#include <errno.h>
#include <unistd.h>

/* How long a rotated file that may have a writer is remembered after it is closed. */
#define QUIET_KEPT (7 * 86400 * SECOND)

/* For so long, each change of a new copy is looked at without delay. */
#define COPY_WATCH (10 * SECOND)

/* Scans come every second, unless the agent is down, stopped or stuck. */
#define ABSENCE (3 * SECOND)

enum {
    FILES_MAX = 2000,
    SEARCHES_MAX = 4 /* for a missing file, in a directory that keeps changing */
};

struct follower_scan {
    struct follower *follower;
    struct listing listing;
    int64_t started; /* wall time */
    bool is_first;   /* with these globs */
    bool was_away;
    struct hash_table by_stem;         /* the tails, while new files are considered */
    ARRAY_OF(struct tail *) originals; /* those that the file in question may be named after */
    bool has_gap;                      /* a loss is reported that covers all of the absence */
};

static uint64_t hash_globs(const struct file_settings *settings)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < settings->glob_count; i++)
        hash += text_hash(text_of(settings->globs[i]));
    return hash | 1;
}

/* Marks every name that the tail's file has, and returns the best. */
static struct found_file *take_names(struct follower_scan *scan, const struct tail *tail)
{
    struct found_file *best = NULL;
    for (struct found_file *file = NULL;
         (file = listing_find(&scan->listing, tail->mark.inode, file));) {
        if (!tail_is_of(tail, &file->facts))
            continue;
        file->taken |= !tail_is_idle(tail);
        if (!best || file->kind < best->kind || (file->kind == best->kind && best->unsafe))
            best = file;
    }
    return best;
}

static void set_string(char **string, const char *value)
{
    if (*string && strcmp(*string, value) == 0)
        return;
    free(*string);
    *string = must_strdup(value);
}

/* `file` is NULL if the tail's file has no name here. */
static void note_name(struct follower *follower, struct tail *tail, const struct found_file *file)
{
    tail->listed = file != NULL;
    if (file)
        set_string(&tail->name, file->name);
    if (file && follower->settings->has_many_files && (!tail->path || file->kind == FOUND_MATCH))
        set_string(&tail->path, file->path);
    if (file && file->kind == FOUND_MATCH) {
        tail->rotated_at = 0;
    } else if (tail->rotated_at == 0) {
        tail->rotated_at = clock_raw_now();
        follower->output.counters.rotations += !tail->mark.retired;
        tail->mark.retired = true;
        follower_store(follower, tail);
    }
}

/* -1 if it cannot be opened. It has been read as far as `offset`. */
static int open_to_read(struct follower_scan *scan, const struct found_file *file, uint64_t offset)
{
    errno = 0;
    int opened = listing_open(&scan->listing, file);
    if (opened >= 0 || file->unsafe)
        return opened;
    /* If the file has moved on, its copies must not be taken for logs of their own. */
    if (errno == 0 || errno == ENOENT)
        scan->follower->needs_scan |= listing_changed_since(&scan->listing, scan->started);
    else if (file->facts.size != offset)
        follower_note_unreadable(scan->follower, &file->facts);
    return -1;
}

static void reopen(struct follower_scan *scan, struct tail *tail, const struct found_file *file)
{
    int opened = open_to_read(scan, file, tail->mark.offset);
    if (opened < 0)
        return;
    tail_attach(tail, opened, &file->facts);
    tail_check(tail);
    if (tail->truncated)
        tail->size = tail->mark.offset; /* all that is known of what it held */
}

/* Whether an idle tail is still needed. If its file has changed, that is read after all. */
static bool check_idle(struct follower_scan *scan, struct tail *tail)
{
    const struct follower *follower = scan->follower;
    struct found_file *file = take_names(scan, tail);
    if (!file) /* a listing can miss a moving file */
        return scan->listing.directories.count == 0 ||
               listing_changed_since(&scan->listing, scan->started);
    bool is_copy = tail->mark.kind == MARK_COPY_1;
    if (file->facts.size != tail->mark.offset || file->facts.modified > tail->mark.last_read) {
        file->rewritten |= is_copy;
        file->skipped |= !is_copy;
        if (!is_copy)
            reopen(scan, tail, file);
        return !is_copy;
    }
    file->skipped = true;
    return file->kind == FOUND_MATCH ||
           file_facts_age(&file->facts) >= follower->mark.checked_until ||
           (!is_copy && scan->started - tail->mark.last_read < QUIET_KEPT &&
            follower->tails.count < FILES_MAX / 2);
}

static const struct found_file *find_name(struct follower_scan *scan, struct tail *tail)
{
    const struct found_file *file = take_names(scan, tail);
    if ((file && file->facts.born == tail->mark.born) || !tail_update_identity(tail))
        return file;
    follower_store(scan->follower, tail);
    return take_names(scan, tail);
}

static void pair_tails(struct follower_scan *scan)
{
    struct follower *follower = scan->follower;
    for (size_t i = 0; i < follower->tails.count; i++) {
        struct tail *tail = follower->tails.items[i];
        tail->has_moved = false;
        if (tail_is_idle(tail) && !check_idle(scan, tail)) {
            follower_drop(follower, i--, false);
            continue;
        }
        if (tail_is_idle(tail))
            continue;
        const struct found_file *file = find_name(scan, tail);
        tail->listed = file != NULL;
        /* A file that the new globs do not cover is no longer asked for. */
        if (scan->is_first && (!file || file->kind >= FOUND_RELATED))
            follower_drop(follower, i--, tail->rotated_at != 0 && tail->size > tail->mark.offset);
        else if (tail->file >= 0 && !tail->truncated)
            note_name(follower, tail, file);
    }
}

/* Takes over `opened`. NULL if there is no room for the tail. */
static struct tail *start_tail(struct follower_scan *scan, int opened,
                               const struct file_facts *facts, bool is_copy)
{
    struct follower *follower = scan->follower;
    const struct log_settings *settings = &follower->settings->shared;
    struct tail *tail = tail_new(follower->watcher, settings->key, opened, facts,
                                 scan->is_first && !settings->from_beginning);
    /* A copy may be waiting already. */
    if (!scan->is_first)
        tail->mark.copies_since = min_i64(tail->mark.copies_since, follower->mark.checked_until);
    if (is_copy) {
        tail_skip(tail);
        tail_close(tail, MARK_COPY_1);
        tail->mark.retired = true;
    }
    if (!follower_store(follower, tail)) {
        listing_fail(&scan->listing, "too many files", follower->settings->globs[0]);
        tail_free(tail);
        return NULL;
    }
    *ARRAY_PUSH(follower->tails) = tail;
    const struct found_file *file = take_names(scan, tail);
    if (!is_copy)
        note_name(follower, tail, file);
    return tail;
}

/* The first bytes of a file, valid until the next call. */
static struct text start_of(int file)
{
    static char space[64];
    ssize_t length = pread(file, space, sizeof space, 0);
    return (struct text){space, length > 0 ? (size_t)length : 0};
}

/* Returns whether the tail's file still has a log's own name, and not a rotation's. */
static bool mark_rewritten(struct follower_scan *scan, const struct tail *tail)
{
    bool is_in_use = false;
    for (struct found_file *file = NULL;
         (file = listing_find(&scan->listing, tail->mark.inode, file));) {
        if (file->facts.device != tail->device)
            continue;
        file->rewritten = true;
        is_in_use |= file->kind == FOUND_MATCH && !listing_is_rotation(&scan->listing, file);
    }
    return is_in_use;
}

/* By now the file may have any name or none. But what overwrites a retired file is a new copy. */
static void restart_truncated(struct follower_scan *scan)
{
    struct follower *follower = scan->follower;
    for (size_t i = 0; i < follower->tails.count; i++) {
        struct tail *tail = follower->tails.items[i], *next = NULL;
        struct file_facts facts;
        if (!tail->truncated || tail->file < 0)
            continue;
        bool is_log = mark_rewritten(scan, tail) || !log_looks_shredded(start_of(tail->file));
        if (is_log && !tail->mark.retired && file_facts_read(tail->file, "", &facts) &&
            !follower_tail_of(follower, &facts))
            next = start_tail(scan, tail->file, &facts, false);
        else
            close(tail->file);
        if (!next)
            tail->last_write = MOMENT_UNKNOWN; /* a writer may go on, and nobody reads on */
        if (next && !next->path && tail->path)
            set_string(&next->path, tail->path);
        tail->file = -1;
    }
}

static void move_to_copy(struct follower_scan *scan, struct tail *tail,
                         const struct found_file *copy, int opened)
{
    struct follower *follower = scan->follower;
    /* What is written between the copy and the truncation or deletion is in neither file. */
    bool lost = tail->truncated
                    ? copy_may_lack_lines(tail, copy)
                    : copy->kind != FOUND_MATCH || listing_is_rotation(&scan->listing, copy);
    follower->output.counters.rotations += tail->truncated;
    tail->mark.retired |= tail->truncated;
    tail->has_moved = tail->is_in_copy = tail->truncated;
    tail_attach(tail, opened, &copy->facts);
    tail->mark.head_length = (uint32_t)min_size(tail->mark.head_length, copy->facts.size);
    if (tail->mark.offset > copy->facts.size)
        tail_skip(tail);

    struct bookmark bookmark = tail_bookmark(tail);
    if (lost && !scan->has_gap)
        follower_lose(follower, tail->mark.last_read, &bookmark);
    else
        log_store_bookmark(follower->output.sink, &bookmark);
    note_name(follower, tail, take_names(scan, tail));
}

static void find_copies(struct follower_scan *scan)
{
    struct follower *follower = scan->follower;
    for (size_t i = 0; i < follower->tails.count; i++) {
        struct tail *tail = follower->tails.items[i];
        if (!tail_lacks_file(tail) || tail->listed)
            continue;
        int opened = -1;
        const struct found_file *copy = copy_find(&scan->listing, tail, &opened);
        if (copy) {
            move_to_copy(scan, tail, copy, opened);
        } else if (tail->truncated || scan->listing.directories.count > 0) {
            /* With no directory at all, a file system may be yet to be mounted. */
            bool lost = !tail->truncated || copy_may_lack_lines(tail, NULL);
            follower->output.counters.rotations += !tail->mark.retired;
            follower_drop(follower, i--, lost && !scan->has_gap);
        }
    }
}

/* A tail that has moved to a copy has lost its name, and is kept under the empty one. */
static void index_tail(struct follower_scan *scan, struct tail *tail)
{
    if (tail && tail->name && tail->file >= 0)
        hash_table_insert(&scan->by_stem, &tail->link,
                          text_hash(tail->has_moved ? TEXT("") : log_name_stem(tail->name)));
}

static void find_originals(struct follower_scan *scan, const char *name)
{
    scan->originals.count = 0;
    for (size_t length = 0; name[length]; length += 1 + strcspn(name + length + 1, ".-_")) {
        uint64_t stem = text_hash((struct text){name, length});
        for (struct tail *tail = NULL; (tail = hash_table_find(&scan->by_stem, stem, tail));)
            *ARRAY_PUSH(scan->originals) = tail;
    }
}

/* Whether the file holds only lines that another tail has read, will read or will report lost. */
static bool is_mere_copy(struct follower_scan *scan, const struct found_file *file, int opened)
{
    struct follower *follower = scan->follower;
    for (size_t i = 0; i < scan->originals.count && !follower->needs_scan; i++) {
        struct tail *tail = scan->originals.items[i];
        if (!copy_may_be_made_from(tail, file))
            continue;
        tail_check(tail);
        bool is_copy = tail_is_copied_in(tail, opened, file->facts.size);
        /* The comparison is void if the original was truncated since the scan began. */
        tail_check(tail);
        follower->needs_scan |= tail->truncated;
        if (is_copy && !tail->truncated) {
            tail->size = tail->size > file->facts.size ? tail->size : file->facts.size;
            tail->tried = -1;
            return follower_store(follower, tail);
        }
    }
    return false;
}

/* A tail whose file was empty cannot notice a truncation. A copy that is newer than its file, and
 * older than that file's last change, gives it away. */
static bool shows_unseen_truncation(const struct follower_scan *scan, const struct found_file *file)
{
    for (size_t i = 0; i < scan->originals.count; i++) {
        const struct tail *tail = scan->originals.items[i];
        struct file_facts original;
        if (tail->mark.offset == 0 && tail->rotated_at == 0 &&
            log_name_derives_from(file->name, tail->name) &&
            file_facts_read(tail->file, "", &original) && original.born < file->facts.born &&
            original.modified >= file->facts.modified)
            return true;
    }
    return false;
}

static const char *why_unreadable(const struct follower_scan *scan, const struct found_file *file,
                                  int opened)
{
    struct text start = start_of(opened);
    if (log_compression(start))
        return "compressed";
    bool is_old =
        !scan->is_first && file_facts_age(&file->facts) < scan->follower->mark.checked_until;
    if ((is_old || file->rewritten) && log_looks_shredded(start) &&
        listing_is_rotation(&scan->listing, file))
        return "not text";
    return scan->follower->tails.count >= FILES_MAX ? "too many files" : NULL;
}

static void consider(struct follower_scan *scan, const struct found_file *file)
{
    struct follower *follower = scan->follower;
    bool is_new = !scan->is_first &&
                  (file->rewritten || file_facts_age(&file->facts) >= follower->mark.checked_until);
    if (file->kind != FOUND_MATCH && !(file->kind == FOUND_ROTATED && is_new))
        return;

    int opened = open_to_read(scan, file, 0);
    if (opened < 0)
        return;
    find_originals(scan, file->name);
    bool is_copy = !scan->is_first && is_mere_copy(scan, file, opened);
    const char *obstacle = is_copy ? NULL : why_unreadable(scan, file, opened);
    if (obstacle)
        listing_fail(&scan->listing, obstacle, file->path);
    if (obstacle || follower->needs_scan) {
        close(opened);
        return;
    }
    if (is_new && !is_copy && !follower->has_lost && shows_unseen_truncation(scan, file))
        follower_lose(follower, file->facts.modified, NULL);
    index_tail(scan, start_tail(scan, opened, &file->facts, is_copy));
}

static void start_new_files(struct follower_scan *scan)
{
    for (size_t i = 0; i < scan->follower->tails.count; i++)
        index_tail(scan, scan->follower->tails.items[i]);
    /* Short names come first, so an original has its tail before a copy must be known for one. */
    for (size_t i = 0; i < scan->listing.files.count && !scan->follower->needs_scan; i++)
        if (!scan->listing.files.items[i].taken && !scan->listing.files.items[i].skipped)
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

static void advance_checked_until(struct follower_scan *scan)
{
    struct follower *follower = scan->follower;
    /* With no new name there is nothing to pass, and an idle agent leaves the disk at rest. */
    if (!scan->is_first && (!listing_changed_since(&scan->listing, follower->mark.checked_until) ||
                            listing_changed_since(&scan->listing, scan->started)))
        return;
    follower->mark.globs_hash = hash_globs(follower->settings);
    follower->mark.checked_until = scan->started;
    struct bookmark bookmark = log_bookmark(follower->settings->shared.key, KEY_OF(follower->mark));
    log_store_bookmark(follower->output.sink, &bookmark);
}

static void report_state(struct follower_scan *scan)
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
    bool has_all_events = watcher_read_events(follower->watcher);
    for (size_t i = 0; i < follower->tails.count; i++) {
        struct tail *tail = follower->tails.items[i];
        if (!has_all_events || !tail_is_up_to_date(tail))
            tail_check(tail);
        count += tail_lacks_file(tail);
    }
    return count;
}

/* Opens the file of a tail that has none. False if the listing cannot tell what became of it. */
static bool is_explained(struct follower_scan *scan, struct tail *tail)
{
    bool was_truncated = tail->truncated;
    for (struct found_file *name = NULL;
         tail->file < 0 && (name = listing_find(&scan->listing, tail->mark.inode, name));)
        if (tail_is_of(tail, &name->facts))
            reopen(scan, tail, name);
    if (tail->truncated != was_truncated)
        return false;
    /* A listing can miss a moving file. */
    return !tail_lacks_file(tail) || !listing_changed_since(&scan->listing, scan->started) ||
           tail->searches++ >= SEARCHES_MAX;
}

/* A listing explains only the truncations that were known before it. False if it must be redone. */
static bool list_files(struct follower_scan *scan)
{
    const struct follower *follower = scan->follower;
    size_t seeking = check_tails(follower);
    scan->listing.with_others = seeking > 0 || scan->was_away;
    for (size_t i = 0; i < follower->settings->glob_count; i++)
        listing_add(&scan->listing, follower->settings->globs[i]);
    listing_finish(&scan->listing);
    bool is_usable = check_tails(follower) == seeking;
    for (size_t i = 0; i < follower->tails.count; i++)
        if (tail_lacks_file(follower->tails.items[i]))
            is_usable &= is_explained(scan, follower->tails.items[i]);
    return is_usable;
}

static void report_gaps(struct follower_scan *scan)
{
    struct follower *follower = scan->follower;
    const char *suspect = gaps_find(follower, &scan->listing);
    if (!suspect)
        return;
    log_output_note(&follower->output, suspect, "rotated unseen; lines may be lost");
    int64_t since = follower->mark.checked_until;
    for (size_t i = 0; i < follower->tails.count; i++)
        if (tail_lacks_file(follower->tails.items[i]))
            since = min_i64(since, follower->tails.items[i]->mark.last_read);
    follower_lose(follower, since, NULL);
    scan->has_gap = true;
}

static void act_on_listing(struct follower_scan *scan)
{
    struct follower *follower = scan->follower;
    if (scan->was_away && !scan->is_first && !follower->has_lost)
        report_gaps(scan);
    if (scan->is_first && !follower->settings->shared.from_beginning)
        follower->unreadable_since = scan->started;
    follower_note_hidden(follower, scan->listing.files.count == 0 && scan->listing.failure.cause);
    pair_tails(scan);
    restart_truncated(scan);
    find_copies(scan);
    start_new_files(scan);
    if (follower->needs_scan)
        return;
    ARRAY_SORT(follower->tails, oldest_first);
    advance_checked_until(scan);
    report_state(scan);
    follower->has_lost = follower->has_new_copy = false;
    for (size_t i = 0; i < follower->tails.count; i++) {
        struct tail *tail = follower->tails.items[i];
        follower->has_new_copy |= tail->mark.kind == MARK_COPY_1 && tail->mark.offset == 0 &&
                                  clock_raw_now() - tail->changed_at < COPY_WATCH;
        follower_plan_end(follower, tail);
        tail_watch(tail);
    }
}

/* Whether a file can have taken a log's name and lost it again since the last scan. */
static bool was_away(const struct follower *follower)
{
    for (size_t i = 0; i < follower->tails.count; i++) {
        const struct tail *tail = follower->tails.items[i];
        if (tail->name && tail->rotated_at == 0 &&
            watcher_saw_made_twice(follower->watcher, tail->name, follower->scan_moment))
            return true;
    }
    return follower->scanned_at == 0 || clock_raw_now() - follower->scanned_at > ABSENCE;
}

void follower_scan(struct follower *follower)
{
    uint64_t moment = follower->watcher->now;
    int64_t began = clock_raw_now();
    struct follower_scan scan = {
        .follower = follower,
        .listing = {.watcher = follower->watcher},
        .started = log_wall_now(),
        .is_first = follower->mark.globs_hash != hash_globs(follower->settings),
        .was_away = was_away(follower),
    };
    follower->needs_scan = false;
    if (!list_files(&scan))
        follower->needs_scan = true;
    if (!follower->needs_scan)
        act_on_listing(&scan);
    if (!follower->needs_scan) {
        follower->scanned_at = began;
        follower->scan_moment = moment;
    }
    listing_clear(&scan.listing);
    hash_table_free(&scan.by_stem);
    free(scan.originals.items);
}
