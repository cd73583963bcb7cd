/* Finds a function in an ELF file, for a uprobe. */
#pragma once

#include "metrics/util/text.h"

struct function_place {
    uint64_t offset; /* in the file */
    /* The file's language walks the stack, and a probe on a return puts a strange address there:
     * "Go", "C++" or "Rust"; else NULL. */
    const char *unwinder;
    /* It is not called and does not return once, or looks at who called it. */
    bool has_odd_return;
};

/* `function` is a symbol, or an offset in the file such as 0x1f40. */
bool symbols_find(int descriptor, const char *function, struct function_place *place,
                  struct error *error);
