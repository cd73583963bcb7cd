#include "pmda/source/journal/scan.h"

#include "pmda/clock/clock.h"
#include "pmda/source/log/names.h"

#include <unistd.h>

/* How long a file may be incomplete, as while it is being copied, before it counts as damaged. */
#define DAMAGE_WAIT (10 * SECOND)

#define VOLATILE_ROOT "/run/log/journal"
#define PERSISTENT_ROOT "/var/log/journal"

enum {
    GONE_MAX = 100 /* files whose places are kept, in case they come back */
};

/* The files in `root`, and in its directory for `machine`, or for any machine if that is NULL. */
static void list_root(struct listing *listing, const char *root, const char *machine)
{
    struct buffer directory = {0};
    log_name_escape(&directory, root);
    for (int depth = 0; depth < 2; depth++) {
        for (int is_dirty = 0; is_dirty < 2; is_dirty++) {
            char *glob =
                must_format("%s/*.journal%s", buffer_string(&directory), is_dirty ? "~" : "");
            listing_add(listing, glob);
            free(glob);
        }
        buffer_format(&directory, "/%s", machine ? machine : "");
        for (size_t digit = 1; !machine && digit < SD_ID128_STRING_MAX; digit++)
            buffer_add_text(&directory, TEXT("[0-9a-fA-F]"));
    }
    buffer_free(&directory);
}

/* The same places as sd_journal_open_directory(), or as sd_journal_open() for local files. */
static void list_files(struct listing *listing, const char *directory)
{
    char name[SD_ID128_STRING_MAX];
    sd_id128_t machine = SD_ID128_NULL;
    list_root(listing, directory ? directory : VOLATILE_ROOT, NULL);
    if (!directory) {
        sd_id128_get_machine(&machine);
        list_root(listing, PERSISTENT_ROOT, sd_id128_to_string(machine, name));
    }
    listing_finish(listing);
}

static bool store(const struct journal_reader *reader, const struct followed_journal *followed)
{
    struct bookmark bookmark = journal_reader_bookmark(reader, followed);
    return log_store_bookmark(reader->output.sink, &bookmark);
}

/* Pairs a file with its name by inode, which saves opening it. */
static void pair_file(struct listing *listing, struct followed_journal *followed)
{
    struct journal_file *file = &followed->file;
    journal_file_check(file);
    followed->listed = false;
    for (struct found_file *found = NULL;
         (found = listing_find(listing, file->facts.inode, found));)
        if (found->kind == FOUND_MATCH && found->facts.device == file->facts.device &&
            (file->descriptor >= 0 || found->facts.changed == file->facts.changed))
            followed->listed = found->taken = followed->progress != JOURNAL_GONE;
}

static struct followed_journal *find_file(const struct journal_reader *reader, sd_id128_t file_id)
{
    for (size_t i = 0; i < reader->files.count; i++)
        if (sd_id128_equal(reader->files.items[i].file.header.file_id, file_id))
            return &reader->files.items[i];
    return NULL;
}

static void choose_start(struct journal_reader *reader, struct followed_journal *followed)
{
    struct journal_file *file = &followed->file;
    if (reader->mark.kind == JOURNAL_CURSOR_1 && reader->mark.cursor[0])
        journal_file_skip(file, reader->mark.cursor);
    else if (reader->mark.kind == 0 && !reader->output.settings->from_beginning)
        journal_file_skip(file, NULL);
    if (followed->is_volatile && file->place.count > 0 &&
        file->place.time > reader->last_volatile.time)
        reader->last_volatile = file->place;
}

/* A file is known by the id in its header, whatever name and inode it has now. */
static void open_file(struct journal_reader *reader, struct listing *listing,
                      const struct found_file *found)
{
    struct journal_header header;
    int descriptor = listing_open(listing, found);
    if (descriptor < 0)
        return;
    if (!journal_header_read(descriptor, &header)) {
        if (llabs(log_wall_now() - found->facts.changed) < DAMAGE_WAIT)
            reader->needs_scan = true;
        else
            listing_fail(listing, "damaged", found->path);
        close(descriptor);
        return;
    }
    struct followed_journal *followed = find_file(reader, header.file_id);
    if (followed && followed->listed && header.count <= followed->file.header.count) {
        close(descriptor);
        return;
    }
    bool is_new = !followed;
    if (is_new) {
        followed = journal_reader_add(reader, header.file_id);
        followed->is_volatile = text_starts_with(text_of(found->path), TEXT(VOLATILE_ROOT "/"));
        followed->file.place.number = header.count > 0 ? header.first_number - 1 : 0;
        followed->file.place.time = file_facts_age(&found->facts);
    }
    journal_file_open(&followed->file, descriptor, &found->facts, &header);
    followed->listed = true;
    followed->progress = JOURNAL_READING;
    if (is_new)
        choose_start(reader, followed);
    if (!store(reader, followed)) {
        listing_fail(listing, "too many files", found->path);
        journal_reader_drop(reader, (size_t)(followed - reader->files.items));
    }
}

/*
 * How many entries came after the place in a file that is gone, as the numbers in the other files
 * tell. Any number that they lack may be one, but only a plain chain of files gives a count.
 */
static int64_t count_missing(const struct journal_reader *reader, const struct journal_file *gone)
{
    uint64_t last = 0, accounted = gone->place.number;
    bool is_chain = gone->place.number > 0;
    for (size_t i = 0; i < reader->files.count; i++) {
        const struct followed_journal *other = &reader->files.items[i];
        const struct journal_header *header = &other->file.header;
        if (&other->file == gone || other->progress == JOURNAL_GONE)
            continue;
        if (!other->listed || !sd_id128_equal(header->sequence_id, gone->header.sequence_id)) {
            is_chain &= !other->listed && other->progress == JOURNAL_FINISHED;
            continue;
        }
        last = header->last_number > last ? header->last_number : last;
        if (header->first_number > gone->place.number)
            accounted += header->count;
        else if (header->count > 0 && header->last_number > gone->place.number)
            is_chain = false;
    }
    if (last == accounted && last > 0)
        return 0;
    return is_chain && last > accounted ? (int64_t)(last - accounted) : COUNT_UNKNOWN;
}

