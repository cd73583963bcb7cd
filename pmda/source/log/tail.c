#include "pmda/source/log/tail.h"

#include "pmda/clock/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    RECENT_SIZE = 1024,
    WINDOW_SIZE = LOG_ENTRY_MAX + 65536
};

_Static_assert(sizeof(struct tail_mark) <= BOOKMARK_VALUE_MAX, "a mark must fit in a bookmark");

/* Bytes of a file from the offset `start` on. */
struct excerpt {
    uint64_t start;
    struct text bytes;
};

static struct excerpt read_excerpt(int file, uint64_t start, char *space, size_t size)
{
    ssize_t length = pread(file, space, size, (off_t)start);
    return (struct excerpt){start, {space, length > 0 ? (size_t)length : 0}};
}

static uint64_t recent_start(uint64_t offset)
{
    return offset > RECENT_SIZE ? offset - RECENT_SIZE : 0;
}

/* `excerpt` must reach from recent_start(offset) to `offset`. */
static uint64_t hash_before(struct excerpt excerpt, uint64_t offset)
{
    uint64_t from = recent_start(offset);
    return text_hash((struct text){excerpt.bytes.data + (from - excerpt.start), offset - from});
}

/* `excerpt` starts at recent_start() of the mark's offset. */
static bool excerpt_fits(struct excerpt excerpt, const struct tail_mark *mark)
{
    return excerpt.start + excerpt.bytes.length >= mark->offset &&
           hash_before(excerpt, mark->offset) == mark->recent_hash;
}

static bool excerpt_has_head(struct excerpt excerpt, const struct tail_mark *mark)
{
    return excerpt.start > 0 ||
           text_starts_with(excerpt.bytes, (struct text){mark->head, mark->head_length});
}

static void keep_head(struct tail_mark *mark, struct text start)
{
    mark->head_length = (uint32_t)min_size(start.length, sizeof mark->head);
    memcpy(mark->head, start.data, mark->head_length);
}

bool tail_fits(const struct tail *tail, int file)
{
    char space[RECENT_SIZE];
    return excerpt_fits(read_excerpt(file, recent_start(tail->mark.offset), space, sizeof space),
                        &tail->mark);
}

bool tail_starts_like(const struct tail *tail, int file)
{
    char space[sizeof tail->mark.head];
    struct text start = read_excerpt(file, 0, space, tail->mark.head_length).bytes;
    return start.length > 0 && memcmp(start.data, tail->mark.head, start.length) == 0;
}

bool tail_is_copied_in(const struct tail *tail, int file, uint64_t size)
{
    char ours[RECENT_SIZE], theirs[RECENT_SIZE];
    uint64_t start = recent_start(size);
    return text_equal(read_excerpt(tail->file, start, ours, size - start).bytes,
                      read_excerpt(file, start, theirs, size - start).bytes);
}

/* `excerpt` starts at recent_start(offset) or before. */
static void move_to(struct tail *tail, struct excerpt excerpt, uint64_t offset)
{
    tail->mark.offset = offset;
    tail->mark.recent_hash = hash_before(excerpt, offset);
}

void tail_skip(struct tail *tail)
{
    char space[RECENT_SIZE];
    struct excerpt excerpt = read_excerpt(tail->file, recent_start(tail->size), space,
                                          tail->size - recent_start(tail->size));
    if (excerpt.start + excerpt.bytes.length != tail->size)
        return;
    move_to(tail, excerpt, tail->size);
    if (excerpt.start == 0)
        keep_head(&tail->mark, excerpt.bytes);
}

