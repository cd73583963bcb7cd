#include "client/feed/file/stored.h"

#include "client/base/files.h"

#include <dirent.h>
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
    list->items = must_realloc(list->items, list->count + 1, sizeof *list->items);
    list->items[list->count] = (struct stored){.source = must_strdup(source)};
    return &list->items[list->count++];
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
static bool is_listed(const struct stored_list *list, const char *path)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct stored *stored = &list->items[i];
        if (stored->format && file_is_same(stored->source, path))
            return true;
        for (size_t k = 0; k < stored->archive_count; k++)
            if (file_is_same(stored->archives[k].volumes[0].path, path))
                return true;
    }
    return false;
}

static int compare_archives(const void *left, const void *right)
{
    const struct archive *a = left, *b = right;
    int order = strcmp(a->label.host, b->label.host);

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
        if (is_listed(list, archives[i].volumes[0].path)) {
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

static enum finding find_archive(const char *base, struct buffer *found, struct error *error)
{
    struct archive archive;
    enum finding finding = base ? archive_find(base, &archive, error) : NOTHING;

    if (finding == FOUND)
        buffer_add(found, &archive, sizeof archive);
    return finding;
}

static const struct trace_format *detect(const char *path, struct text head, bool is_named)
{
    const struct trace_format *last_resort = NULL;

    for (const struct trace_format *const *f = __start_weave_formats; f < __stop_weave_formats;
         f++) {
        if (!(*f)->last_resort && (*f)->detect(path, head))
            return *f;
        if ((*f)->last_resort)
            last_resort = *f;
    }
    return is_named && last_resort && last_resort->detect(path, head) ? last_resort : NULL;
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
    if (is_listed(list, path))
        return FOUND;

    struct stored *stored = add_stored(list, path);
    stored->format = format;
    stored->trace = format->open(path, &stored->info, error);
    if (!stored->info.host[0]) {
        size_t end = strlen(path);
        while (end > 1 && path[end - 1] == '/')
            end--;
        const char *slash = memrchr(path, '/', end), *name = slash ? slash + 1 : path;
        snprintf(stored->info.host, sizeof stored->info.host, "%.*s", (int)(path + end - name),
                 name);
    }
    return stored->trace ? FOUND : UNREADABLE;
}

static bool is_directory(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

struct search {
    struct stored_list *list;
    struct buffer archives;
    struct error *error;
};

static bool has_archive(const struct search *search, const char *base)
{
    const struct archive *archives = (const struct archive *)search->archives.data;

    for (size_t i = search->archives.length / sizeof *archives; i-- > 0;)
        if (!strcmp(archives[i].base, base))
            return true;
    return false;
}

static enum finding search_directory(struct search *search, const char *directory, int depth);

static enum finding search_entry(struct search *search, const char *path, int depth)
{
    char *base = is_directory(path) ? NULL : archive_base_of(path);
    enum finding finding = base && has_archive(search, base)
                               ? FOUND
                               : find_archive(base, &search->archives, search->error);

    free(base);
    if (finding == NOTHING)
        finding = find_trace(path, false, search->list, search->error);
    if (finding == NOTHING && depth < DEPTH_MAX && is_directory(path))
        finding = search_directory(search, path, depth + 1);
    return finding;
}

static enum finding search_directory(struct search *search, const char *directory, int depth)
{
    struct dirent **entries;
    int count = scandir(directory, &entries, is_visible, alphasort);
    enum finding result = NOTHING;

    for (int i = 0; i < count; i++) {
        char *path =
            must_format("%s%s%s", directory, directory[strlen(directory) - 1] == '/' ? "" : "/",
                        entries[i]->d_name);
        enum finding finding = result == UNREADABLE ? NOTHING : search_entry(search, path, depth);
        if (finding != NOTHING)
            result = finding;
        free(path);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
    return result;
}

static enum finding search_path(struct search *search, const char *path)
{
    enum finding finding = find_archive(path, &search->archives, search->error);

    if (finding == NOTHING && !is_directory(path)) {
        char *base = archive_base_of(path);
        finding = find_archive(base, &search->archives, search->error);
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
static bool search_list(struct search *search, const char *paths)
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

bool stored_find(const char *path, struct stored_list *list, struct error *error)
{
    struct search search = {.list = list, .error = error};
    bool ok =
        search_path(&search, path) == FOUND ||
        (*path && strchr(path + 1, ',') && access(path, F_OK) < 0 && search_list(&search, path));

    group_archives(&search.archives, list);
    return ok;
}
