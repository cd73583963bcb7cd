/* The room on the screen goes to what tells the reader something. */
#include "qa/unit/scene.h"
#include "qa/unit/unit.h"

static void assert_fills_the_width(double length)
{
    struct time_range shown = axis_range(&scene.view->axis);

    ck_assert(shown.start <= scene_time(0) && shown.end >= scene_time(length));
    ck_assert_msg(length * MILLISECOND > 0.86 * (double)(shown.end - shown.start),
                  "%g ms in %d columns of %jd ns", length, scene.view->axis.columns,
                  scene.view->axis.step);
}

START_TEST(a_run_of_any_length_fills_nearly_all_of_the_width)
{
    double length = 0.01;

    for (int round = 0; round < 150; round++, length *= 1.17) {
        scene_open((struct scene_options){.width = 80 + round});
        scene_span((struct sketch){"job", 0, length, .id = 1});
        scene_settle();
        assert_fills_the_width(length);

        int64_t step = scene.view->axis.step;
        scene_type("w");
        ck_assert(scene.view->axis.step < step * 0.8 && scene.view->axis.step > step * 0.25);
        scene_type("0s");
        ck_assert(scene.view->axis.step > step * 1.25 && scene.view->axis.step < step * 4);
        scene_type("0");
        assert_fills_the_width(length);
        scene_close();
    }
}

START_TEST(an_empty_pane_gives_way_to_hosts)
{
    scene_open((struct scene_options){.hosts = 3, .width = 80, .height = 24});
    for (int i = 0; i < 15; i++)
        scene_span((struct sketch){i == 14 ? "last" : "step", i % 5, 700, .host = i / 5});
    ASSERT_LACKS("Detail");
    ASSERT_SHOWS("[last");
    scene_type("j");
    ASSERT_SHOWS("[Detail]");
    scene_type("k");
    ASSERT_SHOWS("[Detail]");
    scene_type("\033");
    ASSERT_LACKS("Detail");
    scene_type("\t");
    ASSERT_SHOWS("[Detail]");
    scene_type("\033Z");
    ASSERT_SHOWS("[Detail]");
    scene_close();
}

START_TEST(a_narrow_label_keeps_what_tells_it_apart)
{
    const char *consumer = "{\"process\":\"lttng-consumerd\"}";

    scene_open((struct scene_options){0});
    scene_span((struct sketch){"mpi.Send", .end = 40});
    scene_span((struct sketch){"mpi.Recv", .start = 100, 160});
    scene_span((struct sketch){"syscall:close", .start = 200, 290});
    scene_span((struct sketch){"syscall:clock_gettime", .start = 300, 400});
    scene_span((struct sketch){"syscall:clock_nanosleep", .start = 400, 500});
    scene_span((struct sketch){"nightly.sh", .start = 500, 560});
    scene_span((struct sketch){"mpi.Wait", .start = 600, 740});
    ASSERT_LINE("pid 1", "[Se]      [Recv]    [close━━] [cloc…ime][cloc…eep][nigh]    [mpi.Wait━");
    scene.width = 80;
    scene_span((struct sketch){"a", 0, 9, .pid = 7411, .fields = consumer});
    scene_span((struct sketch){"a", 0, 9, .pid = 7412, .fields = consumer});
    ASSERT_SHOWS("lttng-c…d 7411");
    ASSERT_SHOWS("lttng-c…d 7412");
    scene_close();
}

START_TEST(a_log_line_shows_its_message_without_its_own_time)
{
    static const char *const lines[][2] = {
        {"2026-12-25 14:02:07.000 UTC [812] LOG: begun", "[812] LOG: begun"},
        {"2026-12-25T15:02:07,000+01:00 begun", "begun"},
        {"Dec 25 14:02:07 web1 sshd: begun", "web1 sshd: begun"},
        {"Fri Dec 25 02:02:07 PM UTC 2026 begun", "begun"},
        {"[Fri Dec 25 14:02:07.000123 2026] [core] begun", "[core] begun"},
        {"10.1.2.3 - - [25/Dec/2026:14:02:07 +0000] GET /", "10.1.2.3 - - GET /"},
        {"I1225 14:02:07.000000 12 main.cc:4] begun", "12 main.cc:4] begun"},
        {"12:M 25 Dec 2026 14:02:07.000 * begun", "12:M * begun"},
        {"14:02:07 POST /order", "POST /order"},
        {"1798207327.000 begun", "begun"},
        {"due at 03:00:00 today", "due at 03:00:00 today"},
    };

    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        char *fields = must_format("{\"message\":\"%s\"}", lines[i][0]);
        scene_open((struct scene_options){0});
        scene_point((struct sketch){"app", 0, .source = SOURCE_LOG, .fields = fields});
        scene_point((struct sketch){"app", 740, .source = SOURCE_LOG});
        scene_type(":pane events\n");
        ASSERT_SHOWS(format_short("•%s", lines[i][1]).text);
        ASSERT_SHOWS(format_short("app  %s\n", lines[i][1]).text);
        scene_close();
        free(fields);
    }
}

START_TEST(programs_that_only_the_kernel_told_of_are_folded_away)
{
    scene_open((struct scene_options){0});
    for (int pid = 100; pid < 1100; pid++)
        scene_point((struct sketch){"sched:sched_waking", pid % 700, .pid = pid,
                                    .source = SOURCE_KERNEL,
                                    .fields = pid == 555 ? "{\"process\":\"cron\"}" : NULL});
    ASSERT_LACKS("other programs");
    scene_span((struct sketch){"job", 600, 740, .id = 1, .pid = 10, .source = SOURCE_PROCESS});
    scene_point((struct sketch){"sched:sched_waking", 610, .pid = 10, .tid = 11,
                                .source = SOURCE_KERNEL, .fields = "{\"process\":\"helper\"}"});
    ASSERT_SHOWS("[job");
    ASSERT_SHOWS("helper 11");
    ASSERT_LINE("▸1000 other programs", "░░░");
    ASSERT_LACKS("more lines");
    scene_type("/cron\n");
    ASSERT_SHOWS("> cron 555");
    scene_close();
}

START_TEST(an_address_is_spelled_one_way_and_found_in_either)
{
    static const char *const searches[] = {"/0x55d5333a3080\n", "/d5333a\n", "/94374175846528\n",
                                           "/lock=0x55d5333a3080\n", "/lock=94374175846528\n"};

    scene_open((struct scene_options){0});
    scene_span((struct sketch){"pthread.mutex", 0, 740, .fields = "{\"lock\":94374175846528}"});
    for (size_t i = 0; i < COUNT_OF(searches); i++) {
        scene_type("\033");
        scene_type(searches[i]);
        ASSERT_LINE("fields ", "lock=0x55d5333a3080");
    }
    scene_type("\n");
    ASSERT_SHOWS("lock     0x55d5333a3080");
    scene_type(":group lock\n");
    ASSERT_LINE("█pthread.mutex", "0x55d5333a3080");
    scene_close();
}

UNIT_SUITE("view_room", a_run_of_any_length_fills_nearly_all_of_the_width,
           an_empty_pane_gives_way_to_hosts, a_narrow_label_keeps_what_tells_it_apart,
           a_log_line_shows_its_message_without_its_own_time,
           programs_that_only_the_kernel_told_of_are_folded_away,
           an_address_is_spelled_one_way_and_found_in_either)
