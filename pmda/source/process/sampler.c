#include "pmda/source/process/sampler.h"

#include "pmda/source/process/proc/credentials.h"
#include "pmda/source/process/proc/names.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define STEADY_AFTER (10 * LOOK_INTERVAL)
#define DORMANT_AFTER (2 * STEADY_AFTER)
/* The counters of a thread that is on a CPU lag by up to a tick. */
#define COUNTER_LAG (5 * MILLISECOND)
/* A program that has used this much CPU has been loaded, and has begun its work. */
#define STARTING_CPU (10 * MILLISECOND)

struct thread_sampler {
    int32_t tid;
    int schedstat;
    int64_t start, turns; /* on a CPU */
    bool is_asleep;
    struct wait wait, before_stop;        /* its latest, and its latest other than being stopped */
    char inherited_name[COMM_LENGTH + 1]; /* it may be the process's title */
    struct thread_counters awake_since;
    struct throttling throttling;
    struct thread_timeline timeline;
};

/* One look at a process and its threads. */
struct look {
    bool lists_children, has_run, has_changed, awaits_lock;
    bool has_read_stat, is_listed;
    struct proc_stat stat;
};

static struct buffer text;

static int64_t now(void)
{
    return clock_read(CLOCK_MONOTONIC_RAW);
}

/* A file that stays open is read several times as fast, and is never a later process's. */
static int keep_open(struct watched_user *user, int descriptor)
{
    bool is_refused = descriptor < 0 ? errno == EMFILE || errno == ENFILE
                                     : user->descriptors >= user->descriptors_max;

    user->has_met_limit |= is_refused;
    if (descriptor >= 0 && is_refused)
        close(descriptor);
    else if (descriptor >= 0)
        user->descriptors++;
    return is_refused ? -1 : descriptor;
}

static void release(struct watched_user *user, int descriptor)
{
    if (descriptor >= 0) {
        close(descriptor);
        user->descriptors--;
    }
}

static bool may_look(uint32_t uid, uint32_t gid, int32_t pid)
{
    return proc_is_ours() && credentials_assume(uid, gid) &&
           (uid == credentials_own_uid() || !proc_is_own_thread(pid));
}

/* Under hidepid a process that gains privileges leaves /proc, and yet it lives. */
static bool is_running(int32_t pid, int pidfd)
{
    return pidfd >= 0 ? poll(&(struct pollfd){pidfd, POLLIN, 0}, 1, 0) == 0
                      : kill(pid, 0) == 0 || errno == EPERM;
}

struct process_sampler *sampler_new(struct watched_user *user, int32_t pid, int64_t start,
                                    int64_t born_by, int epoll)
{
    uint32_t gid = credentials_group_of(user->uid, pid);
    int64_t due = now();
    struct proc_stat stat = {.start_ticks = -1};
    bool is_open = may_look(user->uid, gid, pid);

    /* Births are known on another clock, which may run a thousandth faster. */
    if (is_open && proc_read_stat(pid, 0, &stat)
            ? stat.birth > born_by + LOOK_INTERVAL + (due - born_by) / 1000
            : !is_running(pid, -1))
        return NULL;
    struct process_sampler *sampler = must_calloc(1, sizeof *sampler);
    *sampler = (struct process_sampler){
        .stat = stat,
        .usage = USAGE_UNKNOWN,
        .due = due,
        .user = user,
        .pid = pid,
        .gid = gid,
        .pidfd = keep_open(user, (int)syscall(SYS_pidfd_open, pid, 0)),
        .io = is_open ? keep_open(user, proc_open("/proc/%d/io", pid)) : -1,
        .stat_file = -1,
        .dormant_cpu = -1,
        .start = max_i64(start, stat.birth),
    };
    if (sampler->pidfd >= 0)
        epoll_ctl(epoll, EPOLL_CTL_ADD, sampler->pidfd,
                  &(struct epoll_event){EPOLLIN | EPOLLONESHOT, {.ptr = sampler}});
    user->samplers++;
    return sampler;
}

