/* The panes, the overlays, filters and saved views. */
#include "client/dashboard/input/commands.h"
#include "client/dashboard/state/background.h"
#include "qa/unit/scene.h"
#include "qa/unit/unit.h"

#include <unistd.h>

START_TEST(the_detail_pane_tells_of_bounds_counters_order_and_loss)
{
    scene_open_shop((struct scene_options){.width = 140, .height = 40});
    scene_type("/COMMIT\n");
    ASSERT_SHOWS("COMMIT   db1 / postgres 2210 / marker");
    ASSERT_SHOWS("14:02:07.290000 ±180us");
    ASSERT_SHOWS("table=orders");
    ASSERT_SHOWS("web1 db.query < POST /order");
    ASSERT_SHOWS("certain: 10.0ms after its parent (±180us)");
    ASSERT_SHOWS("none inside this span");
    ASSERT_LINE("db1     load", "mean 81.8     max 90");
    scene_span((struct sketch){"close", 280.1, 640, 9, 3, 1, 7, .clock = scene_slow_clock});
    scene_span((struct sketch){"adrift", 400, 410, 10, 3, 1, .pid = 8});
    scene_type("/close\n");
    ASSERT_SHOWS("uncertain: 100us after its parent");
    ASSERT_SHOWS("312 events on this host");
    scene_type("/adrift\n");
    ASSERT_SHOWS("unknown: 120ms after its parent, no bound");
    scene_close();
}

START_TEST(a_marked_range_has_statistics)
{
    scene_open_shop((struct scene_options){0});
    scene_type("/POST\nm.m\t\t");
    ASSERT_SHOWS("A-B 450ms");
    ASSERT_LINE("A to B", "count   total    self     p50");
    ASSERT_LINE(">POST /order", "1   440ms   110ms   440ms");
    ASSERT_LINE(" COMMIT  ", "1   310ms  30.0ms");
    scene_type("JJ\n");
    ck_assert_str_eq(scene_selected(), "COMMIT");
    scene_type("\033");
    ASSERT_LACKS("A-B");
    ASSERT_SHOWS("During span");
    scene_close();
}

/* gzip() { command gzip; } */
START_TEST(a_function_and_a_command_of_one_name_are_counted_apart)
{
    scene_open((struct scene_options){0});
    scene_span((struct sketch){"gzip", 0, 100, 1, .source = SOURCE_SHELL,
                               .fields = "{\"kind\":\"function\"}"});
    scene_span((struct sketch){"gzip", 10, 80, 2, 1, .source = SOURCE_SHELL});
    scene_type(":pane stats\n");
    ASSERT_LINE("gzip() ", "1   100ms  30.0ms");
    ASSERT_LINE("gzip   ", "1  70.0ms  70.0ms");
    scene_close();
}

START_TEST(the_event_list_steps_through_all_lanes_in_time)
{
    const char *order[] = {"GET /", "POST /order", "db.query", "COMMIT", "fsync", "app.log", ""};

    scene_open_shop((struct scene_options){0});
    scene_type(":pane events\n");
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        scene_type("J");
        ck_assert_str_eq(scene_selected(), order[i]);
    }
    ASSERT_LINE(">14:02:07.620000 db1", "lost 312 events: ring full");
    scene_click(INPUT_PRESS, "Slow disk  level=info");
    ck_assert_str_eq(scene_selected(), "app.log");
    scene_close();
}

START_TEST(the_legend_counts_hides_and_shows)
{
    scene_open_shop((struct scene_options){.height = 40});
    scene_type("/GET\nx");
    ASSERT_LACKS("GET /");
    scene_type(":pane legend\n");
    ASSERT_LINE("[ ] GET /", "2       1    200ms  hidden");
    scene_type("Jx");
    ASSERT_LACKS("[db.query");
    scene_click(INPUT_PRESS, "[ ] GET /");
    ASSERT_SHOWS("[GET /━");
    scene_type("X");
    ASSERT_SHOWS("[db.query");
    scene_close();
}

START_TEST(a_bad_filter_is_mended_in_place_and_never_hides_loss)
{
    scene_open_shop((struct scene_options){0});
    scene_type("\\duration > > 300ms\n");
    ASSERT_SHOWS("column 12");
    ASSERT_SHOWS("[fsync");
    scene_input((struct user_input){.key = INPUT_DELETE});
    scene_type("\n");
    ASSERT_SHOWS("filter: duration >  300ms");
    ASSERT_LACKS("[fsync");
    ASSERT_SHOWS("[COMMIT");
    ASSERT_SHOWS("╳lost╳");
    scene_type("\\\025\n");
    ASSERT_SHOWS("[fsync");
    scene_type("Fname ==\n");
    ck_assert(!(scene.view->wants & WANTS_SERVER_FILTER));
    scene_type(" 'x'\n");
    ck_assert(scene.view->wants & WANTS_SERVER_FILTER);
    scene_close();
}

