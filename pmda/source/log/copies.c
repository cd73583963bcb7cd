#include "pmda/source/log/copies.h"

#include "pmda/source/log/names.h"

#include <unistd.h>

enum {
    CONVINCING_LENGTH = 1024 /* files that agree on fewer bytes may do so by chance */
};

bool copy_is_owned_like(const struct tail *tail, const struct found_file *file)
{
    const struct file_facts *facts = &file->facts;
    return facts->uid == tail->mark.uid && facts->gid == tail->mark.gid &&
           facts->mode == tail->mark.mode;
}

/* Content alone must not lead to a file that the configuration does not cover. */
static bool may_be_copy(const struct tail *tail, const struct found_file *file)
{
    if (file->taken || file->unsafe || file->kind == FOUND_COMPRESSED ||
        tail->mark.head_length == 0 ||
        max_i64(file->facts.born, file->facts.modified) < tail->mark.copies_since)
        return false;
    if (file->kind >= FOUND_RELATED)
        return copy_is_owned_like(tail, file);
    if (file->kind == FOUND_ROTATED)
        return true;
    /* A program that is run again may write the same lines into a new file. */
    return tail->truncated || tail->mark.offset >= CONVINCING_LENGTH;
}

bool copy_is_of(const struct tail *tail, const struct found_file *file, int opened)
{
    return tail_starts_like(tail, opened) &&
           (file->facts.size < tail->mark.offset || tail_fits(tail, opened));
}

/* If we read on while the copy was being made, only its name can confirm it. */
static bool is_confirmed(const struct tail *tail, const struct found_file *file)
{
    return file->facts.size >= tail->mark.offset ||
           (tail->truncated && (file->kind == FOUND_ROTATED ||
                                (tail->name && log_name_derives_from(file->name, tail->name))));
}

struct found_file *copy_find(struct listing *listing, const struct tail *tail, int *descriptor)
{
    struct found_file *best = NULL;
    for (size_t i = 0; i < listing->files.count; i++) {
        struct found_file *file = &listing->files.items[i];
        if (!may_be_copy(tail, file) || !is_confirmed(tail, file) ||
            (best && file->facts.size <= best->facts.size))
            continue;
        int opened = listing_open(listing, file);
        if (opened < 0)
            continue;
        if (!copy_is_of(tail, file, opened)) {
            close(opened);
            continue;
        }
        if (best)
            close(*descriptor);
        best = file;
        *descriptor = opened;
    }
    return best;
}

bool copy_may_lack_lines(const struct tail *tail, const struct found_file *copy)
{
    if (tail->size > tail->mark.offset && (!copy || tail->size > copy->facts.size))
        return true;
    /* A retired file has no writer left. */
    if (tail->mark.retired || tail->last_write <= tail->seen_at)
        return false;
    return !copy || tail->last_write > watcher_creation(tail->watcher, copy->directory, copy->name);
}
