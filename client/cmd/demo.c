/* pmweave demo: runs the scripts of client/demo on three private hosts, and shows them. */
#include "client/cmd/command.h"

#include "client/base/files.h"
#include "client/dashboard/dashboard.h"
#include "client/host/daemon.h"
#include "client/host/host.h"
#include "client/reading/reading.h"
#include "client/report/report.h"
#include "metrics/config/config.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/random.h>

enum {
    HOST_COUNT = 3,
    LOCK_TIMEOUT_SAMPLES = 100
};

static const struct {
    const char *name, *clock_error;
} demo_hosts[HOST_COUNT] = {{"etl", NULL}, {"db1", "+2.5s +50ppm"}, {"db2", "-1.2s -30ppm"}};

struct demo {
    char *directory, *key, *endpoint;
    struct private_host hosts[HOST_COUNT];
    const char *addresses[HOST_COUNT];
    size_t started;
    pid_t workload;

    /* While waiting for the clocks to lock: */
    bool is_bounded[HOST_COUNT];
    int samples;
};

/* Finds a free UDP port on which the first host answers the others' clock probes. */
static bool choose_endpoint(struct demo *demo, struct error *error)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int descriptor = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (descriptor < 0)
        return error_set(error, "cannot make a socket: %s", strerror(errno));
    bool found = (bind(descriptor, (struct sockaddr *)&address, size) == 0 &&
                  getsockname(descriptor, (struct sockaddr *)&address, &size) == 0) ||
                 error_set(error, "cannot find a port on 127.0.0.1: %s", strerror(errno));
    close(descriptor);
    demo->endpoint = must_format("127.0.0.1:%u", ntohs(address.sin_port));
    return found;
}

static bool write_key(struct demo *demo, struct error *error)
{
    char secret[32];

    demo->key = must_format("%s/clock.key", demo->directory);
    if (getrandom(secret, sizeof secret, 0) != sizeof secret)
        return error_set(error, "cannot get random numbers: %s", strerror(errno));
    return file_write(demo->key, (struct text){secret, sizeof secret}, error);
}

/* The host whose clock has no error is the reference, and also follows the log. */
static void write_config(struct buffer *config, const struct demo *demo, const char *clock_error)
{
    buffer_format(config, "[agent]\nmemory = 8M\n[clock]\n");
    config_add_entry(config, "key", demo->key);
    config_add_entry(config, clock_error ? "peer" : "listen", demo->endpoint);
    if (clock_error) {
        config_add_entry(config, "simulate", clock_error);
        return;
    }
    char *log = must_format("%s/import.log", demo->directory);
    buffer_format(config, "reference = yes\n[log import]\n");
    config_add_entry(config, "path", log);
    free(log);
}

static bool start_next_host(struct demo *demo, struct error *error)
{
    struct private_host *host = &demo->hosts[demo->started];
    char *directory = must_format("%s/%s", demo->directory, demo_hosts[demo->started].name);
    struct buffer config = {0};

    write_config(&config, demo, demo_hosts[demo->started].clock_error);
    struct private_host_options options = {.name = demo_hosts[demo->started].name,
                                           .config = buffer_text(&config),
                                           .ends_with_caller = true};
    bool started = private_host_start(host, directory, &options, error);
    if (started)
        demo->addresses[demo->started++] = host->address;
    buffer_free(&config);
    free(directory);
    return started;
}

/* Returns whether to go on waiting. */
static bool note_clock_quality(void *context, const struct feed_item *item)
{
    struct demo *demo = context;

    if (!item || item->type != FEED_SAMPLE)
        return true;
    demo->is_bounded[item->host] =
        clock_tag_is_bounded(&(struct clock_tag){.quality = (uint16_t)item->sample->value});
    return memchr(demo->is_bounded, false, HOST_COUNT) &&
           ++demo->samples < LOCK_TIMEOUT_SAMPLES * HOST_COUNT;
}

static int await_clocks(struct demo *demo)
{
    struct feed_options options = {
        .hosts = {demo->addresses, HOST_COUNT},
        .metrics = {(const char *[]){"weave.clock.quality"}, 1},
        .interval = 100 * MILLISECOND,
        .no_events = true,
    };
    int status;
    struct feed *feed = command_open_feed(&options, &status);

    if (!feed)
        return status;
    status = command_read_feed(feed, note_clock_quality, demo);
    feed_close(feed);
    if (status == EXIT_OK && memchr(demo->is_bounded, false, HOST_COUNT))
        return command_fail("the hosts' clocks did not lock through %s", demo->endpoint);
    return status;
}

static bool run_workload(struct demo *demo, bool has_terminal, struct error *error)
{
    char *script = library_path("demo/nights.sh"), *helper = library_path("pcp.sh");
    char *rings = must_format("WEAVE_DIR=%s", demo->hosts[0].rings);
    char *source = must_format("PCP_TRACE_SH=%s", helper);
    struct daemon_options options = {
        .arguments = (const char *[]){script, demo->directory, has_terminal ? "10000" : "1", NULL},
        .environment =
            (const char *[]){rings, source, "TRACEPARENT", "BASH_ENV", "MAKEFLAGS", NULL},
        .directory = demo->directory,
        .log = "workload.log",
        .ends_with_caller = true,
    };
    bool ran = has_terminal ? (demo->workload = daemon_start(&options, error)) > 0
                            : daemon_run(&options, error);

    free(script);
    free(helper);
    free(rings);
    free(source);
    return ran;
}

static int run_demo(struct demo *demo, size_t memory)
{
    struct feed_options sources = {.hosts = {demo->addresses, HOST_COUNT}, .recent = true};
    bool has_terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    struct error error;
    int status;

    if (!choose_endpoint(demo, &error) || !write_key(demo, &error))
        return command_fail("%s", error.message);
    while (demo->started < HOST_COUNT)
        if (!start_next_host(demo, &error))
            return command_fail("%s", error.message);
    if ((status = await_clocks(demo)) != EXIT_OK)
        return status;
    if (!run_workload(demo, has_terminal, &error))
        return command_fail("%s", error.message);
    if (has_terminal)
        return dashboard_run(&(struct dashboard_options){
            .sources = sources,
            .memory_limit = memory,
            .first_message =
                "A nightly import on three hosts. C names its causes; ? is for help."});
    printf("A nightly import on three hosts; the clocks of %s (%s) and %s (%s) were corrected.\n"
           "In a terminal, this shows it live.\n\n",
           demo_hosts[1].name, demo_hosts[1].clock_error, demo_hosts[2].name,
           demo_hosts[2].clock_error);
    return report_run(&(struct report_options){.sources = sources, .top = 5});
}

static int run(const struct invocation *invocation)
{
    struct error error;
    struct demo demo = {.directory = directory_make_scratch(&error)};

    if (!demo.directory)
        return command_fail("%s", error.message);
    int status = run_demo(&demo, invocation->memory);

    if (demo.workload > 0)
        daemon_stop(demo.workload);
    while (demo.started-- > 0) {
        private_host_stop(&demo.hosts[demo.started]);
        private_host_free(&demo.hosts[demo.started]);
    }
    directory_remove(demo.directory);
    free(demo.directory);
    free(demo.key);
    free(demo.endpoint);
    return status;
}

static const struct command demo_command = {
    .name = "demo",
    .summary = "watch a real workload on three private hosts",
    .usage = "",
    .description =
        "Starts three private hosts, two with wrong clocks, runs a nightly import across\n"
        "them, and shows the dashboard. With no terminal it prints a report instead.",
    .run = run,
};

COMMAND_REGISTER(demo_command);
