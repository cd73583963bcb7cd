#include "client/dashboard/state/outline_build.h"

enum {
    FEW_LANES = 8, /* a host with no more shows even those that are idle */
    TALL_CHART = 5,
};

/* A lane in the tree that is being listed. */
struct lane_node {
    const struct lane *lane;
    struct row_summary summary;
    struct lane_node *first_child, *next;
    bool is_wanted; /* it, or a lane below it, has something on the screen or is the cursor's */
};

struct outline_builder {
    struct outline *outline;
    const struct model *model;
    struct time_range range;
    struct string_list metrics;
    int height;
    struct lane_node *nodes;  /* by lane number */
    struct lane_node **roots; /* by host, and then those of no host */
    size_t *lane_counts;      /* likewise */
    int idle;
};

static int64_t thread_rank(const struct lane *lane)
{
    return lane->tid != lane->pid ? lane->tid : INT64_MAX;
}

static int compare_nodes(const void *first, const void *second, void *context)
{
    const struct lane_node *a = *(struct lane_node *const *)first,
                           *b = *(struct lane_node *const *)second;
    enum lane_order order = *(const enum lane_order *)context;
    int result = ORDER(a->lane->kind, b->lane->kind);

    if (!result && order == ORDER_BUSY)
        result = ORDER(b->summary.busy, a->summary.busy);
    if (!result && order == ORDER_COUNT)
        result = ORDER(b->summary.count, a->summary.count);
    if (!result && (order == ORDER_NAME || a->lane->kind == LANE_KERNEL))
        result = strverscmp(a->lane->name, b->lane->name);
    /* A process's threads go by their ids, and before the processes that it started. */
    if (!result)
        result = ORDER(thread_rank(a->lane), thread_rank(b->lane));
    if (!result)
        result = ORDER(a->summary.extent.start, b->summary.extent.start);
    return result ? result : ORDER(a->lane->number, b->lane->number);
}

static bool shows_row(const struct outline_builder *builder, const struct lane *lane, int number)
{
    return row_meets(lane_row(lane, number), &builder->model->layout->timebase, builder->range);
}

/* They are drawn along the spans of its processes, which are in the lane above. */
static bool has_only_waits(const struct lane_node *node)
{
    const struct lane *lane = node->lane;

    return lane->parent && lane->tid == lane->pid && node->summary.count > 0 &&
           node->summary.count == row_count(&lane->waits);
}

static bool is_active(const struct outline_builder *builder, const struct lane_node *node)
{
    if (!ranges_meet(node->summary.extent, builder->range) || has_only_waits(node))
        return false;
    for (int number = ROW_FIRST; number < lane_depth(node->lane); number++)
        if (shows_row(builder, node->lane, number))
            return true;
    return false;
}

static size_t host_slot(const struct outline_builder *builder, uint32_t host)
{
    return host == NO_HOST ? builder->model->host_count : host;
}

/* A group of lanes ranks by the sum of them. */
static void count_in_group(struct lane_node *group, const struct row_summary *summary)
{
    group->summary.extent = range_union(group->summary.extent, summary->extent);
    group->summary.count += summary->count;
    group->summary.busy = wrapping_add(group->summary.busy, summary->busy);
}

static void build_tree(struct outline_builder *builder)
{
    const struct lane_layout *layout = builder->model->layout;
    uint32_t count = layout_lane_count(layout);
    struct lane_node **sorted = must_calloc(count + 1, sizeof *sorted);

    for (uint32_t i = 0; i < count; i++) {
        const struct lane *lane = layout_lane(layout, i);
        builder->nodes[i] = (struct lane_node){.lane = lane, .summary = lane_summary(lane)};
        sorted[i] = &builder->nodes[i];
        for (const struct lane *up = lane->parent; up && up->is_group; up = up->parent)
            count_in_group(&builder->nodes[up->number], &sorted[i]->summary);
    }
    qsort_r(sorted, count, sizeof *sorted, compare_nodes, &builder->outline->order);
    for (uint32_t i = count; i-- > 0;) {
        struct lane_node *node = sorted[i];
        const struct lane *lane = node->lane, *root = lane;
        if (lane->kind == LANE_LOSS)
            continue;
        struct lane_node **head = lane->parent ? &builder->nodes[lane->parent->number].first_child
                                               : &builder->roots[host_slot(builder, lane->host)];
        node->next = *head;
        *head = node;
        bool is_wanted =
            is_active(builder, node) || outline_is_place(builder->outline, lane->host, lane->path);
        for (; lane; root = lane, lane = lane->parent)
            builder->nodes[lane->number].is_wanted |= is_wanted;
        builder->lane_counts[host_slot(builder, root->host)] += !has_only_waits(node);
    }
    free(sorted);
}

