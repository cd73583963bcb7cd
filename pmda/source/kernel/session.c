#include "pmda/source/kernel/session.h"

#include "metrics/filter/tree.h"
#include "metrics/tracepoint/pushdown.h"
#include "pmda/counters/registry.h"
#include "pmda/clock/clock.h"
#include "pmda/source/kernel/cleanup.h"
#include "pmda/source/kernel/instance_set.h"
#include "pmda/source/kernel/privilege.h"
#include "pmda/source/kernel/uprobes.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define SLICE (20 * MILLISECOND)
#define NO_TIME_LIMIT (3600 * SECOND)

enum {
    IDLE_PAUSE_MS = 20,
    BUSY_PAUSE_MS = 2,
    BUSY_RECORDS = 500,
    BUNDLE_MIN = 8
};

struct kernel_session {
    const struct kernel_settings *settings;
    struct pushdown_constants constants;
    char name[48];
    struct cleanup cleanup;
    struct instance_set set;
    struct uprobes uprobes;
    struct flow *flow;
    uint64_t rules, records;
    bool is_tracing;
};

/* Keeps the first cause. */
struct first_error {
    bool failed;
    struct error first, latest;
};

static void note(struct first_error *errors, bool succeeded)
{
    if (succeeded || errors->failed)
        return;
    errors->failed = true;
    errors->first = errors->latest;
}

void session_list_events(struct buffer *names)
{
    char *list = tracefs_instance_file_read(NULL, "available_events", NULL);

    buffer_format(names, "%s" MARKER_EVENT "\n", list ? list : "");
    free(list);
}

struct kernel_session *session_open(struct output *output, const struct kernel_settings *settings,
                                    const char *host, struct error *error)
{
    const char *tracefs = privilege_tracefs(error);

    if (!tracefs)
        return NULL;
    struct kernel_session *session = must_calloc(1, sizeof *session);
    session->settings = settings;
    session->constants = (struct pushdown_constants){text_of(host), output->uid};
    /* Agents in different containers may have the same process id. */
    snprintf(session->name, sizeof session->name, OWN_PREFIX "%d_%08x", getpid(),
             (uint32_t)clock_raw_now());
    uprobes_init(&session->uprobes, session->name);
    session->flow = flow_new(output, settings, host);
    session->set =
        (struct instance_set){.name = session->name, .settings = settings, .flow = session->flow};
    if (!cleanup_start(&session->cleanup, tracefs, session->name, error) ||
        !instance_set_open(&session->set, INSTANCE_MAIN, error)) {
        session_close(session);
        return NULL;
    }
    const char *own_mount = after_prefix(tracefs, "/proc/self");
    char *path = own_mount
                     ? must_format("/proc/%d%s/instances/%s", getpid(), own_mount, session->name)
                     : must_format("%s/instances/%s", tracefs, session->name);
    registry_post_string(METRIC_KERNEL_INSTANCE, NULL, path);
    free(path);
    return session;
}

void session_close(struct kernel_session *session)
{
    instance_set_switch(&session->set, false);
    flow_drain(session->flow, false, NO_TIME_LIMIT);
    for (const struct kernel_channel *channel = session->flow->channels; channel;
         channel = channel->next)
        registry_remove(INDOM_KERNEL_EVENT, channel->name);
    registry_withdraw(METRIC_KERNEL_INSTANCE, NULL);
    flow_free(session->flow);
    instance_set_close(&session->set);
    uprobes_remove(&session->uprobes);
    cleanup_dismiss(&session->cleanup);
    free(session);
}

/* Puts the events of each uprobe in the place of its definition. */
static void define_uprobes(struct kernel_session *session, const struct trace_requests *requests,
                           struct trace_requests *plain, struct first_error *errors)
{
    for (const struct trace_request *request = requests->all;
         request < requests->all + requests->count; request++) {
        if (!probe_names_file(request->pattern)) {
            requests_add(plain, request->action, text_of(request->pattern));
            continue;
        }
        const struct trace_requests *events =
            uprobes_define(&session->uprobes, session->settings, request->pattern, &errors->latest);
        note(errors, events || request->action == CONTROL_DISABLE);
        for (size_t i = 0; events && i < events->count; i++)
            requests_add(plain, request->action, text_of(events->all[i].pattern));
    }
}

