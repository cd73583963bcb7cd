#include "pmda/source/process/stacks/code_file.h"

#include "metrics/util/array.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <unistd.h>

enum {
    TABLES_MAX = 128 << 20,
    SEGMENTS_MAX = 64,
    RADIX_BITS = 13, /* two passes for 64 MiB of code */
    RADIX = 1 << RADIX_BITS
};

struct code_symbol {
    uint64_t start, size;
    const char *name;
    char *demangled; /* NULL until it is asked for */
};

struct code_file {
    Elf *elf, *debug;
    void *image; /* of the vdso */
    Dwarf_CFI *cfi;
    ARRAY_OF(GElf_Phdr) segments;
    ARRAY_OF(struct code_symbol) symbols;
};

struct elf_tables {
    Elf_Scn *symbols, *dynamic_symbols, *frames;
};

int open_regular_file(const char *path, int flags, struct stat *status)
{
    int handle = open(path, O_PATH | O_CLOEXEC | flags), file = -1;
    char link[32];

    if (handle < 0)
        return -1;
    snprintf(link, sizeof link, "/proc/self/fd/%d", handle);
    if (fstat(handle, status) == 0 && S_ISREG(status->st_mode))
        file = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    close(handle);
    return file;
}

/* With more headers than the usual fields can count, libelf would allocate without bound. */
static Elf *begin_elf(int descriptor)
{
    Elf64_Ehdr header;

    if (pread(descriptor, &header, sizeof header, 0) != sizeof header ||
        header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_shnum == 0 ||
        header.e_phnum > SEGMENTS_MAX)
        return NULL;
    return elf_begin(descriptor, ELF_C_READ, NULL);
}

/* Finds none if what we or libdw would read is too large. */
static struct elf_tables find_tables(Elf *elf, size_t *bytes)
{
    struct elf_tables tables = {0};
    size_t names, total = 0;
    GElf_Shdr header;

    if (elf_getshdrstrndx(elf, &names) != 0 || !gelf_getshdr(elf_getscn(elf, names), &header) ||
        header.sh_size > MEBIBYTE || header.sh_flags & SHF_COMPRESSED)
        return tables;
    for (Elf_Scn *section = NULL;
         (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        const char *name = elf_strptr(elf, names, header.sh_name) ?: "";
        if (header.sh_type == SHT_SYMTAB)
            tables.symbols = section;
        else if (header.sh_type == SHT_DYNSYM)
            tables.dynamic_symbols = section;
        else if (strcmp(name, ".eh_frame") == 0)
            tables.frames = section;
        else if (header.sh_type != SHT_STRTAB && header.sh_type != SHT_NOTE &&
                 strcmp(name, ".eh_frame_hdr") != 0)
            continue;
        total += min_size(header.sh_size, TABLES_MAX);
        if (total >= TABLES_MAX || header.sh_flags & SHF_COMPRESSED)
            return (struct elf_tables){0};
    }
    *bytes += total + KIBIBYTE * elf_ndxscn(elf_getscn(elf, names));
    return tables;
}

/* By radix: qsort() on a compiler's symbols was a fifth of all that watching a short build cost. */
static void sort_symbols(struct code_file *file)
{
    size_t count = file->symbols.count;
    struct code_symbol *from = file->symbols.items, *to = must_calloc(count + 1, sizeof *to);
    uint64_t bits = 0;

    for (size_t i = 0; i < count; i++)
        bits |= from[i].start;
    for (int shift = 0; shift < 64 && bits >> shift; shift += RADIX_BITS) {
        uint32_t places[RADIX + 1] = {0};
        struct code_symbol *sorted = to;
        for (size_t i = 0; i < count; i++)
            places[(from[i].start >> shift) % RADIX + 1]++;
        for (size_t digit = 1; digit < RADIX; digit++)
            places[digit] += places[digit - 1];
        for (size_t i = 0; i < count; i++)
            sorted[places[(from[i].start >> shift) % RADIX]++] = from[i];
        to = from;
        from = sorted;
    }
    free(to);
    file->symbols.items = from;
    file->symbols.capacity = count;
}

/* As write is, beside __GI___libc_write. */
static bool is_plainer(const char *name, const char *other)
{
    return (ORDER(name[0] == '_', other[0] == '_')
                ?: ORDER(strnlen(name, MANGLED_MAX), strnlen(other, MANGLED_MAX))) <= 0;
}

static void drop_aliases(struct code_file *file)
{
    struct code_symbol *symbols = file->symbols.items;
    size_t kept = 0;

    for (size_t i = 0; i < file->symbols.count; i++)
        if (kept == 0 || symbols[kept - 1].start != symbols[i].start)
            symbols[kept++] = symbols[i];
        else if (is_plainer(symbols[i].name, symbols[kept - 1].name))
            symbols[kept - 1] = symbols[i];
    file->symbols.count = kept;
}

static void read_symbols(struct code_file *file, Elf *elf, Elf_Scn *section)
{
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Shdr header;
    GElf_Sym symbol;

    if (!data || !gelf_getshdr(section, &header))
        return;
    for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
        if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
            symbol.st_size == 0)
            continue;
        const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
        if (name && *name)
            *ARRAY_PUSH(file->symbols) =
                (struct code_symbol){symbol.st_value, symbol.st_size, name, NULL};
    }
    sort_symbols(file);
    drop_aliases(file);
}