static void end_thread(struct process_sampler *sampler, struct thread_sampler *thread, int64_t time)
{
    struct thread_counters last = thread->timeline.last;

    timeline_finish(&thread->timeline, time, &sampler->waits);
    sampler->of_ended_threads.cpu += last.cpu;
    sampler->of_ended_threads.runnable += last.runnable;
    if (thread->tid != sampler->pid) {
        struct thread_life *life = ARRAY_PUSH(sampler->ended_threads);
        *life = (struct thread_life){thread->tid, "", thread->start, time, last.cpu, last.runnable};
        memcpy(life->name, thread->timeline.open.thread, sizeof life->name);
    }
    release(sampler->user, thread->schedstat);
    free(thread);
}

void sampler_stop(struct process_sampler *sampler, int64_t time)
{
    for (size_t i = 0; i < sampler->threads.count; i++)
        end_thread(sampler, sampler->threads.items[i], time);
    sampler->threads.count = 0;
    sampler->is_stopped = true;
    sampler->dormant_cpu = -1;
    sampler->due = time + SECOND;
}

void sampler_end(struct process_sampler *sampler, int64_t time)
{
    sampler->end = time;
    sampler_stop(sampler, time);
}

void sampler_free(struct process_sampler *sampler)
{
    if (!sampler)
        return;
    sampler_stop(sampler, now());
    release(sampler->user, sampler->pidfd);
    release(sampler->user, sampler->io);
    release(sampler->user, sampler->stat_file);
    sampler->user->samplers--;
    for (size_t i = 0; i < sampler->stacks.count; i++)
        free(sampler->stacks.items[i].stack);
    free(sampler->stacks.items);
    free(sampler->command);
    free(sampler->children.items);
    free(sampler->waits.items);
    free(sampler->ended_threads.items);
    free(sampler->threads.items);
    free(sampler);
}

static bool read_counters(struct thread_sampler *thread, struct thread_counters *counters,
                          int64_t *turns)
{
    char *rest = (char *)proc_read_again(&text, thread->schedstat);

    if (!rest)
        return false;
    counters->time = now();
    counters->cpu = strtoll(rest, &rest, 10);
    counters->runnable = strtoll(rest, &rest, 10);
    *turns = strtoll(rest, NULL, 10);
    return true;
}

static void explain_if_starved(struct process_sampler *sampler, struct thread_sampler *thread)
{
    struct wait *open = &thread->timeline.open.wait;

    if (!thread->timeline.is_open || open->reason != WAIT_STARVED)
        thread->throttling = (struct throttling){0};
    else if (open->is_incomplete)
        explain_starvation(&sampler->user->cpu_users, &sampler->user->explainer.budget,
                           sampler->pid, thread->tid, &thread->throttling, open);
}

/* The process's file serves its first thread too, and is read once in a look. */
static bool read_stat(const struct process_sampler *sampler, int32_t tid, struct look *look,
                      struct proc_stat *stat)
{
    if (tid != sampler->pid)
        return proc_read_stat(sampler->pid, tid, stat);
    if (!look->has_read_stat)
        look->is_listed =
            (sampler->stat_file >= 0 &&
             proc_parse_stat(proc_read_again(&text, sampler->stat_file), &look->stat)) ||
            proc_read_stat(sampler->pid, 0, &look->stat);
    look->has_read_stat = true;
    *stat = look->stat;
    return look->is_listed;
}

/* Also between looks, as far as the counters tell. */
static bool has_slept(struct thread_sampler *thread, struct thread_counters counters)
{
    struct thread_counters since = thread->awake_since;
    int64_t elapsed = counters.time - since.time;
    int64_t asleep = elapsed - (counters.cpu - since.cpu) - (counters.runnable - since.runnable);
    bool has_slept = thread->is_asleep || asleep > COUNTER_LAG + min_i64(elapsed, SECOND) / 20;

    if (has_slept || elapsed > SECOND)
        thread->awake_since = counters;
    return has_slept;
}

/* A lock may pass from one process to the next without waking all that wait for it. */
static bool has_lost_holder(const struct wait *wait)
{
    return wait->reason == WAIT_LOCK && wait->holder_pid && proc_cpu_time(wait->holder_pid) < 0;
}

/* A sleeping thread that has had no turn on a CPU since the last look still waits for the same. */
static bool look_at_thread(struct process_sampler *sampler, struct thread_sampler *thread,
                           struct look *look)
{
    struct thread_counters counters;
    struct proc_stat stat;
    int64_t turns;

