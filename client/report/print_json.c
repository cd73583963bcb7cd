#include "client/report/print.h"

#include "client/report/ranks.h"
#include "metrics/event/json.h"

#include <math.h>

static const char *const ranking_keys[RANKING_COUNT] = {
    [BY_LINE] = "lines",
    [BY_COMMAND] = "commands",
    [BY_FUNCTION] = "functions",
    [BY_FAILURE] = "failures",
    [BY_PATH] = "critical_path",
    [BY_SYSTEM] = "kernel",
    [BY_OTHER_FAILURE] = "other_failures",
};

/* Each list and each entry starts a line. */
static void start_line(struct buffer *out)
{
    json_separate(out);
    buffer_add_char(out, '\n');
}

static void add_text(struct buffer *out, const char *key, struct text value)
{
    if (value.length)
        JSON_TEXT(out, key, value);
}

static void add_place(struct buffer *out, struct text name, struct text file, int32_t line)
{
    add_text(out, "name", name);
    add_text(out, "file", file);
    if (line > 0)
        JSON_INT(out, "line", line);
}

static void add_subject(struct buffer *out, enum ranking_kind kind, const struct subject *subject)
{
    bool has_place = kind != BY_COMMAND && kind != BY_FUNCTION && kind != BY_SYSTEM;

    add_place(out, kind == BY_COMMAND ? subject->real_name : subject->name,
              has_place ? subject->file : TEXT(""), has_place ? subject->line : 0);
    add_text(out, "host", subject->host);
    if (!has_place)
        return;
    add_text(out, "command", subject->command);
    add_text(out, "program", subject->program);
}

static void add_outcome(struct buffer *out, const struct event_head *head)
{
    if (head->has_status)
        JSON_INT(out, "status", head->status);
    JSON_STRING(out, "state", span_state_name(head->state));
}

static void add_percentiles(struct buffer *out, const struct histogram *lengths)
{
    JSON_INT(out, "p50_ns", histogram_percentile(lengths, 50));
    JSON_INT(out, "p99_ns", histogram_percentile(lengths, 99));
}

static void add_spread(struct buffer *out, const struct store *store, const struct spread *spread)
{
    add_percentiles(out, &spread->lengths);
    JSON_OPEN(out, "slowest", '[');
    for (int i = 0; i < SLOWEST_KEPT && spread->slowest[i].ref; i++) {
        JSON_OPEN(out, NULL, '{');
        JSON_STRING(out, "host", store_host_name(store, spread->slowest[i].host));
        JSON_INT(out, "time_ns", spread->slowest[i].time);
        JSON_INT(out, "duration_ns", spread->slowest[i].length);
        JSON_CLOSE(out, '}');
    }
    JSON_CLOSE(out, ']');
    if (spread->hosts.count == 0)
        return;
    JSON_OPEN(out, "by_host", '[');
    for (size_t i = 0; i < spread->hosts.count; i++) {
        const struct host_part *part = &spread->hosts.items[i];
        JSON_OPEN(out, NULL, '{');
        JSON_STRING(out, "host", store_host_name(store, part->host));
        JSON_INT(out, "count", part->lengths.count);
        JSON_INT(out, "total_ns", part->total);
        JSON_INT(out, "self_ns", part->self);
        add_percentiles(out, &part->lengths);
        JSON_CLOSE(out, '}');
    }
    JSON_CLOSE(out, ']');
}

static void add_figures(struct buffer *out, enum ranking_kind kind,
                        const struct profile_entry *entry)
{
    static const char *const resource_keys[RESOURCE_COUNT] = {"cpu", "io_wait", "disk_bytes_per_s",
                                                              "network_bytes_per_s", "own_cpu"};
    static const char *const state_keys[THREAD_STATE_COUNT] = {"on_cpu_ns", "runnable_ns",
                                                               "blocked_ns", "not_traced_ns"};
    const char *verdict = entry_verdict(entry, kind);
    const struct entry_details *details = entry_details(entry);
    double mean;

    JSON_INT(out, "time_ns", entry->first);
    JSON_INT(out, "critical_ns", entry->critical);
    if (kind != BY_PATH) {
        JSON_INT(out, "count", entry->count);
        JSON_INT(out, "failures", entry->failures);
        JSON_INT(out, "total_ns", entry->total);
        JSON_INT(out, "self_ns", entry->self);
        JSON_INT(out, "max_ns", entry->longest);
    }
    if (kind < BY_FAILURE && !entry->spread) {
        JSON_INT(out, "p50_ns", entry->longest);
        JSON_INT(out, "p99_ns", entry->longest);
    }
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
        if (usage_mean(&details->usage, resource, &mean) && isfinite(mean * 1000))
            JSON_DOUBLE(out, resource_keys[resource], round(mean * 1000) / 1000);
    if (verdict)
        JSON_STRING(out, "doing", verdict);
    for (enum thread_state state = 0; details->has_states && state < THREAD_STATE_COUNT; state++)
        JSON_INT(out, state_keys[state], details->states[state]);
}

