#include "pmda/source/process/monitor.h"

#include "pmda/source/process/counters.h"
#include "pmda/source/process/findings.h"
#include "pmda/source/process/job.h"
#include "pmda/source/process/shell_spans.h"
#include "pmda/source/process/proc/names.h"
#include "pmda/source/process/spans.h"
#include "pmda/source/process/untraced.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#define HORIZON_TIMEOUT (5 * SECOND)
/* The ring source changes the tree too, and does not always say so. */
#define LONGEST_PASS_INTERVAL (6 * STEADY_LOOK_INTERVAL)
#define LEAST_AGE (2 * MILLISECOND)

enum {
    GENERATIONS_A_PASS = 16,
    DORMANT_A_LOOK = 48, /* more than these are checked less often */
    DESCRIPTORS_FOR_OTHERS = 512
};

static int64_t now(void)
{
    return clock_read(CLOCK_MONOTONIC_RAW);
}

static struct watched_user *user_of(struct monitor *monitor, uint32_t uid)
{
    bool is_new;
    struct watched_user *user =
        table_value(&monitor->users, table_add(&monitor->users, KEY_OF(uid), &is_new));
    struct rlimit limit;

    if (is_new && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        size_t spare = limit.rlim_cur - min_size(limit.rlim_cur / 2, DESCRIPTORS_FOR_OTHERS);
        user->uid = uid;
        user->rings = monitor->rings;
        user->descriptors_max = uid == geteuid() ? spare / 2 : spare / 16;
        explainer_init(&user->explainer);
    }
    return user;
}

static void forget_idle_users(struct monitor *monitor)
{
    for (uint32_t i = 0; i < table_limit(&monitor->users); i++) {
        struct watched_user *user = table_value(&monitor->users, i);
        if (!user || user->samplers)
            continue;
        explainer_free(&user->explainer);
        free(user->cpu_users.all.items);
        table_remove(&monitor->users, i);
    }
}

static bool resume_span(void *monitor, const struct event *span, int64_t start, uint64_t owner,
                        struct span_end *end)
{
    if (owner)
        spans_resume(&((struct monitor *)monitor)->tree, span, start, owner);
    *end = (struct span_end){.time = start, .stamp = STAMP_RAW, .state = SPAN_UNFINISHED};
    return !owner;
}

/* Within a batch. */
static void tell_of_lapse(struct monitor *monitor, uint32_t uid)
{
    bool is_new;

    table_add(&monitor->told, KEY_OF(uid), &is_new);
    if (is_new)
        spans_report_lapse(monitor->sink, uid, monitor->lapse.from ?: monitor->lapse.until,
                           monitor->lapse.until);
}

static void tell_if_in_lapse(struct monitor *monitor, const struct process *process)
{
    if (process->birth < monitor->lapse.until && !process->is_elsewhere &&
        (!process->end || process->end > monitor->lapse.from))
        tell_of_lapse(monitor, process->uid);
}

void monitor_take_lapse(struct monitor *monitor, struct lapse lapse)
{
    monitor->lapse = lapse;
    table_clear(&monitor->told);
    sink_begin_batch(monitor->sink);
    for (const struct process *process = monitor->tree.eldest; process; process = process->younger)
        tell_if_in_lapse(monitor, process);
    sink_commit(monitor->sink, NULL);
}

void monitor_open(struct monitor *monitor, struct sink *sink, const char *rings)
{
    char *sh = realpath("/bin/sh", NULL);

    *monitor = (struct monitor){.sink = sink,
                                .rings = rings,
                                .tree.sh_is_bash = is_traceable_shell(sh),
                                .opened_at = now(),
                                .epoll = epoll_create1(EPOLL_CLOEXEC),
                                .buffers = epoll_create1(EPOLL_CLOEXEC),
                                .wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                .users.value_size = sizeof(struct watched_user),
                                .tree.traced_uid = geteuid()};
    free(sh);
    epoll_ctl(monitor->epoll, EPOLL_CTL_ADD, monitor->wake,
              &(struct epoll_event){.events = EPOLLIN | EPOLLET});
    for (bool is_done = false; !is_done;) {
        sink_begin_batch(sink);
        is_done = sink_visit_spans(sink, resume_span, monitor);
        sink_commit(sink, NULL);
    }
    /* Processes that came and went while no agent ran are unknown. */
    monitor_take_lapse(monitor, (struct lapse){.until = monitor->opened_at});
}

