#include "pmda/source/journal/reader.h"

struct journal_file_mark {
    uint32_t kind;
    uint16_t progress, is_volatile;
    uint64_t section;
    sd_id128_t file_id, sequence_id;
    struct journal_place place;
};

static uint32_t hash_directory(const struct journal_reader *reader)
{
    const char *directory = journal_settings_of(reader)->directory;
    return (uint32_t)text_hash(text_of(directory ? directory : "the system's journal"));
}

struct followed_journal *journal_reader_add(struct journal_reader *reader, sd_id128_t file_id)
{
    const uint64_t unique[] = {reader->output.settings->key, file_id.qwords[0], file_id.qwords[1]};
    struct followed_journal *followed = ARRAY_PUSH(reader->files);
    *followed = (struct followed_journal){.key = text_hash(KEY_OF(unique)),
                                          .file = {.descriptor = -1, .header.file_id = file_id}};
    return followed;
}

void journal_reader_drop(struct journal_reader *reader, size_t index)
{
    struct followed_journal *followed = &reader->files.items[index];
    log_store_bookmark(reader->output.sink, &(struct bookmark){.key = followed->key});
    journal_file_close(&followed->file);
    array_drop(followed, reader->files.count-- - index, 1, sizeof *followed);
}

static struct bookmark bookmark_for(const struct journal_reader *reader,
                                    const struct followed_journal *followed,
                                    struct journal_place place)
{
    const struct journal_header *header = &followed->file.header;
    struct journal_file_mark mark = {JOURNAL_FILE_1,
                                     followed->progress,
                                     followed->is_volatile,
                                     reader->output.settings->key,
                                     header->file_id,
                                     header->sequence_id,
                                     place};
    return log_bookmark(followed->key, KEY_OF(mark));
}

struct bookmark journal_reader_bookmark(const struct journal_reader *reader,
                                        const struct followed_journal *followed)
{
    return bookmark_for(reader, followed, followed->file.place);
}

static void restore_file(struct journal_reader *reader, const struct bookmark *bookmark)
{
    struct journal_file_mark mark;
    memcpy(&mark, bookmark->value, sizeof mark);
    if (bookmark->length != sizeof mark || mark.kind != JOURNAL_FILE_1 ||
        mark.section != reader->output.settings->key)
        return;
    struct followed_journal *followed = journal_reader_add(reader, mark.file_id);
    followed->file.header.sequence_id = mark.sequence_id;
    followed->file.place = mark.place;
    followed->progress = mark.progress;
    followed->is_volatile = mark.is_volatile;
    if (mark.is_volatile && mark.place.time > reader->last_volatile.time)
        reader->last_volatile = mark.place;
}

void journal_reader_open(void *opaque, struct watcher *watcher, const struct bookmark *bookmarks,
                         size_t bookmark_count)
{
    struct journal_reader *reader = opaque;
    reader->watcher = watcher;
    reader->is_behind = true;
    for (const struct bookmark *at = bookmarks; at < bookmarks + bookmark_count; at++)
        if (at->key == reader->output.settings->key && at->length == sizeof reader->mark)
            memcpy(&reader->mark, at->value, sizeof reader->mark);
    reader->mark.cursor[sizeof reader->mark.cursor - 1] = '\0';
    journal_reader_reconfigure(reader);
    for (size_t i = 0; i < bookmark_count && reader->mark.kind == JOURNAL_SECTION_1; i++)
        restore_file(reader, &bookmarks[i]);
}

void journal_reader_reconfigure(void *opaque)
{
    struct journal_reader *reader = opaque;
    if (reader->mark.directory_hash == hash_directory(reader))
        return;
    reader->mark = (struct journal_section_mark){.directory_hash = hash_directory(reader)};
    reader->last_volatile = (struct journal_place){0};
    while (reader->files.count > 0)
        journal_reader_drop(reader, reader->files.count - 1);
}

