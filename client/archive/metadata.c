#include "client/archive/metadata.h"

#include "client/archive/input.h"

#include <stdlib.h>

enum {
    METADATA_RECORD_MAX = 256 * 1024 * 1024,
    DESC_SIZE = 5 * WORD,
    LABEL_SIZE = 2 * WORD,
};

/* Reading past the end gives zeros and sets `is_overrun`. */
struct metadata_cursor {
    struct text rest;
    bool is_overrun;
};

static struct text take_bytes(struct metadata_cursor *cursor, size_t length)
{
    cursor->is_overrun |= length > cursor->rest.length;
    struct text bytes = {cursor->rest.data, cursor->is_overrun ? 0 : length};

    cursor->rest = text_after(cursor->rest, bytes.length);
    return bytes;
}

static uint32_t take_word(struct metadata_cursor *cursor)
{
    struct text bytes = take_bytes(cursor, WORD);

    return bytes.length ? wire_word(bytes.data) : 0;
}

/* A negative one is an error code in the place of a list. */
static size_t take_count(struct metadata_cursor *cursor)
{
    return max_i64(0, (int32_t)take_word(cursor));
}

static bool has_string_at(struct text bytes, size_t offset)
{
    return offset < bytes.length && memchr(bytes.data + offset, '\0', bytes.length - offset);
}

static bool check_desc(struct metadata_cursor *cursor)
{
    take_bytes(cursor, DESC_SIZE);
    for (size_t names = take_count(cursor); names > 0 && !cursor->is_overrun; names--)
        if (take_bytes(cursor, take_word(cursor)).length >= MAXPATHLEN)
            return false;
    return cursor->rest.length == 0;
}

static bool read_indom(struct metadata_cursor *cursor, uint32_t tag, struct instance_names *names)
{
    int version = tag == TAG_INDOM_V2 ? 2 : 3;
    struct text time = take_bytes(cursor, wire_time_size(version));
    uint32_t indom = take_word(cursor);
    size_t size = take_count(cursor) * WORD;
    struct text numbers = take_bytes(cursor, size), offsets = take_bytes(cursor, size);

    for (size_t at = 0; at < offsets.length; at += WORD) {
        uint32_t offset = wire_word(offsets.data + at);
        if (tag == TAG_INDOM_DELTA && offset == UINT32_MAX) /* it was removed */
            continue;
        if (!has_string_at(cursor->rest, offset))
            return false;
        instance_names_add(names, indom, (int)wire_word(numbers.data + at),
                           wire_time(time.data, version), cursor->rest.data + offset);
    }
    return true;
}

/* Each label is the places and lengths of its name and value in the JSON. */
static bool check_labels(struct metadata_cursor *cursor, uint32_t tag)
{
    take_bytes(cursor, wire_time_size(tag == TAG_LABELS_V2 ? 2 : 3) + 2 * WORD);
    for (size_t sets = take_count(cursor); sets > 0 && !cursor->is_overrun; sets--) {
        take_word(cursor);
        size_t json_length = take_bytes(cursor, take_word(cursor)).length;
        struct text labels = take_bytes(cursor, take_count(cursor) * LABEL_SIZE);
        for (size_t at = 0; at < labels.length; at += LABEL_SIZE) {
            uint32_t name = wire_word(labels.data + at), value = wire_word(labels.data + at + WORD);
            if ((name >> 16) + (name >> 8 & 0xff) > json_length ||
                (value >> 16) + (value & 0xffff) > json_length)
                return false;
        }
    }
    return true;
}

/* After a text of another kind libpcp loses its place in the file. */
static bool check_text(struct metadata_cursor *cursor)
{
    uint32_t kind = take_word(cursor);

    return (kind & (PM_TEXT_ONELINE | PM_TEXT_HELP)) && (kind & (PM_TEXT_PMID | PM_TEXT_INDOM)) &&
           has_string_at(cursor->rest, WORD);
}

static bool read_record(struct text payload, struct instance_names *names)
{
    struct metadata_cursor cursor = {.rest = payload};
    uint32_t tag = take_word(&cursor);
    bool is_sound = true; /* libpcp refuses a kind that it does not know */

    if (tag == TAG_DESC)
        is_sound = check_desc(&cursor);
    else if (tag == TAG_INDOM_V2 || tag == TAG_INDOM || tag == TAG_INDOM_DELTA)
        is_sound = read_indom(&cursor, tag, names);
    else if (tag == TAG_LABELS_V2 || tag == TAG_LABELS)
        is_sound = check_labels(&cursor, tag);
    else if (tag == TAG_TEXT)
        is_sound = check_text(&cursor);
    return is_sound && !cursor.is_overrun;
}

static bool read_records(struct input *input, struct instance_names *names)
{
    for (const char *bytes; (bytes = input_peek_unaligned(input, FRAME_SIZE));) {
        size_t length = wire_word(bytes);
        if (length < FRAME_SIZE || length > METADATA_RECORD_MAX ||
            !(bytes = input_peek_unaligned(input, length)) ||
            wire_word(bytes + length - WORD) != length ||
            !read_record((struct text){bytes + WORD, length - FRAME_SIZE}, names))
            return false;
        input_skip(input, length);
    }
    return !input_peek_unaligned(input, 1);
}

bool metadata_read(const struct archive *archive, struct instance_names *names)
{
    char *name = must_format("%s.meta", archive->base), *path = input_locate(name);
    struct error for_libpcp;
    struct input *input = path ? input_open(path, &for_libpcp) : NULL;

    if (input)
        input_seek(input, (off_t)archive->label.size);
    bool is_sound = !input || read_records(input, names);
    input_close(input);
    free(path);
    free(name);
    return is_sound;
}
