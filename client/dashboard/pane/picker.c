#include "client/dashboard/pane/picker.h"

#include "client/dashboard/terminal/viewport.h"

enum {
    WHOLE_RUN_ROWS_NEED = 110 /* columns */
};

struct choice {
    char *key, *label;
    const char *summary, *units; /* a choice without a summary has the whole line for its label */
    bool is_on;
};

typedef ARRAY_OF(struct choice) choice_list;

/* Takes the key and the label. Every word that was typed must be in the label or the summary. */
static void offer(const struct view_state *view, choice_list *choices, struct choice choice)
{
    char *words = text_dup(buffer_text(&view->prompt.text)), *rest = words;
    const char *word;

    while ((word = strsep(&rest, " ")))
        if (!strcasestr(choice.label, word) && !strcasestr(choice.summary ?: "", word))
            break;
    if (word) {
        free(choice.key);
        free(choice.label);
    } else {
        *ARRAY_PUSH(*choices) = choice;
    }
    free(words);
}

static void free_choices(choice_list *choices)
{
    for (size_t i = 0; i < choices->count; i++) {
        free(choices->items[i].key);
        free(choices->items[i].label);
    }
    free(choices->items);
}

static void offer_metric(const struct view_state *view, choice_list *choices, const char *name,
                         const char *summary, const char *units, bool has_instances)
{
    bool is_on = view_metric_index(view, name) >= 0;

    offer(view, choices,
          (struct choice){must_strdup(name), must_format("%s%s", name, has_instances ? "[]" : ""),
                          summary, units, is_on});
}

static bool is_known(const struct model *model, const char *name)
{
    for (size_t i = 0; i < model->metrics.count; i++)
        if (!strcmp(model->metrics.items[i].name, name))
            return true;
    return sum_named(name) != NULL;
}

static void list_metrics(const struct view_state *view, choice_list *choices)
{
    const struct model *model = view->model;

    for (size_t i = 0; i < SUM_COUNT; i++)
        offer_metric(view, choices, sums[i].name, sums[i].summary, "", false);
    for (size_t i = 0; i < view->metrics.count; i++)
        if (!is_known(model, view->metrics.items[i]))
            offer_metric(view, choices, view->metrics.items[i], "", "", false);
    for (size_t i = 0; i < model->metrics.count; i++) {
        const struct known_metric *metric = &model->metrics.items[i];
        offer_metric(view, choices, metric->name, metric->summary, metric->units,
                     metric->has_instances);
    }
}

static void head_metrics(const struct view_state *view, struct area area, size_t count)
{
    area_format(&area, STYLE_BOLD, "Metrics to chart");
    area_format_right(&area, STYLE_FAINT, view->model->metrics.count ? "%zu found" : "%zu so far",
                      count);
}

static struct run_columns columns_for(const struct view_state *view)
{
    struct run_columns columns = view->runs.columns;

    columns.is_narrow = view->geometry.width < WHOLE_RUN_ROWS_NEED;
    return columns;
}

/* The newest first. */
static void list_runs(const struct view_state *view, choice_list *choices)
{
    const struct view_runs *runs = &view->runs;
    struct run_columns columns = columns_for(view);

    for (size_t i = runs->is_listed ? runs->found.list.runs.count : 0; i-- > 0;) {
        const struct run_summary *run = runs->found.list.runs.items[i];
        struct run_id id = run_id_of(run->root.head.trace);
        struct buffer row = {0};
        run_add_row(&row, &columns, &runs->found, run);
        row.data[row.length - 1] = '\0';
        offer(view, choices,
              (struct choice){must_strdup(id.text), row.data,
                              .is_on = !strcmp(id.text, runs->shown.text)});
    }
    if (*runs->shown.text)
        offer(view, choices, (struct choice){must_strdup(""), .label = must_strdup("all runs")});
}