static void release_process(struct process *process)
{
    counters_remove(&process->counters);
    sampler_free(process->sampler);
    process->sampler = NULL;
}

void monitor_close(struct monitor *monitor)
{
    for (struct process *process = monitor->tree.eldest; process; process = process->younger) {
        release_process(process);
        process->parent = NULL;
    }
    while (monitor->tree.eldest)
        tree_remove(&monitor->tree, NULL, monitor->tree.eldest);
    profiler_close(&monitor->profiler);
    forget_idle_users(monitor);
    table_clear(&monitor->users);
    table_clear(&monitor->told);
    orphans_free(&monitor->orphans);
    hash_table_free(&monitor->tree.by_pid);
    perf_reader_close(&monitor->tree.tracer);
    free(monitor->due.items);
    free(monitor->dormant.items);
    close(monitor->wake);
    close(monitor->buffers);
    close(monitor->epoll);
}

void monitor_take_request(struct monitor *monitor, const struct job_request *request)
{
    struct process *root =
        job_take_request(&monitor->tree, monitor->sink, monitor->buffers, request);

    monitor->next_pass = 0;
    monitor->has_started_job |= request->kind == JOB_START;
    /* The job was an earlier agent's, which may have left no span to tell of it. */
    if (request->is_again || (request->kind == JOB_EXIT && !monitor->has_started_job)) {
        sink_begin_batch(monitor->sink);
        tell_of_lapse(monitor, geteuid());
        sink_commit(monitor->sink, NULL);
    }
    if (root && request->subreaper)
        orphans_expect(&monitor->orphans, root, request->subreaper);
}

/* What a script leaves behind is watched only until it ends itself. */
static bool is_wanted(const struct process *process)
{
    while (process && !process->is_of_job && !process->shell_spans.count)
        process = process->parent;
    return process;
}

/* Returns whether there were any. */
static bool take_wake_ups(struct monitor *monitor)
{
    struct epoll_event events[64];
    bool has_any = false;

    for (int count = COUNT_OF(events); count == COUNT_OF(events);) {
        count = epoll_wait(monitor->epoll, events, COUNT_OF(events), 0);
        for (int i = 0; i < count; i++)
            if (events[i].data.ptr)
                ((struct process_sampler *)events[i].data.ptr)->has_woken = true;
        has_any |= count > 0;
    }
    return has_any;
}

/* Returns whether any has run. */
static bool check_dormant(struct monitor *monitor)
{
    int64_t time = now();
    bool has_run = false;

    for (size_t i = 0; i < monitor->dormant.count; i++)
        has_run |= !sampler_is_still_dormant(monitor->dormant.items[i], time);
    monitor->next_check =
        next_on_grid(time, STEADY_LOOK_INTERVAL *
                               min_i64(4, 1 + (int64_t)monitor->dormant.count / DORMANT_A_LOOK));
    return has_run;
}

/* Most such are about to end, which perf tells. A look would hold them up, and their ends would
 * each bring another pass. */
static bool is_too_young(const struct process_tree *tree, const struct process *process)
{
    return process->is_exact && process->parent && !process->last_record &&
           tree->read_until - process->birth < LEAST_AGE;
}

