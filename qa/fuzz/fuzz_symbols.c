/* An ELF file's symbols: a name lies in the file, and its function starts at or before the address.
 */
#include "pmda/libweave/preload/pthread/symbols.h"
#include "qa/fuzz/fuzz.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>

/* The input is three sections' headers and what follows. Their numbers are cut down to its size,
 * unless its first byte is odd. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const ElfW(Ehdr) header = {.e_shoff = sizeof header, .e_shnum = 3};
    size_t length = sizeof header + size;
    char *file = malloc(length);
    ElfW(Shdr) *sections = (void *)(file + sizeof header);
    uintptr_t start;

    memcpy(file, &header, sizeof header);
    memcpy(sections, data, size);
    for (size_t i = 0; i < header.e_shnum && (i + 1) * sizeof *sections <= size && data[0] % 2 == 0;
         i++) {
        sections[i].sh_type %= SHT_DYNSYM + 1;
        sections[i].sh_link %= header.e_shnum + 1;
        sections[i].sh_offset %= length;
        sections[i].sh_size %= length;
    }
    for (uintptr_t address = 0; address < 0x400; address += 0x55) {
        const char *name = elf_function_at(file, length, address, &start);
        if (name && (name < file || name + strlen(name) >= file + length || start > address))
            abort();
    }
    free(file);
    return 0;
}
