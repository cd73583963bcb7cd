/* The symbols and addresses of a program or library. */
#pragma once

#include "metrics/util/array.h"
#include "metrics/util/text.h"

#include <gelf.h>

struct elf_symbol {
    const char *name;
    uint64_t address, size;
    int type; /* STT_FUNC and so on */
    bool is_defined;
    bool is_superseded; /* an old version, kept for programs that were linked with it */
};

struct elf_file {
    Elf *elf;
    GElf_Ehdr header;
    ARRAY_OF(struct elf_symbol) symbols; /* of both tables */
};

/* The descriptor must stay open until elf_file_close(), which is needed after a failure too. */
bool elf_file_open(struct elf_file *file, int descriptor, struct error *error);
void elf_file_close(struct elf_file *file);

/* NULL if there is none. */
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header);

/* Where `address` is in the file, if it is in a segment with `flag`: PF_X or PF_W. Else 0. */
uint64_t elf_file_offset(const struct elf_file *file, uint64_t address, unsigned flag);
