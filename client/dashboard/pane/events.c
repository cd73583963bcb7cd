/* The events of all lanes in order of time, around the selection or the cursor. */
#include "client/dashboard/draw/labels.h"
#include "client/dashboard/pane/pane.h"
#include "client/dashboard/state/navigate.h"

enum {
    LISTED_MAX = 256
};

struct event_list {
    struct event_place places[2 * LISTED_MAX + 1];
    size_t first, end;
};

/* With marks, only what starts between them is listed. */
static size_t within_marks(const struct view_state *view, const struct event_place *places,
                           size_t count)
{
    size_t kept = 0;

    while (
        kept < count &&
        model_covers(view->model,
                     (struct time_range){places[kept].entry.start, places[kept].entry.end}) &&
        (view->mark_b == NO_MARK || range_holds(view_marked_range(view), places[kept].entry.start)))
        kept++;
    return kept;
}

static struct event_query query_from(const struct view_state *view, bool backwards)
{
    struct event_query query = navigate_query(view, backwards);
    struct time_range marked = view_marked_range(view);

    if (view->mark_b != NO_MARK && !range_holds(marked, query.time))
        query = (struct event_query){clamp_i64(query.time, marked.start, marked.end),
                                     .backwards = backwards};
    if (backwards && !query.past)
        query.time--;
    return query;
}

static void list(const struct view_state *view, struct event_list *listing)
{
    size_t height = min_size(view->geometry.pane_height, LISTED_MAX), count = 0;
    struct event_query before = query_from(view, true), after = query_from(view, false);
    struct event_place earlier[LISTED_MAX], *later = &listing->places[LISTED_MAX];
    size_t earlier_count =
        within_marks(view, earlier, query_run(view->model->layout, &before, earlier, height));

    if (after.past && view->selection.place.lane)
        later[count++] = view->selection.place;
    count += query_run(view->model->layout, &after, later + count, height);
    count = within_marks(view, later, count);
    earlier_count = min_size(earlier_count, height - min_size(count, (height + 1) / 2));
    for (size_t i = 0; i < earlier_count; i++)
        listing->places[LISTED_MAX - 1 - i] = earlier[i];
    listing->first = LISTED_MAX - earlier_count;
    listing->end = LISTED_MAX + min_size(count, height - earlier_count);
}

static void draw_event(const struct canvas *canvas, struct area area,
                       const struct event_place *place)
{
    record_ref ref = store_latest(canvas->store, place->entry.ref);
    const struct store_record *record = store_record(canvas->store, ref);
    struct time_range range = model_span_range(canvas->model, ref);
    bool is_selected = ref == canvas->view->selection.ref;
    unsigned style = record_style(canvas, ref) | (is_selected ? STYLE_REVERSE : 0);

    area_glyph(&area, STYLE_ACCENT | STYLE_BOLD, is_selected ? '>' : ' ');
    area_format(&area, STYLE_PLAIN, "%s ", format_time(range.start, MICROSECOND).text);
    if (canvas->model->host_count > 1) {
        struct area host = area_take(&area, 10);
        area_format(&host, STYLE_PLAIN, "%s ", store_host_name(canvas->store, place->lane->host));
    }
    area_format(&area, STYLE_PLAIN, "%7s%s ",
                record->type == EVENT_SPAN ? format_duration(range.end - range.start).text : "",
                record->is_open ? "▸" : " ");
    if (record->type == EVENT_LOSS)
        area_format(&area, style, "lost %s: %s", format_loss_count(record).text,
                    loss_cause_name(record->state));
    else
        area_format(&area, style, "%s%.*s", record->has_failed ? "!" : "",
                    TEXT_ARGS(store_name(canvas->store, ref)));
    area_take(&area, 2);

    bool has_message = draw_message(&area, STYLE_PLAIN, canvas->store, ref);
    area_take(&area, 2 * has_message);
    draw_fields(&area, store_fields(canvas->store, ref), has_message ? TEXT("message") : TEXT(""));
}

static int draw(const struct canvas *canvas, struct viewport *viewport)
{
    struct event_list listing;

    if (viewport->top < 0)
        return 0; /* It never has more than fits. */
    if (model_is_folded(canvas->model)) {
        struct area area = viewport_line(viewport);
        area_format(&area, STYLE_FAINT, " Too many events to list; zoom in.");
        return viewport->count;
    }
    list(canvas->view, &listing);
    for (size_t i = listing.first; i < listing.end; i++)
        draw_event(canvas, viewport_line(viewport), &listing.places[i]);
    if (viewport->count == 0) {
        struct area area = viewport_line(viewport);
        area_format(&area, STYLE_FAINT, " No events here.");
    }
    return viewport->count;
}

static void move(struct view_state *view, int lines)
{
    struct event_query query = query_from(view, lines < 0);
    struct event_place places[LISTED_MAX];
    size_t count = within_marks(
        view, places,
        query_run(view->model->layout, &query, places, min_size(abs(lines), LISTED_MAX)));

    view->pane_has_focus = false;
    if (count)
        navigate_to_place(view, &places[count - 1]);
}

static void choose(struct view_state *view)
{
    struct event_list listing;

    list(view, &listing);
    view->pane_has_focus = false;
    if (!model_is_folded(view->model) && listing.first + view->pane_row < listing.end)
        navigate_to_place(view, &listing.places[listing.first + view->pane_row]);
}

const struct pane events_pane = {"Events", .draw = draw, .move = move, .choose = choose};
