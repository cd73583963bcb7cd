/* The selected event in full, and what the counters did meanwhile. */
#include "client/analysis/messages.h"
#include "client/dashboard/draw/chart.h"
#include "client/dashboard/draw/labels.h"
#include "client/dashboard/model/waits.h"
#include "client/dashboard/pane/column.h"
#include "client/dashboard/pane/pane.h"
#include "client/dashboard/state/navigate.h"
#include "client/feed/value.h"
#include "client/trace/script.h"
#include "metrics/event/attribute.h"

enum {
    KEY_WIDTH = 9,
    SPLIT_WIDTH_MIN = 100,
};

static struct area keyed_line(struct viewport *viewport, struct text key)
{
    struct area area = viewport_line(viewport);
    int width = grid_text_width(viewport->grid, key, viewport->width / 2);

    area_take(&area, 1);

    struct area label = area_take(&area, max_i64(KEY_WIDTH, width + 1));
    label.end -= area_room(&label) > 0;
    area_elide(&label, STYLE_FAINT, key);
    return area;
}

static void draw_title(const struct canvas *canvas, struct viewport *viewport,
                       const struct event *event)
{
    const struct selection *selection = &canvas->view->selection;
    const struct store_origin *origin = store_origin(canvas->store, selection->ref);
    const struct thread_info *thread = store_thread(canvas->store, origin->thread);
    bool is_first_thread = !event->head.tid || event->head.tid == event->head.pid;
    const struct thread_info *process =
        is_first_thread ? thread
                        : store_thread(canvas->store, threads_leader(&canvas->store->threads,
                                                                     origin->host, origin->pid));
    struct area area = viewport_line(viewport);

    area_take(&area, 1);
    area_elide(&area, record_style(canvas, selection->ref) | STYLE_BOLD,
               event->head.type == EVENT_LOSS ? TEXT("loss") : event->name);
    area_format(&area, STYLE_PLAIN, "   %s", store_host_name(canvas->store, origin->host));
    if (event->head.pid)
        area_format(&area, STYLE_PLAIN, " / %s %d",
                    process && *process->name ? process->name : "pid", event->head.pid);
    if (!is_first_thread)
        area_format(&area, STYLE_PLAIN, " / %s %d", *thread->name ? thread->name : "thread",
                    event->head.tid);
    if (*event_source_name(event->head.source))
        area_format(&area, STYLE_PLAIN, " / %s", event_source_name(event->head.source));
}

static void draw_start(const struct canvas *canvas, struct viewport *viewport,
                       const struct event *event, struct time_range range)
{
    struct area area =
        keyed_line(viewport, event->head.type == EVENT_POINT ? TEXT("time") : TEXT("start"));
    bool is_fine = canvas->axis->step < MICROSECOND;

    area_format(&area, STYLE_PLAIN, "%s", format_time(range.start, is_fine ? 1 : MICROSECOND).text);
    if (model_is_raw(canvas->model))
        area_format(&area, STYLE_WARNING, " on its own clock");
    else if (clock_tag_is_bounded(&event->head.clock))
        area_format(&area, STYLE_PLAIN, " ±%s", format_duration(event->head.clock.bound).text);
    else
        area_format(&area, STYLE_FAINT, " wall clock, unbounded");
}

/* Of all spans like it; NULL until they are counted. */
static const struct histogram *peers_of(const struct view_state *view, const struct event *event)
{
    if (!model_is_whole(view->model)) {
        struct buffer key = {0};
        uint32_t id = table_find(&view->census.lengths, census_key(event, &key));
        buffer_free(&key);
        return view->census.is_complete ? table_value(&view->census.lengths, id) : NULL;
    }

    const struct name_entry *peers =
        view->stats && view->stats_pane == PANE_DETAIL
            ? profile_find_name(&view->stats->profile, event->name.data, event_is_container(event))
            : NULL;
    return peers ? &peers->lengths : NULL;
}

