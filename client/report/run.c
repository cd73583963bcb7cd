#include "client/report/run.h"

struct profiled_run *run_new(size_t host_count)
{
    struct profiled_run *run = must_calloc(1, sizeof *run);

    run->store = store_new();
    run->breakdowns = must_calloc(host_count, sizeof(struct breakdown *));
    run->hosts = must_calloc(host_count, sizeof *run->hosts);
    for (size_t i = 0; i < host_count; i++)
        run->hosts[i] = (struct host_scope){ALL_TIME, TIME_EARLIEST};
    return run;
}

void run_name_host(struct profiled_run *run, size_t host, const char *name)
{
    store_name_host(run->store, host, must_strdup(name));
}

void run_free(struct profiled_run *run)
{
    if (!run)
        return;
    for (size_t i = 0; i < run->store->host_names.count; i++) {
        free((char *)store_host_name(run->store, i));
        if (run->breakdowns[i])
            breakdown_free(run->breakdowns[i]);
    }
    profile_clear(&run->profile);
    usage_log_free(&run->usage);
    store_free(run->store);
    free(run->breakdowns);
    free(run->hosts);
    free(run);
}

static void add_event(struct profiled_run *run, size_t host, struct event event)
{
    const struct source_traits *traits = source_traits(event.head.source);

    if (event.head.type == EVENT_LOSS) {
        loss_total_add(&run->lost, event.head.count);
        return;
    }
    if (traits->is_system) {
        if (!run->breakdowns[host])
            run->breakdowns[host] = breakdown_new();
        run->has_states = true;
        breakdown_add(run->breakdowns[host], &event);
    }
    bool is_evidence = causes_need(&event);
    /* No analysis reads the fields of other spans, and they may be large. */
    if (!is_evidence && !traits->is_script && !traits->is_process && !event_has_failed(&event))
        event.fields = TEXT("");
    if (is_evidence || event.head.type == EVENT_SPAN)
        store_add(run->store, host, &event);
}

void run_add(struct profiled_run *run, const struct feed_item *item)
{
    int64_t *now = &run->hosts[item->host].now;

    if (item->type == FEED_SAMPLE) {
        *now = max_i64(*now, time_clamp(item->sample->time));
        usage_log_add(&run->usage, item->sample);
    } else if (item->type == FEED_EVENT) {
        *now = max_i64(*now, event_extent(&item->event->head).end);
        add_event(run, item->host, *item->event);
    }
}

void run_finish(struct profiled_run *run)
{
    usage_log_finish(&run->usage);
    profile_begin(&run->profile, run->store,
                  (struct profile_options){
                      .rankings = ((1 << RANKING_COUNT) - 1) & ~(1 << BY_NAME),
                      .scope.hosts = run->hosts,
                      .keeps_spread = true,
                      .usage = &run->usage,
                      .breakdowns = run->has_states ? run->breakdowns : NULL,
                  });
    run->hosts = NULL;
    while (profile_advance(&run->profile))
        continue;
}

struct run_example run_example_of(const struct profiled_run *run, const struct profile_entry *entry)
{
    struct run_example example = {
        .host = store_host_name(run->store, store_origin(run->store, entry->example)->host),
        .script = script_span_of(run->store, entry->example),
    };
    struct script_span place = script_span_of(run->store, entry->line_span);

    store_event(run->store, entry->example, &example.event);
    example.real_name = span_real_name(run->store, entry->example);
    example.script.file = place.file;
    example.script.line = place.line;
    example.file_name = path_last_part(example.script.file);
    return example;
}
