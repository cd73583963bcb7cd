/* An archive that is far larger than --memory, against the same archive held whole. */
#include "client/base/files.h"
#include "client/dashboard/controller.h"
#include "client/dashboard/input/keys.h"
#include "client/dashboard/screen/screen.h"
#include "client/dashboard/state/update.h"
#include "client/import/recorder.h"
#include "metrics/event/json.h"
#include "qa/unit/unit.h"

#include <locale.h>
#include <poll.h>

#define START (INT64_C(1798207327) * SECOND)
#define PERIOD (200 * MICROSECOND)

enum {
    REQUESTS = 12000,
    JOB = 1,
    SMALL = 0,
    WHOLE = 1,
};

static char directory[] = "/tmp/weave-view-XXXXXX";
static const char *archive;
static struct dashboard_options options[2];
static struct controller sides[2];
static struct buffer screens[2];

static void add(struct recorder *recorder, const char *name, struct event_head head,
                const char *json)
{
    struct buffer fields = {0};
    struct error error;

    ck_assert(json_to_fields(text_of(json), &fields));
    head.time += START;
    head.pid = 100;
    head.trace[0] = 1;
    head.source = SOURCE_MARKER;
    head.has_status = head.status != 0;
    ck_assert(
        recorder_add(recorder, &(struct event){head, text_of(name), buffer_text(&fields)}, &error));
    buffer_free(&fields);
}

static struct event_head span(int64_t start, int64_t length, uint64_t id, uint64_t parent, int tid)
{
    return (struct event_head){
        start, length, .id = id, .parent = parent, .tid = tid, .type = EVENT_SPAN};
}

static void add_request(struct recorder *recorder, int64_t n)
{
    int64_t start = n * PERIOD, length = PERIOD / 2 + (n == 7000 ? PERIOD / 3 : n * 7919 % 9973);
    int tid = n >= 11000 ? 103 : 101 + n % 2;
    uint64_t id = 10 * (n + 1);
    struct event_head query = span(start + length / 4, length / 2, id + 1, id, tid);

    query.status = n == 3001 || n == 9002;
    add(recorder, "disk", span(start + length / 3, length / 8, id + 2, id + 1, tid), "{}");
    add(recorder, "query", query,
        n % 1000 == 500 ? "{\"table\":\"rare\"}" : "{\"table\":\"usual\"}");
    add(recorder, "request", span(start, length, id, JOB, tid),
        format_short("{\"n\":%jd%s}", n,
                     n == 50      ? ",\"send\":\"m\""
                     : n == 11500 ? ",\"receive\":\"m\""
                                  : "")
            .text);
    for (int twin = 0; n == 5000 && twin < 2; twin++)
        add(recorder, "twin", (struct event_head){start + length, .tid = tid},
            twin ? "{\"which\":2}" : "{\"which\":1}");
    if (n == 6000)
        add(recorder, "", (struct event_head){start, PERIOD, .count = 7, .type = EVENT_LOSS}, "{}");
    if (n == 10000)
        add(recorder, "straggler", span(start + length, length / 4, id + 3, 202, 104), "{}");
}

static void open_both(void)
{
    struct error error;
    enum feed_failure failure;

    setenv("TZ", "UTC", 1);
    setlocale(LC_CTYPE, "C.UTF-8");
    memset(directory + strlen(directory) - 6, 'X', 6);
    ck_assert_ptr_nonnull(mkdtemp(directory));
    setenv("XDG_CACHE_HOME", directory, 1);
    archive = must_format("%s/large", directory);

    struct recorder *recorder = recorder_open(archive, "server", START, BATCH_PACKED, &error);
    for (int64_t n = 0; n < REQUESTS; n++)
        add_request(recorder, n);
    add(recorder, "job", span(0, REQUESTS * PERIOD, JOB, 0, 100), "{}");
    ck_assert(recorder_commit(recorder, &error));
    for (int i = 0; i < 2; i++) {
        options[i] = (struct dashboard_options){.sources.archives = {&archive, 1},
                                                .memory_limit = (i == SMALL ? 2 : 256) * MEBIBYTE};
        sides[i] = (struct controller){&options[i], .grid.is_utf8 = true};
        sides[i].view = view_state_new((struct string_list){0}, NULL);
        ck_assert(controller_open(&sides[i], NULL, NULL, &failure, &error));
    }
}

