#include "pmda/history/history.h"

#include <pcp/pmapi.h>
#include <stdlib.h>

enum {
    GRAIN = 64 << 10, /* a multiple of every page size, and larger than any record */
    EVICTION_STEP = 128 << 10
};

struct stored_bookmark {
    uint32_t source;
    uint32_t length; /* 0 for a free place */
    uint64_t key;
    char value[BOOKMARK_VALUE_MAX];
};

struct history_commit {
    uint64_t head, next_index;
    uint64_t place; /* in `bookmarks`, or BOOKMARKS_MAX for none */
    struct stored_bookmark bookmark;
};

struct history_file {
    struct state_header header;
    uint64_t epoch;
    char boot_id[40];
    uint64_t tail;
    uint64_t commit_count; /* the last commit is commits[commit_count % 2] */
    struct history_commit commits[2];
    uint64_t bookmark_places; /* none beyond these was ever used */
    struct stored_bookmark bookmarks[BOOKMARKS_MAX];
    uint64_t dropped_loss; /* one more than the index of the last loss that was overwritten */
    /* These are 0 in a file of release 0.2 or earlier. */
    int64_t dropped_until;
    uint64_t is_open;
    int64_t begun_at;
};

#define RING_OFFSET ((sizeof(struct history_file) + GRAIN - 1) / GRAIN * GRAIN)

static const struct state_format format = {"history", "WEAVEHI", 2, 1};

static struct history_file *stored(const struct history *history)
{
    return (struct history_file *)history->file.data;
}

static void set_tail(struct history *history, uint64_t tail)
{
    stored(history)->tail = history->tail = tail;
    history->lap = tail - tail % history->capacity;
}

static void find_ring(struct history *history)
{
    history->capacity = history->file.size - RING_OFFSET;
    history->ring = history->file.data + RING_OFFSET;
    state_file_mirror(&history->file, RING_OFFSET, GRAIN);
    history->grains =
        must_realloc(history->grains, history->capacity / GRAIN, sizeof *history->grains);
    for (size_t i = 0; i < history->capacity / GRAIN; i++)
        history->grains[i] = (struct grain_start){0, clock_read(CLOCK_REALTIME)};
    history->next_stop = 0;
}

static void create_file(struct history *history, size_t capacity)
{
    state_file_create(&history->file, history->directory, &format,
                      RING_OFFSET + capacity / GRAIN * GRAIN);
    find_ring(history);
}

/* A kill may have come between the commit and this, so it is also done again at the start. */
static void apply_bookmark(struct history_file *file)
{
    const struct history_commit *commit = &file->commits[file->commit_count % 2];

    if (commit->place >= BOOKMARKS_MAX)
        return;
    file->bookmarks[commit->place] = commit->bookmark;
    if (commit->place >= file->bookmark_places)
        file->bookmark_places = commit->place + 1;
}

/* Returns whether the host has booted since the file was last opened. */
static bool note_boot(struct history_file *file)
{
    char boot_id[sizeof file->boot_id] = "";
    FILE *kernel = fopen("/proc/sys/kernel/random/boot_id", "re");

    if (kernel) {
        if (!fgets(boot_id, sizeof boot_id, kernel))
            boot_id[0] = '\0';
        fclose(kernel);
    }
    bool changed = memcmp(boot_id, file->boot_id, sizeof boot_id) != 0;
    memcpy(file->boot_id, boot_id, sizeof boot_id);
    return changed;
}

/* After a crash of the host, only some pages may have reached the disk. */
static bool is_valid(const struct history *history)
{
    if (history->tail > history->head || history->head - history->tail > history->capacity ||
        history->tail % 8 != 0)
        return false;
    uint64_t index = history_oldest_index(history);
    for (uint64_t at = history->tail; at < history->head;) {
        const struct history_record *record = history_at(history, at);
        if (!record_is_valid(record, history->head - at) || record->index != index)
            return false;
        index = record_next_index(record);
        at += record->size;
    }
    return index == history->next_index;
}

static void recover(struct history *history)
{
    struct history_file *file = stored(history);
    const struct history_commit *commit = &file->commits[file->commit_count % 2];

    find_ring(history);
    set_tail(history, file->tail);
    history->head = commit->head / 8 * 8;
    history->next_index = commit->next_index;
    file->bookmark_places = min_size(file->bookmark_places, BOOKMARKS_MAX);
    apply_bookmark(file);
    if (!is_valid(history)) {
        /* Indexes go on, so whoever had yet to read these records is told of the loss. */
        pmNotifyErr(LOG_WARNING, "the records in %s/%s are damaged, and are dropped",
                    history->directory, format.name);
        set_tail(history, history->head);
        file->dropped_loss = history->next_index;
        file->dropped_until = 0;
    }
    if (history->tail > 0 && file->dropped_until == 0)
        file->dropped_until = clock_read(CLOCK_REALTIME);
}

