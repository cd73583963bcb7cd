#include "pmda/source/log/tail.h"

#include "pmda/clock/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    RECENT_SIZE = 1024,
    WINDOW_SIZE = LOG_ENTRY_MAX + 65536
};

_Static_assert(sizeof(struct tail_mark) <= BOOKMARK_VALUE_MAX, "a mark must fit in a bookmark");

/* Bytes of a file from the offset `start` on. */
struct view {
    uint64_t start;
    struct text bytes;
};

static struct view read_view(int file, uint64_t start, char *space, size_t size)
{
    ssize_t length = pread(file, space, size, (off_t)start);
    return (struct view){start, {space, length > 0 ? (size_t)length : 0}};
}

static uint64_t recent_start(uint64_t offset)
{
    return offset > RECENT_SIZE ? offset - RECENT_SIZE : 0;
}

/* `view` must reach from recent_start(offset) to `offset`. */
static uint64_t hash_before(struct view view, uint64_t offset)
{
    uint64_t from = recent_start(offset);
    return text_hash((struct text){view.bytes.data + (from - view.start), offset - from});
}

/* `view` starts at recent_start() of the mark's offset. */
static bool view_fits(struct view view, const struct tail_mark *mark)
{
    if (view.start == 0 && (view.bytes.length < mark->head_length ||
                            memcmp(view.bytes.data, mark->head, mark->head_length) != 0))
        return false;
    return view.start + view.bytes.length >= mark->offset &&
           hash_before(view, mark->offset) == mark->recent_hash;
}

static void keep_head(struct tail_mark *mark, struct text start)
{
    mark->head_length = (uint32_t)min_size(start.length, sizeof mark->head);
    memcpy(mark->head, start.data, mark->head_length);
}

bool tail_fits(const struct tail *tail, int file)
{
    char space[RECENT_SIZE];
    return view_fits(read_view(file, recent_start(tail->mark.offset), space, sizeof space),
                     &tail->mark);
}

bool tail_starts_like(const struct tail *tail, int file)
{
    char space[sizeof tail->mark.head];
    struct text start = read_view(file, 0, space, tail->mark.head_length).bytes;
    return start.length > 0 && memcmp(start.data, tail->mark.head, start.length) == 0;
}

bool tail_is_copied_in(const struct tail *tail, int file, uint64_t size)
{
    char ours[RECENT_SIZE], theirs[RECENT_SIZE];
    uint64_t start = recent_start(size);
    return text_equal(read_view(tail->file, start, ours, size - start).bytes,
                      read_view(file, start, theirs, size - start).bytes);
}

/* `view` starts at recent_start(offset) or before. */
static void move_to(struct tail *tail, struct view view, uint64_t offset)
{
    tail->mark.offset = offset;
    tail->mark.recent_hash = hash_before(view, offset);
}

void tail_skip(struct tail *tail)
{
    char space[RECENT_SIZE];
    struct view view = read_view(tail->file, recent_start(tail->size), space,
                                 tail->size - recent_start(tail->size));
    if (view.start + view.bytes.length != tail->size)
        return;
    move_to(tail, view, tail->size);
    if (view.start == 0)
        keep_head(&tail->mark, view.bytes);
}

/* A line that is half written is still to come. */
static void skip_whole_lines(struct tail *tail)
{
    char *space = must_calloc(LOG_ENTRY_MAX, 1);
    struct text start = read_view(tail->file, 0, space, RECENT_SIZE).bytes;
    keep_head(&tail->mark, start);
    tail->mark.cursor = log_cursor_for(start);

    enum encoding encoding = tail->mark.cursor.encoding;
    size_t unit = encoding_unit_size(encoding), length = min_size(tail->size, LOG_ENTRY_MAX);
    struct view view = read_view(tail->file, (tail->size - length) / unit * unit, space, length);
    size_t end = view.bytes.length / unit * unit;
    for (; end > 0; end -= unit) {
        uint32_t last = encoding_unit(encoding, space + end - unit);
        if (last == '\n' || last == '\r')
            break;
    }
    free(space);
    tail->size = view.start + end;
    tail_skip(tail);
}

void tail_attach(struct tail *tail, int file, const struct file_facts *facts)
{
    tail->file = file;
    tail->device = facts->device;
    tail->mark.inode = facts->inode;
    tail->mark.born = facts->born;
    tail->mark.uid = facts->uid;
    tail->mark.gid = facts->gid;
    tail->mark.mode = facts->mode;
    tail->truncated = tail->searched = false;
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
    tail->key = text_hash((struct text){(const char *)unique, sizeof unique});
    tail->mark = (struct tail_mark){.kind = MARK_TAIL_1,
                                    .section = section,
                                    .copies_since = min_i64(now, facts->modified),
                                    .last_read = now,
                                    .recent_hash = text_hash(TEXT(""))};
    tail_attach(tail, file, facts);
    if (at_end)
        skip_whole_lines(tail);
    return tail;
}

