/*
 * A program may learn from a weak reference whether it has MPI or libside. The dynamic linker gives
 * such a reference a wrapper's function even where there is no library behind it. This library,
 * which is started before all others, takes those back.
 */
#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

/* No sanitizer has started yet, and they all stand in front of strncmp(). */
static bool starts_with(const char *name, const char *prefix)
{
    while (*prefix && *name == *prefix)
        name++, prefix++;
    return !*prefix;
}

static bool is_wrapped(const char *name)
{
    return starts_with(name + (*name == 'P'), "MPI_") || starts_with(name, "side_");
}

/* Whether the dynamic linker has made that page of `object` read-only. */
static bool is_sealed(const struct link_map *object, uintptr_t page)
{
    Dl_info place;

    if (!dladdr(object->l_ld, &place))
        return false;
    const Elf64_Ehdr *header = place.dli_fbase;
    const Elf64_Phdr *segments = (const void *)((const char *)header + header->e_phoff);
    for (const Elf64_Phdr *segment = segments; segment < segments + header->e_phnum; segment++) {
        uintptr_t start = object->l_addr + segment->p_vaddr, end = page + getpagesize();
        if (segment->p_type == PT_GNU_RELRO)
            return end > start && end <= start + segment->p_memsz;
    }
    return false;
}

/* NOLINTBEGIN(performance-no-int-to-ptr) */
static void take_back(const struct link_map *object, uintptr_t *reference)
{
    uintptr_t page = (uintptr_t)reference & -(uintptr_t)getpagesize();

    if (!is_sealed(object, page)) {
        *reference = 0;
    } else if (mprotect((void *)page, 1, PROT_READ | PROT_WRITE) == 0) {
        *reference = 0;
        mprotect((void *)page, 1, PROT_READ);
    }
}

static void check_references(const struct link_map *object)
{
    uintptr_t values[DT_NUM] = {0}, base = object->l_addr;

    for (const Elf64_Dyn *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_TEXTREL)
            return;
        else if ((uintptr_t)entry->d_tag < DT_NUM)
            values[entry->d_tag] = entry->d_un.d_val;
    /* Where the table is writable, the dynamic linker has added the base. */
    uintptr_t shift = values[DT_SYMTAB] < base ? base : 0;
    const Elf64_Rela *relocations = (const void *)(values[DT_RELA] + shift);
    for (size_t i = 0; i < values[DT_RELASZ] / sizeof *relocations; i++) {
        const Elf64_Sym *symbol =
            (const Elf64_Sym *)(values[DT_SYMTAB] + shift) + ELF64_R_SYM(relocations[i].r_info);
        const char *name = (const char *)(values[DT_STRTAB] + shift) + symbol->st_name;
        uintptr_t *reference = (uintptr_t *)(base + relocations[i].r_offset);
        /* dlsym() does not see the wrappers' functions. */
        if (ELF64_ST_BIND(symbol->st_info) == STB_WEAK && symbol->st_shndx == SHN_UNDEF &&
            is_wrapped(name) && *reference && !dlsym(RTLD_DEFAULT, name) && dlerror())
            take_back(object, reference);
    }
}
/* NOLINTEND(performance-no-int-to-ptr) */

__attribute__((constructor)) static void check_objects(void)
{
    for (const struct link_map *object = _r_debug.r_map; object && sizeof(void *) == 8;
         object = object->l_next)
        check_references(object);
}