/* A line that is half written is still to come. */
static void skip_whole_lines(struct tail *tail)
{
    char *space = must_calloc(LOG_ENTRY_MAX, 1);
    struct text start = read_excerpt(tail->file, 0, space, RECENT_SIZE).bytes;
    keep_head(&tail->mark, start);
    tail->mark.cursor = log_cursor_for(start);

    enum encoding encoding = tail->mark.cursor.encoding;
    size_t unit = encoding_unit_size(encoding), length = min_size(tail->size, LOG_ENTRY_MAX);
    struct excerpt excerpt =
        read_excerpt(tail->file, (tail->size - length) / unit * unit, space, length);
    size_t end = excerpt.bytes.length / unit * unit;
    for (; end > 0; end -= unit) {
        uint32_t last = encoding_unit(encoding, space + end - unit);
        if (last == '\n' || last == '\r')
            break;
    }
    free(space);
    tail->size = excerpt.start + end;
    tail_skip(tail);
}

void tail_attach(struct tail *tail, int file, const struct file_facts *facts)
{
    tail->file = file;
    tail->device = facts->device;
    tail->mark.kind = MARK_TAIL_1;
    tail->mark.inode = facts->inode;
    tail->mark.born = facts->born;
    tail->mark.uid = facts->uid;
    tail->mark.gid = facts->gid;
    tail->mark.mode = facts->mode;
    tail->truncated = false;
    tail->searches = 0;
    tail->size = facts->size;
    tail->modified = facts->modified;
    tail->changed_at = clock_raw_now();
    tail->tried = -1;
}

struct tail *tail_new(struct watcher *watcher, uint64_t section, int file,
                      const struct file_facts *facts, bool at_end)
{
    struct tail *tail = must_calloc(1, sizeof *tail);
    int64_t now = log_wall_now();
    const uint64_t unique[] = {section, facts->inode, (uint64_t)now, (uint64_t)clock_raw_now()};
    tail->watcher = watcher;
    tail->watch = -1;
    tail->key = text_hash(KEY_OF(unique));
    tail->mark = (struct tail_mark){.section = section,
                                    .copies_since = min_i64(now, facts->modified),
                                    .last_read = max_i64(now, facts->modified),
                                    .recent_hash = text_hash(TEXT(""))};
    tail_attach(tail, file, facts);
    if (at_end)
        skip_whole_lines(tail);
    else
        tail_check(tail); /* which notes how the file starts */
    return tail;
}

struct tail *tail_restore(struct watcher *watcher, const struct bookmark *bookmark,
                          uint64_t section)
{
    struct tail_mark mark;
    memcpy(&mark, bookmark->value, sizeof mark);
    if (bookmark->length != sizeof mark || mark.kind < MARK_TAIL_1 || mark.kind > MARK_COPY_1 ||
        mark.section != section || mark.head_length > sizeof mark.head)
        return NULL;
    struct tail *tail = must_calloc(1, sizeof *tail);
    *tail = (struct tail){.key = bookmark->key,
                          .mark = mark,
                          .file = -1,
                          .watcher = watcher,
                          .watch = -1,
                          .size = mark.offset};
    return tail;
}

void tail_close(struct tail *tail, enum log_mark_kind kind)
{
    watcher_remove(tail->watcher, tail->watch);
    if (tail->file >= 0)
        close(tail->file);
    tail->file = tail->watch = -1;
    tail->mark.kind = kind;
    tail->mark.last_read = max_i64(tail->mark.last_read, tail->modified);
    tail->plan = TAIL_GOES_ON;
}

void tail_free(struct tail *tail)
{
    tail_close(tail, MARK_TAIL_1);
    free(tail->path);
    free(tail->name);
    free(tail);
}

struct bookmark tail_bookmark(const struct tail *tail)
{
    return log_bookmark(tail->key, KEY_OF(tail->mark));
}

bool tail_update_identity(struct tail *tail)
{
    struct file_facts facts;
    if (tail->file < 0 || tail->truncated || !file_facts_read(tail->file, "", &facts) ||
        (tail_is_of(tail, &facts) && facts.born == tail->mark.born))
        return false;
    tail->device = facts.device;
    tail->mark.inode = facts.inode;
    tail->mark.born = facts.born;
    return true;
}

