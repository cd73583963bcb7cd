/* The names of C++ and Rust functions, from their symbols. */
#pragma once

#include "metrics/util/text.h"

enum {
    MANGLED_MAX = 1024,
    FUNCTION_NAME_MAX = 200
};

/* From malloc(). Without parameters, and without a version such as @GLIBC_2.34. */
char *demangle(const char *symbol);
