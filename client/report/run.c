#include "client/report/run.h"

#include "client/base/spill.h"

#define PEAK_WORTH_TELLING (256 * 1000 * 1000)
#define TIME_TO_PEAK (10 * MILLISECOND) /* no process takes that much memory more quickly */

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
    cause_logs_clear(&run->logs);
    run_list_clear(&run->roots);
    profile_clear(&run->profile);
    usage_log_free(&run->usage);
    store_free(run->store);
    free(run->breakdowns);
    free(run->hosts);
    free(run);
}

static void add_event(struct profiled_run *run, size_t host, const struct event *event)
{
    const struct source_traits *traits = source_traits(event->head.source);

    if (event->head.type == EVENT_LOSS) {
        loss_total_add(&run->lost, event->head.count);
        return;
    }
    run->has_log_lines |= is_log_line(&event->head);
    if (traits->is_system) {
        if (!run->breakdowns[host])
            run->breakdowns[host] = breakdown_new();
        run->has_states = true;
        breakdown_add(run->breakdowns[host], event);
    }
    bool is_span = event->head.type == EVENT_SPAN;
    if ((is_span && (!event->fields.length || traits->is_script || event_has_failed(event))) ||
        causes_need(event))
        store_add(run->store, host, event);
    else if (is_span) /* No analysis reads its fields, and they may be large. */
        store_add(run->store, host, &(struct event){event->head, event->name, TEXT("")});
}

void run_add(struct profiled_run *run, const struct feed_item *item)
{
    int64_t *now = &run->hosts[item->host].now;

    if (item->type == FEED_SAMPLE) {
        *now = max_i64(*now, time_clamp(item->sample->time));
        usage_log_add(&run->usage, item->sample);
    } else if (item->type == FEED_EVENT) {
        *now = max_i64(*now, event_extent(&item->event->head).end);
        add_event(run, item->host, item->event);
    }
}

static bool is_of_run(const struct profiled_run *run, uint32_t span)
{
    return tree_is_same_trace(&run->profile.tree, span, run->root);
}

/* Spans without a trace make no run together, and the kernel's make none at all. */
static void summarise(struct profiled_run *run)
{
    const struct tree *tree = &run->profile.tree;
    struct span_list roots = tree_children(tree, NO_SPAN);
    const struct run_summary *summary = NULL;
    struct event event;

    for (run->root = run->profile.causes.path.items[0].span;
         tree->spans.items[run->root].parent != NO_SPAN;)
        run->root = tree->spans.items[run->root].parent;
    for (uint32_t i = 0, first = run->root; i < roots.count; i++) {
        record_ref ref = tree->spans.items[roots.items[i]].ref;
        tree_prefetch(tree, roots, i);
        bool has_trace = store_record(run->store, ref)->trace;
        if (roots.items[i] != first && !(has_trace && is_of_run(run, roots.items[i]))) {
            run->has_other_runs |= has_trace;
            continue;
        }
        struct time_range extent = tree_scope_extent(&tree->scope, run->store, ref);
        store_event(run->store, ref, &event);
        event.head.duration = extent.end - extent.start;
        summary = run_list_merge(&run->roots, store_origin(run->store, ref)->host, &event, extent);
        if (summary->root.head.id == event.head.id)
            run->root = roots.items[i];
    }
    run->summary = summary;
}

static int64_t find_usual(const struct profiled_run *run)
{
    const struct tree *tree = &run->profile.tree;
    struct span_list roots = tree_children(tree, NO_SPAN);
    uint32_t name = table_find(&run->store->names, run->summary->root.name);
    int64_t *lengths = must_calloc(roots.count, sizeof *lengths);
    size_t count = 0;
    bool has_other = false;

    for (uint32_t i = 0; i < roots.count; i++) {
        const struct store_record *peer =
            store_record(run->store, tree->spans.items[roots.items[i]].ref);
        tree_prefetch(tree, roots, i);
        if (peer->state == SPAN_RUNNING || peer->has_failed || peer->name != name)
            continue;
        lengths[count++] = peer->duration;
        has_other = has_other || !is_of_run(run, roots.items[i]);
    }

    int64_t usual = has_other ? median_of(lengths, count) : 0;
    free(lengths);
    return usual;
}

static size_t count_hosts(const struct profiled_run *run)
{
    const struct tree *tree = &run->profile.tree;
    size_t all = run->store->host_names.count, count = 0;

    if (all == 1)
        return 1;

    bool *is_counted = must_calloc(all, sizeof *is_counted);
    for (uint32_t i = 0; i < tree->spans.count && count < all; i++) {
        bool *host = &is_counted[store_origin(run->store, tree->spans.items[i].ref)->host];
        if (!*host && is_of_run(run, i)) {
            *host = true;
            count++;
        }
    }
    free(is_counted);
    return count;
}

