/* Saved views: one that loads can be drawn, and what it then saves loads too. */
#include "client/dashboard/input/commands.h"
#include "client/dashboard/input/view_file.h"
#include "client/dashboard/screen/screen.h"
#include "client/dashboard/state/background.h"
#include "client/dashboard/state/update.h"
#include "qa/fuzz/as_file.h"
#include "qa/fuzz/fuzz.h"

static void show(struct view_state *view, const struct config *saved, struct buffer *again)
{
    const struct feed_host *host = &(struct feed_host){"web1", "web1", .state = HOST_ENDED};
    struct model *model = model_new(&host, 1, MEBIBYTE);
    struct event span = {
        {.time = SECOND, .duration = SECOND, .id = 1, .pid = 1, .type = EVENT_SPAN},
        TEXT("job"),
        TEXT("")};
    struct grid grid = {0};
    struct error error;

    model_take(model, &(struct feed_item){FEED_EVENT, .event = &span});
    view_attach(view, model);
    view_update(view, 80, 24, 0);
    view_load_position(view, saved, &error);
    while (model_advance(model, true) || view_advance(view))
        view_refresh(view);
    draw_frame(view, &grid);
    view_file_add(view, again);
    grid_free(&grid);
    model_free(model);
}

/* In the order in which --view does it. */
static bool load(struct text file, struct buffer *again)
{
    struct view_state *view = view_state_new((struct string_list){0}, NULL);
    struct error error;
    struct config *saved = view_load_settings(view, as_file(file).text, &error);
    bool is_view = saved;

    if (is_view)
        show(view, saved, again);
    config_free(saved);
    view_state_free(view);
    return is_view;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer second = {0}, third = {0};

    if (load((struct text){(const char *)data, size}, &second) &&
        !load(buffer_text(&second), &third))
        abort();
    buffer_free(&second);
    buffer_free(&third);
    return 0;
}