static void draw_length(const struct canvas *canvas, struct viewport *viewport,
                        const struct event *event, int64_t length)
{
    const struct histogram *peers = peers_of(canvas->view, event);
    int64_t median = peers && peers->count > 2 ? (int64_t)histogram_percentile(peers, 50) : 0;
    struct area area = keyed_line(viewport, TEXT("length"));

    area_format(&area, STYLE_PLAIN, "%s", format_duration(length).text);
    if (event->head.state != SPAN_DONE)
        area_format(&area, event->head.state == SPAN_RUNNING ? STYLE_RUNNING : STYLE_FAILURE,
                    ", %s", span_state_name(event->head.state));
    if (event->head.has_status)
        area_format(&area, event->head.status ? STYLE_FAILURE : STYLE_PLAIN, ", status %d",
                    event->head.status);
    if (median > 0)
        area_format(&area, STYLE_PLAIN, ", %.*fx the median of %s", length < 10.0 * median,
                    (double)length / median, format_count(peers->count).text);
}

static void draw_ancestors(const struct canvas *canvas, struct viewport *viewport)
{
    const struct selection *selection = &canvas->view->selection;
    uint32_t host = store_origin(canvas->store, selection->ref)->host;
    struct area area = keyed_line(viewport, TEXT("parent"));

    if (selection->ancestor_count == 0)
        area_format(&area, STYLE_FAINT, "not among the events held");
    for (size_t i = 0; i < selection->ancestor_count; i++) {
        record_ref ref = selection->ancestors[i];
        area_text(&area, STYLE_FAINT, i ? TEXT(" < ") : TEXT(""));
        if (store_origin(canvas->store, ref)->host != host) {
            host = store_origin(canvas->store, ref)->host;
            area_format(&area, STYLE_PLAIN, "%s ", store_host_name(canvas->store, host));
        }
        area_elide(&area, record_style(canvas, ref), store_name(canvas->store, ref));
    }
}

static void draw_wrapped(struct viewport *viewport, struct text key, struct text value)
{
    do {
        int room =
            viewport->width - 1 -
            max_i64(KEY_WIDTH, grid_text_width(viewport->grid, key, viewport->width / 2) + 1);
        struct area area = keyed_line(viewport, key);
        struct text part = grid_text_prefix(viewport->grid, value, max_i64(room, 4));
        area_text(&area, STYLE_PLAIN, part);
        value = (struct text){value.data + part.length, value.length - part.length};
        key = TEXT("");
    } while (value.length);
}

static void draw_field(struct viewport *viewport, const struct field *field)
{
    struct buffer value = {0};

    buffer_add_value(&value, field);
    draw_wrapped(viewport, field->key, buffer_text(&value));
    buffer_free(&value);
}

/* A small pane has them side by side; a large one has room for each in full, and for the ids. */
static void draw_all_fields(const struct canvas *canvas, struct viewport *viewport,
                            const struct event *event)
{
    static const enum attribute_id ids[] = {ATTRIBUTE_ID, ATTRIBUTE_TRACE, ATTRIBUTE_UID};
    struct text rest = event->fields;
    struct buffer scratch = {0};
    struct field field;

    if (canvas->view->pane_size != PANE_LARGE) {
        if (rest.length) {
            struct area area = keyed_line(viewport, TEXT("fields"));
            draw_fields(&area, rest, TEXT(""));
        }
        return;
    }
    while (fields_next(&rest, &field))
        draw_field(viewport, &field);
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        if (attribute_read((struct attribute){.id = ids[i]}, event, TEXT(""), &field, &scratch))
            draw_field(viewport, &field);
    buffer_free(&scratch);
}

struct loss_sum {
    const struct store *store;
    struct loss_total lost;
};

static bool add_loss(struct row_walk *walk, const struct row_entry *entry)
{
    struct loss_sum *sum = walk->context;

    loss_total_add(&sum->lost, store_record(sum->store, entry->ref)->id);
    return true;
}

static void draw_loss_within(const struct canvas *canvas, struct viewport *viewport, size_t host,
                             struct time_range range)
{
    const struct lane *lane = model_loss_lane(canvas->model, host);
    struct loss_sum sum = {.store = canvas->store};
    struct area area = keyed_line(viewport, TEXT("loss"));

