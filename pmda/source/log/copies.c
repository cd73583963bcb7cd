#include "pmda/source/log/copies.h"

#include "pmda/source/log/names.h"

#include <linux/magic.h>
#include <sys/vfs.h>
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
    return file->kind < FOUND_RELATED || copy_is_owned_like(tail, file);
}

/* overlayfs gives a file a new time of birth when it is first written, and keeps its number. */
static bool is_copied_up(const struct tail *tail, const struct found_file *file)
{
    struct statfs system;
    return file->facts.inode == tail->mark.inode && fstatfs(file->directory, &system) == 0 &&
           system.f_type == OVERLAYFS_SUPER_MAGIC;
}

bool copy_is_of(const struct tail *tail, const struct found_file *file, int opened)
{
    return tail_starts_like(tail, opened) &&
           (file->facts.size < tail->mark.offset || tail_fits(tail, opened));
}

/* Whether more than the content says that it is a copy, where the content is not enough. */
static bool is_confirmed(const struct listing *listing, const struct tail *tail,
                         const struct found_file *file)
{
    /* We may have read on while the copy was being made. */
    if (file->facts.size < tail->mark.offset)
        return tail->truncated && listing_is_rotation(listing, file);
    /* A program that is run again may write the same lines into a new file. */
    return file->kind != FOUND_MATCH || tail->truncated || tail->mark.offset >= CONVINCING_LENGTH ||
           is_copied_up(tail, file) || listing_is_rotation(listing, file);
}

struct found_file *copy_find(struct listing *listing, const struct tail *tail, int *descriptor)
{
    struct found_file *best = NULL;
    for (size_t i = 0; i < listing->files.count; i++) {
        struct found_file *file = &listing->files.items[i];
        if (!may_be_copy(tail, file) || (best && file->facts.size <= best->facts.size))
            continue;
        int opened = listing_open(listing, file);
        if (opened < 0)
            continue;
        if (!copy_is_of(tail, file, opened) || !is_confirmed(listing, tail, file)) {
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
    if (tail->is_in_copy || tail->last_write <= tail->seen_at)
        return false;
    return !copy || tail->last_write > watcher_creation(tail->watcher, copy->directory, copy->name);
}

bool copy_may_be_made_from(const struct tail *tail, const struct found_file *file)
{
    struct file_facts original;
    if (tail->truncated)
        return false;
    /* The tail has gone on in the last copy before a truncation, and this may be an earlier one. */
    if (tail->has_moved)
        return file->facts.size > 0 && file->facts.modified <= tail->modified &&
               file->facts.modified >= tail->mark.copies_since && copy_is_owned_like(tail, file) &&
               log_name_is_rotated("*", file->name, strlen(file->name));
    if (!log_name_derives_from(file->name, tail->name) || file->facts.born < tail->mark.born)
        return false;
    /* A copy is made before its original is deleted or moved away. */
    return tail->listed ||
           (file_facts_read(tail->file, "", &original) && file->facts.modified <= original.changed);
}
