#include "client/feed/index/index.h"

#include "client/archive/archive.h"
#include "client/archive/input.h"
#include "client/archive/reader.h"
#include "client/base/cache.h"
#include "client/base/pcp.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <zstd.h>

#define CACHE_KIND "index"
#define BLOB_SIZE_MAX (256 * MEBIBYTE)
#define PRUNE_AFTER (64 * MEBIBYTE)

enum {
    VERSION = 1, /* change it with the layout of any part, or with what a part means */
    TAIL_SIZE = 4096,
};

/* Numbers are in the writer's byte order, so on a host of another the index is made anew. */
struct index_header {
    char magic[8];
    uint32_t version, node_size;
    struct index_blob root;
};

static const struct index_header our_header = {"WVINDEX", VERSION, sizeof(struct index_node), {0}};

void index_root_free(struct index_root *root)
{
    free(root->volumes.items);
    free(root->trees.items);
}

void index_close(struct archive_index *index)
{
    if (!index)
        return;
    if (index->file >= 0)
        close(index->file);
    index_root_free(&index->root);
    buffer_free(&index->memory);
    buffer_free(&index->bytes);
    buffer_free(&index->plain);
    ZSTD_freeCCtx(index->compressor);
    ZSTD_freeDCtx(index->decompressor);
    free(index);
}

static bool read_at(struct archive_index *index, uint64_t offset, uint64_t size)
{
    if (offset > index->size || size > min_size(index->size - offset, BLOB_SIZE_MAX))
        return false;
    index->bytes.length = 0;
    char *place = buffer_reserve(&index->bytes, size);
    index->bytes.length = size;
    if (index->file >= 0)
        return pread(index->file, place, size, (off_t)offset) == (ssize_t)size;
    copy_short(place, index->memory.data + offset, size);
    return true;
}

bool index_read(struct archive_index *index, struct index_blob blob, struct text *bytes)
{
    if (!read_at(index, blob.offset, blob.size) ||
        text_hash(buffer_text(&index->bytes)) != blob.checksum)
        return false;
    unsigned long long size = ZSTD_getFrameContentSize(index->bytes.data, blob.size);

    index->decompressor = index->decompressor ?: ZSTD_createDCtx();
    if (size > BLOB_SIZE_MAX || !index->decompressor)
        return false;
    *bytes = (struct text){buffer_reserve(&index->plain, size), size};
    return ZSTD_decompressDCtx(index->decompressor, index->plain.data, size, index->bytes.data,
                               blob.size) == size;
}

bool index_read_details(struct archive_index *index, const struct index_node *node,
                        struct node_details *details)
{
    struct text bytes;

    return index_read(index, node->details, &bytes) && details_decode(bytes, node, details);
}

void index_root_encode(struct buffer *to, const struct index_root *root)
{
    encode_bytes(to, KEY_OF(root->head));
    ENCODE_ARRAY(to, root->volumes);
    ENCODE_ARRAY(to, root->trees);
}

bool index_root_decode(struct text from, struct index_root *root)
{
    const struct archive_label *label = &root->head.label;
    struct text head;

    if (!decode_bytes(&from, &head) || head.length != sizeof root->head)
        return false;
    memcpy(&root->head, head.data, head.length);
    return DECODE_ARRAY(&from, root->volumes) && DECODE_ARRAY(&from, root->trees) &&
           root->volumes.count > 0 && root->head.end.volume <= root->volumes.count &&
           nodes_are_sound(&root->trees, (struct archive_position){0}, root->head.end,
                           NODE_LEVEL_MAX + 1) &&
           (label->version == 2 ? label->size == LABEL_V2_SIZE
                                : label->version == 3 && label->size == LABEL_V3_SIZE) &&
           label->start >= 0 && root->head.end_time >= 0 &&
           memchr(label->host, 0, sizeof label->host) &&
           memchr(label->zone, 0, sizeof label->zone) && tag_is_sound(&root->head.first.clock.tag);
}

static struct archive_index *index_on(int file)
{
    struct archive_index *index = must_calloc(1, sizeof *index);

    index->file = file;
    return index;
}

