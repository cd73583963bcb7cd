#include "client/archive/archive.h"

#include "client/archive/input.h"
#include "client/archive/reader.h"
#include "client/base/pcp.h"
#include "metrics/util/array.h"

#include <stdlib.h>
#include <sys/stat.h>

enum {
    NOT_A_VOLUME = -3
};

/* The volume that a name ends in, and where that ending starts. */
static int volume_in(const char *path, size_t *base_length)
{
    struct text name = {path, strlen(path) - input_suffix_length(path)};
    const char *dot = memrchr(name.data, '.', name.length);

    if (!dot)
        return NOT_A_VOLUME;
    *base_length = dot - path;
    struct text ending = {dot + 1, name.length - *base_length - 1};
    if (text_equal(ending, TEXT("meta")))
        return VOLUME_META;
    if (text_equal(ending, TEXT("index")))
        return VOLUME_INDEX;
    if (ending.length == 0 || ending.length > 7 || (ending.length > 1 && *ending.data == '0') ||
        strspn(ending.data, "0123456789") < ending.length)
        return NOT_A_VOLUME;
    return (int)strtol(ending.data, NULL, 10);
}

char *archive_base_of(const char *path)
{
    const char *dot = strrchr(path, '.');
    size_t length;

    if (dot && !strcmp(dot, TIME_INDEX_ENDING))
        return text_dup((struct text){path, dot - path});
    return volume_in(path, &length) == NOT_A_VOLUME ? NULL : text_dup((struct text){path, length});
}

static char **list_files(const char *base, const struct directory_listing *listing)
{
    const char *slash = strrchr(base, '/');
    struct text name = text_of(slash ? slash + 1 : base);
    char *parent = text_dup((struct text){base, name.data - base});
    struct directory_listing own = {0};
    ARRAY_OF(char *) paths = {0};
    size_t length;

    if (!listing) {
        own = directory_list(*parent ? parent : ".");
        listing = &own;
    }
    for (size_t i = 0; i < listing->count; i++) {
        const char *file = listing->entries[i]->d_name;
        if (!strncmp(file, name.data, name.length) && volume_in(file, &length) != NOT_A_VOLUME &&
            length == name.length)
            *ARRAY_PUSH(paths) = must_format("%s%s", parent, file);
    }
    *ARRAY_PUSH(paths) = NULL;
    directory_listing_free(&own);
    free(parent);
    return paths.items;
}

char **archive_list_files(const char *base)
{
    return list_files(base, NULL);
}

static int compare_volumes(const void *left, const void *right)
{
    const struct archive_volume *a = left, *b = right;

    return a->number != b->number ? a->number - b->number : strcmp(a->path, b->path);
}

/* While a volume is being compressed it is there twice, and the plain one is whole. */
static void drop_twins(struct archive *archive)
{
    size_t kept = 0;

    for (size_t i = 0; i < archive->volume_count; i++)
        if (kept > 0 && archive->volumes[kept - 1].number == archive->volumes[i].number)
            free(archive->volumes[i].path);
        else
            archive->volumes[kept++] = archive->volumes[i];
    archive->volume_count = kept;
}

static void list_volumes(struct archive *archive, const struct directory_listing *listing)
{
    char **paths = list_files(archive->base, listing);
    struct stat status;
    size_t length;

    for (char **path = paths; *path; path++) {
        int number = volume_in(*path, &length);
        if (number < 0 || stat(*path, &status) < 0 || !S_ISREG(status.st_mode)) {
            free(*path);
            continue;
        }
        archive->volumes =
            must_realloc(archive->volumes, archive->volume_count + 1, sizeof *archive->volumes);
        archive->volumes[archive->volume_count++] =
            (struct archive_volume){number,
                                    *path,
                                    status.st_size,
                                    {status.st_ino, status.st_size, nanoseconds_of(status.st_mtim)},
                                    status.st_uid};
    }
    free(paths);
    if (archive->volume_count > 0)
        qsort(archive->volumes, archive->volume_count, sizeof *archive->volumes, compare_volumes);
    drop_twins(archive);
}

struct archive archive_list(const char *base, const struct directory_listing *listing)
{
    struct archive archive = {.base = must_strdup(base)};

    list_volumes(&archive, listing);
    return archive;
}

static int read_label(const char *path, struct archive_label *label, struct error *error)
{
    struct input *input = input_open(path, error);
    struct text bytes = {NULL, LABEL_V3_SIZE};
    int found = -1;

    if (!input)
        return -1;
    if (!(bytes.data = input_peek(input, bytes.length)))
        bytes = (struct text){input_peek(input, LABEL_V2_SIZE), LABEL_V2_SIZE};
    if (!bytes.data && input_failure(input))
        error_set(error, "cannot read %s: %s", path, input_failure(input));
    else
        found = bytes.data && wire_read_label(bytes, label);
    input_close(input);
    return found;
}

static void free_paths(char **paths)
{
    for (char **path = paths; *path; path++)
        free(*path);
    free(paths);
}

bool archive_exists(const char *base)
{
    char **paths = archive_list_files(base);
    bool exists = paths[0];

    free_paths(paths);
    return exists;
}

/* Its writer keeps the index locked. */
static bool is_growing(const char *base)
{
    char *path = must_format("%s.index", base);
    bool is_locked = file_lock_holder(path) != 0;

    free(path);
    return is_locked;
}