struct tail *tail_restore(struct watcher *watcher, const struct bookmark *bookmark,
                          uint64_t section)
{
    struct tail_mark mark;
    memcpy(&mark, bookmark->value, sizeof mark);
    if (bookmark->length != sizeof mark || mark.kind != MARK_TAIL_1 || mark.section != section ||
        mark.head_length > sizeof mark.head)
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

void tail_free(struct tail *tail)
{
    watcher_remove(tail->watcher, tail->watch);
    if (tail->file >= 0)
        close(tail->file);
    free(tail->name);
    free(tail);
}

struct bookmark tail_bookmark(const struct tail *tail)
{
    struct bookmark bookmark = {.key = tail->key, .length = sizeof tail->mark};
    memcpy(bookmark.value, &tail->mark, sizeof tail->mark);
    return bookmark;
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

void tail_check(struct tail *tail)
{
    errno = 0;
    if (tail->file >= 0 && !tail->truncated && !tail_fits(tail, tail->file) && errno == 0)
        note_truncation(tail);
}

struct reading {
    struct tail *tail;
    struct view view;
};

static void bookmark_at(void *context, const struct log_place *place, struct bookmark *bookmark)
{
    const struct reading *reading = context;
    move_to(reading->tail, reading->view, place->offset);
    reading->tail->mark.cursor = place->cursor;
    *bookmark = tail_bookmark(reading->tail);
}

static void deliver(struct tail *tail, struct log_output *output, struct view view,
                    enum log_sequel sequel)
{
    struct reading reading = {tail, view};
    struct log_place place = {tail->mark.offset, tail->mark.cursor};
    struct text rest = text_after(view.bytes, place.offset - view.start);
    struct log_entry entry;
    tail->mark.last_read = log_wall_now();
    log_parser_set_now(output->parser, tail->modified);

    for (size_t size;
         (size = log_parser_take(output->parser, &place.cursor, rest, sequel, &entry));) {
        rest = text_after(rest, size);
        place.offset += size;
        output->counters.bytes += size;
        if (log_output_stage(output, &entry, place.offset, place.cursor))
            log_output_commit(output, bookmark_at, &reading);
    }
    log_output_commit(output, bookmark_at, &reading);
}

/* The new size becomes the tail's only once the file is known to be intact. */
static void note_change(struct tail *tail, const struct file_facts *facts)
{
    if (facts->size != tail->size || facts->modified != tail->modified) {
        tail->modified = facts->modified;
        tail->changed_at = clock_raw_now();
        tail->tried = -1;
    }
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
               struct buffer *window)
{
    struct file_facts facts;
    if (!file_facts_read(tail->file, "", &facts)) {
        tail->error = errno;
        return false;
    }
    uint64_t size = facts.size;
    note_change(tail, &facts);
    enum log_sequel sequel = sequel_of(tail, timeout);
    if (tail->tried >= (int)sequel || (tail->tried >= 0 && size == tail->mark.offset)) {
        tail->seen_at = tail->watcher->now;
        return false;
    }

    /* One read gives the new bytes and proves that those before them are still what they were. */
    char *space = buffer_reserve(window, WINDOW_SIZE);
    errno = 0;
    struct view view = read_view(tail->file, recent_start(tail->mark.offset), space, WINDOW_SIZE);
    tail->error = errno;
    if (tail->error != 0)
        return false;
    if (!view_fits(view, &tail->mark)) {
        note_truncation(tail);
        return false;
    }
    if (view.start == 0)
        keep_head(&tail->mark, view.bytes);
    uint64_t end = view.start + view.bytes.length;
    bool more = end < size && view.bytes.length > RECENT_SIZE;
    tail->size = size > end ? size : end;
    tail->seen_at = tail->watcher->now;
    tail->tried = end == size ? (int)sequel : -1;
    deliver(tail, output, view, end == size ? sequel : SEQUEL_ANY);
    return more;
}

/* Only a file that nobody has open for writing can be leased. We give the lease back at once. */
enum tail_writers tail_writers(const struct tail *tail)
{
    /* Should the lease be broken meanwhile, the usual SIGIO would end the agent. */
    if (fcntl(tail->file, F_SETSIG, SIGURG) != 0)
        return WRITERS_UNKNOWN;
    if (fcntl(tail->file, F_SETLEASE, F_RDLCK) != 0)
        return errno == EAGAIN ? WRITERS_SOME : WRITERS_UNKNOWN;
    fcntl(tail->file, F_SETLEASE, F_UNLCK);
    return WRITERS_NONE;
}
