#include "pmda/source/log/follower.h"

#include "pmda/clock/clock.h"
#include "pmda/source/log/names.h"
#include "pmda/source/log/writers.h"

/* How long a rotated file without a writer must be quiet to be let go. */
#define QUIET_UNUSED (5 * SECOND)

/* How long a file may stay unreadable before its lines count as lost. */
#define UNREADABLE_WAIT (10 * SECOND)

struct tail *follower_tail_of(const struct follower *follower, const struct file_facts *facts)
{
    for (size_t i = 0; i < follower->tails.count; i++)
        if (tail_is_of(follower->tails.items[i], facts))
            return follower->tails.items[i];
    return NULL;
}

bool follower_store(const struct follower *follower, const struct tail *tail)
{
    struct bookmark bookmark = tail_bookmark(tail);
    return log_store_bookmark(follower->output.sink, &bookmark);
}

void follower_lose(struct follower *follower, int64_t since, const struct bookmark *bookmark)
{
    log_output_lose(&follower->output, since, COUNT_UNKNOWN, bookmark);
    follower->has_lost = true;
}

void follower_note_unreadable(struct follower *follower, const struct file_facts *facts)
{
    if (facts->changed < follower->unreadable_since)
        return;
    for (size_t i = 0; i < follower->unreadable.count; i++)
        if (follower->unreadable.items[i].inode == facts->inode &&
            follower->unreadable.items[i].born == facts->born)
            return;
    if (follower->unreadable.count == 0)
        follower->unreadable_at = clock_raw_now();
    *ARRAY_PUSH(follower->unreadable) = *facts;
}

static void report_unreadable(struct follower *follower, bool flush)
{
    /* Those that have been opened since are no loss. */
    while (follower->unreadable.count > 0) {
        const struct tail *tail = follower_tail_of(follower, &ARRAY_LAST(follower->unreadable));
        if (!tail || tail_lacks_file(tail))
            break;
        follower->unreadable.count--;
    }
    if (follower->unreadable.count == 0 ||
        (!flush && clock_raw_now() - follower->unreadable_at < UNREADABLE_WAIT))
        return;
    int64_t since = INT64_MAX;
    for (size_t i = 0; i < follower->unreadable.count; i++)
        since = min_i64(since, file_facts_age(&follower->unreadable.items[i]));
    log_output_lose(&follower->output, max_i64(since, follower->unreadable_since), COUNT_UNKNOWN,
                    NULL);
    follower->unreadable_since = log_wall_now();
    follower->unreadable.count = 0;
}

void follower_note_hidden(struct follower *follower, bool is_hidden)
{
    follower->hidden_since = is_hidden ? follower->hidden_since ?: log_wall_now() : 0;
    follower->has_reported_hidden &= is_hidden;
}

static void report_hidden(struct follower *follower, bool flush)
{
    if (follower->hidden_since == 0 || follower->has_reported_hidden ||
        (!flush && log_wall_now() - follower->hidden_since < UNREADABLE_WAIT))
        return;
    log_output_lose(&follower->output, follower->hidden_since, COUNT_UNKNOWN, NULL);
    follower->has_reported_hidden = true;
}

void follower_drop(struct follower *follower, size_t index, bool lost)
{
    struct tail *tail = follower->tails.items[index];
    const struct bookmark deletion = {.key = tail->key};
    if (lost)
        follower_lose(follower, tail->mark.last_read, &deletion);
    else
        log_store_bookmark(follower->output.sink, &deletion);
    tail_free(tail);
    array_drop(follower->tails.items + index, follower->tails.count-- - index, 1, sizeof tail);
}

void follower_open(void *opaque, struct watcher *watcher, const struct bookmark *bookmarks,
                   size_t bookmark_count)
{
    struct follower *follower = opaque;
    uint64_t section = follower->output.settings->key;
    follower->watcher = watcher;
    for (const struct bookmark *at = bookmarks; at < bookmarks + bookmark_count; at++) {
        struct tail *tail = tail_restore(watcher, at, section);
        if (tail)
            *ARRAY_PUSH(follower->tails) = tail;
        else if (at->key == section && at->length == sizeof follower->mark)
            memcpy(&follower->mark, at->value, sizeof follower->mark);
    }
    if (follower->mark.kind != MARK_SECTION_1)
        follower->mark = (struct follower_mark){.kind = MARK_SECTION_1};
    follower->unreadable_since = follower->mark.checked_until;
    follower_reconfigure(follower);
}