bool archive_name_is_usable(const char *base, struct error *error)
{
    char **paths = archive_list_files(base);
    struct archive_label label;
    struct stat status;
    bool ok = !is_growing(base) ||
              error_set(error, "the archive %s is being recorded; choose another name", base);

    /* A full disk leaves empty files. */
    for (char **path = paths; ok && *path; path++)
        if (stat(*path, &status) == 0 && status.st_size > 0 &&
            read_label(*path, &label, error) <= 0)
            ok = error_set(
                error, "%s is in the way, and not part of an archive; choose another name", *path);
    free_paths(paths);
    return ok;
}

void archive_remove(const char *base)
{
    char **paths = archive_list_files(base), *index = must_format("%s" TIME_INDEX_ENDING, base);

    for (char **path = paths; *path; path++)
        unlink(*path);
    unlink(index);
    free(index);
    free_paths(paths);
}

static off_t wire_offset(const char *bytes, int version)
{
    if (version == 2)
        return wire_word(bytes);
    return (off_t)((uint64_t)(wire_word(bytes) & INT32_MAX) << 32 | wire_word(bytes + WORD));
}

static void use_index_entry(struct archive *archive, const char *entry,
                            struct archive_position *last)
{
    int version = archive->label.version;
    const char *after_time = entry + wire_time_size(version);
    off_t offset = wire_offset(after_time + (version == 2 ? 2 : 3) * WORD, version);
    int number = (int)wire_word(after_time);
    size_t index = last->volume;

    while (index < archive->volume_count && archive->volumes[index].number < number)
        index++;
    if (index == archive->volume_count) {
        archive->is_cut_short = true;
    } else if (number >= 0 && number < archive->volumes[0].number) {
        archive->lacks_start = true;
    } else if (archive->volumes[index].number == number) {
        struct archive_volume *volume = &archive->volumes[index];
        if (input_suffix_length(volume->path))
            volume->size = max_i64(volume->size, offset);
        if (offset > volume->size) {
            archive->is_cut_short |= index + 1 == archive->volume_count;
            return;
        }
        *last = (struct archive_position){index, offset};
        archive->end = max_i64(archive->end, wire_time(entry, version));
    }
}

static void load_index(const char *base, struct buffer *index)
{
    char *name = must_format("%s.index", base), *path = input_locate(name);
    struct error ignored;
    struct input *input = path ? input_open(path, &ignored) : NULL;

    for (const char *word; input && (word = input_peek(input, WORD)); input_skip(input, WORD))
        buffer_add(index, word, WORD);
    input_close(input);
    free(path);
    free(name);
}

/* The index of a growing archive lags. A compressed one is finished, and slow to seek in. */
static void find_end(struct archive *archive, struct text index)
{
    size_t entry_size = (archive->label.version == 2 ? 5 : 8) * WORD;
    struct archive_position last = {0};

    archive->end = archive->label.start;
    for (size_t at = archive->label.size; index.data && at + entry_size <= index.length;
         at += entry_size)
        use_index_entry(archive, index.data + at, &last);
    if (input_suffix_length(archive->volumes[last.volume].path) &&
        archive->end > archive->label.start)
        return;
    struct archive_reader *reader = archive_reader_new(archive);
    struct archive_record record;
    struct error ignored;

    archive_reader_seek(reader, last);
    for (int got; (got = archive_reader_next(reader, &record, &ignored)) != 0;)
        if (got > 0)
            archive->end = max_i64(archive->end, record.time);
    archive_reader_free(reader);
}

/* Every file of an archive has the label, so any that is intact will do. The index's saves
 * starting a decompressor. */
static int find_label(struct archive *archive, struct text index, struct error *error)
{
    char *name = must_format("%s.meta", archive->base), *meta = input_locate(name);
    int found = archive->volume_count > 0 && input_suffix_length(archive->volumes[0].path) &&
                access(archive->volumes[0].path, R_OK) == 0 &&
                wire_read_label(index, &archive->label);

    for (size_t i = 0; found == 0 && i < archive->volume_count; i++)
        found = read_label(archive->volumes[i].path, &archive->label, error);
    if (found == 0 && meta)
        found = read_label(meta, &archive->label, error);
    if (meta && archive->volume_count == 0 && found > 0) {
        error_set(error, "the archive %s has no data: %s.0 is missing", archive->base,
                  archive->base);
        found = -1;
    } else if (meta && archive->volume_count > 0 && found == 0) {
        error_set(error, "%s is not a PCP archive, or is damaged from its first byte",
                  archive->base);
        found = -1;
    }
    free(meta);
    free(name);
    return found;
}

int archive_find(const char *base, const struct directory_listing *listing, struct archive *archive,
                 struct error *error)
{
    struct buffer index = {0};

    *archive = (struct archive){.base = must_strdup(base), .is_growing = is_growing(base)};
    /* First, so that the index of a growing archive tells of nothing beyond what is found. */
    load_index(base, &index);
    list_volumes(archive, listing);
    int found = find_label(archive, buffer_text(&index), error);
    if (found > 0)
        find_end(archive, buffer_text(&index));
    else
        archive_free(archive);
    buffer_free(&index);
    return found;
}

void archive_free(struct archive *archive)
{
    for (size_t i = 0; i < archive->volume_count; i++)
        free(archive->volumes[i].path);
    free(archive->volumes);
    free(archive->base);
    *archive = (struct archive){0};
}