/* Within a batch. After the first generation, only those that have never been looked at. */
static void choose_due(struct monitor *monitor, bool takes_all)
{
    int64_t time = now() + LOOK_INTERVAL / 4;
    struct watched_user *user = NULL;

    monitor->due.count = 0;
    for (uint32_t i = 0; i < table_limit(&monitor->users); i++)
        if ((user = table_value(&monitor->users, i)))
            user->explainer.files.likely.count = 0;
    user = NULL;
    for (struct process *process = monitor->tree.eldest; process; process = process->younger) {
        if (process->sampler && process->sampler->is_stopped && !process->sampler->end &&
            !process->end && !process->sampler->waits.count && is_wanted(process)) {
            release_process(process);
            process->resumed_at = now();
        }
        struct process_sampler *sampler = process->sampler;
        if (process->end && (!sampler || sampler->end))
            continue;
        user = user && user->uid == process->uid ? user : user_of(monitor, process->uid);
        *ARRAY_PUSH(user->explainer.files.likely) = process->pid;
        if (!sampler && is_too_young(&monitor->tree, process))
            continue;
        if (sampler && !(takes_all && (sampler->has_woken || process->end || process->last_record ||
                                       sampler->due <= time ||
                                       (sampler->dormant_cpu >= 0 && !is_wanted(process)))))
            continue;
        if (sampler && !sampler->is_stopped && !is_wanted(process))
            sampler_stop(sampler, now());
        *ARRAY_PUSH(monitor->due) = (struct due_process){
            process, process->is_exact,
            max_i64(process->birth, max_i64(process->resumed_at, monitor->opened_at)),
            process->found_at};
    }
}

/* Outside a batch. Of the process it reads only what never changes, or is this thread's. */
static void look_at(struct monitor *monitor, struct due_process due)
{
    struct process *process = due.process;
    bool is_first = !process->sampler;

    if (is_first)
        process->sampler = sampler_new(user_of(monitor, process->uid), process->pid, due.start,
                                       due.found_at, monitor->epoll);
    if (!process->sampler || process_is_held(process))
        return;
    sampler_look(process->sampler, !due.is_exact || (is_first && process->is_attached));
    if (due.is_exact)
        profiler_consider(&monitor->profiler, process->sampler);
    counters_post(&process->counters, process->uid, process->pid, process->sampler);
}

/* Returns whether it has found processes that are still to be looked at. */
static bool look_at_generation(struct monitor *monitor, bool is_first)
{
    id_list orphans = {0};

    sink_begin_batch(monitor->sink);
    tree_catch_up(&monitor->tree);
    choose_due(monitor, is_first);
    bool adopts = is_first && monitor->orphans.job && !monitor->orphans.job->is_exact;
    sink_commit(monitor->sink, NULL);

    for (size_t i = 0; i < monitor->due.count; i++)
        look_at(monitor, monitor->due.items[i]);
    if (adopts)
        orphans_list(&monitor->orphans, &orphans);

    sink_begin_batch(monitor->sink);
    tree_catch_up(&monitor->tree);
    for (size_t i = 0; i < monitor->due.count; i++)
        findings_take(&monitor->tree, monitor->due.items[i].process);
    for (size_t i = monitor->due.count; i-- > 0;) {
        struct process *process = monitor->due.items[i].process;
        if (process->sampler && !process->is_exact)
            process_set_children_cpu(process, process->sampler->stat.children_cpu);
    }
    if (adopts)
        findings_add_children(&monitor->tree, monitor->orphans.job, &orphans,
                              now() - 2 * STEADY_LOOK_INTERVAL, true);
    bool has_unseen = monitor->tree.youngest && !monitor->tree.youngest->sampler &&
                      !monitor->tree.youngest->end && !monitor->tree.youngest->is_exact &&
                      !monitor->tree.youngest->awaits_report;
    sink_commit(monitor->sink, NULL);
    free(orphans.items);
    return has_unseen;
}

static void report_losses(struct monitor *monitor)
{
    struct process_tree *tree = &monitor->tree;
    struct profiler *profiler = &monitor->profiler;

    if (tree->lost_at)
        spans_report_loss(monitor->sink, tree->traced_uid, LOSS_KERNEL_OVERRUN,
                          tree->lost ?: COUNT_UNKNOWN, tree->lost_at);
    if (profiler->lost)
        spans_report_loss(monitor->sink, tree->traced_uid, LOSS_KERNEL_OVERRUN, profiler->lost,
                          profiler->lost_at);
    if (tree->has_refused)
        spans_report_loss(monitor->sink, tree->refused_uid, LOSS_AGENT_LIMIT, COUNT_UNKNOWN, now());
    tree->lost = tree->lost_at = profiler->lost = tree->has_refused = 0;
    for (uint32_t i = 0; i < table_limit(&monitor->users); i++) {
        struct watched_user *user = table_value(&monitor->users, i);
        if (user && user->has_met_limit && now() - user->limit_reported > SECOND) {
            spans_report_loss(monitor->sink, user->uid, LOSS_AGENT_LIMIT, COUNT_UNKNOWN,
                              user->limit_reported = now());
            user->has_met_limit = false;
        }
    }
}

