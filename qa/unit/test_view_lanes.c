/* What the timeline shows: lanes, their order and their spans. */
#include "qa/unit/scene.h"
#include "qa/unit/unit.h"

START_TEST(spans_lie_under_their_hosts_charts_on_one_axis)
{
    scene_open_shop((struct scene_options){0});
    ASSERT_LINE("pmweave", "view 770ms  10ms/col  2 hosts  LOST 312");
    ASSERT_LINE("▾ web1", "clock reference ─ lost 0");
    ASSERT_LINE("▾ db1", "offset +200ms ±180us ─ LOST 312");
    ASSERT_LINE("httpd 812", "[GET /━━━━━━]        [POST /order━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━] "
                             "[!GET ]");
    ASSERT_LINE("app.log", "•Slow disk");
    ASSERT_LINE("health", "╳lost╳");
    ASSERT_SHOWS("╳ db1 lost 312 events at 14:02:07.620: ring full");
    ck_assert_int_eq(scene_find("[fsync").y, scene_find("[COMMIT").y + 1);
    ck_assert_int_eq(scene_find("[fsync").x, scene_find("[db.query").x + 2);
    ck_assert_int_eq(scene_find("[fsync").x, scene_find("▁▆▆").x + 1);
    scene_close();
}

START_TEST(one_failure_among_merged_spans_shows_in_plain_text)
{
    scene_open((struct scene_options){0});
    for (int i = 0; i < 7000; i++)
        scene_span(
            (struct sketch){"read", i / 10.0, (i + 0.9) / 10, .id = i + 1, .status = i == 3500});
    ASSERT_LINE("pid 1", "▓!▓");
    scene_close();
}
END_TEST

START_TEST(merged_spans_show_occupancy_and_the_dominant_name)
{
    scene_open((struct scene_options){0});
    for (int i = 0; i < 7000; i++) {
        double share = i < 3500 ? 0.9 : 0.1;
        if (i < 6000 || i == 6999)
            scene_span((struct sketch){i % 10 ? "read" : "seek", i / 10.0,
                                       (i + share - (i % 10 ? 0 : 0.05)) / 10, .id = i + 1});
    }
    ASSERT_LINE("pid 1", "▓read▓▓▓");
    ASSERT_LINE("pid 1", "▓▓░░");
    ASSERT_LINE("pid 1", "░░         ▎");
    ASSERT_LACKS("seek");
    scene_close();
}

START_TEST(lanes_are_grouped_folded_pinned_and_sorted)
{
    scene_open_shop((struct scene_options){0});
    scene_type("btable\n");
    ASSERT_SHOWS("▾ by table");
    ck_assert_int_eq(scene_find("[db.query").y, scene_find("▾orders").y + 1);
    ck_assert_int_eq(scene_find("[COMMIT").y, scene_find("▾orders").y + 2);
    ck_assert_int_lt(scene_find("(none)").y, scene_find("▾orders").y);
    scene_type(":group name\n:sort name\n");
    ck_assert_int_lt(scene_find("▾COMMIT").y, scene_find("▾GET /").y);
    scene_type(":sort count\n");
    ck_assert_int_gt(scene_find("▾COMMIT").y, scene_find("▾GET /").y);
    scene_type(":group\n/fsync\np");
    ck_assert_int_lt(scene_find("db1 postgres").y, scene_find("▾ web1").y);
    scene_type("p/POST\nz");
    ASSERT_LINE("▸httpd 812", "▓▓▓");
    ASSERT_LACKS("[db.query");
    scene_type("\n");
    ASSERT_SHOWS("[db.query");
    scene_type("Z");
    ASSERT_LINE("▸ db1", "LOST 312");
    scene_close();
}

static void run_child_script(int pass)
{
    uint64_t id = 100 * (pass + 1);
    double start = 70 * pass;

    for (int job = 0; job < 2; job++)
        scene_span((struct sketch){"burn", start + 2, start + 50, id + 2 + job, id + 1,
                                   .pid = id + 1 + job, .source = SOURCE_SHELL,
                                   .fields = "{\"background\":true}"});
    scene_span((struct sketch){"./child.sh", start + 1, start + 55, id + 1, id, .pid = id,
                               .source = SOURCE_SHELL, .fields = "{\"kind\":\"script\"}"});
    scene_span((struct sketch){"work", start, start + 69, id, 1, .source = SOURCE_SHELL});
}

