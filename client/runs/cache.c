/* A file is a checksum, the key, the losses, and each run as a `cached_run`, a name and fields. */
#include "client/runs/cache.h"

#include "client/base/cache.h"
#include "client/base/files.h"

#include <inttypes.h>
#include <sys/stat.h>

#define CACHE_KIND "runs"

enum {
    FORMAT = 1, /* change it with the layout, or with what counts as a run */
    ENTRY_SIZE_MAX = 16 * MEBIBYTE,
};

struct cached_run {
    struct event_head head;
    struct time_range extent;
    uint32_t name_length, fields_length;
};

void run_cache_encode(struct buffer *entry, const struct run_list *list)
{
    buffer_add_text(entry, KEY_OF(list->lost));
    for (size_t i = 0; i < list->runs.count; i++) {
        const struct run_summary *run = list->runs.items[i];
        struct cached_run cached = {run->root.head, run->extent, run->root.name.length,
                                    run->root.fields.length};
        buffer_add_text(entry, KEY_OF(cached));
        buffer_add_text(entry, run->root.name);
        buffer_add_text(entry, run->root.fields);
    }
}

static bool take_bytes(struct text *rest, void *object, size_t size)
{
    if (rest->length < size)
        return false;
    memcpy(object, rest->data, size);
    *rest = text_after(*rest, size);
    return true;
}

bool run_cache_decode(struct text entry, struct run_list *list)
{
    struct cached_run cached;

    if (!take_bytes(&entry, &list->lost, sizeof list->lost))
        return false;
    while (entry.length > 0) {
        if (!take_bytes(&entry, &cached, sizeof cached) ||
            (size_t)cached.name_length + cached.fields_length > entry.length)
            return false;
        struct event root = {cached.head,
                             {entry.data, cached.name_length},
                             {entry.data + cached.name_length, cached.fields_length}};
        run_list_merge(
            list, 0, &root,
            (struct time_range){time_clamp(cached.extent.start), time_clamp(cached.extent.end)});
        entry = text_after(entry, root.name.length + root.fields.length);
    }
    return true;
}

/* Any change to a file changes its ctime, which nobody can set. */
static void make_key(struct buffer *key, const struct archive *archive)
{
    key->length = 0;
    buffer_format(key, "weave runs %d " WEAVE_VERSION " %zu %" PRId64 " %" PRId64 " %d %d", FORMAT,
                  sizeof(struct cached_run), archive->label.start, archive->end,
                  archive->is_cut_short, archive->lacks_start);
    for (size_t i = 0; i < archive->volume_count; i++) {
        struct stat status = {0};
        stat(archive->volumes[i].path, &status);
        buffer_format(key, " %ju:%ju:%jd:%jd.%ld", (uintmax_t)status.st_dev,
                      (uintmax_t)status.st_ino, (intmax_t)status.st_size,
                      (intmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    }
    buffer_add_char(key, '\n');
}

bool run_cache_load(struct run_cache *cache, const struct archive *archive, struct run_list *list)
{
    char *path = cache_path(CACHE_KIND, archive->base, false);
    struct buffer file = {0};
    struct error ignored;
    uint64_t checksum;
    bool is_known = path && file_read(path, &file, &ignored);
    struct text rest = buffer_text(&file);

    make_key(&cache->key, archive);
    is_known = is_known && take_bytes(&rest, &checksum, sizeof checksum) &&
               checksum == text_hash(rest) && text_starts_with(rest, buffer_text(&cache->key)) &&
               run_cache_decode(text_after(rest, cache->key.length), list);
    if (!is_known)
        run_list_clear(list);
    buffer_free(&file);
    free(path);
    return is_known;
}

/* A reader that meets a half-written entry finds its checksum wrong. */
void run_cache_save(struct run_cache *cache, const struct archive *archive,
                    const struct run_list *list)
{
    struct buffer file = {0};
    struct error ignored;
    uint64_t checksum = 0;

    if (archive->is_growing || list->runs.count * sizeof(struct cached_run) > ENTRY_SIZE_MAX)
        return;
    char *path = cache_path(CACHE_KIND, archive->base, true);
    if (!path)
        return;
    if (!cache->is_pruned)
        cache_prune(CACHE_KIND);
    cache->is_pruned = true;
    buffer_add_text(&file, KEY_OF(checksum));
    buffer_add_text(&file, buffer_text(&cache->key));
    run_cache_encode(&file, list);
    checksum = text_hash(text_after(buffer_text(&file), sizeof checksum));
    memcpy(file.data, &checksum, sizeof checksum);

    file_write(path, buffer_text(&file), &ignored);
    buffer_free(&file);
    free(path);
}

void run_cache_close(struct run_cache *cache)
{
    buffer_free(&cache->key);
}
