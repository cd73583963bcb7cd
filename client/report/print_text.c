#include "client/report/print.h"

#include "client/report/ranks.h"
#include "metrics/util/format.h"

enum {
    SOURCE_TEXT_MAX = 48
};

static void add_source_text(struct buffer *out, struct text text)
{
    const char *newline = memchr(text.data, '\n', text.length);
    struct text shown = text_cut(
        text, min_size(newline ? (size_t)(newline - text.data) : text.length, SOURCE_TEXT_MAX));

    buffer_add_printable(out, shown);
    if (shown.length < text.length)
        buffer_format(out, " ...");
}

/* Ends the row, so that no column has to know how wide a user's text is. */
static void add_subject(struct buffer *out, const struct profiled_run *run, enum ranking_kind kind,
                        const struct profile_entry *entry)
{
    struct run_example example = run_example_of(run, entry);
    bool by_name = kind == BY_COMMAND || kind == BY_FUNCTION;

    buffer_format(out, "  ");
    if (!by_name && run->store->host_names.count > 1)
        buffer_format(out, "%s ", example.host);
    if (!by_name && example.script.line > 0) {
        buffer_add_printable(out, example.file_name);
        buffer_format(out, ":%d  ", example.script.line);
    }
    add_source_text(out, by_name || !example.script.command.length ? example.real_name
                                                                   : example.script.command);
    if (!by_name && example.script.command.length && example.script.program.length) {
        buffer_format(out, "  (");
        add_source_text(out, example.script.program);
        buffer_add_char(out, ')');
    }
    buffer_add_char(out, '\n');
}

static void add_usage_heading(struct buffer *out, const struct profiled_run *run)
{
    buffer_format(out, " %5s", "cpu");
    if (run->profile.has_counters)
        buffer_format(out, " %5s %6s %6s", "host", "disk/s", "net/s");
    buffer_format(out, " doing\n");
}

static void add_percent(struct buffer *out, const struct usage *usage, enum resource resource)
{
    double mean;

    if (usage_mean(usage, resource, &mean))
        buffer_format(out, " %4.0f%%", 100 * mean);
    else
        buffer_format(out, " %5s", "-");
}

static void add_usage(struct buffer *out, const struct profiled_run *run,
                      const struct profile_entry *entry)
{
    const struct usage *usage = &entry->usage;
    const char *verdict = activity_verdict(&entry->activity);
    double mean;

    add_percent(out, usage, RESOURCE_OWN_CPU);
    if (run->profile.has_counters) {
        add_percent(out, usage, RESOURCE_CPU);
        for (enum resource resource = RESOURCE_DISK; resource <= RESOURCE_NETWORK; resource++)
            buffer_format(out, " %6s",
                          usage_mean(usage, resource, &mean) ? format_count(mean).text : "-");
    }
    buffer_format(out, " %-7s", verdict ? verdict : "-");
}

static void add_states(struct buffer *out, const struct profile_entry *entry)
{
    const char *separator = "";

    buffer_format(out, "%10s", "");
    for (enum thread_state state = 0; state < THREAD_STATE_COUNT; state++) {
        if (entry->states[state] == 0)
            continue;
        buffer_format(out, "%s%s %s", separator, thread_state_label(state),
                      format_duration(entry->states[state]).text);
        separator = ", ";
    }
    buffer_add_char(out, '\n');
}

static void add_rest(struct buffer *out, size_t count, size_t top)
{
    if (count > top)
        buffer_format(out, "  and %zu more\n", count - top);
}

static void add_ranking(struct buffer *out, const struct profiled_run *run, enum ranking_kind kind,
                        const char *title, size_t top)
{
    const struct ranking *ranking = &run->profile.rankings[kind];

    if (ranking->entries.count == 0)
        return;
    buffer_format(out, "\n%s\n%8s %8s %6s", title, "self", "total", "count");
    add_usage_heading(out, run);
    for (size_t i = 0; i < min_size(ranking->entries.count, top); i++) {
        const struct profile_entry *entry = ranking->entries.items[i];
        buffer_format(out, "%8s %8s %6llu", format_duration(entry->self).text,
                      format_duration(entry->total).text, (unsigned long long)entry->count);
        add_usage(out, run, entry);
        add_subject(out, run, kind, entry);
        if (entry->has_states)
            add_states(out, entry);
    }
    add_rest(out, ranking->entries.count, top);
}

