/*
 * feed_driver HOST: follows a host as the dashboard does, and prints what comes as JSON lines.
 * Each line of input is "filter TEXT", "metrics NAME" or "list all", and is answered by "done".
 */
#include "client/dump/line.h"

#include <poll.h>
#include <stdio.h>

static void obey(struct feed *feed, const char *line)
{
    const char *argument = strchr(line, ' ') + 1;
    struct error error;
    bool ok = true;

    if (line[0] == 'f')
        ok = feed_set_filter(feed, argument, &error);
    else if (line[0] == 'm')
        ok = feed_set_metrics(feed, (struct string_list){&argument, 1}, &error);
    else
        feed_list_metrics(feed, 0);
    if (!ok)
        printf("refused: %s\n", error.message);
    printf("done %s\n", line);
}

static void print(const struct feed_item *item)
{
    static struct line_format format = {.json = true};
    static struct buffer line;

    line.length = 0;
    if (item->type == FEED_EVENT)
        line_add_event(&format, &line, TEXT("host"), item->event);
    if (item->type == FEED_SAMPLE)
        line_add_sample(&format, &line, TEXT("host"), item->sample);
    for (size_t i = 0; item->type == FEED_METRICS && i < item->metrics.count; i++) {
        const struct metric_help *help = &item->metrics.items[i];
        buffer_format(&line, "metric %s %s %d %s\n", help->name, help->units_text,
                      help->has_instances, help->summary);
    }
    fputs(buffer_string(&line), stdout);
}

int main(int argc, char **argv)
{
    struct feed_options options = {.hosts = {(const char *const *)argv + 1, argc - 1}};
    enum feed_failure failure;
    struct feed_item item;
    struct error error;
    struct feed *feed = feed_open(&options, &failure, &error);
    char line[256];

    if (!feed) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    setvbuf(stdin, NULL, _IONBF, 0);
    puts("open");
    for (;;) {
        struct pollfd waiting[] = {{STDIN_FILENO, POLLIN, 0}, {feed_descriptor(feed), POLLIN, 0}};
        while (feed_next(feed, &item, 0) == FEED_ITEM)
            print(&item);
        fflush(stdout);
        if (poll(waiting, COUNT_OF(waiting), -1) <= 0 || !waiting[0].revents)
            continue;
        if (!fgets(line, sizeof line, stdin))
            break;
        line[strcspn(line, "\n")] = '\0';
        obey(feed, line);
    }
    feed_close(feed);
    return 0;
}