static void add_ranking(struct buffer *out, const struct profiled_run *run, enum ranking_kind kind,
                        size_t top)
{
    const struct ranking *ranking = &run->profile.rankings[kind];

    start_line(out);
    JSON_OPEN(out, ranking_keys[kind], '[');
    for (size_t i = 0; i < ranking->entries.count && (i < top || kind == BY_PATH); i++) {
        const struct profile_entry *entry = ranking->entries.items[i];
        struct subject subject = subject_of_entry(run, entry);
        struct event example;
        start_line(out);
        JSON_OPEN(out, NULL, '{');
        add_subject(out, kind, &subject);
        if (kind == BY_FAILURE || kind == BY_OTHER_FAILURE) {
            store_event(run->store, entry->example, &example);
            add_outcome(out, &example.head);
        }
        add_figures(out, kind, entry);
        if (entry->spread)
            add_spread(out, run->store, entry->spread);
        JSON_CLOSE(out, '}');
    }
    JSON_CLOSE(out, ']');
}

static void add_cause(struct buffer *out, struct text host, const struct cause *cause)
{
    JSON_STRING(out, "why", cause_why_name(cause->why));
    add_place(out, cause->name, cause->file, cause->line);
    add_text(out, "host", host);
    add_text(out, "command", cause->command);
    add_text(out, "object", cause->object);
    add_text(out, "holder", cause->holder);
    if (cause->holder_pid)
        JSON_INT(out, "holder_pid", cause->holder_pid);
    add_text(out, "function", cause->function);
    add_text(out, "held_up", cause->held_up);
    if (cause->rank >= 0)
        JSON_INT(out, "rank", cause->rank);
    if (cause->max_rss)
        JSON_INT(out, "max_rss_bytes", cause->max_rss);
    JSON_STRING(out, "evidence", cause_evidence_name(cause->evidence));
    if (cause->callers.count == 0)
        return;
    JSON_OPEN(out, "callers", '[');
    for (size_t i = 0; i < cause->callers.count; i++) {
        const struct cause_caller *caller = &cause->callers.items[i];
        JSON_OPEN(out, NULL, '{');
        add_place(out, caller->name, caller->file, caller->line);
        JSON_CLOSE(out, '}');
    }
    JSON_CLOSE(out, ']');
}

static void add_log(struct buffer *out, const struct store *store, const struct cause_log *log)
{
    JSON_INT(out, "log_count", log->count);
    JSON_OPEN(out, "log", '[');
    for (size_t i = 0; i < log->lines.count; i++) {
        const struct log_line *line = &log->lines.items[i];
        JSON_OPEN(out, NULL, '{');
        JSON_INT(out, "time_ns", line->time);
        JSON_STRING(out, "host", store_host_name(store, line->host));
        JSON_STRING(out, "name", line->log);
        add_text(out, "level", level_name(line->level));
        add_text(out, "message", buffer_text(&line->message));
        JSON_CLOSE(out, '}');
    }
    JSON_CLOSE(out, ']');
}

static void add_causes(struct buffer *out, const struct profiled_run *run, size_t top)
{
    const struct causes *causes = &run->profile.causes;

    start_line(out);
    JSON_OPEN(out, "causes", '[');
    for (size_t i = 0; i < min_size(causes->ranked.count, top); i++) {
        const struct cause *cause = &causes->ranked.items[i];
        start_line(out);
        JSON_OPEN(out, NULL, '{');
        JSON_INT(out, "critical_ns", cause->critical);
        add_cause(out, text_of(store_host_name(run->store, cause->host)), cause);
        if (i < LOGGED_CAUSES && run->logs.of[i].count > 0)
            add_log(out, run->store, &run->logs.of[i]);
        JSON_CLOSE(out, '}');
    }
    JSON_CLOSE(out, ']');
}

