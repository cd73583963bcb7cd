/* Moving in time and among events, live and in archives. */
#include "qa/unit/scene.h"
#include "qa/unit/unit.h"

#include <math.h>

START_TEST(relatives_are_marked_and_reached_across_hosts)
{
    scene_open_shop((struct scene_options){0});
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
    scene_open_shop((struct scene_options){0});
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
    ASSERT_SHOWS("3.7ms/col");
    scene_close();
}

START_TEST(search_goes_round_and_counts)
{
    scene_open_shop((struct scene_options){0});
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

START_TEST(a_search_names_a_field_as_a_filter_does)
{
    scene_open((struct scene_options){0});
    scene_span((struct sketch){"a", 0, 9, .fields = "{\"http\":{\"status\":200},\"status\":503}"});
    scene_span((struct sketch){"b", 10, 19, .fields = "{\"http\":{\"status\":503}}"});
    scene_span((struct sketch){"c", 20, 29, .pid = 77, .status = 3});
    scene_type(":find http.status=503\n");
    ck_assert_str_eq(scene_selected(), "b");
    ASSERT_SHOWS("(1 of 1)");
    scene_type(":find fields.status=503\n");
    ck_assert_str_eq(scene_selected(), "a");
    scene_type(":find pid=77\n");
    ck_assert_str_eq(scene_selected(), "c");
    scene_type(":find http.status=404\n");
    ASSERT_SHOWS("Nothing matches");
    scene_close();
}

START_TEST(a_distant_match_is_found_in_the_background)
{
    scene_open((struct scene_options){0});
    for (int i = 0; i < 250000; i++)
        scene_point((struct sketch){i % 120000 == 110000 ? "needle" : "hay", .start = i});
    scene_type("/needle");
    scene_input((struct user_input){.key = INPUT_ENTER});
    ck_assert(scene.view->seek.stage == SEEK_WAITING);
    ASSERT_SHOWS("(1 of 2)");
    ck_assert_int_eq(scene.view->cursor, scene_time(110000));
    scene_type("nn");
    ASSERT_SHOWS("Went round to the start.");
    scene_type("N");
    ck_assert_int_eq(scene.view->cursor, scene_time(230000));
    scene_close();
}

START_TEST(a_send_leads_to_its_receive_and_back)
{
    scene_open_shop((struct scene_options){.height = 40});
    scene_point((struct sketch){"out", 285, .fields = "{\"send\":\"m1\"}",
                                .clock.quality = CLOCK_REFERENCE});
    scene_point((struct sketch){"other", 286, .host = 1, .fields = "{\"receive\":\"m11\"}"});
    scene_type("/out\n%");
    ASSERT_SHOWS("other end of this message is not among");
    scene_point((struct sketch){"in", 287, .host = 1, .fields = "{\"receive\":\"m1\"}",
                                .clock = scene_slow_clock});
    scene_point((struct sketch){"again", 700, .host = 1, .fields = "{\"receive\":\"m1\"}"});
    ASSERT_SHOWS("received on db1, by in");
    scene_type("%");
    ck_assert_str_eq(scene_selected(), "in");
    ASSERT_SHOWS("certain: 2.00ms after the send (±180us)");
    scene_type("%");
    ck_assert_str_eq(scene_selected(), "out");
    scene_close();
}

START_TEST(messages_with_one_key_pair_off_in_order_as_in_sync)
{
    scene_open((struct scene_options){.hosts = 2});
    scene_point((struct sketch){"first out", 10, .fields = "{\"send\":1}"});
    scene_point((struct sketch){"second out", 20, .fields = "{\"send\":1}"});
    scene_point((struct sketch){"first in", 21, .host = 1, .fields = "{\"receive\":1}"});
    scene_point((struct sketch){"second in", 40, .host = 1, .fields = "{\"receive\":1}"});
    scene_type("/second out\n%");
    ck_assert_str_eq(scene_selected(), "second in");
    scene_close();
}

START_TEST(grouping_reads_any_attribute_as_a_filter_does)
{
    scene_open((struct scene_options){0});
    scene_span((struct sketch){"a", 0, 9, .id = 1, .parent = 0xabc,
                               .fields = "{\"http\":{\"status\":503}}"});
    scene_span((struct sketch){"b", 0, 9, .id = 2, .state = SPAN_UNFINISHED});
    scene_type(":group http.status\n");
    ASSERT_LINE("[a━", "503");
    scene_type(":group state\n");
    ASSERT_LINE("[b━", "unfinished");
    scene_type(":group parent\n");
    ASSERT_LINE("[a━", "0000000000000abc");
    scene_type(":group type\n");
    ASSERT_LINE("[b━", "span");
    scene_close();
}

START_TEST(captures_that_guessed_their_directions_still_pair)
{
    scene_open((struct scene_options){.hosts = 2, .width = 140, .height = 40});
    scene_point((struct sketch){"here", 10, .fields = "{\"send\":\"k\",\"guessed\":true}"});
    scene_point((struct sketch){"there", 12, .host = 1, .fields = "{\"send\":\"k\"}"});
    scene_point((struct sketch){"one", 20, .fields = "{\"send\":\"7\"}"});
    scene_point((struct sketch){"two", 21, .host = 1, .fields = "{\"send\":7}"});
    scene_point((struct sketch){"three", 90, .host = 1, .fields = "{\"receive\":7}"});
    scene_type("/here\n");
    ASSERT_SHOWS("also seen on db1, by there");
    ASSERT_LACKS("the send");
    scene_type("/one\n%");
    ck_assert_str_eq(scene_selected(), "three");
    scene_close();
}

START_TEST(corrected_twice_and_then_raw)
{
    scene_open_shop((struct scene_options){0});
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

    static const struct series links[] = {
        {.metric = "weave.clock.peer.state", .instance = "web1"},
        {.metric = "weave.clock.peer.method", .instance = "web1"}};
    scene.hosts[1].clock_origin = ORIGIN_AGENT;
    for (size_t i = 0; i < COUNT_OF(links); i++) {
        struct field text = {.type = FIELD_STRING, .string = text_of(i ? "ptp_kvm" : "selected")};
        struct sample sample = {&links[i], scene_time(0), .value = NAN, .exact = text};
        model_take(scene.model, &(struct feed_item){FEED_SAMPLE, 1, .sample = &sample});
    }
    ASSERT_LINE(" db1  ", "ppm  ptp_kvm");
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
        scene.hosts[0].clock = scene_slow_clock;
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
    scene_open_shop((struct scene_options){0});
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
    scene_open_shop((struct scene_options){0});
    scene_click(INPUT_PRESS, "COMMIT━");
    scene_click(INPUT_RELEASE, "COMMIT█");
    ck_assert_str_eq(scene_selected(), "COMMIT");
    ASSERT_LACKS("A-B");
    scene_click(INPUT_PRESS, "[GET");
    scene_click(INPUT_RELEASE, "[POST");
    ASSERT_SHOWS("A-B 210ms");

    int x = scene_find("[fsync").x;
    scene_click(INPUT_WHEEL_UP, "[fsync");
    ASSERT_SHOWS("5ms/col");
    ck_assert_int_le(abs(scene_find("[fsync").x - x), 1);
    scene_click(INPUT_PRESS, "Clocks");
    ASSERT_SHOWS("corrected by");
    scene_click(INPUT_PRESS, "web1");
    ASSERT_SHOWS("▸ web1");
    scene_close();
}

/* The sanitizers compare_with this one too. */
START_TEST(any_keys_at_any_size_keep_the_cursor_on_the_screen)
{
    static const int64_t odd_times[] = {INT64_MIN, -1, 0, INT64_MAX};
    unsigned seed = 1;
    size_t count = 1;

    while (key_bindings[count].run)
        count++;
    scene_open_shop((struct scene_options){.is_live = false});
    for (int round = 0; round < 6000; round++) {
        struct user_input input = {key_bindings[rand_r(&seed) % count].keys[0],
                                   rand_r(&seed) % scene.height, rand_r(&seed) % scene.width};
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

UNIT_SUITE("view_moves", relatives_are_marked_and_reached_across_hosts,
           zooming_keeps_the_cursor_and_the_selection, search_goes_round_and_counts,
           a_search_names_a_field_as_a_filter_does, a_distant_match_is_found_in_the_background,
           a_send_leads_to_its_receive_and_back, messages_with_one_key_pair_off_in_order_as_in_sync,
           grouping_reads_any_attribute_as_a_filter_does,
           captures_that_guessed_their_directions_still_pair, corrected_twice_and_then_raw,
           a_paused_view_stands_still_while_data_comes,
           disconnection_and_holdover_show_where_they_were, an_archive_replays_to_its_end,
           the_mouse_selects_marks_zooms_and_folds,
           any_keys_at_any_size_keep_the_cursor_on_the_screen)
