#include "pmda/source/process/monitor.h"

#include "pmda/counters/registry.h"
#include "pmda/source/process/counters.h"
#include "pmda/source/process/proc/credentials.h"
#include "pmda/source/process/shell_spans.h"
#include "pmda/source/process/spans.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#define REPORT_TIMEOUT (2 * SECOND)
#define HORIZON_TIMEOUT (5 * SECOND)

enum {
    GENERATIONS_A_PASS = 16,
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
        user->descriptors_max = uid == geteuid() ? spare / 4 * 3 : spare / 16;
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

void monitor_open(struct monitor *monitor, struct sink *sink)
{
    *monitor = (struct monitor){.sink = sink,
                                .epoll = epoll_create1(EPOLL_CLOEXEC),
                                .wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                .users.value_size = sizeof(struct watched_user),
                                .tree.traced_uid = geteuid()};
    epoll_ctl(monitor->epoll, EPOLL_CTL_ADD, monitor->wake,
              &(struct epoll_event){.events = EPOLLIN | EPOLLET});
    for (bool is_done = false; !is_done;) {
        sink_begin_batch(sink);
        is_done = sink_visit_spans(sink, resume_span, monitor);
        sink_commit(sink, NULL);
    }
    /* Processes that came and went while no agent ran are unknown. */
    struct table told = {0};
    sink_begin_batch(sink);
    for (const struct process *process = monitor->tree.eldest; process;
         process = process->younger) {
        bool is_new;
        table_add(&told, KEY_OF(process->uid), &is_new);
        if (is_new)
            spans_report_loss(sink, process->uid, LOSS_OTHER, COUNT_UNKNOWN, now(), 0);
    }
    sink_commit(sink, NULL);
    table_clear(&told);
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
    forget_idle_users(monitor);
    table_clear(&monitor->users);
    table_clear(&monitor->bystanders);
    hash_table_free(&monitor->tree.by_pid);
    task_tracer_close(&monitor->tree.tracer);
    free(monitor->due.items);
    close(monitor->wake);
    close(monitor->epoll);
}

/* The children are listed first: one that is born after the tracer follows its parent is followed
 * already, and the first look finds any from in between. */
static void attach(struct monitor *monitor, struct process *process)
{
    id_list threads = {0}, children = {0};

    proc_list(&threads, "/proc/%d/task", process->pid);
    for (size_t i = 0; i < threads.count; i++)
        proc_list_children(&children, process->pid, threads.items[i]);
    sink_begin_batch(monitor->sink);
    process->is_exact = threads.count > 0;
    for (size_t i = 0; process->is_exact && i < threads.count; i++)
        process->is_exact =
            task_tracer_follow(&monitor->tree.tracer, threads.items[i], monitor->epoll);
    process->threads = (int)threads.count;
    sink_commit(monitor->sink, NULL);
    for (size_t i = 0; i < children.count && process->is_attached; i++) {
        sink_begin_batch(monitor->sink);
        struct process *child = tree_find(&monitor->tree, process->uid, children.items[i], now());
        bool is_new = !child && children.items[i] != getppid();
        if (is_new)
            (child =
                 tree_add(&monitor->tree, process, process->uid, children.items[i], process->birth))
                ->is_attached = true;
        sink_commit(monitor->sink, NULL);
        if (is_new)
            attach(monitor, child);
    }
    free(threads.items);
    free(children.items);
}

static void start_adopting(struct monitor *monitor, struct process *root, int32_t subreaper)
{
    id_list children = {0};

    proc_list_children(&children, subreaper, subreaper);
    table_clear(&monitor->bystanders);
    for (size_t i = 0; i < children.count; i++)
        table_add(&monitor->bystanders, KEY_OF(children.items[i]), NULL);
    free(children.items);
    monitor->adopting = root;
    monitor->subreaper = subreaper;
}

static void take_exit(struct process *root, const struct job_request *request)
{
    root->awaits_report = false;
    root->has_status = true;
    root->wait_status = request->wait_status;
    root->end =
        min_i64(root->end ?: INT64_MAX, max_i64(min_i64(request->time, now()), root->birth));
    process_set_usage(root, USAGE_MAX_RSS, request->max_rss);
    process_set_usage(root, USAGE_MAJOR_FAULTS, request->major_faults);
    process_set_total_cpu(root, request->cpu);
}

void monitor_take_request(struct monitor *monitor, const struct job_request *request)
{
    struct process_tree *tree = &monitor->tree;
    uint32_t uid = geteuid();

    credentials_assume(uid, getegid());
    sink_begin_batch(monitor->sink);
    tree_catch_up(tree);
    struct process *root = tree_find(
        tree, uid, request->pid, request->kind == JOB_EXIT ? now() - 2 * REPORT_TIMEOUT : now());
    bool is_new = !root && request->kind != JOB_EXIT;
    if (is_new) {
        root = tree_add(tree, NULL, uid, request->pid, now());
        root->is_attached = request->kind == JOB_ATTACH;
        root->awaits_report = request->kind == JOB_START;
        root->parent_span = request->parent;
        memcpy(root->trace, request->trace, sizeof root->trace);
        if (root->is_attached && getrandom(root->trace, sizeof root->trace, 0) < 0)
            memcpy(root->trace, &root->serial, sizeof root->serial);
        if (!root->is_attached) {
            process_program(root)->id = root->job_span = request->id;
            process_program(root)->name = must_strdup(request->name);
        }
    }
    if (root && request->kind == JOB_EXIT)
        take_exit(root, request);
    else if (root)
        root->is_of_job = true;
    sink_commit(monitor->sink, NULL);
    if (is_new) {
        attach(monitor, root);
        registry_post_string(METRIC_PROCESS_LEVEL, NULL, root->is_exact ? "exact" : "sampled");
    }
    if (root && request->subreaper)
        start_adopting(monitor, root, request->subreaper);
}

/* What a script leaves behind is watched only until it ends itself. */
static bool is_wanted(const struct process *process)
{
    while (process && !process->is_of_job && !process->shell_spans.count)
        process = process->parent;
    return process;
}

static void take_wake_ups(struct monitor *monitor)
{
    struct epoll_event events[64];

    for (int count = COUNT_OF(events); count == COUNT_OF(events);) {
        count = epoll_wait(monitor->epoll, events, COUNT_OF(events), 0);
        for (int i = 0; i < count; i++)
            if (events[i].data.ptr)
                ((struct sampler *)events[i].data.ptr)->has_woken = true;
    }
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
        struct sampler *sampler = process->sampler;
        if (process->end && (!sampler || sampler->end))
            continue;
        user = user && user->uid == process->uid ? user : user_of(monitor, process->uid);
        *ARRAY_PUSH(user->explainer.files.likely) = process->pid;
        if (sampler && !(takes_all && (sampler->has_woken || process->end || process->last_record ||
                                       sampler->due <= time)))
            continue;
        if (sampler && !sampler->is_stopped && !is_wanted(process))
            sampler_stop(sampler, now());
        *ARRAY_PUSH(monitor->due) = process;
    }
}

