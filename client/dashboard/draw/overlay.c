#include "client/dashboard/draw/overlay.h"

#include "client/dashboard/state/commands.h"
#include "client/dashboard/input/keys.h"
#include "client/dashboard/pane/pane.h"

enum {
    HELP_COLUMN_WIDTH = 72
};

static const char *const symbols[][2] = {
    {"[name━━━]", "a span; !name failed, and one that ends in ? is unfinished"},
    {"◂ ▸", "it goes on beyond the screen, or is still running"},
    {"█name███", "the selected span"},
    {"[name═══]", "its ancestors and children"},
    {"[name≡≡≡]", "where it is on the critical path"},
    {"▍ ░▒▓", "one short span; several, darker where they fill more time"},
    {"• ! 3 #", "a point, a failed one, three in a column, ten or more"},
    {"▃█ ▒ ─ ╌", "a thread: on a CPU, waiting for one, blocked, not traced"},
    {"╳ ╌ ~ ?", "loss, no connection, clock in holdover, clock uncertain"},
    {"·", "not loaded, for want of memory"},
};

static const char *const mouse_uses[][2] = {
    {"click", "select; on a label, fold; on the history, go there"},
    {"drag", "mark a range"},
    {"wheel", "zoom; over the labels or the pane, scroll"},
};

/* Lines flow into as many columns as there is room for. */
struct page {
    struct sheet sheet;
    int column_lines;
};

static struct pen page_line(struct page *page)
{
    if (page->sheet.count == page->column_lines) {
        page->sheet.count = 0;
        page->sheet.left += HELP_COLUMN_WIDTH;
    }
    return sheet_line(&page->sheet);
}

static void add_entry(struct page *page, int width, const char *term, const char *text)
{
    struct pen pen = page_line(page), head = pen_take(&pen, width + 2);

    pen_format(&head, STYLE_ACCENT | STYLE_BOLD, " %s", term);
    pen_format(&pen, STYLE_PLAIN, "%s", text);
}

static void add_heading(struct page *page, const char *heading)
{
    struct pen pen = page_line(page);

    pen_format(&pen, STYLE_BOLD | STYLE_UNDERLINE, "%s", heading);
}

static void write_help(struct page *page)
{
    add_heading(page, "Keys");
    for (const struct binding *binding = bindings; binding->run; binding++)
        add_entry(page, 9, format_keys(binding).text, binding->help);
    page_line(page);
    add_heading(page, "Mouse");
    for (size_t i = 0; i < COUNT_OF(mouse_uses); i++)
        add_entry(page, 9, mouse_uses[i][0], mouse_uses[i][1]);
    page_line(page);
    add_heading(page, "Symbols");
    for (size_t i = 0; i < COUNT_OF(symbols); i++)
        add_entry(page, 9, symbols[i][0], symbols[i][1]);
    page_line(page);
    add_heading(page, "Commands, after :");
    for (const struct view_command *command = view_commands; command->name; command++)
        add_entry(page, 20, format_short("%s %s", command->name, command->usage).text,
                  command->help);
}

static void draw_help(struct view *view, struct grid *grid)
{
    int columns = max_i64(1, grid->width / HELP_COLUMN_WIDTH), height = grid->height - 1;
    struct page page = {{.grid = grid}, -1};
    struct pen pen = pen_at(grid, height, 1, grid->width);

    write_help(&page);

    int lines = max_i64(height, (page.sheet.count + columns - 1) / columns);
    view->overlay_row = clamp_i64(view->overlay_row, 0, lines - height);
    page = (struct page){{grid, 0, height, 1, columns > 1 ? HELP_COLUMN_WIDTH - 1 : grid->width,
                          view->overlay_row, 0},
                         lines};
    write_help(&page);
    pen_format(&pen, STYLE_FAINT, "%sq: back.  The manual is pmweave-dashboard(1).",
               view->overlay_row < lines - height ? "Space: more.  " : "");
}

struct choice {
    const char *name, *summary, *units;
    bool has_instances;
};

typedef ARRAY_OF(struct choice) choice_list;

/* Every word that was typed must be in the name or the summary. */
static bool is_wanted(const struct view *view, const struct choice *choice)
{
    char *words = text_dup(buffer_text(&view->prompt.text)), *rest = words;
    const char *word;

    while ((word = strsep(&rest, " ")))
        if (!strcasestr(choice->name, word) && !strcasestr(choice->summary, word))
            break;
    free(words);
    return !word;
}

static void offer(const struct view *view, choice_list *choices, struct choice choice)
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