/* Within a batch. Returns when the process next needs a pass, or 0 if a flush has to wait for it.
 */
static int64_t write_process(struct monitor *monitor, struct process *process, int64_t horizon,
                             bool flush)
{
    if (process->awaits_report && process->end && now() - process->end > REPORT_TIMEOUT)
        process->awaits_report = false;
    if (process->end && process->sampler && !process->sampler->end)
        return 0;
    if (untraced_judge(monitor->sink, process, horizon, flush))
        spans_write(monitor->sink, process, horizon, flush);
    if (process->has_ended_spans) {
        release_process(process);
        return INT64_MAX;
    }
    if (process->end)
        return flush && !process->awaits_report ? 0 : now() + STEADY_LOOK_INTERVAL;
    if (process->sampler && process->sampler->dormant_cpu >= 0)
        *ARRAY_PUSH(monitor->dormant) = process->sampler;
    return process->sampler ? process->sampler->due : now() + LOOK_INTERVAL;
}

static int64_t make_pass(struct monitor *monitor, bool flush)
{
    struct process_tree *tree = &monitor->tree;
    int64_t next = INT64_MAX;
    bool has_job = false;

    monitor->dormant.count = 0;
    for (int generation = 0;
         generation < GENERATIONS_A_PASS && look_at_generation(monitor, generation == 0);
         generation++)
        continue;
    profiler_read(&monitor->profiler, flush);

    int64_t horizon = max_i64(shell_spans_horizon(), now() - HORIZON_TIMEOUT);
    sink_begin_batch(monitor->sink);
    report_losses(monitor);
    for (struct process *process = tree->eldest, *older = NULL, *younger; process;
         process = younger) {
        tell_if_in_lapse(monitor, process);
        next = min_i64(next, write_process(monitor, process, horizon, flush));
        spans_split_batch(monitor->sink);
        younger = process->younger;
        has_job |= process->is_of_job && !process->has_ended_spans;
        if (!process->has_ended_spans || process->holds || process->youngest_child ||
            process->shell_spans.count || horizon < process->end) {
            next = process->has_ended_spans && !process->youngest_child
                       ? min_i64(next, now() + STEADY_LOOK_INTERVAL)
                       : next;
            older = process;
            continue;
        }
        if (process == monitor->orphans.job)
            monitor->orphans.job = NULL;
        next = process->parent && process->parent->end ? min_i64(next, now() + STEADY_LOOK_INTERVAL)
                                                       : next;
        tree_remove(tree, older, process);
    }
    if (!has_job)
        perf_reader_close(&tree->tracer);
    sink_commit(monitor->sink, NULL);
    if (!has_job)
        profiler_close(&monitor->profiler);
    forget_idle_users(monitor);
    return next;
}

/* Every exit wakes whoever waits for perf's buffers, however empty they are, and the process that
 * is ending pays for that. None can fill in a short sleep. */
void monitor_plan_sleep(struct monitor *monitor, int64_t length)
{
    bool is_long = length > 2 * LOOK_INTERVAL;

    if (is_long != monitor->awaits_buffers)
        epoll_ctl(monitor->epoll, is_long ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, monitor->buffers,
                  &(struct epoll_event){.events = EPOLLIN | EPOLLET});
    monitor->awaits_buffers = is_long;
}

int64_t monitor_pass(struct monitor *monitor, bool flush)
{
    int64_t time = now() + LOOK_INTERVAL / 4;
    bool is_due = take_wake_ups(monitor) || flush || time >= monitor->next_pass ||
                  perf_reader_is_filling(&monitor->tree.tracer);

    if (flush || time >= monitor->next_check)
        is_due |= check_dormant(monitor);
    if (is_due)
        monitor->next_pass = min_i64(make_pass(monitor, flush), time + LONGEST_PASS_INTERVAL);
    return monitor->dormant.count ? min_i64(monitor->next_pass, monitor->next_check)
                                  : monitor->next_pass;
}
