/* The counting that panes and searches need, done in short steps between keys. */
#include "client/view/navigate.h"

void view_drop_stats(struct view *view)
{
    stats_free(view->stats);
    stats_free(view->next_stats);
    view->stats = view->next_stats = NULL;
}

void view_count_matches(struct view *view)
{
    view->is_counting = view->model && *view->search;
    if (!view->is_counting)
        return;
    view->census = (struct census){.next = view->model->store->first, .until.start = TIME_MIN};
    if (view->selection.ref &&
        pattern_matches(&view->pattern, view->model->store, view->selection.ref))
        view->census.until = entry_of(&view->model->layout->timebase, view->selection.ref);
}

/* The range that the pane needs a survey of, or NO_RANGE. */
static struct time_range range_to_survey(const struct view *view)
{
    if (view->plan.pane_height == 0)
        return NO_RANGE;
    if (view->pane == PANE_STATS)
        return view_scope(view);
    if (view->pane == PANE_LEGEND)
        return axis_range(&view->axis);
    if (view->pane == PANE_DETAIL && view->selection.ref && !view->model->is_loading)
        return (struct time_range){TIME_EARLIEST, TIME_LATEST};
    return NO_RANGE;
}

static bool is_survey_of(const struct stats *stats, struct time_range range)
{
    return stats->range.start == range.start && stats->range.end == range.end;
}

/* A survey that a key has made useless is dropped; one that time has merely overtaken is kept. */
static bool serves(const struct view *view, const struct stats *stats, struct time_range range)
{
    bool is_moving = view->motion != MOTION_PAUSED ||
                     (view->selection.ref && view->model->is_live &&
                      store_record(view->model->store, view->selection.ref)->is_open);

    if (!stats || (stats->sieve.hidden_names == NULL) != (view->pane == PANE_LEGEND))
        return false;
    return is_survey_of(stats, range) ||
           (is_moving && range.start != TIME_EARLIEST && stats->range.start != TIME_EARLIEST);
}

static bool advance_survey(struct view *view)
{
    const struct model *model = view->model;
    struct time_range range = range_to_survey(view);

    if (range_is_empty(range) || model->next_layout || view->store_serial != model->store_serial)
        return false;
    if (!serves(view, view->next_stats ? view->next_stats : view->stats, range))
        view_drop_stats(view);
    if (!view->next_stats) {
        bool is_current = view->stats && is_survey_of(view->stats, range) &&
                          view->stats->next == model->store->end;
        if (is_current || (view->stats && view->clock < view->stats_due))
            return false;
        struct sieve sieve = {view->filter, view->pane == PANE_LEGEND ? NULL : &view->hidden_names};
        view->next_stats =
            stats_new(model->layout->timebase, sieve, range, model_extent(model).end);
    }
    if (!stats_advance(view->next_stats)) {
        stats_free(view->stats);
        view->stats = view->next_stats;
        view->next_stats = NULL;
        view->stats_due = view->clock + SECOND / 2 + (int64_t)model->store->count * MICROSECOND;
    }
    return true;
}

bool view_advance(struct view *view)
{
    const struct model *model = view->model;
    struct sieve sieve = {view->filter, &view->hidden_names};

    if (view->store_serial != model->store_serial)
        return false;
    navigate_keep_selection(view);
    if (*view->search && (view->is_counting || view->census.next != model->store->end)) {
        view->is_counting = census_advance(&view->census, model->layout, &sieve, &view->pattern);
        return true;
    }
    return advance_survey(view);
}
