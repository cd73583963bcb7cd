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
    struct log_format format;
    int64_t modified, first_time;
    off_t size; /* decompressed */
};

/* One pass over the entries. */
struct log_pass {
    struct input *input;
    struct log_parser *parser;
    struct log_cursor cursor;
    struct text block, rest; /* what was peeked at, and what is left of that */
    bool is_last_block;
};

/* Text has few control characters, and NULs only as halves of UTF-16. */
static bool looks_like_text(struct text head)
{
    size_t odd = 0, nuls[2] = {0};
    for (size_t i = 0; i < head.length; i++) {
        uint8_t byte = head.data[i];
        nuls[i % 2] += byte == 0;
        odd += byte < ' ' && byte != 0 && !strchr("\t\n\r\f\b\a\033", byte);
    }
    return head.length > 0 && (odd + min_size(nuls[0], nuls[1])) * 20 <= head.length;
}

static bool detect(const char *path, struct text head)
{
    return log_compression(head) ? input_suffix_length(path) > 0 : looks_like_text(head);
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
    *pass = (struct log_pass){.input = input_open(log->path, error)};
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
            input_skip(pass->input, pass->block.length - pass->rest.length);
            pass->block = pass->rest = peek_some(pass->input, BLOCK_SIZE);
            pass->is_last_block = pass->block.length < BLOCK_SIZE;
        }
    }
}

static bool find_first_time(struct log_file *log, struct log_pass *pass, struct error *error)
{
    struct log_entry entry;

    log->first_time = log->modified;
    if (input_suffix_length(log->path) && !looks_like_text(peek_some(pass->input, SAMPLE_SIZE)))
        return error_set(error, "%s: %s", log->path,
                         input_failure(pass->input)
                             ?: "only logs are read while compressed; decompress it first");
    for (int i = 0; i < UNTIMED_MAX && pass_next(pass, &entry); i++) {
        if (entry.has_time) {
            log->first_time = entry.time;
            return true;
        }
    }
    return log->format.ignores_times ||
           error_set(error,
                     "%s is no archive or trace, and as a log it has no times that are "
                     "recognised; see pmweave-import(1)",
                     log->path);
}

/* Only the end is read, where it can be reached. */
static void find_range(struct log_file *log, struct log_pass *pass, struct time_range *range)
{
    struct log_entry entry;
    off_t tail = (log->size - BLOCK_SIZE) & ~(off_t)3; /* between characters in UTF-16 too */

    if (!input_suffix_length(log->path) && tail > BLOCK_SIZE) {
        input_seek(pass->input, tail);
        pass->block = pass->rest = TEXT("");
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
    return !section || log_format_read(&log->format, section, load_zone, error);
}

static bool survey(struct log_file *log, struct trace_info *info, struct error *error)
{
    struct log_pass pass;
    struct stat status;

    if (stat(log->path, &status) < 0)
        return error_set(error, "cannot open %s: %s", log->path, strerror(errno));
    log->modified = status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec;
    log->size = status.st_size;
    if (!pass_open(&pass, log, error))
        return false;
    bool ok = find_first_time(log, &pass, error);
    if (ok)
        find_range(log, &pass, &info->range);
    pass_close(&pass);
    return ok;
}

static void close_log(void *trace)
{
    struct log_file *log = trace;

    log_format_clear(&log->format);
    free(log->path);
    free(log->name);
    free(log);
}

static void *open_log(const char *path, struct trace_info *info, struct error *error)
{
    struct log_file *log = must_calloc(1, sizeof *log);

    log->path = must_strdup(path);
    if (configure(log, error) && survey(log, info, error))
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