static int64_t peak_of(const struct profiled_run *run, uint32_t number)
{
    const struct tree_span *span = &run->profile.tree.spans.items[number];
    struct field peak;

    return span->end - span->start >= TIME_TO_PEAK &&
                   fields_find(store_fields(run->store, span->ref), TEXT("max_rss_bytes"), &peak) &&
                   peak.type == FIELD_INT && is_of_run(run, number)
               ? peak.integer
               : 0;
}

static bool lies_below(const struct tree *tree, uint32_t span, uint32_t ancestor)
{
    while (span != NO_SPAN && span != ancestor)
        span = tree->spans.items[span].parent;
    return span == ancestor;
}

uint32_t span_successor(const struct tree *tree, uint32_t span)
{
    const struct tree_span *spans = tree->spans.items;
    struct span_list children = tree_children(tree, span);
    uint32_t last = children.count ? children.items[children.count - 1] : NO_SPAN;

    return last != NO_SPAN && tree_is_same_process(tree, last, span) &&
                   spans[last].end - spans[last].start > (spans[span].end - spans[span].start) / 2
               ? last
               : NO_SPAN;
}

/* A span's figure covers its descendants, and theirs may be from a little earlier. So the peak
 * belongs to the deepest span that comes near it. */
static struct peak_memory find_peak(const struct profiled_run *run)
{
    const struct tree *tree = &run->profile.tree;
    struct peak_memory peak = {0};

    if (!tree->has_programs && !tree->has_scripts && !tree->has_marker_fields)
        return peak;
    for (size_t i = 0; i < tree->spans.count; i++) {
        uint32_t span = tree->top_down[i];
        int64_t bytes = peak_of(run, span);
        if (bytes > peak.bytes || (bytes > 0 && bytes >= peak.bytes - peak.bytes / 10 &&
                                   lies_below(tree, span, peak.span)))
            peak = (struct peak_memory){.span = span, .bytes = max_i64(bytes, peak.bytes)};
    }
    if (peak.bytes < PEAK_WORTH_TELLING)
        return (struct peak_memory){0};
    for (uint32_t at = peak.span; at != NO_SPAN; at = span_successor(tree, at))
        if (script_span_of(run->store, tree->spans.items[at].ref).program.length)
            peak.span = at;

    struct span_list children = tree_children(tree, peak.span);
    for (uint32_t i = 0; i < children.count; i++)
        peak.may_be_childs |= !tree_is_same_process(tree, children.items[i], peak.span);
    return peak;
}

void run_finish(struct profiled_run *run)
{
    MAY_SPILL();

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
    run->range = run->profile.range;
    if (run->profile.causes.path.count > 0)
        summarise(run);
    if (!run->summary)
        return;

    const struct tree_span *root = &run->profile.tree.spans.items[run->root];
    if (!run->has_other_runs && event_has_trace(&run->summary->root.head))
        run->range = run->profile.causes.range;
    /* A run of several roots is not as long as any one root of another. */
    if (run->has_other_runs && run->summary->root.head.duration == root->end - root->start)
        run->usual = find_usual(run);
    run->host_count = count_hosts(run);
    run->peak = find_peak(run);
}

/* A host without a bounded clock may have been moved, and its lines with it. */
struct time_range run_logged_range(const struct profiled_run *run, struct time_range window)
{
    struct time_range range = run->profile.causes.range;

    return run->store->host_names.count > 1 && run->store->has_unbounded_spans
               ? window
               : (struct time_range){max_i64(range.start, window.start),
                                     min_i64(range.end, window.end)};
}

void run_add_log_line(struct profiled_run *run, size_t host, const struct event *event)
{
    cause_logs_add(&run->logs, &run->profile.tree, &run->profile.causes, host, event);
}

struct subject subject_of(const struct store *store, record_ref ref, record_ref line_span)
{
    struct script_span own = script_span_of(store, ref), place = script_span_of(store, line_span);

    return (struct subject){.host = text_of(store_host_name(store, store_origin(store, ref)->host)),
                            .name = store_name(store, ref),
                            .real_name = span_real_name(store, ref),
                            .command = own.command,
                            .program = own.program,
                            .file = place.file,
                            .line = place.line};
}

struct subject subject_of_entry(const struct profiled_run *run, const struct profile_entry *entry)
{
    return subject_of(run->store, entry->example, entry->line_span);
}

struct subject subject_of_span(const struct profiled_run *run, uint32_t span)
{
    return subject_of(run->store, run->profile.tree.spans.items[span].ref,
                      profile_line_span(&run->profile, span));
}
