#include "pmda/source/process/wait/starvation.h"

#include "pmda/source/process/proc/names.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>

#define LOOKS_APART (100 * MILLISECOND)
#define STALE_AFTER SECOND

struct cpu_user {
    int32_t pid;
    int64_t total, lately;
};

struct cpu_quota {
    char cgroup[200];
    double cpus;
    int64_t throttled; /* in ns, since the cgroup was made */
};

/* Version 1 has the controller's own hierarchy, and version 2 one for all. */
static bool find_cgroup(int32_t pid, char *path, size_t size, bool *is_version_1)
{
    struct buffer text = {0};
    char *lines = (char *)proc_read(&text, "/proc/%d/cgroup", pid);

    *path = '\0';
    *is_version_1 = false;
    for (char *line; !*is_version_1 && (line = strsep(&lines, "\n"));) {
        const char *controllers = strchr(line, ':'), *own = strstr(line, ":/");
        if (!own)
            continue;
        *is_version_1 =
            strncmp(controllers, ":cpu:", 5) == 0 || strncmp(controllers, ":cpu,", 5) == 0;
        if (*is_version_1 || own == controllers + 1)
            snprintf(path, size, "%s", own + 1);
    }
    buffer_free(&text);
    return *path;
}

/* Of the process's cgroup and those above it, the one that has been throttled longest. */
static struct cpu_quota read_quota(int32_t pid)
{
    struct cpu_quota worst = {0};
    struct buffer text = {0};
    char path[sizeof worst.cgroup], *slash = path;
    bool is_old;

    for (bool found = find_cgroup(pid, path, sizeof path, &is_old); found && slash;) {
        const char *root = is_old ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup";
        const char *stat = proc_read(&text, "%s%s/cpu.stat", root, path);
        int64_t throttled = is_old ? proc_value(stat, "throttled_time")
                                   : proc_value(stat, "throttled_usec") * MICROSECOND;
        if (throttled > worst.throttled) {
            const char *limit =
                proc_read(&text, "%s%s/%s", root, path, is_old ? "cpu.cfs_quota_us" : "cpu.max");
            int64_t quota = proc_value(limit, "");
            int64_t period =
                is_old ? proc_value(proc_read(&text, "%s%s/cpu.cfs_period_us", root, path), "")
                       : proc_value(limit, " ");
            worst = (struct cpu_quota){.cpus = (double)quota / (double)max_i64(period, 1),
                                       .throttled = throttled};
            snprintf(worst.cgroup, sizeof worst.cgroup, "%s", *path ? path : "/");
        }
        if ((slash = strrchr(path, '/')))
            *slash = '\0';
    }
    buffer_free(&text);
    return worst;
}

static int by_pid(const void *a, const void *b)
{
    return ORDER(((const struct cpu_user *)a)->pid, ((const struct cpu_user *)b)->pid);
}

static void look_at_machine(struct cpu_users *users, int64_t now)
{
    struct cpu_users old = *users;
    id_list pids = {0};

    *users = (struct cpu_users){.time = now, .since = old.time};
    proc_list(&pids, "/proc");
    for (size_t i = 0; i < pids.count; i++) {
        struct cpu_user user = {pids.items[i], proc_cpu_time(pids.items[i]), 0};
        if (user.total < 0)
            continue;
        const struct cpu_user *before =
            old.all.count ? bsearch(&user, old.all.items, old.all.count, sizeof user, by_pid)
                          : NULL;
        user.lately = user.total - (before ? before->total : 0);
        *ARRAY_PUSH(users->all) = user;
    }
    ARRAY_SORT(users->all, by_pid);
    free(pids.items);
    free(old.all.items);
}

static bool may_share_a_cpu(const cpu_set_t *own, int32_t other)
{
    cpu_set_t both;

    if (sched_getaffinity(other, sizeof both, &both) != 0)
        return true;
    CPU_AND(&both, &both, own);
    return CPU_COUNT(&both) > 0;
}

/* A process that is free to run elsewhere uses time there, so one that is tied to the waiter's
 * CPUs comes first. */
static int32_t busiest_rival(const struct cpu_users *users, int32_t pid, int32_t tid)
{
    int64_t least = (users->time - users->since) / 100, best = 0;
    int32_t rival = 0;
    cpu_set_t own, other;

    if (sched_getaffinity(tid, sizeof own, &own) != 0)
        return 0;
    for (const struct cpu_user *user = users->all.items; user < users->all.items + users->all.count;
         user++) {
        if (user->pid == pid || user->lately < least || !may_share_a_cpu(&own, user->pid))
            continue;
        bool is_tied = sched_getaffinity(user->pid, sizeof other, &other) == 0 &&
                       CPU_COUNT(&other) <= CPU_COUNT(&own);
        if (!is_tied && user->lately < 5 * least)
            continue;
        int64_t score = user->lately + (is_tied ? INT64_MAX / 2 : 0);
        /* Under hidepid=1 a process is listed, and closed. */
        if (score > best && proc_read_stat(user->pid, 0, &(struct proc_stat){0})) {
            best = score;
            rival = user->pid;
        }
    }
    return rival;
}

void explain_starvation(struct cpu_users *users, struct scan_budget *budget, int32_t pid,
                        int32_t tid, struct throttling *throttling, struct wait *wait)
{
    int64_t now = clock_read(CLOCK_MONOTONIC_RAW);
    struct throttling before = *throttling;

    if (now - before.time < LOOKS_APART)
        return;
    struct cpu_quota quota = read_quota(pid);
    *throttling = (struct throttling){now, quota.throttled};
    if (before.time && quota.throttled - before.total > (now - before.time) / 10) {
        snprintf(wait->object, sizeof wait->object, "cgroup %s: %.3g CPUs", quota.cgroup,
                 quota.cpus);
        wait->is_incomplete = false;
        return;
    }
    if (now - users->time >= LOOKS_APART && scan_begin(budget)) {
        look_at_machine(users, now);
        scan_end(budget);
    }
    if (!before.time || now - users->since > STALE_AFTER + (users->time - users->since) ||
        users->time - users->since > 5 * STALE_AFTER)
        return;
    wait->is_incomplete = false;
    if ((wait->holder_pid = busiest_rival(users, pid, tid)))
        process_name_read(wait->holder_pid, wait->holder, sizeof wait->holder);
}