START_TEST(a_saved_view_gives_the_same_screen)
{
    char path[] = "/tmp/weave-view.XXXXXX";
    struct error error;

    close(mkstemp(path));
    scene_open_shop((struct scene_options){0});
    scene_type(
        "/fsync\npmllmwo:hide GET /\n\\name != \" a#b \"\n:fold web1\n:pane stats\n\033\033\033");
    scene_type(":marks 14:02:07.3 +20ms\n");
    ck_assert(view_command_run(scene.view, "save", path, &error));
    scene_type(":goto 14:02:07.31\n");

    char *before = must_strdup(scene_line("*▾db1"));
    scene_close();
    scene_open_shop((struct scene_options){0});
    ck_assert_msg(view_command_run(scene.view, "load", path, &error), "%s", error.message);
    scene_type(":goto 14:02:07.31\n");
    ASSERT_SHOWS(strstr(before, "▾db1"));
    ASSERT_SHOWS("filter: name != \" a#b \"   hidden names: 1   sort: name");
    ASSERT_SHOWS("▸ web1");
    ASSERT_LINE("[Stats]", "A-B 20.0ms");

    FILE *file = fopen(path, "w");
    fputs("[view]\nsort = busy\nfilter = (\n", file);
    fclose(file);
    ck_assert(!view_command_run(scene.view, "load", path, &error));
    ck_assert_ptr_nonnull(strstr(error.message, ":3: filter: column"));
    ASSERT_SHOWS("sort: name");
    unlink(path);
    free(before);
    scene_close();
}

/* As --view does: the settings come first, and the events later. */
START_TEST(a_search_may_be_set_before_there_is_a_model)
{
    scene_open((struct scene_options){0});
    view_state_free(scene.view);
    scene.view = view_state_new((struct string_list){0}, NULL);
    view_set_search(scene.view, "import");
    view_attach(scene.view, scene.model);
    scene_point((struct sketch){"import", .start = 1});
    scene_point((struct sketch){"export", .start = 2});
    view_advance(scene.view);
    ASSERT_SHOWS("search: /import (1 found)");
    scene_close();
}

START_TEST(a_search_counts_a_running_span_once)
{
    scene_open((struct scene_options){.is_live = true});
    view_set_search(scene.view, "import");
    scene_span((struct sketch){"import", .start = 1, .end = 1, .id = 1, .state = SPAN_RUNNING});
    scene_settle();
    ASSERT_SHOWS("(1 found)");
    scene_span((struct sketch){"import", .start = 1, .end = 2, .id = 1});
    scene_settle();
    ASSERT_SHOWS("(1 found)");
    scene_close();
}

START_TEST(a_saved_view_replaces_only_a_view)
{
    char home[] = "/tmp/weave-view.XXXXXX", line[16] = "";

    setenv("HOME", mkdtemp(home), 1);
    struct short_text path = format_short("%s/kept", home);
    scene_open_shop((struct scene_options){0});
    scene_type(":save ~/kept \n:save ~/kept\n");
    ASSERT_SHOWS("Saved the view in ~/kept.");

    FILE *file = fopen(path.text, "w+");
    fputs("echo precious\n", file);
    fclose(file);
    scene_type(":save ~/kept\n");
    ASSERT_SHOWS("exists and is not a view");
    file = fopen(path.text, "r");
    ck_assert_pstr_eq(fgets(line, sizeof line, file), "echo precious\n");
    fclose(file);
    unlink(path.text);
    rmdir(home);
    scene_close();
}

START_TEST(the_picker_narrows_by_name_and_help_text)
{
    const struct metric_help metrics[] = {{"disk.all.read", "read operations", "count/s", false},
                                          {"swap.used", "paged out", "byte", false}};

    scene_open_shop((struct scene_options){0});
    scene_type("M");
    ck_assert(scene.view->wants & WANTS_METRIC_LIST);
    model_take(scene.model, &(struct feed_item){FEED_METRICS, .metrics = {metrics, 2}});
    ASSERT_LINE("[ ] disk.all.read", "read operations count/s");
    scene_type("out page\n");
    ASSERT_LACKS("disk.all.read");
    ASSERT_SHOWS(">[x] swap.used");
    ck_assert(scene.view->wants & WANTS_METRICS);
    scene_type("\033:unchart load\n");
    ASSERT_LACKS("load");
    scene_close();
}

START_TEST(the_help_and_the_manual_have_every_key_and_command)
{
    struct buffer page = {0};
    FILE *file = fopen("man/pmweave-dashboard.1", "r");

    ck_assert_msg(file != NULL, "run this from the top of the sources");
    page.length = fread(buffer_reserve(&page, MEBIBYTE), 1, MEBIBYTE, file);
    fclose(file);
    scene_open_shop((struct scene_options){.width = 200, .height = 60});
    scene_type("?");

    struct buffer list = {0};
    for (const struct key_binding *binding = key_bindings; binding->run; binding++) {
        struct short_text keys = format_keys(binding);
        ASSERT_SHOWS(format_short("%-9s %s", keys.text, binding->help).text);
        buffer_format(&list, ".It Ic \"\\&%s\"\n%s\n", *keys.text == '\\' ? "\\e" : keys.text,
                      binding->help);
    }
    buffer_format(&list, ".El\n");
    ck_assert_msg(strstr(buffer_string(&page), buffer_string(&list)), "the manual should have\n%s",
                  buffer_string(&list));
    for (const struct view_command *command = view_commands; command->name; command++) {
        ASSERT_SHOWS(command->help);
        ck_assert_msg(strstr(buffer_string(&page), format_short(".It Ic :%s", command->name).text),
                      "the manual lacks :%s", command->name);
    }
    buffer_free(&page);
    buffer_free(&list);
    scene_close();
}

UNIT_SUITE("view_panes", the_detail_pane_tells_of_bounds_counters_order_and_loss,
           a_marked_range_has_statistics, a_function_and_a_command_of_one_name_are_counted_apart,
           the_event_list_steps_through_all_lanes_in_time, the_legend_counts_hides_and_shows,
           a_bad_filter_is_mended_in_place_and_never_hides_loss, a_saved_view_gives_the_same_screen,
           a_search_may_be_set_before_there_is_a_model, a_search_counts_a_running_span_once,
           a_saved_view_replaces_only_a_view, the_picker_narrows_by_name_and_help_text,
           the_help_and_the_manual_have_every_key_and_command)
