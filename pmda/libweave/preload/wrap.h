/* What the wrappers share. Each is a library for LD_PRELOAD, and links guard.c. */
#pragma once

#include "pmda/libweave/api/wrappers.h"

#include <errno.h>
#include <stdbool.h>

#define WRAPPER __attribute__((visibility("default")))
/* Hides a wrapper from a program that asks dlsym() whether the real library is there. The versions
 * are in the *.map files. */
#define ONLY_AS(function, version) __asm__(".symver " #function "," #function "@" version ",remove")
/* Any other model may call malloc on first use. */
#define WRAPPER_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

enum {
    MARKER_STACK_SIZE = 2048 /* the most that a wrapper and its marker need */
};

struct next_function {
    void *address;
    const char *name;
};

/* The function that a wrapper stands in front of. */
#define NEXT(function) \
    __extension__({ \
        static struct next_function next_ \
            __attribute__((used, section("weave_next"))) = {NULL, #function}; \
        (__typeof__(&(function)))(__atomic_load_n(&next_.address, __ATOMIC_RELAXED) \
                                      ?: find_next(&next_)); \
    })

void *find_next(struct next_function *next);

/* Like RTLD_NEXT, but it also sees libraries that were opened with RTLD_LOCAL, as Python's are, if
 * their names hold `file_part`. The function's library then stays loaded. NULL if there is none. */
void *find_loaded(const char *name, const char *file_part);

/* NEXT() for a library that may be loaded later, or never. */
#define NEXT_LOADED(function, file_part) \
    __extension__({ \
        static void *_Atomic loaded_; \
        if (!loaded_) \
            loaded_ = find_loaded(#function, file_part); \
        (__typeof__(&(function)))(void *)loaded_; \
    })

/* Every sanitizer that intercepts the C library has this function. */
extern size_t __sanitizer_get_allocated_size(const void *memory) __attribute__((weak));

/* A sanitizer calls the wrappers before it is ready for the calls that a marker makes, and takes
 * the sharing of a ring for a race. */
static inline bool is_sanitized(void)
{
    return __sanitizer_get_allocated_size != NULL;
}

/* The low end of this thread's stack for signal handlers, or 0. */
extern WRAPPER_THREAD_LOCAL uintptr_t signal_stack __attribute__((visibility("hidden")));

/* Ask before each marker, with the stack that it needs. If not, the loss has been reported. */
static inline __attribute__((always_inline)) bool may_mark_using(size_t stack)
{
    if (__builtin_expect(is_sanitized(), 0))
        return false;
    if (__builtin_expect((uintptr_t)__builtin_dwarf_cfa() - signal_stack >= stack, 1))
        return true;
    weave_lost_(1);
    return false;
}

#define may_mark() may_mark_using(MARKER_STACK_SIZE)
#define MARK(...) (may_mark() ? weave_mark(__VA_ARGS__) : (void)0)
#define BEGIN(...) (may_mark() ? weave_begin(__VA_ARGS__) : (weave_span_t){0, 0})