    if (lane)
        row_walk(&lane->points, &canvas->model->layout->timebase,
                 &(struct row_walk){range, .visit = add_loss, .context = &sum});
    if (loss_total_is_any(&sum.lost))
        area_format(&area, STYLE_FAILURE, "%s events on this host during this span",
                    format_lost(&sum.lost).text);
    else
        area_format(&area, STYLE_PLAIN, "none inside this span");
}

/* Says whether `time`, in `ref`, is before or after the start of `cause`, in corrected time. */
static void draw_order(const struct canvas *canvas, struct area area, record_ref ref, int64_t time,
                       record_ref cause, const char *what)
{
    const struct store *store = canvas->store;
    struct clock_tag ours = store_clock(store, ref), theirs = store_clock(store, cause);
    int64_t gap = time - store_record(canvas->store, cause)->time;
    int64_t bound =
        clamp_i64(ours.bound, 0, TIME_LATEST / 2) + clamp_i64(theirs.bound, 0, TIME_LATEST / 2);
    struct short_text order = format_short("%s %s %s", format_duration(llabs(gap)).text,
                                           gap < 0 ? "before" : "after", what);

    if (store_origin(store, ref)->host == store_origin(store, cause)->host &&
        ours.epoch == theirs.epoch)
        area_format(&area, STYLE_PLAIN, "certain: %s, on one clock", order.text);
    else if (!clock_tag_is_bounded(&ours) || !clock_tag_is_bounded(&theirs))
        area_format(&area, STYLE_WARNING, "unknown: %s, no bound", order.text);
    else if (llabs(gap) > bound)
        area_format(&area, gap < 0 ? STYLE_FAILURE : STYLE_PLAIN, "certain: %s (±%s)", order.text,
                    format_duration(bound).text);
    else
        area_format(&area, STYLE_WARNING, "uncertain: %s (±%s)", order.text,
                    format_duration(bound).text);
}

static void draw_other_end(const struct canvas *canvas, struct viewport *viewport)
{
    const struct store *store = canvas->store;
    record_ref ref = canvas->view->selection.ref;
    record_ref other = store_latest(store, canvas->view->selection.other_end);
    bool is_send = message_has_side(store, ref, MESSAGE_SEND);
    bool has_direction = message_has_side(store, other, is_send ? MESSAGE_RECEIVE : MESSAGE_SEND);
    record_ref receive = is_send ? other : ref;
    /* A span that receives has its message only when it ends. */
    int64_t received = record_extent(store_record(store, receive)).end;
    struct area area = keyed_line(viewport, TEXT("message"));

    area_format(&area, STYLE_PLAIN, "%s %s, by %.*s",
                !has_direction ? "also seen on"
                : is_send      ? "received on"
                               : "sent from",
                store_host_name(store, store_origin(store, other)->host),
                TEXT_ARGS(store_name(store, other)));
    area_format(&area, STYLE_FAINT, "  (%% goes there)");
    if (has_direction && received != TIME_OPEN)
        draw_order(canvas, keyed_line(viewport, TEXT("receive")), receive, received,
                   is_send ? ref : other, "the send");
}

/* Of the process and its descendants. */
static void draw_used(struct viewport *viewport, struct text fields)
{
    static const struct {
        const char *key, *label;
    } figures[] = {{"cpu_ns", "CPU"},
                   {"max_rss_bytes", "memory"},
                   {"read_bytes", "read"},
                   {"write_bytes", "written"},
                   {"runnable_ns", "waiting for a CPU"}};
    struct buffer text = {0};
    struct field field;

    for (size_t i = 0; i < COUNT_OF(figures); i++)
        if (fields_find(fields, text_of(figures[i].key), &field) && field.type == FIELD_INT &&
            field.integer > 0)
            buffer_format(&text, "%s%s %s", text.length ? ", " : "",
                          strstr(figures[i].key, "_ns")
                              ? format_duration(field.integer).text
                              : format_scaled(field.integer, 1024, "B").text,
                          figures[i].label);
    if (text.length)
        draw_wrapped(viewport, TEXT("used"), buffer_text(&text));
    buffer_free(&text);
}