    if (!read_counters(thread, &counters, &turns))
        return false;
    if (!thread->is_asleep || turns != thread->turns ||
        (thread->wait.is_incomplete && counters.time >= thread->wait.holder_settles) ||
        has_lost_holder(&thread->wait)) {
        look->has_run = true;
        if (!read_stat(sampler, thread->tid, look, &stat) || stat.state == 'Z') {
            thread->timeline.last.cpu = counters.cpu;
            thread->timeline.last.runnable = counters.runnable;
            return false;
        }
        thread->is_asleep = stat.state != 'R' && !stat.is_exiting &&
                            explain_wait(&sampler->user->explainer, sampler->pid, thread->tid,
                                         stat.state, &thread->before_stop, &thread->wait);
        look->has_changed |= has_slept(thread, counters);
        if (thread->wait.reason != WAIT_STOPPED)
            thread->before_stop = thread->wait;
        thread->wait.is_of_shell = sampler->is_shell;
        bool is_named = strcmp(stat.name, thread->inherited_name) != 0 &&
                        strcmp(stat.name, sampler->stat.name) != 0;
        memcpy(thread->timeline.open.thread, is_named ? stat.name : sampler->name, COMM_LENGTH);
        if (look->lists_children)
            proc_list_children(&sampler->children, sampler->pid, thread->tid);
    }
    thread->turns = turns;
    look->awaits_lock |= thread->is_asleep && thread->wait.reason == WAIT_LOCK;
    timeline_add_look(&thread->timeline, counters, thread->is_asleep ? &thread->wait : NULL,
                      &sampler->waits);
    explain_if_starved(sampler, thread);
    return true;
}

static int by_tid(const void *a, const void *b)
{
    return ORDER((*(struct thread_sampler *const *)a)->tid,
                 (*(struct thread_sampler *const *)b)->tid);
}

static void add_new_threads(struct process_sampler *sampler, struct look *look)
{
    size_t known = sampler->threads.count;
    id_list tids = {0};

    if (sampler->stat.threads == 1)
        *ARRAY_PUSH(tids) = sampler->pid;
    else
        proc_list(&tids, "/proc/%d/task", sampler->pid);
    for (size_t i = 0; i < tids.count; i++) {
        struct thread_sampler fresh = {.tid = tids.items[i]}, *thread = &fresh;
        if (known && bsearch(&thread, sampler->threads.items, known, sizeof thread, by_tid))
            continue;
        fresh.schedstat = keep_open(
            sampler->user, proc_open("/proc/%d/task/%d/schedstat", sampler->pid, fresh.tid));
        if (fresh.schedstat < 0)
            continue;
        fresh.start = fresh.timeline.last.time = max_i64(sampler->start, sampler->last_look);
        fresh.timeline.open.tid = fresh.tid;
        memcpy(fresh.inherited_name, sampler->stat.name, COMM_LENGTH);
        /* What it used before it was watched belongs to no wait. */
        if (sampler->stat.birth < sampler->start - 2 * LOOK_INTERVAL && !sampler->last_look)
            read_counters(&fresh, &fresh.timeline.last, &fresh.turns);
        thread = memcpy(must_calloc(1, sizeof fresh), &fresh, sizeof fresh);
        if (look_at_thread(sampler, thread, look)) {
            *ARRAY_PUSH(sampler->threads) = thread;
        } else {
            sampler->of_ended_threads.cpu +=
                fresh.tid == sampler->pid && !sampler->last_look ? thread->timeline.last.cpu : 0;
            release(sampler->user, thread->schedstat);
            free(thread);
        }
    }
    ARRAY_SORT(sampler->threads, by_tid);
    free(tids.items);
}

static void raise_to(int64_t *known, int64_t value)
{
    *known = max_i64(*known, value);
}

/* The memory of a program that is still starting says nothing of its peak. */
static void read_peak(struct process_sampler *sampler, int32_t living, bool is_due)
{
    const struct proc_stat *stat = &sampler->stat;
    bool was_known = sampler->program_peak > 0;

    if (!was_known && (stat->is_loading || stat->is_exiting ||
                       (stat->state != 'S' &&
                        sampler->usage.of[USAGE_CPU] - sampler->cpu_before_program < STARTING_CPU)))
        return;
    if (is_due || !was_known) {
        sampler->program_peak =
            1024 * proc_value(proc_read(&text, "/proc/%d/status", living), "VmHWM:");
        sampler->peak_read = now();
    } else {
        raise_to(&sampler->program_peak, stat->rss);
    }
    if (sampler->program_peak > 0)
        raise_to(&sampler->usage.of[USAGE_MAX_RSS], sampler->program_peak);
}