START_TEST(processes_form_a_tree_though_their_parents_come_last)
{
    scene_open((struct scene_options){0});
    for (int pass = 0; pass < 10; pass++) {
        run_child_script(pass);
        scene_settle();
    }
    scene_span((struct sketch){"main.sh", 0, 700, 1, .source = SOURCE_SHELL});
    ck_assert_int_eq(scene_find("▾child.sh ×10").y, scene_find("▾main.sh 1").y + 2);
    ck_assert_int_eq(scene_find("▾child.sh ×10").x, scene_find("▾main.sh 1").x + 1);
    ck_assert_int_eq(scene_find("burn ×10").x, scene_find("▾main.sh 1").x + 3);
    ck_assert_uint_eq(layout_lane_count(scene.model->layout), 4);
    scene_close();
}

START_TEST(foreground_commands_nest_in_their_shells_lane)
{
    scene_open((struct scene_options){0});
    scene_span((struct sketch){"sleep", 100, 300, 2, 1, .pid = 2, .source = SOURCE_SHELL,
                               .fields = "{\"kind\":\"command\"}"});
    scene_span((struct sketch){"inner", 150, 250, 3, 2, .pid = 2});
    scene_span((struct sketch){"main.sh", 0, 700, 1, .source = SOURCE_SHELL});
    ck_assert_int_eq(scene_find("[sleep").y, scene_find("▾main.sh 1").y + 1);
    ASSERT_LINE("sleep 2", "[inner");
    scene_close();
}

START_TEST(a_script_whose_span_is_on_another_host_is_named_by_its_file)
{
    const char *fields = "{\"kind\":\"command\",\"file\":\"/opt/load.sh\"}";

    scene_open((struct scene_options){.hosts = 2});
    scene_span((struct sketch){"set", 1, 2, 2, 1, 1, 5, .source = SOURCE_SHELL, .fields = fields});
    scene_settle();
    scene_span(
        (struct sketch){"copy", 2, 600, 3, 1, 1, 5, .source = SOURCE_SHELL, .fields = fields});
    scene_span((struct sketch){"ssh", 0, 700, 1, .source = SOURCE_SHELL});
    ASSERT_LINE("load.sh 5", "[copy");
    ASSERT_LACKS("set 5");
    scene_close();
}

static void add_state(int pid, const char *name, double start, double end, const char *fields)
{
    scene_span((struct sketch){name, start, end, .pid = pid, .tid = pid, .source = SOURCE_KERNEL,
                               .fields = fields});
}

START_TEST(threads_show_their_states_and_split_a_span)
{
    scene_open((struct scene_options){0});
    scene_type("t");
    ASSERT_SHOWS("No thread states");
    add_state(7, "thread:running", 0, 100, "{\"lane\":\"thread 7\"}");
    add_state(7, "thread:blocked", 100, 300, NULL);
    add_state(7, "syscall:read", 100, 320, "{\"lane\":\"syscall 7\"}");
    add_state(7, "thread:runnable", 300, 400, NULL);
    add_state(7, "cpu:busy", 0, 100, "{\"lane\":\"cpu 0\",\"process\":\"make\"}");
    scene_span((struct sketch){"build", 0, 400, 1, .pid = 7, .tid = 7});
    add_state(8, "process:life", 500, 600, "{\"ppid\":7,\"process\":\"cc\"}");
    add_state(7, "process:life", 0, 700, "{\"ppid\":1,\"process\":\"make\"}");
    ASSERT_LINE("make 7", " ██████████────────────────────▒▒▒▒▒▒▒▒▒▒╌╌");
    ASSERT_LINE("cpu 0", "[make━━━━]");
    ck_assert_int_eq(scene_find("[syscall:read").y, scene_find("[build").y + 1);
    scene_type("/build\n");
    ASSERT_LINE("on CPU   ", "100ms  25%");
    ASSERT_LINE("waiting for a CPU", "100ms  25%");
    ASSERT_LINE("blocked   ", "200ms  50%");
    scene_type("t");
    ASSERT_LACKS("syscall");
    ck_assert_int_eq(scene_find("cc 8").y, scene_find("make 7").y + 1);
    ck_assert_int_eq(scene_find("cc 8").x, scene_find("make 7").x + 1);
    scene_close();
}

START_TEST(a_scrolled_timeline_names_the_host_and_lane_at_its_top)
{
    scene_open((struct scene_options){.hosts = 2});
    for (int depth = 0; depth < 40; depth++)
        scene_span((struct sketch){depth == 39 ? "leaf" : "f", depth, 700 - depth, .host = 1});
    ASSERT_LACKS("↑");
    scene_type("/leaf\n");
    ASSERT_LINE("↑db1 pid 1", "[f━");
    scene_close();
}

