#include "qa/unit/scene.h"

#include "client/dashboard/screen/screen.h"
#include "client/dashboard/state/background.h"
#include "client/dashboard/state/update.h"
#include "metrics/event/json.h"
#include "qa/unit/unit.h"

#include <locale.h>
#include <math.h>

struct scene scene;
static struct buffer screen;

void scene_open(struct scene_options options)
{
    static const char *const names[SCENE_HOSTS_MAX] = {"web1", "db1", "db2"};
    static const char *const metrics[] = {"load"};
    const struct feed_host *hosts[SCENE_HOSTS_MAX];

    setenv("TZ", "UTC", 1);
    tzset();
    ck_assert_ptr_nonnull(setlocale(LC_CTYPE, options.is_ascii ? "C" : "C.UTF-8"));
    scene = (struct scene){.width = options.width ? options.width : 110,
                           .height = options.height ? options.height : 30,
                           .grid.is_utf8 = !options.is_ascii};
    for (size_t i = 0; i < SCENE_HOSTS_MAX; i++) {
        scene.hosts[i] = (struct feed_host){names[i],        names[i],       "",
                                            options.is_live, HOST_CONNECTED, .delivered = TIME_MIN};
        scene.series[i] = (struct series){i, i, "load", "load", .units_text = ""};
        hosts[i] = &scene.hosts[i];
    }
    scene.model = model_new(hosts, options.hosts ? options.hosts : 1,
                            options.memory ? options.memory : 256 * MEBIBYTE);
    scene.model->now = SCENE_START;
    scene.view = view_state_new((struct string_list){metrics, 1}, NULL);
    view_attach(scene.view, scene.model);
}

void scene_close(void)
{
    view_state_free(scene.view);
    model_free(scene.model);
    grid_free(&scene.grid);
    buffer_free(&screen);
}

int64_t scene_time(double ms)
{
    return SCENE_START + llround(ms * MILLISECOND);
}

static void give(size_t host, const struct event *event)
{
    model_take(scene.model, &(struct feed_item){FEED_EVENT, host, .event = event});
}

static void give_sketch(enum event_type type, struct sketch sketch)
{
    struct buffer fields = {0};
    struct event event = {.name = text_of(sketch.name)};

    event.head = (struct event_head){
        .time = scene_time(sketch.start),
        .duration = max_i64(0, scene_time(sketch.end) - scene_time(sketch.start)),
        .id = sketch.id,
        .parent = sketch.parent,
        .clock = sketch.clock,
        .pid = sketch.pid ? sketch.pid : 1,
        .tid = sketch.tid,
        .status = sketch.status,
        .type = type,
        .source = sketch.source ? sketch.source : SOURCE_MARKER,
        .state = sketch.state,
        .has_status = type == EVENT_SPAN && sketch.state == SPAN_DONE,
    };
    if (sketch.fields)
        ck_assert(json_to_fields(text_of(sketch.fields), &fields));
    event.fields = buffer_text(&fields);
    give(sketch.host, &event);
    buffer_free(&fields);
}

void scene_span(struct sketch sketch)
{
    give_sketch(EVENT_SPAN, sketch);
}

void scene_point(struct sketch sketch)
{
    sketch.end = sketch.start;
    give_sketch(EVENT_POINT, sketch);
}

void scene_loss(size_t host, double start, double end, int64_t count)
{
    give(host, &(struct event){.head = {.time = scene_time(start),
                                        .duration = scene_time(end) - scene_time(start),
                                        .count = count,
                                        .type = EVENT_LOSS,
                                        .cause = LOSS_RING_FULL}});
}

void scene_sample(size_t host, double ms, double interval_ms, double value)
{
    struct sample sample = {&scene.series[host], scene_time(ms), llround(interval_ms * MILLISECOND),
                            scene.hosts[host].clock, .value = value};

    model_take(scene.model, &(struct feed_item){FEED_SAMPLE, host, sample.time, .sample = &sample});
}

void scene_settle(void)
{
    scene.clock += SECOND;
    for (int round = 0; round < 2; round++) {
        while (model_advance(scene.model, true))
            ;
        model_tidy(scene.model);
    }
    view_update(scene.view, scene.width, scene.height, scene.clock);
    while (view_advance(scene.view))
        ;
    view_refresh(scene.view);
}

void scene_input(struct user_input input)
{
    scene_screen();
    keys_handle(scene.view, &input);
}

void scene_type(const char *keys)
{
    for (; *keys; keys++)
        scene_input((struct user_input){.key = *keys});
    scene_settle();
}

const char *scene_screen(void)
{
    scene_settle();
    draw_frame(scene.view, &scene.grid);
    screen.length = 0;
    grid_to_text(&scene.grid, &screen);
    return buffer_string(&screen);
}

const char *scene_line(const char *part)
{
    char *start = strstr(scene_screen(), part);

    if (!start)
        return "";
    start[strcspn(start, "\n")] = '\0';
    while (start > screen.data && start[-1] != '\n')
        start--;
    return start;
}

struct user_input scene_find(const char *part)
{
    const char *line = scene_line(part);
    struct user_input place = {.y = -1};

    if (!*line)
        return place;
    place.y = 0;
    for (const char *at = screen.data; at < line; at++)
        place.y += *at == '\n';
    place.x =
        grid_text_width(&scene.grid, (struct text){line, strstr(line, part) - line}, scene.width);
    return place;
}

const char *scene_selected(void)
{
    record_ref ref = scene.view->selection.ref;

    return ref ? store_name(scene.model->store, ref).data : "";
}

static const struct clock_tag reference = {.quality = CLOCK_REFERENCE};
const struct clock_tag scene_slow_clock = {200 * MILLISECOND, 180 * MICROSECOND,
                                           .quality = CLOCK_LOCKED};

void scene_open_shop(struct scene_options options)
{
    const char *httpd = "{\"process\":\"httpd\"}";

    options.hosts = 2;
    scene_open(options);
    scene.hosts[0].clock = reference;
    scene.hosts[1].clock = scene_slow_clock;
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
    scene_span((struct sketch){"fsync", 300, 580, 5, 4, 1, 2210, .clock = scene_slow_clock,
                               .fields = "{\"fd\":17,\"process\":\"postgres\"}"});
    scene_span((struct sketch){"COMMIT", 290, 600, 4, 3, 1, 2210, .clock = scene_slow_clock,
                               .fields = "{\"table\":\"orders\"}"});
    scene_loss(1, 620, 680, 312);
    scene_settle();
}

void scene_click(int key, const char *part)
{
    struct user_input input = scene_find(part);

    ck_assert_msg(input.y >= 0, "<%s> is not in\n%.3000s", part, scene_screen());
    input.key = key;
    scene_input(input);
    scene_settle();
}
