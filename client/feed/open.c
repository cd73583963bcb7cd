/* Opens a feed: finds its hosts, works out the window and starts the threads. */
#include "client/feed/feed.h"

#include "client/feed/file/foreign.h"
#include "client/feed/live/live.h"
#include "client/base/pcp.h"
#include "client/feed/file/replay.h"
#include "client/feed/consumer/state.h"

#include <stdlib.h>
#include <sys/resource.h>

typedef void aligner(struct feed *feed);
extern aligner *const __start_weave_aligners[] __attribute__((weak));
extern aligner *const __stop_weave_aligners[] __attribute__((weak));

enum {
    /* libpcp waits with select(), which overruns its memory with a descriptor past FD_SETSIZE. */
    LIVE_DESCRIPTORS_MAX = 1000,
    OTHER_DESCRIPTORS = FD_SETSIZE - LIVE_DESCRIPTORS_MAX,
    DESCRIPTORS_TO_RECORD = 4,  /* a socket, and an archive's three files */
    DESCRIPTORS_TO_REPLAY = 10, /* libpcp's three, two readers with a pipe each, and indexes */
};

#define STRAGGLER_TIMEOUT SECOND

static const struct time_range everything = {TIME_MIN, TIME_MAX};

static bool make_room_for_descriptors(const struct feed *feed, size_t host_count, bool records,
                                      struct error *error)
{
    size_t each = !feed->live ? DESCRIPTORS_TO_REPLAY : records ? DESCRIPTORS_TO_RECORD : 1;
    size_t needed = host_count * each + OTHER_DESCRIPTORS;
    struct rlimit limit;

    if (feed->live && host_count * each > LIVE_DESCRIPTORS_MAX)
        return error_set(error, "%zu hosts are too many: one pmweave %s at most %zu", host_count,
                         records ? "records" : "follows", LIVE_DESCRIPTORS_MAX / each);
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur >= needed)
        return true;
    limit.rlim_cur = limit.rlim_max;
    return (limit.rlim_max >= needed && setrlimit(RLIMIT_NOFILE, &limit) == 0) ||
           error_set(error, "%zu hosts need %zu open files; raise 'ulimit -n'", host_count, needed);
}

static bool make_hub(struct feed *feed, size_t host_count, const struct feed_options *options,
                     struct error *error)
{
    if (!make_room_for_descriptors(feed, host_count, options->observer, error))
        return false;
    feed->host_count = host_count;
    feed->hosts = must_calloc(host_count, sizeof *feed->hosts);
    feed->hub = hub_new(host_count, feed->live, options->observer, error);
    return feed->hub;
}

static void use_zone(const char *zone)
{
    if (*zone) {
        setenv("TZ", zone, 1);
        tzset();
    }
}

static bool parse_window(const struct feed_options *options, struct time_range range,
                         struct time_range *window, struct error *error)
{
    if (!pcp_parse_window(options->start, options->finish, &range.start, &range.end, error))
        return false;
    *window = (struct time_range){options->start ? range.start : TIME_MIN,
                                  options->finish ? range.end : TIME_MAX};
    return true;
}

static bool is_absolute(const char *time)
{
    return time && strpbrk(time, "@:");
}

/* A live window begins in the past where its start is counted back from now. */
static bool set_live_window(struct feed *feed, const struct feed_options *options,
                            struct error *error)
{
    struct feed_options forwards = *options;
    struct time_range *window = &feed->request.window, range = feed->range;
    int64_t now = range.start, back;

    if (options->start && options->start[0] == '-') {
        if (!pcp_parse_interval(options->start + 1, &back, error))
            return false;
        range.start -= min_i64(back, now);
        forwards.start = "+0";
    }
    if (!parse_window(&forwards, range, window, error))
        return false;
    feed->request.options.recent |= options->start && window->start < now;
    hub_finish_at(feed->hub, options->until_now ? now : window->end);
    /* A host's clock may be wrong, but "for five seconds" is on ours. */
    if (window->end > now && !is_absolute(options->finish))
        window->end = TIME_MAX;
    return true;
}

static void learn_zone(const char *address)
{
    int context = pmNewContext(PM_CONTEXT_HOST, address);
    char *zone = context >= 0 ? pcp_fetch_zone() : NULL;

    if (zone)
        use_zone(zone);
    if (context >= 0)
        pmDestroyContext(context);
    free(zone);
}

static bool await_first_statuses(struct feed *feed, struct error *error)
{
    int64_t deadline = TIME_MAX;

    for (;;) {
        size_t known = 0, reached = 0;
        for (size_t i = 0; i < feed->host_count; i++) {
            bool has_first_status = hub_first_status(feed->hub, i, &feed->hosts[i].status);
            known += has_first_status;
            reached += has_first_status && feed->hosts[i].status.state != HOST_LOST;
        }
        if (reached > 0)
            deadline = min_i64(deadline, hub_now(feed->hub) + STRAGGLER_TIMEOUT);
        if (known == feed->host_count && reached == 0)
            return error_set(error, "%s%s", feed->hosts[0].status.problem.message,
                             known > 1 ? "; no other host answers either" : "");
        if (known == feed->host_count || hub_now(feed->hub) >= deadline)
            return true;
        hub_wait(feed->hub, STRAGGLER_TIMEOUT / 10);
    }
}

