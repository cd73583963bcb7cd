#include "client/feed/file/walk.h"

/* A summary takes every sample from this many bytes of records, and only some from more. */
#define SAMPLED_WHOLE_MAX (256.0 * MEBIBYTE)
/* No correction by probes strays from them faster than one part in this. */
#define STRAY_RATIO 100

struct index_walk {
    struct scan *scan;
    struct archive_index *index;
    bool inherits_spans; /* some were running when the archive began */
    bool wants_counters, skims_counters;
    struct time_range counters; /* the records to take them from */
    int64_t sampled_stretch;    /* the last in which counters were skimmed */
};

static struct time_range widen(struct time_range range, struct time_range by)
{
    return (struct time_range){
        time_clamp(time_clamp(range.start) +
                   clamp_i64(by.start, -TIME_LATEST / 2, TIME_LATEST / 2)),
        time_clamp(time_clamp(range.end) + clamp_i64(by.end, -TIME_LATEST / 2, TIME_LATEST / 2))};
}

static struct time_range shifted_by_probes(const struct probe_bounds *bounds,
                                           struct time_range range)
{
    int64_t beyond = max_i64(bounds->probed.start - range.start, range.end - bounds->probed.end);
    int64_t slack = max_i64(beyond, bounds->longest_gap) / STRAY_RATIO + MILLISECOND;

    return widen(range,
                 (struct time_range){bounds->shifts.start - slack, bounds->shifts.end + slack});
}

/* False only if no time in the node's `range` is put in the window. */
static bool may_meet(const struct index_walk *walk, const struct index_node *node,
                     struct time_range range)
{
    const struct host_output *output = walk->scan->output;
    const struct offline_correction *offline = &output->offline;
    const struct probe_bounds *bounds = &walk->scan->probe_bounds;
    struct time_range none = {0, 0}, window = widen(output->request.window, none);
    struct time_range offsets = widen(node->offsets, none);
    struct clock_tag unused;

    if (range_is_empty(range))
        return false;
    range = widen(range, none);
    if (!output->request.options.raw && !offline->correct)
        return ranges_meet(range, window) ||
               (!range_is_empty(bounds->probed) &&
                ranges_meet(shifted_by_probes(bounds, range), window));
    if (node->flags & NODE_LACKS_CLOCK)
        offsets = range_union(offsets,
                              widen(none, (struct time_range){walk->scan->inherited.tag.offset,
                                                              walk->scan->inherited.tag.offset}));
    range = widen(range, (struct time_range){-offsets.end, -offsets.start});
    if (!output->request.options.raw)
        range = (struct time_range){offline->correct(offline->context, range.start, &unused),
                                    offline->correct(offline->context, range.end, &unused)};
    return range_is_empty(range) || ranges_meet(widen(range, none), window);
}

static bool has_records_in_window(const struct index_walk *walk, const struct index_node *node)
{
    int64_t lead = node->flags & NODE_LACKS_CLOCK ? walk->scan->inherited.lead : 0;

    return !range_is_empty(node->records) &&
           may_meet(walk, node,
                    widen(node->records, (struct time_range){min_i64(lead, 0), max_i64(lead, 0)}));
}

static bool load(struct index_walk *walk, const struct index_node *node,
                 struct node_details *details)
{
    bool ok = index_read_details(walk->index, node, details);

    for (size_t i = 0; ok && i < details->notes.probes.count; i++)
        probe_bounds_add(&walk->scan->probe_bounds, &details->notes.probes.items[i].burst);
    return ok;
}

static bool is_in_window(const struct index_walk *walk, const struct index_node *node, int64_t time)
{
    return may_meet(walk, node, (struct time_range){time, time});
}

/* The first rates in the window are reckoned from samples before it. False for damage. */
static bool find_counters(struct index_walk *walk, const node_list *nodes)
{
    bool ok = true;

    for (size_t i = 0; ok && i < nodes->count; i++) {
        const struct index_node *node = &nodes->items[i];
        struct time_range own = {min_i64(node->counters_since, node->records.start),
                                 node->records.end};
        struct node_details details = {0};
        if (own.start >= walk->counters.start && own.end <= walk->counters.end)
            continue;
        ok = load(walk, node, &details);
        if (ok && has_records_in_window(walk, node)) {
            if (node->level > 0 &&
                !(is_in_window(walk, node, own.start) && is_in_window(walk, node, own.end)))
                ok = find_counters(walk, &details.children);
            else
                walk->counters = range_union(walk->counters, own);
        }
        details_clear(&details);
    }
    return ok;
}