static bool tracks_tasks(const char *name)
{
    return strcmp(name, "task:task_newtask") == 0 || strcmp(name, "task:task_rename") == 0 ||
           strcmp(name, "sched:sched_process_exit") == 0;
}

/* What a channel is to do under a new plan. */
struct channel_setup {
    struct kernel_channel *channel;
    struct treatment treatment;
    struct buffer filter;
    bool enabled;
};

/* The kernel's SYSTEM/EVENT for each place at which an event can happen, and then NULL. */
static char *site_of(const struct kernel_session *session, const char *name, size_t index)
{
    if (probe_has_prefix(name))
        return uprobes_site(&session->uprobes, name, index);
    char *event = index == 0 ? must_strdup(name) : NULL;
    if (event)
        event[strcspn(event, ":")] = '/';
    return event;
}

/* The kernel may filter only what neither the rules nor the list of threads need. */
static void decide(const struct kernel_session *session, struct channel_setup *setup, enum use use,
                   const struct pairing_need *need)
{
    bool is_marker = strcmp(need->name, MARKER_EVENT) == 0;
    bool is_needed = need->rules || tracks_tasks(need->name);
    enum pushdown pushed = tracepoint_push_down(
        setup->channel->tracepoint, session->settings->filter, &session->constants, &setup->filter);

    if (pushed == PUSHDOWN_NONE_PASS)
        use = USE_NONE;
    /* Testing a point again costs little, and covers the moment while the kernel's filter changes.
     */
    if (pushed == PUSHDOWN_EXACT && (is_needed || is_marker || use == USE_POINT))
        pushed = PUSHDOWN_PARTLY;
    if (is_needed || is_marker)
        setup->filter.length = 0;
    bool anywhere = need->anywhere && session->set.is_following;
    setup->enabled = use != USE_NONE || is_needed;
    setup->treatment = (struct treatment){
        .use = use,
        .rules = need->rules,
        .role = anywhere                         ? INSTANCE_ANYWHERE
                : use != USE_NONE || need->rules ? INSTANCE_MAIN
                                                 : INSTANCE_TASKS,
        .needs_filter = pushed == PUSHDOWN_PARTLY,
        .may_be_foreign = anywhere || is_marker,
        .tracks_tasks = tracks_tasks(need->name),
    };
}

/* Returns a setup for each event that is to be on, and one with no channel after them. */
static struct channel_setup *plan_channels(struct kernel_session *session,
                                           const struct tracing_plan *plan,
                                           struct first_error *errors)
{
    ARRAY_OF(struct channel_setup) setups = {0};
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
        char *event;
        for (size_t site = 0; (event = site_of(session, name, site)); site++) {
            struct channel_setup setup = {.channel = flow_channel(session->flow, name, event)};
            free(event);
            if (!setup.channel) {
                note(errors, error_set(&errors->latest, "cannot read the format of %s", name));
                continue;
            }
            decide(session, &setup, plan->uses[i], &plan->needs[i]);
            *ARRAY_PUSH(setups) = setup;
        }
    }
    *ARRAY_PUSH(setups) = (struct channel_setup){0};
    return setups.items;
}

static bool is_wanted(const struct kernel_channel *channel, const struct channel_setup *setups)
{
    while (setups->channel && setups->channel != channel)
        setups++;
    return setups->enabled && setups->treatment.role == channel->treatment.role;
}

/* Whether the kernel's event for `channel` stays on. */
static bool stays_on(const struct kernel_channel *channel, const struct channel_setup *setups)
{
    for (size_t i = 0; i < channel->members.count; i++)
        if (!is_wanted(channel->members.items[i], setups))
            return false;
    return channel->members.count || is_wanted(channel, setups);
}

static struct instance *instance_of(struct kernel_session *session,
                                    const struct kernel_channel *channel)
{
    return &session->set.instances[channel->treatment.role];
}