/* Whether it is still a copy of the recorder, which has yet to let it run its program. */
static bool is_held(const struct process *process)
{
    return process->awaits_report && process->sampler->stat.is_forked &&
           !process->sampler->stat.is_exiting;
}

/* Outside a batch. Of the process it reads only what never changes, or is this thread's. */
static void look_at(struct monitor *monitor, struct process *process, bool is_exact, int64_t birth)
{
    bool is_first = !process->sampler;

    if (is_first)
        process->sampler =
            sampler_new(user_of(monitor, process->uid), process->pid, birth,
                        birth + (is_exact ? 2 * LOOK_INTERVAL : SECOND), monitor->epoll);
    if (!process->sampler || is_held(process))
        return;
    sampler_look(process->sampler, !is_exact || (is_first && process->is_attached));
    counters_post(&process->counters, process->uid, process->pid, process->sampler);
}

static void take_program(struct process *process, const struct sampler *sampler)
{
    struct program *last = process_program(process);
    bool is_known = !last->is_forked || sampler->stat.is_forked;

    if (!(is_known && process_complete_name(process, sampler->name))) {
        if (process->is_exact && !process->is_attached)
            return; /* it has renamed itself, or perf knows of a later program */
        process_exec(process, sampler->last_look, sampler->name);
        process_program(process)->is_forked = sampler->stat.is_forked;
    }
    last = process_program(process);
    process->is_shell = sampler->is_shell;
    free(last->command);
    last->command = sampler->command ? must_strdup(sampler->command) : NULL;
}

