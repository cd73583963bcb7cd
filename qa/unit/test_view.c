/* Keys against expected screens, with no terminal. */
#include "client/view/commands.h"
#include "qa/unit/scene.h"
#include "qa/unit/unit.h"

#include <unistd.h>

static const struct clock_tag reference = {.quality = CLOCK_REFERENCE};
static const struct clock_tag slow_clock = {200 * MILLISECOND, 180 * MICROSECOND,
                                            .quality = CLOCK_LOCKED};

/* A request on web1 waits for a commit on db1, whose clock is 200 ms slow. */
static void open_shop(struct scene_options options)
{
    const char *httpd = "{\"process\":\"httpd\"}";

    options.hosts = 2;
    scene_open(options);
    scene.hosts[0].clock = reference;
    scene.hosts[1].clock = slow_clock;
    for (int ms = 0; ms <= 740; ms += 20) {
        scene_sample(0, ms, ms ? 20 : 0, 10);
        scene_sample(1, ms, ms ? 20 : 0, ms > 300 && ms <= 580 ? 90 : 5);
    }
    scene_span(
        (struct sketch){"GET /", 10, 140, 1, .pid = 812, .fields = httpd, .clock = reference});
    scene_span((struct sketch){"db.query", 280, 610, 3, 2, .pid = 812, .clock = reference,
                               .fields = "{\"table\":\"orders\"}"});
    scene_span((struct sketch){"POST /order", 220, 660, 2, .pid = 812, .clock = reference});
    scene_span((struct sketch){"GET /", 670, 740, 6, .pid = 812, .status = 5, .clock = reference});
    scene_point((struct sketch){"app.log", 500, .source = SOURCE_LOG, .clock = reference,
                                .fields = "{\"message\":\"Slow disk\",\"level\":\"info\"}"});
    scene_span((struct sketch){"fsync", 300, 580, 5, 4, 1, 2210, .clock = slow_clock,
                               .fields = "{\"fd\":17,\"process\":\"postgres\"}"});
    scene_span((struct sketch){"COMMIT", 290, 600, 4, 3, 1, 2210, .clock = slow_clock,
                               .fields = "{\"table\":\"orders\"}"});
    scene_loss(1, 620, 680, 312);
    scene_settle();
}

static void click(int key, const char *part)
{
    struct input input = scene_find(part);

    ck_assert_msg(input.y >= 0, "<%s> is not in\n%.3000s", part, scene_screen());
    input.key = key;
    scene_input(input);
    scene_settle();
}

START_TEST(spans_lie_under_their_hosts_charts_on_one_axis)
{
    open_shop((struct scene_options){0});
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

START_TEST(the_detail_pane_tells_of_bounds_counters_order_and_loss)
{
    open_shop((struct scene_options){.width = 140, .height = 40});
    scene_type("/COMMIT\n");
    ASSERT_SHOWS("COMMIT   db1 / postgres 2210 / marker");
    ASSERT_SHOWS("14:02:07.290000 ±180us");
    ASSERT_SHOWS("table=orders");
    ASSERT_SHOWS("web1 db.query < POST /order");
    ASSERT_SHOWS("certain: 10.0ms after its parent (±180us)");
    ASSERT_SHOWS("none inside this span");
    ASSERT_LINE("db1     load", "mean 81.8     max 90");
    scene_span((struct sketch){"close", 280.1, 640, 9, 3, 1, 7, .clock = slow_clock});
    scene_span((struct sketch){"adrift", 400, 410, 10, 3, 1, .pid = 8});
    scene_type("/close\n");
    ASSERT_SHOWS("uncertain: 100us after its parent");
    ASSERT_SHOWS("312 events on this host");
    scene_type("/adrift\n");
    ASSERT_SHOWS("unknown: 120ms after its parent, no bound");
    scene_close();
}

START_TEST(relatives_are_marked_and_reached_across_hosts)
{
    open_shop((struct scene_options){0});
    scene_type("/db.query\n");
    ASSERT_SHOWS("█db.query█");
    ASSERT_SHOWS("[POST /order══");
    ASSERT_SHOWS("[COMMIT══");
    ASSERT_SHOWS("[fsync━━");
    scene_type("]]");
    ck_assert_str_eq(scene_selected(), "fsync");
    scene_type("Z[[[");
    ck_assert_str_eq(scene_selected(), "POST /order");
    scene_type("[");
    ASSERT_SHOWS("It has no parent.");
    scene_type(".");
    ck_assert_str_eq(scene_selected(), "GET /");
    scene_type(",\tJ");
    ASSERT_LINE("> db.query", "+60.0ms    330ms");
    scene_type("\n");
    ck_assert_str_eq(scene_selected(), "db.query");
    scene_close();
}

START_TEST(zooming_keeps_the_cursor_and_the_selection)
{
    open_shop((struct scene_options){0});
    scene_type("/fsync\n");

    int x = scene_find("▼").x;
    const char *steps[] = {"5ms/col", "2ms/col", "1ms/col", "500us/col"};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        scene_type("w");
        ASSERT_SHOWS(steps[i]);
        ck_assert_int_eq(scene_find("▼").x, x);
        ck_assert_int_eq(scene_find("█fsync").x, x);
        ck_assert_int_eq(scene.view->axis.start % scene.view->axis.step, 0);
    }
    ASSERT_LINE("postgres 2210", "═▸│");
    for (int i = 0; i < 80; i++)
        scene_type("s");
    scene_type("ddddddaaaaaaaaaaaa0");
    ck_assert_str_eq(scene_selected(), "fsync");
    ASSERT_SHOWS("10ms/col");
    scene_type("f");
    ASSERT_SHOWS("5ms/col");
    scene_close();
}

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

