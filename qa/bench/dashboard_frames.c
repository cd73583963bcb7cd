/*
 * dashboard_frames ARCHIVE: loads all of it, and draws 200x60 frames at every zoom,
 * each at other places. Prints the number of events, the bytes of heap for each besides its fields,
 * the CPU seconds that loading took on this thread, and the median CPU ms of the slowest zoom.
 */
#include "client/dashboard/loader.h"
#include "client/dashboard/screen/screen.h"
#include "client/dashboard/state/navigate.h"
#include "client/dashboard/state/update.h"

#include <locale.h>
#include <malloc.h>
#include <poll.h>

enum {
    WIDTH = 200,
    HEIGHT = 60,
    FRAMES = 21
};

static double cpu_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static size_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();

    return heap.uordblks + heap.hblkhd;
}

static void print_notice(void *context, const struct notice *notice)
{
    fprintf(context, "%s\n", notice->message);
}

static void load(struct loader *loader)
{
    struct pollfd feed = {.fd = feed_descriptor(loader->feed), .events = POLLIN};

    while (!loader->has_ended) {
        size_t taken = loader_pump(loader, 1024);
        if (!model_advance(loader->model, taken < 1024) && !taken)
            poll(&feed, 1, 100);
    }
    while (model_advance(loader->model, true))
        ;
}

static size_t field_bytes(const struct store *store)
{
    size_t bytes = 0;

    for (record_ref ref = store->first; ref != store->end; ref++)
        bytes += store_fields(store, ref).length;
    return bytes;
}

static int by_value(const void *a, const void *b)
{
    return ORDER(*(const double *)a, *(const double *)b);
}

/* Each frame is at a new place, so that it finds little in the caches, and has a selection. */
static double median_frame(struct view_state *view, struct grid *grid, int64_t step)
{
    struct time_range all = model_extent(view->model);
    double times[FRAMES];

    for (int i = 0; i < FRAMES; i++) {
        view->is_fitted = false;
        view->cursor = all.start + (all.end - all.start) / (FRAMES + 1) * (i + 1) + step;
        navigate_set_axis(view, step, view->axis.columns / 2);
        view_refresh(view);
        outline_go_to_line(&view->outline, 1);
        navigate_select_at_cursor(view);

        double start = cpu_seconds();
        view_refresh(view);
        draw_frame(view, grid);
        times[i] = cpu_seconds() - start;
    }
    qsort(times, FRAMES, sizeof *times, by_value);
    return times[FRAMES / 2];
}

static double slowest_zoom(struct view_state *view)
{
    struct time_range all = model_extent(view->model);
    struct grid grid = {.is_utf8 = true};
    double slowest = 0;

    view_update(view, WIDTH, HEIGHT, 0);
    for (int64_t step = 1; step < all.end - all.start; step = navigate_step_for(step + 1, 1)) {
        double time = median_frame(view, &grid, step);
        slowest = time > slowest ? time : slowest;
    }
    grid_free(&grid);
    return slowest;
}

int main(int argc, char **argv)
{
    struct feed_options options = {.archives = {(const char **)argv + 1, 1}, .early_spans = true};
    struct error error = {"usage: dashboard_frames ARCHIVE"};
    enum feed_failure failure;
    struct loader loader;
    struct feed *feed = argc == 2 ? feed_open(&options, &failure, &error) : NULL;

    if (!feed) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }
    setlocale(LC_CTYPE, "");

    size_t before = heap_bytes();
    double start = cpu_seconds();
    struct view_state *view = view_state_new((struct string_list){0}, NULL);
    loader_start(&loader, feed, 4096 * MEBIBYTE, false);
    loader.notify = print_notice;
    loader.context = stderr;
    view_attach(view, loader.model);
    load(&loader);

    const struct store *store = loader.model->store;
    double seconds = cpu_seconds() - start;
    double bytes = (double)(heap_bytes() - before - field_bytes(store)) / store->count;
    printf("%zu %.2f %.2f %.3f\n", store->count, bytes, seconds, 1000 * slowest_zoom(view));
    view_state_free(view);
    loader_end(&loader);
    feed_close(feed);
    return EXIT_SUCCESS;
}
