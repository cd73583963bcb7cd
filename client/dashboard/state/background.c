#include "client/dashboard/state/background.h"

#include "client/dashboard/state/navigate.h"

/* The range that the pane needs statistics of, or NO_RANGE. */
static struct time_range stats_range(const struct view_state *view)
{
    if (view->geometry.pane_height == 0)
        return NO_RANGE;
    if (view->pane == PANE_STATS)
        return view_scope(view);
    if (view->pane == PANE_LEGEND)
        return axis_range(&view->axis);
    if (view->pane == PANE_DETAIL && view->selection.ref && !view->model->is_loading)
        return (struct time_range){TIME_EARLIEST, TIME_LATEST};
    return NO_RANGE;
}

static bool has_range(const struct stats *stats, struct time_range range)
{
    return stats->range.start == range.start && stats->range.end == range.end;
}

/* Statistics of another range are still shown while the range moves by itself. */
static bool is_usable(const struct view_state *view, const struct stats *stats,
                      struct time_range range)
{
    bool is_moving = view->motion != MOTION_PAUSED ||
                     (view->selection.ref && view->model->is_live &&
                      store_record(view->model->store, view->selection.ref)->is_open);

    if (!stats || view->stats_pane != view->pane)
        return false;
    return has_range(stats, range) || is_moving;
}

static bool advance_stats(struct view_state *view)
{
    const struct model *model = view->model;
    struct time_range range = stats_range(view);

    if (range_is_empty(range) || model->next_layout || view->store_serial != model->store_serial)
        return false;
    if (!is_usable(view, view->next_stats ? view->next_stats : view->stats, range))
        view_drop_stats(view);
    if (!view->next_stats) {
        bool is_current =
            view->stats && has_range(view->stats, range) && view->stats->next == model->store->end;
        if (is_current || (view->stats && view->clock < view->stats_due))
            return false;
        struct sieve sieve = {view->filter, view->pane == PANE_LEGEND ? NULL : &view->hidden_names};
        view->next_stats =
            stats_new(model->layout->timebase, sieve, range, model_extent(model).end);
        view->stats_pane = view->pane;
        view->next_stats->skips_self = view->pane != PANE_STATS;
    }
    if (!stats_advance(view->next_stats)) {
        stats_free(view->stats);
        view->stats = view->next_stats;
        view->next_stats = NULL;
        view->stats_due = view->clock + SECOND / 2 + (int64_t)model->store->count * MICROSECOND;
    }
    return true;
}

static void end_search(struct view_state *view)
{
    const struct census *matches = &view->matches;
    record_ref ref = matches->nearest.ref ? matches->nearest.ref : matches->outermost.ref;
    struct spot spot;

    view->is_searching = false;
    if (!store_holds(view->model->store, ref) ||
        !query_locate(view->model->layout, store_latest(view->model->store, ref), &spot)) {
        view_error(view, "Nothing matches %s", view->search);
        return;
    }
    view->message.message[0] = '\0';
    if (!matches->nearest.ref)
        view_inform(view, "Went round to the %s.", matches->query.backwards ? "end" : "start");
    navigate_to_spot(view, &spot);
    view_count_matches(view);
}

bool view_advance(struct view_state *view)
{
    const struct model *model = view->model;
    struct sieve sieve = {view->filter, &view->hidden_names};

    if (view->store_serial != model->store_serial)
        return false;
    navigate_keep_selection(view);
    if (*view->search && (view->is_counting || view->matches.next != model->store->end)) {
        view->is_counting = census_advance(&view->matches, model->layout, &sieve, &view->pattern);
        if (view->is_searching && !view->is_counting)
            end_search(view);
        return true;
    }
    return advance_stats(view);
}
