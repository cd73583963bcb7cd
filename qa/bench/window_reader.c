/*
 * window_reader ARCHIVE [FROM LENGTH [COLUMNS]]: reads through the feed, and prints how many events
 * it got. FROM and LENGTH are in seconds. With COLUMNS it reads a summary, whose folds count in
 * full.
 */
#include "client/feed/feed.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    struct feed_options options = {.archives = {(const char *const *)argv + 1, 1},
                                   .start = argc > 3 ? argv[2] : NULL,
                                   .finish = argc > 3 ? argv[3] : NULL};
    struct error error = {"usage: window_reader ARCHIVE [FROM LENGTH [COLUMNS]]"};
    enum feed_failure failure;
    keep_freed_memory();
    struct feed *feed = argc > 1 ? feed_open(&options, &failure, &error) : NULL;
    uint64_t events = 0;

    if (!feed) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }
    struct time_range window = feed_window(feed);
    if (argc > 4)
        feed_read_summary(feed, window,
                          (window.end - window.start) / max_i64(strtoll(argv[4], NULL, 10), 1));
    for (struct feed_item item; feed_next(feed, &item, WAIT_FOREVER) == FEED_ITEM;)
        events += item.type == FEED_FOLD ? item.fold->sums.count : item.type == FEED_EVENT;
    feed_close(feed);
    printf("%" PRIu64 "\n", events);
    return EXIT_SUCCESS;
}
