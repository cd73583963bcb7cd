/* For readers that take a path. */
#pragma once

#include "metrics/util/format.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* The path of a file that holds `bytes` until the next call. */
static inline struct short_text as_file(struct text bytes)
{
    static int file = -1;

    if (file < 0)
        file = memfd_create("input", 0);
    if (ftruncate(file, 0) < 0 ||
        pwrite(file, bytes.data, bytes.length, 0) != (ssize_t)bytes.length)
        abort();
    return format_short("/proc/self/fd/%d", file);
}