void journal_reader_close(void *opaque)
{
    struct journal_reader *reader = opaque;
    for (size_t i = 0; i < reader->files.count; i++)
        journal_file_close(&reader->files.items[i].file);
    free(reader->files.items);
    merge_free(&reader->by_time);
    journal_entry_free(&reader->entry);
}

bool journal_reader_owns(const void *opaque, uint64_t key)
{
    const struct journal_reader *reader = opaque;
    for (size_t i = 0; i < reader->files.count; i++)
        if (reader->files.items[i].key == key)
            return true;
    return false;
}

/* A flush copies the entries under /run into a file under /var, with their times. */
static bool is_flushed_copy(struct journal_reader *reader, const struct followed_journal *followed)
{
    const struct journal_place *place = &followed->file.place;
    if (followed->is_volatile)
        reader->last_volatile = *place;
    bool is_copy = !followed->is_volatile && reader->last_volatile.count > 0 &&
                   sd_id128_equal(place->boot_id, reader->last_volatile.boot_id) &&
                   place->monotonic <= reader->last_volatile.monotonic;
    reader->has_seen_flush |= is_copy;
    return is_copy;
}

/* An entry's original comes just before its flushed copy. */
static int64_t order_of_next(const struct followed_journal *followed)
{
    return followed->file.next.time + !followed->is_volatile;
}

static void parse_entry(struct journal_reader *reader, int64_t received, struct log_entry *parsed)
{
    const struct journal_entry *entry = &reader->entry;
    int64_t time = entry->time ? entry->time : received;
    log_parser_read(reader->output.parser, buffer_text(&entry->message),
                    buffer_text(&entry->fields), time, parsed);
    log_output_tell_notices(&reader->output, "journal");
    reader->output.counters.bytes += entry->message.length;
    parsed->pid = entry->pid;
}

/* The offset is an index of `staged`. */
static struct bookmark bookmark_at(void *context, const struct log_place *place)
{
    const struct journal_reader *reader = context;
    return bookmark_for(reader, reader->staging, reader->staged[place->offset]);
}

/* Stages the entry that was just taken. Returns whether it is time to commit. */
static bool stage_entry(struct journal_reader *reader, const struct followed_journal *followed,
                        size_t index)
{
    struct log_entry parsed = {.role = ROLE_NONE};
    /* A batch has one bookmark, and so the entries of one file. */
    if (followed != reader->staging)
        log_output_commit(&reader->output, bookmark_at, reader);
    reader->staging = followed;
    reader->staged[index] = followed->file.place;
    if (!is_flushed_copy(reader, followed) && journal_entry_matches(&reader->entry))
        parse_entry(reader, followed->file.place.time, &parsed);
    return log_output_stage(&reader->output, &parsed, index, (struct log_cursor){0});
}

bool journal_reader_read(struct journal_reader *reader)
{
    struct merge *by_time = &reader->by_time;
    by_time->count = 0;
    for (size_t i = 0; i < reader->files.count; i++) {
        struct followed_journal *followed = &reader->files.items[i];
        reader->needs_scan |= !journal_file_check(&followed->file);
        if (journal_file_peek(&followed->file))
            merge_add(by_time, i, order_of_next(followed));
    }
    bool may_read = by_time->count > 0 && log_output_has_room(&reader->output), is_full = false;
    reader->entry.matches = &journal_settings_of(reader)->matches;
    for (size_t taken = 0; may_read && by_time->count > 0 && taken < STAGED_MAX && !is_full;) {
        struct followed_journal *followed = &reader->files.items[by_time->entries[0].stream];
        bool is_taken = journal_file_take(&followed->file, &reader->entry);
        reader->needs_scan |= !is_taken;
        if (is_taken)
            is_full = stage_entry(reader, followed, taken++);
        if (is_taken && journal_file_peek(&followed->file))
            merge_advance(by_time, order_of_next(followed));
        else
            merge_drop(by_time);
    }
    log_output_commit(&reader->output, bookmark_at, reader);
    reader->is_behind = by_time->count > 0;
    return may_read && reader->is_behind;
}