static void switch_off(struct kernel_session *session, struct kernel_channel *channel)
{
    instance_enable(instance_of(session, channel), channel->event, false);
    if (channel->is_filtered)
        instance_filter(instance_of(session, channel), channel->event, "");
    registry_remove(INDOM_KERNEL_EVENT, channel->name);
    channel->enabled = channel->is_filtered = false;
    for (size_t i = 0; i < channel->members.count; i++) {
        struct kernel_channel *member = channel->members.items[i];
        registry_remove(INDOM_KERNEL_EVENT, member->name);
        member->enabled = false;
        member->bundle = NULL;
    }
}

/* NULL unless the channel is a uprobe that is about to be enabled, and needs nothing of its own. */
static const char *shape_to_bundle(const struct kernel_session *session,
                                   const struct channel_setup *setup)
{
    bool is_plain = setup->filter.length == 0 && setup->treatment.role == INSTANCE_MAIN;

    return setup->enabled && !setup->channel->enabled && is_plain
               ? uprobes_shape(&session->uprobes, setup->channel->event)
               : NULL;
}

/* Enables `first` and the later ones of its shape together, if there are enough of them. */
static void bundle_alike(struct kernel_session *session, const struct channel_setup *first)
{
    const char *shape = shape_to_bundle(session, first);
    ARRAY_OF(struct kernel_channel *) members = {0};
    ARRAY_OF(const char *) events = {0};

    for (const struct channel_setup *setup = first; shape && setup->channel; setup++)
        if (strcmp(shape_to_bundle(session, setup) ?: "", shape) == 0) {
            *ARRAY_PUSH(members) = setup->channel;
            *ARRAY_PUSH(events) = setup->channel->event;
        }
    char *event = events.count < BUNDLE_MIN
                      ? NULL
                      : uprobes_bundle(&session->uprobes, events.items, events.count);
    struct kernel_channel *bundle = event ? flow_channel(session->flow, event, event) : NULL;
    if (bundle) {
        flow_treat(session->flow, bundle, &(struct treatment){.role = INSTANCE_MAIN});
        bundle->enabled = instance_enable(instance_of(session, bundle), event, true);
    }
    for (size_t i = 0; bundle && bundle->enabled && i < members.count; i++) {
        *ARRAY_PUSH(bundle->members) = members.items[i];
        members.items[i]->bundle = bundle;
        members.items[i]->enabled = true;
    }
    free(event);
    free(events.items);
    free(members.items);
}

static bool set_up_channel(struct kernel_session *session, struct channel_setup *setup,
                           struct error *error)
{
    static const char *const uses[] = {"pairing", "count", "on"};
    struct kernel_channel *channel = setup->channel;
    struct instance *instance = &session->set.instances[setup->treatment.role];

    if (!instance_set_open(&session->set, setup->treatment.role, error))
        return false;
    if ((setup->filter.length || channel->is_filtered) &&
        (channel->bundle ||
         !instance_filter(instance, channel->event, buffer_string(&setup->filter)))) {
        instance_filter(instance, channel->event, "");
        setup->filter.length = 0;
        setup->treatment.needs_filter = true;
    }
    channel->is_filtered = setup->filter.length > 0;
    flow_treat(session->flow, channel, &setup->treatment);
    if (!channel->enabled && !(channel->enabled = instance_enable(instance, channel->event, true)))
        return error_set(error, "the kernel refuses to enable %s: %s", channel->name,
                         strerror(errno));
    if (setup->treatment.role != INSTANCE_TASKS) {
        registry_post_string(METRIC_KERNEL_EVENTS, channel->name, uses[setup->treatment.use]);
        registry_set_owner(INDOM_KERNEL_EVENT, channel->name,
                           &(struct counter_owner){.source = SOURCE_KERNEL,
                                                   .uid = session->constants.uid,
                                                   .audience = sink_audience("kernel", "")});
        registry_post_string(METRIC_KERNEL_FILTER, channel->name, buffer_string(&setup->filter));
    }
    return true;
}

