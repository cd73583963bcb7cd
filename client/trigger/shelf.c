#include "client/trigger/shelf.h"

#include "client/archive/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Only a directory with such a name and that file is ours to remove. */
#define SET_PATTERN "[0-9]*T[0-9][0-9][0-9][0-9][0-9][0-9]Z"
#define NOTE_NAME "trigger.txt"

static bool is_set(const char *path, const char *name)
{
    char *note = must_format("%s/" NOTE_NAME, path);
    const char *number = strstr(name, "Z-");
    bool is_numbered = number && number[2] && !number[2 + strspn(number + 2, "0123456789")];
    struct stat status;
    bool is_ours = !fnmatch(is_numbered ? SET_PATTERN "-*" : SET_PATTERN, name, 0) &&
                   lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && access(note, F_OK) == 0;

    free(note);
    return is_ours;
}

/* Returns the size of the archives. Other files are the user's. */
static uint64_t visit_archives(const char *set, bool removes)
{
    struct directory_listing files = directory_list(set);
    uint64_t size = 0;

    for (size_t i = 0; i < files.count; i++) {
        char *path = must_format("%s/%s", set, files.entries[i]->d_name);
        char *base = archive_base_of(path);
        struct error not_an_archive;
        struct stat status;
        if (base && lstat(path, &status) == 0)
            size += status.st_size;
        if (base && removes && archive_name_is_usable(base, &not_an_archive))
            archive_remove(base);
        free(base);
        free(path);
    }
    directory_listing_free(&files);
    return size;
}

static void find_sets(struct shelf *shelf)
{
    struct directory_listing listing = directory_list(shelf->directory);

    for (size_t i = 0; i < listing.count; i++) {
        char *path = must_format("%s/%s", shelf->directory, listing.entries[i]->d_name);
        if (is_set(path, listing.entries[i]->d_name))
            *ARRAY_PUSH(shelf->sets) = (struct shelved_set){path, visit_archives(path, false)};
        else
            free(path);
    }
    directory_listing_free(&listing);
}

bool shelf_open(struct shelf *shelf, const char *directory, struct error *error)
{
    *shelf =
        (struct shelf){.directory = directory, .lock = -1, .is_new = access(directory, F_OK) < 0};
    if (!directory_make(directory, error))
        return false;
    if ((shelf->lock = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        access(directory, W_OK | X_OK) < 0)
        return error_set(error, "cannot write in %s: %s", directory, strerror(errno));
    if (flock(shelf->lock, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        shelf->is_new = false;
        return error_set(error, "another trigger is saving into %s", directory);
    }
    find_sets(shelf);
    return true;
}

void shelf_close(struct shelf *shelf)
{
    if (shelf->is_new)
        rmdir(shelf->directory); /* if it is empty */
    if (shelf->lock >= 0)
        close(shelf->lock);
    for (size_t i = 0; i < shelf->sets.count; i++)
        free(shelf->sets.items[i].path);
    free(shelf->sets.items);
}

bool shelf_add_set(struct shelf *shelf, int64_t time, struct text note, struct error *error)
{
    char name[32];

    strftime(name, sizeof name, "%Y%m%dT%H%M%SZ",
             gmtime_r(&(time_t){time / SECOND}, &(struct tm){0}));
    char *path = must_format("%s/%s", shelf->directory, name);
    for (int number = 2; access(path, F_OK) == 0; number++) {
        free(path);
        path = must_format("%s/%s-%d", shelf->directory, name, number);
    }
    char *note_path = must_format("%s/" NOTE_NAME, path);
    bool ok = directory_make(path, error) && file_write(note_path, note, error);
    if (ok) {
        *ARRAY_PUSH(shelf->sets) = (struct shelved_set){path, 0};
    } else {
        unlink(note_path);
        rmdir(path);
        free(path);
    }
    free(note_path);
    return ok;
}

/* A set that the user has moved away takes no room here. */
static uint64_t total_size(struct shelf *shelf, bool checks)
{
    uint64_t total = 0;

    for (size_t i = 0; i < shelf->sets.count; i++) {
        struct shelved_set *set = &shelf->sets.items[i];
        if (checks && access(set->path, F_OK) < 0)
            set->size = 0;
        total += set->size;
    }
    return total;
}

size_t shelf_prune(struct shelf *shelf, uint64_t limit)
{
    uint64_t total = total_size(shelf, total_size(shelf, false) > limit);
    size_t passed = 0, removed = 0;

    for (; total > limit && passed + 1 < shelf->sets.count; passed++) {
        const struct shelved_set *set = &shelf->sets.items[passed];
        char *note = must_format("%s/" NOTE_NAME, set->path);
        visit_archives(set->path, true);
        removed += unlink(note) == 0;
        rmdir(set->path);
        total -= set->size;
        free(note);
        free(set->path);
    }
    ARRAY_DROP_FIRST(shelf->sets, passed);
    return removed;
}
