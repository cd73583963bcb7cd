#include "client/reading/progress.h"

#include "client/base/complain.h"

#include <time.h>

#define QUIET_PERIOD SECOND
#define SCREEN_PERIOD (200 * MILLISECOND)
#define LOG_PERIOD (10 * SECOND)

enum {
    CALLS_PER_LOOK = 1024 /* at the clock */
};

void progress_update(struct progress *progress, const struct feed *feed, bool is_idle)
{
    if ((progress->calls++ % CALLS_PER_LOOK != 0 && !is_idle) || feed_is_live(feed))
        return;
    int64_t now = clock_read(CLOCK_MONOTONIC);
    if (now < progress->due)
        return;
    bool has_screen = isatty(STDERR_FILENO), is_first = progress->due == 0;
    int percent = (int)(100 * feed_progress(feed));

    progress->due = now + (!has_screen ? LOG_PERIOD : is_first ? QUIET_PERIOD : SCREEN_PERIOD);
    if (is_first)
        return;
    /* The cursor stays at the start, so that any message takes the line over. */
    if (has_screen)
        fprintf(stderr, "%3d%% read\r", percent);
    else
        command_warn("%d%% read", percent);
    progress->is_on_screen = has_screen;
}

void progress_end(struct progress *progress)
{
    if (progress->is_on_screen)
        fputs("         \r", stderr);
    progress->is_on_screen = false;
}
