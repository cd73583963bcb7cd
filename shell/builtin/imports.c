#include "shell/builtin/imports.h"

#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if __ELF_NATIVE_CLASS == 64
#define SYMBOL_OF ELF64_R_SYM
#else
#define SYMBOL_OF ELF32_R_SYM
#endif

enum {
    IMPORTS_MAX = 16
};

struct elf_program {
    uintptr_t base;
    const ElfW(Dyn) * dynamic;
    uintptr_t sealed_start, sealed_end; /* the pages made read-only after linking */
};

static int describe_program(struct dl_phdr_info *info, size_t size, void *result)
{
    struct elf_program *program = result;
    uintptr_t page_mask = ~((uintptr_t)getpagesize() - 1);

    (void)size;
    program->base = info->dlpi_addr;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *header = &info->dlpi_phdr[i];
        uintptr_t start = info->dlpi_addr + header->p_vaddr;

        if (header->p_type == PT_DYNAMIC)
            program->dynamic = (const void *)start;
        if (header->p_type == PT_GNU_RELRO) {
            program->sealed_start = start & page_mask;
            program->sealed_end = (start + header->p_memsz) & page_mask;
        }
    }
    return 1; /* the program comes first */
}

static uintptr_t dynamic_value(const struct elf_program *program, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = program->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The linker adds the base to these on most machines, but not on all. */
static const char *dynamic_address(const struct elf_program *program, ElfW(Sxword) tag)
{
    uintptr_t value = dynamic_value(program, tag);

    return (const char *)(value && value < program->base ? value + program->base : value);
}

/* Notes in `slots` where each import's address is kept, as one table of relocations has it. */
static void find_slots(const struct elf_program *program, ElfW(Sxword) table_tag,
                       ElfW(Sxword) size_tag, const struct libc_import *imports, size_t count,
                       void **slots[])
{
    const ElfW(Sym) *symbols = (const void *)dynamic_address(program, DT_SYMTAB);
    const char *names = dynamic_address(program, DT_STRTAB);
    const char *table = dynamic_address(program, table_tag);
    size_t size = table && symbols && names ? dynamic_value(program, size_tag) : 0;
    size_t step = dynamic_value(program, DT_RELA) ? sizeof(ElfW(Rela)) : sizeof(ElfW(Rel));

    for (size_t offset = 0; offset < size; offset += step) {
        const ElfW(Rel) *relocation = (const void *)(table + offset);
        size_t symbol = SYMBOL_OF(relocation->r_info);

        for (size_t i = 0; symbol && i < count; i++)
            if (!slots[i] && strcmp(names + symbols[symbol].st_name, imports[i].name) == 0)
                slots[i] = (void **)(program->base + relocation->r_offset);
    }
}

static bool has_all(void **const slots[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!slots[i])
            return false;
    return true;
}

static bool protect(const struct elf_program *program, int protection)
{
    size_t size = program->sealed_end - program->sealed_start;

    return size == 0 || mprotect((void *)program->sealed_start, size, protection) == 0;
}

bool imports_redirect(const struct libc_import *imports, size_t count)
{
    struct elf_program program = {0};
    void **slots[IMPORTS_MAX] = {0};

    if (count > IMPORTS_MAX)
        return false;
    dl_iterate_phdr(describe_program, &program);
    find_slots(&program, DT_JMPREL, DT_PLTRELSZ, imports, count, slots);
    if (!has_all(slots, count)) /* built with -fno-plt */
        find_slots(&program, DT_RELA, DT_RELASZ, imports, count, slots);
    if (!has_all(slots, count) || !protect(&program, PROT_READ | PROT_WRITE))
        return false;
    for (size_t i = 0; i < count; i++)
        *slots[i] = imports[i].replacement;
    protect(&program, PROT_READ);
    return true;
}
