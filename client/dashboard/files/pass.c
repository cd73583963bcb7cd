#include "client/dashboard/files/pass.h"

enum {
    STEP_EVENTS = 2048,
    QUICK_EVENTS = 20000,
};

void pass_begin(struct pass *pass, const struct model *model, struct time_range range)
{
    enum feed_failure failure;

    range = (struct time_range){max_i64(range.start, model->window.start),
                                min_i64(range.end, model->window.end)};
    if (!pass->feed)
        pass->feed = feed_open(pass->sources, &failure, &pass->failure);
    if (pass->feed && feed_host_count(pass->feed) != model->host_count) {
        error_set(&pass->failure, "they no longer hold the same hosts");
        pass_close(pass);
    }
    pass->has_ended = !pass->feed || range_is_empty(range);
    if (!pass->has_ended)
        feed_read_window(pass->feed, range);
}

enum work pass_step(struct pass *pass, event_reader *reader, void *context)
{
    struct feed_item item;

    for (int count = 0; count < STEP_EVENTS && !pass->has_ended; count++) {
        enum feed_status status = feed_next(pass->feed, &item, 0);
        if (status == FEED_IDLE)
            return count ? WORK_DONE : WORK_WAITING;
        pass->has_ended = status == FEED_END ||
                          (item.type == FEED_EVENT && !reader(context, item.host, item.event));
    }
    return WORK_DONE;
}

double pass_progress(const struct pass *pass)
{
    return pass->has_ended ? 1 : feed_progress(pass->feed);
}

void pass_close(struct pass *pass)
{
    feed_close(pass->feed);
    pass->feed = NULL;
    pass->has_ended = true;
}

int64_t pass_quick_length(const struct model *model, int64_t time)
{
    int64_t length = time_clamp(model->range.end) - time_clamp(model->range.start);
    bool unused;

    while (length > 1 &&
           density_count(&model->density, (struct time_range){time - length, time + length},
                         &unused) > 2 * QUICK_EVENTS)
        length /= 2;
    return max_i64(length, 1);
}
