#include "client/report/print.h"

#include "metrics/event/json.h"

#include <math.h>

static const char *const ranking_keys[RANKING_COUNT] = {"lines", "commands", "functions",
                                                        "failures", "critical_path"};

static void add_string(struct buffer *fields, struct text key, const char *value)
{
    if (value && *value)
        fields_add_string(fields, key, text_of(value));
}

static void add_subject(struct buffer *fields, const struct profile *profile,
                        enum ranking_kind kind, const struct job_span *span)
{
    add_string(fields, TEXT("name"), job_text(&profile->job, span->name));
    add_string(fields, TEXT("host"), profile->hosts.items[span->host]);
    if (kind == BY_COMMAND || kind == BY_FUNCTION)
        return;
    add_string(fields, TEXT("file"), job_text(&profile->job, span->file));
    if (span->line > 0)
        fields_add_int(fields, TEXT("line"), span->line);
    add_string(fields, TEXT("command"), job_text(&profile->job, span->command));
    if (kind == BY_FAILURE && span->has_status)
        fields_add_int(fields, TEXT("status"), span->status);
    if (kind == BY_FAILURE)
        add_string(fields, TEXT("state"), span_state_name(span->state));
}

static void add_usage(struct buffer *fields, const struct usage *usage)
{
    static const char *const keys[RESOURCE_COUNT] = {"cpu", "io_wait", "disk_bytes_per_s",
                                                     "network_bytes_per_s", "own_cpu"};
    double mean;

    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
        if (usage_mean(usage, resource, &mean))
            fields_add_double(fields, text_of(keys[resource]), round(mean * 1000) / 1000);
    add_string(fields, TEXT("doing"), usage_verdict(usage));
}

static void add_figures(struct buffer *fields, enum ranking_kind kind, const struct entry *entry)
{
    static const char *const state_keys[THREAD_STATE_COUNT] = {"on_cpu_ns", "runnable_ns",
                                                               "blocked_ns", "not_traced_ns"};

    fields_add_int(fields, TEXT("time_ns"), entry->first);
    fields_add_int(fields, TEXT("critical_ns"), entry->critical);
    if (kind != BY_PATH) {
        fields_add_uint(fields, TEXT("count"), entry->count);
        fields_add_uint(fields, TEXT("failures"), entry->failures);
        fields_add_int(fields, TEXT("total_ns"), entry->total);
        fields_add_int(fields, TEXT("self_ns"), entry->self);
        fields_add_int(fields, TEXT("max_ns"), entry->longest);
    }
    add_usage(fields, &entry->usage);
    for (enum thread_state state = 0; entry->has_states && state < THREAD_STATE_COUNT; state++)
        fields_add_int(fields, text_of(state_keys[state]), entry->states[state]);
}

/* Empties `fields`. */
static void add_element(struct buffer *out, size_t index, struct buffer *fields)
{
    buffer_format(out, "%s\n", index ? "," : "");
    json_add_fields(out, buffer_text(fields));
    buffer_free(fields);
}

static void add_ranking(struct buffer *out, const struct profile *profile, enum ranking_kind kind,
                        size_t top)
{
    const struct ranking *ranking = &profile->rankings[kind];
    struct buffer fields = {0};

    buffer_format(out, ",\n\"%s\":[", ranking_keys[kind]);
    for (size_t i = 0; i < ranking->entries.count && (i < top || kind == BY_PATH); i++) {
        add_subject(&fields, profile, kind, ranking->entries.items[i]->example);
        add_figures(&fields, kind, ranking->entries.items[i]);
        add_element(out, i, &fields);
    }
    buffer_add_char(out, ']');
}

static void add_changes(struct buffer *out, const struct comparison *comparison,
                        enum ranking_kind kind, size_t top)
{
    static const struct entry absent;
    struct buffer fields = {0};

    buffer_format(out, ",\n\"%s\":[", ranking_keys[kind]);
    for (size_t i = 0; i < min_size(comparison->changes[kind].count, top); i++) {
        const struct change *change = &comparison->changes[kind].items[i];
        const struct entry *before = change->before ? change->before : &absent;
        const struct entry *after = change->after ? change->after : &absent;
        if (change->after)
            add_subject(&fields, comparison->after, kind, after->example);
        else if (change->before)
            add_subject(&fields, comparison->before, kind, before->example);
        fields_add_int(&fields, TEXT("change_ns"), change->growth);
        fields_add_uint(&fields, TEXT("count"), after->count);
        fields_add_int(&fields, TEXT("total_ns"), after->total);
        fields_add_int(&fields, TEXT("self_ns"), after->self);
        fields_add_uint(&fields, TEXT("before_count"), before->count);
        fields_add_int(&fields, TEXT("before_total_ns"), before->total);
        fields_add_int(&fields, TEXT("before_self_ns"), before->self);
        add_element(out, i, &fields);
    }
    buffer_add_char(out, ']');
}

/* Leaves the object open. */
static void add_summary(struct buffer *out, const struct profile *profile)
{
    buffer_format(out, "{\"hosts\":[");
    for (size_t i = 0; i < profile->hosts.count; i++) {
        buffer_format(out, "%s", i ? "," : "");
        json_add_string(out, text_of(profile->hosts.items[i]));
    }
    buffer_format(out,
                  "],\"time_ns\":%lld,\"duration_ns\":%lld,\"spans\":%zu,\"lost\":%lld,"
                  "\"uncounted_losses\":%lld",
                  (long long)profile->range.start,
                  (long long)(profile->range.end - profile->range.start), profile->job.spans.count,
                  (long long)profile->lost, (long long)profile->uncounted_losses);
}

void report_as_json(struct buffer *out, const struct profile *profile,
                    const struct comparison *comparison, size_t top)
{
    add_summary(out, profile);
    for (enum ranking_kind kind = 0; kind < RANKING_COUNT; kind++)
        add_ranking(out, profile, kind, top);
    if (comparison) {
        buffer_format(out, ",\n\"diff\":");
        add_summary(out, comparison->before);
        for (enum ranking_kind kind = 0; kind < COUNT_OF(comparison->changes); kind++)
            add_changes(out, comparison, kind, top);
        buffer_add_char(out, '}');
    }
    buffer_format(out, "}\n");
}
