/* Every setting that a view can save survives saving and loading. */
#include "client/dashboard/input/commands.h"
#include "qa/unit/scene.h"
#include "qa/unit/unit.h"

#include <unistd.h>

enum {
    ROUNDS = 400,
    CHANGES_MAX = 40,
};

static unsigned seed;

static unsigned below(unsigned limit)
{
    return limit ? rand_r(&seed) % limit : 0;
}

static struct short_text one_of(const char *choices)
{
    unsigned count = 1;

    for (const char *at = choices; *at; at++)
        count += *at == '|';
    for (unsigned skipped = below(count); skipped > 0; skipped--)
        choices = strchr(choices, '|') + 1;
    return format_short("%.*s", (int)strcspn(choices, "|"), choices);
}

/* Made of what the syntax of a view gives a meaning to. */
static struct short_text odd_text(void)
{
    struct short_text text = {""};

    for (unsigned parts = 1 + below(4); parts > 0; parts--)
        text =
            format_short("%s%s", text.text,
                         one_of("a|GET /| |#|;|'|\"|\\|$'|=|[view]|\n|\r|\t|\033|é|備|\xff").text);
    return text;
}

static struct short_text argument_for(const char *name)
{
    static const char *const filters = "|duration > 1ms|name != \" a#b;\"| name ~ 'x\\\\y' ";
    static const char *const words[][2] = {
        {"speed", "1|0.1|2.5x|1e-9|1e6|0.33333333333333331"},
        {"time", "raw|corrected"},
        {"filter", filters},
        {"server", filters},
        {"group", "|name|type|@flow|http.status|fields.\"a #b\"|host,table, fields.'a,b'"},
        {"colour", "|table|status|fields.\"a #b\""},
        {"sort", "start|name|busy|count"},
        {"charts", "auto|all|first|none"},
        {"pane", "detail|tree|stats|events|legend|clocks|causes|small|large|hidden"},
        {"zoom", "1ns|37us|5ms|1s"},
        {"goto", "14:02:07.3"},
    };

    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (!strcmp(name, words[i][0]))
            return one_of(words[i][1]);
    if (!strcmp(name, "window") || !strcmp(name, "marks"))
        return format_short("14:02:07.%03u%06u +%uus", 10 + below(700), below(1000000),
                            1 + below(1U << below(20)));
    return odd_text();
}

static void change_something(void)
{
    size_t count = 0;
    struct error error;

    while (view_commands[count].name)
        count++;

    const struct view_command *command = &view_commands[below(count)];
    if (command->name && command->kind != COMMAND_ACTION)
        ck_assert_msg(command->run(scene.view, argument_for(command->name).text, &error), "%s: %s",
                      command->name, error.message);
    else if (below(4) == 0 && scene.view->metrics.count)
        view_toggle_metric(scene.view, scene.view->metrics.items[0]);
    else
        scene_type(one_of("w|s|0|jz|jjp|Z|.x|<|>|v").text);
    scene_settle();
}

static void add_set(struct buffer *out, const char *name, const struct table *set)
{
    uint64_t sum = 0;

    for (uint32_t id = 0; id < table_limit(set); id++)
        if (table_value(set, id))
            sum += text_hash(table_key(set, id));
    buffer_format(out, "%s %zu %jx\n", name, set->count, (uintmax_t)sum);
}

/* Read from the view itself, and not through what saves it. The caller frees it. */
static char *settings(void)
{
    const struct view_state *view = scene.view;
    struct time_range marks = view->mark_b == NO_MARK ? NO_RANGE : view_marked_range(view);
    struct buffer out = {0};

    scene_settle();
    buffer_format(&out, "<%s> <%s> <%s> <%s> <%s>\n", view->palette.field ?: "", view->group,
                  view->filter_text, view->server_filter, view->search);
    buffer_format(&out, "raw %d pane %d %d order %d charts %d speed %a\n", view->is_raw, view->pane,
                  view->pane_size, view->outline.order, view->outline.charts, view->speed);
    buffer_format(&out, "marks %jd %jd\n", marks.start, marks.end);
    if (!view->is_fitted)
        buffer_format(&out, "axis %jd %jd\n", view->axis.start, view->axis.step);
    for (size_t i = 0; i < view->metrics.count; i++)
        buffer_format(&out, "chart <%s>\n", view->metrics.items[i]);
    add_set(&out, "hidden", &view->hidden_names);
    add_set(&out, "folded", &view->outline.folded);
    add_set(&out, "pinned", &view->outline.pinned);
    buffer_string(&out);
    return out.data;
}

static void open_at_random(void)
{
    scene_open_shop((struct scene_options){0});
    for (unsigned changes = below(CHANGES_MAX); changes > 0; changes--)
        change_something();
}

/* A window that has no data is left out by design, so the view is brought back to some. */
static void keep_data_on_the_screen(void)
{
    if (!ranges_meet(axis_range(&scene.view->axis), model_extent(scene.model)))
        scene_type(":goto 14:02:07.3\n");
    if (!ranges_meet(view_marked_range(scene.view), model_extent(scene.model)))
        scene.view->mark_a = scene.view->mark_b = NO_MARK;
}

START_TEST(any_view_comes_back_whatever_it_is_loaded_into)
{
    char path[] = "/tmp/weave-view.XXXXXX";
    struct error error;

    close(mkstemp(path));
    for (unsigned round = 0; round < ROUNDS; round++) {
        seed = round;
        open_at_random();
        keep_data_on_the_screen();

        char *saved = settings();
        ck_assert_msg(view_command_run(scene.view, "save", path, &error), "%s", error.message);
        scene_close();
        open_at_random();
        ck_assert_msg(view_command_run(scene.view, "load", path, &error), "%s", error.message);

        char *loaded = settings();
        ck_assert_msg(!strcmp(saved, loaded), "seed %u saved\n%s\nand loaded\n%s", round, saved,
                      loaded);
        scene_close();

        /* --view applies the settings before there is a model. */
        struct view_state *early = view_state_new((struct string_list){0}, NULL);
        struct config *config = view_load_settings(early, path, &error);
        ck_assert_ptr_nonnull(config);
        config_free(config);
        view_state_free(early);
        free(saved);
        free(loaded);
    }
    unlink(path);
}

UNIT_SUITE("view_files", any_view_comes_back_whatever_it_is_loaded_into)
