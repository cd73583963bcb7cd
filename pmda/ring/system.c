#include "pmda/ring/system.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int system_open(const char *path, int flags, mode_t mode)
{
    flags |= O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

void system_close(int fd)
{
    syscall(SYS_close, fd);
}

size_t system_read(int fd, char *text, size_t size)
{
    long length = syscall(SYS_read, fd, text, size - 1);
    if (length < 0)
        length = 0;
    text[length] = '\0';
    return length;
}

size_t system_read_file(const char *path, char *text, size_t size)
{
    text[0] = '\0';
    int fd = system_open(path, O_RDONLY, 0);
    if (fd < 0)
        return 0;
    size_t length = system_read(fd, text, size);
    system_close(fd);
    return length;
}

bool system_lock(int fd, int type)
{
    struct flock lock = {.l_type = type, .l_len = 1};
    return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

void system_boot_id(char id[RING_BOOT_LENGTH + 1])
{
    char text[64];
    size_t length = 0;
    memset(id, '0', RING_BOOT_LENGTH);
    id[RING_BOOT_LENGTH] = '\0';
    system_read_file("/proc/sys/kernel/random/boot_id", text, sizeof text);
    for (const char *c = text; *c && length < RING_BOOT_LENGTH; c++)
        if (strchr("0123456789abcdef", *c))
            id[length++] = *c;
}

static uint64_t inode_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

uint64_t system_pid_namespace(void)
{
    return inode_of("/proc/self/ns/pid");
}

uint64_t system_user_namespace(void)
{
    return inode_of("/proc/self/ns/user");
}

static int64_t take_number(const char **text)
{
    const char *c = *text + strspn(*text, " ");
    bool negative = *c == '-';
    int64_t value = 0;
    for (c += negative; *c >= '0' && *c <= '9'; c++)
        value = value * 10 + (*c - '0');
    *text = c;
    return negative ? -value : value;
}

uid_t system_outer_uid(uid_t uid)
{
    char text[512];
    system_read_file("/proc/self/uid_map", text, sizeof text);
    for (const char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
        int64_t offset = uid - take_number(&line), outer = take_number(&line);
        if (offset >= 0 && offset < take_number(&line))
            return outer + offset;
    }
    return uid;
}

int64_t system_time_shift(void)
{
    static const char label[] = "monotonic";
    char text[128];
    if (system_read_file("/proc/self/timens_offsets", text, sizeof text) < sizeof label ||
        memcmp(text, label, sizeof label - 1) != 0)
        return 0;
    const char *rest = text + sizeof label - 1;
    int64_t seconds = take_number(&rest);
    int64_t shift = seconds * 1000000000 + take_number(&rest);
    /* The file describes the namespace of children, which after unshare(2) is not yet ours. */
    if (shift && inode_of("/proc/self/ns/time") != inode_of("/proc/self/ns/time_for_children"))
        return 0;
    return shift;
}

bool system_trusts_tsc(void)
{
    char name[16];
    system_read_file("/sys/devices/system/clocksource/clocksource0/current_clocksource", name,
                     sizeof name);
    return strcmp(name, "tsc\n") == 0 && system_tsc() != 0;
}

static uint64_t ordered_tsc(void)
{
#ifdef __x86_64__
    __builtin_ia32_lfence();
#endif
    return system_tsc();
}

int64_t system_raw_and_tsc(uint64_t *tsc)
{
    enum {
        TRIES = 4,
        UNDISTURBED = 400 /* cycles */
    };
    uint64_t narrowest = UINT64_MAX;
    int64_t result = 0;
    *tsc = 0;
    for (int i = 0; i < TRIES && narrowest > UNDISTURBED; i++) {
        uint64_t before = ordered_tsc();
        int64_t raw = system_clock(CLOCK_MONOTONIC_RAW);
        uint64_t width = ordered_tsc() - before;
        if (width <= narrowest) {
            narrowest = width;
            result = raw;
            *tsc = before + width / 2;
        }
    }
    return result;
}