static void read_debug_symbols(struct code_file *file, size_t *bytes)
{
    const void *id;
    ssize_t length = dwelf_elf_gnu_build_id(file->elf, &id);
    struct buffer path = {0};
    struct stat status;

    if (length < 2 || length > 64)
        return;
    buffer_format(&path, "/usr/lib/debug/.build-id/%02x/", *(const uint8_t *)id);
    buffer_add_hex(&path, (const char *)id + 1, length - 1);
    buffer_add_text(&path, TEXT(".debug"));
    int descriptor = open_regular_file(buffer_string(&path), 0, &status);
    buffer_free(&path);
    if (descriptor < 0)
        return;
    file->debug = begin_elf(descriptor);
    read_symbols(file, file->debug, find_tables(file->debug, bytes).symbols);
    elf_cntl(file->debug, ELF_C_FDDONE);
    close(descriptor);
}

static struct code_file *read_elf(Elf *elf, size_t *bytes)
{
    struct code_file *file = must_calloc(1, sizeof *file);
    struct elf_tables tables = find_tables(elf, bytes);
    GElf_Phdr segment;

    file->elf = elf;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD)
            *ARRAY_PUSH(file->segments) = segment;
    if (tables.frames)
        file->cfi = dwarf_getcfi_elf(elf);
    if (!tables.symbols && tables.dynamic_symbols)
        read_debug_symbols(file, bytes);
    if (file->symbols.count == 0)
        read_symbols(file, elf, tables.symbols ?: tables.dynamic_symbols);
    elf_cntl(elf, ELF_C_FDDONE);
    *bytes += 16 * KIBIBYTE + ARRAY_BYTES(file->symbols);
    return file;
}

struct code_file *code_file_read(int descriptor, size_t *bytes)
{
    elf_version(EV_CURRENT);
    return read_elf(begin_elf(descriptor), bytes);
}

/* Every 64-bit process has the same as ours. Its section headers are at its end. */
struct code_file *code_file_of_vdso(size_t *bytes)
{
    const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);

    if (!header)
        return read_elf(NULL, bytes);
    size_t size = header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);
    void *image = memcpy(must_calloc(size, 1), header, size);
    elf_version(EV_CURRENT);
    struct code_file *file = read_elf(elf_memory(image, size), bytes);
    file->image = image;
    return file;
}

void code_file_free(struct code_file *file)
{
    for (size_t i = 0; i < file->symbols.count; i++)
        free(file->symbols.items[i].demangled);
    dwarf_cfi_end(file->cfi);
    elf_end(file->elf);
    elf_end(file->debug);
    free(file->symbols.items);
    free(file->segments.items);
    free(file->image);
    free(file);
}

static bool find_address(const struct code_file *file, uint64_t offset, uint64_t *address)
{
    for (size_t i = 0; i < file->segments.count; i++) {
        const GElf_Phdr *segment = &file->segments.items[i];
        *address = offset - segment->p_offset + segment->p_vaddr;
        if (offset - segment->p_offset < segment->p_filesz)
            return true;
    }
    return false;
}

const char *code_file_function(struct code_file *file, uint64_t offset)
{
    size_t low = 0, high = file->symbols.count;
    uint64_t address;

    if (!find_address(file, offset, &address))
        return NULL;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (file->symbols.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    struct code_symbol *symbol = low ? &file->symbols.items[low - 1] : NULL;
    if (!symbol || address - symbol->start >= symbol->size)
        return NULL;
    if (!symbol->demangled)
        symbol->demangled = demangle(symbol->name);
    return symbol->demangled;
}

Dwarf_Frame *code_file_frame(struct code_file *file, uint64_t offset)
{
    Dwarf_Frame *frame;
    uint64_t address;

    if (!file->cfi || !find_address(file, offset, &address) ||
        dwarf_cfi_addrframe(file->cfi, address, &frame) != 0)
        return NULL;
    return frame;
}
