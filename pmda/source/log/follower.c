#include "pmda/source/log/follower.h"

#include <stdlib.h>

struct tail *follower_tail_of(const struct follower *follower, const struct file_facts *facts)
{
    for (size_t i = 0; i < follower->tails.count; i++)
        if (tail_is_of(follower->tails.items[i], facts))
            return follower->tails.items[i];
    return NULL;
}

void follower_lose(struct follower *follower, int64_t since, const struct bookmark *bookmark)
{
    log_output_lose(&follower->output, since, COUNT_UNKNOWN, bookmark);
    follower->has_lost = true;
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

struct follower *follower_open(struct sink *sink, struct watcher *watcher,
                               const struct file_settings *settings,
                               const struct bookmark *bookmarks, size_t bookmark_count)
{
    struct follower *follower = must_calloc(1, sizeof *follower);
    follower->settings = settings;
    follower->watcher = watcher;
    follower->needs_scan = true;
    log_output_open(&follower->output, sink, &settings->shared);

    for (const struct bookmark *at = bookmarks; at < bookmarks + bookmark_count; at++) {
        struct tail *tail = tail_restore(watcher, at, settings->shared.key);
        if (tail)
            *ARRAY_PUSH(follower->tails) = tail;
        else if (at->key == settings->shared.key && at->length == sizeof follower->mark)
            memcpy(&follower->mark, at->value, sizeof follower->mark);
    }
    if (follower->mark.kind != MARK_SECTION_1)
        follower->mark = (struct section_mark){.kind = MARK_SECTION_1};
    return follower;
}

void follower_reconfigure(struct follower *follower, const struct file_settings *settings)
{
    follower->settings = settings;
    follower->needs_scan = true;
    log_output_reconfigure(&follower->output, &settings->shared);
    for (size_t i = 0; i < follower->tails.count; i++)
        follower->tails.items[i]->tried = follower->tails.items[i]->watch = -1;
}

void follower_close(struct follower *follower)
{
    for (size_t i = 0; i < follower->tails.count; i++)
        tail_free(follower->tails.items[i]);
    free(follower->tails.items);
    log_output_close(&follower->output);
    free(follower);
}

bool follower_owns(const struct follower *follower, uint64_t bookmark_key)
{
    for (size_t i = 0; i < follower->tails.count; i++)
        if (follower->tails.items[i]->key == bookmark_key)
            return true;
    return false;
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
    log_output_post(&follower->output);
}

bool follower_read(struct follower *follower, bool flush, struct buffer *window)
{
    struct tail_timeout timeout = {follower->settings->join_wait, follower->settings->line_wait,
                                   SEQUEL_ANY};
    bool more = false;
    /* Until a scan has settled things, lines could come out of order. */
    if (follower->needs_scan)
        return true;
    for (size_t i = 0; i < follower->tails.count; i++) {
        struct tail *tail = follower->tails.items[i];
        if (tail->file < 0)
            continue;
        timeout.at_least = flush || tail->finished ? SEQUEL_NONE : SEQUEL_ANY;
        bool has_more = tail_read(tail, &follower->output, &timeout, window);
        follower->needs_scan |= tail->truncated;
        more |= has_more;
        /* What was rotated away comes before what took its place. */
        if (has_more && tail->rotated_at != 0)
            break;
        if (tail->finished && !tail->truncated)
            follower_drop(follower, i--, tail->error != 0);
    }
    count_files(follower);
    return more || follower->needs_scan;
}
