/* The selected event in full, and what the counters did meanwhile. */
#include "client/feed/value.h"
#include "client/dashboard/pane/pane.h"

#include "client/analysis/messages.h"
#include "metrics/event/json.h"

#include <inttypes.h>

enum {
    KEY_WIDTH = 9,
    SPLIT_WIDTH_MIN = 100,
};

static struct pen keyed_line(struct sheet *sheet, struct text key)
{
    struct pen pen = sheet_line(sheet);
    int width = grid_text_width(sheet->grid, key, sheet->width / 2);

    pen_take(&pen, 1);

    struct pen label = pen_take(&pen, max_i64(KEY_WIDTH, width + 1));
    label.end -= pen_room(&label) > 0;
    pen_elide(&label, STYLE_FAINT, key);
    return pen;
}

static void draw_title(const struct frame *frame, struct sheet *sheet, const struct event *event)
{
    const struct selection *selection = &frame->view->selection;
    const struct thread *thread =
        store_thread(frame->store, store_origin(frame->store, selection->ref)->thread);
    struct pen pen = sheet_line(sheet);

    pen_take(&pen, 1);
    pen_elide(&pen, record_style(frame->store, selection->ref) | STYLE_BOLD,
              event->head.type == EVENT_LOSS ? TEXT("loss") : event->name);
    pen_format(&pen, STYLE_PLAIN, "   %s",
               store_host_name(frame->store, store_origin(frame->store, selection->ref)->host));
    if (event->head.pid && *thread->name)
        pen_format(&pen, STYLE_PLAIN, " / %s %d", thread->name, event->head.pid);
    else if (event->head.pid)
        pen_format(&pen, STYLE_PLAIN, " / pid %d", event->head.pid);
    if (event->head.tid && event->head.tid != event->head.pid)
        pen_format(&pen, STYLE_PLAIN, " thread %d", event->head.tid);
    if (event->head.source != SOURCE_NONE)
        pen_format(&pen, STYLE_PLAIN, " / %s", event_source_name(event->head.source));
}

static void draw_start(const struct frame *frame, struct sheet *sheet, const struct event *event,
                       struct time_range range)
{
    struct pen pen =
        keyed_line(sheet, event->head.type == EVENT_POINT ? TEXT("time") : TEXT("start"));
    bool is_fine = frame->axis->step < MICROSECOND;

    pen_format(&pen, STYLE_PLAIN, "%s", format_time(range.start, is_fine ? 1 : MICROSECOND).text);
    if (model_is_raw(frame->model))
        pen_format(&pen, STYLE_WARNING, " on its own clock");
    else if (clock_tag_is_bounded(&event->head.clock))
        pen_format(&pen, STYLE_PLAIN, " ±%s", format_duration(event->head.clock.bound).text);
    else
        pen_format(&pen, STYLE_FAINT, " wall clock, unbounded");
}

static void draw_length(const struct frame *frame, struct sheet *sheet, const struct event *event,
                        int64_t length)
{
    const struct stats *stats = frame->view->stats;
    const struct name_stats *peers =
        stats && frame->view->stats_pane == PANE_DETAIL ? stats_of_name(stats, event->name) : NULL;
    int64_t median = peers && peers->spans > 2 ? stats_percentile(peers, 0.5) : 0;
    struct pen pen = keyed_line(sheet, TEXT("length"));

    pen_format(&pen, STYLE_PLAIN, "%s", format_duration(length).text);
    if (event->head.state != SPAN_DONE)
        pen_format(&pen, event->head.state == SPAN_RUNNING ? STYLE_RUNNING : STYLE_FAILURE, ", %s",
                   span_state_name(event->head.state));
    if (event->head.has_status)
        pen_format(&pen, event->head.status ? STYLE_FAILURE : STYLE_PLAIN, ", status %d",
                   event->head.status);
    if (median > 0)
        pen_format(&pen, STYLE_PLAIN, ", %.*fx the median of %s", length < 10.0 * median,
                   (double)length / median, format_count(peers->spans).text);
}

