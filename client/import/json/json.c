/* Traces in JSON: finds the dialect, loads the file, and serves each host's events from memory. */
#include "client/archive/input.h"
#include "client/import/json/loaded.h"
#include "metrics/util/encoding.h"
#include "metrics/util/format.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>

#define START_SIZE MEBIBYTE /* DevTools and PyTorch put much before the events */
#define FILE_SIZE_MAX (4096 * MEBIBYTE)

enum {
    EVENTS_PER_REPORT = 4096
};

struct json_file {
    struct loaded_trace trace;
    struct error damage;
    atomic_size_t users; /* its hosts, each of which is closed on its own thread */
};

struct json_host {
    struct json_file *file;
    uint32_t number;
};

/* Replaces `bytes` with UTF-8, and returns that without a byte-order mark. */
static struct text as_utf8(struct buffer *bytes)
{
    enum encoding encoding = encoding_detect(buffer_text(bytes));

    if (encoding != ENCODING_UTF8) {
        struct buffer converted = {0};
        encoding_convert(&converted, encoding, buffer_text(bytes));
        buffer_free(bytes);
        *bytes = converted;
    }
    return encoding_skip_mark(buffer_text(bytes));
}

/* Stops soon after `limit`. What was read before a failure is there too. */
static bool read_bytes(const char *path, size_t limit, struct buffer *bytes, struct error *error)
{
    struct input *input = input_open(path, error);

    if (!input)
        return false;
    for (struct text block;
         bytes->length < limit && (block = input_peek_some(input, START_SIZE)).length > 0;
         input_skip(input, block.length))
        buffer_add_text(bytes, block);
    bool is_whole = !input_failure(input) || error_set(error, "%s: %s", path, input_failure(input));
    input_close(input);
    return is_whole;
}

static const struct json_dialect *dialect_of(struct text json)
{
    struct text start = {json.data, min_size(json.length, START_SIZE)};

    return otlp_dialect.recognises(start)     ? &otlp_dialect
           : chrome_dialect.recognises(start) ? &chrome_dialect
                                              : NULL;
}

static bool detect(const char *path, struct text head)
{
    struct buffer bytes = {0};
    struct error left_for_later;

    if (head.length == 0 || !memchr(head.data, '{', head.length))
        return false;
    read_bytes(path, START_SIZE, &bytes, &left_for_later);
    bool is_known = bytes.length > 0 && dialect_of(as_utf8(&bytes));
    buffer_free(&bytes);
    return is_known;
}

static bool is_export(struct text head)
{
    const struct text scope = TEXT("\"scope\":{\"name\":\"pmweave\"");

    return text_starts_with(head, TEXT("{\"traceEvents\":[\n{\"ph\":\"M\",\"pid\":")) ||
           memmem(head.data, head.length, scope.data, scope.length);
}

static void describe_fault(struct json_file *file, const char *path, struct text json)
{
    const struct json_fault *fault = &file->trace.fault;
    const char *line = json.data;
    size_t number = 1;

    for (const char *end; (end = memchr(line, '\n', fault->at - line)); number++)
        line = end + 1;
    error_set(&file->damage, "%s: line %zu, column %td: %s", path, number, fault->at - line + 1,
              fault->cause);
}

static struct json_host *open_host(struct json_file *file, uint32_t number, struct trace_info *info)
{
    const struct loaded_trace *trace = &file->trace;
    struct json_host *host = must_calloc(1, sizeof *host);

    *host = (struct json_host){file, number};
    file->users++;
    *info = (struct trace_info){.range = NO_RANGE};
    for (size_t i = 0; i < trace->events.count; i++) {
        const struct event_head *head = &trace->events.items[i].head;
        if (trace->events.items[i].host == number)
            info->range = range_union(
                info->range,
                (struct time_range){head->time, wrapping_add(head->time, head->duration)});
    }
    if (trace->events.count == 0)
        info->range = (struct time_range){0};
    else
        snprintf(info->host, sizeof info->host, "%s", table_key(&trace->hosts, number).data);
    return host;
}

static void *open_json(const char *path, struct trace_info *info, struct error *error)
{
    struct json_file *file = must_calloc(1, sizeof *file);
    struct buffer bytes = {0};
    struct stat status;
    bool is_too_large = stat(path, &status) == 0 && (size_t)status.st_size > FILE_SIZE_MAX;

    if (!is_too_large)
        read_bytes(path, FILE_SIZE_MAX + 1, &bytes, &file->damage);
    if (is_too_large || bytes.length > FILE_SIZE_MAX) {
        error_set(&file->damage, "%s: JSON is read into memory, and may have at most 4 GiB", path);
    } else if (bytes.length > 0) {
        struct text json = as_utf8(&bytes);
        (dialect_of(json) ?: &chrome_dialect)->load(&file->trace, json);
        if (file->trace.fault.cause && !file->damage.message[0])
            describe_fault(file, path, json);
    }
    buffer_free(&bytes);
    if (file->trace.events.count > 0 || !file->damage.message[0])
        return open_host(file, 0, info);
    *error = file->damage;
    loaded_free(&file->trace);
    free(file);
    return NULL;
}

static void *open_next_host(void *trace, struct trace_info *info)
{
    const struct json_host *host = trace;

    return host->number + 1 < host->file->trace.hosts.count
               ? open_host(host->file, host->number + 1, info)
               : NULL;
}

static bool read_json(void *opened, struct time_range window, struct trace_output *output,
                      struct error *error)
{
    const struct json_host *host = opened;
    const struct loaded_trace *trace = &host->file->trace;

    (void)window;
    if (trace->skipped > 0 && host->number == 0)
        trace_notice(
            output, format_short("%zu %s are not read", trace->skipped, trace->skipped_kinds).text);
    for (size_t i = 0; i < trace->events.count; i++) {
        const struct loaded_event *loaded = &trace->events.items[i];
        if (loaded->host != host->number || loaded->is_dropped)
            continue;
        struct event event = loaded_event(trace, loaded);
        if (!trace_emit(output, &event) ||
            (i % EVENTS_PER_REPORT == 0 &&
             !trace_progress(output, (double)i / (double)trace->events.count)))
            break;
    }
    *error = host->file->damage;
    return !error->message[0];
}

static void close_json(void *trace)
{
    struct json_host *host = trace;

    if (--host->file->users == 0) {
        loaded_free(&host->file->trace);
        free(host->file);
    }
    free(host);
}

static const struct trace_format json_format = {
    .name = "JSON",
    .decompresses = true,
    .detect = detect,
    .open = open_json,
    .read = read_json,
    .close = close_json,
    .is_export = is_export,
    .open_next_host = open_next_host,
};
FORMAT_REGISTER(json_format);
