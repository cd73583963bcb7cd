#include "client/runs/print.h"

#include "client/trace/store.h"
#include "metrics/event/json.h"

#include <langinfo.h>

enum {
    TREND_RUNS = 8,
    TREND_USUAL = 2, /* the height of a usual run, of 0 to 7 */
};

static int by_id(const void *left, const void *right)
{
    return strcmp(left, right);
}

static int digits_to_tell_apart(const struct run_list *list)
{
    struct run_id *ids = must_calloc(list->runs.count + 1, sizeof *ids);
    int digits = RUN_ID_SHORT;

    for (size_t i = 0; i < list->runs.count; i++)
        ids[i] = run_id_of(list->runs.items[i]->root.head.trace);
    qsort(ids, list->runs.count, sizeof *ids, by_id);
    for (size_t i = 1; i < list->runs.count; i++)
        while (digits < RUN_ID_LENGTH && !strncmp(ids[i - 1].text, ids[i].text, digits))
            digits++;
    free(ids);
    return digits;
}

static bool locale_is_utf8(void)
{
    locale_t own = newlocale(LC_CTYPE_MASK, "", NULL);
    bool is_utf8 = own && !strcmp(nl_langinfo_l(CODESET, own), "UTF-8");

    if (own)
        freelocale(own);
    return is_utf8;
}

struct run_columns run_columns_of(const struct found_runs *found)
{
    struct run_columns columns = {digits_to_tell_apart(&found->list), sizeof "host" - 1,
                                  .has_blocks = locale_is_utf8()};

    for (size_t i = 0; i < found->list.runs.count; i++) {
        const struct run_summary *run = found->list.runs.items[i];
        columns.host = max_i64(columns.host, strlen(found->sources.items[run->source].host));
    }
    return columns;
}

void run_add_heading(struct buffer *out, const struct run_columns *columns)
{
    buffer_format(out, "%-*s  %-19s %8s %8s  ", columns->id, "run", "started", "length",
                  "vs usual");
    if (columns->is_narrow)
        buffer_format(out, "%-10s  name\n", "status");
    else
        buffer_format(out, "%-*s  %-10s  %-*s  name\n", TREND_RUNS, "trend", "status",
                      columns->host, "host");
}

static struct short_text against_usual(const struct run_summary *run)
{
    double ratio = (double)run->root.head.duration / (double)max_i64(run->usual, 1);

    /* A run that is its own median has nothing to be compared with. */
    if (run->peers <= run_is_sound(run))
        return format_short("-");
    if (ratio >= 2)
        return format_short("%.*fx", ratio < 10, ratio);
    return format_short("%+d%%", (int)(100 * ratio + 0.5) - 100);
}

/* The lengths of its name's runs up to this one, on a scale that is the same in every row. */
static void add_trend(struct buffer *out, const struct run_summary *run, bool has_blocks)
{
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    const struct run_summary *shown[TREND_RUNS] = {0};

    for (int i = TREND_RUNS; run && run->peers && i-- > 0; run = run->previous)
        shown[i] = run;
    for (int i = 0; i < TREND_RUNS; i++) {
        double height = shown[i] ? (TREND_USUAL + 1) * (double)shown[i]->root.head.duration /
                                           (double)max_i64(shown[i]->usual, 1) -
                                       0.5
                                 : 0;
        int level = height < 0 ? 0 : height > 7 ? 7 : (int)height;
        if (shown[i] && has_blocks)
            buffer_add_text(out, text_of(blocks[level]));
        else
            buffer_add_char(out, shown[i] ? "_.-=+*%#"[level] : ' ');
    }
}

static struct short_text outcome(const struct event *root)
{
    if (root->head.state != SPAN_DONE)
        return format_short("%s", span_state_name(root->head.state));
    if (root->head.has_status && root->head.status)
        return format_short("FAILED %d", root->head.status);
    return format_short(event_has_failed(root) ? "FAILED" : root->head.has_status ? "ok" : "-");
}

void run_add_row(struct buffer *out, const struct run_columns *columns,
                 const struct found_runs *found, const struct run_summary *run)
{
    const struct event_head *head = &run->root.head;

    buffer_format(out, "%.*s  %-19s %8s %8s  ", columns->id, run_id_of(head->trace).text,
                  format_date(head->time, "%F %T").text, format_duration(head->duration).text,
                  against_usual(run).text);
    if (columns->is_narrow) {
        buffer_format(out, "%-10s  ", outcome(&run->root).text);
    } else {
        add_trend(out, run, columns->has_blocks);
        buffer_format(out, "  %-10s  %-*s  ", outcome(&run->root).text, columns->host,
                      found->sources.items[run->source].host);
    }
    buffer_add_printable(out, run->root.name);
    buffer_add_char(out, '\n');
}

void run_add_json(struct buffer *out, struct time_cache *times, const struct found_runs *found,
                  const struct run_summary *run)
{
    const struct run_source *source = &found->sources.items[run->source];
    const struct event_head *head = &run->root.head;

    JSON_OPEN(out, NULL, '{');
    JSON_STRING(out, "run", run_id_of(head->trace).text);
    JSON_TEXT(out, "name", run->root.name);
    JSON_STRING(out, "host", source->host);
    buffer_add_char(json_key(out, "time"), '"');
    buffer_add_time(out, times, head->time);
    buffer_add_char(out, '"');
    JSON_INT(out, "time_ns", head->time);
    JSON_INT(out, "duration_ns", head->duration);
    if (run->peers)
        JSON_INT(out, "median_ns", run->usual);
    if (head->has_status)
        JSON_INT(out, "status", head->status);
    JSON_STRING(out, "state", span_state_name(head->state));
    if (source->path)
        JSON_STRING(out, "archive", source->path);
    buffer_add_text(out, TEXT("}\n"));
}
