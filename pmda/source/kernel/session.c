#include "pmda/source/kernel/session.h"

#include "metrics/filter/tree.h"
#include "metrics/tracepoint/pushdown.h"
#include "pmda/board.h"
#include "pmda/clock/clock.h"
#include "pmda/source/kernel/flow.h"
#include "pmda/source/kernel/instance.h"
#include "pmda/source/kernel/leftovers.h"
#include "pmda/source/kernel/privilege.h"
#include "pmda/source/kernel/processes.h"
#include "pmda/source/kernel/uprobes.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define BUFFER_DEFAULT (8 * MEBIBYTE)
#define ALL_BUFFERS_DEFAULT (128 * MEBIBYTE)
#define SIDE_BUFFER (512 * KIBIBYTE)
#define SLICE (20 * MILLISECOND)
#define NO_HURRY (3600 * SECOND)

enum {
    IDLE_PAUSE_MS = 20,
    BUSY_PAUSE_MS = 2,
    BUSY_RECORDS = 500
};

struct session {
    const struct kernel_settings *settings;
    struct pushdown_constants constants;
    char name[48];
    struct janitor janitor;
    struct instance instances[PLACE_COUNT];
    struct uprobes uprobes;
    struct flow *flow;
    struct wishes followed; /* only its pids */
    uint64_t rules, records;
    bool is_following, is_tracing;
};

/* Keeps the first cause. */
struct outcome {
    bool failed;
    struct error first, latest;
};

static void note(struct outcome *outcome, bool succeeded)
{
    if (succeeded || outcome->failed)
        return;
    outcome->failed = true;
    outcome->first = outcome->latest;
}

void session_list_events(struct buffer *names)
{
    char *list = tracefs_instance_file_read(NULL, "available_events", NULL);

    buffer_format(names, "%s" MARKER_EVENT "\n", list ? list : "");
    free(list);
}

/* A new instance takes over the threads that the main one follows by now. */
static bool follow_like_main(struct session *session, struct instance *instance,
                             struct error *error)
{
    char *tids =
        tracefs_instance_file_read(session->instances[PLACE_MAIN].handle, "set_event_pid", NULL);
    bool follows = tids && *tids ? instance_follow(instance, text_of(tids), error)
                                 : error_set(error, "the processes to follow have ended");

    free(tids);
    return follows;
}

static bool open_instance(struct session *session, enum place place, struct error *error)
{
    static const char *const suffixes[PLACE_COUNT] = {"_tasks", "", "_anywhere"};
    struct instance *instance = &session->instances[place];
    size_t cpus = (size_t)max_i64(1, sysconf(_SC_NPROCESSORS_ONLN));
    size_t size = session->settings->buffer ?: min_size(BUFFER_DEFAULT, ALL_BUFFERS_DEFAULT / cpus);
    char name[sizeof session->name + 16];

    if (instance->handle)
        return true;
    snprintf(name, sizeof name, "%s%s", session->name, suffixes[place]);
    if (!instance_create(instance, name, place == PLACE_TASKS ? SIDE_BUFFER : size, error))
        return false;
    if ((place != PLACE_TASKS || !session->is_following ||
         follow_like_main(session, instance, error)) &&
        reader_add(session->flow->reader, instance->handle, (int)place, error))
        return true;
    instance_destroy(instance);
    return false;
}

struct session *session_open(struct output *output, const struct kernel_settings *settings,
                             const char *host, struct error *error)
{
    const char *tracefs = privilege_tracefs(error);

    if (!tracefs)
        return NULL;
    struct session *session = must_calloc(1, sizeof *session);
    session->settings = settings;
    session->constants = (struct pushdown_constants){text_of(host), output->uid};
    /* Agents in different containers may have the same process id. */
    snprintf(session->name, sizeof session->name, OWN_PREFIX "%d_%08x", getpid(),
             (uint32_t)clock_raw_now());
    session->uprobes.group = session->name;
    session->flow = flow_new(output, settings, host);
    if (!janitor_start(&session->janitor, tracefs, session->name, error) ||
        !open_instance(session, PLACE_MAIN, error)) {
        session_close(session);
        return NULL;
    }
    const char *own_mount = after_prefix(tracefs, "/proc/self");
    char *path = own_mount
                     ? must_format("/proc/%d%s/instances/%s", getpid(), own_mount, session->name)
                     : must_format("%s/instances/%s", tracefs, session->name);
    board_post_string(METRIC_KERNEL_INSTANCE, NULL, path);
    free(path);
    return session;
}

static void switch_all(struct session *session, bool on)
{
    for (size_t i = 0; i < PLACE_COUNT; i++)
        if (session->instances[i].handle)
            (on ? tracefs_trace_on : tracefs_trace_off)(session->instances[i].handle);
}

