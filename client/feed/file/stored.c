#include "client/feed/file/stored.h"

#include "client/archive/input.h"
#include "client/feed/index/index.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

extern const struct trace_format *const __start_weave_formats[] __attribute__((weak));
extern const struct trace_format *const __stop_weave_formats[] __attribute__((weak));

enum {
    HEAD_SIZE = 4096,
    DEPTH_MAX = 1 /* enough for pmlogger's directory, which has one for each host */
};

enum finding {
    UNREADABLE = -1,
    NOTHING,
    FOUND
};

static struct stored *add_stored(struct stored_list *list, const char *source)
{
    *ARRAY_PUSH(*list) = (struct stored){.source = must_strdup(source)};
    return &ARRAY_LAST(*list);
}

void stored_list_free(struct stored_list *list)
{
    free(list->items);
    table_clear(&list->files);
}

void stored_free(struct stored *stored)
{
    for (size_t i = 0; i < stored->archive_count; i++)
        archive_free(&stored->archives[i]);
    free(stored->archives);
    if (stored->trace)
        stored->format->close(stored->trace);
    free(stored->source);
}

/* A source that is named twice would give every event twice. `path` is a trace or a volume. */
static bool is_first_mention(struct stored_list *list, const char *path)
{
    struct stat status;
    bool is_new = true;

    if (stat(path, &status) == 0) {
        const uint64_t identity[] = {status.st_dev, status.st_ino};
        table_add(&list->files, KEY_OF(identity), &is_new);
    }
    return is_new;
}

static int compare_archives(const void *left, const void *right)
{
    const struct archive *a = left, *b = right;
    int order = strverscmp(a->label.host, b->label.host);

    if (order == 0)
        order = ORDER(a->label.start, b->label.start);
    return order ? order : strcmp(a->base, b->base);
}

/* Archives of one name that overlap in time are of different hosts, or different loggers. */
static void group_archives(struct buffer *found, struct stored_list *list)
{
    struct archive *archives = (struct archive *)found->data;
    size_t count = found->length / sizeof *archives, first = list->count;

    if (count > 0)
        qsort(archives, count, sizeof *archives, compare_archives);
    for (size_t i = 0; i < count; i++) {
        struct stored *home = NULL;
        if (!is_first_mention(list, archives[i].volumes[0].path)) {
            archive_free(&archives[i]);
            continue;
        }
        for (size_t k = first; k < list->count && !home; k++) {
            const struct archive *last = &list->items[k].archives[list->items[k].archive_count - 1];
            if (!strcmp(last->label.host, archives[i].label.host) &&
                last->end <= archives[i].label.start)
                home = &list->items[k];
        }
        if (!home)
            home = add_stored(list, archives[i].base);
        home->archives = must_realloc(home->archives, home->archive_count + 1, sizeof *archives);
        home->archives[home->archive_count++] = archives[i];
    }
    buffer_free(found);
}

static enum finding find_archive(const char *base, const struct directory_listing *listing,
                                 struct buffer *found, struct error *error)
{
    if (!base)
        return NOTHING;
    struct archive archive = archive_list(base, listing);
    enum finding finding = FOUND;

    if (!index_recall(&archive)) {
        archive_free(&archive);
        finding = archive_find(base, listing, &archive, error);
    }
    if (finding == FOUND)
        buffer_add(found, &archive, sizeof archive);
    return finding;
}

/* Adds the start of what a compressed file holds. */
static void read_plain_head(const char *path, struct buffer *head)
{
    struct error left_for_later;
    struct input *input = input_open(path, &left_for_later);

    if (input)
        buffer_add_text(head, input_peek_some(input, HEAD_SIZE));
    input_close(input);
}

static const struct trace_format *detect(const char *path, struct text head, bool is_named)
{
    const struct trace_format *found = NULL, *last_resort = NULL;
    struct buffer decompressed = {0};

    if (head.length > 0 && input_suffix_length(path))
        read_plain_head(path, &decompressed);
    struct text plain = decompressed.length ? buffer_text(&decompressed) : head;
    for (const struct trace_format *const *f = __start_weave_formats;
         !found && f < __stop_weave_formats; f++) {
        if ((*f)->last_resort)
            last_resort = *f;
        else if ((*f)->detect(path, (*f)->decompresses ? plain : head) &&
                 (is_named || !(*f)->is_export || !(*f)->is_export(plain)))
            found = *f;
    }
    buffer_free(&decompressed);
    return found ?: is_named && last_resort && last_resort->detect(path, head) ? last_resort : NULL;
}

static void name_after_file(struct trace_info *info, const char *path)
{
    size_t end = strlen(path);

    while (end > 1 && path[end - 1] == '/')
        end--;
    const char *slash = memrchr(path, '/', end), *name = slash ? slash + 1 : path;
    snprintf(info->host, sizeof info->host, "%.*s", (int)(path + end - name), name);
}

/* An earlier part of the same recording, or NULL. */
static struct stored *find_whole(struct stored_list *list, const struct trace_format *format,
                                 const struct trace_info *info)
{
    for (size_t i = 0; format->join && info->tracer.id && i < list->count; i++)
        if (list->items[i].format == format && list->items[i].info.tracer.id == info->tracer.id)
            return &list->items[i];
    return NULL;
}