static bool wants_counters_of(const struct index_walk *walk, const struct index_node *node)
{
    if (!walk->wants_counters || !ranges_meet(node->records, walk->counters))
        return false;
    return !walk->skims_counters ||
           (node->flags & NODE_HAS_COUNTERS &&
            node->records.end >> folder_shift(walk->scan->output->folder) != walk->sampled_stretch);
}

/* Of a node that has been passed. While skimming, a rate covers the leaves that are left out. */
static void take_counters(struct index_walk *walk, const struct index_node *node)
{
    struct scan *scan = walk->scan;
    struct node_details details = {0};

    if (!wants_counters_of(walk, node) || output_is_cancelled(scan->output)) {
        if (!walk->skims_counters || node->flags & NODE_HAS_BREAK)
            sampler_break(scan->replay->sampler);
    } else if (node->level == 0 || !index_read_details(walk->index, node, &details)) {
        scan_read_counters(scan, node);
        if (walk->skims_counters)
            walk->sampled_stretch = node->records.end >> folder_shift(scan->output->folder);
    } else {
        for (size_t i = 0; i < details.children.count; i++)
            take_counters(walk, &details.children.items[i]);
    }
    details_clear(&details);
}

struct fold_search {
    const struct index_walk *walk;
    const struct index_node *node;
    bool is_found;
};

static void look_for_fold(void *context, const struct fold *fold)
{
    struct fold_search *search = context;

    search->is_found |=
        fold->sums.count > 1 && may_meet(search->walk, search->node, fold->sums.extent);
}

static bool has_fine_folds(const struct index_walk *walk, const struct index_node *node)
{
    const struct host_output *output = walk->scan->output;

    return output->folder && !output->filter && node->shift <= folder_shift(output->folder);
}

/* Leaves `summary` empty unless it will do in place of the node's events. A leaf's also does if
 * only its long spans reach the window. False for damage. */
static bool find_summary(struct index_walk *walk, const struct index_node *node,
                         struct text *summary)
{
    struct fold_search search = {walk, node, false};

    if (has_fine_folds(walk, node))
        return index_read(walk->index, node->summary, summary);
    bool ok = node->level > 0 || (index_read(walk->index, node->summary, summary) &&
                                  decode_folds(*summary, look_for_fold, &search));
    summary->length = search.is_found ? 0 : summary->length;
    return ok;
}

static void put_fold(void *output, const struct fold *fold)
{
    output_put_fold(output, *fold);
}

static void put_single(void *output, const struct fold *fold)
{
    if (fold->sums.count == 1)
        output_put_fold(output, *fold);
}

static enum walk_result read_node(struct index_walk *walk, const struct index_node *node)
{
    struct scan *scan = walk->scan;
    uint32_t gaps = scan->gaps;

    if (!scan_read(scan, node->end, NULL))
        return WALK_CANCELLED;
    return position_compare(scan->position, node->end) == 0 && scan->gaps - gaps == node->gaps
               ? WALK_DONE
               : WALK_MISLED;
}

static enum walk_result visit_all(struct index_walk *walk, const node_list *nodes);

static enum walk_result visit(struct index_walk *walk, const struct index_node *node,
                              const struct node_details *details)
{
    struct scan *scan = walk->scan;
    bool may_pass = !(node->flags & NODE_MUST_BE_READ) &&
                    !(node->flags & NODE_ENDS_OLD_SPANS && walk->inherits_spans) &&
                    scan_may_pass(scan, &details->notes);
    bool is_wanted = !scan->skips_events && may_meet(walk, node, node->extent);
    struct text summary = {0};

    if (may_pass && is_wanted && scan_may_summarise(scan, &details->notes) &&
        !find_summary(walk, node, &summary))
        return WALK_MISLED;
    if (!may_pass || (is_wanted && summary.length == 0))
        return node->level > 0 ? visit_all(walk, &details->children) : read_node(walk, node);
    scan_pass_probes(scan, &details->notes);
    if (is_wanted &&
        !decode_folds(summary, has_fine_folds(walk, node) ? put_fold : put_single, scan->output))
        return WALK_MISLED;
    if (!scan_pass(scan, node, &details->notes, is_wanted))
        return WALK_CANCELLED;
    take_counters(walk, node);
    return WALK_DONE;
}

