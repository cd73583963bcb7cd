/*
 * Matches are applied here and not by libsystemd, so that the bookmark stays at the journal's end
 * even for a quiet unit. Only then does a bookmark that was vacuumed away mean a loss.
 */
#include "pmda/source/journal/reader.h"

#include "pmda/clock/clock.h"
#include "pmda/source/journal/entry.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <systemd/sd-journal.h>
#include <time.h>

enum {
    JOURNAL_MARK_1 = 1
};

struct journal_mark {
    uint32_t kind;
    uint32_t directory_hash;
    char cursor[BOOKMARK_VALUE_MAX - 8]; /* of the last entry read; "" before the first */
};

struct journal_reader {
    struct log_output output; /* first, as sections.h needs */
    const struct journal_settings *settings;
    int poller;
    sd_journal *journal;  /* NULL while it cannot be opened */
    int64_t next_attempt; /* raw time */
    int64_t opened_at;    /* wall time */
    bool is_blind; /* inotify is used up or the files are remote, so new files show only on opening
                    */

    struct journal_mark mark;
    bool has_mark;
    bool must_seek;
    bool on_unread; /* the journal stands on an entry that is yet to be read */

    struct journal_entry entry;
    char *cursors[STAGED_MAX]; /* of the staged entries */
};

static const char *directory_of(const struct journal_settings *settings)
{
    return settings->directory ? settings->directory : "the system's journal";
}

static uint32_t hash_directory(const struct journal_settings *settings)
{
    return (uint32_t)text_hash(text_of(directory_of(settings)));
}

static void close_journal(struct journal_reader *reader)
{
    sd_journal_close(reader->journal); /* which takes its descriptor out of the poller */
    reader->journal = NULL;
    reader->next_attempt = 0;
}

struct log_output *journal_reader_open(struct sink *sink, const struct journal_settings *settings,
                                       const struct bookmark *bookmarks, size_t bookmark_count,
                                       int poller)
{
    struct journal_reader *reader = must_calloc(1, sizeof *reader);
    reader->settings = settings;
    reader->poller = poller;
    log_output_open(&reader->output, sink, &settings->shared);
    for (size_t i = 0; i < bookmark_count; i++)
        if (bookmarks[i].key == settings->shared.key && bookmarks[i].length == sizeof reader->mark)
            memcpy(&reader->mark, bookmarks[i].value, sizeof reader->mark);
    reader->mark.cursor[sizeof reader->mark.cursor - 1] = '\0';
    reader->has_mark = reader->mark.kind == JOURNAL_MARK_1 &&
                       reader->mark.directory_hash == hash_directory(settings);
    return &reader->output;
}

void journal_reader_reconfigure(struct log_output *output, const void *settings)
{
    struct journal_reader *reader = (struct journal_reader *)output;
    reader->settings = settings;
    log_output_reconfigure(output, &reader->settings->shared);
    if (reader->mark.directory_hash != hash_directory(settings)) {
        close_journal(reader);
        reader->has_mark = false;
    }
}

void journal_reader_close(struct log_output *output)
{
    struct journal_reader *reader = (struct journal_reader *)output;
    close_journal(reader);
    journal_entry_free(&reader->entry);
    log_output_close(&reader->output);
    free(reader);
}

/* NULL leaves the mark where it is. */
static struct bookmark move_mark(struct journal_reader *reader, const char *cursor)
{
    struct bookmark bookmark = {.key = reader->settings->shared.key, .length = sizeof reader->mark};
    if (cursor && strlen(cursor) < sizeof reader->mark.cursor)
        strncpy(reader->mark.cursor, cursor, sizeof reader->mark.cursor - 1);
    memcpy(bookmark.value, &reader->mark, sizeof reader->mark);
    return bookmark;
}

/* For the caller to free; NULL if the journal stands on no entry. */
static char *current_cursor(const struct journal_reader *reader)
{
    char *cursor = NULL;
    return sd_journal_get_cursor(reader->journal, &cursor) < 0 ? NULL : cursor;
}

/* A cursor is "s=SEQUENCE;i=NUMBER;b=BOOT;m=TIME;t=WALL TIME;x=HASH", in hexadecimal. */
static struct text cursor_part(const char *cursor, char letter)
{
    for (const char *at = cursor; *at; at += strspn(at, ";")) {
        struct text part = {at, strcspn(at, ";")};
        if (at[0] == letter && at[1] == '=')
            return text_after(part, 2);
        at += part.length;
    }
    return TEXT("");
}

