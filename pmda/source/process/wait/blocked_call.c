#include "pmda/source/process/wait/blocked_call.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    NO_ARGUMENT = -1,
    POLLED_MAX = 1024
};

enum descriptor_set {
    SET_NONE,
    SET_POLL,
    SET_SELECT,
    SET_EPOLL
};

static const struct system_call {
    long number;
    enum call_kind kind;
    int reads, writes; /* the arguments that are descriptors; for CALL_OPEN, `reads` is the path */
    enum descriptor_set set;
} system_calls[] = {
#define READS(name, kind, argument) \
    { \
        SYS_##name, CALL_##kind, argument, NO_ARGUMENT, SET_NONE \
    }
#define WRITES(name) \
    { \
        SYS_##name, CALL_TRANSFER, NO_ARGUMENT, 0, SET_NONE \
    }
#define COPIES(name, from, to) \
    { \
        SYS_##name, CALL_TRANSFER, from, to, SET_NONE \
    }
#define POLLS(name, set) \
    { \
        SYS_##name, CALL_POLL, NO_ARGUMENT, NO_ARGUMENT, SET_##set \
    }
#define WAITS(name, kind) READS(name, kind, NO_ARGUMENT)
    READS(read, TRANSFER, 0),
    READS(readv, TRANSFER, 0),
    READS(pread64, TRANSFER, 0),
    READS(preadv, TRANSFER, 0),
    READS(preadv2, TRANSFER, 0),
    READS(recvfrom, TRANSFER, 0),
    READS(recvmsg, TRANSFER, 0),
    READS(recvmmsg, TRANSFER, 0),
    READS(accept, TRANSFER, 0),
    READS(accept4, TRANSFER, 0),
    READS(connect, TRANSFER, 0),
    READS(getdents64, TRANSFER, 0),
    READS(ioctl, TRANSFER, 0),
    WRITES(write),
    WRITES(writev),
    WRITES(pwrite64),
    WRITES(pwritev),
    WRITES(pwritev2),
    WRITES(sendto),
    WRITES(sendmsg),
    WRITES(sendmmsg),
    WRITES(vmsplice),
    WRITES(fsync),
    WRITES(fdatasync),
    WRITES(syncfs),
    WRITES(sync_file_range),
    WRITES(fallocate),
    WRITES(ftruncate),
    COPIES(splice, 0, 2),
    COPIES(tee, 0, 1),
    COPIES(sendfile, 1, 0),
    COPIES(copy_file_range, 0, 2),
    READS(flock, LOCK, 0),
    READS(fcntl, LOCK, 0),
    READS(openat, OPEN, 1),
    POLLS(ppoll, POLL),
    POLLS(pselect6, SELECT),
    POLLS(epoll_pwait, EPOLL),
    POLLS(epoll_pwait2, EPOLL),
    WAITS(wait4, CHILD),
    WAITS(waitid, CHILD),
    WAITS(clone, CHILD),
    WAITS(clone3, CHILD),
    WAITS(rt_sigsuspend, SIGNAL),
    WAITS(rt_sigtimedwait, SIGNAL),
    WAITS(nanosleep, SLEEP),
    WAITS(clock_nanosleep, SLEEP),
    WAITS(futex, FUTEX),
    WAITS(restart_syscall, RESTART),
#ifdef SYS_poll /* older architectures have these too */
    READS(open, OPEN, 0),
    POLLS(poll, POLL),
    POLLS(select, SELECT),
    POLLS(epoll_wait, EPOLL),
    WAITS(vfork, CHILD),
    WAITS(pause, SIGNAL),
#endif
};

/* Parts of the names of kernel functions, which vary between releases. */
static const struct {
    const char *part;
    enum call_kind kind;
    mode_t type; /* of the descriptors that fit, or 0 for any */
    bool is_writing;
} functions[] = {
    {"pipe_read", CALL_TRANSFER, S_IFIFO, false},
    {"pipe_write", CALL_TRANSFER, S_IFIFO, true},
    {"unix_stream", CALL_TRANSFER, S_IFSOCK, false},
    {"sk_", CALL_TRANSFER, S_IFSOCK, false},
    {"sock_alloc", CALL_TRANSFER, S_IFSOCK, true},
    {"wait_woken", CALL_POLL, 0, false},
    {"poll", CALL_POLL, 0, false},
    {"select", CALL_POLL, 0, false},
    {"lock_inode_wait", CALL_LOCK, S_IFREG, false},
    {"setlk", CALL_LOCK, S_IFREG, false},
    {"do_wait", CALL_CHILD, 0, false},
    {"clone", CALL_CHILD, 0, false},
    {"sigsuspend", CALL_SIGNAL, 0, false},
    {"sigtimedwait", CALL_SIGNAL, 0, false},
    {"pause", CALL_SIGNAL, 0, false},
    {"nanosleep", CALL_SLEEP, 0, false},
    {"futex", CALL_FUTEX, 0, false},
    {"restart_syscall", CALL_RESTART, 0, false},
};

static void add_descriptor(struct blocked_call *call, int32_t pid, int number, bool is_writing)
{
    struct awaited_descriptor *added = &call->descriptors[call->count];

    if (call->count == CALL_DESCRIPTORS_MAX ||
        !proc_identify(&added->file, "/proc/%d/fd/%d", pid, number))
        return;
    added->number = number;
    added->is_writing = is_writing;
    call->count++;
}