static bool follow_hosts(struct feed *feed, struct string_list hosts,
                         const struct feed_options *options, enum feed_failure *failure,
                         struct error *error)
{
    if (!make_hub(feed, hosts.count, options, error))
        return false;
    if (options->host_zone)
        learn_zone(hosts.items[0]);
    feed->range = (struct time_range){hub_now(feed->hub), TIME_MAX};
    if (!set_live_window(feed, options, error)) {
        *failure = FEED_MISUSED;
        return false;
    }
    feed_restart(feed);
    for (size_t i = 0; i < hosts.count; i++)
        live_start(feed->hub, i, hosts.items[i], &feed->hosts[i].status);
    bool ok = await_first_statuses(feed, error);
    hub_wake(feed->hub); /* waiting may have cleared the descriptor */
    return ok;
}

/* A host that is named twice would give every event twice. */
static bool open_hosts(struct feed *feed, const struct feed_options *options,
                       enum feed_failure *failure, struct error *error)
{
    const char **distinct = must_calloc(options->hosts.count + 1, sizeof *distinct);
    size_t count = 0;

    for (size_t i = 0; i < options->hosts.count; i++) {
        size_t k = 0;
        while (k < count && strcmp(distinct[k], options->hosts.items[i]) != 0)
            k++;
        if (k == count)
            distinct[count++] = options->hosts.items[i];
    }
    if (count == 0)
        distinct[count++] = "local:";
    bool ok = follow_hosts(feed, (struct string_list){distinct, count}, options, failure, error);
    free(distinct);
    return ok;
}

static void align(struct feed *feed)
{
    struct read_request wanted = feed->request;
    bool is_needed = false;

    for (size_t i = 0; i < feed->host_count; i++)
        is_needed |= feed->hosts[i].status.clock_origin == ORIGIN_NONE;
    if (!is_needed || feed->host_count < 2 || wanted.options.raw || wanted.options.no_alignment)
        return;
    feed->request = (struct read_request){.window = everything, .filter = must_strdup("")};
    for (aligner *const *run = __start_weave_aligners; run < __stop_weave_aligners; run++) {
        feed_read_window(feed, everything);
        (*run)(feed);
    }
    wanted.generation = feed->request.generation;
    read_request_free(&feed->request);
    feed->request = wanted;
}

static bool start_files(struct feed *feed, const struct feed_options *options, struct error *error)
{
    struct stored_list list = {0};
    bool ok = stored_find(options, &list, error) && make_hub(feed, list.count, options, error);

    for (size_t i = 0; i < list.count; i++) {
        if (!ok)
            stored_free(&list.items[i]);
        else if (list.items[i].format)
            foreign_start(feed->hub, i, &list.items[i], &feed->hosts[i].status);
        else
            feed->hosts[i].replay =
                replay_start(feed->hub, i, &list.items[i], options->raw, &feed->hosts[i].status);
    }
    stored_list_free(&list);
    return ok;
}

static bool open_files(struct feed *feed, const struct feed_options *options,
                       enum feed_failure *failure, struct error *error)
{
    if (!start_files(feed, options, error))
        return false;
    if (options->host_zone)
        use_zone(feed->hosts[0].status.zone);
    feed_measure_range(feed);
    align(feed);
    if (!parse_window(options, feed->range, &feed->request.window, error)) {
        *failure = FEED_MISUSED;
        return false;
    }
    feed_restart(feed);
    return true;
}

struct feed *feed_open(const struct feed_options *options, enum feed_failure *failure,
                       struct error *error)
{
    struct feed *feed = must_calloc(1, sizeof *feed);

    /* libpcp would print its own messages, on a terminal that may be drawn on. Its settings are
     * read into the environment, which has to be done before there are threads. */
    setenv("PCP_STDERR", "/dev/null", 0);
    pmGetOptionalConfig("PCP_VERSION");
    feed->live = options->archives.count == 0;
    feed->request.options = *options;
    feed->request.no_events = options->no_events;
    *failure = FEED_MISUSED;
    bool ok = feed_set_filter(feed, options->filter, error) &&
              feed_set_metrics(feed, options->metrics, error) &&
              (feed->live || options->hosts.count == 0 ||
               error_set(error, "give live hosts with -h or archives with -a, not both"));
    if (ok) {
        *failure = FEED_FAILED;
        ok = (feed->live ? open_hosts : open_files)(feed, options, failure, error);
    }
    if (ok)
        return feed;
    feed_close(feed);
    return NULL;
}