void follower_reconfigure(void *opaque)
{
    struct follower *follower = opaque;
    follower->settings = (const struct file_settings *)follower->output.settings;
    for (size_t i = 0; i < follower->tails.count; i++)
        follower->tails.items[i]->tried = follower->tails.items[i]->watch = -1;
}

void follower_close(void *opaque)
{
    struct follower *follower = opaque;
    for (size_t i = 0; i < follower->tails.count; i++)
        tail_free(follower->tails.items[i]);
    free(follower->tails.items);
    free(follower->unreadable.items);
}

bool follower_owns(const void *opaque, uint64_t bookmark_key)
{
    const struct follower *follower = opaque;
    for (size_t i = 0; i < follower->tails.count; i++)
        if (follower->tails.items[i]->key == bookmark_key)
            return true;
    return false;
}

void follower_plan_end(const struct follower *follower, struct tail *tail)
{
    if (tail->rotated_at == 0)
        tail->plan = TAIL_GOES_ON;
    if (tail->file < 0 || tail->rotated_at == 0 || tail->plan != TAIL_GOES_ON)
        return;
    /* A scan would take the file for a new one, or a copy that is yet to be made of it. */
    if (tail->listed && ((tail->mark.born ?: tail->modified) >= follower->mark.checked_until ||
                         tail->name[log_name_without_tmp(tail->name)]))
        return;
    int64_t quiet = clock_raw_now() - max_i64(tail->rotated_at, tail->changed_at);
    if (quiet < min_i64(QUIET_UNUSED, follower->settings->rotate_wait))
        return;
    enum file_writers writers = writers_of(tail->file);
    if (writers == WRITERS_NONE ||
        (writers == WRITERS_UNKNOWN && quiet >= follower->settings->rotate_wait))
        tail->plan = writers == WRITERS_UNKNOWN && tail->listed ? TAIL_TO_CLOSE : TAIL_TO_DROP;
}

static void count_files(struct follower *follower)
{
    struct log_counters *counters = &follower->output.counters;
    counters->files = counters->backlog = 0;
    for (size_t i = 0; i < follower->tails.count; i++) {
        const struct tail *tail = follower->tails.items[i];
        counters->files += tail->file >= 0;
        counters->backlog += tail->size > tail->mark.offset ? tail->size - tail->mark.offset : 0;
    }
}

bool follower_read(struct follower *follower, bool flush)
{
    struct tail_timeout timeout = {follower->settings->join_wait, follower->settings->line_wait,
                                   SEQUEL_ANY};
    bool more = false, older_is_unread = false;
    for (size_t i = 0; i < follower->tails.count; i++) {
        struct tail *tail = follower->tails.items[i];
        if (tail->file < 0 || (tail->plan == TAIL_GOES_ON && tail_is_up_to_date(tail)))
            continue;
        timeout.at_least = flush || tail->plan != TAIL_GOES_ON ? SEQUEL_NONE : SEQUEL_ANY;
        bool has_more = tail_read(tail, &follower->output, &timeout, !older_is_unread);
        follower->needs_scan |= tail->truncated;
        more |= has_more;
        /* What was rotated away comes before what took its place. */
        older_is_unread |= has_more && tail->rotated_at != 0;
        if (has_more || tail->truncated || tail->plan == TAIL_GOES_ON)
            continue;
        if (tail->plan == TAIL_TO_DROP || tail->error != 0) {
            follower_drop(follower, i--, tail->error != 0);
        } else {
            tail_close(tail, MARK_QUIET_1);
            follower_store(follower, tail);
        }
    }
    report_unreadable(follower, flush);
    report_hidden(follower, flush);
    count_files(follower);
    return (more && !follower->output.is_waiting) || follower->needs_scan;
}