/* Reports `count` entries, if that is not 0, and stores `bookmark`. */
static void lose(struct journal_reader *reader, int64_t since, int64_t count,
                 struct bookmark bookmark)
{
    bool takes_all = journal_settings_of(reader)->matches.count == 0;
    if (count == 0)
        log_store_bookmark(reader->output.sink, &bookmark);
    else
        log_output_lose(&reader->output, since, takes_all ? count : COUNT_UNKNOWN, &bookmark);
}

/* Gives up on entries that the header counts and libsystemd cannot read. */
static void check_damage(struct journal_reader *reader, struct followed_journal *followed)
{
    struct journal_file *file = &followed->file;
    if (file->stuck_since != 0)
        journal_file_reset(file);
    if (journal_file_has_unread(file)
            ? file->stuck_since == 0 || clock_raw_now() - file->stuck_since < DAMAGE_WAIT
            : file->place.count >= file->header.count)
        return;
    int64_t count = max_i64((int64_t)(file->header.count - file->place.count), 0);
    file->place.number = file->header.last_number;
    file->place.count = file->header.count;
    file->stuck_since = 0;
    lose(reader, file->place.time, count, journal_reader_bookmark(reader, followed));
}

/* `may_be_gone` is false if the listing could have missed the file. */
static void finish_file(struct journal_reader *reader, struct followed_journal *followed,
                        bool may_be_gone)
{
    struct journal_file *file = &followed->file;
    int64_t missing = 0;
    if (file->descriptor >= 0)
        check_damage(reader, followed);
    if (followed->progress == JOURNAL_GONE || journal_file_has_unread(file))
        return;
    if (followed->listed ? file->descriptor < 0 || !file->header.is_archived : !may_be_gone)
        return;
    if (followed->progress == JOURNAL_READING && file->descriptor < 0) {
        /* A flush shows only once the other files are read. */
        if (followed->is_volatile && reader->is_behind)
            return;
        missing = followed->is_volatile && reader->has_seen_flush ? 0 : count_missing(reader, file);
    }
    journal_file_close(file);
    followed->progress = followed->listed ? JOURNAL_FINISHED : JOURNAL_GONE;
    lose(reader, file->place.time, missing, journal_reader_bookmark(reader, followed));
}

/* From now on each file has its own place. If none has the entry at the old one, it is gone. */
static void store_section(struct journal_reader *reader)
{
    struct journal_file old = {0};
    bool is_gone = reader->mark.kind == JOURNAL_CURSOR_1 &&
                   journal_cursor_read(reader->mark.cursor, &old.header.sequence_id, &old.place);
    for (size_t i = 0; i < reader->files.count; i++)
        is_gone &= reader->files.items[i].file.place.time != old.place.time;
    reader->mark =
        (struct journal_section_mark){JOURNAL_SECTION_1, reader->mark.directory_hash, ""};
    lose(reader, old.place.time, is_gone ? count_missing(reader, &old) : 0,
         log_bookmark(reader->output.settings->key, KEY_OF(reader->mark)));
}

static void report_state(struct journal_reader *reader, const struct listing *listing)
{
    const char *directory = journal_settings_of(reader)->directory;
    const char *state = listing->directories.count > 0 ? "no readable journal files" : "missing";
    size_t gone = 0;
    reader->output.counters.files = 0;
    for (size_t i = reader->files.count; i-- > 0;) {
        const struct followed_journal *followed = &reader->files.items[i];
        reader->output.counters.files += followed->file.descriptor >= 0;
        state = followed->listed ? NULL : state;
        if (followed->progress == JOURNAL_GONE && ++gone > GONE_MAX)
            journal_reader_drop(reader, i);
    }
    if (listing->failure.cause)
        log_output_set_state(&reader->output, listing->failure.cause, listing->failure.path);
    else if (state)
        log_output_set_state(&reader->output, state, directory ? directory : PERSISTENT_ROOT);
    else
        log_output_set_state(&reader->output, STATE_FOLLOWING, NULL);
}

void journal_scan(struct journal_reader *reader)
{
    struct listing listing = {.watcher = reader->watcher};
    int64_t started = log_wall_now();
    reader->needs_scan = false;
    list_files(&listing, journal_settings_of(reader)->directory);
    for (size_t i = 0; i < reader->files.count; i++)
        pair_file(&listing, &reader->files.items[i]);
    for (size_t i = 0; i < listing.files.count; i++)
        if (listing.files.items[i].kind == FOUND_MATCH && !listing.files.items[i].taken)
            open_file(reader, &listing, &listing.files.items[i]);

    /* With no file to go by, the start is chosen later, unless there is plainly nothing yet. */
    if (reader->mark.kind != JOURNAL_SECTION_1 &&
        (reader->files.count > 0 || (reader->mark.kind == 0 && !listing.failure.cause)))
        store_section(reader);

    /* A file may be half copied or half renamed, or its file system yet to be mounted. */
    bool may_be_gone = !reader->needs_scan && listing.directories.count > 0 &&
                       !listing_changed_since(&listing, started);
    for (size_t i = 0; i < reader->files.count; i++)
        finish_file(reader, &reader->files.items[i], may_be_gone);
    report_state(reader, &listing);
    listing_clear(&listing);
}
