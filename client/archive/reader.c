#include "client/archive/reader.h"

#include "client/archive/input.h"

#include <stdlib.h>

enum {
    RECORD_MAX = 128 * 1024 * 1024,
    SEARCH_STEP = 64 * 1024
};

/* How far from the archive's start the time of a record found after damage may be. */
#define PLAUSIBLE_AGE (3660 * (86400 * SECOND))

struct archive_reader {
    const struct archive *archive;
    struct archive_position position; /* the offset counts only while `input` is NULL */
    struct input *input;
    bool told_of_cut;
    struct buffer values; /* the record's pmValueSets */
    struct buffer sets;   /* and pointers to them */
};

struct archive_reader *archive_reader_new(const struct archive *archive)
{
    struct archive_reader *reader = must_calloc(1, sizeof *reader);

    reader->archive = archive;
    return reader;
}

void archive_reader_free(struct archive_reader *reader)
{
    if (!reader)
        return;
    input_close(reader->input);
    buffer_free(&reader->values);
    buffer_free(&reader->sets);
    free(reader);
}

struct archive_position archive_reader_tell(const struct archive_reader *reader)
{
    struct archive_position position = reader->position;

    if (reader->input)
        position.offset = input_offset(reader->input);
    return position;
}

static void seek_in_volume(struct archive_reader *reader)
{
    input_seek(reader->input, max_i64(reader->position.offset, reader->archive->label.size));
}

void archive_reader_seek(struct archive_reader *reader, struct archive_position position)
{
    if (position.volume != reader->position.volume) {
        input_close(reader->input);
        reader->input = NULL;
    }
    reader->position = position;
    if (reader->input)
        seek_in_volume(reader);
}

off_t archive_bytes_before(const struct archive *archive, struct archive_position position)
{
    off_t bytes = position.offset;

    for (size_t i = 0; i < position.volume && i < archive->volume_count; i++)
        bytes += archive->volumes[i].size;
    return bytes;
}

off_t archive_bytes_after(const struct archive *archive, struct archive_position position)
{
    return archive_bytes_before(archive, (struct archive_position){archive->volume_count, 0}) -
           archive_bytes_before(archive, position);
}

static size_t head_size(const struct archive_reader *reader)
{
    return WORD + wire_time_size(reader->archive->label.version) + WORD;
}

static bool is_record_length(const struct archive_reader *reader, size_t length)
{
    return length >= head_size(reader) + WORD && length <= RECORD_MAX && length % WORD == 0;
}

/* The whole record at the input, if its two lengths agree. */
static char *peek_record(struct archive_reader *reader, size_t *length)
{
    char *bytes = input_peek(reader->input, WORD);

    if (!bytes || !is_record_length(reader, *length = wire_word(bytes)))
        return NULL;
    bytes = input_peek(reader->input, *length);
    return bytes && wire_word(bytes + *length - WORD) == *length ? bytes : NULL;
}

static bool may_start_record(const struct archive_reader *reader, const char *head)
{
    const struct archive_label *label = &reader->archive->label;
    int64_t time = wire_time(head + WORD, label->version);

    return is_record_length(reader, wire_word(head)) && time >= 0 &&
           llabs(time - label->start) < PLAUSIBLE_AGE &&
           wire_word(head + head_size(reader) - WORD) < wire_word(head) / (2 * WORD);
}

/* Moves past damage to the next whole record. False if there is none. */
static bool find_record(struct archive_reader *reader)
{
    size_t length, head = head_size(reader), step = SEARCH_STEP;

    for (size_t at = 1; step > head;) {
        const char *bytes = input_peek(reader->input, step);
        if (!bytes) {
            step = step > 2 * head ? step / 2 : step - 1;
            continue;
        }
        while (at + head < step && !may_start_record(reader, bytes + at))
            at++;
        input_skip(reader->input, at);
        if (peek_record(reader, &length))
            return true;
        at = 1;
    }
    return false;
}

/* The part of a record that is being taken apart. */
struct record_cursor {
    char *payload;
    size_t at, size;
    size_t blocks_from; /* values lie in order; none may be converted twice */
    bool is_torn;
};

static bool take_word(struct record_cursor *cursor, uint32_t *word)
{
    if (cursor->size - cursor->at < WORD)
        return false;
    *word = wire_word(cursor->payload + cursor->at);
    cursor->at += WORD;
    return true;
}

static bool point_to_block(struct record_cursor *cursor, uint32_t place, pmValue *value)
{
    size_t offset = ((size_t)place - VALUE_OFFSET_BASE) * WORD;

    if (place < VALUE_OFFSET_BASE || offset < cursor->blocks_from || offset < cursor->at ||
        offset >= cursor->size ||
        !wire_swap_value(cursor->payload + offset, cursor->size - offset, true, &cursor->is_torn))
        return false;
    value->value.pval = (pmValueBlock *)(cursor->payload + offset);
    cursor->blocks_from = offset + value->value.pval->vlen;
    return true;
}

