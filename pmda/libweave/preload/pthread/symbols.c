/* libelf would allocate, and so call back into the program that holds a lock. */
#include "pmda/libweave/preload/pthread/symbols.h"

#include <link.h>
#include <string.h>

static const void *part_of(const char *file, size_t size, uint64_t offset, uint64_t length,
                           size_t alignment)
{
    return offset <= size && length <= size - offset && offset % alignment == 0 ? file + offset
                                                                                : NULL;
}

const char *elf_function_at(const char *file, size_t size, uintptr_t address, uintptr_t *start)
{
    const ElfW(Ehdr) *header = part_of(file, size, 0, sizeof *header, 1);
    const ElfW(Shdr) *sections = header ? part_of(file, size, header->e_shoff,
                                                  header->e_shnum * sizeof *sections, sizeof(long))
                                        : NULL;

    for (size_t i = 0; sections && i < header->e_shnum; i++) {
        const ElfW(Shdr) *table = &sections[i];
        if ((table->sh_type != SHT_SYMTAB && table->sh_type != SHT_DYNSYM) ||
            table->sh_link >= header->e_shnum)
            continue;
        const ElfW(Shdr) *strings = &sections[table->sh_link];
        const ElfW(Sym) *symbols =
            part_of(file, size, table->sh_offset, table->sh_size, sizeof(long));
        const char *names = part_of(file, size, strings->sh_offset, strings->sh_size, 1);

        for (size_t j = 0; symbols && names && j < table->sh_size / sizeof *symbols; j++) {
            const ElfW(Sym) *symbol = &symbols[j];
            if (address >= symbol->st_value && address - symbol->st_value < symbol->st_size &&
                ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_name < strings->sh_size &&
                memchr(names + symbol->st_name, '\0', strings->sh_size - symbol->st_name)) {
                *start = symbol->st_value;
                return names + symbol->st_name;
            }
        }
    }
    return NULL;
}
