/* Finds the real functions, and notices when a process becomes unsafe for a wrapper. */
#include "pmda/libweave/preload/wrap.h"

#include <dlfcn.h>
#include <link.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

WRAPPER_THREAD_LOCAL uintptr_t signal_stack;

static const char *own_path;
static char *own_entry; /* where LD_PRELOAD has that path, or NULL */

/* Before glibc 2.36, dlsym() gives the oldest version, which for conditions is another type. */
static void *find_newest(const char *name)
{
    void *newer = dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
    void *oldest = dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5");
    void *address = dlsym(RTLD_NEXT, name);

    return newer && address == oldest ? newer : address;
}

void *find_next(struct next_function *next)
{
    int saved_errno = errno;
    void *address = strncmp(next->name, "pthread_cond_", strlen("pthread_cond_")) == 0
                        ? find_newest(next->name)
                        : dlsym(RTLD_NEXT, next->name);

    __atomic_store_n(&next->address, address, __ATOMIC_RELAXED);
    errno = saved_errno;
    return address;
}

void *find_loaded(const char *name, const char *file_part)
{
    int saved_errno = errno;
    struct link_map *library = NULL;
    void *function = dlsym(RTLD_NEXT, name);
    Dl_info place;

    if (!function)
        dladdr1(&own_path, &place, (void **)&library, RTLD_DL_LINKMAP);
    else if (dladdr(function, &place))
        dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    while (!function && library && (library = library->l_next)) {
        if (!strstr(basename(library->l_name), file_part))
            continue;
        void *handle = dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD);
        function = handle ? dlsym(handle, name) : NULL;
        if (handle && !function)
            dlclose(handle);
    }
    errno = saved_errno;
    return function;
}

extern struct next_function __start_weave_next[] __attribute__((visibility("hidden")));
extern struct next_function __stop_weave_next[] __attribute__((visibility("hidden")));

/* Later, dlsym() could clear the program's dlerror(), wait for another thread's dlopen(), or run
 * in a signal handler. Only a call from an earlier constructor still has to look. */
__attribute__((constructor)) static void start_wrapper(void)
{
    char *preloads = getenv("LD_PRELOAD");
    Dl_info self;

    for (struct next_function *next = __start_weave_next; next < __stop_weave_next; next++)
        find_next(next);
    if (preloads && dladdr(&own_path, &self)) {
        own_path = self.dli_fname;
        own_entry = strstr(preloads, own_path);
    }
    if (is_sanitized())
        weave_lost_(-1);
}

/* ASan otherwise refuses to start behind any preloaded library. */
WRAPPER const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}

/* Keeps this wrapper out of the programs that the process runs. The dynamic linker skips empty
 * entries, and a change in place also reaches the copies of `environ`. */
static void leave_environment(void)
{
    char *entry = __atomic_exchange_n(&own_entry, NULL, __ATOMIC_RELAXED);

    if (entry) {
        memset(entry, ':', strlen(own_path));
        weave_lost_(-1);
    }
}

/* A filter may kill for a marker's system calls, and stays in force across an exec. */
static void before_seccomp(bool is_strict)
{
    leave_environment();
    if (is_strict)
        weave_stop_();
    else
        weave_confine();
}

/* The dynamic linker would complain of a wrapper that it cannot read. */
static int after_access_change(int result)
{
    int saved_errno = errno;

    if (result == 0 && own_entry && access(own_path, R_OK) < 0)
        leave_environment();
    errno = saved_errno;
    return result;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

/* The C library likewise reads all the arguments that any call can have. */
#define READ_ARGUMENTS(last, array) \
    va_list rest; \
    va_start(rest, last); \
    for (size_t i = 0; i < sizeof(array) / sizeof *(array); i++) \
        (array)[i] = va_arg(rest, long); \
    va_end(rest)

WRAPPER int prctl(int option, ...)
{
    long a[4];

    READ_ARGUMENTS(option, a);
    /* Without a filter, the call only asks whether the kernel has seccomp. */
    if (option == PR_SET_SECCOMP && ((int)a[0] == SECCOMP_MODE_STRICT || a[1]))
        before_seccomp((int)a[0] == SECCOMP_MODE_STRICT);
    return NEXT(prctl)(option, a[0], a[1], a[2], a[3]);
}

WRAPPER long syscall(long number, ...)
{
    long a[6];

    READ_ARGUMENTS(number, a);
    if (number == SYS_seccomp && (int)a[0] == SECCOMP_SET_MODE_FILTER && a[2])
        before_seccomp(false);
    else if (number == SYS_seccomp && (int)a[0] == SECCOMP_SET_MODE_STRICT && !(int)a[1])
        before_seccomp(true);
    else if (number == SYS_prctl && (int)a[0] == PR_SET_SECCOMP)
        before_seccomp((int)a[1] == SECCOMP_MODE_STRICT);
    return NEXT(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

WRAPPER int sigaltstack(const stack_t *stack, stack_t *before)
{
    int result = NEXT(sigaltstack)(stack, before);

    if (result == 0 && stack)
        signal_stack = stack->ss_flags & SS_DISABLE ? 0 : (uintptr_t)stack->ss_sp;
    return result;
}

/* The dynamic linker finds the C library's before that of a wrapper's library. */
WRAPPER int mlockall(int flags)
{
    return is_sanitized() ? NEXT(mlockall)(flags) : weave_mlockall_(flags);
}

WRAPPER int chroot(const char *path)
{
    return after_access_change(NEXT(chroot)(path));
}

WRAPPER int setuid(uid_t user)
{
    return after_access_change(NEXT(setuid)(user));
}

WRAPPER int setreuid(uid_t real, uid_t effective)
{
    return after_access_change(NEXT(setreuid)(real, effective));
}

WRAPPER int setresuid(uid_t real, uid_t effective, uid_t saved)
{
    return after_access_change(NEXT(setresuid)(real, effective, saved));
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
