#include "pmda/source/kernel/session.h"

#include "metrics/filter/tree.h"
#include "metrics/tracepoint/pushdown.h"
#include "pmda/counters/registry.h"
#include "pmda/clock/clock.h"
#include "pmda/source/kernel/leftovers.h"
#include "pmda/source/kernel/places.h"
#include "pmda/source/kernel/privilege.h"
#include "pmda/source/kernel/uprobes.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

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
    struct places places;
    struct uprobes uprobes;
    struct flow *flow;
    uint64_t rules, records;
    bool is_tracing;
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
    session->places =
        (struct places){.name = session->name, .settings = settings, .flow = session->flow};
    if (!janitor_start(&session->janitor, tracefs, session->name, error) ||
        !places_open(&session->places, PLACE_MAIN, error)) {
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

void session_close(struct session *session)
{
    places_switch(&session->places, false);
    flow_drain(session->flow, false, NO_HURRY);
    for (const struct channel *channel = session->flow->channels; channel; channel = channel->next)
        registry_remove(INDOM_KERNEL_EVENT, channel->name);
    registry_withdraw(METRIC_KERNEL_INSTANCE, NULL);
    flow_free(session->flow);
    places_close(&session->places);
    uprobes_remove(&session->uprobes);
    janitor_dismiss(&session->janitor);
    free(session);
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
    bool anywhere = need->anywhere && session->places.is_following;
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

static struct instance *instance_of(struct session *session, const struct channel *channel)
{
    return &session->places.instances[channel->treatment.place];
}

static void switch_off(struct session *session, struct channel *channel)
{
    instance_enable(instance_of(session, channel), channel->event, false);
    if (channel->is_filtered)
        instance_filter(instance_of(session, channel), channel->event, "");
    registry_remove(INDOM_KERNEL_EVENT, channel->name);
    channel->enabled = channel->is_filtered = false;
}

static bool carry_out(struct session *session, struct order *order, struct error *error)
{
    static const char *const uses[] = {"pairing", "count", "on"};
    struct channel *channel = order->channel;
    struct instance *instance = &session->places.instances[order->treatment.place];

    if (!places_open(&session->places, order->treatment.place, error))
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
        registry_post_string(METRIC_KERNEL_EVENTS, channel->name, uses[order->treatment.use]);
        registry_post_string(METRIC_KERNEL_FILTER, channel->name, buffer_string(&order->filter));
    }
    return true;
}

static void put_in_force(struct session *session, const struct plan *plan, struct outcome *outcome)
{
    struct order *orders = write_orders(session, plan, outcome);

    for (struct channel *channel = session->flow->channels; channel; channel = channel->next)
        if (channel->enabled && !stays_on(channel, orders))
            switch_off(session, channel);
    flow_drain(session->flow, false, NO_HURRY);
    pairing_finish(session->flow->pairing, clock_raw_now(), session->rules & ~plan->rules);
    session->rules = plan->rules;
    for (struct order *order = orders; order->channel; order++) {
        note(outcome, !order->enabled || carry_out(session, order, &outcome->latest));
        buffer_free(&order->filter);
    }
    flow_drop_disabled(session->flow);
    places_switch(&session->places, true);
    free(orders);
}

bool session_apply(struct session *session, const struct wishes *wishes, struct error *error)
{
    struct outcome outcome = {0};
    struct wishes plain = {0};
    struct buffer names = {0};
    struct plan plan;

    for (size_t i = 0; i < wishes->pid_count; i++)
        note(&outcome, places_follow(&session->places, wishes->pids[i], &outcome.latest));
    /* With nobody to follow, the kernel would trace everybody. */
    if (wishes->pid_count == 0 || session->places.is_following)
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

bool session_check(struct session *session, int64_t since)
{
    size_t expected = 0, found = 0;
    struct flow *flow = session->flow;
    bool is_intact = true;

    for (const struct channel *channel = flow->channels; channel; channel = channel->next)
        expected += strcmp(channel->name, MARKER_EVENT) != 0;
    for (size_t i = 0; i < PLACE_COUNT; i++)
        found += instance_count_enabled(&session->places.instances[i]);
    for (struct channel *channel = flow->channels; found < expected && channel;
         channel = channel->next) {
        if (instance_is_enabled(instance_of(session, channel), channel->event))
            continue;
        switch_off(session, channel);
        is_intact = false;
    }
    if (is_intact)
        return true;
    flow_drain(flow, false, NO_HURRY);
    flow_drop_disabled(flow);
    flow_lose(flow, since);
    return false;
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
    if (flow->has_lost)
        places_recall_followed(&session->places);
    flow->has_lost = false;
    return !done ? DRAIN_AGAIN : read > BUSY_RECORDS ? BUSY_PAUSE_MS : IDLE_PAUSE_MS;
}