static void head_runs(const struct view_state *view, struct area area, size_t count)
{
    struct run_columns columns = columns_for(view);
    struct buffer heading = {0};

    (void)count;
    if (!view->runs.is_listed || view->runs.found.list.runs.count == 0) {
        area_format(&area, STYLE_BOLD,
                    view->runs.is_listed ? "There are no runs." : "Listing runs…");
        return;
    }
    run_add_heading(&heading, &columns);
    area_take(&area, 1);
    area_text(&area, STYLE_BOLD, (struct text){heading.data, heading.length - 1});
    buffer_free(&heading);
}

static void choose_run(struct view_state *view, const char *id)
{
    snprintf(view->runs.choice.text, sizeof view->runs.choice.text, "%s", id);
    view->wants |= WANTS_RUN;
    view->overlay = OVERLAY_NONE;
    view->prompt.is_open = false;
}

static const struct picker {
    void (*list)(const struct view_state *view, choice_list *choices);
    void (*head)(const struct view_state *view, struct area area, size_t count);
    void (*choose)(struct view_state *view, const char *key);
    const char *on, *off, *action;
} pickers[] = {
    [OVERLAY_METRICS] = {list_metrics, head_metrics, view_toggle_metric, "[x] ", "[ ] ",
                         "add or remove"},
    [OVERLAY_RUNS] = {list_runs, head_runs, choose_run, "*", " ", "show it"},
};

static void draw_choice(const struct picker *picker, struct area area, const struct choice *choice,
                        bool is_current)
{
    struct area label =
        area_take(&area, choice->summary ? min_i64(area_room(&area) / 2, 48) : area_room(&area));

    area_format(
        &label, (choice->is_on ? STYLE_ACCENT : STYLE_PLAIN) | (is_current ? STYLE_REVERSE : 0),
        "%c%s%s ", is_current ? '>' : ' ', choice->is_on ? picker->on : picker->off, choice->label);
    if (!choice->summary)
        return;
    area_format(&area, STYLE_PLAIN, "%s", choice->summary);
    area_format(&area, STYLE_FAINT, " %s", choice->units);
}

static int picker_top(const struct view_state *view)
{
    int height = max_i64(1, view->geometry.height - 3);

    return view->overlay_row / height * height;
}

void picker_draw(struct view_state *view, struct grid *grid)
{
    const struct picker *picker = &pickers[view->overlay];
    struct viewport viewport = {grid, 1, grid->height - 3, 0, grid->width, 0, 0};
    choice_list choices = {0};
    struct area area;

    picker->list(view, &choices);
    view->overlay_row = clamp_i64(view->overlay_row, 0, (int64_t)choices.count - 1);
    viewport.scroll = picker_top(view);
    picker->head(view, area_at(grid, 0, 1, grid->width - 2), choices.count);
    for (size_t i = 0; i < choices.count; i++) {
        area = viewport_line(&viewport);
        if (area_room(&area) > 0)
            draw_choice(picker, area, &choices.items[i], (int)i == view->overlay_row);
    }
    area = area_at(grid, grid->height - 2, 1, grid->width);
    if (*view->message.message)
        area_format(&area, STYLE_FAILURE, "%s", view->message.message);
    else
        area_format(&area, STYLE_FAINT, "Type to narrow.  Enter: %s.  Esc: back.", picker->action);
    prompt_draw(&view->prompt, area_at(grid, grid->height - 1, 1, grid->width - 2));
    free_choices(&choices);
}

static void choose(struct view_state *view)
{
    const struct picker *picker = &pickers[view->overlay];
    choice_list choices = {0};

    picker->list(view, &choices);
    if ((size_t)view->overlay_row < choices.count)
        picker->choose(view, choices.items[view->overlay_row].key);
    free_choices(&choices);
}

void picker_handle(struct view_state *view, const struct user_input *input)
{
    if (input->key == INPUT_PRESS && input->y >= 1 && input->y < view->geometry.height - 2) {
        view->overlay_row = picker_top(view) + input->y - 1;
        choose(view);
    } else if (input->key == INPUT_ENTER) {
        choose(view);
    } else if (input->key < INPUT_PRESS) {
        view->overlay_row = 0;
        if (prompt_key(&view->prompt, input->key) == PROMPT_CANCELLED)
            view->overlay = OVERLAY_NONE;
    }
}