static void add_line(struct outline_builder *builder, struct outline_line line)
{
    *ARRAY_PUSH(builder->outline->lines) = line;
}

static void add_rows(struct outline_builder *builder, const struct lane_node *node, bool is_pinned)
{
    const struct lane *lane = node->lane;
    struct outline *outline = builder->outline;
    struct outline_line line = {LINE_LANE, lane->host,       lane->path,
                                lane,      .is_first = true, .is_pinned = is_pinned};
    int rows[LANE_DEPTH_MAX + 3], count = 0, deepest = lane_depth(lane) - 1;
    int kept =
        outline_is_place(outline, lane->host, lane->path) ? outline->place.row : ROW_FIRST - 1;

    while (deepest >= 0 && deepest != kept && !shows_row(builder, lane, deepest))
        deepest--;
    for (int number = ROW_STATES; number >= ROW_FIRST && count == 0; number--)
        if (row_count(lane_row(lane, number)))
            rows[count++] = ROW_STATES;
    if (row_count(&lane->waits) && (kept == ROW_WAITS || (count == 0 && deepest < 0)))
        rows[count++] = ROW_WAITS;
    for (int number = 0; number <= deepest; number++)
        rows[count++] = number;
    if (row_count(&lane->points) && (kept == ROW_POINTS || shows_row(builder, lane, ROW_POINTS)))
        rows[count++] = ROW_POINTS;
    if (count == 0)
        rows[count++] = lane_depth(lane) ? 0 : ROW_POINTS;

    line.is_folded = outline_set_has(builder->outline, &outline->folded, lane->host, lane->path);
    line.can_fold = line.is_folded || count > 1 || node->first_child;
    for (int i = 0; i < (line.is_folded ? 1 : count); i++, line.is_first = false) {
        line.row = rows[i];
        add_line(builder, line);
    }
}

static void add_lanes(struct outline_builder *builder, const struct lane_node *node,
                      bool shows_idle)
{
    for (; node; node = node->next) {
        if (!node->is_wanted && (!shows_idle || has_only_waits(node))) {
            builder->idle += !has_only_waits(node);
            continue;
        }
        add_rows(builder, node, false);
        if (!ARRAY_LAST(builder->outline->lines).is_folded)
            add_lanes(builder, node->first_child, shows_idle);
    }
}

static void add_chart(struct outline_builder *builder, const struct chart *chart, int usual_height,
                      bool is_pinned)
{
    struct outline_line line = {LINE_CHART,     chart->series.host,     chart->path,
                                .chart = chart, .height = usual_height, .is_pinned = is_pinned};

    if (outline_set_has(builder->outline, &builder->outline->folded, line.host, line.path))
        line.height = usual_height == 1 ? TALL_CHART : 1;
    for (; line.row < line.height; line.row++) {
        line.is_first = line.row == 0;
        add_line(builder, line);
    }
}

/* In the order in which their metrics were asked for. Returns how many there are. */
static size_t add_charts(struct outline_builder *builder, size_t host, size_t limit,
                         int first_height)
{
    const struct model_host *known = &builder->model->hosts[host];
    size_t count = 0;

    for (size_t metric = 0; metric < builder->metrics.count; metric++) {
        for (size_t i = 0; i < known->charts.count; i++) {
            const struct chart *chart = known->charts.items[i];
            if (!chart->curve.readings.count ||
                strcmp(chart->series.request, builder->metrics.items[metric]) != 0)
                continue;
            if (count < limit)
                add_chart(builder, chart, count ? 1 : first_height, false);
            count++;
        }
    }
    return count;
}

static void add_health(struct outline_builder *builder, size_t host)
{
    const struct model *model = builder->model;
    const struct health *health = &model->hosts[host].health;
    const struct lane *lane = model_loss_lane(model, host);
    struct time_range range = model_corrected(model, host, builder->range);
    bool clock_changed =
        health_clock_varies(health) && health_worst_clock(health, range) != CLOCK_LOCKED;

    if ((lane && shows_row(builder, lane, ROW_POINTS)) || clock_changed ||
        health_trouble(health, range) != HOST_CONNECTED ||
        outline_is_place(builder->outline, host, "loss"))
        add_line(builder, (struct outline_line){LINE_HEALTH, host, "loss", lane, .row = ROW_POINTS,
                                                .is_first = true});
}

