#include "pmda/source/kernel/symbols.h"

#include "metrics/config/config.h"

#include <gelf.h>
#include <stdlib.h>

enum {
    VERSION_HIDDEN = 0x8000
};

struct symbol_search {
    Elf *elf;
    const char *function;
    GElf_Addr address; /* 0 until it is found */
    uint64_t offset;   /* if `function` is one, else 0 */
    bool is_indirect, is_superseded, has_odd_return;
    const char *unwinder;
    struct buffer names; /* of all functions, for a suggestion */
};

static void note_language(struct symbol_search *search, const char *name)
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

static bool returns_oddly(const char *name)
{
    static const char *const names[] = {"setjmp", "sigsetjmp", "getcontext", "swapcontext",
                                        "dlopen", "dlmopen",   "dlsym",      "dlvsym"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name + strspn(name, "_"), names[i]) == 0)
            return true;
    /* The part of a function that the compiler has put aside is jumped to, not called. */
    return strstr(name, ".cold");
}

/* Inside a function, the top of the stack is no return address. */
static void note_function_at_offset(struct symbol_search *search, const char *name,
                                    const GElf_Sym *symbol)
{
    uint64_t start;

    if (place_in_file(search->elf, symbol->st_value, &start) &&
        search->offset - start < symbol->st_size)
        search->has_odd_return |= search->offset != start || returns_oddly(name);
}

static void search_table(struct symbol_search *search, Elf_Scn *section, const GElf_Shdr *header)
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
        if (search->offset)
            note_function_at_offset(search, name, &symbol);
        if (strcmp(name, search->function) != 0 || (search->address && !search->is_superseded))
            continue;
        search->address = symbol.st_value;
        search->is_indirect = type == STT_GNU_IFUNC;
        search->is_superseded =
            versions && gelf_getversym(versions, i, &version) && (version & VERSION_HIDDEN);
    }
}

static void search_sections(struct symbol_search *search)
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

static bool conclude(const struct symbol_search *search, uint64_t *offset, struct error *error)
{
    const char *function = search->function;

    if ((*offset = search->offset))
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

static bool has_odd_return(const struct symbol_search *search, uint64_t offset)
{
    uint64_t entry;
    GElf_Ehdr header;

    return search->has_odd_return || returns_oddly(search->function) ||
           (gelf_getehdr(search->elf, &header) &&
            place_in_file(search->elf, header.e_entry, &entry) && entry == offset);
}

bool symbols_find(int descriptor, const char *function, struct function_place *place,
                  struct error *error)
{
    elf_version(EV_CURRENT);
    struct symbol_search search = {.elf = elf_begin(descriptor, ELF_C_READ, NULL),
                                   .function = function};
    bool found = false;
    char *end;

    if (strncmp(function, "0x", 2) == 0 && (search.offset = strtoull(function, &end, 16)) && *end)
        search.offset = 0;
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