START_TEST(a_marked_range_has_statistics)
{
    open_shop((struct scene_options){0});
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

START_TEST(the_event_list_steps_through_all_lanes_in_time)
{
    const char *order[] = {"GET /", "POST /order", "db.query", "COMMIT", "fsync", "app.log", ""};

    open_shop((struct scene_options){0});
    scene_type(":pane events\n");
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        scene_type("J");
        ck_assert_str_eq(scene_selected(), order[i]);
    }
    ASSERT_LINE(">14:02:07.620000 db1", "lost 312 events: ring full");
    click(INPUT_PRESS, "message=Slow disk");
    ck_assert_str_eq(scene_selected(), "app.log");
    scene_close();
}

START_TEST(the_legend_counts_hides_and_shows)
{
    open_shop((struct scene_options){.height = 40});
    scene_type("/GET\nx");
    ASSERT_LACKS("GET /");
    scene_type(":pane legend\n");
    ASSERT_LINE("[ ] GET /", "2       1    200ms  hidden");
    scene_type("Jx");
    ASSERT_LACKS("[db.query");
    click(INPUT_PRESS, "[ ] GET /");
    ASSERT_SHOWS("[GET /━");
    scene_type("X");
    ASSERT_SHOWS("[db.query");
    scene_close();
}

START_TEST(search_goes_round_and_counts)
{
    open_shop((struct scene_options){0});
    scene_type("/orders\n");
    ASSERT_SHOWS("search: /orders (1 of 2)");
    scene_type("n");
    ASSERT_SHOWS("(2 of 2)");
    scene_type("n");
    ASSERT_SHOWS("Went round to the start.");
    ck_assert_str_eq(scene_selected(), "db.query");
    scene_type("/slow d\n");
    ck_assert_str_eq(scene_selected(), "app.log");
    scene_type("/fd=17\n");
    ck_assert_str_eq(scene_selected(), "fsync");
    scene_type("/Fsync\n");
    ASSERT_SHOWS("Nothing matches Fsync");
    scene_type("e");
    ASSERT_SHOWS("312 events in 60.0ms: ring full");
    scene_type("e");
    ASSERT_SHOWS("status 5");
    scene_close();
}

START_TEST(a_distant_match_is_found_in_the_background)
{
    scene_open((struct scene_options){0});
    for (int i = 0; i < 250000; i++)
        scene_point((struct sketch){i % 120000 == 110000 ? "needle" : "hay", .start = i});
    scene_type("/needle");
    scene_input((struct input){.key = INPUT_ENTER});
    ck_assert(scene.view->is_searching);
    ASSERT_SHOWS("(1 of 2)");
    ck_assert_int_eq(scene.view->cursor, scene_time(110000));
    scene_type("nn");
    ASSERT_SHOWS("Went round to the start.");
    scene_type("N");
    ck_assert_int_eq(scene.view->cursor, scene_time(230000));
    scene_close();
}