static void draw_ancestors(const struct frame *frame, struct sheet *sheet)
{
    const struct selection *selection = &frame->view->selection;
    uint32_t host = store_origin(frame->store, selection->ref)->host;
    struct pen pen = keyed_line(sheet, TEXT("parent"));

    if (selection->ancestor_count == 0)
        pen_format(&pen, STYLE_FAINT, "not among the events held");
    for (size_t i = 0; i < selection->ancestor_count; i++) {
        record_ref ref = selection->ancestors[i];
        pen_text(&pen, STYLE_FAINT, i ? TEXT(" < ") : TEXT(""));
        if (store_origin(frame->store, ref)->host != host) {
            host = store_origin(frame->store, ref)->host;
            pen_format(&pen, STYLE_PLAIN, "%s ", store_host_name(frame->store, host));
        }
        pen_elide(&pen, record_style(frame->store, ref), store_name(frame->store, ref));
    }
}

static void draw_wrapped(struct sheet *sheet, struct text key, struct text value)
{
    do {
        int room = sheet->width - 1 -
                   max_i64(KEY_WIDTH, grid_text_width(sheet->grid, key, sheet->width / 2) + 1);
        struct pen pen = keyed_line(sheet, key);
        struct text part = grid_text_prefix(sheet->grid, value, max_i64(room, 4));
        pen_text(&pen, STYLE_PLAIN, part);
        value = (struct text){value.data + part.length, value.length - part.length};
        key = TEXT("");
    } while (value.length);
}

/* A small pane has them side by side; a large one has room for each in full, and for the ids. */
static void draw_all_fields(const struct frame *frame, struct sheet *sheet,
                            const struct event *event)
{
    struct text rest = event->fields;
    struct buffer value = {0};
    struct field field;

    if (frame->view->pane_size != PANE_LARGE) {
        if (rest.length) {
            struct pen pen = keyed_line(sheet, TEXT("fields"));
            draw_fields(&pen, rest);
        }
        return;
    }
    while (fields_next(&rest, &field)) {
        value.length = 0;
        if (field.type != FIELD_STRING)
            json_add_value(&value, &field);
        draw_wrapped(sheet, field.key,
                     field.type == FIELD_STRING ? field.string : buffer_text(&value));
    }
    if (event->head.type == EVENT_SPAN && event->head.id)
        draw_wrapped(sheet, TEXT("id"), text_of(format_short("%016" PRIx64, event->head.id).text));
    value.length = 0;
    buffer_add_hex(&value, event->head.trace, TRACE_ID_SIZE);
    if (event_has_trace(&event->head))
        draw_wrapped(sheet, TEXT("trace"), buffer_text(&value));
    if (event->head.uid != UID_UNKNOWN)
        draw_wrapped(sheet, TEXT("uid"), text_of(format_short("%u", event->head.uid).text));
    buffer_free(&value);
}

struct tally {
    const struct store *store;
    struct health lost;
};

static bool add_loss(struct row_walk *walk, const struct entry *entry)
{
    struct tally *tally = walk->context;

    health_note_loss(&tally->lost, store_record(tally->store, entry->ref)->id);
    return true;
}

static void draw_loss_within(const struct frame *frame, struct sheet *sheet, size_t host,
                             struct time_range range)
{
    const struct lane *lane = model_loss_lane(frame->model, host);
    struct tally tally = {.store = frame->store};
    struct pen pen = keyed_line(sheet, TEXT("loss"));

    if (lane)
        row_walk(&lane->points, &frame->model->layout->timebase,
                 &(struct row_walk){range, .visit = add_loss, .context = &tally});
    if (tally.lost.lost || tally.lost.lost_uncounted)
        pen_format(&pen, STYLE_FAILURE, "%s events on this host during this span",
                   format_lost(&tally.lost).text);
    else
        pen_format(&pen, STYLE_PLAIN, "none inside this span");
}

