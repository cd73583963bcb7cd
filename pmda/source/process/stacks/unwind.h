/* Steps from a frame to its caller's, in a copy of a thread's registers and of its stack's top. */
#pragma once

#include "metrics/util/text.h"

#include <elfutils/libdw.h>

/* Registers have DWARF's numbers, but UNWIND_PERF_MASK has perf's. */
#if defined(__x86_64__)
#define UNWIND_PERF_MASK UINT64_C(0xff01ff)
enum {
    UNWIND_FP = 6,
    UNWIND_SP = 7,
    UNWIND_PC = 16
};
#else
#if defined(__aarch64__)
#define UNWIND_PERF_MASK UINT64_C(0x1ffffffff)
#else
#define UNWIND_PERF_MASK UINT64_C(0)
#endif
enum {
    UNWIND_FP = 29,
    UNWIND_SP = 31,
    UNWIND_PC = 32
};
#endif

enum {
    UNWIND_REGISTERS = UNWIND_PC + 1
};

struct unwinder {
    uint64_t registers[UNWIND_REGISTERS];
    bool has_called; /* so the PC is after the instruction that matters */
    bool is_done;    /* the outermost frame was reached */
    uint64_t stack_start;
    struct text stack;
};

/* `registers` are as perf gives them. */
void unwinder_start(struct unwinder *unwinder, const uint64_t *registers, struct text stack);

static inline uint64_t unwinder_address(const struct unwinder *unwinder)
{
    return unwinder->registers[UNWIND_PC] - unwinder->has_called;
}

/* By the rules of `frame`, or by the frame pointer if that is NULL. False if there is no caller,
 * or it cannot be found. */
bool unwinder_step(struct unwinder *unwinder, Dwarf_Frame *frame);
