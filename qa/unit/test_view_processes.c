/* Programs and their waits in the dashboard. */
#include "qa/unit/scene.h"
#include "qa/unit/unit.h"

/* A program's id is its pid. */
static void add_program(const char *name, double start, double end, int pid, int parent,
                        const char *fields)
{
    scene_span((struct sketch){name, start, end, pid, parent, .pid = pid, .source = SOURCE_PROCESS,
                               .fields = fields});
}

static void add_state(struct sketch sketch)
{
    sketch.source = SOURCE_PROCESS;
    sketch.parent = sketch.parent ?: (uint64_t)sketch.pid;
    sketch.tid = sketch.tid ?: sketch.pid;
    scene_span(sketch);
}

static void open_two_lockers(void)
{
    scene_open((struct scene_options){.width = 160, .height = 40});
    add_program("job", 0, 1000, 10, 0, NULL);
    add_program("nice", 0, 800, 11, 10, NULL);
    scene_span((struct sketch){"backup", 1, 800, 20, 11, .pid = 11, .source = SOURCE_PROCESS});
    add_program("flock", 100, 1000, 12, 10, "{\"cpu_ns\":3000000,\"max_rss_bytes\":2097152}");
    add_state((struct sketch){
        "wait:lock", 100, 800, 30, .pid = 12,
        .fields = "{\"object\":\"/srv/db\",\"holder\":\"backup\",\"holder_pid\":11}"});
    add_state((struct sketch){"wait:socket", 810, 1000, 31, .pid = 12,
                              .fields = "{\"holder\":\"nginx\",\"holder_pid\":99}"});
    scene_settle();
}

START_TEST(a_wait_is_drawn_along_its_span_and_leads_to_its_holder)
{
    open_two_lockers();
    ASSERT_LINE("[flock", "╌lock /srv/db, held by backup 11╌");
    ASSERT_LACKS("wait:lock");
    scene_type("/flock\n");
    ASSERT_LINE("waited", "700ms: lock /srv/db, held by backup 11");
    ASSERT_LINE("used  ", "3.00ms CPU, 2.0MB memory");
    scene_type("%");
    ck_assert_str_eq(scene_selected(), "backup");
    scene_close();
}

START_TEST(the_detail_pane_follows_the_cursor_from_wait_to_wait)
{
    open_two_lockers();
    scene_type("/flock\n");
    scene.view->cursor = scene_time(900);
    ASSERT_LINE("waited", "190ms: socket with nginx 99");
    scene_type("%");
    ASSERT_SHOWS("nginx 99 is not among the events held");
    scene_close();
}

START_TEST(a_search_finds_a_wait)
{
    open_two_lockers();
    scene_type("/srv/db\n");
    ck_assert_str_eq(scene_selected(), "wait:lock");
    scene_type("[");
    ck_assert_str_eq(scene_selected(), "flock");
    scene_close();
}

START_TEST(a_build_has_a_lane_for_each_job_that_runs_at_once)
{
    scene_open((struct scene_options){.width = 120, .height = 40});
    add_program("make", 0, 20010, 10, 0, NULL);
    for (int i = 0; i < 2000; i++) {
        int pid = 100 + 2 * i, start = 10 * i;
        add_program("gcc", start, start + 19, pid, 10, NULL);
        add_program("cc1", start + 1, start + 18, pid + 1, pid, NULL);
        add_state((struct sketch){"wait:child", start + 1, start + 18, 10000 + i, .pid = pid});
    }
    scene_settle();

    int lines = 0;
    ASSERT_SHOWS("gcc ×1000");
    for (size_t i = 0; i < scene.view->outline.lines.count; i++)
        lines += scene.view->outline.lines.items[i].kind == LINE_LANE;
    ck_assert_int_eq(lines, 5);
    scene_close();
}

START_TEST(a_thread_has_its_name_and_its_own_waits)
{
    scene_open((struct scene_options){.width = 120});
    add_program("server", 0, 1000, 10, 0, NULL);
    add_state((struct sketch){"thread:life", 0, 900, 20, .pid = 10, .tid = 11,
                              .fields = "{\"thread\":\"flusher\"}"});
    add_state((struct sketch){"wait:disk", 300, 900, 21, .pid = 10, .tid = 11,
                              .fields = "{\"object\":\"/wal\"}"});
    scene_settle();
    ASSERT_LINE("flusher 11", "╌disk /wal╌");
    ck_assert_ptr_null(strstr(scene_line("server 10"), "╌"));
    scene_span((struct sketch){"flush", 100, 200, .pid = 10, .tid = 11});
    scene_type("/flush\nn");
    ASSERT_SHOWS("flush   web1 / server 10 / flusher 11 / marker");
    scene_close();
}

START_TEST(a_stuck_job_shows_what_it_waits_for_now)
{
    scene_open((struct scene_options){.width = 160, .is_live = true});
    scene_span((struct sketch){"psql", 0, 0, 10, .pid = 10, .source = SOURCE_PROCESS,
                               .state = SPAN_RUNNING});
    add_state((struct sketch){"wait:socket", 1000, 1000, 20, .pid = 10, .state = SPAN_RUNNING,
                              .fields = "{\"object\":\"db:5432\"}"});
    scene_sample(0, 9000, 1000, 1);
    scene.model->now = scene_time(9000);
    scene_settle();
    ASSERT_SHOWS("╌socket db:5432╌");
    scene_type("/psql\n");
    ASSERT_LINE("waiting", "8.00s so far: socket db:5432");
    scene_close();
}

UNIT_SUITE("view_processes", a_wait_is_drawn_along_its_span_and_leads_to_its_holder,
           the_detail_pane_follows_the_cursor_from_wait_to_wait, a_search_finds_a_wait,
           a_build_has_a_lane_for_each_job_that_runs_at_once,
           a_thread_has_its_name_and_its_own_waits, a_stuck_job_shows_what_it_waits_for_now)
