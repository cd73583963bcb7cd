#include "pmda/source/process/wait/explain.h"

#include "pmda/source/process/wait/blocked_call.h"
#include "pmda/source/process/proc/names.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#define NEWBORN (50 * MILLISECOND)

/* Of the descriptors in one poll, the wait is put down to the one that ranks highest. */
enum rank {
    RANK_INTERNAL, /* a process's way of waking itself */
    RANK_TIMER,
    RANK_LISTENER,
    RANK_TERMINAL,
    RANK_FROM_PARENT, /* a server's workers watch such a pipe only to learn of its death */
    RANK_LOCAL,
    RANK_NETWORK,
};

void explainer_init(struct explainer *explainer)
{
    *explainer = (struct explainer){.files.budget = &explainer->budget,
                                    .sockets.budget = &explainer->budget};
}

void explainer_free(struct explainer *explainer)
{
    open_files_free(&explainer->files);
    socket_table_free(&explainer->sockets);
}

static void set_holder(struct wait *wait, int32_t pid)
{
    struct proc_stat stat;

    wait->is_incomplete |= pid == HOLDER_NOT_YET;
    if (pid <= 0)
        return;
    /* It may be about to run the program by which it is known. */
    if (proc_read_stat(pid, 0, &stat) && clock_read(CLOCK_MONOTONIC_RAW) < stat.birth + NEWBORN) {
        wait->is_incomplete = true;
        wait->holder_settles = stat.is_forked ? 0 : stat.birth + NEWBORN;
    }
    wait->holder_pid = pid;
    process_name_read(pid, wait->holder, sizeof wait->holder);
    wait->is_incomplete |= !*wait->holder && proc_read_stat(pid, 0, &stat) && stat.state != 'Z';
}

static void set_object_from(struct wait *wait, int32_t pid, int descriptor)
{
    struct buffer text = {0};
    const char *target = proc_read_link(&text, "/proc/%d/fd/%d", pid, descriptor);

    if (!target)
        target = proc_read_link(&text, "/proc/%d/fd/%d", proc_living_thread(pid), descriptor);
    snprintf(wait->object, sizeof wait->object, "%s", target ? target : "");
    buffer_free(&text);
}

static enum rank explain_socket(struct explainer *explainer, int32_t pid,
                                const struct awaited_descriptor *awaited, struct wait *wait)
{
    struct socket_description socket;
    struct file_identity peer = awaited->file;

    wait->reason = WAIT_SOCKET;
    wait->is_incomplete =
        !socket_describe(&explainer->sockets, pid, awaited->number, peer.inode, &socket) ||
        socket.is_unaccepted;
    if (*socket.address)
        snprintf(wait->object, sizeof wait->object, "%s", socket.address);
    if ((peer.inode = socket.peer))
        set_holder(wait, open_files_find(&explainer->files, &peer, USE_ANY, pid, true));
    if (socket.is_listening)
        return RANK_LISTENER;
    if (socket.is_network)
        return RANK_NETWORK;
    return wait->holder_pid == pid || !(socket.peer || *socket.address) ? RANK_INTERNAL
                                                                        : RANK_LOCAL;
}

static bool is_parent(int32_t candidate, int32_t pid)
{
    struct proc_stat stat;

    return candidate > 0 && proc_read_stat(pid, 0, &stat) && stat.parent == candidate;
}

static enum rank explain_descriptor(struct explainer *explainer, int32_t pid,
                                    const struct awaited_descriptor *awaited, bool is_polled,
                                    struct wait *wait)
{
    set_object_from(wait, pid, awaited->number);
    wait->is_writing = awaited->is_writing;
    if (S_ISSOCK(awaited->file.mode))
        return explain_socket(explainer, pid, awaited, wait);
    if (S_ISFIFO(awaited->file.mode)) {
        wait->reason = WAIT_PIPE;
        set_holder(wait, open_files_find(&explainer->files, &awaited->file,
                                         awaited->is_writing ? USE_READING : USE_WRITING, pid,
                                         is_polled));
        /* A shell keeps a pipe's end until it has started the next stage. */
        wait->is_incomplete |= awaited->is_writing && is_busy_ancestor(wait->holder_pid, pid);
        if (is_polled && !awaited->is_writing && is_parent(wait->holder_pid, pid))
            return RANK_FROM_PARENT;
        return wait->holder_pid == pid ? RANK_INTERNAL : RANK_LOCAL;
    }
    wait->is_writing = false;
    if (S_ISCHR(awaited->file.mode) &&
        (strstr(wait->object, "/pts/") || strstr(wait->object, "/tty"))) {
        wait->reason = WAIT_INPUT;
        return RANK_TERMINAL;
    }
    if (strstr(wait->object, "[timerfd]") || strstr(wait->object, "pidfd")) {
        wait->reason = strstr(wait->object, "pidfd") ? WAIT_CHILD : WAIT_SLEEP;
        wait->object[0] = '\0';
        return RANK_TIMER;
    }
    bool is_storage = wait->object[0] == '/' && !S_ISCHR(awaited->file.mode);
    wait->reason = is_storage && !is_polled ? WAIT_DISK : WAIT_UNKNOWN;
    return RANK_INTERNAL;
}

