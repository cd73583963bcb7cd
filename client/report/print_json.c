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

static void open_entry(struct buffer *out, const struct profiled_run *run, enum ranking_kind kind,
                       const struct profile_entry *entry)
{
    struct run_example example = run_example_of(run, entry);
    bool is_failure = kind == BY_FAILURE || kind == BY_OTHER_FAILURE;

    start_line(out);
    JSON_OPEN(out, NULL, '{');
    add_text(out, "name", kind == BY_COMMAND ? example.real_name : example.event.name);
    add_text(out, "host", text_of(example.host));
    if (kind == BY_COMMAND || kind == BY_FUNCTION || kind == BY_SYSTEM)
        return;
    add_text(out, "file", example.script.file);
    if (example.script.line > 0)
        JSON_INT(out, "line", example.script.line);
    add_text(out, "command", example.script.command);
    add_text(out, "program", example.script.program);
    if (is_failure && example.event.head.has_status)
        JSON_INT(out, "status", example.event.head.status);
    if (is_failure)
        JSON_STRING(out, "state", span_state_name(example.event.head.state));
}

static void add_figures(struct buffer *out, enum ranking_kind kind,
                        const struct profile_entry *entry)
{
    static const char *const resource_keys[RESOURCE_COUNT] = {"cpu", "io_wait", "disk_bytes_per_s",
                                                              "network_bytes_per_s", "own_cpu"};
    static const char *const state_keys[THREAD_STATE_COUNT] = {"on_cpu_ns", "runnable_ns",
                                                               "blocked_ns", "not_traced_ns"};
    const char *verdict = activity_verdict(&entry->activity);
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
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
        if (usage_mean(&entry->usage, resource, &mean) && isfinite(mean * 1000))
            JSON_DOUBLE(out, resource_keys[resource], round(mean * 1000) / 1000);
    if (verdict)
        JSON_STRING(out, "doing", verdict);
    for (enum thread_state state = 0; entry->has_states && state < THREAD_STATE_COUNT; state++)
        JSON_INT(out, state_keys[state], entry->states[state]);
}

static void add_ranking(struct buffer *out, const struct profiled_run *run, enum ranking_kind kind,
                        size_t top)
{
    const struct ranking *ranking = &run->profile.rankings[kind];

    start_line(out);
    JSON_OPEN(out, ranking_keys[kind], '[');
    for (size_t i = 0; i < ranking->entries.count && (i < top || kind == BY_PATH); i++) {
        open_entry(out, run, kind, ranking->entries.items[i]);
        add_figures(out, kind, ranking->entries.items[i]);
        JSON_CLOSE(out, '}');
    }
    JSON_CLOSE(out, ']');
}

static void add_place(struct buffer *out, struct text name, struct text file, int32_t line)
{
    add_text(out, "name", name);
    add_text(out, "file", file);
    if (line > 0)
        JSON_INT(out, "line", line);
}

static void add_cause(struct buffer *out, const struct store *store, const struct cause *cause)
{
    JSON_INT(out, "critical_ns", cause->critical);
    JSON_STRING(out, "why", cause_why_name(cause->why));
    add_place(out, cause->name, cause->file, cause->line);
    JSON_STRING(out, "host", store_host_name(store, cause->host));
    add_text(out, "command", cause->command);
    add_text(out, "object", cause->object);
    add_text(out, "holder", cause->holder);
    if (cause->holder_pid)
        JSON_INT(out, "holder_pid", cause->holder_pid);
    add_text(out, "function", cause->function);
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

static void add_causes(struct buffer *out, const struct profiled_run *run, size_t top)
{
    const struct causes *causes = &run->profile.causes;

    start_line(out);
    JSON_OPEN(out, "causes", '[');
    for (size_t i = 0; i < min_size(causes->ranked.count, top); i++) {
        start_line(out);
        JSON_OPEN(out, NULL, '{');
        add_cause(out, run->store, &causes->ranked.items[i]);
        JSON_CLOSE(out, '}');
    }
    JSON_CLOSE(out, ']');
}

static void add_changes(struct buffer *out, const struct comparison *comparison,
                        enum ranking_kind kind, size_t top)
{
    static const struct profile_entry absent;

    start_line(out);
    JSON_OPEN(out, ranking_keys[kind], '[');
    for (size_t i = 0; i < min_size(comparison->changes[kind].count, top); i++) {
        const struct entry_change *change = &comparison->changes[kind].items[i];
        const struct profile_entry *before = change->before ? change->before : &absent;
        const struct profile_entry *after = change->after ? change->after : &absent;
        open_entry(out, change->after ? comparison->after : comparison->before, kind,
                   change->after ? after : before);
        JSON_INT(out, "change_ns", change->growth);
        JSON_INT(out, "count", after->count);
        JSON_INT(out, "total_ns", after->total);
        JSON_INT(out, "self_ns", after->self);
        JSON_INT(out, "before_count", before->count);
        JSON_INT(out, "before_total_ns", before->total);
        JSON_INT(out, "before_self_ns", before->self);
        JSON_CLOSE(out, '}');
    }
    JSON_CLOSE(out, ']');
}

static void open_summary(struct buffer *out, const char *key, const struct profiled_run *run)
{
    JSON_OPEN(out, key, '{');
    JSON_OPEN(out, "hosts", '[');
    for (size_t i = 0; i < run->store->host_names.count; i++)
        JSON_STRING(out, NULL, store_host_name(run->store, i));
    JSON_CLOSE(out, ']');
    JSON_INT(out, "time_ns", run->profile.range.start);
    JSON_INT(out, "duration_ns", run->profile.range.end - run->profile.range.start);
    JSON_INT(out, "spans", run->profile.tree.spans.count);
    if (run->profile.is_sampled)
        JSON_STRING(out, "level", "sampled");
    JSON_INT(out, "lost", run->lost.records);
    JSON_INT(out, "uncounted_losses", run->lost.uncounted);
}

void report_as_json(struct buffer *out, const struct profiled_run *run,
                    const struct comparison *comparison, size_t top)
{
    open_summary(out, NULL, run);
    add_causes(out, run, top);
    report_add_ranks_json(out, &run->profile.tree);
    for (enum ranking_kind kind = 0; kind < RANKING_COUNT; kind++)
        if (ranking_keys[kind])
            add_ranking(out, run, kind, top);
    if (comparison) {
        start_line(out);
        open_summary(out, "diff", comparison->before);
        for (enum ranking_kind kind = 0; kind < COUNT_OF(comparison->changes); kind++)
            add_changes(out, comparison, kind, top);
        JSON_CLOSE(out, '}');
    }
    buffer_add_text(out, TEXT("}\n"));
}