START_TEST(the_last_line_sums_up_folded_hosts_too)
{
    scene_open((struct scene_options){.hosts = 2});
    for (int depth = 0; depth < 30; depth++)
        scene_span((struct sketch){"f", depth, .end = 100 - depth});
    scene_span((struct sketch){"broken", 690, 700, .host = 1, .status = 1});
    scene_type(":fold db1\n");
    ASSERT_LINE("more lines", "!");
    scene_close();
}

START_TEST(spans_that_nest_beyond_the_last_line_are_all_kept)
{
    const int count = 20000;

    scene_open((struct scene_options){.height = 100});
    for (int n = 1; n <= count; n++)
        scene_span((struct sketch){n == 1       ? "leaf"
                                   : n == count ? "root"
                                                : "f",
                                   count - n, count + n, n, .parent = n + 1});
    ASSERT_LINE("pid 1", "[root━");
    ck_assert_uint_eq(lane_summary(layout_lane(scene.model->layout, 0)).count, count);
    scene_type("/leaf\n");
    ck_assert_int_eq(scene.view->selection.place.row, LANE_DEPTH_MAX - 1);
    scene_close();
}

START_TEST(the_critical_path_is_marked_across_hosts)
{
    scene_open_shop((struct scene_options){0});
    scene_type("C");
    ASSERT_SHOWS("critical path: ≡ 440ms");
    ASSERT_SHOWS("[fsync≡≡≡≡≡≡≡≡≡≡≡≡≡≡≡≡≡≡≡≡≡]");
    ASSERT_SHOWS("━━━≡≡≡≡]");
    ASSERT_SHOWS("[GET /━━━━━━]");
    scene_type("C");
    ASSERT_LACKS("≡");
    scene_close();
}

START_TEST(wide_characters_line_up_in_both_locales)
{
    for (int is_ascii = 0; is_ascii < 2; is_ascii++) {
        scene_open((struct scene_options){.is_ascii = is_ascii});
        scene_span((struct sketch){"備份🙂", 0, 300, .fields = "{\"process\":\"備份🙂\"}"});
        scene_span((struct sketch){"backup", 0, 300, .pid = 2});
        scene_span((struct sketch){"備份🙂", 400, 450, .pid = 1});
        scene_span((struct sketch){"end", 600, 700, .pid = 1});
        scene_span((struct sketch){"fin", 600, 700, .pid = 2});
        ck_assert_int_eq(scene_find("[end").x, scene_find("[fin").x);
        ASSERT_SHOWS(is_ascii ? "[??"
                                "?="
                              : "[備份🙂━");
        ASSERT_SHOWS(is_ascii ? "[???]" : "[備━]");
        for (const char *at = scene_screen(); is_ascii && *at; at++)
            ck_assert(*at > 0);
        scene_close();
    }
}

START_TEST(control_characters_are_spelled_out)
{
    scene_open((struct scene_options){0});
    scene_point(
        (struct sketch){"log", 0, .source = SOURCE_LOG,
                        .fields = "{\"message\":\"a\\u001b[2J\\n\\u0000\\u009b\\u202eb\"}"});
    scene_point((struct sketch){"log", 700, .source = SOURCE_LOG});
    scene_type(".\n");
    ASSERT_SHOWS("•a\\x1b[2J\\n\\x00\\x9bb");
    ASSERT_LINE("message", "a\\x1b[2J\\n\\x00\\x9bb");
    scene_close();
}

UNIT_SUITE("view_lanes", spans_lie_under_their_hosts_charts_on_one_axis,
           one_failure_among_merged_spans_shows_in_plain_text,
           merged_spans_show_occupancy_and_the_dominant_name,
           lanes_are_grouped_folded_pinned_and_sorted,
           processes_form_a_tree_though_their_parents_come_last,
           foreground_commands_nest_in_their_shells_lane,
           a_script_whose_span_is_on_another_host_is_named_by_its_file,
           threads_show_their_states_and_split_a_span,
           a_scrolled_timeline_names_the_host_and_lane_at_its_top,
           the_last_line_sums_up_folded_hosts_too,
           spans_that_nest_beyond_the_last_line_are_all_kept,
           the_critical_path_is_marked_across_hosts, wide_characters_line_up_in_both_locales,
           control_characters_are_spelled_out)