static void read_usage(struct process_sampler *sampler, int32_t living, bool exists,
                       bool reads_peak)
{
    int64_t *usage = sampler->usage.of;
    struct thread_counters sum = sampler->of_ended_threads;

    for (size_t i = 0; i < sampler->threads.count; i++) {
        sum.cpu += sampler->threads.items[i]->timeline.last.cpu;
        sum.runnable += sampler->threads.items[i]->timeline.last.runnable;
    }
    raise_to(&usage[USAGE_CPU], max_i64(sum.cpu, sampler->stat.cpu));
    raise_to(&usage[USAGE_RUNNABLE], sum.runnable);
    raise_to(&usage[USAGE_MAJOR_FAULTS], sampler->stat.major_faults);
    if (exists)
        read_peak(sampler, living, reads_peak);
    const char *io = sampler->io < 0 ? NULL : proc_read_again(&text, sampler->io);
    raise_to(&usage[USAGE_READ], proc_value(io, "rchar:"));
    raise_to(&usage[USAGE_WRITTEN], proc_value(io, "wchar:"));
    raise_to(&usage[USAGE_DISK_READ], proc_value(io, "\nread_bytes:"));
    raise_to(&usage[USAGE_DISK_WRITTEN], proc_value(io, "\nwrite_bytes:"));
}

static void read_program(struct process_sampler *sampler, int32_t living)
{
    process_name_read(sampler->pid, sampler->name, sizeof sampler->name);
    sampler->is_shell = is_traceable_shell(proc_read_link(&text, "/proc/%d/exe", living));
    free(sampler->command);
    sampler->command = process_command_read(living, sampler->user->uid, sampler->name);
    process_script_read(living, sampler->script, sizeof sampler->script);
    sampler->has_new_program = *sampler->name;
    sampler->program_peak = 0;
    sampler->cpu_before_program = max_i64(sampler->usage.of[USAGE_CPU], 0);
    sampler->setup_in_doubt = INT64_MAX;
}

/* A script that was not started traced may yet load the builtin. */
static void read_setup(struct process_sampler *sampler)
{
    const struct proc_stat *stat = &sampler->stat;

    if (sampler->last_look >= sampler->setup_in_doubt || stat->is_loading || stat->is_forked ||
        (!sampler->is_shell && stat->stack))
        return;
    sampler->setup = shell_setup_read(sampler->pid, sampler->user->rings);
    sampler->setup_in_doubt =
        sampler->setup == SETUP_CUT_OFF ? min_i64(sampler->setup_in_doubt, now() + SECOND) : 0;
}

/* Linux 6.15 and later keep the status of a process that has been reaped. */
static void ask_for_status(struct process_sampler *sampler)
{
    enum {
        INFO_EXIT = 1 << 3
    };
    struct {
        uint64_t mask, cgroup;
        uint32_t ids[11];
        int32_t wait_status;
    } info = {.mask = INFO_EXIT};

    sampler->has_status =
        ioctl(sampler->pidfd, _IOWR(0xff, 11, info), &info) == 0 && (info.mask & INFO_EXIT);
    sampler->wait_status = info.wait_status;
}

static void look_at_process(struct process_sampler *sampler, struct look *look,
                            bool has_lost_thread)
{
    struct proc_stat before = sampler->stat, stat, other;
    bool is_listed = read_stat(sampler, sampler->pid, look, &stat);
    bool exists = is_listed && (stat.start_ticks == before.start_ticks || before.start_ticks < 0);
    int32_t living = exists && stat.state == 'Z' && stat.threads > 1
                         ? proc_living_thread(sampler->pid)
                         : sampler->pid;

    if (living != sampler->pid && proc_read_stat(sampler->pid, living, &other)) {
        stat.is_exiting = other.is_exiting;
        stat.stack = other.stack;
        stat.is_loading = other.is_loading;
        stat.rss = other.rss;
    }
    if (exists && !stat.is_exiting &&
        (!*sampler->name || stat.stack != before.stack || stat.is_forked != before.is_forked ||
         (!stat.stack && strcmp(stat.name, before.name) != 0)))
        read_program(sampler, living);
    if (exists) {
        stat.stack = stat.is_exiting ? before.stack : stat.stack;
        sampler->stat = stat;
        read_setup(sampler);
        if (!sampler->is_stopped &&
            (has_lost_thread || stat.threads != (int)sampler->threads.count))
            add_new_threads(sampler, look);
    }
    /* The peak costs more to read than all the rest. While memory grows, that is the peak. */
    read_usage(sampler, living, exists,
               exists && !stat.is_exiting &&
                   (stat.rss < before.rss || (stat.rss != before.rss && stat.state != 'R') ||
                    now() - sampler->peak_read > STEADY_AFTER));
    if (exists ? !proc_has_ended(&stat) : !is_listed && is_running(sampler->pid, sampler->pidfd)) {
        sampler->stat.stack = exists ? sampler->stat.stack : 0;
        return;
    }
    sampler_end(sampler, now());
    /* Like /proc, tell the status only of a process that the user could have inspected. */
    sampler->has_status = exists && before.stack;
    sampler->wait_status = sampler->stat.wait_status;
    if (!exists && before.stack)
        ask_for_status(sampler);
}