static void apply_plan(struct kernel_session *session, const struct tracing_plan *plan,
                       struct first_error *errors)
{
    struct channel_setup *setups = plan_channels(session, plan, errors);
    int64_t gap = 0;

    for (struct kernel_channel *channel = session->flow->channels; channel;
         channel = channel->next) {
        if (!channel->enabled || channel->bundle || stays_on(channel, setups))
            continue;
        /* The rest of a bundle is off until it has a new one. */
        for (size_t i = 0; !gap && i < channel->members.count; i++)
            gap = is_wanted(channel->members.items[i], setups) ? clock_raw_now() : 0;
        switch_off(session, channel);
    }
    flow_drain(session->flow, false, NO_TIME_LIMIT);
    pairing_finish(session->flow->pairing, clock_raw_now(), session->rules & ~plan->rules);
    session->rules = plan->rules;
    for (struct channel_setup *setup = setups; setup->channel; setup++) {
        bundle_alike(session, setup);
        note(errors, !setup->enabled || set_up_channel(session, setup, &errors->latest));
        buffer_free(&setup->filter);
    }
    if (gap)
        flow_lose(session->flow, gap);
    flow_drop_disabled(session->flow);
    instance_set_switch(&session->set, true);
    free(setups);
}

bool session_apply(struct kernel_session *session, const struct trace_requests *requests,
                   struct error *error)
{
    struct first_error errors = {0};
    struct trace_requests plain = {0};
    struct buffer names = {0};
    struct tracing_plan plan;

    for (size_t i = 0; i < requests->pid_count; i++)
        note(&errors, instance_set_follow(&session->set, requests->pids[i], &errors.latest));
    /* With nobody to follow, the kernel would trace everybody. */
    if (requests->pid_count == 0 || session->set.is_following)
        define_uprobes(session, requests, &plain, &errors);
    session_list_events(&names);
    uprobes_list(&session->uprobes, &names);
    plan_init(&plan, buffer_text(&names));
    note(&errors, plan_apply(&plan, session->settings, &plain, &errors.latest));
    apply_plan(session, &plan, &errors);
    plan_free(&plan);
    buffer_free(&names);
    requests_clear(&plain);
    *error = errors.first;
    return !errors.failed;
}

bool session_check(struct kernel_session *session, int64_t since)
{
    size_t expected = 0, found = 0;
    struct flow *flow = session->flow;
    bool is_intact = true;

    for (const struct kernel_channel *channel = flow->channels; channel; channel = channel->next)
        expected += !channel->bundle && strcmp(channel->name, MARKER_EVENT) != 0;
    for (size_t i = 0; i < INSTANCE_COUNT; i++)
        found += instance_count_enabled(&session->set.instances[i]);
    for (struct kernel_channel *channel = flow->channels; found < expected && channel;
         channel = channel->next) {
        if (!channel->enabled || channel->bundle ||
            instance_is_enabled(instance_of(session, channel), channel->event))
            continue;
        switch_off(session, channel);
        is_intact = false;
    }
    if (is_intact)
        return true;
    flow_drain(flow, false, NO_TIME_LIMIT);
    flow_drop_disabled(flow);
    flow_lose(flow, since);
    return false;
}

bool session_is_tracing(const struct kernel_session *session)
{
    return session->is_tracing;
}

bool session_lacks_uprobe(const struct kernel_session *session, const char *pattern)
{
    return probe_has_prefix(pattern) && !uprobes_know(&session->uprobes, pattern);
}

const char *session_notice(struct kernel_session *session)
{
    return session->uprobes.notice.message;
}

int session_drain(struct kernel_session *session, bool flush, uint64_t *records)
{
    struct flow *flow = session->flow;
    bool done = flow_drain(flow, flush, SLICE);
    uint64_t read = flow->client.records - session->records;

    session->records += read;
    *records += read;
    if (flow->has_lost)
        instance_set_recall_followed(&session->set);
    flow->has_lost = false;
    return !done ? DRAIN_AGAIN : read > BUSY_RECORDS ? BUSY_PAUSE_MS : IDLE_PAUSE_MS;
}
