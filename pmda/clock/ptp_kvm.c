#include "pmda/clock/ptp_kvm.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include <linux/ptp_clock.h>

#define CLASS "/sys/class/ptp/"
#define CLOCK_NAME "KVM virtual PTP\n"
#define OPEN_RETRY (2 * SECOND)
#define READ_RETRY (60 * SECOND) /* the kernel logs each refusal */
#define ROUNDING 10              /* ns, of the kernels' conversions from cycles */

static bool is_kvm_clock(const char *name_file)
{
    char name[sizeof CLOCK_NAME + 1] = "";
    int descriptor = open(name_file, O_RDONLY | O_CLOEXEC);

    if (descriptor < 0)
        return false;
    bool is_kvm = read(descriptor, name, sizeof name - 1) > 0 && strcmp(name, CLOCK_NAME) == 0;

    close(descriptor);
    return is_kvm;
}

/* Only udev makes the link /dev/ptp_kvm, and a small guest has none. */
static int open_device(struct error *problem)
{
    glob_t names = {0};
    int descriptor = -1;

    error_set(problem, "there is no such device; load the module ptp_kvm, which needs a KVM host "
                       "with a stable TSC");
    glob(CLASS "*/clock_name", 0, NULL, &names);
    for (size_t i = 0; i < names.gl_pathc && descriptor < 0; i++) {
        if (!is_kvm_clock(names.gl_pathv[i]))
            continue;
        const char *name = names.gl_pathv[i] + strlen(CLASS);
        char *path = must_format("/dev/%.*s", (int)strcspn(name, "/"), name);

        descriptor = open(path, O_RDONLY | O_CLOEXEC);
        if (descriptor < 0)
            error_set(problem, "cannot open %s: %s", path, strerror(errno));
        free(path);
    }
    globfree(&names);
    return descriptor;
}

static int64_t ns_of(struct ptp_clock_time time)
{
    return time.sec * SECOND + time.nsec;
}

/* Both clocks at one cycle of the TSC. It works only if the guest's clock source is kvm-clock. */
static bool read_together(int descriptor, struct kvm_reading *reading)
{
    struct ptp_sys_offset_precise pair = {0};

    if (ioctl(descriptor, PTP_SYS_OFFSET_PRECISE, &pair) < 0)
        return false;
    int64_t raw = ns_of(pair.sys_monoraw);

    *reading = (struct kvm_reading){raw - ROUNDING, ns_of(pair.device), raw + ROUNDING};
    return true;
}

static bool read_between(int descriptor, struct kvm_reading *reading)
{
    const clockid_t device = (clockid_t)(~(unsigned)descriptor << 3 | 3); /* clock_gettime(2) */
    struct timespec wall;

    reading->before = clock_read(CLOCK_MONOTONIC_RAW);
    if (clock_gettime(device, &wall) < 0)
        return false;
    reading->after = clock_read(CLOCK_MONOTONIC_RAW);
    reading->host_wall = wall.tv_sec * SECOND + wall.tv_nsec;
    return true;
}

bool ptp_kvm_read(struct ptp_kvm *device, struct kvm_reading *reading)
{
    int64_t now = clock_read(CLOCK_MONOTONIC_RAW);

    if (now < device->retry)
        return false;
    if (device->descriptor < 0)
        device->descriptor = open_device(&device->problem);
    if (device->descriptor < 0) {
        device->retry = now + OPEN_RETRY;
        return false;
    }
    if (read_together(device->descriptor, reading) || read_between(device->descriptor, reading))
        return true;
    device->retry = now + READ_RETRY;
    return error_set(
        &device->problem, "%s",
        errno == EOPNOTSUPP
            ? "KVM refuses, because the TSC is unstable or is not the host's clock source"
            : strerror(errno));
}
