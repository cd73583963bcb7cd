#include "client/dashboard/state/background.h"

#include "client/base/spill.h"
#include "client/dashboard/state/navigate.h"
#include "client/dashboard/state/seek.h"

/* The range that the pane needs statistics of, or NO_RANGE. */
static struct time_range stats_range(const struct view_state *view)
{
    if (view->geometry.pane_height == 0)
        return NO_RANGE;
    if (view->pane == PANE_STATS)
        return view_scope(view);
    if (view->pane == PANE_LEGEND)
        return axis_range(&view->axis);
    if (view->pane == PANE_DETAIL && view->selection.ref && !view->model->is_loading &&
        model_is_whole(view->model))
        return (struct time_range){TIME_EARLIEST, TIME_LATEST};
    return NO_RANGE;
}

/* One that has every event of the range; or NULL until the files have been read for it. */
static const struct store *store_for(struct view_state *view, struct time_range range)
{
    const struct model *model = view->model;
    struct survey *survey = &view->survey;

    if (model_holds(model, range))
        return model->store;
    range = model_corrected_for_all(model, range);
    if (survey->is_complete && range_covers(survey->range, range))
        return survey->store;
    if (!model->is_loading)
        survey->wanted = range_union(survey->wanted, range);
    return NULL;
}

static bool has_range(const struct pane_stats *stats, struct time_range range)
{
    return stats->range.start == range.start && stats->range.end == range.end;
}

/* Statistics of another range are still shown while the range moves by itself. */
static bool is_usable(const struct view_state *view, const struct pane_stats *stats,
                      struct time_range range)
{
    bool is_moving = view->motion != MOTION_PAUSED ||
                     (view->selection.ref && view->model->is_live &&
                      store_record(view->model->store, view->selection.ref)->is_open);

    if (!stats || view->stats_pane != view->pane)
        return false;
    return has_range(stats, range) || is_moving;
}

static void begin_stats(struct view_state *view, const struct store *store, struct time_range range)
{
    const struct model *model = view->model;
    struct pane_stats *stats = view->next_stats = must_calloc(1, sizeof *stats);

    *stats = (struct pane_stats){
        .range = range, .timebase = {store, model_is_raw(model), NULL}, .end = store->end};
    view->stats_pane = view->pane;
    stats->is_by_value = view->pane == PANE_LEGEND && view->palette.field;
    if (stats->is_by_value) {
        stats->scan = store_scan_all(store, stats->timebase.raw ? ALL_TIME : range);
        return;
    }
    profile_begin(
        &stats->profile, store,
        (struct profile_options){
            .rankings = 1 << BY_NAME,
            .scope = model_scope(model, range),
            .filter = {view->filter, view->pane == PANE_LEGEND ? NULL : &view->hidden_names},
            .skips_times = view->pane == PANE_DETAIL,
        });
}

static void count_value(void *context, record_ref ref)
{
    struct view_state *view = context;
    struct pane_stats *stats = view->next_stats;
    const struct store *store = stats->timebase.store;
    const struct store_record *record = store_record(store, ref);

    if (record->type != EVENT_LOSS && !record->is_state &&
        ranges_meet(model_range_in(view->model, &stats->timebase, ref), stats->range) &&
        record_filter_passes(&(struct record_filter){view->filter, &view->hidden_names}, store,
                             ref))
        tally_add(&stats->values, palette_value(&view->palette, store, ref), view->model,
                  &stats->timebase, ref, stats->range);
}

/* Returns whether there is more to count. */
static bool count_more(struct view_state *view)
{
    struct pane_stats *stats = view->next_stats;

    return stats->is_by_value
               ? store_scan_step(stats->timebase.store, &stats->scan, count_value, view)
               : profile_advance(&stats->profile);
}

static bool advance_stats(struct view_state *view)
{
    const struct model *model = view->model;
    struct time_range range = stats_range(view);

    if (range_is_empty(range) || model->next_layout)
        return false;
    if (!is_usable(view, view->next_stats ? view->next_stats : view->stats, range))
        view_drop_stats(view);
    if (view->next_stats && tree_is_stale(&view->next_stats->profile.tree))
        pane_stats_free(&view->next_stats);
    if (!view->next_stats) {
        bool is_current = view->stats && has_range(view->stats, range) &&
                          view->stats->end == view->stats->timebase.store->end;
        if (is_current || (view->stats && view->clock < view->stats_due))
            return false;

        const struct store *store = store_for(view, range);
        if (!store)
            return false;
        begin_stats(view, store, range);
    }
    if (!count_more(view)) {
        tally_rank(&view->next_stats->values);
        tree_clear(&view->next_stats->profile.tree);
        pane_stats_free(&view->stats);
        view->stats = view->next_stats;
        view->next_stats = NULL;
        view->stats_due = view->clock + SECOND / 2 + (int64_t)model->store->count * MICROSECOND;
    }
    return true;
}

static bool advance_path(struct view_state *view)
{
    if (!view_wants_path(view)) {
        if (view->critical.tree.store)
            path_marks_clear(&view->critical);
        return false;
    }
    if (!view->marks_path && view->selection.ref)
        view_choose_path(view);
    if (view->model->is_loading && model_is_whole(view->model))
        return false;

    const struct store *store = store_for(view, ALL_TIME);
    return store && path_marks_advance(&view->critical, view->model, store, view->clock);
}

static bool advance_links(struct view_state *view)
{
    struct link_subject subject = view_link_subject(view);

    return link_search_advance(&view->links, view->model, &subject, axis_range(&view->axis));
}

bool view_advance(struct view_state *view)
{
    const struct model *model = view->model;
    struct record_filter filter = {view->filter, &view->hidden_names};

    if (model->outgoing)
        return false;
    navigate_keep_selection(view);
    if (*view->search && model_is_whole(model) &&
        (view->is_counting || view->matches.scan.next != model->store->end)) {
        view->is_counting =
            match_count_advance(&view->matches, model->layout, &filter, &view->pattern);
        if (!view->is_counting)
            seek_advance(view);
        return true;
    }
    if (seek_advance(view))
        return true;
    view->survey.wanted = NO_RANGE;

    MAY_SPILL();
    return advance_links(view) || advance_path(view) || advance_stats(view);
}