static bool open_trace(const struct trace_format *format, const char *path,
                       struct stored_list *list, struct error *error)
{
    struct trace_info info = {0};
    void *trace = format->open(path, &info, error);
    struct stored *stored = trace ? find_whole(list, format, &info) : NULL;

    if (stored) {
        format->close(trace);
        if (!format->join(stored->trace, path, &info, error))
            return false;
        stored->info.range = info.range;
        return true;
    }
    while (trace) {
        stored = add_stored(list, path);
        *stored = (struct stored){stored->source, .format = format, .trace = trace, .info = info};
        if (!info.host[0])
            name_after_file(&stored->info, path);
        trace = format->open_next_host ? format->open_next_host(trace, &info) : NULL;
    }
    return stored;
}

/* A file that the user named may be anything; one in a directory must say what it is. */
static enum finding find_trace(const char *path, bool is_named, struct stored_list *list,
                               struct error *error)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char bytes[HEAD_SIZE];

    if (file < 0 && !is_named)
        return NOTHING;
    if (file < 0) {
        error_set(error, "cannot read %s: %s", path, strerror(errno));
        return UNREADABLE;
    }
    struct text head = {bytes, max_i64(0, pread(file, bytes, sizeof bytes, 0))};
    close(file);
    const struct trace_format *format = detect(path, head, is_named);
    if (!format)
        return NOTHING;
    return !is_first_mention(list, path) || open_trace(format, path, list, error) ? FOUND
                                                                                  : UNREADABLE;
}

static bool is_directory(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

struct path_search {
    struct stored_list *list;
    struct buffer archives;
    struct error *error;
};

static bool has_archive(const struct path_search *search, const char *base)
{
    const struct archive *archives = (const struct archive *)search->archives.data;

    for (size_t i = search->archives.length / sizeof *archives; i-- > 0;)
        if (!strcmp(archives[i].base, base))
            return true;
    return false;
}

static enum finding search_directory(struct path_search *search, const char *directory, int depth);

static enum finding search_entry(struct path_search *search, const char *path,
                                 const struct directory_listing *listing, int depth)
{
    char *base = is_directory(path) ? NULL : archive_base_of(path);
    enum finding finding = base && has_archive(search, base)
                               ? FOUND
                               : find_archive(base, listing, &search->archives, search->error);

    free(base);
    if (finding == NOTHING)
        finding = find_trace(path, false, search->list, search->error);
    if (finding == NOTHING && depth < DEPTH_MAX && is_directory(path))
        finding = search_directory(search, path, depth + 1);
    return finding;
}

static enum finding search_directory(struct path_search *search, const char *directory, int depth)
{
    struct directory_listing listing = directory_list(directory);
    enum finding result = NOTHING;

    for (size_t i = 0; i < listing.count && result != UNREADABLE; i++) {
        const char *name = listing.entries[i]->d_name;
        if (*name == '.')
            continue;
        char *path = must_format("%s%s%s", directory,
                                 directory[strlen(directory) - 1] == '/' ? "" : "/", name);
        enum finding finding = search_entry(search, path, &listing, depth);
        if (finding != NOTHING)
            result = finding;
        free(path);
    }
    directory_listing_free(&listing);
    return result;
}

static enum finding search_path(struct path_search *search, const char *path)
{
    enum finding finding = find_archive(path, NULL, &search->archives, search->error);

    if (finding == NOTHING && !is_directory(path)) {
        char *base = archive_base_of(path);
        finding = find_archive(base, NULL, &search->archives, search->error);
        free(base);
    }
    if (finding != NOTHING)
        return finding;
    if (access(path, F_OK) < 0) {
        error_set(search->error,
                  "cannot open the archive %s: %s; give the name that 'pmweave record -o' or "
                  "pmlogger was given",
                  path, strerror(errno));
        return UNREADABLE;
    }
    finding = find_trace(path, true, search->list, search->error);
    if (finding == NOTHING && is_directory(path))
        finding = search_directory(search, path, 0);
    if (finding == NOTHING)
        error_set(search->error,
                  is_directory(path) ? "there is no archive or trace in the directory %s"
                                     : "%s is neither a PCP archive nor a trace of a known format",
                  path);
    return finding;
}

/* As in PCP, commas may join the archives of one host; but a name may have one too. */
static bool search_list(struct path_search *search, const char *paths)
{
    char *copy = must_strdup(paths), *rest;
    struct error ignored, *error = search->error;
    bool ok = true;

    search->error = &ignored;
    for (char *path = strtok_r(copy, ",", &rest); ok && path; path = strtok_r(NULL, ",", &rest))
        if (!(ok = search_path(search, path) == FOUND) && path != copy)
            *error = ignored;
    search->error = error;
    free(copy);
    return ok;
}

bool stored_find(const struct feed_options *sources, struct stored_list *list, struct error *error)
{
    struct path_search search = {.list = list, .error = error};
    bool ok = true;

    for (size_t i = 0; ok && i < sources->archives.count; i++) {
        const char *path = sources->archives.items[i];
        ok = search_path(&search, path) == FOUND ||
             (*path && strchr(path + 1, ',') && access(path, F_OK) < 0 &&
              search_list(&search, path));
        if (ok && sources->joins_archives && i + 1 < sources->archives.count)
            continue;
        group_archives(&search.archives, list);
        search = (struct path_search){.list = list, .error = error};
    }
    return ok;
}
