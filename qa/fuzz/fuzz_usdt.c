/* A probe's pattern, and the operands of its note: no fetch could be taken for two arguments. */
#include "metrics/elf/operand.h"
#include "metrics/elf/probe.h"
#include "qa/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const GElf_Half machines[] = {EM_X86_64, EM_AARCH64};
    char *text = text_dup((struct text){(const char *)data, size});
    struct elf_symbol variable = {.name = "v", .address = 0x4000, .is_defined = true};
    struct probe_pattern pattern = {0};
    struct operand operand;
    struct error error;

    for (size_t i = 0; i < COUNT_OF(machines); i++) {
        struct elf_file file = {.header.e_machine = machines[i], .symbols = {&variable, 1}};
        for (const char *rest = text; operand_take(&rest, &file, 0x1000, &operand);)
            if (strpbrk(operand.fetch, " :\n") || (*operand.fetch && !*operand.type))
                abort();
    }
    if (probe_names_file(text) && probe_pattern_parse(&pattern, text, &error) &&
        (!*pattern.file || !*pattern.name || strchr(pattern.arguments, '\n')))
        abort();
    free(pattern.text);
    free(text);
    return 0;
}
