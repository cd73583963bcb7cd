/*
 * The functions and unwinding tables of an ELF file. They are read, not mapped, so that nothing
 * that happens to the file later matters.
 */
#pragma once

#include "metrics/util/demangle.h"

#include <elfutils/libdw.h>
#include <sys/stat.h>

/* For reading, or -1. It never opens a FIFO or a device. */
int open_regular_file(const char *path, int flags, struct stat *status);

/* Both add the memory that they take to `bytes`. Of a file that is malformed or too large,
 * nothing is known. */
struct code_file *code_file_read(int descriptor, size_t *bytes);
struct code_file *code_file_of_vdso(size_t *bytes);
void code_file_free(struct code_file *file);

/* The demangled name of the function that holds that byte of the file, or NULL. */
const char *code_file_function(struct code_file *file, uint64_t offset);

/* How to find its caller, or NULL. The caller frees it. */
Dwarf_Frame *code_file_frame(struct code_file *file, uint64_t offset);
