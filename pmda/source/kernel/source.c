/* The kernel source: keeps a session that traces what the configuration and clients ask for. */
#include "pmda/counters/registry.h"
#include "pmda/clock/clock.h"
#include "pmda/source/kernel/cleanup.h"
#include "pmda/source/kernel/plan.h"
#include "pmda/source/kernel/privilege.h"
#include "pmda/source/kernel/session.h"
#include "pmda/source/kernel/uprobes.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

/* Modules come and go, and their events with them. */
#define CHECK_PERIOD (5 * SECOND)

enum {
    CLIENT_REQUESTS_MAX = 1024,
    OFF_PAUSE_MS = 250
};

struct kernel {
    const char *host;
    struct sink *sink;
    struct output output;
    struct kernel_session *session;
    struct error failure;
    int64_t checked;
    uint64_t event_names; /* their hash at the last check */
    uint64_t records;
    bool started;

    /* Shared with control(); only the source's thread changes `settings`. */
    pthread_mutex_t lock;
    struct kernel_settings *settings;
    struct trace_requests of_clients;
    bool changed, traces_everybody;
};

static void *read_settings(const struct config *config, struct error *error)
{
    return kernel_settings_read(config, error);
}

static void free_settings(void *settings)
{
    kernel_settings_release(settings);
}

static void *open_source(const struct source_context *context, const void *settings)
{
    struct kernel *kernel = must_calloc(1, sizeof *kernel);

    kernel->host = context->host;
    kernel->sink = context->sink;
    kernel->settings = kernel_settings_hold(settings);
    kernel->changed = true;
    pthread_mutex_init(&kernel->lock, NULL);
    registry_post_string(METRIC_KERNEL_STATE, NULL,
                         kernel->settings->requests.count ? "starting" : "off");
    registry_post_string(METRIC_KERNEL_ERROR, NULL, "");
    registry_post_string(METRIC_KERNEL_NOTICE, NULL, "");
    return kernel;
}

static void end_session(struct kernel *kernel)
{
    if (kernel->session)
        session_close(kernel->session);
    kernel->session = NULL;
}

static bool asks_for_anything(const struct trace_requests *requests)
{
    for (size_t i = 0; i < requests->count; i++)
        if (requests->all[i].action != CONTROL_DISABLE)
            return true;
    return false;
}

/* A reload that leaves our sections alone does not interrupt tracing. */
static void reconfigure(void *source, const void *new_settings)
{
    struct kernel *kernel = source;
    const struct kernel_settings *settings = new_settings;

    if (text_equal(buffer_text(&settings->text), buffer_text(&kernel->settings->text)))
        return;
    registry_post_string(METRIC_KERNEL_STATE, NULL, "starting");
    bool was_tracing = kernel->session;
    end_session(kernel);
    if (was_tracing && asks_for_anything(&settings->requests))
        output_interrupt(&kernel->output);
    pthread_mutex_lock(&kernel->lock);
    kernel_settings_release(kernel->settings);
    kernel->settings = kernel_settings_hold(settings);
    requests_clear(&kernel->of_clients);
    kernel->changed = true;
    pthread_mutex_unlock(&kernel->lock);
}

static void report(struct kernel *kernel, const struct error *failure)
{
    if (*failure->message && strcmp(failure->message, kernel->failure.message) != 0)
        pmNotifyErr(LOG_ERR, "%s", failure->message);
    kernel->failure = *failure;
    registry_post_string(METRIC_KERNEL_ERROR, NULL, failure->message);
    registry_post_string(METRIC_KERNEL_NOTICE, NULL,
                         kernel->session ? session_notice(kernel->session) : "");
    registry_post_string(METRIC_KERNEL_STATE, NULL,
                         kernel->session     ? "tracing"
                         : *failure->message ? "failed"
                                             : "off");
}

/* A request that failed has been answered, and must not make later ones fail too. */
static void forget_spent_requests(struct kernel *kernel)
{
    struct trace_requests *requests = &kernel->of_clients;

    if (kernel->session) {
        for (size_t i = requests->count; i-- > 0;)
            if (session_lacks_uprobe(kernel->session, requests->all[i].pattern))
                requests_remove(requests, i);
        return;
    }
    /* With all off, the next request starts afresh; what overrides the configuration stays. */
    requests->pid_count = 0;
    for (size_t i = requests->count; i-- > 0;)
        if (requests->all[i].action != CONTROL_DISABLE)
            requests_remove(requests, i);
}

static void apply(struct kernel *kernel, const struct trace_requests *requests)
{
    struct error failure = {""};

    if (!kernel->session && asks_for_anything(requests))
        kernel->session = session_open(&kernel->output, kernel->settings, kernel->host, &failure);
    if (kernel->session) {
        session_apply(kernel->session, requests, &failure);
        if (!session_is_tracing(kernel->session))
            end_session(kernel);
    }
    output_resume(&kernel->output);
    if (!kernel->session)
        output_rest(&kernel->output);
    report(kernel, &failure);

    pthread_mutex_lock(&kernel->lock);
    if (!kernel->changed) {
        kernel->traces_everybody = kernel->session && requests->pid_count == 0;
        forget_spent_requests(kernel);
    }
    pthread_mutex_unlock(&kernel->lock);
}

