#include "metrics/util/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum {
    READ_SIZE = 4096,
    FILE_SIZE_MAX = 32 << 20,
    CPUCLOCK_SCHED = 2,
    PF_EXITING = 0x4,
    PF_FORKNOEXEC = 0x40
};

/* Declares `name`. */
#define FORMAT_NAME(format) \
    char name[PATH_MAX]; \
    va_list arguments; \
    va_start(arguments, format); \
    vsnprintf(name, sizeof name, (format), arguments); \
    va_end(arguments)

int proc_open(const char *path, ...)
{
    FORMAT_NAME(path);
    return open(name, O_RDONLY | O_CLOEXEC);
}

size_t proc_read_memory(int32_t pid, uint64_t address, void *data, size_t size)
{
    int memory = address && size ? proc_open("/proc/%d/mem", pid) : -1;

    if (memory < 0)
        return 0;
    ssize_t got = pread(memory, data, size, (off_t)address);
    close(memory);
    return max_i64(got, 0);
}

const char *proc_read_again(struct buffer *text, int descriptor)
{
    text->length = 0;
    ssize_t got = pread(descriptor, buffer_reserve(text, READ_SIZE), READ_SIZE, 0);

    if (got <= 0)
        return NULL;
    text->length = got;
    return buffer_string(text);
}

const char *proc_read(struct buffer *text, const char *path, ...)
{
    FORMAT_NAME(path);
    int descriptor = open(name, O_RDONLY | O_CLOEXEC);
    ssize_t got = -1;

    text->length = 0;
    if (descriptor < 0)
        return NULL;
    while (text->length < FILE_SIZE_MAX &&
           (got = read(descriptor, buffer_reserve(text, READ_SIZE), READ_SIZE)) > 0)
        text->length += got;
    close(descriptor);
    return got < 0 ? NULL : buffer_string(text);
}

const char *proc_read_link(struct buffer *text, const char *path, ...)
{
    FORMAT_NAME(path);
    text->length = 0;
    ssize_t got = readlink(name, buffer_reserve(text, PATH_MAX), PATH_MAX);

    text->length = max_i64(got, 0);
    return got < 0 ? NULL : buffer_string(text);
}

void proc_list(id_list *ids, const char *path, ...)
{
    FORMAT_NAME(path);
    DIR *directory = opendir(name);

    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (entry->d_name[0] >= '0' && entry->d_name[0] <= '9')
            *ARRAY_PUSH(*ids) = (int32_t)strtol(entry->d_name, NULL, 10);
    closedir(directory);
}

static void list_children_of_thread(id_list *ids, int32_t pid, int32_t tid)
{
    struct buffer text = {0};
    const char *rest = proc_read(&text, "/proc/%d/task/%d/children", pid, tid);
    char *end;

    for (long child; rest && (child = strtol(rest, &end, 10)) > 0; rest = end)
        *ARRAY_PUSH(*ids) = (int32_t)child;
    buffer_free(&text);
}

void proc_list_children(id_list *ids, int32_t pid, int32_t tid)
{
    id_list tids = {0};

    if (tid)
        list_children_of_thread(ids, pid, tid);
    else
        proc_list(&tids, "/proc/%d/task", pid);
    for (size_t i = 0; i < tids.count; i++)
        list_children_of_thread(ids, pid, tids.items[i]);
    free(tids.items);
}

int64_t proc_value(const char *text, const char *key)
{
    const char *found = text ? strstr(text, key) : NULL;

    return found ? strtoll(found + strlen(key), NULL, 10) : -1;
}

bool proc_identify(struct file_identity *file, const char *path, ...)
{
    FORMAT_NAME(path);
    struct statx status;

    if (statx(AT_FDCWD, name, AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, STATX_TYPE | STATX_INO,
              &status) != 0)
        return false;
    *file = (struct file_identity){
        status.stx_ino, makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_mode};
    return true;
}

bool proc_is_ours(void)
{
    static int32_t self;
    char link[16] = "";

    if (!self && readlink("/proc/self", link, sizeof link - 1) > 0)
        self = (int32_t)strtol(link, NULL, 10) == getpid() ? 1 : -1;
    return self > 0;
}

bool proc_is_own_thread(int32_t tid)
{
    return tgkill(getpid(), tid, 0) == 0;
}

/* The fields are numbered as in proc(5). */
bool proc_parse_stat(const char *text, struct proc_stat *stat)
{
    const char *open = text ? strchr(text, '(') : NULL, *close = open ? strrchr(open, ')') : NULL;
    uint64_t tick = SECOND / sysconf(_SC_CLK_TCK), field[53] = {0};

    if (!close || strlen(close) < 3)
        return false;
    char *rest = (char *)close + 3;
    for (size_t i = 4; i < COUNT_OF(field); i++)
        field[i] = strtoull(rest, &rest, 10);
    /* In this order, a delay between the two makes the birth early and never late. */
    int64_t raw = clock_read(CLOCK_MONOTONIC_RAW), since_boot = clock_read(CLOCK_BOOTTIME);
    *stat = (struct proc_stat){
        .state = close[2],
        .is_forked = field[9] & PF_FORKNOEXEC,
        .is_loading = field[26] == 0, /* 1 if its memory is not ours to read */
        .is_exiting = field[9] & PF_EXITING,
        .parent = (int32_t)field[4],
        .group = (int32_t)field[5],
        .threads = (int)field[20],
        .wait_status = (int)field[52],
        .start_ticks = (int64_t)field[22],
        .birth = (int64_t)(field[22] * tick - since_boot + raw),
        .cpu = (int64_t)((field[14] + field[15]) * tick),
        .system_cpu = (int64_t)(field[15] * tick),
        .minor_faults = (int64_t)field[10],
        .children_cpu = (int64_t)((field[16] + field[17]) * tick),
        .major_faults = (int64_t)(field[12] + field[13]),
        .rss = (int64_t)(field[24] * sysconf(_SC_PAGESIZE)),
        .stack = field[28],
    };
    memcpy(stat->name, open + 1, min_size(close - open - 1, COMM_LENGTH));
    return true;
}

bool proc_read_stat(int32_t pid, int32_t tid, struct proc_stat *stat)
{
    int file = tid ? proc_open("/proc/%d/task/%d/stat", pid, tid) : proc_open("/proc/%d/stat", pid);
    char line[READ_SIZE];

    if (file < 0)
        return false;
    line[max_i64(read(file, line, sizeof line - 1), 0)] = '\0';
    close(file);
    return proc_parse_stat(line, stat);
}

bool proc_read_living(int32_t pid, struct proc_stat *stat)
{
    return proc_read_stat(pid, 0, stat) && !proc_has_ended(stat);
}

/* clock_getcpuclockid() gives the same number, for a system call more. */
int64_t proc_cpu_time(int32_t pid)
{
    struct timespec time;

    if (clock_gettime((clockid_t)(~(uint32_t)pid << 3 | CPUCLOCK_SCHED), &time) != 0)
        return -1;
    return time.tv_sec * SECOND + time.tv_nsec;
}

int32_t proc_living_thread(int32_t pid)
{
    struct proc_stat stat;
    id_list tids = {0};

    if (proc_read_stat(pid, pid, &stat) && stat.state == 'Z' && stat.threads > 1)
        proc_list(&tids, "/proc/%d/task", pid);
    int32_t living = tids.count > 1 ? tids.items[1] : pid;
    free(tids.items);
    return living;
}
