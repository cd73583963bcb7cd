/*
 * Redirects the calls that bash makes to the C library, by changing the table of addresses that
 * the dynamic linker filled in. No code is altered, and no other library's calls are.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct libc_import {
    const char *name;
    void *replacement;
};

/* Redirects all of them, or none and returns false. A replacement calls the real function by its
 * name, as any code in this library would. */
bool imports_redirect(const struct libc_import *imports, size_t count);