/* How `time`, in `ref`, stands to the start of its cause; corrected, whatever the axis shows. */
static void draw_order(const struct frame *frame, struct pen pen, record_ref ref, int64_t time,
                       record_ref cause, const char *what)
{
    const struct origin *ours = store_origin(frame->store, ref);
    const struct origin *theirs = store_origin(frame->store, cause);
    int64_t gap = time - store_record(frame->store, cause)->time;
    int64_t bound = clamp_i64(ours->clock.bound, 0, TIME_LATEST / 2) +
                    clamp_i64(theirs->clock.bound, 0, TIME_LATEST / 2);
    struct short_text order = format_short("%s %s %s", format_duration(llabs(gap)).text,
                                           gap < 0 ? "before" : "after", what);

    if (ours->host == theirs->host && ours->clock.epoch == theirs->clock.epoch)
        pen_format(&pen, STYLE_PLAIN, "certain: %s, on one clock", order.text);
    else if (!clock_tag_is_bounded(&ours->clock) || !clock_tag_is_bounded(&theirs->clock))
        pen_format(&pen, STYLE_WARNING, "unknown: %s, no bound", order.text);
    else if (llabs(gap) > bound)
        pen_format(&pen, gap < 0 ? STYLE_FAILURE : STYLE_PLAIN, "certain: %s (±%s)", order.text,
                   format_duration(bound).text);
    else
        pen_format(&pen, STYLE_WARNING, "uncertain: %s (±%s)", order.text,
                   format_duration(bound).text);
}

static void draw_message(const struct frame *frame, struct sheet *sheet)
{
    const struct store *store = frame->store;
    record_ref ref = frame->view->selection.ref;
    record_ref other = store_latest(store, frame->view->selection.other_end);
    bool is_send = message_has_side(store, ref, MESSAGE_SEND);
    bool has_direction = message_has_side(store, other, is_send ? MESSAGE_RECEIVE : MESSAGE_SEND);
    record_ref receive = is_send ? other : ref;
    /* A span that receives has its message only when it ends. */
    int64_t received = record_extent(store_record(store, receive)).end;
    struct pen pen = keyed_line(sheet, TEXT("message"));

    pen_format(&pen, STYLE_PLAIN, "%s %s, by %.*s",
               !has_direction ? "also seen on"
               : is_send      ? "received on"
                              : "sent from",
               store_host_name(store, store_origin(store, other)->host),
               TEXT_ARGS(store_name(store, other)));
    pen_format(&pen, STYLE_FAINT, "  (%% goes there)");
    if (has_direction && received != TIME_OPEN)
        draw_order(frame, keyed_line(sheet, TEXT("receive")), receive, received,
                   is_send ? ref : other, "the send");
}

static void draw_states(const struct frame *frame, struct sheet *sheet)
{
    static const unsigned styles[THREAD_STATE_COUNT] = {STYLE_RUNNING, STYLE_WARNING, STYLE_PLAIN,
                                                        STYLE_FAINT};
    const int64_t *times = frame->view->selection.states;
    double total = 0;

    for (int state = 0; state < THREAD_STATE_COUNT; state++)
        total += times[state];
    for (int state = 0; state < THREAD_STATE_COUNT; state++) {
        if (times[state] == 0)
            continue;
        struct pen pen = sheet_line(sheet);
        pen_format(&pen, styles[state], "%-18s %7s %3.0f%%", thread_state_label(state),
                   format_duration(times[state]).text, 100 * (double)times[state] / total);
    }
}

static void draw_event(const struct frame *frame, struct sheet *sheet)
{
    const struct selection *selection = &frame->view->selection;
    struct time_range range = model_span_range(frame->model, selection->ref);
    struct event event;

    store_event(frame->store, selection->ref, &event);
    draw_title(frame, sheet, &event);
    draw_start(frame, sheet, &event, range);
    if (event.head.type == EVENT_SPAN)
        draw_length(frame, sheet, &event, range.end - range.start);
    if (event.head.type == EVENT_LOSS) {
        struct pen pen = keyed_line(sheet, TEXT("lost"));
        pen_format(&pen, STYLE_FAILURE, "%s in %s: %s",
                   format_loss_count(store_record(frame->store, selection->ref)).text,
                   format_duration(range.end - range.start).text,
                   loss_cause_name(event.head.cause));
    }
    if (store_holds(frame->store, selection->other_end))
        draw_message(frame, sheet);
    draw_all_fields(frame, sheet, &event);
    if (event.head.parent)
        draw_ancestors(frame, sheet);
    if (selection->ancestor_count)
        draw_order(frame, keyed_line(sheet, TEXT("order")), selection->ref, event.head.time,
                   selection->ancestors[0], "its parent");
    if (event.head.type == EVENT_SPAN)
        draw_loss_within(frame, sheet, store_origin(frame->store, selection->ref)->host, range);
}