/* Trying again is worth it only where the kernel has gained events, as from a module. */
static bool has_new_events(struct kernel *kernel)
{
    struct buffer names = {0};
    struct error unused;

    if (!*kernel->failure.message || !privilege_tracefs(&unused))
        return false;
    session_list_events(&names);
    uint64_t before = kernel->event_names;
    kernel->event_names = text_hash(buffer_text(&names));
    buffer_free(&names);
    return kernel->event_names != before;
}

static bool needs_retry(struct kernel *kernel)
{
    int64_t since = kernel->checked;

    if (clock_raw_now() - since < CHECK_PERIOD)
        return false;
    kernel->checked = clock_raw_now();
    bool is_intact = !kernel->session || session_check(kernel->session, since);
    return has_new_events(kernel) || !is_intact;
}

static void take_changes(struct kernel *kernel)
{
    struct trace_requests requests = {0};
    bool retry = needs_retry(kernel);

    pthread_mutex_lock(&kernel->lock);
    bool changed = kernel->changed;
    if (changed || retry) {
        requests_add_all(&requests, &kernel->settings->requests);
        requests_add_all(&requests, &kernel->of_clients);
    }
    kernel->changed = false;
    pthread_mutex_unlock(&kernel->lock);
    if (changed || (retry && requests.count))
        apply(kernel, &requests);
    requests_clear(&requests);
}

static int drain(void *source, bool flush)
{
    struct kernel *kernel = source;
    struct error unused;

    if (!kernel->started) {
        output_open(&kernel->output, kernel->sink);
        if (privilege_tracefs(&unused))
            cleanup_sweep();
        kernel->started = true;
    }
    take_changes(kernel);
    int pause =
        kernel->session ? session_drain(kernel->session, flush, &kernel->records) : OFF_PAUSE_MS;
    registry_post_int(METRIC_KERNEL_RECORDS, NULL, (int64_t)kernel->records);
    return pause;
}

static void close_source(void *source)
{
    struct kernel *kernel = source;

    end_session(kernel);
    output_close(&kernel->output);
    kernel_settings_release(kernel->settings);
    requests_clear(&kernel->of_clients);
    pthread_mutex_destroy(&kernel->lock);
    free(kernel);
}

/* Uprobes are looked into later, since their files may be slow to read. */
static bool check_pattern(const struct kernel *kernel, const struct control *control,
                          struct error *error)
{
    struct trace_request request = {control->action, (char *)control->pattern};
    struct buffer names = {0};
    struct tracing_plan plan;

    if (!privilege_tracefs(error))
        return false;
    if (probe_has_prefix(request.pattern))
        return true;
    session_list_events(&names);
    plan_init(&plan, buffer_text(&names));
    bool known = plan_check(&plan, kernel->settings->rules, request.pattern, error) &&
                 plan_apply(&plan, kernel->settings,
                            &(struct trace_requests){.all = &request, .count = 1}, error);
    plan_free(&plan);
    buffer_free(&names);
    return known;
}

static bool check_request(const struct kernel *kernel, const struct control *control,
                          struct error *error)
{
    if (kernel->of_clients.count + kernel->of_clients.pid_count >= CLIENT_REQUESTS_MAX)
        return error_set(error, "there can be %d requests for kernel events; put them in [kernel]",
                         CLIENT_REQUESTS_MAX);
    if (!control->pid)
        return true;
    if (control->action == CONTROL_DISABLE)
        return error_set(error, "a kernel event is disabled for all processes; leave out the pid");
    if (kernel->traces_everybody)
        return error_set(error, "kernel events are on for every process; disable '*:*' first");
    return kill(control->pid, 0) == 0 || errno != ESRCH ||
           error_set(error, "there is no process %d to follow", control->pid);
}

/* Patterns without a colon are for markers: a * among them must not switch on the whole kernel. */
static int control(void *source, const struct control *control, struct error *error)
{
    struct kernel *kernel = source;

    if (!strchr(control->pattern, ':') || after_prefix(control->pattern, "process:"))
        return 0;
    pthread_mutex_lock(&kernel->lock);
    bool taken = check_pattern(kernel, control, error) && check_request(kernel, control, error);
    if (taken) {
        requests_add(&kernel->of_clients, control->action, text_of(control->pattern));
        if (control->pid)
            requests_add_pid(&kernel->of_clients, control->pid);
        kernel->traces_everybody |= control->action != CONTROL_DISABLE &&
                                    !kernel->of_clients.pid_count &&
                                    !kernel->settings->requests.pid_count;
        kernel->changed = true;
    }
    pthread_mutex_unlock(&kernel->lock);
    return taken ? 1 : -1;
}

static const struct source_type kernel_source = {
    .name = "kernel",
    .sections = (const char *const[]){"kernel", "pair", NULL},
    .read_settings = read_settings,
    .free_settings = free_settings,
    .open = open_source,
    .reconfigure = reconfigure,
    .drain = drain,
    .close = close_source,
    .control = control,
};

SOURCE_REGISTER(kernel_source);