/* Of equals, the newest is the likeliest to have a request under way. */
static enum rank explain_descriptors(struct explainer *explainer, int32_t pid,
                                     const struct blocked_call *call, struct wait *wait)
{
    enum rank best = RANK_INTERNAL;
    uint64_t key = wait->key, newest = 0;
    int live = 0;
    bool is_incomplete = false;

    for (size_t i = 0; i < call->count; i++) {
        const struct awaited_descriptor *awaited = &call->descriptors[i];
        struct wait candidate = {.key = key};
        enum rank rank =
            explain_descriptor(explainer, pid, awaited, call->kind == CALL_POLL, &candidate);
        live += rank > RANK_TIMER;
        is_incomplete |= candidate.is_incomplete;
        if (i > 0 && (rank < best || (rank == best && awaited->file.inode < newest)))
            continue;
        *wait = candidate;
        best = rank;
        newest = awaited->file.inode;
    }
    wait->others = live > 1 ? live - 1 : 0;
    wait->has_timeout = call->kind == CALL_POLL && call->has_timeout;
    wait->is_incomplete = is_incomplete;
    return best;
}

/* In /proc/locks, each waiter's line has "->", and follows the line of the lock in its way. */
static bool find_lock_holder(const char *locks, uint64_t inode, int32_t waiter, int32_t *holder)
{
    long held_by = 0;

    for (const char *line = locks; line && *line; line += strcspn(line, "\n"), line += !!*line) {
        char pid[16], inode_digits[24];
        const char *kind = line + strspn(line, "0123456789: ");
        bool is_waiter = *kind == '-';
        if (sscanf(kind + (is_waiter ? 2 : 0), "%*s %*s %*s %15s %*x:%*x:%23s", pid,
                   inode_digits) != 2)
            continue;
        long owner = strtol(pid, NULL, 10);
        if (!is_waiter)
            held_by = owner;
        else if (strtoull(inode_digits, NULL, 10) == inode && (owner == waiter || owner == -1)) {
            *holder = (int32_t)held_by;
            return true;
        }
    }
    return false;
}

static void explain_lock(struct explainer *explainer, int32_t pid, const struct blocked_call *call,
                         struct wait *wait)
{
    const struct awaited_descriptor *awaited = call->descriptors;
    struct buffer text = {0};
    struct proc_stat stat;
    id_list children = {0};
    int32_t holder = HOLDER_NONE;

    wait->reason = WAIT_LOCK;
    const char *locks = proc_read(&text, "/proc/locks");
    while (awaited < call->descriptors + call->count &&
           !find_lock_holder(locks, awaited->file.inode, pid, &holder))
        awaited++;
    buffer_free(&text);
    /* A network file system's lock may be held on another host. */
    if (awaited == call->descriptors + call->count) {
        if (call->count == 1)
            set_object_from(wait, pid, call->descriptors[0].number);
        return;
    }
    set_object_from(wait, pid, awaited->number);
    /* A lock that belongs to an open file is listed under no process, or one that may have gone. */
    if (holder <= 0 || !proc_read_stat(holder, 0, &stat) || stat.state == 'Z')
        holder = open_files_find(&explainer->files, &awaited->file, USE_LOCKED, pid, false);
    else if (strcmp(stat.name, "flock") == 0) /* it holds the lock for its command */
        proc_list_children(&children, holder, holder);
    set_holder(wait, children.count == 1 ? children.items[0] : holder);
    free(children.items);
}

static void explain_open(int32_t pid, const char *path, struct wait *wait)
{
    struct file_identity file;

    /* Only the name of a file that exists is safe to record. */
    if (!*path || !proc_identify(&file, "/proc/%d/%s/%s", pid, *path == '/' ? "root" : "cwd", path))
        return;
    wait->reason = S_ISFIFO(file.mode) ? WAIT_PIPE : WAIT_DISK;
    snprintf(wait->object, sizeof wait->object, "%s", path);
}

/* An uninterruptible sleep that no descriptor accounts for. */
static enum wait_reason reason_from_function(int32_t pid, int32_t tid)
{
    static const struct {
        const char *part;
        enum wait_reason reason;
    } functions[] = {
        {"swap", WAIT_MEMORY},   {"reclaim", WAIT_MEMORY}, {"over_high", WAIT_MEMORY},
        {"folio", WAIT_DISK},    {"page", WAIT_DISK},      {"io_sched", WAIT_DISK},
        {"buffer", WAIT_DISK},   {"jbd2", WAIT_DISK},      {"commit", WAIT_DISK},
        {"wb_wait", WAIT_DISK},  {"blk", WAIT_DISK},       {"bio", WAIT_DISK},
        {"xfs", WAIT_DISK},      {"xlog", WAIT_DISK},      {"btrfs", WAIT_DISK},
        {"rpc_wait", WAIT_DISK}, {"qos", WAIT_DISK},       {"refrigerator", WAIT_STOPPED},
    };
    struct buffer text = {0};
    const char *name = proc_read(&text, "/proc/%d/task/%d/wchan", pid, tid);
    enum wait_reason reason = WAIT_UNKNOWN;

