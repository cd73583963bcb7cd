/* The Causes pane, the path that it marks, and connectors. */
#include "qa/unit/scene.h"
#include "qa/unit/unit.h"

/* A program's id is its pid. */
static void add_program(const char *name, double start, double end, int pid, int parent)
{
    scene_span((struct sketch){name, start, end, pid, parent, .pid = pid, .source = SOURCE_PROCESS,
                               .state = end > start ? SPAN_DONE : SPAN_RUNNING});
}

static void add_wait(const char *name, double start, double end, int pid, const char *fields)
{
    scene_span((struct sketch){name, start, end, 1000 + pid, pid, .pid = pid, .tid = pid,
                               .source = SOURCE_PROCESS, .fields = fields,
                               .state = end > start ? SPAN_DONE : SPAN_RUNNING});
}

#define HELD_BY_BACKUP "{\"object\":\"/srv/db\",\"holder\":\"backup\",\"holder_pid\":77}"

static void open_job(struct scene_options options)
{
    scene_open(options);
    add_program("job", 0, 1000, 10, 0);
    add_program("sleep", 0, 290, 11, 10);
    add_wait("wait:sleep", 0, 290, 11, NULL);
    add_program("flock", 290, 990, 12, 10);
    add_wait("wait:lock", 290, 990, 12, HELD_BY_BACKUP);
    add_program("sync", 990, 1000, 13, 10);
    add_wait("wait:disk", 990, 1000, 13, NULL);
}

static uint32_t glyph_at(int y, int x)
{
    scene_screen();
    return scene.grid.cells[y * scene.grid.width + x].glyph;
}

static int x_of(double ms)
{
    return scene.view->geometry.label_width + 1 + axis_column(&scene.view->axis, scene_time(ms));
}

START_TEST(the_pane_ranks_the_causes_and_goes_to_each)
{
    open_job((struct scene_options){.width = 80, .height = 24});
    scene_type("C");
    ASSERT_SHOWS("job took 1.00s");
    ASSERT_SHOWS("> 70%   700ms  flock waited for the lock /srv/db, held by backup (77)");
    ASSERT_SHOWS("  29%   290ms  sleep slept");
    ASSERT_SHOWS("[flock≡lock /srv/db, held by");
    scene_type("\n");
    ck_assert_str_eq(scene_selected(), "flock");
    ck_assert_int_eq(scene.view->cursor, scene_time(640));
    scene_type("JJ\n");
    ck_assert_str_eq(scene_selected(), "sync");
    ASSERT_SHOWS("█sync");
    scene_type("C");
    ASSERT_LACKS("≡");
    ASSERT_SHOWS("[Detail]");
    scene_close();
}

START_TEST(the_pane_follows_the_selection_from_run_to_run_until_the_path_is_marked)
{
    open_job((struct scene_options){0});
    add_program("other", 1200, 1500, 20, 0);
    scene_type(":pane causes\n");
    ASSERT_SHOWS("job took 1.00s");
    scene_type("/other\n");
    ASSERT_SHOWS("other took 300ms");
    scene_type(":critical\n/flock\n");
    ASSERT_SHOWS("other took 300ms");
    scene_close();
}

START_TEST(the_path_waits_for_spans_to_come)
{
    scene_open((struct scene_options){0});
    scene_type("C\n");
    ASSERT_SHOWS("There are no spans.");
    add_program("late", 0, 40, 20, 0);
    ASSERT_SHOWS("late took 40.0ms");
    scene_close();
}

START_TEST(a_stuck_run_comes_before_a_longer_one_that_has_ended)
{
    scene_open((struct scene_options){.is_live = true});
    add_program("earlier", 0, 8000, 5, 0);
    add_program("job", 9000, 9000, 10, 0);
    add_program("flock", 9000, 9000, 12, 10);
    add_wait("wait:lock", 9000, 9000, 12, HELD_BY_BACKUP);
    scene.hosts[0].delivered = scene.model->now = scene_time(13000);
    scene_type(":critical\n");
    ASSERT_SHOWS("critical path: ≡ 4.00s of job");
    ASSERT_LINE("[flock", "≡");
    ck_assert_ptr_null(strstr(scene_line("[earlier"), "≡"));
    scene.hosts[0].delivered = scene.model->now = scene_time(14000);
    scene_type(":pane causes\n");
    ASSERT_SHOWS("job has been running for 5.00s");
    ASSERT_SHOWS("100%   5.00s  flock waited for the lock /srv/db, held by backup (77)");
    scene_close();
}

