#include "client/base/cache.h"

#include "client/base/files.h"
#include "client/base/pcp.h"
#include "metrics/util/array.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNUSED_MAX (30 * (86400 * SECOND))
#define KIND_SIZE_MAX (2048 * MEBIBYTE)

static bool is_ours(const char *path, mode_t forbidden)
{
    struct stat status;

    return stat(path, &status) == 0 && status.st_uid == geteuid() && !(status.st_mode & forbidden);
}

/* Nothing is made in another user's home, which is where sudo may leave HOME. */
static char *find_directory(const char *kind, bool makes)
{
    const char *given = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    struct error ignored;

    if ((!given || *given != '/') && (!home || *home != '/' || !is_ours(home, 0)))
        return NULL;
    char *base = given && *given == '/' ? must_strdup(given) : must_format("%s/.cache", home);
    char *directory = must_format("%s/weave/%s", base, kind);
    bool is_private = (access(base, F_OK) < 0 || is_ours(base, 0)) &&
                      (!makes || directory_make(directory, &ignored)) && is_ours(directory, 077);

    free(base);
    if (is_private)
        return directory;
    free(directory);
    return NULL;
}

char *cache_path(const char *kind, const char *base, bool makes)
{
    char *directory = find_directory(kind, makes);

    if (!directory)
        return NULL;
    char *whole = absolute_path(base);
    char *path = must_format("%s/%016" PRIx64, directory, text_hash(text_of(whole)));
    free(whole);
    free(directory);
    return path;
}

struct cache_entry {
    char *path;
    int64_t used;
    size_t size;
};

static int compare_latest_first(const void *left, const void *right)
{
    const struct cache_entry *a = left, *b = right;

    return ORDER(b->used, a->used);
}

/* Archives are deleted without a word to us. */
void cache_prune(const char *kind)
{
    char *directory = find_directory(kind, false);
    ARRAY_OF(struct cache_entry) entries = {0};
    struct stat status;

    if (!directory)
        return;
    struct directory_listing listing = directory_list(directory);
    for (size_t i = 0; i < listing.count; i++) {
        char *path = must_format("%s/%s", directory, listing.entries[i]->d_name);
        if (lstat(path, &status) == 0 && S_ISREG(status.st_mode))
            *ARRAY_PUSH(entries) = (struct cache_entry){
                path, max_i64(nanoseconds_of(status.st_atim), nanoseconds_of(status.st_mtim)),
                status.st_size};
        else
            free(path);
    }
    ARRAY_SORT(entries, compare_latest_first);
    for (size_t i = 0, total = 0; i < entries.count; i++) {
        total += entries.items[i].size;
        if (entries.items[i].used < clock_read(CLOCK_REALTIME) - UNUSED_MAX ||
            (i > 0 && total > KIND_SIZE_MAX))
            unlink(entries.items[i].path);
        free(entries.items[i].path);
    }
    free(entries.items);
    directory_listing_free(&listing);
    free(directory);
}