static uint64_t cursor_number(const char *cursor, char letter)
{
    return strtoull(cursor_part(cursor, letter).data, NULL, 16);
}

static bool agree_on(const char *one, const char *other, char letter)
{
    return text_equal(cursor_part(one, letter), cursor_part(other, letter));
}

/* The bookmark's own entry has been vacuumed away, and `next` is the first that is left. */
static void report_gap(struct journal_reader *reader, const char *next)
{
    const char *last = reader->mark.cursor;
    int64_t missing = COUNT_UNKNOWN;
    if (agree_on(last, next, 's') && cursor_number(next, 'i') > cursor_number(last, 'i'))
        missing = (int64_t)(cursor_number(next, 'i') - cursor_number(last, 'i') - 1);
    if (missing == 0)
        return;
    int64_t since = (int64_t)(cursor_number(last, 't') % (INT64_MAX / MICROSECOND)) * MICROSECOND;
    log_output_lose(&reader->output, since,
                    reader->settings->match_count > 0 ? COUNT_UNKNOWN : missing, NULL);
}

/* Goes to the bookmark. False if nothing is left at or after it, so that it must be sought again.
 */
static bool seek_mark(struct journal_reader *reader)
{
    const char *last = reader->mark.cursor;
    reader->on_unread = false;
    if (last[0] == '\0')
        return sd_journal_seek_head(reader->journal) >= 0;
    char *found = NULL;
    if (sd_journal_seek_cursor(reader->journal, last) < 0 ||
        sd_journal_next(reader->journal) <= 0 || !(found = current_cursor(reader)))
        return false;
    /* An entry is numbered anew when journald moves it from /run to /var. */
    reader->on_unread = !agree_on(last, found, 't') || !agree_on(last, found, 'x');
    if (reader->on_unread)
        report_gap(reader, found);
    free(found);
    return true;
}

static void set_first_mark(struct journal_reader *reader)
{
    char *cursor = NULL;
    if (reader->journal && !reader->settings->shared.from_beginning &&
        sd_journal_seek_tail(reader->journal) >= 0 && sd_journal_previous(reader->journal) > 0)
        cursor = current_cursor(reader);
    reader->mark = (struct journal_mark){JOURNAL_MARK_1, hash_directory(reader->settings), ""};
    reader->has_mark = true;
    struct bookmark bookmark = move_mark(reader, cursor);
    log_store_bookmark(reader->output.sink, &bookmark);
    free(cursor);
}

static void report_failure(struct journal_reader *reader, int error)
{
    log_output_set_state(&reader->output, log_state_of_error(error),
                         directory_of(reader->settings));
}

static bool open_journal(struct journal_reader *reader)
{
    const char *directory = reader->settings->directory;
    if (clock_raw_now() < reader->next_attempt)
        return false;
    reader->next_attempt = clock_raw_now() + SECOND;
    int64_t opened_at = clock_read(CLOCK_REALTIME);
    int result = directory ? sd_journal_open_directory(&reader->journal, directory, 0)
                           : sd_journal_open(&reader->journal, SD_JOURNAL_LOCAL_ONLY);
    if (result < 0) {
        reader->journal = NULL;
        report_failure(reader, -result);
        if (result == -ENOENT && !reader->has_mark)
            set_first_mark(reader); /* all that it comes to hold is new */
        return false;
    }
    sd_journal_set_data_threshold(reader->journal, LOG_ENTRY_MAX);
    int changes = sd_journal_get_fd(reader->journal);
    reader->is_blind = changes < 0 || sd_journal_reliable_fd(reader->journal) <= 0;
    if (changes >= 0)
        epoll_ctl(reader->poller, EPOLL_CTL_ADD, changes, &(struct epoll_event){.events = EPOLLIN});
    reader->opened_at = opened_at;
    if (!reader->has_mark)
        set_first_mark(reader);
    reader->must_seek = true;
    return true;
}

