/* The events of all lanes in order of time, around the selection or the cursor. */
#include "client/dashboard/state/navigate.h"
#include "client/dashboard/pane/pane.h"

enum {
    LISTED_MAX = 256
};

struct listing {
    struct spot spots[2 * LISTED_MAX + 1];
    size_t first, end;
};

/* With marks, only what starts between them is listed. */
static size_t within_marks(const struct view *view, const struct spot *spots, size_t count)
{
    size_t kept = 0;

    while (kept < count && (view->mark_b == NO_MARK ||
                            range_holds(view_marked_range(view), spots[kept].entry.start)))
        kept++;
    return kept;
}

static struct query query_from(const struct view *view, bool backwards)
{
    struct query query = navigate_query(view, backwards);
    struct time_range marked = view_marked_range(view);

    if (view->mark_b != NO_MARK && !range_holds(marked, query.time))
        query =
            (struct query){clamp_i64(query.time, marked.start, marked.end), .backwards = backwards};
    if (backwards && !query.past)
        query.time--;
    return query;
}

static void list(const struct view *view, struct listing *listing)
{
    size_t height = min_size(view->plan.pane_height, LISTED_MAX), count = 0;
    struct query before = query_from(view, true), after = query_from(view, false);
    struct spot earlier[LISTED_MAX], *later = &listing->spots[LISTED_MAX];
    size_t earlier_count =
        within_marks(view, earlier, query_run(view->model->layout, &before, earlier, height));

    if (after.past && view->selection.spot.lane)
        later[count++] = view->selection.spot;
    count += query_run(view->model->layout, &after, later + count, height);
    count = within_marks(view, later, count);
    earlier_count = min_size(earlier_count, height - min_size(count, (height + 1) / 2));
    for (size_t i = 0; i < earlier_count; i++)
        listing->spots[LISTED_MAX - 1 - i] = earlier[i];
    listing->first = LISTED_MAX - earlier_count;
    listing->end = LISTED_MAX + min_size(count, height - earlier_count);
}

static void draw_event(const struct frame *frame, struct pen pen, const struct spot *spot)
{
    record_ref ref = store_latest(frame->store, spot->entry.ref);
    const struct record *record = store_record(frame->store, ref);
    struct time_range range = model_span_range(frame->model, ref);
    bool is_selected = ref == frame->view->selection.ref;
    unsigned style = record_style(frame->store, ref) | (is_selected ? STYLE_REVERSE : 0);

    pen_glyph(&pen, STYLE_ACCENT | STYLE_BOLD, is_selected ? '>' : ' ');
    pen_format(&pen, STYLE_PLAIN, "%s ", format_time(range.start, MICROSECOND).text);
    if (frame->model->host_count > 1) {
        struct pen host = pen_take(&pen, 10);
        pen_format(&host, STYLE_PLAIN, "%s ", store_host_name(frame->store, spot->lane->host));
    }
    pen_format(&pen, STYLE_PLAIN, "%7s%s ",
               record->type == EVENT_SPAN ? format_duration(range.end - range.start).text : "",
               record->is_open ? "▸" : " ");
    if (record->type == EVENT_LOSS)
        pen_format(&pen, style, "lost %s: %s", format_loss_count(record).text,
                   loss_cause_name(record->state));
    else
        pen_format(&pen, style, "%s%.*s", record_has_failed(record) ? "!" : "",
                   TEXT_ARGS(store_name(frame->store, ref)));
    pen_take(&pen, 2);
    draw_fields(&pen, store_fields(frame->store, ref));
}

static int draw(const struct frame *frame, struct sheet *sheet)
{
    struct listing listing;

    if (sheet->top < 0)
        return 0; /* It never has more than fits. */
    list(frame->view, &listing);
    for (size_t i = listing.first; i < listing.end; i++)
        draw_event(frame, sheet_line(sheet), &listing.spots[i]);
    if (sheet->count == 0) {
        struct pen pen = sheet_line(sheet);
        pen_format(&pen, STYLE_FAINT, " No events here.");
    }
    return sheet->count;
}

static void move(struct view *view, int lines)
{
    struct query query = query_from(view, lines < 0);
    struct spot spots[LISTED_MAX];
    size_t count = within_marks(
        view, spots,
        query_run(view->model->layout, &query, spots, min_size(abs(lines), LISTED_MAX)));

    view->pane_has_focus = false;
    if (count)
        navigate_to_spot(view, &spots[count - 1]);
}

static void choose(struct view *view)
{
    struct listing listing;

    list(view, &listing);
    view->pane_has_focus = false;
    if (listing.first + view->pane_row < listing.end)
        navigate_to_spot(view, &listing.spots[listing.first + view->pane_row]);
}

const struct pane events_pane = {"Events", .draw = draw, .move = move, .choose = choose};