static void add_children(struct monitor *monitor, struct process *parent, const id_list *children,
                         int64_t since)
{
    for (size_t i = 0; i < children->count; i++) {
        struct process *child = tree_find(&monitor->tree, parent->uid, children->items[i], since);
        if (!child)
            tree_add(&monitor->tree, parent, parent->uid, children->items[i],
                     max_i64(since, parent->birth));
        else if (!child->parent && !child->job_span)
            process_set_parent(child, parent);
    }
}

static void take_end(struct process *process, const struct sampler *sampler)
{
    /* perf also stops at a program that gains privileges, and before a large one is torn down. */
    int64_t seen_alive = sampler ? sampler->last_seen : 0;
    bool is_late = !process->last_record || seen_alive > process->last_record;
    int64_t end = is_late ? (sampler ? sampler->end : now()) : process->last_record;

    if (process->last_record && process->parent &&
        process->parent->last_record >= process->last_record)
        end = min_i64(end, process->parent->last_record);
    process->end = process->end ?: end;
    if (sampler && sampler->has_status && !process->has_status) {
        process->has_status = true;
        process->wait_status = sampler->wait_status;
    }
}

/* Within a batch. */
static void take_look(struct monitor *monitor, struct process *process)
{
    struct sampler *sampler = process->sampler;

    if (!sampler || (sampler->end && !sampler->last_seen && !process->is_exact)) {
        process->was_missed = !process->is_exact && !process->awaits_report;
        return take_end(process, sampler);
    }
    if (is_held(process)) {
        if (process_program(process)->is_forked)
            process->birth = process->programs.items->start = sampler->due;
        return release_process(process);
    }
    if (!process->parent && !process->job_span && !process->is_attached) {
        struct process *parent =
            tree_find(&monitor->tree, process->uid, sampler->stat.parent, process->birth);
        if (parent)
            process_set_parent(process, parent);
    }
    if (!process->is_exact && process->programs.items->state == PROGRAM_NEW && process->parent &&
        sampler->start > process->birth)
        process->birth = process->programs.items->start = sampler->start;
    if (process->last_record && sampler->last_seen > process->last_record &&
        !sampler->stat.is_exiting) {
        process->is_exact = false;
        process->last_record = 0;
        sampler->has_new_program = true;
    }
    if (sampler->has_new_program)
        take_program(process, sampler);
    for (enum usage_kind kind = 0; kind < USAGE_COUNT; kind++)
        process_set_usage(process, kind, sampler->usage.of[kind]);
    add_children(monitor, process, &sampler->children, sampler->previous_look ?: process->birth);
    sampler->has_new_program = false;
    sampler->children.count = 0;
    if (sampler->end)
        take_end(process, sampler);
}

static void split_batch(struct sink *sink)
{
    if (sink_batch_is_full(sink)) {
        sink_commit(sink, NULL);
        sink_begin_batch(sink);
    }
}

static bool is_recorders_own(int32_t pid)
{
    struct buffer text = {0};
    struct proc_stat stat;
    bool is_in_exec = !proc_read(&text, "/proc/%d/cmdline", pid) || text.length == 0;
    const char *environment = proc_read(&text, "/proc/%d/environ", pid);
    bool is_own =
        is_in_exec || pid == getppid() || pid == getpid() ||
        (environment && strcmp(environment, "WEAVE_RECORDER=1") == 0) ||
        (proc_read_stat(pid, 0, &stat) && stat.is_forked && strcmp(stat.name, "pmweave") == 0);

    buffer_free(&text);
    return is_own;
}

/* Without perf, a process whose parent ends at once is found only as the subreaper's child. */
static void list_orphans(struct monitor *monitor, id_list *orphans)
{
    id_list all = {0};

    credentials_assume(geteuid(), getegid());
    proc_list_children(&all, monitor->subreaper, monitor->subreaper);
    for (size_t i = 0; i < all.count; i++)
        if (!table_has(&monitor->bystanders, KEY_OF(all.items[i])) &&
            !is_recorders_own(all.items[i]))
            *ARRAY_PUSH(*orphans) = all.items[i];
    free(all.items);
}