void history_open(struct history *history, const char *directory, size_t capacity)
{
    *history = (struct history){.directory = directory};
    enum state_found found =
        state_file_open(&history->file, directory, &format, RING_OFFSET + HISTORY_SIZE_MIN);

    if (found == STATE_OPENED && history->file.size % GRAIN != 0) {
        pmNotifyErr(LOG_WARNING, "%s/%s is cut short; starting a new one", directory, format.name);
        state_file_close(&history->file);
        found = STATE_UNREADABLE;
    }
    if (found == STATE_OPENED) {
        recover(history);
    } else {
        create_file(history, capacity);
        stored(history)->epoch = random_id();
        stored(history)->dropped_until = found == STATE_MISSING ? 0 : clock_read(CLOCK_REALTIME);
        stored(history)->commits[0].place = BOOKMARKS_MAX;
        state_file_publish(&history->file, directory, &format);
    }
    history->epoch = stored(history)->epoch;
    history->from_earlier_boot = note_boot(stored(history));
    history->host_crashed = history->from_earlier_boot && stored(history)->is_open;
    stored(history)->is_open = true;
    stored(history)->begun_at = stored(history)->begun_at ?: clock_read(CLOCK_REALTIME);
    history->appended = history->last_loss_end = history->head;
    history->appended_index = history->next_index;
}

void history_close(struct history *history)
{
    stored(history)->is_open = false;
    state_file_close(&history->file);
    free(history->grains);
}

static struct grain_start *grain_at(const struct history *history, uint64_t offset)
{
    return &history->grains[offset % history->capacity / GRAIN];
}

static void evict_below(struct history *history, uint64_t offset)
{
    uint64_t tail = history->tail, shortcut = grain_at(history, offset)->offset;

    if (history->last_loss_end <= tail && shortcut > tail && shortcut <= offset &&
        shortcut <= history->head)
        tail = shortcut;
    while (tail < offset && tail < history->head) {
        const struct history_record *record = history_at(history, tail);
        if (record->head.type == EVENT_LOSS)
            stored(history)->dropped_loss = record->index + 1;
        tail += record->size;
    }
    if (history->before_eviction)
        history->before_eviction(history->eviction_context, tail);
    stored(history)->dropped_until = grain_at(history, offset + GRAIN - 1)->appended_at;
    state_barrier();
    set_tail(history, tail);
    state_barrier();
}

int64_t history_dropped_until(const struct history *history)
{
    return stored(history)->dropped_until;
}

int64_t history_whole_since(const struct history *history)
{
    return history_dropped_until(history) ?: stored(history)->begun_at;
}

bool history_has_dropped_loss(const struct history *history, uint64_t index)
{
    return stored(history)->dropped_loss > index;
}

void history_resize(struct history *history, size_t capacity)
{
    capacity = capacity / GRAIN * GRAIN;
    if (capacity == history->capacity)
        return;
    if (history->head - history->tail > capacity)
        evict_below(history, history->head - capacity);
    struct history old = *history;

    create_file(history, capacity);
    *stored(history) = *stored(&old);
    set_tail(history, old.tail);
    for (uint64_t at = old.tail; at < old.head;) {
        const struct history_record *record = history_at(&old, at);
        memcpy(history->ring + at % capacity, record, record->size);
        at += record->size;
    }
    state_file_publish(&history->file, history->directory, &format);
    state_file_close(&old.file);
}

void history_make_room(struct history *history, size_t size)
{
    uint64_t end = history->appended + size, grain = end - end % GRAIN;

    if (grain + GRAIN - history->tail > history->capacity)
        evict_below(history, grain + EVICTION_STEP - history->capacity);
    *grain_at(history, end) = (struct grain_start){history->appended, clock_read(CLOCK_REALTIME)};
    history->next_stop = grain + GRAIN - 1;
}

/* The bookmark's own place, else a free one, else BOOKMARKS_MAX. */
static size_t place_for(const struct history_file *file, uint32_t source, uint64_t key)
{
    size_t free_place = file->bookmark_places;

    for (size_t i = file->bookmark_places; i-- > 0;) {
        const struct stored_bookmark *bookmark = &file->bookmarks[i];
        if (bookmark->length == 0)
            free_place = i;
        else if (bookmark->source == source && bookmark->key == key)
            return i;
    }
    return free_place;
}

bool history_commit(struct history *history, uint32_t source, const struct bookmark *bookmark)
{
    struct history_file *file = stored(history);
    struct history_commit *commit = &file->commits[(file->commit_count + 1) % 2];

    /* An idle agent should leave the file clean, and the disk at rest. */
    if (!bookmark && history->appended == history->head)
        return true;
    commit->head = history->head = history->appended;
    commit->next_index = history->next_index = history->appended_index;
    commit->place = bookmark ? place_for(file, source, bookmark->key) : BOOKMARKS_MAX;
    if (bookmark) {
        commit->bookmark = (struct stored_bookmark){
            .source = source,
            .length = min_size(bookmark->length, BOOKMARK_VALUE_MAX),
            .key = bookmark->key,
        };
        memcpy(commit->bookmark.value, bookmark->value, commit->bookmark.length);
    }
    state_barrier();
    file->commit_count++;
    state_barrier();
    apply_bookmark(file);
    return !bookmark || bookmark->length == 0 || commit->place < BOOKMARKS_MAX;
}

struct bookmark *history_bookmarks(const struct history *history, uint32_t source, size_t *count)
{
    const struct history_file *file = stored(history);
    struct bookmark *bookmarks = must_calloc(file->bookmark_places, sizeof *bookmarks);

    *count = 0;
    for (size_t i = 0; i < file->bookmark_places; i++) {
        const struct stored_bookmark *found = &file->bookmarks[i];
        if (found->length == 0 || found->source != source)
            continue;
        struct bookmark *copy = &bookmarks[(*count)++];
        copy->key = found->key;
        copy->length = min_size(found->length, BOOKMARK_VALUE_MAX);
        memcpy(copy->value, found->value, copy->length);
    }
    return bookmarks;
}
