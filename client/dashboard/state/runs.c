#include "client/dashboard/state/runs.h"

#include "client/dashboard/state/navigate.h"

void runs_forget(struct view_state *view)
{
    found_runs_free(&view->runs.found);
    view->runs.found = (struct found_runs){0};
}

static void add_record(void *context, record_ref ref)
{
    struct view_state *view = context;
    const struct store *store = view->model->store;
    struct event event;

    store_event(store, ref, &event);
    if (store_record(store, ref)->is_open) {
        struct time_range range = model_span_range(view->model, ref);
        event.head.duration = range.end - range.start;
    }
    run_list_add(&view->runs.found.list, store_origin(store, ref)->host, &event);
}

void runs_list_held(struct view_state *view)
{
    const struct store *store = view->model->store;
    struct store_scan scan = store_scan_all(store, ALL_TIME);

    for (size_t i = 0; i < view->model->host_count; i++)
        *ARRAY_PUSH(view->runs.found.sources) =
            (struct run_source){.host = must_strdup(store_host_name(store, i))};
    while (store_scan_step(store, &scan, add_record, view))
        continue;
    run_list_finish(&view->runs.found.list);
}

void runs_go_to(struct view_state *view, const struct run_summary *run)
{
    if (!run) {
        navigate_fit_all(view);
        return;
    }

    record_ref root = store_find(view->model->store, run->root.head.id, NO_RECORD, ALL_TIME);
    navigate_fit(view, root ? model_span_range(view->model, root) : run->extent);
    if (root && navigate_to_record(view, root))
        view_choose_path(view);
}

void runs_note_shown(struct view_state *view, const struct run_summary *run)
{
    view->runs.shown = run ? run_id_of(run->root.head.trace) : (struct run_id){""};
    view->runs.shown_name = format_short("%.*s", TEXT_ARGS(run ? run->root.name : TEXT("")));
    if (run && run->root.head.state != SPAN_RUNNING)
        view->motion = MOTION_PAUSED;
}
