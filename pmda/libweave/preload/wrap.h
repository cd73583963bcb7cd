/* What the wrappers share. Each is a library for LD_PRELOAD: see weave-preload(7). */
#pragma once

#include "pmda/libweave/weave.h"

#include <dlfcn.h>
#include <errno.h>

#define WRAPPER __attribute__((visibility("default")))

/* The function that a wrapper stands in front of, looked up at its first use. */
#define NEXT(function) \
    __extension__({ \
        static void *next_; \
        (__typeof__(&(function)))find_next(&next_, #function); \
    })

static inline void *find_next(void **next, const char *name)
{
    void *function = __atomic_load_n(next, __ATOMIC_RELAXED);
    if (__builtin_expect(!function, 0)) {
        int saved_errno = errno;
        function = dlsym(RTLD_NEXT, name);
        __atomic_store_n(next, function, __ATOMIC_RELAXED);
        errno = saved_errno;
    }
    return function;
}
