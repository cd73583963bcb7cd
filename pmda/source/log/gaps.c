#include "pmda/source/log/gaps.h"

#include "pmda/source/log/copies.h"
#include "pmda/source/log/names.h"

#include <unistd.h>

/* How long a rotation may take from moving a file away to making the next. */
#define ROTATION_TIME (2 * SECOND)

struct gap_search {
    const struct follower *follower;
    struct listing *listing;
    struct found_file *first, *end;
    int64_t last_birth; /* of the new files that match; 0 if there is none */
};

static bool is_new(const struct gap_search *search, const struct found_file *file)
{
    return file_facts_age(&file->facts) >= search->follower->mark.checked_until &&
           !follower_tail_of(search->follower, &file->facts);
}

static bool is_mere_copy(const struct gap_search *search, const struct found_file *file)
{
    bool is_copy = false;
    for (size_t i = 0; i < search->follower->tails.count && !is_copy; i++) {
        const struct tail *tail = search->follower->tails.items[i];
        int opened = !file->unsafe && copy_is_owned_like(tail, file)
                         ? listing_open(search->listing, file)
                         : -1;
        if (opened < 0)
            continue;
        is_copy = copy_is_of(tail, file, opened);
        close(opened);
    }
    return is_copy;
}

/* Whether it has lines that are new, and that no scan will read. */
static bool is_unread(const struct gap_search *search, const struct found_file *file)
{
    return file->kind >= FOUND_RELATED && file->facts.size > 0 && is_new(search, file) &&
           !is_mere_copy(search, file);
}

/* An unread file that was made between the rotation of `gone` and the making of the present log. */
static const struct found_file *find_between(const struct gap_search *search,
                                             const struct tail *tail, const struct found_file *gone)
{
    /* Names that we do not know may have been shifted along, which moves the time of change. */
    int64_t from = gone->kind == FOUND_ROTATED ? gone->facts.changed : 0;
    for (const struct found_file *file = search->first; file < search->end; file++) {
        int64_t born = file_facts_age(&file->facts);
        bool is_packed = from == 0 && file->name[log_name_uncompressed(file->name)];
        if (born >= from && (born < search->last_birth || !search->last_birth || is_packed) &&
            copy_is_owned_like(tail, file) && is_unread(search, file))
            return file;
    }
    return NULL;
}

/* Whether the log's name was free for so long after `gone` left that another may have had it. */
static bool has_late_successor(const struct gap_search *search, const struct found_file *gone)
{
    int64_t next = INT64_MAX;
    for (const struct found_file *file = search->first; file < search->end; file++)
        if (file->kind <= FOUND_ROTATED && file->facts.born > gone->facts.born &&
            file->facts.born < next && is_new(search, file))
            next = file->facts.born;
    return next != INT64_MAX && next - gone->facts.changed > ROTATION_TIME;
}

static bool has_matching_name(const struct gap_search *search, const struct tail *tail)
{
    for (const struct found_file *file = search->first; file < search->end; file++)
        if (file->kind == FOUND_MATCH && tail_is_of(tail, &file->facts))
            return true;
    return false;
}

static const struct found_file *suspect_from(const struct gap_search *search,
                                             const struct found_file *file)
{
    if (file->kind == FOUND_MATCH)
        return NULL;
    const struct tail *tail = follower_tail_of(search->follower, &file->facts);
    if (tail && !tail->mark.retired && !has_matching_name(search, tail))
        return has_late_successor(search, file) ? file : find_between(search, tail, file);
    if (file->kind == FOUND_ROTATED)
        return is_new(search, file) && has_late_successor(search, file) &&
                       !is_mere_copy(search, file)
                   ? file
                   : NULL;
    if (file->kind == FOUND_COMPRESSED)
        return is_new(search, file) ? file : NULL;
    return file->kind == FOUND_RELATED && is_unread(search, file) ? file : NULL;
}

/* A file that has left the directories may have been followed by others. */
static bool has_left(const struct gap_search *search, const struct tail *tail)
{
    return tail->file >= 0 && !tail->truncated && !tail->mark.retired &&
           !listing_find(search->listing, tail->mark.inode, NULL);
}

const char *gaps_find(const struct follower *follower, struct listing *listing)
{
    struct gap_search search = {follower, listing, listing->files.items, listing->files.items, 0};
    for (size_t i = 0; i < follower->tails.count; i++)
        if (has_left(&search, follower->tails.items[i]))
            return follower->tails.items[i]->name ?: follower->settings->globs[0];
    if (listing->files.count == 0)
        return NULL;
    search.end += listing->files.count;
    for (const struct found_file *file = search.first; file < search.end; file++)
        if (file->kind == FOUND_MATCH && is_new(&search, file))
            search.last_birth = max_i64(search.last_birth, file_facts_age(&file->facts));
    for (const struct found_file *file = search.first; file < search.end; file++) {
        const struct found_file *suspect = suspect_from(&search, file);
        if (suspect)
            return suspect->path;
    }
    return NULL;
}