static int64_t next_look(const struct process_sampler *sampler)
{
    int64_t interval =
        sampler->is_stopped || sampler->dormant_cpu >= 0 ? SECOND : STEADY_LOOK_INTERVAL;

    if (!sampler->is_stopped && sampler->last_look - sampler->last_change <= STEADY_AFTER)
        return sampler->last_look + LOOK_INTERVAL;
    return next_on_grid(sampler->last_look, interval);
}

static void keep_stat_open(struct process_sampler *sampler, bool is_wanted)
{
    struct watched_user *user = sampler->user;

    if (!is_wanted) {
        release(user, sampler->stat_file);
        sampler->stat_file = -1;
    } else if (sampler->stat_file < 0 && user->descriptors < user->descriptors_max / 4) {
        sampler->stat_file = keep_open(user, proc_open("/proc/%d/stat", sampler->pid));
    }
}

bool sampler_is_still_dormant(struct process_sampler *sampler, int64_t time)
{
    bool is_dormant = proc_cpu_time(sampler->pid) == sampler->dormant_cpu;

    *(is_dormant ? &sampler->dormant_until : &sampler->due) = time;
    return is_dormant;
}

/* As if there had been a look when it was last found dormant. */
static void end_dormancy(struct process_sampler *sampler)
{
    if (sampler->dormant_until <= sampler->last_look)
        return;
    sampler->last_look = sampler->dormant_until;
    for (size_t i = 0; i < sampler->threads.count; i++)
        sampler->threads.items[i]->timeline.last.time = sampler->dormant_until;
}

void sampler_look(struct process_sampler *sampler, bool lists_children)
{
    size_t kept = 0, count = sampler->threads.count;
    struct look look = {lists_children, .has_run = count == 0, .has_changed = count == 0};
    int64_t began = now();
    /* First, so that whatever the look misses changes it. */
    int64_t cpu = began - sampler->last_active > DORMANT_AFTER && count > 0
                      ? proc_cpu_time(sampler->pid)
                      : -1;

    end_dormancy(sampler);
    if (!may_look(sampler->user->uid, sampler->gid, sampler->pid)) {
        count = look.has_run = 0;
        sampler_stop(sampler, began);
        sampler->end = is_running(sampler->pid, sampler->pidfd) ? 0 : now();
    }
    for (size_t i = 0; i < count; i++) {
        struct thread_sampler *thread = sampler->threads.items[i];
        if (look_at_thread(sampler, thread, &look))
            sampler->threads.items[kept++] = thread;
        else
            end_thread(sampler, thread, now());
    }
    sampler->threads.count = kept;
    if (look.has_run || kept < count || (count > 0 && sampler->has_woken))
        look_at_process(sampler, &look, kept < count);
    keep_stat_open(sampler, look.has_run && !sampler->is_stopped && sampler->stat.state == 'R');
    sampler->previous_look = sampler->last_look;
    sampler->last_look = began;
    sampler->last_seen = sampler->end ? sampler->last_seen : began;
    sampler->last_active = look.has_run && !sampler->is_stopped ? began : sampler->last_active;
    sampler->last_change = look.has_changed ? began : sampler->last_change;
    sampler->dormant_cpu = look.has_run || look.awaits_lock || sampler->is_stopped ? -1 : cpu;
    sampler->has_woken = false;
    sampler->due = next_look(sampler);
}