bool tail_is_of(const struct tail *tail, const struct file_facts *facts)
{
    if (tail->truncated || facts->inode != tail->mark.inode)
        return false;
    if (tail->file >= 0)
        return facts->device == tail->device;
    /* Devices are numbered anew at each boot, and a closed file's inode may be given to another. */
    return facts->born == tail->mark.born &&
           (facts->born != 0 || (facts->uid == tail->mark.uid && facts->mode == tail->mark.mode));
}

void tail_watch(struct tail *tail)
{
    if (tail->mark.retired) {
        watcher_remove(tail->watcher, tail->watch);
        tail->watch = -1;
    } else if (tail->file >= 0 && !watcher_has(tail->watcher, tail->watch)) {
        tail->watch = watcher_add_file(tail->watcher, tail->file);
    }
}

static void note_truncation(struct tail *tail)
{
    /* A long file is short well before inotify says so. This waits for the inode's lock. */
    lseek(tail->file, 0, SEEK_DATA);

    /* One change was the truncation, and if the file holds anything then one came after it. */
    struct file_facts facts;
    tail->last_write = watcher_last_change(tail->watcher, tail->watch, tail->seen_at, 1);
    if (file_facts_read(tail->file, "", &facts) && facts.size > 0)
        tail->last_write = watcher_last_change(tail->watcher, tail->watch, tail->seen_at, 2);
    tail->watch = -1; /* it goes with the file to a new tail */
    tail->truncated = true;
}

/* Reads from a little before the place, which proves that those bytes are still what they were.
 * False if they are not, or with `error`. */
static bool read_checked(struct tail *tail, char *space, size_t size, struct excerpt *excerpt)
{
    errno = 0;
    *excerpt = read_excerpt(tail->file, recent_start(tail->mark.offset), space, size);
    tail->error = errno;
    if (tail->error != 0)
        return false;
    if (!excerpt_has_head(*excerpt, &tail->mark) || !excerpt_fits(*excerpt, &tail->mark))
        note_truncation(tail);
    else if (excerpt->start == 0)
        keep_head(&tail->mark, excerpt->bytes);
    return !tail->truncated;
}

void tail_check(struct tail *tail)
{
    char space[RECENT_SIZE];
    struct excerpt excerpt;
    int error = tail->error; /* which only a whole read clears */
    if (tail->file >= 0 && !tail->truncated)
        read_checked(tail, space, sizeof space, &excerpt);
    tail->error = error;
}

/* The file was empty and still is, but has changed since: lines may have come and gone. */
static void check_emptied(struct tail *tail, struct log_output *output)
{
    struct file_facts facts;
    uint64_t last = watcher_last_change(tail->watcher, tail->watch, tail->seen_at, 0);
    uint64_t before = watcher_last_change(tail->watcher, tail->watch, tail->seen_at, 1);
    lseek(tail->file, 0, SEEK_DATA); /* waits for a write that is under way */
    if (!file_facts_read(tail->file, "", &facts) || facts.size > 0)
        return;

    /* To set the file's time, or to truncate it once, loses nothing. */
    int64_t since = tail->mark.last_read;
    tail->mark.last_read = facts.modified;
    struct bookmark bookmark = tail_bookmark(tail);
    if (watcher_has(tail->watcher, tail->watch) &&
        (last == MOMENT_UNKNOWN || before <= tail->seen_at))
        log_store_bookmark(output->sink, &bookmark);
    else
        log_output_lose(output, since, COUNT_UNKNOWN, &bookmark);
}

struct tail_batch {
    struct tail *tail;
    struct excerpt excerpt;
};

static struct bookmark bookmark_at(void *context, const struct log_place *place)
{
    const struct tail_batch *batch = context;
    move_to(batch->tail, batch->excerpt, place->offset);
    batch->tail->mark.cursor = place->cursor;
    return tail_bookmark(batch->tail);
}

static struct text read_ahead(void *tail, uint64_t offset)
{
    static char space[WINDOW_SIZE];
    return read_excerpt(((struct tail *)tail)->file, offset, space, sizeof space).bytes;
}