START_TEST(a_bad_filter_is_mended_in_place_and_never_hides_loss)
{
    open_shop((struct scene_options){0});
    scene_type("\\duration > > 300ms\n");
    ASSERT_SHOWS("column 12");
    ASSERT_SHOWS("[fsync");
    scene_input((struct input){.key = INPUT_DELETE});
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

START_TEST(corrected_twice_and_then_raw)
{
    open_shop((struct scene_options){0});
    scene_type("/fsync\n");

    int web = scene_find("[db.query").x, db = scene_find("█fsync").x;
    scene_type(":time corrected\n:time corrected\n");
    ASSERT_SHOWS("14:02:07.300000 ±180us");
    scene_type("r");
    ASSERT_SHOWS("RAW CLOCKS");
    ASSERT_SHOWS("14:02:07.100000 on its own clock");
    ck_assert_int_lt(scene_find("█fsync").x, scene_find("[db.query").x);
    ck_assert_int_eq(scene_find("█fsync").x, scene_find("▁▆▆").x + 1);
    scene_type("r");
    ASSERT_SHOWS("14:02:07.300000 ±180us");
    ck_assert(scene_find("[db.query").x == web && scene_find("█fsync").x == db);
    scene_type(":pane clocks\n");
    ASSERT_LINE(" db1  ", "+200ms     180us");
    scene_close();
}

START_TEST(lanes_are_grouped_folded_pinned_and_sorted)
{
    open_shop((struct scene_options){0});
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

START_TEST(a_send_leads_to_its_receive_and_back)
{
    open_shop((struct scene_options){.height = 40});
    scene_point((struct sketch){"out", 285, .fields = "{\"send\":\"m1\"}", .clock = reference});
    scene_point((struct sketch){"other", 286, .host = 1, .fields = "{\"receive\":\"m11\"}"});
    scene_type("/out\n%");
    ASSERT_SHOWS("other end of this message is not among");
    scene_point((struct sketch){"in", 287, .host = 1, .fields = "{\"receive\":\"m1\"}",
                                .clock = slow_clock});
    scene_point((struct sketch){"again", 700, .host = 1, .fields = "{\"receive\":\"m1\"}"});
    ASSERT_SHOWS("received on db1, by in");
    scene_type("%");
    ck_assert_str_eq(scene_selected(), "in");
    ASSERT_SHOWS("certain: 2.00ms after the send (±180us)");
    scene_type("%");
    ck_assert_str_eq(scene_selected(), "out");
    scene_close();
}

START_TEST(the_critical_path_is_marked_across_hosts)
{
    open_shop((struct scene_options){0});
    scene_type("C");
    ASSERT_SHOWS("critical path: ≡ 440ms");
    ASSERT_SHOWS("[fsync≡≡≡≡≡≡≡≡≡≡≡≡≡≡≡≡≡≡≡≡≡]");
    ASSERT_SHOWS("━━━≡≡≡≡]");
    ASSERT_SHOWS("[GET /━━━━━━]");
    scene_type("C");
    ASSERT_LACKS("≡");
    scene_close();
}

START_TEST(a_paused_view_stands_still_while_data_comes)
{
    scene_open((struct scene_options){.is_live = true});
    scene_span((struct sketch){"job", 0, 0, 1, .state = SPAN_RUNNING});
    scene.hosts[0].delivered = scene.model->now = scene_time(4000);
    ASSERT_SHOWS("LIVE");
    ASSERT_LINE("pid 1", "[job━━━━━━━━━━━━━━━▸ │");
    scene_type("j ");

    int64_t start = scene.view->axis.start;
    scene_span((struct sketch){"job", 0, 9000, .id = 1});
    scene_span((struct sketch){"later", 12000, 16000, .id = 2});
    scene.hosts[0].delivered = scene.model->now = scene_time(16200);
    ASSERT_SHOWS("PAUSED (live +12s)");
    ASSERT_LACKS("later");
    ck_assert_int_eq(scene.view->axis.start, start);
    scene_type(",");
    ASSERT_SHOWS("9.00s, status 0");
    scene_type("G");
    ASSERT_SHOWS("[later");
    scene_close();
}

static void set_state(double ms, enum host_state state)
{
    scene.hosts[0].state = state;
    model_take(scene.model, &(struct feed_item){FEED_STATE, .time = scene_time(ms)});
}

START_TEST(disconnection_and_holdover_show_where_they_were)
{
    scene_open((struct scene_options){.is_live = true});
    for (int ms = 0; ms <= 14000; ms += 200) {
        scene.hosts[0].clock = slow_clock;
        if (ms >= 8000 && ms < 12000)
            scene.hosts[0].clock.quality = CLOCK_HOLDOVER;
        scene_sample(0, ms, 200, 1);
    }
    set_state(2000, HOST_LOST);
    set_state(5000, HOST_CONNECTED);
    scene.model->now = scene_time(14000);
    ASSERT_LINE("health", " ╌unreachable╌╌╌               ~clock holdover~~~~~ ");
    scene_close();
}

START_TEST(an_archive_replays_to_its_end)
{
    open_shop((struct scene_options){0});
    scene_type(":speed 0.1\n ");
    ASSERT_SHOWS("REPLAY 0.1x");

    int64_t before = scene.view->cursor;
    scene_settle();
    ck_assert_int_eq(scene.view->cursor - before, 100 * MILLISECOND);
    scene_type(">>>>");
    ASSERT_SHOWS("ARCHIVE");
    ck_assert_int_eq(scene.view->cursor, scene_time(740));
    scene_type(":goto 14:02:07.25\n");
    ck_assert_int_eq(scene.view->cursor, scene_time(250));
    scene_type(":go -100ms\n:goto noon\n");
    ck_assert_int_eq(scene.view->cursor, scene_time(150));
    ASSERT_SHOWS("expected a time");
    scene_close();
}

START_TEST(the_mouse_selects_marks_zooms_and_folds)
{
    open_shop((struct scene_options){0});
    click(INPUT_PRESS, "COMMIT━");
    click(INPUT_RELEASE, "COMMIT█");
    ck_assert_str_eq(scene_selected(), "COMMIT");
    ASSERT_LACKS("A-B");
    click(INPUT_PRESS, "[GET");
    click(INPUT_RELEASE, "[POST");
    ASSERT_SHOWS("A-B 210ms");

    int x = scene_find("[fsync").x;
    click(INPUT_WHEEL_UP, "[fsync");
    ASSERT_SHOWS("5ms/col");
    ck_assert_int_le(abs(scene_find("[fsync").x - x), 1);
    click(INPUT_PRESS, "Clocks");
    ASSERT_SHOWS("corrected by");
    click(INPUT_PRESS, "web1");
    ASSERT_SHOWS("▸ web1");
    scene_close();
}

START_TEST(a_saved_view_gives_the_same_screen)
{
    char path[] = "/tmp/weave-view.XXXXXX";
    struct error error;

    close(mkstemp(path));
    open_shop((struct scene_options){0});
    scene_type(
        "/fsync\npmllmwo:hide GET /\n\\name != \" a#b \"\n:fold web1\n:pane stats\n\033\033\033");
    scene_type(":marks 14:02:07.3 +20ms\n");
    ck_assert(command_run(scene.view, "save", path, &error));
    scene_type(":goto 14:02:07.31\n");

    char *before = must_strdup(scene_line("*▾db1"));
    scene_close();
    open_shop((struct scene_options){0});
    ck_assert_msg(command_run(scene.view, "load", path, &error), "%s", error.message);
    scene_type(":goto 14:02:07.31\n");
    ASSERT_SHOWS(strstr(before, "▾db1"));
    ASSERT_SHOWS("filter: name != \" a#b \"   hidden names: 1   sort: name");
    ASSERT_SHOWS("▸ web1");
    ASSERT_LINE("[Stats]", "A-B 20.0ms");

    FILE *file = fopen(path, "w");
    fputs("[view]\nsort = busy\nfilter = (\n", file);
    fclose(file);
    ck_assert(!command_run(scene.view, "load", path, &error));
    ck_assert_ptr_nonnull(strstr(error.message, ":3: filter: column"));
    ASSERT_SHOWS("sort: name");
    unlink(path);
    free(before);
    scene_close();
}

START_TEST(the_picker_narrows_by_name_and_help_text)
{
    const struct metric_help metrics[] = {{"disk.all.read", "read operations", "count/s", false},
                                          {"swap.used", "paged out", "byte", false}};

    open_shop((struct scene_options){0});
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

START_TEST(the_help_and_the_manual_have_every_key_and_command)
{
    struct buffer page = {0};
    FILE *file = fopen("man/pmweave-dashboard.1", "r");

    ck_assert_msg(file != NULL, "run this from the top of the sources");
    page.length = fread(buffer_reserve(&page, MEBIBYTE), 1, MEBIBYTE, file);
    fclose(file);
    open_shop((struct scene_options){.width = 200, .height = 60});
    scene_type("?");

    struct buffer list = {0};
    for (const struct binding *binding = bindings; binding->run; binding++) {
        struct words keys = say_keys(binding);
        ASSERT_SHOWS(say("%-9s %s", keys.text, binding->help).text);
        buffer_format(&list, ".It Ic \"\\&%s\"\n%s\n", *keys.text == '\\' ? "\\e" : keys.text,
                      binding->help);
    }
    buffer_format(&list, ".El\n");
    ck_assert_msg(strstr(buffer_string(&page), buffer_string(&list)), "the manual should have\n%s",
                  buffer_string(&list));
    for (const struct view_command *command = view_commands; command->name; command++) {
        ASSERT_SHOWS(command->help);
        ck_assert_msg(strstr(buffer_string(&page), say(".It Ic :%s", command->name).text),
                      "the manual lacks :%s", command->name);
    }
    buffer_free(&page);
    buffer_free(&list);
    scene_close();
}

/* The sanitizers judge this one too. */
START_TEST(any_keys_at_any_size_keep_the_cursor_on_the_screen)
{
    static const int64_t odd_times[] = {INT64_MIN, -1, 0, INT64_MAX};
    unsigned seed = 1;
    size_t count = 1;

    while (bindings[count].run)
        count++;
    open_shop((struct scene_options){.is_live = false});
    for (int round = 0; round < 6000; round++) {
        struct input input = {bindings[rand_r(&seed) % count].keys[0], rand_r(&seed) % scene.height,
                              rand_r(&seed) % scene.width};
        if (round % 5 == 0)
            input.key = INPUT_PRESS + rand_r(&seed) % 4;
        if (scene.view->prompt.is_open && rand_r(&seed) % 2)
            input.key = round % 2 ? INPUT_ENTER : INPUT_ESCAPE;
        if (round % 20 == 0) {
            scene.width = 1 + rand_r(&seed) % 130;
            scene.height = 1 + rand_r(&seed) % 45;
        }
        if (round > 3000 && round % 150 == 0) {
            struct event odd = {
                {odd_times[rand_r(&seed) % 4], odd_times[rand_r(&seed) % 4], .id = round,
                 .parent = round - 150, .type = rand_r(&seed) % 3,
                 .clock = {odd_times[rand_r(&seed) % 4], INT64_MAX, INT32_MIN, 1, 2}},
                .name = TEXT("odd")};
            model_take(scene.model, &(struct feed_item){FEED_EVENT, round % 4 / 2, .event = &odd});
        }
        scene_input(input);
        if (!range_holds(axis_range(&scene.view->axis), scene.view->cursor))
            ck_abort_msg("round %d, key %d", round, input.key);
    }
    scene_close();
}

START_TEST(lengths_and_values_are_short)
{
    const struct series bytes = {.units = {.dimSpace = 1, .dimTime = -1}};

    ck_assert_str_eq(say_length(999).text, "999ns");
    ck_assert_str_eq(say_length(999999).text, "1.00ms");
    ck_assert_str_eq(say_length(125 * SECOND).text, "2m05s");
    ck_assert_str_eq(say_length(3599900 * MILLISECOND).text, "1h00m");
    ck_assert_str_eq(say_offset(-3210 * MICROSECOND).text, "-3.21ms");
    ck_assert_str_eq(say_count(1234567).text, "1.2M");
    ck_assert_str_eq(say_value(&bytes, 1.4 * MEBIBYTE).text, "1.4MB/s");
    ck_assert_str_eq(say_value(&(struct series){.is_utilisation = true}, 0.94).text, "94%");
}

UNIT_SUITE("view", spans_lie_under_their_hosts_charts_on_one_axis,
           the_detail_pane_tells_of_bounds_counters_order_and_loss,
           relatives_are_marked_and_reached_across_hosts,
           zooming_keeps_the_cursor_and_the_selection,
           merged_spans_show_occupancy_and_the_dominant_name, a_marked_range_has_statistics,
           the_event_list_steps_through_all_lanes_in_time, the_legend_counts_hides_and_shows,
           search_goes_round_and_counts, a_distant_match_is_found_in_the_background,
           a_bad_filter_is_mended_in_place_and_never_hides_loss, corrected_twice_and_then_raw,
           lanes_are_grouped_folded_pinned_and_sorted,
           processes_form_a_tree_though_their_parents_come_last,
           foreground_commands_nest_in_their_shells_lane,
           a_script_whose_span_is_on_another_host_is_named_by_its_file,
           threads_show_their_states_and_split_a_span, a_send_leads_to_its_receive_and_back,
           the_critical_path_is_marked_across_hosts, a_paused_view_stands_still_while_data_comes,
           disconnection_and_holdover_show_where_they_were, an_archive_replays_to_its_end,
           the_mouse_selects_marks_zooms_and_folds, a_saved_view_gives_the_same_screen,
           the_picker_narrows_by_name_and_help_text, wide_characters_line_up_in_both_locales,
           control_characters_are_spelled_out, the_help_and_the_manual_have_every_key_and_command,
           any_keys_at_any_size_keep_the_cursor_on_the_screen, lengths_and_values_are_short)
