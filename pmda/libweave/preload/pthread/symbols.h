/* The symbol tables of an ELF file of this machine's class. No I/O, and no trust in the file. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The name of the function that covers `address`, or NULL. It points into the file, and ends there.
 * `start` becomes the function's address. `file` must be aligned as malloc() aligns. */
const char *elf_function_at(const char *file, size_t size, uintptr_t address, uintptr_t *start);