/* Returns whether it has found processes that are still to be looked at. */
static bool look_at_generation(struct monitor *monitor, bool is_first)
{
    struct chosen {
        bool is_exact;
        int64_t birth;
    };
    ARRAY_OF(struct chosen) chosen = {0};
    id_list orphans = {0};

    sink_begin_batch(monitor->sink);
    tree_catch_up(&monitor->tree);
    choose_due(monitor, is_first);
    for (size_t i = 0; i < monitor->due.count; i++)
        *ARRAY_PUSH(chosen) =
            (struct chosen){monitor->due.items[i]->is_exact, monitor->due.items[i]->birth};
    bool adopts = is_first && monitor->adopting && !monitor->adopting->is_exact;
    sink_commit(monitor->sink, NULL);

    for (size_t i = 0; i < chosen.count; i++)
        look_at(monitor, monitor->due.items[i], chosen.items[i].is_exact, chosen.items[i].birth);
    if (adopts)
        list_orphans(monitor, &orphans);

    sink_begin_batch(monitor->sink);
    tree_catch_up(&monitor->tree);
    for (size_t i = 0; i < chosen.count; i++)
        take_look(monitor, monitor->due.items[i]);
    for (size_t i = chosen.count; i-- > 0;)
        if (monitor->due.items[i]->sampler && !monitor->due.items[i]->is_exact)
            process_set_children_cpu(monitor->due.items[i],
                                     monitor->due.items[i]->sampler->stat.children_cpu);
    if (adopts)
        add_children(monitor, monitor->adopting, &orphans, now() - 2 * IDLE_LOOK_INTERVAL);
    bool has_unseen = monitor->tree.youngest && !monitor->tree.youngest->sampler &&
                      !monitor->tree.youngest->end && !monitor->tree.youngest->is_exact &&
                      !monitor->tree.youngest->awaits_report;
    sink_commit(monitor->sink, NULL);
    free(chosen.items);
    free(orphans.items);
    return has_unseen;
}

static void report_losses(struct monitor *monitor)
{
    struct process_tree *tree = &monitor->tree;

    if (tree->lost)
        spans_report_loss(monitor->sink, tree->traced_uid, LOSS_KERNEL_OVERRUN, tree->lost,
                          tree->lost_at, 0);
    tree->lost = 0;
    for (uint32_t i = 0; i < table_limit(&monitor->users); i++) {
        struct watched_user *user = table_value(&monitor->users, i);
        if (user && user->has_met_limit && now() - user->limit_reported > SECOND) {
            spans_report_loss(monitor->sink, user->uid, LOSS_AGENT_LIMIT, COUNT_UNKNOWN,
                              user->limit_reported = now(), 0);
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
    spans_write(monitor->sink, process, horizon, flush);
    if (process->has_ended_spans) {
        release_process(process);
        return INT64_MAX;
    }
    if (process->end)
        return flush && !process->awaits_report ? 0 : now() + IDLE_LOOK_INTERVAL;
    return process->sampler ? process->sampler->due : now() + LOOK_INTERVAL;
}

int64_t monitor_pass(struct monitor *monitor, bool flush)
{
    struct process_tree *tree = &monitor->tree;
    int64_t next = INT64_MAX;
    bool has_job = false;

    take_wake_ups(monitor);
    for (int generation = 0;
         generation < GENERATIONS_A_PASS && look_at_generation(monitor, generation == 0);
         generation++)
        continue;

    int64_t horizon = max_i64(shell_spans_horizon(), now() - HORIZON_TIMEOUT);
    sink_begin_batch(monitor->sink);
    report_losses(monitor);
    for (struct process *process = tree->eldest, *older = NULL, *younger; process;
         process = younger) {
        next = min_i64(next, write_process(monitor, process, horizon, flush));
        split_batch(monitor->sink);
        younger = process->younger;
        has_job |= process->is_of_job && !process->end;
        if (!process->has_ended_spans || process->holds || process->youngest_child ||
            process->shell_spans.count || horizon < process->end) {
            next = process->has_ended_spans && !process->youngest_child
                       ? min_i64(next, now() + IDLE_LOOK_INTERVAL)
                       : next;
            older = process;
            continue;
        }
        if (process == monitor->adopting)
            monitor->adopting = NULL;
        next = process->parent && process->parent->end ? min_i64(next, now() + IDLE_LOOK_INTERVAL)
                                                       : next;
        tree_remove(tree, older, process);
    }
    if (!has_job)
        task_tracer_close(&tree->tracer);
    sink_commit(monitor->sink, NULL);
    forget_idle_users(monitor);
    return next;
}