static void draw_place(const struct frame *frame, struct sheet *sheet)
{
    const struct view *view = frame->view;
    const struct line *line = outline_current(&view->outline);
    const struct feed_host *host =
        line->host == NO_HOST ? NULL : frame->model->hosts[line->host].feed;
    struct pen pen = keyed_line(sheet, TEXT("cursor"));

    pen_format(&pen, STYLE_PLAIN, "%s", format_time(view->cursor, view->axis.step).text);
    if (host) {
        pen = keyed_line(sheet, TEXT("host"));
        pen_format(&pen, STYLE_PLAIN, "%s, from %s", host->name, host->source);
    }
    if (host && host_is_troubled(host->state))
        draw_wrapped(sheet, TEXT("problem"), text_of(host->problem.message));
    if (line->chart) {
        const struct sum *sum = sum_named(line->chart->series.request);
        pen = keyed_line(sheet, TEXT("chart"));
        pen_format(&pen, STYLE_PLAIN, "%s  %s", chart_title(line->chart).text,
                   sum ? sum->summary : line->chart->series.units_text);
    }
    pen = keyed_line(sheet, TEXT(""));
    pen_format(&pen, STYLE_FAINT, "Arrows, . or a click select a span.");
}

static void draw_counter(const struct frame *frame, struct sheet *sheet, const struct chart *chart,
                         struct time_range range)
{
    const struct series *series = &chart->series;
    struct level level =
        range_is_empty(range)
            ? chart_at_cursor(frame->view, chart)
            : curve_level(&chart->curve, model_corrected(frame->model, series->host, range));

    if (!level.count)
        return;

    struct pen pen = sheet_line(sheet);
    if (frame->model->host_count > 1) {
        struct pen host = pen_take(&pen, 8);
        pen_format(&host, STYLE_PLAIN, "%s ", store_host_name(frame->store, series->host));
    }

    struct pen title = pen_take(&pen, clamp_i64(pen_room(&pen) - 28, 12, 24));
    pen_format(&title, STYLE_PLAIN, "%s ", chart_title(chart).text);
    if (level.count == 1 || range_is_empty(range))
        pen_format(&pen, STYLE_PLAIN, "%s", format_value(series, level.most).text);
    else
        pen_format(&pen, STYLE_PLAIN, "mean %-8s max %s",
                   format_value(series, level_mean(&level)).text,
                   format_value(series, level.most).text);
    if (level.count == 1 && !range_is_empty(range))
        pen_format(&pen, STYLE_FAINT, " (one sample)");
}

static void draw_counters(const struct frame *frame, struct sheet *sheet)
{
    const struct view *view = frame->view;
    const struct model *model = frame->model;
    record_ref ref = view->selection.ref;
    bool has_span = ref && store_record(frame->store, ref)->type == EVENT_SPAN;
    bool has_marks = view->mark_a != NO_MARK;
    struct time_range range = has_span || has_marks ? view_scope(view) : NO_RANGE;
    size_t first =
        ref ? store_origin(frame->store, ref)->host : outline_current(&view->outline)->host;
    struct pen pen = sheet_line(sheet);

    pen_format(&pen, STYLE_BOLD, "%s",
               has_marks  ? "Between the marks"
               : has_span ? "During this span"
                          : "At the cursor");
    if (has_span && !has_marks && view->selection.has_states)
        draw_states(frame, sheet);
    for (size_t i = 0; i < model->host_count; i++) {
        const struct model_host *host = &model->hosts[(first + i) % model->host_count];
        for (size_t metric = 0; metric < view->metrics.count; metric++)
            for (size_t chart = 0; chart < host->charts.count; chart++)
                if (!strcmp(host->charts.items[chart]->series.request, view->metrics.items[metric]))
                    draw_counter(frame, sheet, host->charts.items[chart], range);
    }
}

static int draw(const struct frame *frame, struct sheet *sheet)
{
    bool is_split = sheet->width >= SPLIT_WIDTH_MIN;
    struct sheet right = is_split ? sheet_split(sheet, min_i64(sheet->width * 9 / 20, 64)) : *sheet;

    if (frame->view->selection.ref)
        draw_event(frame, sheet);
    else
        draw_place(frame, sheet);
    if (!is_split) {
        right.count = sheet->count;
        right.left++;
    }
    draw_counters(frame, &right);
    return max_i64(sheet->count, right.count);
}

const struct pane detail_pane = {"Detail", .draw = draw};