static void add_change(struct buffer *out, enum change_kind kind, const struct entry_change *change)
{
    if (kind == CHANGED_CAUSE) {
        add_cause(out, change->subject.host, &change->cause);
        JSON_INT(out, "critical_ns", change->now.measure);
        JSON_INT(out, "before_critical_ns", change->before.measure);
    } else {
        add_subject(out, compared_ranking(kind), &change->subject);
        JSON_INT(out, "count", change->now.count);
        JSON_INT(out, "total_ns", change->now.total);
        JSON_INT(out, "self_ns", change->now.self);
        JSON_INT(out, "before_count", change->before.count);
        JSON_INT(out, "before_total_ns", change->before.total);
        JSON_INT(out, "before_self_ns", change->before.self);
    }
    JSON_INT(out, "change_ns", change->growth);
    JSON_INT(out, "spread_ns", change->spread);
    JSON_BOOL(out, "noise", change->is_noise);
    if (change->is_on_several_hosts)
        JSON_BOOL(out, "several_hosts", true);
}

static void add_trust(struct buffer *out, bool is_sampled, const struct loss_total *lost)
{
    if (is_sampled)
        JSON_STRING(out, "level", "sampled");
    JSON_INT(out, "lost", lost->records);
    JSON_INT(out, "uncounted_losses", lost->uncounted);
}

static void add_comparison(struct buffer *out, const struct report_view *view, size_t top)
{
    const struct comparison *comparison = view->comparison;

    start_line(out);
    JSON_OPEN(out, "diff", '{');
    JSON_OPEN(out, "hosts", '[');
    for (uint32_t i = 0; i < table_limit(&comparison->hosts); i++)
        JSON_TEXT(out, NULL, table_key(&comparison->hosts, i));
    JSON_CLOSE(out, ']');
    JSON_INT(out, "runs", comparison->runs.count);
    JSON_INT(out, "time_ns", comparison->runs.items[0].time);
    JSON_INT(out, "duration_ns", comparison->usual);
    JSON_INT(out, "spread_ns", comparison->spread);
    JSON_INT(out, "change_ns", view->length - comparison->usual);
    JSON_INT(out, "spans", comparison->runs.items[0].spans);
    add_trust(out, comparison->is_sampled, &comparison->lost);
    for (enum change_kind kind = 0; kind < CHANGE_KIND_COUNT; kind++) {
        const struct change_list *list = &comparison->changes[kind];
        start_line(out);
        JSON_OPEN(out, kind == CHANGED_CAUSE ? "causes" : ranking_keys[compared_ranking(kind)],
                  '[');
        for (size_t i = 0; i < min_size(list->all.count, top); i++) {
            start_line(out);
            JSON_OPEN(out, NULL, '{');
            add_change(out, kind, &list->all.items[i]);
            JSON_CLOSE(out, '}');
        }
        JSON_CLOSE(out, ']');
    }
    JSON_CLOSE(out, '}');
}

static void add_run(struct buffer *out, const struct report_view *view)
{
    const struct profiled_run *run = view->run;
    const struct event *root = &run->summary->root;

    if (event_has_trace(&root->head))
        JSON_STRING(out, "run", run_id_of(root->head.trace).text);
    JSON_TEXT(out, "name", root->name);
    add_outcome(out, &root->head);
    if (view->usual)
        JSON_INT(out, "median_ns", view->usual);
    if (run->has_other_runs)
        JSON_BOOL(out, "other_runs", true);
    if (!run->peak.bytes)
        return;

    struct subject subject = subject_of_span(run, run->peak.span);
    JSON_OPEN(out, "peak_memory", '{');
    JSON_INT(out, "max_rss_bytes", run->peak.bytes);
    add_subject(out, BY_LINE, &subject);
    JSON_CLOSE(out, '}');
}

void report_as_json(struct buffer *out, const struct report_view *view)
{
    const struct profiled_run *run = view->run;
    size_t top = view->top ?: SIZE_MAX;

    JSON_OPEN(out, NULL, '{');
    JSON_OPEN(out, "hosts", '[');
    for (size_t i = 0; i < run->store->host_names.count; i++)
        JSON_STRING(out, NULL, store_host_name(run->store, i));
    JSON_CLOSE(out, ']');
    JSON_INT(out, "time_ns", run->range.start);
    JSON_INT(out, "duration_ns", run->range.end - run->range.start);
    JSON_INT(out, "spans", run->profile.tree.spans.count);
    add_trust(out, run->profile.is_sampled, &run->lost);
    if (run->summary)
        add_run(out, view);
    add_causes(out, run, top);
    report_add_ranks_json(out, &run->profile.tree);
    for (enum ranking_kind kind = 0; kind < RANKING_COUNT; kind++)
        if (ranking_keys[kind])
            add_ranking(out, run, kind, top);
    if (view->comparison)
        add_comparison(out, view, top);
    buffer_add_text(out, TEXT("}\n"));
}