void session_close(struct session *session)
{
    switch_all(session, false);
    flow_drain(session->flow, false, NO_HURRY);
    for (const struct channel *channel = session->flow->channels; channel; channel = channel->next)
        board_remove(INDOM_KERNEL_EVENT, channel->name);
    board_withdraw(METRIC_KERNEL_INSTANCE, NULL);
    flow_free(session->flow);
    for (size_t i = PLACE_COUNT; i-- > 0;)
        instance_destroy(&session->instances[i]);
    uprobes_remove(&session->uprobes);
    janitor_dismiss(&session->janitor);
    wishes_clear(&session->followed);
    free(session);
}

static void follow_listed(struct session *session, const char *tids)
{
    char *end;

    for (long tid; tids && (tid = strtol(tids, &end, 10)) > 0; tids = end)
        tasks_follow(session->flow->tasks, (int32_t)tid);
}

static bool follow(struct session *session, int32_t pid, struct error *error)
{
    size_t known = session->followed.pid_count;
    struct buffer tids = {0};

    if (!processes_have_kernel_ids())
        return error_set(error, "processes cannot be followed from inside a PID namespace, whose "
                                "ids the kernel's tracer does not know");
    wishes_add_pid(&session->followed, pid);
    if (session->followed.pid_count == known)
        return true;
    bool follows = processes_list_family(pid, &tids) ||
                   error_set(error, "there is no process %d to follow", pid);
    for (size_t i = 0; i < PLACE_ANYWHERE; i++)
        if (follows && session->instances[i].handle)
            follows = instance_follow(&session->instances[i], buffer_text(&tids), error);
    if (follows)
        follow_listed(session, buffer_string(&tids));
    else
        session->followed.pid_count--;
    session->is_following |= follows;
    buffer_free(&tids);
    return follows;
}

/* Puts the events of each uprobe in the place of its definition. */
static void define_uprobes(struct session *session, const struct wishes *wishes,
                           struct wishes *plain, struct outcome *outcome)
{
    for (const struct wish *wish = wishes->all; wish < wishes->all + wishes->count; wish++) {
        if (!uprobe_is_definition(wish->pattern)) {
            wishes_add(plain, wish->action, text_of(wish->pattern));
            continue;
        }
        const struct uprobe *uprobe =
            uprobes_define(&session->uprobes, session->settings, wish->pattern, &outcome->latest);
        note(outcome, uprobe || wish->action == CONTROL_DISABLE);
        for (int half = 0; uprobe && half <= uprobe->has_return; half++) {
            char *name =
                must_format(UPROBE_PREFIX "%s_%s", half ? "exit" : "enter", uprobe->function);
            wishes_add(plain, wish->action, text_of(name));
            free(name);
        }
    }
}

static bool tracks_tasks(const char *name)
{
    return strcmp(name, "task:task_newtask") == 0 || strcmp(name, "task:task_rename") == 0 ||
           strcmp(name, "sched:sched_process_exit") == 0;
}

/* What a channel is to do under a new plan. */
struct order {
    struct channel *channel;
    struct treatment treatment;
    struct buffer filter;
    bool enabled;
};

static struct channel *channel_for(struct session *session, const char *name)
{
    char *event = uprobes_event(&session->uprobes, name);

    if (!event) {
        event = must_strdup(name);
        event[strcspn(event, ":")] = '/';
    }
    struct channel *channel = flow_channel(session->flow, name, event);
    free(event);
    return channel;
}

/* The kernel may filter only what neither the rules nor the list of threads need. */
static void decide(const struct session *session, struct order *order, enum use use,
                   const struct pairing_need *need)
{
    bool is_marker = strcmp(need->name, MARKER_EVENT) == 0;
    bool is_needed = need->rules || tracks_tasks(need->name);
    enum pushdown pushed = tracepoint_push_down(
        order->channel->tracepoint, session->settings->filter, &session->constants, &order->filter);

    if (pushed == PUSHDOWN_NONE_PASS)
        use = USE_NONE;
    /* Testing a point again costs little, and covers the moment while the kernel's filter changes.
     */
    if (pushed == PUSHDOWN_EXACT && (is_needed || is_marker || use == USE_POINT))
        pushed = PUSHDOWN_PARTLY;
    if (is_needed || is_marker)
        order->filter.length = 0;
    bool anywhere = need->anywhere && session->is_following;
    order->enabled = use != USE_NONE || is_needed;
    order->treatment = (struct treatment){
        .use = use,
        .rules = need->rules,
        .place = anywhere                         ? PLACE_ANYWHERE
                 : use != USE_NONE || need->rules ? PLACE_MAIN
                                                  : PLACE_TASKS,
        .needs_filter = pushed == PUSHDOWN_PARTLY,
        .may_be_foreign = anywhere || is_marker,
        .tracks_tasks = tracks_tasks(need->name),
    };
}

/* Returns an order for each event that is to be on, and one with no channel after them. */
static struct order *write_orders(struct session *session, const struct plan *plan,
                                  struct outcome *outcome)
{
    struct order *orders = must_calloc(plan->count + 1, sizeof *orders), *next = orders;
    bool names_threads = filter_tree(session->settings->filter) != NULL;