static void add_polled(struct blocked_call *call, int32_t pid, const uint64_t *arguments)
{
    struct pollfd set[POLLED_MAX];
    size_t size = min_size((uint32_t)arguments[1], POLLED_MAX) * sizeof *set;

    for (size_t i = 0, count = proc_read_memory(pid, arguments[0], set, size) / sizeof *set;
         i < count; i++)
        if (set[i].fd >= 0 && (set[i].events & (POLLIN | POLLOUT)))
            add_descriptor(call, pid, set[i].fd, set[i].events & POLLOUT);
}

static void add_selected(struct blocked_call *call, int32_t pid, const uint64_t *arguments)
{
    size_t count = min_size((uint32_t)arguments[0], POLLED_MAX);

    for (int is_writing = 0; is_writing <= 1; is_writing++) {
        uint64_t bits[POLLED_MAX / 64] = {0};
        proc_read_memory(pid, arguments[1 + is_writing], bits, (count + 63) / 64 * sizeof *bits);
        for (size_t number = 0; number < count; number++)
            if (bits[number / 64] >> number % 64 & 1)
                add_descriptor(call, pid, (int)number, is_writing);
    }
}

static void add_epolled(struct blocked_call *call, int32_t pid, int epoll, struct buffer *text)
{
    const char *line = proc_read(text, "/proc/%d/fdinfo/%d", pid, epoll);

    while (line && call->count < CALL_DESCRIPTORS_MAX && (line = strstr(line, "tfd:"))) {
        int number = (int)proc_value(line, "tfd:");
        if (!(line = strstr(line, "events:")))
            break;
        /* One that is edge-triggered is usually registered for both directions, once for all. */
        long events = strtol(line + strlen("events:"), NULL, 16);
        if (events & (POLLIN | POLLOUT))
            add_descriptor(call, pid, number, !(events & POLLIN));
    }
}

static void add_all_that_fit(struct blocked_call *call, int32_t pid, mode_t type, bool is_writing,
                             struct buffer *text)
{
    id_list numbers = {0};

    proc_list(&numbers, "/proc/%d/fd", pid);
    for (size_t i = 0; i < numbers.count && call->count < CALL_DESCRIPTORS_MAX; i++) {
        size_t before = call->count;
        add_descriptor(call, pid, numbers.items[i], is_writing);
        if (call->count == before)
            continue;
        mode_t found = call->descriptors[before].file.mode & S_IFMT;
        /* The flags are octal, so their last digit holds the access mode. */
        int64_t flags =
            found != S_IFIFO
                ? O_RDWR
                : proc_value(proc_read(text, "/proc/%d/fdinfo/%d", pid, numbers.items[i]),
                             "flags:") %
                      10;
        if ((type && found != type) || flags == (is_writing ? O_RDONLY : O_WRONLY))
            call->count = before;
    }
    free(numbers.items);
}

static void read_from_function(int32_t pid, int32_t tid, struct blocked_call *call,
                               struct buffer *text)
{
    const char *name = proc_read(text, "/proc/%d/task/%d/wchan", pid, tid);

    for (size_t i = 0; name && i < COUNT_OF(functions); i++) {
        if (!strstr(name, functions[i].part))
            continue;
        call->kind = functions[i].kind;
        if (functions[i].type || call->kind == CALL_POLL)
            add_all_that_fit(call, tid, functions[i].type, functions[i].is_writing, text);
        return;
    }
}

static void read_arguments(const struct system_call *known, int32_t pid, const uint64_t *arguments,
                           struct blocked_call *call, struct buffer *text)
{
    call->kind = known->kind;
    call->address = known->kind == CALL_FUTEX ? arguments[0] : 0;
    call->timer = call_timer_read(pid, known->number, arguments);
    call->has_timeout = call->timer.deadline != INT64_MAX;
    if (known->kind == CALL_OPEN)
        call->path[proc_read_memory(pid, arguments[known->reads], call->path,
                                    sizeof call->path - 1)] = 0;
    else if (known->reads != NO_ARGUMENT)
        add_descriptor(call, pid, (int)arguments[known->reads], false);
    if (known->writes != NO_ARGUMENT)
        add_descriptor(call, pid, (int)arguments[known->writes], true);
    if (known->set == SET_POLL)
        add_polled(call, pid, arguments);
    else if (known->set == SET_SELECT)
        add_selected(call, pid, arguments);
    else if (known->set == SET_EPOLL)
        add_epolled(call, pid, (int)arguments[0], text);
}

void blocked_call_read(int32_t pid, int32_t tid, struct blocked_call *call)
{
    struct buffer text = {0};
    char *rest = (char *)proc_read(&text, "/proc/%d/task/%d/syscall", pid, tid);
    const struct system_call *known = NULL;
    uint64_t arguments[7] = {0}; /* and then the stack pointer */

    call->kind = rest && strncmp(rest, "running", 7) == 0 ? CALL_NONE : CALL_OTHER;
    call->has_timeout = false;
    call->timer = (struct call_timer){0};
    call->count = call->address = 0;
    call->path[0] = '\0';
    long number = rest && call->kind != CALL_NONE ? strtol(rest, &rest, 10) : -1;
    for (size_t i = 0; number >= 0 && i < COUNT_OF(arguments); i++)
        arguments[i] = strtoull(rest, &rest, 16);
    /* A 32-bit program has other numbers. */
    for (size_t i = 0; arguments[6] > UINT32_MAX && i < COUNT_OF(system_calls); i++)
        if (system_calls[i].number == number)
            known = &system_calls[i];
    if (known) /* by its own id, since the first thread may have ended */
        read_arguments(known, tid, arguments, call, &text);
    else if (call->kind != CALL_NONE)
        read_from_function(pid, tid, call, &text);
    buffer_free(&text);
}