static void close_both(void)
{
    for (int i = 0; i < 2; i++) {
        view_state_free(sides[i].view);
        controller_close(&sides[i]);
        grid_free(&sides[i].grid);
        buffer_free(&screens[i]);
    }
    directory_remove(directory);
    free((void *)archive);
}

static void settle(struct controller *side)
{
    for (;;) {
        view_update(side->view, 130, 44, side->view->clock + SECOND);
        controller_apply_requests(side);
        if (controller_work(side))
            continue;
        if (controller_is_done(side))
            break;
        poll(&(struct pollfd){controller_descriptor(side), POLLIN, 0}, 1, 100);
    }
    ck_assert_uint_le(model_bytes(side->view->model), side->options->memory_limit);
}

static void type(const char *keys)
{
    for (int i = 0; i < 2; i++) {
        settle(&sides[i]);
        for (const char *key = keys; *key; key++) {
            keys_handle(sides[i].view, &(struct user_input){.key = *key});
            settle(&sides[i]);
        }
        draw_frame(sides[i].view, &sides[i].grid);
        screens[i].length = 0;
        grid_to_text(&sides[i].grid, &screens[i]);
        buffer_string(&screens[i]);
    }
    ck_assert(!model_is_whole(sides[SMALL].view->model));
    ck_assert(model_is_whole(sides[WHOLE].view->model));
}

/* From the first line that has `first`, up to `last`. */
static struct text part_of(int side, const char *first, const char *last)
{
    const char *start = strstr(screens[side].data, first),
               *end = start ? strstr(start, last) : NULL;

    ck_assert_msg(end, "<%s> to <%s> is not in\n%.3500s", first, last, screens[side].data);
    return (struct text){start, end - start};
}

static void assert_same(const char *first, const char *last)
{
    struct text small = part_of(SMALL, first, last), whole = part_of(WHOLE, first, last);

    ck_assert_msg(text_equal(small, whole), "in little memory:\n%.*s\nwhole:\n%.*s",
                  TEXT_ARGS(text_cut(small, 1900)), TEXT_ARGS(text_cut(whole, 1900)));
}

static void assert_selected(const char *name, int request)
{
    for (int i = 0; i < 2; i++) {
        const struct view_state *view = sides[i].view;
        ck_assert_msg(view->selection.ref && view->selection.place.lane, "no %s in\n%.3500s", name,
                      screens[i].data);
        ck_assert_str_eq(store_name(view->model->store, view->selection.ref).data, name);
        ck_assert_int_eq((store_record(view->model->store, view->selection.ref)->time - START) /
                             PERIOD,
                         request);
    }
}

/* What each line of the outline is, and how many events and failures it has on the screen. */
static void assert_same_lines(void)
{
    const struct outline *outlines[] = {&sides[SMALL].view->outline, &sides[WHOLE].view->outline};

    ck_assert_msg(outlines[SMALL]->lines.count == outlines[WHOLE]->lines.count, "%.3500s",
                  screens[SMALL].data);
    for (size_t at = 0; at < outlines[WHOLE]->lines.count; at++) {
        struct column_summary totals[2] = {0};
        for (int i = 0; i < 2; i++) {
            const struct outline_line *line = &outlines[i]->lines.items[at];
            const struct axis *axis = &sides[i].view->axis;
            ck_assert_str_eq(line->path, outlines[WHOLE]->lines.items[at].path);
            if (line->lane && lane_row(line->lane, line->row))
                row_sample(lane_row(line->lane, line->row), &sides[i].view->model->layout->timebase,
                           &(struct axis){axis->start, axis->step * axis->columns, 1}, 0, 0,
                           &totals[i]);
        }
        ck_assert_uint_eq(totals[SMALL].count, totals[WHOLE].count);
        ck_assert_uint_eq(totals[SMALL].failures, totals[WHOLE].failures);
        ck_assert_int_eq(totals[SMALL].busy, totals[WHOLE].busy);
    }
}

