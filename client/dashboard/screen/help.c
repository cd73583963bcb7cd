#include "client/dashboard/screen/help.h"

#include "client/dashboard/input/commands.h"
#include "client/dashboard/input/keys.h"
#include "client/dashboard/terminal/viewport.h"

enum {
    HELP_COLUMN_WIDTH = 72
};

static const char *const symbols[][2] = {
    {"[name━━━]", "a span; !name failed, and one that ends in ? is unfinished"},
    {"◂ ▸", "it goes on beyond the screen, or is still running"},
    {"█name███", "the selected span"},
    {"[name═══]", "its ancestors and children"},
    {"[name≡≡≡]", "where it is on the critical path"},
    {"●─╮ ▼ ▲", "to or from the selection: a message, or the end of a wait"},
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
    struct viewport viewport;
    int column_lines;
};

static struct area page_line(struct page *page)
{
    if (page->viewport.count == page->column_lines) {
        page->viewport.count = 0;
        page->viewport.left += HELP_COLUMN_WIDTH;
    }
    return viewport_line(&page->viewport);
}

static void add_entry(struct page *page, int width, const char *term, const char *text)
{
    struct area area = page_line(page), head = area_take(&area, width + 2);

    area_format(&head, STYLE_ACCENT | STYLE_BOLD, " %s", term);
    area_format(&area, STYLE_PLAIN, "%s", text);
}

static void add_heading(struct page *page, const char *heading)
{
    struct area area = page_line(page);

    area_format(&area, STYLE_BOLD | STYLE_UNDERLINE, "%s", heading);
}

static void write_help(struct page *page)
{
    add_heading(page, "Keys");
    for (const struct key_binding *binding = key_bindings; binding->run; binding++)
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

void draw_help(struct view_state *view, struct grid *grid)
{
    int columns = max_i64(1, grid->width / HELP_COLUMN_WIDTH), height = grid->height - 1;
    struct page page = {{.grid = grid}, -1};
    struct area area = area_at(grid, height, 1, grid->width);

    write_help(&page);

    int lines = max_i64(height, (page.viewport.count + columns - 1) / columns);
    view->overlay_row = clamp_i64(view->overlay_row, 0, lines - height);
    page = (struct page){{grid, 0, height, 1, columns > 1 ? HELP_COLUMN_WIDTH - 1 : grid->width,
                          view->overlay_row, 0},
                         lines};
    write_help(&page);
    area_format(&area, STYLE_FAINT, "%sq: back.  The manual is pmweave-dashboard(1).",
                view->overlay_row < lines - height ? "Space: more.  " : "");
}
