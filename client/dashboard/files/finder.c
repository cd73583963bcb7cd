#include "client/dashboard/files/finder.h"

#include "client/dashboard/state/seek.h"

enum {
    CANDIDATES_MAX = 64
};

void finder_clear(struct finder *finder)
{
    store_free(finder->past);
    store_free(finder->nearest);
    *finder = (struct finder){0};
}

static bool is_shown(const struct view_state *view, size_t host, const struct event *event)
{
    return grouping_shows(&view->model->layout->grouping, event->head.type,
                          event_is_state(&event->head)) &&
           event_filter_passes(&(struct record_filter){view->filter, &view->hidden_names}, event,
                               text_of(view->model->hosts[host].feed->name));
}

bool view_matches_event(struct view_state *view, size_t host, const struct event *event)
{
    return search_matches_event(&view->pattern, event,
                                text_of(view->model->hosts[host].feed->name)) &&
           is_shown(view, host, event);
}

/* A store's only use here is to own a copy of its last event. */
static void keep(struct store **store, size_t host, const struct event *event)
{
    if (*store && ((*store)->count == CANDIDATES_MAX || (*store)->open.count)) {
        store_free(*store);
        *store = NULL;
    }
    *store = *store ?: store_new();
    store_add(*store, host, event);
}

/* Events of one time are in the order in which they come. */
static bool consider(void *context, size_t host, const struct event *event)
{
    struct finder *finder = context;
    struct view_state *view = finder->view;
    const struct event_query *query = &view->seek.query;
    int64_t start = time_clamp(event->head.time);

    if (model_is_raw(view->model))
        start = time_clamp(clock_tag_raw_time(&event->head.clock, start));
    if (!range_holds(finder->stretch, start))
        return true;
    if (finder->past && !finder->went_round && start == finder->origin) {
        bool is_past = record_is_of(finder->past, finder->past->end - 1, host, event);
        finder->has_passed |= is_past;
        if (is_past || finder->has_passed == query->backwards)
            return true;
    }
    if (finder->nearest && (start < finder->nearest_start) == query->backwards)
        return true;
    if (query->pattern ? view_matches_event(view, host, event)
                       : event_has_failed(event) && is_shown(view, host, event)) {
        keep(&finder->nearest, host, event);
        finder->nearest_start = start;
    }
    return true;
}

/* Where there may be something to find; NULL if that is not known. */
static const struct density *guide_of(const struct view_state *view)
{
    if (model_is_raw(view->model))
        return NULL;
    if (!view->seek.query.pattern)
        return &view->model->failures;
    return view->census.is_complete ? view->census.match_starts : NULL;
}

/* Returns false if nothing is left from there on. */
static bool read_from(struct finder *finder, struct pass *pass, int64_t from, bool is_indexed)
{
    const struct model *model = finder->view->model;
    const struct density *guide = guide_of(finder->view);
    bool backwards = finder->view->seek.query.backwards;
    struct time_range all = model_extent(model), *stretch = &finder->stretch;

    if (guide)
        from = density_next(guide, from, backwards);
    if (from == (backwards ? TIME_MIN : TIME_MAX) ||
        (finder->went_round && from != finder->origin && (from < finder->origin) == backwards))
        return false;

    int64_t near = clamp_i64(from, all.start, all.end);
    finder->length = finder->length ? min_i64(2 * finder->length, -TIME_EARLIEST)
                                    : pass_quick_length(model, near);
    *stretch = backwards ? (struct time_range){near - finder->length, from}
                         : (struct time_range){from, near + finder->length};
    if (backwards && (stretch->start <= all.start || !is_indexed || model_is_raw(model)))
        stretch->start = TIME_MIN;
    if (!backwards && (stretch->end >= all.end || !is_indexed || model_is_raw(model)))
        stretch->end = TIME_MAX;

    /* A span may start before the files, or before their window. */
    struct time_range read = {min_i64(stretch->start, all.end), max_i64(stretch->end, all.start)};
    pass_begin(pass, model, model_is_raw(model) ? ALL_TIME : read);
    return true;
}

static void read_on(struct finder *finder, struct pass *pass, int64_t from, bool is_indexed)
{
    bool backwards = finder->view->seek.query.backwards;

    if (read_from(finder, pass, from, is_indexed))
        return;
    if (!finder->went_round) {
        finder->went_round = true;
        finder->length = 0;
        if (read_from(finder, pass, backwards ? TIME_MAX : TIME_MIN, is_indexed))
            return;
    }
    seek_end(finder->view, NO_RECORD, false);
}

static void begin(struct finder *finder, struct pass *pass, struct view_state *view,
                  bool is_indexed)
{
    const struct event_query *query = &view->seek.query;
    const struct model *model = view->model;
    struct event event;

    finder_clear(finder);
    *finder = (struct finder){view->seek.serial, view, .origin = query->time};
    if (query->past) {
        store_event(model->store, query->past, &event);
        keep(&finder->past, store_origin(model->store, query->past)->host, &event);
        finder->origin = model_span_range(model, query->past).start;
    }
    read_on(finder, pass, finder->origin, is_indexed);
}

static void tell_progress(const struct finder *finder, const struct pass *pass)
{
    struct time_range all = model_extent(finder->view->model);
    int64_t start = clamp_i64(finder->stretch.start, all.start, all.end);
    int64_t end = clamp_i64(finder->stretch.end, all.start, all.end);
    int64_t done = (int64_t)(pass_progress(pass) * (double)(end - start));

    view_inform(
        finder->view, "Searching… at %s",
        format_time(finder->view->seek.query.backwards ? end - done : start + done, SECOND).text);
}

enum work finder_advance(struct finder *finder, struct pass *pass, struct view_state *view,
                         bool is_indexed)
{
    struct time_range stretch = finder->stretch;

    if (finder->serial != view->seek.serial) {
        begin(finder, pass, view, is_indexed);
    } else if (!pass->has_ended) {
        tell_progress(finder, pass);
        return pass_step(pass, consider, finder);
    } else if (finder->nearest) {
        seek_end(view, model_adopt(view->model, finder->nearest, finder->nearest->end - 1),
                 finder->went_round);
    } else if (view->seek.query.backwards) {
        read_on(finder, pass, stretch.start - (stretch.start != TIME_MIN), is_indexed);
    } else {
        read_on(finder, pass, stretch.end + (stretch.end != TIME_MAX), is_indexed);
    }
    return WORK_DONE;
}