static void parse_current(struct journal_reader *reader, struct log_entry *parsed)
{
    const struct journal_settings *settings = reader->settings;
    struct journal_entry *entry = &reader->entry;
    const void *data;
    size_t length;
    journal_entry_reset(entry);
    sd_journal_restart_data(reader->journal);
    while (sd_journal_enumerate_available_data(reader->journal, &data, &length) > 0)
        journal_entry_add(entry, (struct text){data, length}, settings->matches,
                          settings->match_count);
    *parsed = (struct log_entry){.role = ROLE_NONE};
    if (!journal_entry_matches(entry, settings->matches, settings->match_count))
        return;

    uint64_t received = 0;
    sd_journal_get_realtime_usec(reader->journal, &received);
    int64_t time = entry->time ? entry->time : (int64_t)(received * MICROSECOND);
    log_parser_set_now(reader->output.parser, time);
    log_parser_read(reader->output.parser, buffer_text(&entry->message),
                    buffer_text(&entry->fields), parsed);
    reader->output.counters.bytes += entry->message.length;

    /* The journal's time is in no doubt, as one in the message is unless its form is given. */
    const struct log_format *format = &settings->shared.format;
    if (!parsed->has_time || !(format->time_format || format->time_field))
        parsed->time = time;
    parsed->has_time = true;
    parsed->pid = entry->pid;
}

/* The offset is an index of `cursors`. */
static void bookmark_at(void *context, const struct log_place *place, struct bookmark *bookmark)
{
    struct journal_reader *reader = context;
    *bookmark = move_mark(reader, reader->cursors[place->offset]);
}

/*
 * Steps to the next entry: 1, 0 at the end, or a negative errno. Reading past an entry in a file
 * that we do not yet know of would lose it. So an entry from after `looked`, the wall time at which
 * we last looked for files, is left as `on_unread` until we have looked again.
 */
static int step(struct journal_reader *reader, int64_t looked)
{
    uint64_t received = 0;
    if (reader->on_unread) {
        reader->on_unread = false;
        return 1;
    }
    int result = sd_journal_next(reader->journal);
    if (result > 0 && sd_journal_get_realtime_usec(reader->journal, &received) >= 0)
        reader->on_unread = received >= (uint64_t)(looked / MICROSECOND);
    /* Opening the journal again would not get past an entry from the future. */
    if (reader->on_unread && reader->is_blind)
        reader->on_unread = received <= (uint64_t)(clock_read(CLOCK_REALTIME) / MICROSECOND);
    return result;
}

/* 1 if more may be waiting, 0 at the end, or a negative errno. */
static int read_entries(struct journal_reader *reader, int64_t looked)
{
    int result = 1;
    size_t count = 0;
    for (bool full = false; !full && (result = step(reader, looked)) > 0 && !reader->on_unread;
         count++) {
        struct log_entry parsed;
        parse_current(reader, &parsed);
        reader->cursors[count] = current_cursor(reader);
        full = log_output_stage(&reader->output, &parsed, count, (struct log_cursor){0});
    }
    log_output_commit(&reader->output, bookmark_at, reader);
    while (count > 0)
        free(reader->cursors[--count]);
    log_output_post(&reader->output);
    return result;
}

/* libsystemd passes over files that it may not open without a word. */
static void report_files(struct journal_reader *reader)
{
    uint64_t size = 0;
    if (sd_journal_get_usage(reader->journal, &size) >= 0 && size == 0)
        log_output_set_state(&reader->output, "no readable journal files",
                             directory_of(reader->settings));
    else
        log_output_set_state(&reader->output, STATE_FOLLOWING, NULL);
}

bool journal_reader_read(struct log_output *output)
{
    struct journal_reader *reader = (struct journal_reader *)output;
    if (!reader->journal && !open_journal(reader))
        return false;
    int64_t looked = reader->is_blind ? reader->opened_at : clock_read(CLOCK_REALTIME);
    int result = sd_journal_process(reader->journal);
    if (result == SD_JOURNAL_INVALIDATE || reader->must_seek) {
        report_files(reader);
        reader->must_seek = !seek_mark(reader);
    }
    if (result >= 0)
        result = reader->must_seek ? 0 : read_entries(reader, looked);
    if (result < 0)
        report_failure(reader, -result);
    if (result < 0 || (reader->is_blind && (result == 0 || reader->on_unread))) {
        close_journal(reader);
        reader->next_attempt = clock_raw_now() + SECOND;
        return false;
    }
    return result > 0;
}
