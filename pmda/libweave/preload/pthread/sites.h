/*
 * Names the places from which a program takes locks, so that a trace stands without the binary.
 * Any thread or signal handler may call these. They take no lock, and keep errno.
 */
#pragma once

#include <stdint.h>

enum {
    SITE_SIZE = 160
};

/* A call of a wrapper that has not yet returned. */
struct lock_call {
    const void *site;   /* where it returns to */
    void *const *frame; /* the wrapper's */
};

#define THIS_CALL ((struct lock_call){__builtin_return_address(0), __builtin_frame_address(0)})

/*
 * "function+0x1c", or without a symbol "file+0x4a1c". The result is `text`, or lasts for ever.
 * Unoptimised C++ takes every lock from one function of its library. For a site there, the name is
 * that of the program's function which led to `call`, if that is given.
 */
const char *site_name(const void *site, const struct lock_call *call, char text[SITE_SIZE]);
