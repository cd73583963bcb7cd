/* libdwfl's own unwinder would load every file again for each process. */
#include "pmda/source/process/stacks/unwind.h"

#include <dwarf.h>

void unwinder_start(struct unwinder *unwinder, const uint64_t *registers, struct text stack)
{
    *unwinder = (struct unwinder){.stack = stack};
    memcpy(unwinder->registers, registers, sizeof unwinder->registers);
#if defined(__x86_64__)
    static const uint8_t perf_index[] = {0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 8};
    for (size_t i = 0; i < UNWIND_REGISTERS; i++)
        unwinder->registers[i] = registers[perf_index[i]];
#endif
    unwinder->stack_start = unwinder->registers[UNWIND_SP];
}

static bool load(const struct unwinder *unwinder, uint64_t address, uint64_t *value)
{
    uint64_t offset = address - unwinder->stack_start;

    if (offset > unwinder->stack.length || unwinder->stack.length - offset < sizeof *value)
        return false;
    *value = word_at(unwinder->stack.data + offset);
    return true;
}

static bool combine(uint8_t operation, uint64_t *left, uint64_t right)
{
    switch (operation) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_ge:
        *left = *left >= right;
        return true;
    case DW_OP_shl:
        *left <<= right % 64;
        return true;
    default:
        return false;
    }
}

/* The operations that compilers, linkers and the C library use for frames. */
static bool evaluate(const struct unwinder *unwinder, const Dwarf_Op *op, size_t count,
                     uint64_t cfa, bool is_location, uint64_t *result)
{
    uint64_t stack[8];
    size_t depth = 0;

    for (; count > 0 && depth < COUNT_OF(stack); count--, op++) {
        if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31 &&
            op->atom - DW_OP_breg0 < UNWIND_REGISTERS) {
            stack[depth++] = unwinder->registers[op->atom - DW_OP_breg0] + op->number;
        } else if ((op->atom == DW_OP_bregx || op->atom == DW_OP_regx) &&
                   op->number < UNWIND_REGISTERS) {
            is_location &= op->atom == DW_OP_bregx;
            stack[depth++] =
                unwinder->registers[op->number] + (op->atom == DW_OP_bregx ? op->number2 : 0);
        } else if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31) {
            stack[depth++] = op->atom - DW_OP_lit0;
        } else if (op->atom == DW_OP_call_frame_cfa) {
            stack[depth++] = cfa;
        } else if (op->atom == DW_OP_stack_value) {
            is_location = false;
        } else if (depth > 0 && op->atom == DW_OP_plus_uconst) {
            stack[depth - 1] += op->number;
        } else if (depth > 0 && op->atom == DW_OP_deref) {
            if (!load(unwinder, stack[depth - 1], &stack[depth - 1]))
                return false;
        } else if (depth > 1 && combine(op->atom, &stack[depth - 2], stack[depth - 1])) {
            depth--;
        } else {
            return false;
        }
    }
    if (count > 0 || depth == 0)
        return false;
    *result = stack[depth - 1];
    return !is_location || load(unwinder, *result, result);
}

static bool step_by_rules(struct unwinder *unwinder, Dwarf_Frame *frame, struct unwinder *caller)
{
    bool is_signal;
    int link = dwarf_frame_info(frame, NULL, NULL, &is_signal);
    Dwarf_Op space[3], *ops;
    size_t count;
    uint64_t cfa, value;

    if (link < 0 || link >= UNWIND_REGISTERS || dwarf_frame_cfa(frame, &ops, &count) != 0 ||
        !evaluate(unwinder, ops, count, 0, false, &cfa))
        return false;
    /* A register that was saved outside the copy has been restored already, or not yet changed. */
    for (int i = 0; i < UNWIND_REGISTERS; i++) {
        if (dwarf_frame_register(frame, i, space, &ops, &count) != 0)
            return false;
        if (count > 0 && evaluate(unwinder, ops, count, cfa, true, &value)) {
            caller->registers[i] = value;
        } else if (i == link && ops) {
            unwinder->is_done = count == 0;
            return false;
        }
    }
    caller->registers[UNWIND_SP] = cfa;
    caller->registers[UNWIND_PC] = caller->registers[link];
    caller->has_called = !is_signal;
    return true;
}

static bool step_by_frame_pointer(const struct unwinder *unwinder, struct unwinder *caller)
{
    uint64_t frame = unwinder->registers[UNWIND_FP];

    caller->registers[UNWIND_SP] = frame + 16;
    caller->has_called = true;
    return frame >= unwinder->registers[UNWIND_SP] &&
           load(unwinder, frame, &caller->registers[UNWIND_FP]) &&
           load(unwinder, frame + 8, &caller->registers[UNWIND_PC]);
}

bool unwinder_step(struct unwinder *unwinder, Dwarf_Frame *frame)
{
    struct unwinder caller = *unwinder;

    if (!(frame ? step_by_rules(unwinder, frame, &caller)
                : step_by_frame_pointer(unwinder, &caller)))
        return false;
#if defined(__aarch64__)
    caller.registers[UNWIND_PC] &= (UINT64_C(1) << 48) - 1; /* the rest is its signature */
#endif
    *unwinder = caller;
    return true;
}
