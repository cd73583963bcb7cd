/* The arguments of a USDT probe, from the assembler's spelling in its note to the kernel's. */
#pragma once

#include "metrics/elf/elf_file.h"

struct operand {
    char fetch[48]; /* such as -8(%bp); empty if the kernel cannot fetch it */
    char type[12];  /* such as s32 */
};

/* Takes the next argument, such as -4@-8(%rbp), off `*rest`. False at the end. `site` is the
 * address of the probe. */
bool operand_take(const char **rest, const struct elf_file *file, uint64_t site,
                  struct operand *operand);