START_TEST(folds_have_the_lines_and_the_sums_of_their_events)
{
    open_both();
    type("");
    ck_assert(model_is_folded(sides[SMALL].view->model));
    assert_same_lines();
    assert_same(" health", "\n");
    assert_same("LOST", "\n");
    assert_same("[job", "\n");
    ck_assert_ptr_null(strstr(screens[SMALL].data, "[request"));
    type(":group table\n");
    assert_same_lines();
    type(":group\n:filter table == \"rare\" || n < 400\n");
    assert_same_lines();
    type(":filter\n:hide disk\n");
    assert_same_lines();
    type("X:server tid != 104\n");
    assert_same_lines();
    close_both();
}

START_TEST(a_close_view_is_the_same_wherever_it_is)
{
    open_both();
    type(":zoom 20us\n");
    for (int i = 0; i < 5; i++) {
        type(":goto +450ms\n");
        ck_assert(!model_is_folded(sides[SMALL].view->model));
        assert_same_lines();
        assert_same("thread 101", "thread 102");
    }
    close_both();
}

START_TEST(searches_and_failures_are_found_everywhere)
{
    open_both();
    type("e");
    assert_selected("query", 3001);
    type("e");
    assert_selected("", 6000);
    type("fe");
    assert_selected("query", 9002);
    type("e");
    assert_selected("query", 3001);
    assert_same("Went round", ".");
    type("0/rare\n");
    assert_selected("query", 3500);
    ck_assert_ptr_nonnull(strstr(screens[SMALL].data, "(12 found)"));
    type("NNNN");
    assert_selected("query", 11500);
    assert_same(" length ", "\n");
    assert_same(" parent ", "\n");
    type("/twin\n");
    assert_same("which=1", "\n");
    type("n");
    assert_same("which=2", "\n");
    type("N");
    assert_same("which=1", "\n");
    type("/thimble\n");
    assert_same("Nothing matches thimble", "\n");
    close_both();
}

START_TEST(relatives_are_reached_however_far_they_are)
{
    open_both();
    type("/straggler\nf[");
    assert_selected("disk", 19);
    type("[[");
    assert_selected("request", 19);
    type("0]]");
    assert_selected("disk", 19);
    type("]");
    assert_selected("straggler", 10000);
    type("]");
    assert_same("It has no children", ".");
    type("/send=m\nf%");
    assert_selected("request", 11500);
    type("0:pane tree\n");
    assert_same("[Tree]", "? Help");
    close_both();
}

START_TEST(statistics_and_causes_cover_everything)
{
    open_both();
    type(":pane stats\n");
    assert_same("[Stats]", "╳");
    type(":marks +300ms +1500ms\n");
    assert_same("[Stats]", "╳");
    type("\033JK\n");
    assert_same("[Stats]", "╳");
    type("\033:colour table\n:pane legend\n");
    assert_same("[Legend]", "╳");
    type("C");
    assert_same("[Causes]", "╳");
    assert_same("critical path:", "colour:");
    type("J\n");
    ck_assert_int_eq(sides[SMALL].view->cursor, sides[WHOLE].view->cursor);
    ck_assert_uint_eq(sides[SMALL].view->selection.id, sides[WHOLE].view->selection.id);
    close_both();
}

START_TEST(a_window_puts_its_samples_in_place_of_coarser_ones)
{
    struct curve coarse = {0}, fine = {0};

    for (int64_t time = 100; time <= 1000; time += 100)
        curve_add(&coarse, time, 100, 1);
    for (int64_t time = 260; time <= 550; time += 10)
        curve_add(&fine, time, 10, time == 400 ? 9 : 1);
    curve_refine(&coarse, &fine);

    struct curve_summary all = curve_summarise(&coarse, (struct time_range){0, 1000});
    ck_assert(all.covered == 1000 && all.most == 9 && all.area == 1080);
    curve_clear(&coarse);
    curve_clear(&fine);
}

UNIT_SUITE("view_large", folds_have_the_lines_and_the_sums_of_their_events,
           a_close_view_is_the_same_wherever_it_is, searches_and_failures_are_found_everywhere,
           relatives_are_reached_however_far_they_are, statistics_and_causes_cover_everything,
           a_window_puts_its_samples_in_place_of_coarser_ones)