/* Takes the descriptor. Only the archive's owner can vouch for it, or we ourselves. */
static struct archive_index *load(int file, const struct archive *archive)
{
    struct archive_index *index = index_on(file);
    struct index_header header;
    struct stat status;
    struct text root;
    bool ok = file >= 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
              (status.st_uid == geteuid() || status.st_uid == archive->volumes[0].owner) &&
              pread(file, &header, sizeof header, 0) == sizeof header &&
              !memcmp(&header, &our_header, offsetof(struct index_header, root)) &&
              fstat(file, &status) == 0;

    if (ok) {
        index->size = status.st_size;
        index->modified = nanoseconds_of(status.st_mtim);
    }
    if (ok && index_read(index, header.root, &root) && index_root_decode(root, &index->root))
        return index;
    index_close(index);
    return NULL;
}

/* Frees the path, which may be NULL. */
static int open_path(char *path, int flags)
{
    int file = path ? open(path, flags | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW, 0600) : -1;

    free(path);
    return file;
}

static struct archive_index *load_from(bool is_cached, const struct archive *archive)
{
    char *path = is_cached ? cache_path(CACHE_KIND, archive->base, false)
                           : must_format("%s" TIME_INDEX_ENDING, archive->base);
    struct archive_index *index = load(open_path(path, O_RDONLY), archive);

    if (index)
        index->is_cached = is_cached;
    return index;
}

static bool recall_from(const struct archive_index *index, struct archive *archive)
{
    if (!index || !(index->root.head.flags & INDEX_IS_FINAL) ||
        index->root.volumes.count != archive->volume_count)
        return false;
    const struct indexed_volume *known = index->root.volumes.items;

    for (size_t i = 0; i < archive->volume_count; i++)
        if (known[i].number != archive->volumes[i].number || known[i].size < 0 ||
            known[i].size > INT64_MAX / 16 / (int64_t)archive->volume_count ||
            memcmp(&known[i].file, &archive->volumes[i].file, sizeof known[i].file) != 0 ||
            access(archive->volumes[i].path, R_OK) < 0)
            return false;
    for (size_t i = 0; i < archive->volume_count; i++)
        archive->volumes[i].size = known[i].size;
    archive->label = index->root.head.label;
    archive->end = index->root.head.end_time;
    return true;
}

bool index_recall(struct archive *archive)
{
    bool is_known = false;

    for (int is_cached = 0; is_cached <= 1 && !is_known && archive->volume_count > 0; is_cached++) {
        struct archive_index *index = load_from(is_cached, archive);
        is_known = recall_from(index, archive);
        index_close(index);
    }
    return is_known;
}