static bool take_set(struct record_cursor *cursor, struct buffer *values)
{
    uint32_t pmid, count, format = PM_VAL_INSITU, instance, word;

    if (!take_word(cursor, &pmid) || !take_word(cursor, &count))
        return false;
    size_t value_count = (int32_t)count > 0 ? count : 0;
    if (value_count > 0 &&
        (!take_word(cursor, &format) || value_count > (cursor->size - cursor->at) / (2 * WORD)))
        return false;
    pmValueSet *set = (pmValueSet *)(values->data + values->length);
    *set = (pmValueSet){.pmid = pmid, .numval = (int32_t)count, .valfmt = (int)format};
    values->length += sizeof *set + value_count * sizeof(pmValue);
    for (pmValue *value = set->vlist; value < set->vlist + value_count; value++) {
        if (!take_word(cursor, &instance) || !take_word(cursor, &word))
            return false;
        *value = (pmValue){.inst = (int32_t)instance, .value.lval = (int32_t)word};
        if (format != PM_VAL_INSITU && !point_to_block(cursor, word, value))
            return false;
    }
    return true;
}

static bool decode(struct archive_reader *reader, char *bytes, size_t length,
                   struct archive_record *record)
{
    int version = reader->archive->label.version;
    struct record_cursor cursor = {bytes + WORD, wire_time_size(version), length - FRAME_SIZE, 0,
                                   false};
    uint32_t count;

    record->time = wire_time(cursor.payload, version);
    if (record->time < 0 || !take_word(&cursor, &count) || count > length / (2 * WORD))
        return false;
    reader->values.length = reader->sets.length = 0;
    /* Enough for any record of this length, so that the sets never move. */
    buffer_reserve(&reader->values,
                   count * sizeof(pmValueSet) + length / (2 * WORD) * sizeof(pmValue));
    for (uint32_t i = 0; i < count; i++) {
        const char *set = reader->values.data + reader->values.length;
        if (!take_set(&cursor, &reader->values))
            return false;
        buffer_add(&reader->sets, &set, sizeof set);
    }
    record->sets = (pmValueSet *const *)reader->sets.data;
    record->count = count;
    record->is_torn = cursor.is_torn;
    return true;
}

static void next_volume(struct archive_reader *reader)
{
    archive_reader_seek(reader, (struct archive_position){reader->position.volume + 1, 0});
}

/* Whether the place was not yet in the archive when that was found. */
static bool is_being_written(const struct archive_reader *reader, off_t offset)
{
    const struct archive_volume *volume = &reader->archive->volumes[reader->position.volume];

    return reader->position.volume + 1 == reader->archive->volume_count &&
           !input_suffix_length(volume->path) &&
           (offset >= volume->size || reader->archive->is_growing);
}

/* As archive_reader_next(), with 0 at the end of the volume. */
static int next_in_volume(struct archive_reader *reader, struct archive_record *record,
                          struct error *error)
{
    const char *path = reader->archive->volumes[reader->position.volume].path;
    long long from = input_offset(reader->input);
    size_t length;
    char *bytes = peek_record(reader, &length);

    if (bytes) {
        input_skip(reader->input, length);
        if (decode(reader, bytes, length, record))
            return 1;
    } else if (!input_peek(reader->input, 1) && !input_failure(reader->input)) {
        return 0;
    } else if (!find_record(reader)) {
        const char *failure = input_failure(reader->input);
        if (!failure && is_being_written(reader, from))
            return 0;
        error_set(error, "%s is cut short or damaged from byte %lld on%s%s", path, from,
                  failure ? ": " : "", failure ? failure : "");
        reader->told_of_cut |= reader->position.volume + 1 == reader->archive->volume_count;
        next_volume(reader);
        return -1;
    }
    error_set(error, "%s is damaged from byte %lld to %lld", path, from,
              (long long)input_offset(reader->input));
    return -1;
}

/* PCP's own tools may have compressed it since it was found. */
static struct input *open_volume(const struct archive_volume *volume, struct error *error)
{
    char *path = input_locate(volume->path);
    struct input *input = input_open(path ? path : volume->path, error);

    free(path);
    return input;
}

int archive_reader_next(struct archive_reader *reader, struct archive_record *record,
                        struct error *error)
{
    const struct archive *archive = reader->archive;

    while (reader->position.volume < archive->volume_count) {
        const struct archive_volume *volume = &archive->volumes[reader->position.volume];
        if (!reader->input) {
            if (!(reader->input = open_volume(volume, error))) {
                next_volume(reader);
                return -1;
            }
            seek_in_volume(reader);
        }
        int got = next_in_volume(reader, record, error);
        if (got != 0)
            return got;
        next_volume(reader);
        if (reader->position.volume < archive->volume_count &&
            volume[1].number != volume->number + 1) {
            error_set(error, "%s.%d is missing", archive->base, volume->number + 1);
            return -1;
        }
    }
    if (!archive->is_cut_short || reader->told_of_cut)
        return 0;
    reader->told_of_cut = true;
    error_set(error, "%s is cut short: its index tells of later records", archive->base);
    return -1;
}
