#include "metrics/batch/chart.h"

#include "metrics/batch/records.h"

/* In one value. pmchart takes time for them by their square. */
enum {
    LANE_RECORDS_MAX = 4000
};

struct chart_lane {
    struct records_writer writer;
    /* Its latest span. */
    uint64_t id;
    int64_t start, end; /* INT64_MAX while it runs */
    size_t written_at;
};

struct chart {
    struct chart_lane lanes[CHART_LANES];
    struct event_head left_out;
};

struct chart *chart_new(int domain)
{
    struct chart *chart = must_calloc(1, sizeof *chart);

    for (int i = 0; i < CHART_LANES; i++)
        chart->lanes[i] = (struct chart_lane){.writer.domain = domain, .end = INT64_MIN};
    return chart;
}

void chart_free(struct chart *chart)
{
    for (int i = 0; chart && i < CHART_LANES; i++) {
        buffer_free(&chart->lanes[i].writer.value);
        buffer_free(&chart->lanes[i].writer.scratch);
    }
    free(chart);
}

struct short_text chart_lane_name(int lane)
{
    return lane < CHART_SPAN_LANES ? format_short("lane%d", lane + 1)
                                   : format_short(lane == CHART_POINTS ? "points" : "lost");
}

/* -1 if no lane has it as its latest. */
static int lane_of(const struct chart *chart, uint64_t id)
{
    for (int i = 0; id && i < CHART_SPAN_LANES; i++)
        if (chart->lanes[i].id == id)
            return i;
    return -1;
}

/* The first with room after the parent's, going round. */
static struct chart_lane *choose_lane(struct chart *chart, const struct event_head *head,
                                      int parent)
{
    if (head->type != EVENT_SPAN) {
        struct chart_lane *lane =
            &chart->lanes[head->type == EVENT_LOSS ? CHART_LOSSES : CHART_POINTS];
        return lane->writer.records < LANE_RECORDS_MAX ? lane : NULL;
    }
    for (int i = 1; i <= CHART_SPAN_LANES; i++) {
        struct chart_lane *lane = &chart->lanes[(parent + i) % CHART_SPAN_LANES];
        if (lane->end <= head->time && lane->writer.records < LANE_RECORDS_MAX)
            return lane;
    }
    return NULL;
}

static void leave_out(struct event_head *loss, const struct event_head *head)
{
    int64_t count = head->type == EVENT_LOSS ? max_i64(head->count, 1) : 1;

    if (loss->count == 0)
        *loss = (struct event_head){
            .time = head->time, .uid = UID_UNKNOWN, .type = EVENT_LOSS, .cause = LOSS_AGENT_LIMIT};
    loss->count = wrapping_add(loss->count, count);
}

static void end_span(struct chart_lane *lane, const struct event *span)
{
    lane->end = wrapping_add(span->head.time, span->head.duration);
    records_write_for_chart(&lane->writer, span, PM_EVENT_FLAG_END, lane->end, TEXT(""));
}

void chart_add(struct chart *chart, const struct event *event)
{
    const struct event_head *head = &event->head;
    bool is_span = head->type == EVENT_SPAN, is_running = is_span && head->state == SPAN_RUNNING;

    for (struct chart_lane *lane = chart->lanes; is_span && lane < chart->lanes + CHART_SPAN_LANES;
         lane++) {
        if (lane->end != INT64_MAX || lane->id != head->id ||
            (!head->id && lane->start != head->time))
            continue;
        if (!is_running)
            end_span(lane, event);
        return;
    }
    int parent = lane_of(chart, head->parent);
    struct chart_lane *lane = choose_lane(chart, head, parent);
    struct short_text parent_name = chart_lane_name(parent);

    /* A running span will come again. */
    if (!lane && !is_running)
        leave_out(&chart->left_out, head);
    if (!lane)
        return;
    lane->written_at = lane->writer.value.length ?: ARRAY_HEAD_SIZE;
    records_write_for_chart(&lane->writer, event,
                            is_span ? PM_EVENT_FLAG_START : PM_EVENT_FLAG_POINT, head->time,
                            parent >= 0 ? text_of(parent_name.text) : TEXT(""));
    if (!is_span)
        return;
    lane->id = head->id;
    lane->start = head->time;
    lane->end = INT64_MAX;
    if (!is_running)
        end_span(lane, event);
}

pmValueBlock *chart_take(struct chart *chart, int number, int64_t until)
{
    struct chart_lane *lane = &chart->lanes[number];
    struct records_writer *writer = &lane->writer;

    if (number == CHART_LOSSES && chart->left_out.count) {
        records_write_for_chart(writer, &(struct event){.head = chart->left_out},
                                PM_EVENT_FLAG_POINT, chart->left_out.time, TEXT(""));
        chart->left_out.count = 0;
    }
    bool goes_on = lane->end > until && writer->records > 0;
    pmValueBlock *value = records_finish_for_chart(writer);

    if (goes_on) {
        buffer_add(&writer->value, value, ARRAY_HEAD_SIZE);
        buffer_add(&writer->value, (char *)value + lane->written_at,
                   value->vlen - lane->written_at);
        lane->written_at = ARRAY_HEAD_SIZE;
        writer->records = lane->end == INT64_MAX ? 1 : 2;
    }
    return value;
}
