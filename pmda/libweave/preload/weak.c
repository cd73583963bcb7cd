/*
 * A program may learn from a weak reference whether it has MPI or libside. The dynamic linker gives
 * such a reference a wrapper's function even where there is no library behind it. This library
 * takes those back, before any code of the object that has them runs.
 */
#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    HIDDEN_VERSION = 0x8000
};

/* NOLINTBEGIN(performance-no-int-to-ptr) */

/* What follows `prefix`, or NULL. No sanitizer has started yet, and they all wrap strncmp(). */
static const char *after(const char *name, const char *prefix)
{
    while (*prefix && *name == *prefix)
        name++, prefix++;
    return *prefix ? NULL : name;
}

static const Elf64_Dyn *find_entry(const struct link_map *object, int64_t tag)
{
    for (const Elf64_Dyn *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry;
    return NULL;
}

/* Where the entries are writable, the dynamic linker has added the base. */
static const void *find_table(const struct link_map *object, int64_t tag)
{
    const Elf64_Dyn *entry = find_entry(object, tag);
    uintptr_t address = entry ? entry->d_un.d_ptr : 0;

    return (void *)(address && address < object->l_addr ? address + object->l_addr : address);
}

/* The ELF hash table says it outright. In GNU's, the last chain ends with the last symbol. */
static size_t count_symbols(const struct link_map *object)
{
    const uint32_t *plain = find_table(object, DT_HASH), *gnu = find_table(object, DT_GNU_HASH);
    uint32_t last = 0;

    if (!gnu)
        return plain ? plain[1] : 0;
    const uint32_t *buckets = gnu + 4 + 2 * (size_t)gnu[2], *chains = buckets + gnu[0];
    for (uint32_t i = 0; i < gnu[0]; i++)
        last = buckets[i] > last ? buckets[i] : last;
    while (last && !(chains[last - gnu[1]] & 1))
        last++;
    return last + 1;
}

/* A wrapper's functions, which have a hidden version, do not count. dlsym() would not see the
 * libraries that are being opened with RTLD_LOCAL. */
static bool is_defined(const char *name, const struct link_map *object)
{
    while (object->l_prev)
        object = object->l_prev;
    for (; object; object = object->l_next) {
        const Elf64_Sym *symbols = find_table(object, DT_SYMTAB);
        const Elf64_Versym *versions = find_table(object, DT_VERSYM);
        const char *names = find_table(object, DT_STRTAB), *rest;
        for (size_t i = count_symbols(object); symbols && names && i-- > 0;)
            if (symbols[i].st_shndx != SHN_UNDEF &&
                (rest = after(names + symbols[i].st_name, name)) && !*rest &&
                !(versions && (versions[i] & HIDDEN_VERSION)))
                return true;
    }
    return false;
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

/* NOLINTEND(performance-no-int-to-ptr) */

static void check_references(const struct link_map *object)
{
    const Elf64_Dyn *size = sizeof(void *) == 8 ? find_entry(object, DT_RELASZ) : NULL;

    if (!size || find_entry(object, DT_TEXTREL))
        return;
    const Elf64_Rela *relocations = find_table(object, DT_RELA);
    const Elf64_Sym *symbols = find_table(object, DT_SYMTAB);
    const char *names = find_table(object, DT_STRTAB);
    for (size_t i = 0; relocations && symbols && i < size->d_un.d_val / sizeof *relocations; i++) {
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
        const char *name = names + symbol->st_name;
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        uintptr_t *reference = (uintptr_t *)(object->l_addr + relocations[i].r_offset);
        if (ELF64_ST_BIND(symbol->st_info) == STB_WEAK && symbol->st_shndx == SHN_UNDEF &&
            (after(name + (*name == 'P'), "MPI_") || after(name, "side_")) && *reference &&
            !is_defined(name, object))
            take_back(object, reference);
    }
}

/* This library is linked to start before all others. */
__attribute__((constructor)) static void check_first_objects(void)
{
    for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next)
        check_references(object);
}

/* For what dlopen() loads: the C library's start-up code in each object calls this hook for
 * profilers, if there is one, before the object's constructors. */
__attribute__((visibility("default"))) void __gmon_start__(void);
void __gmon_start__(void)
{
    struct dl_find_object caller;

    if (_dl_find_object(__builtin_return_address(0), &caller) == 0)
        check_references(caller.dlfo_link_map);
}
