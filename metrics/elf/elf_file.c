#include "metrics/elf/elf_file.h"

enum {
    VERSION_HIDDEN = 0x8000
};

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
    size_t names = 0;

    elf_getshdrstrndx(file->elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
        if (gelf_getshdr(section, header) &&
            strcmp(elf_strptr(file->elf, names, header->sh_name) ?: "", name) == 0)
            return section;
    return NULL;
}

static void read_symbols(struct elf_file *file, const char *section, Elf_Data *versions)
{
    GElf_Shdr header = {0};
    Elf_Data *table = elf_getdata(elf_file_section(file, section, &header), NULL);
    GElf_Sym symbol;

    for (int i = 0; gelf_getsym(table, i, &symbol); i++) {
        const char *name = elf_strptr(file->elf, header.sh_link, symbol.st_name);
        GElf_Versym version = 0;
        gelf_getversym(versions, i, &version);
        if (name && *name)
            *ARRAY_PUSH(file->symbols) = (struct elf_symbol){
                .name = name,
                .address = symbol.st_value,
                .size = symbol.st_size,
                .type = GELF_ST_TYPE(symbol.st_info),
                .is_defined = symbol.st_shndx != SHN_UNDEF,
                .is_superseded = version & VERSION_HIDDEN,
            };
    }
}

bool elf_file_open(struct elf_file *file, int descriptor, struct error *error)
{
    GElf_Shdr header;

    elf_version(EV_CURRENT);
    *file = (struct elf_file){.elf = elf_begin(descriptor, ELF_C_READ, NULL)};
    if (!gelf_getehdr(file->elf, &file->header))
        return error_set(error, "not an ELF program or library");
    read_symbols(file, ".dynsym",
                 elf_getdata(elf_file_section(file, ".gnu.version", &header), NULL));
    read_symbols(file, ".symtab", NULL);
    return true;
}

void elf_file_close(struct elf_file *file)
{
    free(file->symbols.items);
    elf_end(file->elf);
}

uint64_t elf_file_offset(const struct elf_file *file, uint64_t address, unsigned flag)
{
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && (segment.p_flags & flag) &&
            address - segment.p_vaddr < segment.p_filesz)
            return address - segment.p_vaddr + segment.p_offset;
    return 0;
}
