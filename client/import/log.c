/* Log files, plain or compressed: whatever is text and has times in it. */
#include "client/archive/input.h"
#include "client/base/files.h"
#include "client/import/log_events.h"
#include "client/import/settings.h"
#include "metrics/log/parser.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

enum {
    BLOCK_SIZE = 2 * LOG_ENTRY_MAX,
    SAMPLE_SIZE = 4096,
    UNTIMED_MAX = 100000, /* entries at the start, before we conclude that a file is no log */
};

struct log_file {
    char *path, *name;
    const char *decompressor; /* or NULL */
    struct log_format format;
    int64_t modified, first_time;
    off_t size;              /* decompressed */
    struct log_cursor start; /* with what the survey found */
    struct buffer notices;   /* the survey's, each with its NUL */
};

/* One pass over the entries. */
struct log_pass {
    const struct log_file *log;
    struct input *input, *ahead; /* the second is for the survey, if that needs one */
    struct log_parser *parser;
    struct log_cursor cursor;
    struct text block, rest; /* what was peeked at, and what is left of that */
    bool is_last_block;
};

/* A writer that does not append leaves one when its file is truncated. Whole code units go. */
static struct text skip_hole(struct text bytes)
{
    while (text_starts_with(bytes, TEXT("\0\0\0\0")))
        bytes = text_after(bytes, 4);
    return bytes;
}

/* Text has few control characters, and NULs only in holes and in UTF-16 or UTF-32. */
static bool looks_like_text(struct text head)
{
    struct buffer text = {0};
    size_t odd = 0, length = 0;

    head = skip_hole(head);
    for (int i = 0;
         i < 3 && head.length > 0 && head.data[0] == '\0' && encoding_detect(head) == ENCODING_UTF8;
         i++)
        head = text_after(head, 1);
    encoding_convert(&text, encoding_detect(head), head);
    for (struct text rest = buffer_text(&text); (rest = skip_hole(rest)).length > 0;
         rest = text_after(rest, 1), length++)
        odd += (uint8_t)rest.data[0] < ' ' && !memchr("\t\n\r\f\b\a\033", rest.data[0], 7);
    buffer_free(&text);
    return odd * 20 <= length;
}

static bool detect(const char *path, struct text head)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           (log_compression(head) || looks_like_text(head));
}

/* Up to `most` bytes. */
static struct text peek_some(struct input *input, size_t most)
{
    size_t there = input_peek(input, most) ? most : 0;

    while (most - there > 1) {
        size_t middle = there + (most - there) / 2;
        *(input_peek(input, middle) ? &there : &most) = middle;
    }
    return (struct text){there ? input_peek(input, there) : "", there};
}

static bool pass_open(struct log_pass *pass, const struct log_file *log, struct error *error)
{
    *pass = (struct log_pass){log, input_open_with(log->path, log->decompressor, error),
                              .cursor = log->start};
    if (!pass->input)
        return false;
    pass->parser = log_parser_new(&log->format);
    log_parser_set_now(pass->parser, log->modified);
    return true;
}

static void pass_close(struct log_pass *pass)
{
    log_parser_free(pass->parser);
    input_close(pass->input);
    input_close(pass->ahead);
}

static struct text read_ahead(void *context, uint64_t offset)
{
    struct log_pass *pass = context;
    struct error unused; /* the pass meets the same failure */

    if (!pass->ahead &&
        !(pass->ahead = input_open_with(pass->log->path, pass->log->decompressor, &unused)))
        return TEXT("");
    input_seek(pass->ahead, (off_t)offset);
    return peek_some(pass->ahead, BLOCK_SIZE);
}

static void next_block(struct log_pass *pass)
{
    input_skip(pass->input, pass->block.length - pass->rest.length);
    pass->block = pass->rest = peek_some(pass->input, BLOCK_SIZE);
    pass->is_last_block = pass->block.length < BLOCK_SIZE;
    log_parser_survey(pass->parser, &pass->cursor,
                      &(struct log_window){(uint64_t)input_offset(pass->input), pass->block,
                                           pass->is_last_block, read_ahead, pass});
}

static bool pass_next(struct log_pass *pass, struct log_entry *entry)
{
    for (;;) {
        size_t taken = pass->rest.length == 0
                           ? 0
                           : log_parser_take(pass->parser, &pass->cursor, pass->rest,
                                             pass->is_last_block ? SEQUEL_NONE : SEQUEL_ANY, entry);
        if (taken > 0) {
            pass->rest = text_after(pass->rest, taken);
            if (entry->role != ROLE_NONE)
                return true;
        } else if (pass->is_last_block) {
            return false;
        } else {
            next_block(pass);
        }
    }
}

/* What the first bytes said may have been of a hole, or of compression. */
static bool check_text(const struct log_file *log, struct input *input, struct error *error)
{
    struct text sample;

    while ((sample = peek_some(input, SAMPLE_SIZE)).length == SAMPLE_SIZE &&
           skip_hole(sample).length < SAMPLE_SIZE / 2)
        input_skip(input, SAMPLE_SIZE - skip_hole(sample).length);
    if (!looks_like_text(sample))
        return error_set(error,
                         log->decompressor
                             ? "%s: only logs are read while compressed; decompress it first"
                             : "%s is neither a PCP archive nor a trace of a known format",
                         log->path);
    if (sample.length == 0 && input_failure(input))
        return error_set(error, "%s: %s", log->path, input_failure(input));
    input_seek(input, 0);
    return true;
}

