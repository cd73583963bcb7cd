#include "pmda/source/journal/file.h"

#include "metrics/log/parser.h"
#include "pmda/clock/clock.h"
#include "pmda/source/bus_error.h"

#include <endian.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* The start of the header, as systemd's "Journal File Format" gives it; little-endian. */
struct stored_journal_header {
    char signature[8];
    uint32_t flags[2];
    uint8_t state, reserved[7];
    sd_id128_t file_id, machine_id, boot_id, sequence_id;
    uint64_t header_size, arena_size, tables[4], last_object, objects;
    uint64_t count, last_number, first_number;
};

enum {
    STATE_ARCHIVED = 2
};

static _Thread_local volatile sig_atomic_t has_faulted;

/* libsystemd maps the file. It takes zeros for damage, and then returns. */
static bool replace_page(void *address)
{
    size_t size = (size_t)getpagesize();
    has_faulted = true;
    return mmap((char *)address - (uintptr_t)address % size, size, PROT_READ,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

static void begin_reading(void)
{
    bus_error_catch(replace_page);
    has_faulted = false;
}

bool journal_header_read(int file, struct journal_header *header)
{
    struct stored_journal_header stored;
    if (pread(file, &stored, sizeof stored, 0) != sizeof stored ||
        memcmp(stored.signature, "LPKSHHRH", sizeof stored.signature) != 0 ||
        lseek(file, 0, SEEK_END) <
            (off_t)(le64toh(stored.header_size) + le64toh(stored.arena_size)))
        return false;
    *header = (struct journal_header){
        .file_id = stored.file_id,
        .sequence_id = stored.sequence_id,
        .count = le64toh(stored.count),
        .first_number = le64toh(stored.first_number),
        .last_number = le64toh(stored.last_number),
        .is_archived = stored.state == STATE_ARCHIVED,
    };
    return true;
}

/* "s=SEQUENCE;i=NUMBER;b=BOOT;m=MONOTONIC;t=WALL TIME;x=HASH", all in hexadecimal. */
bool journal_cursor_read(const char *cursor, sd_id128_t *sequence_id, struct journal_place *place)
{
    const size_t digits = 2 * sizeof(sd_id128_t);
    const char *number = strstr(cursor, ";i="), *boot = strstr(cursor, ";b="),
               *monotonic = strstr(cursor, ";m="), *time = strstr(cursor, ";t=");
    if (!number || !boot || !monotonic || !time)
        return false;
    place->number = strtoull(number + 3, NULL, 16);
    place->monotonic = strtoull(monotonic + 3, NULL, 16);
    place->time = (int64_t)(strtoull(time + 3, NULL, 16) % (INT64_MAX / MICROSECOND)) * MICROSECOND;
    return text_decode_hex(text_cut(text_of(cursor + 2), digits), sequence_id, digits / 2) &&
           text_decode_hex(text_cut(text_of(boot + 3), digits), &place->boot_id, digits / 2);
}

static bool read_place(const struct journal_file *file, struct journal_place *place)
{
    char *cursor = NULL;
    sd_id128_t unused;
    bool good = sd_journal_get_cursor(file->journal, &cursor) >= 0 &&
                journal_cursor_read(cursor, &unused, place) && !has_faulted;
    free(cursor);
    return good;
}

/* Opens the file in libsystemd, before the entry that follows the place. */
static bool attach(struct journal_file *file)
{
    char path[40], cursor[80];
    begin_reading();
    if (file->journal)
        return true;
    snprintf(path, sizeof path, "/proc/self/fd/%d", file->descriptor);
    snprintf(cursor, sizeof cursor, "s=" SD_ID128_FORMAT_STR ";i=%" PRIx64,
             SD_ID128_FORMAT_VAL(file->header.sequence_id), file->place.number + 1);
    if (sd_journal_open_files(&file->journal, (const char *[]){path, NULL}, 0) < 0)
        return false;
    sd_journal_set_data_threshold(file->journal, LOG_ENTRY_MAX);
    if (file->header.count > 0)
        sd_journal_seek_cursor(file->journal, cursor);
    return true;
}

void journal_file_reset(struct journal_file *file)
{
    sd_journal_close(file->journal);
    file->journal = NULL;
    file->has_next = false;
}

void journal_file_close(struct journal_file *file)
{
    journal_file_reset(file);
    if (file->descriptor >= 0)
        close(file->descriptor);
    file->descriptor = -1;
    file->stuck_since = 0;
}

void journal_file_open(struct journal_file *file, int descriptor, const struct file_facts *facts,
                       const struct journal_header *header)
{
    journal_file_close(file);
    file->descriptor = descriptor;
    file->facts = *facts;
    file->header = *header;
    attach(file); /* now, since libsystemd opens no file that has been deleted */
}

bool journal_file_check(struct journal_file *file)
{
    struct journal_header header;
    if (file->descriptor < 0)
        return true;
    if (journal_header_read(file->descriptor, &header) &&
        sd_id128_equal(header.file_id, file->header.file_id)) {
        file->header = header;
        return true;
    }
    journal_file_close(file);
    file->facts = (struct file_facts){0};
    return false;
}

void journal_file_skip(struct journal_file *file, const char *cursor)
{
    struct journal_place place;
    if (attach(file) &&
        (cursor ? sd_journal_seek_cursor(file->journal, cursor)
                : sd_journal_seek_tail(file->journal)) >= 0 &&
        sd_journal_previous(file->journal) > 0 && read_place(file, &place)) {
        int later = sd_journal_next_skip(file->journal, INT_MAX);
        journal_file_check(file);
        place.count = file->header.count - (uint64_t)max_i64(later, 0);
        file->place = place;
    } else if (!cursor && file->header.count > 0) {
        file->place.number = file->header.last_number; /* its end is damaged */
        file->place.count = file->header.count;
    }
    journal_file_reset(file);
    attach(file);
}

bool journal_file_peek(struct journal_file *file)
{
    if (file->has_next || !journal_file_has_unread(file))
        return file->has_next;
    file->has_next = attach(file) && sd_journal_next(file->journal) > 0 &&
                     read_place(file, &file->next) && file->next.number > file->place.number;
    file->next.count = file->place.count + 1;
    if (has_faulted)
        journal_file_reset(file);
    if (file->has_next || file->stuck_since == 0)
        file->stuck_since = file->has_next ? 0 : clock_raw_now();
    return file->has_next;
}

bool journal_file_take(struct journal_file *file, struct journal_entry *entry)
{
    const void *data;
    size_t length;
    int result;
    begin_reading();
    journal_entry_reset(entry);
    sd_journal_restart_data(file->journal);
    while ((result = sd_journal_enumerate_available_data(file->journal, &data, &length)) > 0)
        journal_entry_add(entry, (struct text){data, length});

    /* An entry that is damaged for good is delivered as far as it goes. */
    if (result < 0)
        journal_file_check(file);
    if (has_faulted)
        journal_file_reset(file);
    if (!file->has_next)
        return false;
    file->place = file->next;
    file->has_next = false;
    return true;
}