static enum walk_result visit_all(struct index_walk *walk, const node_list *nodes)
{
    const struct host_output *output = walk->scan->output;
    struct time_range window = output->request.window;
    bool reads_all = window.start == TIME_MIN && window.end == TIME_MAX &&
                     (!output->folder || output->filter) && !walk->scan->skips_events;
    enum walk_result result = WALK_DONE;

    for (size_t i = 0; i < nodes->count && result == WALK_DONE; i++) {
        const struct index_node *node = &nodes->items[i];
        struct node_details details = {0};
        if (reads_all)
            result = read_node(walk, node);
        else
            result = load(walk, node, &details) ? visit(walk, node, &details) : WALK_MISLED;
        details_clear(&details);
    }
    return result;
}

static void note_start(void *latest, const struct held_event *span)
{
    *(int64_t *)latest = max_i64(*(int64_t *)latest, span->event.head.time);
}

static bool has_many_records(const struct scan *scan)
{
    const struct time_range all = scan->output->status.range, window = scan->output->request.window;
    double shown = (double)min_i64(all.end, window.end) - (double)max_i64(all.start, window.start);

    return (double)scan->total_size * shown >
           SAMPLED_WHOLE_MAX * ((double)all.end - (double)all.start);
}

enum walk_result walk_index(struct scan *scan, struct archive_index *index)
{
    const struct read_request *request = &scan->output->request;
    const struct index_head *head = &index->root.head;
    struct index_walk walk = {
        .scan = scan,
        .index = index,
        .inherits_spans = streams_running(scan->streams)->tree,
        .wants_counters = request->metric_count > 0 || request->options.every_metric,
        .skims_counters = scan->output->folder && has_many_records(scan),
        .counters = NO_RANGE,
        .sampled_stretch = TIME_MIN,
    };
    int64_t latest = TIME_MIN;

    scan->domain = head->domain;
    /* After a clock was set back, the notes may not tell which of the inherited spans end. */
    running_visit(streams_running(scan->streams), note_start, &latest);
    if (head->flags & INDEX_HAS_OLD_UNTIL && latest > head->old_until)
        return scan_read(scan, head->end, NULL) ? WALK_DONE : WALK_CANCELLED;
    if (walk.wants_counters && !find_counters(&walk, &index->root.trees))
        return WALK_MISLED;
    /* The window may begin in what is not covered yet. */
    if (walk.wants_counters && !index->is_whole && index->root.trees.count > 0) {
        const struct index_node *last = &ARRAY_LAST(index->root.trees);
        if (may_meet(&walk, last, (struct time_range){last->records.end, TIME_MAX}))
            walk.counters = (struct time_range){TIME_MIN, TIME_MAX};
    }
    return visit_all(&walk, &index->root.trees);
}

static double estimate(struct archive_index *index, const node_list *nodes, struct time_range range)
{
    double count = 0;

    for (size_t i = 0; i < nodes->count; i++) {
        const struct index_node *node = &nodes->items[i];
        struct node_details details = {0};
        double inside = (double)min_i64(node->ends.end, range.end) -
                        (double)max_i64(node->ends.start, range.start);
        double share = inside / ((double)node->ends.end - (double)node->ends.start);
        if (range_is_empty(node->ends) || !ranges_meet(node->ends, range))
            continue;
        if (range_holds(range, node->ends.start) && range_holds(range, node->ends.end))
            count += (double)node->events;
        else if (node->level > 0 && index_read_details(index, node, &details))
            count += estimate(index, &details.children, range);
        else if (share > 0)
            count += (double)node->events * share;
        details_clear(&details);
    }
    return count;
}

double walk_estimate(struct archive_index *index, struct time_range range)
{
    return estimate(index, &index->root.trees, range);
}