/* Takes the trees of bystanders out of a list of roots, and returns them in a list of their own. */
static struct lane_node *take_bystanders(struct lane_node **roots, int *count)
{
    struct lane_node *taken = NULL, **end = &taken;

    while (*roots) {
        if (lane_is_bystander((*roots)->lane)) {
            *end = *roots;
            end = &(*roots)->next;
            *roots = *end;
            ++*count;
        } else {
            roots = &(*roots)->next;
        }
    }
    *end = NULL;
    return taken;
}

/* Tracing the scheduler brings in every program on the host, and they would bury the job. */
static void add_trees(struct outline_builder *builder, uint32_t host)
{
    struct outline *outline = builder->outline;
    size_t slot = host_slot(builder, host);
    struct outline_line line = {LINE_BYSTANDERS, host, BYSTANDERS_PATH, .is_first = true,
                                .can_fold = true};
    struct lane_node *bystanders = outline_has_traced(outline, host)
                                       ? take_bystanders(&builder->roots[slot], &line.bystanders)
                                       : NULL;

    add_lanes(builder, builder->roots[slot], builder->lane_counts[slot] <= FEW_LANES);
    if (!bystanders)
        return;
    line.is_folded = !outline_set_has(outline, &outline->folded, host, line.path);
    add_line(builder, line);
    if (!line.is_folded)
        add_lanes(builder, bystanders, builder->lane_counts[slot] <= FEW_LANES);
}

static void add_host(struct outline_builder *builder, uint32_t host, size_t chart_limit,
                     int first_height)
{
    struct outline *outline = builder->outline;
    size_t heading = outline->lines.count;
    bool is_folded = outline_set_has(builder->outline, &outline->folded, host, "");

    add_line(builder, (struct outline_line){LINE_HOST, host, "", .is_first = true, .can_fold = true,
                                            .is_folded = is_folded});
    if (is_folded)
        return;
    if (host != NO_HOST) {
        add_health(builder, host);
        add_charts(builder, host, chart_limit, first_height);
    }
    builder->idle = 0;
    add_trees(builder, host);
    outline->lines.items[heading].idle = builder->idle;
}

static void add_pinned(struct outline_builder *builder)
{
    const struct model *model = builder->model;
    struct outline *outline = builder->outline;

    for (size_t i = 0; outline->pinned.count && i < model->charts.count; i++) {
        const struct chart *chart = model->charts.items[i];
        if (outline_set_has(builder->outline, &outline->pinned, chart->series.host, chart->path))
            add_chart(builder, chart, 1, true);
    }
    for (uint32_t i = 0; outline->pinned.count && i < layout_lane_count(model->layout); i++) {
        const struct lane *lane = builder->nodes[i].lane;
        if (outline_set_has(builder->outline, &outline->pinned, lane->host, lane->path))
            add_rows(builder, &builder->nodes[i], true);
    }
    outline->pinned_count = min_size(outline->lines.count, builder->height / 2);
}

static void add_hosts(struct outline_builder *builder)
{
    const struct model *model = builder->model;
    struct outline *outline = builder->outline;
    size_t room = builder->height, charts = 0;

    for (size_t host = 0; host < model->host_count; host++)
        charts += add_charts(builder, host, 0, 0);
    outline->has_all_charts =
        outline->charts == CHARTS_ALL ||
        (outline->charts == CHARTS_AUTO && (model->host_count == 1 || charts <= room / 3));

    size_t limit = outline->has_all_charts ? SIZE_MAX : outline->charts != CHARTS_NONE;
    int first_height = clamp_i64(room / 9 / max_i64(1, model->host_count), 1, 3);
    for (size_t host = 0; host < model->host_count; host++)
        add_host(builder, host, limit, first_height);
    if (builder->roots[model->host_count])
        add_host(builder, NO_HOST, 0, 0);
}

void outline_build(struct outline *outline, struct time_range range, struct string_list metrics,
                   int height)
{
    const struct model *model = outline->model;
    struct outline_builder builder = {
        .outline = outline,
        .model = model,
        .range = range,
        .metrics = metrics,
        .height = height,
        .nodes = must_calloc(layout_lane_count(model->layout) + 1, sizeof(struct lane_node)),
        .roots = must_calloc(model->host_count + 1, sizeof(struct lane_node *)),
        .lane_counts = must_calloc(model->host_count + 1, sizeof(size_t)),
    };

    outline->lines.count = 0;
    build_tree(&builder);
    add_pinned(&builder);
    add_hosts(&builder);
    outline_find_place(outline, height);
    free(builder.nodes);
    free(builder.roots);
    free(builder.lane_counts);
}
