/* What the wrappers share. Each is a library for LD_PRELOAD: see weave-preload(7). */
#pragma once

#include "pmda/libweave/weave.h"

#include <dlfcn.h>
#include <errno.h>

#define WRAPPER __attribute__((visibility("default")))

struct next {
    void *function;
    const char *name;
};

/* The function that a wrapper stands in front of. */
#define NEXT(function) \
    __extension__({ \
        static struct next next_ __attribute__((used, section("weave_next"))) = {NULL, #function}; \
        (__typeof__(&(function)))find_next(&next_); \
    })

static inline void *find_next(struct next *next)
{
    void *function = __atomic_load_n(&next->function, __ATOMIC_RELAXED);
    if (__builtin_expect(!function, 0)) {
        int saved_errno = errno;
        function = dlsym(RTLD_NEXT, next->name);
        __atomic_store_n(&next->function, function, __ATOMIC_RELAXED);
        errno = saved_errno;
    }
    return function;
}

extern struct next __start_weave_next[] __attribute__((visibility("hidden")));
extern struct next __stop_weave_next[] __attribute__((visibility("hidden")));

/* Later, dlsym() could clear the program's dlerror(), wait for another thread's dlopen(), or run
 * in a signal handler. Only a call from an earlier constructor still has to look. */
__attribute__((constructor)) static void find_all_next(void)
{
    for (struct next *next = __start_weave_next; next < __stop_weave_next; next++)
        find_next(next);
}