START_TEST(a_message_is_an_arrow_from_its_send_to_its_receive)
{
    for (int is_ascii = 0; is_ascii < 2; is_ascii++) {
        scene_open((struct scene_options){.hosts = 2, .is_ascii = is_ascii});
        scene_span((struct sketch){"post", 200, 300, 1, .fields = "{\"send\":7}"});
        scene_span((struct sketch){"await", 0, 700, 2, .host = 1, .fields = "{\"receive\":7}"});

        int from = scene_find("[post").y, to = scene_find("[await").y;
        for (int round = 0; round < 2; round++) {
            scene_type(round ? "%" : "/post\n");
            ck_assert_int_eq(glyph_at(from, x_of(200)), is_ascii ? 'o' : U'●');
            ck_assert_int_eq(glyph_at(to - 1, x_of(200)), is_ascii ? '+' : U'╰');
            ck_assert_int_eq(glyph_at(to, x_of(699.9)), is_ascii ? 'v' : U'▼');
        }
        scene_type("\033");
        ck_assert_int_eq(glyph_at(from, x_of(200)), '[');
        scene_close();
    }
}

START_TEST(a_span_has_the_arrows_of_the_messages_within_it)
{
    scene_open((struct scene_options){0});
    scene_span((struct sketch){"client", 0, 900, .id = 1});
    scene_span((struct sketch){"server", 0, 900, .id = 2, .pid = 2});
    scene_point((struct sketch){"ask", 300, .parent = 1, .fields = "{\"send\":\"q\"}"});
    scene_point(
        (struct sketch){"got", 300, .parent = 2, .pid = 2, .fields = "{\"receive\":\"q\"}"});
    scene_point((struct sketch){"say", 600, .parent = 2, .pid = 2, .fields = "{\"send\":\"a\"}"});
    scene_point((struct sketch){"end", 600, .parent = 1, .fields = "{\"receive\":\"a\"}"});

    int line = scene_find("•ask").y;
    scene_type("/client\n");
    ASSERT_SHOWS("●ask");
    ASSERT_SHOWS("▲got");
    ASSERT_SHOWS("●say");
    ASSERT_SHOWS("▼end");
    ck_assert_int_eq(glyph_at(line - 1, x_of(300)), U'│');
    scene_type(":hide got\n");
    ASSERT_SHOWS("•ask");
    scene_close();
}

START_TEST(a_wait_is_an_arrow_from_its_holder_wherever_that_is)
{
    open_job((struct scene_options){0});
    add_program("backup", 100, 990, 77, 0);

    int waiter = scene_find("[flock").y, holder = scene_find("[backup").y;
    scene_type("/flock\n");
    ck_assert_int_eq(glyph_at(holder, x_of(989.9)), U'●');
    ck_assert_int_eq(glyph_at(waiter, x_of(989.9)), U'▲');
    scene_type(":fold web1 shell/backup#0\n");
    ASSERT_LINE("▸backup", "●");

    for (int pid = 30; pid < 70; pid++)
        scene_span((struct sketch){"between", 50, 1000, .pid = pid});
    ASSERT_LACKS("●");
    ck_assert_int_eq(glyph_at(waiter, x_of(989.9)), U'▲');
    ck_assert_int_eq(glyph_at(waiter + 5, x_of(989.9)), U'│');
    scene_close();
}

START_TEST(a_mutex_and_a_collective_have_arrows_from_those_who_were_late)
{
    const char *lock = "{\"lock\":64}", *barrier = "{\"collective\":\"world:1\"}";

    scene_open((struct scene_options){0});
    scene_span((struct sketch){"pthread.hold", 0, 300, 1, .tid = 2, .fields = lock});
    scene_span((struct sketch){"pthread.mutex", 100, 300, 2, .tid = 3, .fields = lock});
    scene_span((struct sketch){"mpi.Barrier", 400, 900, 3, .pid = 5, .fields = barrier});
    scene_span((struct sketch){"mpi.Barrier", 700, 900, 4, .pid = 6, .fields = barrier});
    scene_type("/pthread.mutex\n");
    ck_assert_int_eq(glyph_at(scene_find("thread 2").y, x_of(299.9)), U'●');
    ck_assert_int_eq(glyph_at(scene_find("▾ web1").y + 2, x_of(299.9)), U'▼');
    scene_type("/Barrier\n");
    ASSERT_LINE("pid 6", "●");
    ASSERT_LINE("pid 5", "▲");
    scene_close();
}

UNIT_SUITE("view_causes", a_mutex_and_a_collective_have_arrows_from_those_who_were_late,
           the_pane_ranks_the_causes_and_goes_to_each,
           the_pane_follows_the_selection_from_run_to_run_until_the_path_is_marked,
           the_path_waits_for_spans_to_come, a_stuck_run_comes_before_a_longer_one_that_has_ended,
           a_message_is_an_arrow_from_its_send_to_its_receive,
           a_span_has_the_arrows_of_the_messages_within_it,
           a_wait_is_an_arrow_from_its_holder_wherever_that_is)
