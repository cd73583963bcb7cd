#include "client/dashboard/files/errands.h"

#include "client/base/spill.h"

enum {
    NAME_BYTES = 4096, /* the most that a histogram takes, with its name */
    NAMES_MIN = 64,
};

void errands_close(struct errands *errands)
{
    pass_close(&errands->near);
    pass_close(&errands->census);
    pass_close(&errands->survey);
    finder_clear(&errands->finder);
    relatives_clear(&errands->relatives);
    for (size_t i = 0; i < errands->texts.count; i++)
        free(errands->texts.items[i]);
    free(errands->texts.items);
    buffer_free(&errands->key);
    *errands = (struct errands){0};
}

void errands_open(struct errands *errands, const struct feed_options *sources, const char *filter)
{
    struct errands opened = {.sources.joins_archives = sources->joins_archives};
    size_t count = sources->archives.count;

    for (size_t i = 0; i <= count; i++)
        *ARRAY_PUSH(opened.texts) = must_strdup(i < count ? sources->archives.items[i] : filter);
    opened.sources.archives = (struct string_list){(const char *const *)opened.texts.items, count};
    opened.sources.filter = *filter ? ARRAY_LAST(opened.texts) : NULL;
    errands_close(errands);
    *errands = opened;
    errands->near.sources = errands->census.sources = errands->survey.sources = &errands->sources;
}

static void count_length(struct errands *errands, size_t host, const struct event *event)
{
    struct view_state *view = errands->view;
    struct table *lengths = &view->census.lengths;
    struct time_range extent = event_extent(&event->head);

    if (!event_filter_passes(&(struct record_filter){view->filter, &view->hidden_names}, event,
                             text_of(view->model->hosts[host].feed->name)))
        return;

    struct text key = census_key(event, &errands->key);
    bool has_room = lengths->count < NAMES_MIN + view->model->memory_limit / 16 / NAME_BYTES;
    struct histogram *histogram =
        table_value(lengths, has_room ? table_add(lengths, key, NULL) : table_find(lengths, key));
    if (histogram)
        histogram_add(histogram, extent.end - extent.start);
}

static bool count_event(void *context, size_t host, const struct event *event)
{
    struct errands *errands = context;
    struct view_state *view = errands->view;
    int64_t start = time_clamp(event->head.time);

    if (*view->search && view_matches_event(view, host, event)) {
        view->census.matches++;
        density_add(view->census.match_starts, (struct time_range){start, start}, 1, false);
    }
    if (event->head.type == EVENT_SPAN && !event_is_state(&event->head))
        count_length(errands, host, event);
    return true;
}

static enum work advance_census(struct errands *errands, struct view_state *view)
{
    struct census *census = &view->census;
    bool needs_median = view->selection.ref && view->pane == PANE_DETAIL &&
                        view->geometry.pane_height &&
                        store_record(view->model->store, view->selection.ref)->type == EVENT_SPAN;

    if (census->is_complete || !(*view->search || needs_median))
        return WORK_NONE;
    if (!census->match_starts) {
        census->match_starts = must_calloc(1, sizeof *census->match_starts);
        pass_begin(&errands->census, view->model, ALL_TIME);
    }

    enum work work = pass_step(&errands->census, count_event, errands);
    census->progress = pass_progress(&errands->census);
    census->is_complete = errands->census.has_ended;
    return work;
}

static bool survey_event(void *context, size_t host, const struct event *event)
{
    struct survey *survey = context;
    MAY_SPILL();

    survey->is_too_large = store_is_full(survey->store);
    if (!survey->is_too_large)
        store_add(survey->store, host, event);
    return !survey->is_too_large;
}

static void begin_survey(struct errands *errands, struct view_state *view)
{
    const struct model *model = view->model;
    struct time_range range = view->survey.wanted;
    bool unused;

    view_drop_survey(view);
    view->survey = (struct survey){range, .range = range};
    view->survey.is_too_large = density_count(&model->density, range, &unused) > STORE_RECORDS_MAX;
    if (view->survey.is_too_large)
        return;
    view->survey.store = store_new();
    for (size_t i = 0; i < model->host_count; i++)
        store_name_host(view->survey.store, i, model->hosts[i].feed->name);
    pass_begin(&errands->survey, model, range);
}

/* A reading of more than is wanted is given up, unless it is complete. */
static enum work advance_survey(struct errands *errands, struct view_state *view)
{
    struct survey *survey = &view->survey;

    if (range_is_empty(survey->wanted))
        return WORK_NONE;
    if (survey->wanted.start != survey->range.start || survey->wanted.end != survey->range.end) {
        begin_survey(errands, view);
        return WORK_DONE;
    }
    if (survey->is_too_large || survey->is_complete)
        return WORK_NONE;

    enum work work = pass_step(&errands->survey, survey_event, survey);
    survey->progress = pass_progress(&errands->survey);
    survey->is_complete = errands->survey.has_ended && !survey->is_too_large;
    return work;
}

enum work errands_advance(struct errands *errands, struct view_state *view, bool is_indexed)
{
    enum work work;

    errands->view = view;
    errands->awaited = &errands->near;
    if (view->seek.stage == SEEK_READING) {
        relatives_clear(&errands->relatives);
        return finder_advance(&errands->finder, &errands->near, view, is_indexed);
    }
    finder_clear(&errands->finder);
    if ((work = relatives_advance(&errands->relatives, &errands->near, view, is_indexed)))
        return work;
    errands->awaited = &errands->survey;
    if ((work = advance_survey(errands, view)))
        return work;
    errands->awaited = &errands->census;
    return advance_census(errands, view);
}

bool errands_take_failure(struct errands *errands, struct error *error)
{
    struct pass *passes[] = {&errands->near, &errands->census, &errands->survey};

    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        if (*passes[i]->failure.message) {
            error_set(error, "the files can no longer be read: %s", passes[i]->failure.message);
            passes[i]->failure.message[0] = '\0';
            return true;
        }
    }
    return false;
}