static void draw_wait(const struct canvas *canvas, struct viewport *viewport, record_ref ref)
{
    struct wait_details wait = wait_details_of(canvas->store, ref);
    struct time_range range = model_span_range(canvas->model, ref);
    bool is_open = store_record(canvas->store, ref)->is_open;
    struct buffer text = {0};

    buffer_format(&text, "%s%s: ", format_duration(range.end - range.start).text,
                  is_open ? " so far" : "");
    add_wait_text(&text, &wait);
    if (wait.holder_pid && !canvas->view->selection.other_end)
        buffer_format(&text, "  (%% goes there)");
    draw_wrapped(viewport, is_open ? TEXT("waiting") : TEXT("waited"), buffer_text(&text));
    buffer_free(&text);
}

static void draw_states(const struct canvas *canvas, struct viewport *viewport)
{
    static const unsigned styles[THREAD_STATE_COUNT] = {STYLE_RUNNING, STYLE_WARNING, STYLE_PLAIN,
                                                        STYLE_FAINT};
    const int64_t *times = canvas->view->selection.states;
    double total = 0;

    for (int state = 0; state < THREAD_STATE_COUNT; state++)
        total += times[state];
    for (int state = 0; state < THREAD_STATE_COUNT; state++) {
        if (times[state] == 0)
            continue;
        struct area area = viewport_line(viewport);
        area_format(&area, styles[state], "%-18s %7s %3.0f%%", thread_state_label(state),
                    format_duration(times[state]).text, 100 * (double)times[state] / total);
    }
}

static void draw_column(const struct canvas *canvas, struct viewport *viewport)
{
    struct tally tally = {0};
    bool is_cut;

    if (column_count(canvas, &tally, &is_cut))
        column_draw(canvas, keyed_line(viewport, TEXT("cell")), &tally, is_cut);
    tally_clear(&tally);
}

static void draw_event(const struct canvas *canvas, struct viewport *viewport)
{
    const struct selection *selection = &canvas->view->selection;
    struct time_range range = model_span_range(canvas->model, selection->ref);
    record_ref wait = navigate_selected_wait(canvas->view);
    struct event event;

    store_event(canvas->store, selection->ref, &event);
    draw_title(canvas, viewport, &event);
    draw_start(canvas, viewport, &event, range);
    if (event.head.type == EVENT_SPAN)
        draw_length(canvas, viewport, &event, range.end - range.start);
    draw_column(canvas, viewport);
    if (event.head.type == EVENT_LOSS) {
        struct area area = keyed_line(viewport, TEXT("lost"));
        area_format(&area, STYLE_FAILURE, "%s in %s: %s",
                    format_loss_count(store_record(canvas->store, selection->ref)).text,
                    format_duration(range.end - range.start).text,
                    loss_cause_name(event.head.cause));
    }
    if (store_holds(canvas->store, selection->other_end))
        draw_other_end(canvas, viewport);
    if (wait)
        draw_wait(canvas, viewport, wait);
    draw_all_fields(canvas, viewport, &event);
    if (script_span_of(canvas->store, selection->ref).is_watched)
        draw_used(viewport, event.fields);
    if (event.head.parent)
        draw_ancestors(canvas, viewport);
    if (selection->ancestor_count)
        draw_order(canvas, keyed_line(viewport, TEXT("order")), selection->ref, event.head.time,
                   selection->ancestors[0], "its parent");
    if (event.head.type == EVENT_SPAN)
        draw_loss_within(canvas, viewport, store_origin(canvas->store, selection->ref)->host,
                         range);
}

