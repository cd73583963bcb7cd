/* Log files, plain or compressed: whatever is text and has times in it. */
#include "client/archive/input.h"
#include "client/base/files.h"
#include "client/import/log_events.h"
#include "client/import/settings.h"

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
struct log_scan {
    struct input *input;
    struct log_parser *parser;
    struct log_cursor cursor;
    struct text block, rest; /* what was peeked at, and what is left of that */
    bool is_last_block;
};

static bool detect(const char *path, struct text head)
{
    return log_compression(head) ? input_suffix_length(path) > 0 : log_looks_like_text(head);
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

static bool scan_open(struct log_scan *scan, const struct log_file *log, struct error *error)
{
    *scan = (struct log_scan){.input = input_open(log->path, error)};
    if (!scan->input)
        return false;
    scan->parser = log_parser_new(&log->format);
    log_parser_set_now(scan->parser, log->modified);
    return true;
}

static void scan_close(struct log_scan *scan)
{
    log_parser_free(scan->parser);
    input_close(scan->input);
}

static bool scan_next(struct log_scan *scan, struct log_entry *entry)
{
    for (;;) {
        size_t taken = scan->rest.length == 0
                           ? 0
                           : log_parser_take(scan->parser, &scan->cursor, scan->rest,
                                             scan->is_last_block ? SEQUEL_NONE : SEQUEL_ANY, entry);
        if (taken > 0) {
            scan->rest = text_after(scan->rest, taken);
            if (entry->role != ROLE_NONE)
                return true;
        } else if (scan->is_last_block) {
            return false;
        } else {
            input_skip(scan->input, scan->block.length - scan->rest.length);
            scan->block = scan->rest = peek_some(scan->input, BLOCK_SIZE);
            scan->is_last_block = scan->block.length < BLOCK_SIZE;
        }
    }
}

static bool find_first_time(struct log_file *log, struct log_scan *scan, struct error *error)
{
    struct log_entry entry;

    log->first_time = log->modified;
    if (input_suffix_length(log->path) && !log_looks_like_text(peek_some(scan->input, SAMPLE_SIZE)))
        return error_set(error, "%s: %s", log->path,
                         input_failure(scan->input)
                             ?: "only logs are read while compressed; decompress it first");
    for (int i = 0; i < UNTIMED_MAX && scan_next(scan, &entry); i++) {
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
static void find_range(struct log_file *log, struct log_scan *scan, struct time_range *range)
{
    struct log_entry entry;
    off_t tail = (log->size - BLOCK_SIZE) & ~(off_t)3; /* between characters in UTF-16 too */

    if (!input_suffix_length(log->path) && tail > BLOCK_SIZE) {
        input_seek(scan->input, tail);
        scan->block = scan->rest = TEXT("");
    }
    *range = (struct time_range){log->first_time, log->first_time};
    while (scan_next(scan, &entry))
        if (entry.has_time)
            *range = (struct time_range){min_i64(range->start, entry.time),
                                         max_i64(range->end, entry.time)};
    log->size = input_offset(scan->input) + (off_t)scan->block.length;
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
    struct log_scan scan;
    struct stat status;

    if (stat(log->path, &status) < 0)
        return error_set(error, "cannot open %s: %s", log->path, strerror(errno));
    log->modified = status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec;
    log->size = status.st_size;
    if (!scan_open(&scan, log, error))
        return false;
    bool ok = find_first_time(log, &scan, error);
    if (ok)
        find_range(log, &scan, &info->range);
    scan_close(&scan);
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
    struct log_scan scan;
    int64_t time = log->first_time;
    off_t reported = 0;

    (void)window; /* a log's times need not be in order */
    if (!scan_open(&scan, log, error))
        return false;
    log_events_open(&events, output, text_of(log->name), log->format.span_timeout);
    while (events.wants_more && scan_next(&scan, &entry)) {
        time = entry.time = entry.has_time ? entry.time : time;
        log_events_put(&events, &entry);
        if (events.wants_more && input_offset(scan.input) != reported) {
            reported = input_offset(scan.input);
            events.wants_more =
                trace_progress(output, (double)reported / (double)max_i64(log->size, reported));
        }
    }
    log_events_close(&events);
    bool ok = !input_failure(scan.input) ||
              error_set(error, "%s: %s", log->path, input_failure(scan.input));
    scan_close(&scan);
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