/* 0 unless the place is in a plain volume. */
static uint64_t hash_tail(const struct archive *archive, struct archive_position end)
{
    if (end.volume >= archive->volume_count ||
        input_suffix_length(archive->volumes[end.volume].path))
        return 0;
    int file = open(archive->volumes[end.volume].path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char tail[TAIL_SIZE];
    ssize_t size = min_i64(end.offset, sizeof tail);
    bool is_read = file >= 0 && pread(file, tail, size, end.offset - size) == size;

    if (file >= 0)
        close(file);
    return is_read ? text_hash((struct text){tail, size}) | 1 : 0;
}

enum change {
    CHANGE_NONE,
    CHANGE_UNSURE, /* it may have been copied or added to; its last bytes will tell */
    CHANGE_OTHER,
};

/* Compressors keep a file's time, though bzip2 only to the second. A copy is no later than the copy
 * of its index, which comes after it by name. */
static enum change change_of(const struct archive_index *index, const struct archive *archive,
                             size_t number)
{
    const struct indexed_volume *known = &index->root.volumes.items[number];
    const struct archive_volume *volume = &archive->volumes[number];
    int64_t then = known->file.modified, now = volume->file.modified;

    if (known->number != volume->number || access(volume->path, R_OK) < 0)
        return CHANGE_OTHER;
    if (known->is_compressed != (input_suffix_length(volume->path) > 0))
        return now == then || now == then - then % SECOND ? CHANGE_NONE : CHANGE_OTHER;
    if (volume->file.size == known->file.size)
        return now == then ? CHANGE_NONE : now <= index->modified ? CHANGE_UNSURE : CHANGE_OTHER;
    /* A reader may know the archive from before the index was last extended. */
    return !known->is_compressed && number == index->root.head.end.volume ? CHANGE_UNSURE
                                                                          : CHANGE_OTHER;
}

static bool fits(struct archive_index *index, const struct archive *archive)
{
    const struct index_head *head = &index->root.head;
    size_t count = index->root.volumes.count, covered = min_size(head->end.volume + 1, count);
    bool is_unsure = false;

    if (head->label.start != archive->label.start ||
        strcmp(head->label.host, archive->label.host) != 0 || covered > archive->volume_count ||
        (head->end.volume == count && count != archive->volume_count))
        return false;
    index->is_whole = head->flags & INDEX_REACHED_END && count == archive->volume_count &&
                      archive_bytes_after(archive, head->end) <= 0;
    for (size_t i = 0; i < min_size(count, archive->volume_count); i++) {
        enum change change = change_of(index, archive, i);
        if (i < covered && change == CHANGE_OTHER)
            return false;
        is_unsure |= i < covered && change == CHANGE_UNSURE;
        index->is_whole &= change == CHANGE_NONE ||
                           archive->volumes[i].file.size == index->root.volumes.items[i].file.size;
    }
    return !is_unsure || index->root.trees.count == 0 ||
           (head->tail_hash && head->tail_hash == hash_tail(archive, head->end));
}

static struct archive_index *keep_if_fit(struct archive_index *index, const struct archive *archive)
{
    if (index && fits(index, archive))
        return index;
    index_close(index);
    return NULL;
}

struct archive_index *index_open(const struct archive *archive)
{
    struct archive_index *cached = keep_if_fit(load_from(true, archive), archive);

    if (cached && (cached->is_whole || cached->root.head.flags & INDEX_OVERRULES))
        return cached;
    struct archive_index *beside = keep_if_fit(load_from(false, archive), archive);
    bool prefers_cached =
        cached && (!beside || position_compare(cached->root.head.end, beside->root.head.end) > 0);

    index_close(prefers_cached ? beside : cached);
    return prefers_cached ? cached : beside;
}

static void write_at(struct archive_index *index, uint64_t offset, struct text bytes)
{
    if (index->file < 0)
        buffer_add_text(&index->memory, bytes);
    else
        index->has_failed = index->has_failed || pwrite(index->file, bytes.data, bytes.length,
                                                        (off_t)offset) != (ssize_t)bytes.length;
}

/* At the first blob that a process adds to the cache, and then now and again. */
static void prune_in_time(size_t added)
{
    static atomic_size_t total;
    size_t before = atomic_fetch_add(&total, added);

    if (before == 0 || before / PRUNE_AFTER != (before + added) / PRUNE_AFTER)
        cache_prune(CACHE_KIND);
}

struct index_blob index_add(struct archive_index *index, struct text bytes)
{
    size_t room = ZSTD_compressBound(bytes.length);

    index->bytes.length = 0;
    index->compressor = index->compressor ?: ZSTD_createCCtx();
    char *place = buffer_reserve(&index->bytes, room);
    size_t size = index->compressor ? ZSTD_compressCCtx(index->compressor, place, room, bytes.data,
                                                        bytes.length, 1)
                                    : SIZE_MAX;

    index->has_failed |= ZSTD_isError(size) || bytes.length > BLOB_SIZE_MAX;
    if (index->has_failed)
        return (struct index_blob){0};
    struct index_blob blob = {index->size, size, text_hash((struct text){place, size})};
    write_at(index, index->size, (struct text){place, size});
    index->size += size;
    if (index->is_cached)
        prune_in_time(size);
    return blob;
}

void index_commit(struct archive_index *index, const struct archive *archive, bool has_reached_end)
{
    struct index_root *root = &index->root;
    struct index_header header = our_header;
    struct buffer bytes = {0};

    root->head.flags &= ~(INDEX_REACHED_END | INDEX_IS_FINAL);
    if (has_reached_end)
        root->head.flags |= INDEX_REACHED_END;
    if (has_reached_end && !archive->is_growing && !archive->is_cut_short && !archive->lacks_start)
        root->head.flags |= INDEX_IS_FINAL;
    root->head.end_time = archive->end;
    root->head.tail_hash = hash_tail(archive, root->head.end);
    root->volumes.count = 0;
    for (size_t i = 0; i < archive->volume_count; i++) {
        const struct archive_volume *volume = &archive->volumes[i];
        *ARRAY_PUSH(root->volumes) = (struct indexed_volume){
            volume->number, input_suffix_length(volume->path) > 0, volume->file, volume->size};
    }
    index_root_encode(&bytes, root);
    header.root = index_add(index, buffer_text(&bytes));
    if (index->file >= 0)
        write_at(index, 0, KEY_OF(header));
    index->is_whole = has_reached_end;
    buffer_free(&bytes);
}

static struct archive_index *begin_index(int file, const struct archive *archive, int domain)
{
    struct archive_index *index = index_on(file);

    index->size = file < 0 ? 0 : sizeof(struct index_header);
    index->root.head = (struct index_head){.label = archive->label, .domain = domain};
    return index;
}

/* A new and locked file in the cache, or -1. Readers of the old one keep that. */
static int replace_entry(const struct archive *archive)
{
    char *path = cache_path(CACHE_KIND, archive->base, true);

    if (path)
        unlink(path);
    int file = open_path(path, O_RDWR | O_CREAT | O_EXCL);
    if (file >= 0)
        flock(file, LOCK_EX);
    return file;
}

static bool copy_to(const struct archive_index *index, int file)
{
    off_t done = 0;

    while ((uint64_t)done < index->size &&
           sendfile(file, index->file, &done, index->size - done) > 0) {
    }
    return (uint64_t)done == index->size;
}

/* Moves an index that is beside its archive. */
static bool move_to(struct archive_index *index, int file)
{
    bool ok = file >= 0 ? copy_to(index, file) : read_at(index, 0, index->size);

    if (file < 0)
        buffer_add_text(&index->memory, buffer_text(&index->bytes));
    close(index->file);
    index->file = file;
    return ok;
}

/* It may have been replaced or extended since it was opened. */
static struct archive_index *reopen_entry(int file, struct archive_position end,
                                          const struct archive *archive)
{
    struct archive_index *index = keep_if_fit(load(file, archive), archive);

    if (index && position_compare(index->root.head.end, end) == 0)
        return index;
    index_close(index);
    return NULL;
}

struct archive_index *index_open_to_extend(struct archive_index *index,
                                           const struct archive *archive, int domain)
{
    if (index && index->file < 0)
        return index;
    int old = open_path(cache_path(CACHE_KIND, archive->base, false), O_RDWR);
    bool ok = old < 0 || flock(old, LOCK_EX | LOCK_NB) == 0;

    if (ok && index && index->is_cached) {
        struct archive_position end = index->root.head.end;
        index_close(index);
        index = reopen_entry(old, end, archive);
        old = -1;
    } else if (ok && index) {
        ok = move_to(index, replace_entry(archive));
    } else if (ok) {
        index = begin_index(replace_entry(archive), archive, domain);
    }
    if (old >= 0)
        close(old);
    if (!ok || !index) {
        index_close(index);
        return NULL;
    }
    index->is_cached = index->file >= 0;
    return index;
}

struct archive_index *index_open_beside(const struct archive *archive, int domain)
{
    char *path = must_format("%s" TIME_INDEX_ENDING, archive->base);
    struct archive_index *index =
        keep_if_fit(load(open_path(must_strdup(path), O_RDWR), archive), archive);

    if (index) {
        free(path);
        return index;
    }
    unlink(path);
    int file = open_path(path, O_RDWR | O_CREAT | O_EXCL);
    return file < 0 ? NULL : begin_index(file, archive, domain);
}

void index_discard(const struct archive *archive, int domain)
{
    struct archive_index *index = begin_index(replace_entry(archive), archive, domain);

    index->root.head.flags = INDEX_OVERRULES;
    index_commit(index, archive, false);
    index_close(index);
}