static void draw_place(const struct canvas *canvas, struct viewport *viewport)
{
    const struct view_state *view = canvas->view;
    const struct outline_line *line = outline_current(&view->outline);
    const struct feed_host *host =
        line->host == NO_HOST ? NULL : canvas->model->hosts[line->host].feed;
    struct area area = keyed_line(viewport, TEXT("cursor"));

    area_format(&area, STYLE_PLAIN, "%s", format_time(view->cursor, view->axis.step).text);
    draw_column(canvas, viewport);
    if (host) {
        area = keyed_line(viewport, TEXT("host"));
        area_format(&area, STYLE_PLAIN, "%s, from %s", host->name, host->source);
    }
    if (host && host_is_troubled(host->state))
        draw_wrapped(viewport, TEXT("problem"), text_of(host->problem.message));
    if (line->chart) {
        const struct metric_sum *sum = sum_named(line->chart->series.request);
        area = keyed_line(viewport, TEXT("chart"));
        area_format(&area, STYLE_PLAIN, "%s  %s", chart_title(line->chart).text,
                    sum ? sum->summary : line->chart->series.units_text);
    }
    area = keyed_line(viewport, TEXT(""));
    area_format(&area, STYLE_FAINT, "Arrows, . or a click select a span.");
}

static void draw_counter(const struct canvas *canvas, struct viewport *viewport,
                         const struct chart *chart, struct time_range range)
{
    const struct series *series = &chart->series;
    struct curve_summary level =
        range_is_empty(range)
            ? chart_at_cursor(canvas->view, chart)
            : curve_summarise(&chart->curve, model_corrected(canvas->model, series->host, range));

    if (!level.count)
        return;

    struct area area = viewport_line(viewport);
    if (canvas->model->host_count > 1) {
        struct area host = area_take(&area, 8);
        area_format(&host, STYLE_PLAIN, "%s ", store_host_name(canvas->store, series->host));
    }

    struct area title = area_take(&area, clamp_i64(area_room(&area) - 28, 12, 24));
    area_format(&title, STYLE_PLAIN, "%s ", chart_title(chart).text);
    if (level.count == 1 || range_is_empty(range))
        area_format(&area, STYLE_PLAIN, "%s", format_value(series, level.most).text);
    else
        area_format(&area, STYLE_PLAIN, "mean %-8s max %s",
                    format_value(series, curve_mean(&level)).text,
                    format_value(series, level.most).text);
    if (level.count == 1 && !range_is_empty(range))
        area_format(&area, STYLE_FAINT, " (one sample)");
}

static void draw_counters(const struct canvas *canvas, struct viewport *viewport)
{
    const struct view_state *view = canvas->view;
    const struct model *model = canvas->model;
    record_ref ref = view->selection.ref;
    bool has_span = ref && store_record(canvas->store, ref)->type == EVENT_SPAN;
    bool has_marks = view->mark_a != NO_MARK;
    struct time_range range = has_span || has_marks ? view_scope(view) : NO_RANGE;
    size_t first =
        ref ? store_origin(canvas->store, ref)->host : outline_current(&view->outline)->host;
    struct area area = viewport_line(viewport);

    area_format(&area, STYLE_BOLD, "%s",
                has_marks  ? "Between the marks"
                : has_span ? "During this span"
                           : "At the cursor");
    if (has_span && !has_marks && view->selection.has_states)
        draw_states(canvas, viewport);
    for (size_t i = 0; i < model->host_count; i++) {
        const struct model_host *host = &model->hosts[(first + i) % model->host_count];
        for (size_t metric = 0; metric < view->metrics.count; metric++)
            for (size_t chart = 0; chart < host->charts.count; chart++)
                if (!strcmp(host->charts.items[chart]->series.request, view->metrics.items[metric]))
                    draw_counter(canvas, viewport, host->charts.items[chart], range);
    }
}

static int draw(const struct canvas *canvas, struct viewport *viewport)
{
    bool is_split = viewport->width >= SPLIT_WIDTH_MIN;
    struct viewport right =
        is_split ? viewport_split(viewport, min_i64(viewport->width * 9 / 20, 64)) : *viewport;

    if (canvas->view->selection.ref)
        draw_event(canvas, viewport);
    else
        draw_place(canvas, viewport);
    if (!is_split) {
        right.count = viewport->count;
        right.left++;
    }
    draw_counters(canvas, &right);
    return max_i64(viewport->count, right.count);
}

const struct pane detail_pane = {"Detail", .draw = draw};