    session->is_tracing = false;
    for (size_t i = 0; i < plan->count; i++) {
        session->is_tracing |= plan_traces(plan, i);
        names_threads |= plan->uses[i] == USE_POINT || plan->needs[i].rules;
    }
    for (size_t i = 0; session->is_tracing && i < plan->count; i++) {
        const char *name = plan->needs[i].name;
        if (!plan_traces(plan, i) && !(names_threads && tracks_tasks(name)))
            continue;
        if ((next->channel = channel_for(session, name)))
            decide(session, next++, plan->uses[i], &plan->needs[i]);
        else
            note(outcome, error_set(&outcome->latest, "cannot read the format of %s", name));
    }
    return orders;
}

static bool stays_on(const struct channel *channel, const struct order *orders)
{
    while (orders->channel && orders->channel != channel)
        orders++;
    return orders->enabled && orders->treatment.place == channel->treatment.place;
}

static void switch_off_others(struct session *session, const struct order *orders)
{
    for (struct channel *channel = session->flow->channels; channel; channel = channel->next) {
        if (!channel->enabled || stays_on(channel, orders))
            continue;
        instance_enable(&session->instances[channel->treatment.place], channel->event, false);
        board_remove(INDOM_KERNEL_EVENT, channel->name);
        channel->enabled = false;
    }
}

static bool carry_out(struct session *session, struct order *order, struct error *error)
{
    static const char *const uses[] = {"pairing", "count", "on"};
    struct channel *channel = order->channel;
    struct instance *instance = &session->instances[order->treatment.place];

    if (!open_instance(session, order->treatment.place, error))
        return false;
    if ((order->filter.length || channel->is_filtered) &&
        !instance_filter(instance, channel->event, buffer_string(&order->filter))) {
        instance_filter(instance, channel->event, "");
        order->filter.length = 0;
        order->treatment.needs_filter = true;
    }
    channel->is_filtered = order->filter.length > 0;
    flow_treat(session->flow, channel, &order->treatment);
    if (!channel->enabled && !(channel->enabled = instance_enable(instance, channel->event, true)))
        return error_set(error, "the kernel refuses to enable %s: %s", channel->name,
                         strerror(errno));
    if (order->treatment.place != PLACE_TASKS) {
        board_post_string(METRIC_KERNEL_EVENTS, channel->name, uses[order->treatment.use]);
        board_post_string(METRIC_KERNEL_FILTER, channel->name, buffer_string(&order->filter));
    }
    return true;
}

static void put_in_force(struct session *session, const struct plan *plan, struct outcome *outcome)
{
    struct order *orders = write_orders(session, plan, outcome);

    switch_off_others(session, orders);
    flow_drain(session->flow, false, NO_HURRY);
    pairing_finish(session->flow->pairing, clock_raw_now(), session->rules & ~plan->rules);
    session->rules = plan->rules;
    for (struct order *order = orders; order->channel; order++) {
        note(outcome, !order->enabled || carry_out(session, order, &outcome->latest));
        buffer_free(&order->filter);
    }
    switch_all(session, true);
    free(orders);
}

bool session_apply(struct session *session, const struct wishes *wishes, struct error *error)
{
    struct outcome outcome = {0};
    struct wishes plain = {0};
    struct buffer names = {0};
    struct plan plan;

    for (size_t i = 0; i < wishes->pid_count; i++)
        note(&outcome, follow(session, wishes->pids[i], &outcome.latest));
    /* With nobody to follow, the kernel would trace everybody. */
    if (wishes->pid_count == 0 || session->is_following)
        define_uprobes(session, wishes, &plain, &outcome);
    session_list_events(&names);
    uprobes_list(&session->uprobes, &names);
    plan_init(&plan, buffer_text(&names));
    note(&outcome, plan_grant(&plan, session->settings, &plain, &outcome.latest));
    put_in_force(session, &plan, &outcome);
    plan_free(&plan);
    buffer_free(&names);
    wishes_clear(&plain);
    *error = outcome.first;
    return !outcome.failed;
}

bool session_is_tracing(const struct session *session)
{
    return session->is_tracing;
}

bool session_lacks_uprobe(const struct session *session, const char *pattern)
{
    return after_prefix(pattern, UPROBE_PREFIX) && !uprobes_know(&session->uprobes, pattern);
}

const char *session_notice(struct session *session)
{
    return buffer_string(&session->uprobes.notice);
}

int session_drain(struct session *session, bool flush, uint64_t *records)
{
    struct flow *flow = session->flow;
    bool done = flow_drain(flow, flush, SLICE);
    uint64_t read = flow->client.records - session->records;

    session->records += read;
    *records += read;
    /* The births of threads may be among what was lost. */
    if (flow->has_lost && session->is_following) {
        char *tids = tracefs_instance_file_read(session->instances[PLACE_MAIN].handle,
                                                "set_event_pid", NULL);
        follow_listed(session, tids);
        free(tids);
    }
    flow->has_lost = false;
    return !done ? DRAIN_AGAIN : read > BUSY_RECORDS ? BUSY_PAUSE_MS : IDLE_PAUSE_MS;
}