/* A log without lines has no events; one without times cannot be placed. */
static bool find_first_time(struct log_file *log, struct log_pass *pass, struct error *error)
{
    struct log_entry entry;
    const char *notice;
    int count = 0;

    next_block(pass);
    log->start = pass->cursor;
    while ((notice = log_parser_next_notice(pass->parser)))
        buffer_add(&log->notices, notice, strlen(notice) + 1);
    log->first_time = log->modified;
    for (; count < UNTIMED_MAX && pass_next(pass, &entry); count++) {
        if (entry.has_time) {
            log->first_time = entry.time;
            return true;
        }
    }
    if (log->format.ignores_times || count == 0)
        return true;
    if ((notice = log_parser_next_notice(pass->parser)))
        return error_set(error, "%s: %s, in a [log] section for 'pmweave import --config'",
                         log->path, notice);
    return error_set(error,
                     "%s is no archive or trace, and as a log it has no times that are "
                     "recognised; set time_format or time_field in a [log] section for 'pmweave "
                     "import --config'",
                     log->path);
}

/* Only the end is read, where it can be reached. */
static void find_range(struct log_file *log, struct log_pass *pass, struct time_range *range)
{
    struct log_entry entry;
    off_t tail = (log->size - BLOCK_SIZE + 4) & ~(off_t)3; /* between characters in UTF-16 too */

    if (!log->decompressor && tail > BLOCK_SIZE) {
        input_seek(pass->input, tail);
        pass->block = pass->rest = TEXT("");
        pass->cursor.in_long_line = true; /* or at least in the middle of one */
    }
    *range = (struct time_range){log->first_time, log->first_time};
    while (pass_next(pass, &entry))
        if (entry.has_time)
            *range = (struct time_range){min_i64(range->start, entry.time),
                                         max_i64(range->end, entry.time)};
    log->size = input_offset(pass->input) + (off_t)pass->block.length;
}

static bool load_zone(const char *name, struct buffer *contents)
{
    char *path = must_format("%s/%s", getenv("TZDIR") ?: "/usr/share/zoneinfo", name);
    struct error unused;
    bool ok = file_read(path, contents, &unused);

    free(path);
    return ok;
}

static bool configure(struct log_file *log, struct error *error)
{
    const struct config_section *section = import_settings.log_section;
    const struct config_entry *named = section ? config_find(section, "name") : NULL;
    const char *name = named                         ? named->value
                       : section && section->name[0] ? section->name
                                                     : path_last_part(log->path);
    struct buffer scratch = {0};

    log->name = text_dup(event_clean_name(text_of(name), &scratch));
    buffer_free(&scratch);
    if (import_settings.log_section_count > 1)
        return error_set(error, "the configuration has several logs; choose one with --section");
    return log_format_read(&log->format, import_settings.config, section, load_zone, error);
}

static bool examine(struct log_file *log, struct trace_info *info, struct error *error)
{
    struct log_pass pass;
    struct stat status;

    if (stat(log->path, &status) < 0)
        return error_set(error, "cannot open %s: %s", log->path, strerror(errno));
    log->modified = status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec;
    log->size = status.st_size;
    struct input *raw = input_open_with(log->path, NULL, error);
    if (!raw)
        return false;
    log->decompressor = log_compression(peek_some(raw, SAMPLE_SIZE));
    input_close(raw);
    if (!pass_open(&pass, log, error))
        return false;
    bool ok = check_text(log, pass.input, error) && find_first_time(log, &pass, error);
    if (ok)
        find_range(log, &pass, &info->range);
    pass_close(&pass);
    return ok;
}

static void close_log(void *trace)
{
    struct log_file *log = trace;

    log_format_clear(&log->format);
    buffer_free(&log->notices);
    free(log->path);
    free(log->name);
    free(log);
}

static void *open_log(const char *path, struct trace_info *info, struct error *error)
{
    struct log_file *log = must_calloc(1, sizeof *log);

    log->path = must_strdup(path);
    if (configure(log, error) && examine(log, info, error))
        return log;
    close_log(log);
    return NULL;
}

static bool read_log(void *trace, struct time_range window, struct trace_output *output,
                     struct error *error)
{
    const struct log_file *log = trace;
    struct log_events events;
    struct log_entry entry;
    struct log_pass pass;
    int64_t time = log->first_time;
    off_t reported = 0;

    (void)window; /* a log's times need not be in order */
    if (!pass_open(&pass, log, error))
        return false;
    log_events_open(&events, output, text_of(log->name), log->format.span_timeout);
    for (size_t at = 0; at < log->notices.length; at += strlen(log->notices.data + at) + 1)
        trace_notice(output, log->notices.data + at);
    while (events.wants_more && pass_next(&pass, &entry)) {
        time = entry.time = entry.has_time ? entry.time : time;
        log_events_put(&events, &entry);
        if (events.wants_more && input_offset(pass.input) != reported) {
            reported = input_offset(pass.input);
            events.wants_more =
                trace_progress(output, (double)reported / (double)max_i64(log->size, reported));
        }
    }
    log_events_close(&events);
    for (const char *notice; (notice = log_parser_next_notice(pass.parser));)
        trace_notice(output, notice);
    bool ok = !input_failure(pass.input) ||
              error_set(error, "%s: %s", log->path, input_failure(pass.input));
    pass_close(&pass);
    return ok;
}

static const struct trace_format log_file_format = {
    .name = "log",
    .last_resort = true,
    .detect = detect,
    .open = open_log,
    .read = read_log,
    .close = close_log,
};
FORMAT_REGISTER(log_file_format);