    for (size_t i = 0; name && !reason && i < COUNT_OF(functions); i++)
        if (strstr(name, functions[i].part))
            reason = functions[i].reason;
    buffer_free(&text);
    return reason;
}

static uint64_t key_of(const struct blocked_call *call, char state, const id_list *children)
{
    uint64_t parts[CALL_DESCRIPTORS_MAX + 1] = {
        text_hash(text_of(call->path)) + call->address + ((uint64_t)call->kind << 56) +
        (call->kind == CALL_OTHER ? (uint64_t)state << 48 : 0) +
        (children->count == 1 ? children->items[0] : children->count > 0)};

    for (size_t i = 0; i < call->count; i++)
        parts[i + 1] = call->descriptors[i].file.inode * 2 + call->descriptors[i].is_writing;
    return text_hash((struct text){(const char *)parts, (call->count + 1) * sizeof *parts}) | 1;
}

static void explain_call(struct explainer *explainer, int32_t pid, const struct blocked_call *call,
                         const id_list *children, struct wait *wait)
{
    enum rank rank = RANK_INTERNAL;

    if (call->kind == CALL_TRANSFER || call->kind == CALL_POLL)
        rank = explain_descriptors(explainer, pid, call, wait);
    else if (call->kind == CALL_LOCK)
        explain_lock(explainer, pid, call, wait);
    else if (call->kind == CALL_OPEN)
        explain_open(pid, call->path, wait);
    else if (call->kind == CALL_FUTEX)
        wait->reason = WAIT_FUTEX;
    else if (call->kind == CALL_SLEEP)
        wait->reason = WAIT_SLEEP;
    if (call->address)
        snprintf(wait->object, sizeof wait->object, "%#" PRIx64, call->address);

    /* With nothing else to wake it, a parent waits for SIGCHLD and anything else for a timer. */
    bool is_idle = call->kind == CALL_SIGNAL || (call->kind == CALL_POLL && rank == RANK_INTERNAL);
    if (call->kind == CALL_CHILD || (is_idle && children->count > 0)) {
        *wait = (struct wait){.key = wait->key, .reason = WAIT_CHILD};
        set_holder(wait, children->count == 1 ? children->items[0] : HOLDER_NONE);
    } else if (is_idle) {
        *wait =
            (struct wait){.key = wait->key,
                          .reason = call->count && !call->has_timeout ? WAIT_UNKNOWN : WAIT_SLEEP};
    }
    wait->is_timed = call->kind == CALL_FUTEX || call->kind == CALL_SLEEP ||
                     (is_idle && wait->reason == WAIT_SLEEP);
}

/* Two are as good as any more. */
static void list_living_children(id_list *children, int32_t pid, int32_t tid)
{
    struct proc_stat stat;
    size_t kept = 0;

    proc_list_children(children, pid, tid);
    for (size_t i = 0; i < children->count && kept < 2; i++)
        if (!proc_read_stat(children->items[i], children->items[i], &stat) ||
            !proc_has_ended(&stat))
            children->items[kept++] = children->items[i];
    children->count = kept;
}

bool explain_wait(struct explainer *explainer, int32_t pid, int32_t tid, char state,
                  const struct wait *before_stop, struct wait *wait)
{
    struct blocked_call call;
    id_list children = {0};

    if (state == 'T' || state == 't') {
        *wait = (struct wait){.key = WAIT_STOPPED * 2, .reason = WAIT_STOPPED};
        return true;
    }
    blocked_call_read(pid, tid, &call);
    if (call.kind == CALL_NONE)
        return false;
    if (call.kind == CALL_RESTART && before_stop->key) {
        *wait = *before_stop;
        wait->is_incomplete = false;
        return true;
    }
    if (call.kind == CALL_POLL && call.count == 0 && call.has_timeout)
        call.kind = CALL_SLEEP;
    if (call.kind == CALL_CHILD || call.kind == CALL_SIGNAL || call.kind == CALL_POLL)
        list_living_children(&children, pid, tid);
    uint64_t key = key_of(&call, state, &children);
    if (key != wait->key || wait->is_incomplete || wait->reason == WAIT_LOCK) {
        *wait = (struct wait){.key = key};
        explain_call(explainer, pid, &call, &children, wait);
        if (wait->reason == WAIT_UNKNOWN && state == 'D')
            wait->reason = reason_from_function(pid, tid);
    }
    if (wait->is_timed)
        wait->timer = call.timer;
    free(children.items);
    return true;
}
