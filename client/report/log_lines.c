#include "client/report/log_lines.h"

#include "client/base/bisect.h"
#include "metrics/event/json.h"

static int64_t *shifts_of(const struct tree *tree, const struct causes *causes)
{
    int64_t *shifts = must_calloc(tree->store->host_names.count, sizeof *shifts);

    for (size_t i = 0; i < causes->path.count; i++) {
        uint32_t span = causes->path.items[i].span;
        shifts[store_origin(tree->store, tree->spans.items[span].ref)->host] =
            tree_shift(tree, span);
    }
    return shifts;
}

static void free_line(struct log_line *line)
{
    free(line->log);
    buffer_free(&line->message);
}

static bool matters_less(const struct log_line *a, const struct log_line *b)
{
    return a->level != b->level ? a->level < b->level : a->time >= b->time;
}

/* False if the line matters less than all that are kept. */
static bool make_room(struct cause_log *log, const struct log_line *line)
{
    struct log_line *least = log->lines.items, *end = least + log->lines.count;

    if (log->lines.count < LOG_LINES_KEPT)
        return true;
    for (struct log_line *kept = least; kept < end; kept++)
        least = matters_less(kept, least) ? kept : least;
    if (matters_less(line, least))
        return false;
    free_line(least);
    memmove(least, least + 1, (end - least - 1) * sizeof *least);
    log->lines.count--;
    return true;
}

static void keep(struct cause_log *log, struct log_line line, const struct event *event)
{
    struct text message = string_field(event->fields, TEXT("message"));
    struct log_line *at = ARRAY_PUSH(log->lines);

    line.log = text_dup(event->name);
    if (message.length)
        buffer_add_text(&line.message, message);
    else
        json_add_fields(&line.message, event->fields);
    for (; at > log->lines.items && at[-1].time > line.time; at--)
        *at = at[-1];
    *at = line;
}

void cause_logs_add(struct cause_logs *logs, const struct tree *tree, const struct causes *causes,
                    size_t host, const struct event *event)
{
    const struct path_stretch *path = causes->path.items;

    if (!is_log_line(&event->head))
        return;
    if (!logs->shifts)
        logs->shifts = shifts_of(tree, causes);

    int64_t time = wrapping_add(event->head.time, logs->shifts[host]);
    size_t at = COUNT_LEADING(causes->path.count, i, path[i].to < time);
    if (at == causes->path.count || time < path[at].from || path[at].cause >= LOGGED_CAUSES)
        return;

    struct cause_log *log = &logs->of[path[at].cause];
    struct log_line line = {.time = time, .host = host, .level = level_of_fields(event->fields)};
    if (line.level < LEVEL_WARNING && causes->ranked.items[path[at].cause].why != WHY_SOCKET)
        return;
    log->count++;
    if (make_room(log, &line))
        keep(log, line, event);
}

void cause_logs_clear(struct cause_logs *logs)
{
    for (struct cause_log *log = logs->of; log < logs->of + LOGGED_CAUSES; log++) {
        for (size_t i = 0; i < log->lines.count; i++)
            free_line(&log->lines.items[i]);
        free(log->lines.items);
    }
    free(logs->shifts);
    *logs = (struct cause_logs){0};
}
