#include "client/report/print.h"

#include "metrics/util/format.h"

enum {
    SOURCE_TEXT_MAX = 48
};

static void add_printable(struct buffer *out, const char *text)
{
    buffer_add_printable(out, text_of(text));
}

static void add_source_text(struct buffer *out, const char *text)
{
    struct text first_line = {text, strcspn(text, "\n")};
    struct text shown = text_cut(first_line, SOURCE_TEXT_MAX);

    buffer_add_printable(out, shown);
    if (text[shown.length])
        buffer_format(out, " ...");
}

/* Ends the row, so that no column has to know how wide a user's text is. */
static void add_subject(struct buffer *out, const struct profile *profile, enum ranking_kind kind,
                        const struct job_span *span)
{
    const char *command = job_text(&profile->job, span->command);
    bool by_name = kind == BY_COMMAND || kind == BY_FUNCTION;

    buffer_format(out, "  ");
    if (!by_name && profile->hosts.count > 1) {
        add_printable(out, profile->hosts.items[span->host]);
        buffer_add_char(out, ' ');
    }
    if (!by_name && span->line > 0) {
        add_printable(out, span_file_name(profile, span));
        buffer_format(out, ":%d  ", span->line);
    }
    add_source_text(out, by_name || !*command ? job_text(&profile->job, span->name) : command);
    buffer_add_char(out, '\n');
}

static void add_usage_heading(struct buffer *out, const struct profile *profile)
{
    buffer_format(out, " %5s", "cpu");
    if (profile->has_counters)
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

static void add_usage(struct buffer *out, const struct profile *profile, const struct usage *usage)
{
    const char *verdict = usage_verdict(usage);
    double mean;

    add_percent(out, usage, RESOURCE_OWN_CPU);
    if (profile->has_counters) {
        add_percent(out, usage, RESOURCE_CPU);
        for (enum resource resource = RESOURCE_DISK; resource <= RESOURCE_NETWORK; resource++)
            buffer_format(out, " %6s",
                          usage_mean(usage, resource, &mean) ? format_count(mean).text : "-");
    }
    buffer_format(out, " %-7s", verdict ? verdict : "-");
}

static void add_states(struct buffer *out, const struct entry *entry)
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

static void add_ranking(struct buffer *out, const struct profile *profile, enum ranking_kind kind,
                        const char *title, size_t top)
{
    const struct ranking *ranking = &profile->rankings[kind];

    if (ranking->entries.count == 0)
        return;
    buffer_format(out, "\n%s\n%8s %8s %6s", title, "self", "total", "count");
    add_usage_heading(out, profile);
    for (size_t i = 0; i < min_size(ranking->entries.count, top); i++) {
        const struct entry *entry = ranking->entries.items[i];
        buffer_format(out, "%8s %8s %6llu", format_duration(entry->self).text,
                      format_duration(entry->total).text, (unsigned long long)entry->count);
        add_usage(out, profile, &entry->usage);
        add_subject(out, profile, kind, entry->example);
        if (entry->has_states)
            add_states(out, entry);
    }
    add_rest(out, ranking->entries.count, top);
}

static void add_path(struct buffer *out, const struct profile *profile)
{
    const struct ranking *path = &profile->rankings[BY_PATH];
    int64_t rest = 0;

    if (profile->path_length == 0)
        return;
    buffer_format(out, "\nCritical path, %s\n%8s %8s %6s",
                  format_duration(profile->path_length).text, "from", "time", "share");
    add_usage_heading(out, profile);
    for (size_t i = 0; i < path->entries.count; i++) {
        const struct entry *entry = path->entries.items[i];
        if (entry->critical < profile->path_length / 100) {
            rest += entry->critical;
            continue;
        }
        buffer_format(out, "%8s %8s %5.0f%%",
                      format_duration(entry->first - profile->range.start).text,
                      format_duration(entry->critical).text,
                      100.0 * (double)entry->critical / (double)profile->path_length);
        add_usage(out, profile, &entry->usage);
        add_subject(out, profile, BY_PATH, entry->example);
    }
    if (rest > 0)
        buffer_format(out, "%8s %8s  in steps of under 1%%\n", "", format_duration(rest).text);
}

static void add_failures(struct buffer *out, const struct profile *profile, size_t top)
{
    const struct ranking *failures = &profile->rankings[BY_FAILURE];

    if (failures->entries.count == 0) {
        buffer_format(out, "\nNo failures\n");
        return;
    }
    buffer_format(out, "\nFailures\n%8s %8s %6s %10s\n", "first", "total", "count", "status");
    for (size_t i = 0; i < min_size(failures->entries.count, top); i++) {
        const struct entry *entry = failures->entries.items[i];
        buffer_format(out, "%8s %8s %6llu",
                      format_duration(entry->first - profile->range.start).text,
                      format_duration(entry->total).text, (unsigned long long)entry->count);
        if (entry->example->has_status)
            buffer_format(out, " %10d", entry->example->status);
        else
            buffer_format(out, " %10s", span_state_name(entry->example->state));
        add_subject(out, profile, BY_FAILURE, entry->example);
    }
    add_rest(out, failures->entries.count, top);
}

static void add_side(struct buffer *out, enum ranking_kind kind, const struct entry *entry)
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
        const struct change *change = &comparison->changes[kind].items[i];
        buffer_format(out, "%8s", format_offset(change->growth).text);
        add_side(out, kind, change->before);
        add_side(out, kind, change->after);
        if (change->after)
            add_subject(out, comparison->after, kind, change->after->example);
        else
            add_subject(out, comparison->before, kind, change->before->example);
    }
    add_rest(out, count, top);
}

bool report_add_loss(struct buffer *out, const struct profile *profile)
{
    if (profile->lost == 0 && profile->uncounted_losses == 0)
        return false;
    if (profile->lost == 0)
        buffer_format(out, "LOST: an unknown number of records");
    else
        buffer_format(out, "LOST: %lld records%s", (long long)profile->lost,
                      profile->uncounted_losses ? " and more" : "");
    buffer_format(out, ", so these figures are incomplete");
    return true;
}

static void add_summary(struct buffer *out, const char *title, const struct profile *profile)
{
    buffer_format(out, "%s%zu spans over %s from %s, on", title, profile->job.spans.count,
                  format_duration(profile->range.end - profile->range.start).text,
                  format_date(profile->range.start, "%F %T %Z").text);
    for (size_t i = 0; i < profile->hosts.count; i++)
        buffer_format(out, " %s", profile->hosts.items[i]);
    buffer_add_char(out, '\n');
    if (report_add_loss(out, profile))
        buffer_add_char(out, '\n');
}

void report_as_text(struct buffer *out, const struct profile *profile,
                    const struct comparison *comparison, size_t top)
{
    if (comparison) {
        add_summary(out, "Before: ", comparison->before);
        add_summary(out, "Now:    ", profile);
        add_changes(out, comparison, BY_LINE, "Changes in self time, by source line", top);
        add_changes(out, comparison, BY_COMMAND, "Changes in self time, by command", top);
        add_changes(out, comparison, BY_FUNCTION, "Changes in total time, by function and script",
                    top);
        return;
    }
    add_summary(out, "", profile);
    add_path(out, profile);
    add_ranking(out, profile, BY_LINE, "By source line", top);
    add_ranking(out, profile, BY_COMMAND, "By command", top);
    add_ranking(out, profile, BY_FUNCTION, "By function and script", top);
    add_failures(out, profile, top);
}