static choice_list list_choices(const struct view *view)
{
    const struct model *model = view->model;
    choice_list choices = {0};

    for (size_t i = 0; i < SUM_COUNT; i++)
        offer(view, &choices, (struct choice){sums[i].name, sums[i].summary, "", false});
    for (size_t i = 0; i < view->metrics.count; i++)
        if (!is_known(model, view->metrics.items[i]))
            offer(view, &choices, (struct choice){view->metrics.items[i], "", "", false});
    for (size_t i = 0; i < model->metrics.count; i++) {
        const struct known_metric *metric = &model->metrics.items[i];
        offer(view, &choices,
              (struct choice){metric->name, metric->summary, metric->units, metric->has_instances});
    }
    return choices;
}

static void draw_choice(const struct view *view, struct pen pen, const struct choice *choice,
                        bool is_current)
{
    bool is_charted = view_metric_index(view, choice->name) >= 0;
    struct pen name = pen_take(&pen, min_i64(pen_room(&pen) / 2, 48));

    pen_format(&name, (is_charted ? STYLE_ACCENT : STYLE_PLAIN) | (is_current ? STYLE_REVERSE : 0),
               "%c[%c] %s%s ", is_current ? '>' : ' ', is_charted ? 'x' : ' ', choice->name,
               choice->has_instances ? "[]" : "");
    pen_format(&pen, STYLE_PLAIN, "%s", choice->summary);
    pen_format(&pen, STYLE_FAINT, " %s", choice->units);
}

static int picker_top(const struct view *view)
{
    int height = max_i64(1, view->plan.height - 3);

    return view->overlay_row / height * height;
}

static void draw_picker(struct view *view, struct grid *grid)
{
    choice_list choices = list_choices(view);
    struct sheet sheet = {grid, 1, grid->height - 3, 0, grid->width, 0, 0};
    struct pen pen = pen_at(grid, 0, 1, grid->width - 2);

    view->overlay_row = clamp_i64(view->overlay_row, 0, (int64_t)choices.count - 1);
    sheet.scroll = picker_top(view);
    pen_format(&pen, STYLE_BOLD, "Metrics to chart");
    pen_format_right(&pen, STYLE_FAINT, view->model->metrics.count ? "%zu found" : "%zu so far",
                     choices.count);
    for (size_t i = 0; i < choices.count; i++) {
        pen = sheet_line(&sheet);
        if (pen_room(&pen) > 0)
            draw_choice(view, pen, &choices.items[i], (int)i == view->overlay_row);
    }
    pen = pen_at(grid, grid->height - 2, 1, grid->width);
    if (*view->message.message)
        pen_format(&pen, STYLE_FAILURE, "%s", view->message.message);
    else
        pen_format(&pen, STYLE_FAINT, "Type to narrow.  Enter: add or remove.  Esc: back.");
    prompt_draw(&view->prompt, pen_at(grid, grid->height - 1, 1, grid->width - 2));
    free(choices.items);
}

void overlay_draw(struct view *view, struct grid *grid)
{
    if (view->overlay == OVERLAY_HELP)
        draw_help(view, grid);
    else
        draw_picker(view, grid);
}

void overlay_open(struct view *view, enum overlay overlay)
{
    view->overlay = overlay;
    view->overlay_row = 0;
    if (overlay == OVERLAY_PICKER) {
        view->wants |= WANTS_METRIC_LIST;
        prompt_open(&view->prompt, "metric: ", NULL, "");
    }
}

static int lines_to_move(const struct view *view, int key)
{
    int page = view->plan.height - 3;

    if (view->overlay == OVERLAY_HELP && (key == 'j' || key == 'k' || key == ' '))
        return key == ' ' ? page : key == 'j' ? 1 : -1;
    if (key == INPUT_UP || key == INPUT_WHEEL_UP)
        return -1;
    if (key == INPUT_DOWN || key == INPUT_WHEEL_DOWN)
        return 1;
    return key == INPUT_PAGE_UP ? -page : key == INPUT_PAGE_DOWN ? page : 0;
}

static void toggle_choice(struct view *view)
{
    choice_list choices = list_choices(view);

    if ((size_t)view->overlay_row < choices.count)
        view_toggle_metric(view, choices.items[view->overlay_row].name);
    free(choices.items);
}

static void pick(struct view *view, const struct input *input)
{
    if (input->key == INPUT_PRESS && input->y >= 1 && input->y < view->plan.height - 2) {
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

void overlay_handle(struct view *view, const struct input *input)
{
    int lines = lines_to_move(view, input->key);

    if (lines)
        view->overlay_row = max_i64(0, view->overlay_row + lines);
    else if (view->overlay == OVERLAY_PICKER)
        pick(view, input);
    else if (input->key != INPUT_RELEASE)
        view->overlay = OVERLAY_NONE;
}