/* False if the output ran out of room. */
static bool deliver(struct tail *tail, struct log_output *output, struct excerpt excerpt,
                    enum log_sequel sequel)
{
    struct tail_batch batch = {tail, excerpt};
    struct log_place place = {tail->mark.offset, tail->mark.cursor};
    struct text rest = text_after(excerpt.bytes, place.offset - excerpt.start);
    struct log_entry entry;
    tail->mark.last_read = max_i64(log_wall_now(), tail->modified);
    log_parser_set_now(output->parser, tail->modified);
    bool reaches_end = excerpt.start + excerpt.bytes.length >= tail->size;
    log_parser_survey(output->parser, &place.cursor,
                      &(struct log_window){place.offset, rest, reaches_end, read_ahead, tail});

    /* An entry without a time has that of the one before, unless it was seen to come later. */
    tail->follows_time |= place.offset == 0;
    for (size_t size;
         (size = log_parser_take(output->parser, &place.cursor, rest, sequel, &entry));) {
        rest = text_after(rest, size);
        place.offset += size;
        output->counters.bytes += size;
        tail->follows_time |= entry.has_time;
        entry.time = tail->follows_time ? entry.time : 0;
        if (!log_output_stage(output, &entry, place.offset, place.cursor))
            continue;
        log_output_commit(output, bookmark_at, &batch);
        if (rest.length > 0 && !log_output_has_room(output))
            return false;
    }
    log_output_commit(output, bookmark_at, &batch);
    return true;
}

/* The new size becomes the tail's only once the file is known to be intact. */
static bool note_change(struct tail *tail, const struct file_facts *facts)
{
    if (facts->size == tail->size && facts->modified == tail->modified)
        return false;
    tail->modified = facts->modified;
    tail->changed_at = clock_raw_now();
    tail->tried = -1;
    return true;
}

static enum log_sequel sequel_of(const struct tail *tail, const struct tail_timeout *timeout)
{
    int64_t quiet = clock_raw_now() - tail->changed_at;
    enum log_sequel sequel = quiet >= timeout->for_line   ? SEQUEL_LATE
                             : quiet >= timeout->for_join ? SEQUEL_NEW_ENTRY
                                                          : SEQUEL_ANY;
    return sequel > timeout->at_least ? sequel : timeout->at_least;
}

bool tail_read(struct tail *tail, struct log_output *output, const struct tail_timeout *timeout,
               bool its_turn)
{
    static char window[WINDOW_SIZE];
    struct file_facts facts;
    if (!file_facts_read(tail->file, "", &facts)) {
        tail->error = errno;
        return false;
    }
    uint64_t size = facts.size;
    if (size == 0 && tail->mark.head_length == 0 && facts.modified > tail->mark.last_read)
        check_emptied(tail, output);
    bool has_changed = note_change(tail, &facts);
    enum log_sequel sequel = sequel_of(tail, timeout);
    if (tail->tried >= (int)sequel || (tail->tried >= 0 && size == tail->mark.offset)) {
        tail->seen_at = tail->watcher->now;
        return false;
    }

    /* A file that waits is still checked and measured, so that a truncation shows what it took. */
    bool waits = size > tail->mark.offset && !(its_turn && log_output_has_room(output));
    struct excerpt excerpt;
    if (waits && !has_changed)
        return true;
    if (!read_checked(tail, window, waits ? RECENT_SIZE : WINDOW_SIZE, &excerpt))
        return false;
    uint64_t end = excerpt.start + excerpt.bytes.length;
    tail->size = size > end ? size : end;
    tail->seen_at = tail->watcher->now;
    if (waits)
        return true;
    log_parser_set_file(output->parser, tail->path);
    bool is_all = deliver(tail, output, excerpt, end == size ? sequel : SEQUEL_ANY);
    log_output_tell_notices(output, tail->name ?: "a file");
    tail->follows_time &= !is_all || end < size;
    tail->tried = is_all && end == size ? (int)sequel : -1;
    return !is_all || (end < size && excerpt.bytes.length > RECENT_SIZE);
}
