#include "pmda/source/kernel/symbols.h"

#include "metrics/config/config.h"

#include <gelf.h>
#include <stdlib.h>

enum {
    VERSION_HIDDEN = 0x8000
};

struct search {
    Elf *elf;
    const char *function;
    GElf_Addr address; /* 0 until it is found */
    bool is_indirect, is_superseded;
    const char *unwinder;
    struct buffer names; /* of all functions, for a suggestion */
};

static void note_language(struct search *search, const char *name)
{
    static const char *const signs[][2] = {
        {".gopclntab", "Go"},
        {".go.buildinfo", "Go"},
        {"__cxa_throw", "C++"},
        {"__gxx_personality_v0", "C++"},
        {"rust_eh_personality", "Rust"},
    };

    for (size_t i = 0; name && i < COUNT_OF(signs); i++)
        if (strcmp(name, signs[i][0]) == 0)
            search->unwinder = signs[i][1];
}

static Elf_Data *find_versions(Elf *elf)
{
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_GNU_versym)
            return elf_getdata(section, NULL);
    return NULL;
}

static void search_table(struct search *search, Elf_Scn *section, const GElf_Shdr *header)
{
    Elf_Data *table = elf_getdata(section, NULL);
    Elf_Data *versions = header->sh_type == SHT_DYNSYM ? find_versions(search->elf) : NULL;
    GElf_Sym symbol;

    for (int i = 0; table && gelf_getsym(table, i, &symbol); i++) {
        const char *name = elf_strptr(search->elf, header->sh_link, symbol.st_name);
        int type = GELF_ST_TYPE(symbol.st_info);
        GElf_Versym version = 0;
        note_language(search, name);
        if (!name || symbol.st_shndx == SHN_UNDEF || (type != STT_FUNC && type != STT_GNU_IFUNC))
            continue;
        buffer_add(&search->names, &name, sizeof name);
        if (strcmp(name, search->function) != 0 || (search->address && !search->is_superseded))
            continue;
        search->address = symbol.st_value;
        search->is_indirect = type == STT_GNU_IFUNC;
        search->is_superseded =
            versions && gelf_getversym(versions, i, &version) && (version & VERSION_HIDDEN);
    }
}

static void search_sections(struct search *search)
{
    size_t section_names = 0;
    GElf_Shdr header;

    elf_getshdrstrndx(search->elf, &section_names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(search->elf, section));) {
        if (!gelf_getshdr(section, &header))
            continue;
        note_language(search, elf_strptr(search->elf, section_names, header.sh_name));
        if (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM)
            search_table(search, section, &header);
    }
    buffer_add(&search->names, &(const char *){NULL}, sizeof(const char *));
}

static bool place_in_file(Elf *elf, GElf_Addr address, uint64_t *offset)
{
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
            address - segment.p_vaddr < segment.p_filesz) {
            *offset = address - segment.p_vaddr + segment.p_offset;
            return true;
        }
    }
    return false;
}

static bool conclude(const struct search *search, uint64_t *offset, struct error *error)
{
    const char *function = search->function;
    char *end;

    if (strncmp(function, "0x", 2) == 0 && (*offset = strtoull(function, &end, 16)) && !*end)
        return true;
    if (search->is_indirect)
        return error_set(error, "%s only chooses an implementation at start-up; name that instead",
                         function);
    if (search->address)
        return place_in_file(search->elf, search->address, offset) ||
               error_set(error, "%s is not in the file's code", function);
    const char *nearest = config_nearest(function, (const char *const *)search->names.data);
    if (nearest)
        return error_set(error, "no function %s; did you mean %s?", function, nearest);
    return error_set(error, "no function %s; is the file stripped, or the name mangled?", function);
}

static bool has_odd_return(const struct search *search, uint64_t offset)
{
    static const char *const names[] = {"setjmp", "sigsetjmp", "getcontext", "swapcontext",
                                        "dlopen", "dlmopen",   "dlsym",      "dlvsym"};
    const char *name = search->function + strspn(search->function, "_");
    uint64_t entry;
    GElf_Ehdr header;

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    /* The part of a function that the compiler has put aside is jumped to, like the entry point. */
    return strstr(name, ".cold") ||
           (gelf_getehdr(search->elf, &header) &&
            place_in_file(search->elf, header.e_entry, &entry) && entry == offset);
}

bool symbols_find(int descriptor, const char *function, struct function_place *place,
                  struct error *error)
{
    elf_version(EV_CURRENT);
    struct search search = {.elf = elf_begin(descriptor, ELF_C_READ, NULL), .function = function};
    bool found = false;

    if (search.elf && elf_kind(search.elf) == ELF_K_ELF) {
        search_sections(&search);
        found = conclude(&search, &place->offset, error);
        place->unwinder = search.unwinder;
        place->has_odd_return = found && has_odd_return(&search, place->offset);
    } else {
        error_set(error, "not an ELF program or library");
    }
    buffer_free(&search.names);
    elf_end(search.elf);
    return found;
}
