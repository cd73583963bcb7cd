/* The source of process events: the programs of a job or a script, and what they wait for. */
#include "pmda/source/source.h"

#include "pmda/source/process/shell_spans.h"
#include "pmda/source/process/monitor.h"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    REQUESTS_MAX = 256,
    /* However much there is to watch, the source takes about a tenth of a CPU at most. */
    PAUSE_PER_COST = 9,
    /* When no CPU is idle, its time comes out of the job's. */
    BUSY_PAUSE_PER_COST = 150,
    LONGEST_PAUSE_MS = 1000
};

#define LONGEST_BUSY_PAUSE (3 * LOOK_INTERVAL)

struct process_settings {
    bool watches_scripts;
};

struct process_source {
    struct monitor monitor;
    int64_t rests_until, planned_sleep;
    struct lapse_meter meter;
    int load_file;
    long cpus;
    pthread_mutex_t lock; /* for `requests` */
    ARRAY_OF(struct job_request) requests;
};

static void *read_settings(const struct config *config, struct error *error)
{
    struct process_settings settings = {.watches_scripts = true};

    for (size_t i = 0; i < config->section_count; i++) {
        const struct config_section *section = &config->sections[i];
        if (strcmp(section->kind, "process") == 0 &&
            (!config_check_keys(section, (const char *const[]){"scripts", NULL}, error) ||
             !config_get_bool(config_find(section, "scripts"), &settings.watches_scripts, error)))
            return NULL;
    }
    return memcpy(must_calloc(1, sizeof settings), &settings, sizeof settings);
}

static void connect_shells(struct monitor *monitor, const struct process_settings *settings)
{
    sink_begin_batch(monitor->sink);
    shell_spans_connect(settings ? &monitor->tree : NULL, settings && settings->watches_scripts,
                        monitor->wake);
    sink_commit(monitor->sink, NULL);
}

static void *open_source(const struct source_context *context, const void *settings)
{
    struct process_source *source = must_calloc(1, sizeof *source);
    struct rlimit limit;

    /* Each thread that is watched takes a descriptor. */
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    pthread_mutex_init(&source->lock, NULL);
    source->load_file = proc_open("/proc/loadavg");
    source->cpus = sysconf(_SC_NPROCESSORS_ONLN);
    monitor_open(&source->monitor, context->sink, context->ring_directory);
    connect_shells(&source->monitor, settings);
    return source;
}

static void reconfigure(void *source, const void *settings)
{
    connect_shells(&((struct process_source *)source)->monitor, settings);
}

static void close_source(void *opaque)
{
    struct process_source *source = opaque;

    connect_shells(&source->monitor, NULL);
    monitor_close(&source->monitor);
    lapse_meter_close(&source->meter);
    close(source->load_file);
    free(source->requests.items);
    free(source);
}

static int control(void *opaque, const struct control *control, struct error *error)
{
    struct process_source *source = opaque;
    struct job_request request;

    if (!text_starts_with(text_of(control->pattern), TEXT(JOB_PREFIX)))
        return 0;
    if (control->action != CONTROL_ENABLE)
        return error_set(error, "a process is watched until it ends"), -1;
    if (!job_request_parse(control->pattern, control->pid, &request, error))
        return -1;
    pthread_mutex_lock(&source->lock);
    bool has_room = source->requests.count < REQUESTS_MAX;
    if (has_room)
        *ARRAY_PUSH(source->requests) = request;
    pthread_mutex_unlock(&source->lock);
    return has_room ? 1 : (error_set(error, "too many requests are waiting"), -1);
}

/* Returns whether there were any. */
static bool take_requests(struct process_source *source)
{
    pthread_mutex_lock(&source->lock);
    __auto_type requests = source->requests;
    memset(&source->requests, 0, sizeof source->requests);
    pthread_mutex_unlock(&source->lock);
    for (size_t i = 0; i < requests.count; i++)
        monitor_take_request(&source->monitor, &requests.items[i]);
    free(requests.items);
    return requests.count > 0;
}

static int milliseconds_until(int64_t time)
{
    int64_t left = min_i64(time - clock_read(CLOCK_MONOTONIC_RAW), LONGEST_PAUSE_MS * MILLISECOND);

    return (int)max_i64(1, (left + MILLISECOND - 1) / MILLISECOND);
}

/* The fourth field counts the runnable threads, this one included. */
static bool is_every_cpu_taken(const struct process_source *source)
{
    char line[128] = "";

    return pread(source->load_file, line, sizeof line - 1, 0) > 0 && strchr(line, '/') &&
           proc_value(memrchr(line, ' ', strcspn(line, "/")), " ") > source->cpus;
}

static int64_t pause_after(const struct process_source *source, int64_t cost)
{
    int64_t pause = min_i64(PAUSE_PER_COST * cost, LONGEST_PAUSE_MS * MILLISECOND / 4);
    int64_t busy_pause = min_i64(BUSY_PAUSE_PER_COST * cost, LONGEST_BUSY_PAUSE);

    return is_every_cpu_taken(source) ? max_i64(pause, busy_pause) : pause;
}

static void check_for_lapse(struct process_source *source, int64_t planned_sleep)
{
    struct lapse lapse;

    if (lapse_check(&source->meter, planned_sleep, &lapse))
        monitor_take_lapse(&source->monitor, lapse);
}

static int drain(void *opaque, bool flush)
{
    struct process_source *source = opaque;
    int64_t cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);

    check_for_lapse(source, source->planned_sleep);
    take_requests(source);
    int64_t next = monitor_pass(&source->monitor, flush);
    check_for_lapse(source, 0);
    if (next == 0) {
        source->planned_sleep = MILLISECOND;
        usleep(1000);
        return DRAIN_AGAIN;
    }
    int64_t cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu;
    source->rests_until = clock_read(CLOCK_MONOTONIC_RAW) + pause_after(source, cost);
    int pause = milliseconds_until(max_i64(next, source->rests_until));
    source->planned_sleep = pause * MILLISECOND;
    monitor_plan_sleep(&source->monitor, source->planned_sleep);
    return pause;
}

/* A pass that was costly is not followed by another for every process that ends. */
static int wake_descriptor(void *opaque)
{
    const struct process_source *source = opaque;

    return milliseconds_until(source->rests_until) > 10 ? -1 : source->monitor.epoll;
}

static const struct source_type process_source = {
    .name = "process",
    .sections = (const char *const[]){"process", NULL},
    .read_settings = read_settings,
    .free_settings = free,
    .open = open_source,
    .reconfigure = reconfigure,
    .drain = drain,
    .wake_descriptor = wake_descriptor,
    .close = close_source,
    .control = control,
};
SOURCE_REGISTER(process_source);
