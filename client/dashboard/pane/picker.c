#include "client/dashboard/pane/picker.h"

#include "client/dashboard/terminal/viewport.h"

struct metric_choice {
    const char *name, *summary, *units;
    bool has_instances;
};

typedef ARRAY_OF(struct metric_choice) choice_list;

/* Every word that was typed must be in the name or the summary. */
static bool is_wanted(const struct view_state *view, const struct metric_choice *choice)
{
    char *words = text_dup(buffer_text(&view->prompt.text)), *rest = words;
    const char *word;

    while ((word = strsep(&rest, " ")))
        if (!strcasestr(choice->name, word) && !strcasestr(choice->summary, word))
            break;
    free(words);
    return !word;
}

static void offer(const struct view_state *view, choice_list *choices, struct metric_choice choice)
{
    if (is_wanted(view, &choice))
        *ARRAY_PUSH(*choices) = choice;
}

static bool is_known(const struct model *model, const char *name)
{
    for (size_t i = 0; i < model->metrics.count; i++)
        if (!strcmp(model->metrics.items[i].name, name))
            return true;
    return sum_named(name) != NULL;
}

static choice_list list_choices(const struct view_state *view)
{
    const struct model *model = view->model;
    choice_list choices = {0};

    for (size_t i = 0; i < SUM_COUNT; i++)
        offer(view, &choices, (struct metric_choice){sums[i].name, sums[i].summary, "", false});
    for (size_t i = 0; i < view->metrics.count; i++)
        if (!is_known(model, view->metrics.items[i]))
            offer(view, &choices, (struct metric_choice){view->metrics.items[i], "", "", false});
    for (size_t i = 0; i < model->metrics.count; i++) {
        const struct known_metric *metric = &model->metrics.items[i];
        offer(view, &choices,
              (struct metric_choice){metric->name, metric->summary, metric->units,
                                     metric->has_instances});
    }
    return choices;
}

static void draw_choice(const struct view_state *view, struct area area,
                        const struct metric_choice *choice, bool is_current)
{
    bool is_charted = view_metric_index(view, choice->name) >= 0;
    struct area name = area_take(&area, min_i64(area_room(&area) / 2, 48));

    area_format(&name, (is_charted ? STYLE_ACCENT : STYLE_PLAIN) | (is_current ? STYLE_REVERSE : 0),
                "%c[%c] %s%s ", is_current ? '>' : ' ', is_charted ? 'x' : ' ', choice->name,
                choice->has_instances ? "[]" : "");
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
    choice_list choices = list_choices(view);
    struct viewport viewport = {grid, 1, grid->height - 3, 0, grid->width, 0, 0};
    struct area area = area_at(grid, 0, 1, grid->width - 2);

    view->overlay_row = clamp_i64(view->overlay_row, 0, (int64_t)choices.count - 1);
    viewport.scroll = picker_top(view);
    area_format(&area, STYLE_BOLD, "Metrics to chart");
    area_format_right(&area, STYLE_FAINT, view->model->metrics.count ? "%zu found" : "%zu so far",
                      choices.count);
    for (size_t i = 0; i < choices.count; i++) {
        area = viewport_line(&viewport);
        if (area_room(&area) > 0)
            draw_choice(view, area, &choices.items[i], (int)i == view->overlay_row);
    }
    area = area_at(grid, grid->height - 2, 1, grid->width);
    if (*view->message.message)
        area_format(&area, STYLE_FAILURE, "%s", view->message.message);
    else
        area_format(&area, STYLE_FAINT, "Type to narrow.  Enter: add or remove.  Esc: back.");
    prompt_draw(&view->prompt, area_at(grid, grid->height - 1, 1, grid->width - 2));
    free(choices.items);
}

static void toggle_choice(struct view_state *view)
{
    choice_list choices = list_choices(view);

    if ((size_t)view->overlay_row < choices.count)
        view_toggle_metric(view, choices.items[view->overlay_row].name);
    free(choices.items);
}

void picker_handle(struct view_state *view, const struct user_input *input)
{
    if (input->key == INPUT_PRESS && input->y >= 1 && input->y < view->geometry.height - 2) {
        view->overlay_row = picker_top(view) + input->y - 1;
        toggle_choice(view);
    } else if (input->key == INPUT_ENTER) {
        toggle_choice(view);
    } else if (input->key < INPUT_PRESS) {
        view->overlay_row = 0;
        if (prompt_key(&view->prompt, input->key) == PROMPT_CANCELLED)
            view->overlay = OVERLAY_NONE;
    }
}