static void add_path(struct buffer *out, const struct profiled_run *run)
{
    const struct ranking *path = &run->profile.rankings[BY_PATH];
    int64_t rest = 0;

    if (run->profile.path_length == 0)
        return;
    buffer_format(out, "\nCritical path, %s\n%8s %8s %6s",
                  format_duration(run->profile.path_length).text, "from", "time", "share");
    add_usage_heading(out, run);
    for (size_t i = 0; i < path->entries.count; i++) {
        const struct profile_entry *entry = path->entries.items[i];
        if (entry->critical < run->profile.path_length / 100) {
            rest += entry->critical;
            continue;
        }
        buffer_format(out, "%8s %8s %5.0f%%",
                      format_duration(entry->first - run->profile.range.start).text,
                      format_duration(entry->critical).text,
                      100.0 * (double)entry->critical / (double)run->profile.path_length);
        add_usage(out, run, entry);
        add_subject(out, run, BY_PATH, entry);
    }
    if (rest > 0)
        buffer_format(out, "%8s %8s  in steps of under 1%%\n", "", format_duration(rest).text);
}

static void add_failures(struct buffer *out, const struct profiled_run *run, size_t top)
{
    const struct ranking *failures = &run->profile.rankings[BY_FAILURE];

    if (failures->entries.count == 0) {
        buffer_format(out, "\nNo failures\n");
        return;
    }
    buffer_format(out, "\nFailures\n%8s %8s %6s %10s\n", "first", "total", "count", "status");
    for (size_t i = 0; i < min_size(failures->entries.count, top); i++) {
        const struct profile_entry *entry = failures->entries.items[i];
        buffer_format(out, "%8s %8s %6llu",
                      format_duration(entry->first - run->profile.range.start).text,
                      format_duration(entry->total).text, (unsigned long long)entry->count);
        struct event_head head = run_example_of(run, entry).event.head;
        if (head.has_status)
            buffer_format(out, " %10d", head.status);
        else
            buffer_format(out, " %10s",
                          head.state == SPAN_UNFINISHED ? span_state_name(head.state) : "error");
        add_subject(out, run, BY_FAILURE, entry);
    }
    add_rest(out, failures->entries.count, top);
}

static void add_side(struct buffer *out, enum ranking_kind kind, const struct profile_entry *entry)
{
    if (entry)
        buffer_format(out, " %8s %6llu",
                      format_duration(kind == BY_FUNCTION ? entry->total : entry->self).text,
                      (unsigned long long)entry->count);
    else
        buffer_format(out, " %8s %6s", "-", "-");
}

static void add_changes(struct buffer *out, const struct comparison *comparison,
                        enum ranking_kind kind, const char *title, size_t top)
{
    size_t count = comparison->changes[kind].count;

    if (count > 0)
        buffer_format(out, "\n%s\n%8s %8s %6s %8s %6s\n", title, "change", "before", "count", "now",
                      "count");
    for (size_t i = 0; i < min_size(count, top); i++) {
        const struct entry_change *change = &comparison->changes[kind].items[i];
        buffer_format(out, "%8s", format_offset(change->growth).text);
        add_side(out, kind, change->before);
        add_side(out, kind, change->after);
        if (change->after)
            add_subject(out, comparison->after, kind, change->after);
        else
            add_subject(out, comparison->before, kind, change->before);
    }
    add_rest(out, count, top);
}

bool report_add_loss(struct buffer *out, const struct profiled_run *run)
{
    if (!loss_total_is_any(&run->lost))
        return false;
    if (run->lost.records == 0)
        buffer_format(out, "LOST: an unknown number of records");
    else
        buffer_format(out, "LOST: %lld records%s", (long long)run->lost.records,
                      run->lost.uncounted ? " and more" : "");
    buffer_format(out, ", so these figures are incomplete");
    return true;
}

static void add_summary(struct buffer *out, const char *title, const struct profiled_run *run)
{
    buffer_format(out, "%s%zu spans over %s from %s, on", title, run->profile.tree.spans.count,
                  format_duration(run->profile.range.end - run->profile.range.start).text,
                  format_date(run->profile.range.start, "%F %T %Z").text);
    for (size_t i = 0; i < run->store->host_names.count; i++)
        buffer_format(out, " %s", store_host_name(run->store, i));
    buffer_add_char(out, '\n');
    if (run->profile.is_sampled)
        buffer_format(out, "Processes were sampled, so the time of short ones is their parent's\n");
    if (report_add_loss(out, run))
        buffer_add_char(out, '\n');
}

void report_as_text(struct buffer *out, const struct profiled_run *run,
                    const struct comparison *comparison, size_t top)
{
    if (comparison) {
        add_summary(out, "Before: ", comparison->before);
        add_summary(out, "Now:    ", run);
        add_changes(out, comparison, BY_LINE, "Changes in self time, by source line", top);
        add_changes(out, comparison, BY_COMMAND, "Changes in self time, by command", top);
        add_changes(out, comparison, BY_FUNCTION, "Changes in total time, by function and script",
                    top);
        return;
    }
    add_summary(out, "", run);
    add_path(out, run);
    report_add_ranks_text(out, &run->profile.tree, top);
    add_ranking(out, run, BY_LINE, "By source line", top);
    add_ranking(out, run, BY_COMMAND, "By command", top);
    add_ranking(out, run, BY_FUNCTION, "By function and script", top);
    add_failures(out, run, top);
}
